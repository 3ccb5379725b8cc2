// Package proc reads the system's process table.
package proc

// Info is one process.
type Info struct {
	// Name is its program's, cut short as the system keeps it.
	Name            string
	Parent, Session int
	// Start tells it from a later process with the same id.
	Start uint64
	// Zombie says that it has ended and has not been reaped. It still takes signals.
	Zombie bool
}
