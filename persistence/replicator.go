package persistence

import (
	"context"
	"iter"

	"github.com/dgraph-io/badger/v4"
)

// Replicator is where the persistence actor sends each merged group of puts and deletes.
type Replicator interface {
	// Replicate returns once ops are durable and this store's readers see them. They are stored all or none.
	Replicate(ops iter.Seq[Op]) error
	// Confirm returns nil if no other hub can have taken writes before it was called.
	// An answer that committed nothing may leave the hub only after that.
	Confirm(ctx context.Context) error
}

// single is the Replicator of a hub that has no peers: its own disk.
type single struct{ db *database }

func (s single) Replicate(ops iter.Seq[Op]) error {
	return s.db.Update(func(txn *badger.Txn) error {
		for op := range ops {
			if s.db.member && op.ExpiresAt != 0 {
				op.ExpiresAt += heldExpiry
			}
			if err := apply(txn, op); err != nil {
				return err
			}
		}
		return nil
	})
}

func (single) Confirm(context.Context) error { return nil }

// Confirm is that of the store's Replicator.
func (s *Store) Confirm(ctx context.Context) error { return s.replicator.Confirm(ctx) }

// Through returns the same records with a persistence actor of their own, whose commits go to r.
// It is what the actors of a cluster's leader work on. Closing it leaves s open.
func (s *Store) Through(r Replicator) *Store { return newStore(s.files, r, true) }
