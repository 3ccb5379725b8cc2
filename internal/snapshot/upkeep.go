//go:build !soak

package snapshot

import "time"

const (
	// upkeepEvery is the time between prunings of a store, and how long a store outlives its work tree.
	upkeepEvery = 24 * time.Hour
	// retention is how long an unused store, and an object that nothing refers to, is kept.
	retention = 14 * 24 * time.Hour
)
