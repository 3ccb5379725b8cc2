package persistence

import (
	"errors"

	"github.com/dgraph-io/badger/v4"

	"github.com/crewlatch/crewlatch/messages"
)

// damage says what is wrong with a store, and the way to restore it.
func damage(dir, what string) *messages.Error {
	return messages.Errorf(messages.Internal,
		"the store in %s is damaged: %s. Stop the hub, move that directory away, and run `crewlatch restore FILE` with a backup; with no backup, the hub then starts empty", dir, what)
}

var errNoValue = errors.New("a record's value is missing from the value log (*.vlog) or not as it was written")

// read passes an item's value to use. Upkeep may have moved it since the item was found, so a missing one is looked up once more.
func (snap Snapshot) read(item *badger.Item, use func([]byte) error) error {
	err := readValue(item, use)
	if errors.Is(err, errNoValue) {
		if item, err = snap.txn.Get(item.Key()); err == nil {
			err = readValue(item, use)
		}
	}
	if errors.Is(err, errNoValue) {
		return damage(snap.db.dir, err.Error())
	}
	return err
}

// readValue returns errNoValue where Badger passes an empty value and no error: for one that is gone or fails its checksum.
func readValue(item *badger.Item, use func([]byte) error) error {
	return item.Value(func(value []byte) error {
		if len(value) == 0 && item.ValueSize() > 0 {
			return errNoValue
		}
		return use(value)
	})
}

func (d *database) verifyValues(txn *badger.Txn) error {
	return Snapshot{txn, d}.each("", func([]byte, []byte, uint64) error { return nil })
}

// verifyTables halts the store if a table has a bad block: any read could then miss a record, or find an older value.
func (d *database) verifyTables() error {
	if !survives(func() bool { return d.VerifyChecksum() == nil }) {
		d.halt(damage(d.dir, "a table (*.sst) is not as it was written"))
		return d.halted.Load()
	}
	return nil
}

// Verify checks every table and every record's value against their checksums.
func (s *Store) Verify() error {
	return s.View(func(snap Snapshot) error {
		if err := s.db.verifyTables(); err != nil {
			return err
		}
		return s.db.verifyValues(snap.txn)
	})
}
