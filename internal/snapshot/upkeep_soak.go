//go:build soak

package snapshot

import "time"

// These let the soak test see the stores of removed work trees go, and the objects of old snapshots.
const upkeepEvery, retention = time.Minute, 2 * time.Minute
