package persistence

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/dgraph-io/badger/v4"

	"github.com/crewlatch/crewlatch/messages"
)

// Snapshot is the store as it was at one moment.
type Snapshot struct {
	txn *badger.Txn
	db  *database
}

// View runs read on a snapshot. It holds every commit that has been answered,
// and does not wait for the commits that are queued.
func (s *Store) View(read func(Snapshot) error) (err error) {
	s.open.RLock()
	defer s.open.RUnlock()
	if s.closed {
		return messages.Errorf(messages.HubUnreachable, "the hub has shut down")
	}
	if err := s.db.halted.Load(); err != nil {
		return err
	}
	if err := s.db.prepareRead(); err != nil {
		return err
	}
	// Some damage to a table makes Badger panic or fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	returned := false
	defer func() {
		if !returned && s.db.verifyTables() != nil && s.db.halted.Load() != nil {
			_ = recover()
		}
		if halted := s.db.halted.Load(); halted != nil {
			err = halted
		}
	}()
	err = s.db.View(func(txn *badger.Txn) error { return read(Snapshot{txn, s.db}) })
	returned = true
	return err
}

// Load reads one value from a snapshot of its own.
func (k Key[T]) Load(s *Store) (value T, found bool, err error) {
	err = s.View(func(snap Snapshot) (err error) {
		value, found, err = k.Get(snap)
		return err
	})
	return value, found, err
}

// Get reads the value at k.
func (k Key[T]) Get(snap Snapshot) (value T, found bool, err error) {
	item, err := snap.get([]byte(k.bytes))
	if errors.Is(err, badger.ErrKeyNotFound) || err == nil && hidden(item) {
		return value, false, nil
	}
	if err != nil {
		return value, false, fmt.Errorf("reading the store: %w", err)
	}
	if value, err = decode[T](snap, item); errors.Is(err, badger.ErrKeyNotFound) {
		return value, false, nil // It expired, and upkeep took its value, just now.
	}
	return value, err == nil, err
}

// Range narrows a Scan.
type Range[T any] struct {
	// From is the first key, or with Reverse the last. The zero Key is the range's own edge.
	From    Key[T]
	Reverse bool
}

// Scan visits the values under the prefix k in key order, until visit returns false.
// At a record that cannot be read it does what fallbacks says.
func (k Key[T]) Scan(snap Snapshot, r Range[T], visit func(T) bool) error {
	return k.scan(snap, r, visit, func(u *Unreadable) (any, error) {
		if fallback := fallbacks[u.Table]; fallback != nil {
			return fallback(u), nil
		}
		return nil, u
	})
}

func (k Key[T]) scan(snap Snapshot, r Range[T], visit func(T) bool, instead func(*Unreadable) (substitute any, err error)) error {
	it := snap.iterate(badger.IteratorOptions{Prefix: []byte(k.bytes), Reverse: r.Reverse})
	defer it.Close()
	from := r.From.bytes
	if from == "" {
		from = k.bytes
		if r.Reverse {
			// Above any next part: a number has eight bytes, and 0xFF starts no UTF-8 text.
			from += "\xff\xff\xff\xff\xff\xff\xff\xff\xff"
		}
	}
	for it.Seek([]byte(from)); it.Valid(); it.Next() {
		if hidden(it.Item()) {
			continue
		}
		value, err := decode[T](snap, it.Item())
		if err != nil {
			u := AsUnreadable(err)
			if u == nil {
				return err
			}
			substitute, err := instead(u)
			if err != nil {
				return err
			}
			var given bool
			if value, given = substitute.(T); !given {
				continue
			}
		}
		if !visit(value) {
			break
		}
	}
	return nil
}

// Page returns up to limit values of a Scan, after skipping offset. The slice is never nil.
func (k Key[T]) Page(snap Snapshot, r Range[T], offset, limit int) (values []T, more bool, err error) {
	values = []T{}
	err = k.Scan(snap, r, func(value T) bool {
		if offset--; offset < 0 {
			if more = len(values) == limit; !more {
				values = append(values, value)
			}
		}
		return !more
	})
	return values, more, err
}

// All visits the table's values in every tenant. Actors rebuild their state with it.
func (t Table[T]) All(snap Snapshot, visit func(tenant string, value T)) error {
	for _, tenant := range snap.tenants() {
		err := t.In(tenant).Scan(snap, Range[T]{}, func(value T) bool {
			visit(tenant, value)
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// AllReadable is All for an actor that decides itself what an unreadable record means.
func (t Table[T]) AllReadable(snap Snapshot, visit func(tenant string, value T), damaged func(*Unreadable)) error {
	for _, tenant := range snap.tenants() {
		err := t.In(tenant).scan(snap, Range[T]{}, func(value T) bool {
			visit(tenant, value)
			return true
		}, func(u *Unreadable) (any, error) {
			damaged(u)
			return nil, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// tenants finds each tenant with one seek past the one before.
func (snap Snapshot) tenants() []string {
	// With all versions, the iterator does not step over old ones to read ahead.
	it := snap.iterate(badger.IteratorOptions{AllVersions: true})
	defer it.Close()
	var tenants []string
	for it.Rewind(); it.Valid() && string(it.Item().Key()) != anchorKey; {
		key := it.Item().KeyCopy(nil)
		tenant, length := tenantOf(string(key))
		tenants = append(tenants, tenant)
		key[length-1]++
		it.Seek(key[:length])
	}
	return tenants
}

func decode[T any](snap Snapshot, item *badger.Item) (value T, err error) {
	err = snap.read(item, func(data []byte) error {
		if raw, ok := any(&value).(*[]byte); ok {
			*raw = bytes.Clone(data)
		} else if err := json.Unmarshal(data, &value); err != nil {
			return unreadable(snap.db.dir, item.Key(), notDecoded)
		}
		return nil
	})
	return value, err
}
