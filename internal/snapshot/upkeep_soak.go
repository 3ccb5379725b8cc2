//go:build soak

package snapshot

import "time"

// upkeepEvery lets the soak test see the stores of removed work trees go.
const upkeepEvery = time.Minute
