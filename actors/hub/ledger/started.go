package ledger

import "github.com/crewlatch/crewlatch/persistence"

// Started counts the runs that all tenants have started. While it stays the same, no run is new.
func Started(snap persistence.Snapshot) (uint64, error) {
	n, _, err := startedKey().Get(snap)
	if persistence.AsUnreadable(err) != nil {
		n, err = persistence.AboveAnyCount(), nil
	}
	return n, err
}
