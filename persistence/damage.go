package persistence

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/dgraph-io/badger/v4"

	"github.com/crewlatch/crewlatch/messages"
)

// damage says what is wrong with a store, and the way to restore it.
func damage(dir, what string) *messages.Error {
	return messages.Errorf(messages.Internal,
		"the store in %s is damaged: %s. Stop the hub, move that directory away, and run `crewlatch restore FILE` with a backup; with no backup, the hub then starts empty", dir, what)
}

// oneRecordDamage is damage that leaves the rest of the store sound.
func oneRecordDamage(dir, what string) *messages.Error {
	return messages.Errorf(messages.Internal,
		"the store in %s is damaged: %s. Calls that do not need it still work. Writing it again or deleting it mends the store, and so does `crewlatch restore FILE` with a backup", dir, what)
}

var errNoValue = errors.New("its value is missing from the value log, *.vlog, or not as it was written")

// read passes an item's value to use. Upkeep may have moved it since the item was found, so a missing one is looked up once more.
func (snap Snapshot) read(item *badger.Item, use func([]byte) error) error {
	err := readValue(item, use)
	if errors.Is(err, errNoValue) {
		if item, err = snap.get(item.Key()); err == nil {
			err = readValue(item, use)
		}
	}
	if errors.Is(err, errNoValue) {
		u := unreadable(snap.db.dir, item.Key(), err.Error())
		snap.db.lostValue.Store(u.report)
		return u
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

// maxNamed bounds the records that a report of damage names.
const maxNamed = 5

// verifyValues names the records that cannot be read.
func (d *database) verifyValues(txn *badger.Txn) error {
	snap, count := Snapshot{txn, d}, 0
	var names []string
	err := Key[[]byte]{}.each(snap, func(item *badger.Item) error {
		err := snap.read(item, func(value []byte) error { return checkRecord(d.dir, item.Key(), value) })
		u := AsUnreadable(err)
		if u == nil {
			return err
		}
		if count++; count <= maxNamed {
			names = append(names, u.Name())
		}
		return nil
	})
	if err != nil || count == 0 {
		return err
	}
	if count > maxNamed {
		names = append(names, fmt.Sprintf("%d more", count-maxNamed))
	}
	return oneRecordDamage(d.dir, strings.Join(names, ", and ")+" cannot be read")
}

// checkRecord requires a value to be of its table's type.
func checkRecord(dir string, key, value []byte) error {
	_, rest, _ := bytes.Cut(key, []byte(stringEnd))
	table, _, _ := bytes.Cut(rest, []byte(stringEnd))
	if decodes := tables[string(table)]; decodes != nil && !decodes(value) {
		return unreadable(dir, key, notDecoded)
	}
	return nil
}

const notDecoded = "its value cannot be decoded"

// Verify checks every table and every record's value against their checksums.
func (s *Store) Verify() error {
	return s.View(func(snap Snapshot) error {
		if err := s.db.verifyTables(); err != nil {
			return err
		}
		return s.db.verifyValues(snap.txn)
	})
}
