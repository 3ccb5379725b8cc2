package persistence

import (
	"encoding/binary"

	"github.com/dgraph-io/badger/v4"
)

// Cells is a range of values that can be changed all at once, by more than fits one transaction.
//
// The owner keeps a version. It stores a large change in stages under the next
// version, where each cell holds its value both before and after, and then
// stores that version, which shows readers the whole change. Whether it got that
// far or not, Settle must run before the next change.
//
// A cell is the number of its change, the length of the value before, that
// value, and the value after. An empty value is absent. Change 0 is always visible.
type Cells struct {
	// Root is the prefix of every cell's key.
	Root Key[[]byte]
	// journal has an entry for each stage: the change's number, and then for each
	// cell whether it had a value, and its key after Root, with its length.
	journal Key[[]byte]
}

// Limits of the edits in one commit. They leave room for a receipt.
const (
	MaxEdits    = 8000
	MaxEditCost = 640 << 10
)

// Edit changes one cell.
type Edit struct {
	Key           Key[[]byte]
	Before, After []byte
}

// Cost is what the edit counts towards MaxEditCost.
func (e Edit) Cost() int { return 64 + 2*len(e.Key.bytes) + len(e.Before) + len(e.After) }

// Apply returns the operation that makes the edit visible at once.
func (e Edit) Apply() Op {
	if len(e.After) == 0 {
		return e.Key.Delete()
	}
	return e.Key.Put(newCell(0, nil, e.After))
}

func newCell(change uint64, before, after []byte) []byte {
	cell := binary.AppendUvarint(make([]byte, 0, 8+len(before)+len(after)), change)
	return append(appendCounted(cell, before), after...)
}

func appendCounted(to, data []byte) []byte {
	return append(binary.AppendUvarint(to, uint64(len(data))), data...)
}

func cutCounted(data []byte) (first, rest []byte) {
	length, n := binary.Uvarint(data)
	return data[n:][:length], data[n:][length:]
}

// CellValue returns what a cell holds for a reader at a version. It is empty if that is nothing.
func CellValue(cell []byte, version uint64) []byte {
	if len(cell) == 0 {
		return nil
	}
	change, n := binary.Uvarint(cell)
	before, after := cutCounted(cell[n:])
	if change > version {
		return before
	}
	return after
}

// Stage returns the operations that store one stage of a change. No cell may be edited twice in a change.
func (c Cells) Stage(change, stage uint64, edits []Edit) []Op {
	ops := make([]Op, 0, len(edits)+2)
	entry := binary.AppendUvarint(nil, change)
	for _, e := range edits {
		ops = append(ops, e.Key.Put(newCell(change, e.Before, e.After)))
		entry = appendCounted(append(entry, byte(min(len(e.Before), 1))), []byte(e.Key.bytes[len(c.Root.bytes):]))
	}
	return append(ops, c.journal.Num(stage).Put(entry))
}

// Settle leaves each staged cell with only the value that is visible at version. It can be interrupted and run again.
func (c Cells) Settle(snap Snapshot, version uint64, commit func([]Op) error) error {
	return c.journal.each(snap, func(item *badger.Item) error {
		entry, err := decode[[]byte](snap, item)
		if err != nil {
			return err
		}
		change, n := binary.Uvarint(entry)
		ops := []Op{{Key: string(item.Key()), Delete: true}}
		for entry = entry[n:]; len(entry) > 0; {
			var suffix []byte
			hadValue := entry[0] != 0
			if suffix, entry = cutCounted(entry[1:]); !hadValue && change <= version {
				continue // It holds one value already.
			}
			edit := Edit{Key: Key[[]byte]{c.Root.bytes + string(suffix)}}
			if hadValue {
				cell, _, err := edit.Key.Get(snap)
				if err != nil {
					return err
				}
				edit.After = CellValue(cell, version)
			}
			ops = append(ops, edit.Apply())
		}
		return commit(ops)
	})
}

// Wipe deletes every cell, staged or not. It can be interrupted and run again.
func (c Cells) Wipe(snap Snapshot, commit func([]Op) error) error {
	var ops []Op
	cost := 0
	for _, prefix := range []Key[[]byte]{c.journal, c.Root} {
		err := prefix.each(snap, func(item *badger.Item) error {
			op := Op{Key: string(item.Key()), Delete: true}
			if ops, cost = append(ops, op), cost+op.Cost(); len(ops) < MaxEdits && cost < MaxEditCost {
				return nil
			}
			full := ops
			ops, cost = nil, 0
			return commit(full)
		})
		if err != nil {
			return err
		}
	}
	if len(ops) == 0 {
		return nil
	}
	return commit(ops)
}

// each visits the items under the prefix k without reading their values.
func (k Key[T]) each(snap Snapshot, visit func(*badger.Item) error) error {
	it := snap.iterate(badger.IteratorOptions{Prefix: []byte(k.bytes)})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		if hidden(it.Item()) {
			continue
		}
		if err := visit(it.Item()); err != nil {
			return err
		}
	}
	return nil
}
