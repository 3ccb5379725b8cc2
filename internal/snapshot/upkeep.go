//go:build !soak

package snapshot

import "time"

// upkeepEvery is the time between prunings of a store, and how long a store outlives its work tree.
const upkeepEvery = 24 * time.Hour
