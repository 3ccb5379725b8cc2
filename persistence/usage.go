package persistence

import (
	"context"

	"github.com/dgraph-io/badger/v4"
)

// Usage returns the bytes of a tenant's live keys and values. It reads every key.
func (s *Store) Usage(ctx context.Context, tenant string) (bytes int64, err error) {
	err = s.View(func(snap Snapshot) error {
		it := snap.iterate(badger.IteratorOptions{Prefix: []byte(Key[struct{}]{}.Str(tenant).bytes)})
		defer it.Close()
		for it.Rewind(); it.Valid() && ctx.Err() == nil; it.Next() {
			if !hidden(it.Item()) {
				bytes += it.Item().KeySize() + it.Item().ValueSize()
			}
		}
		return ctx.Err()
	})
	return bytes, err
}
