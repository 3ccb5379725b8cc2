package persistence

import (
	"slices"
	"time"
)

// PartBytes is the size of the parts in which bytes that may exceed MaxValueBytes are stored.
const PartBytes = 512 << 10

// PutParts returns the operations that store data under a prefix, numbered from
// 0. Until a record that counts them is stored, they may go in separate commits.
func PutParts(prefix Key[[]byte], data []byte, until time.Time) []Op {
	var ops []Op
	for part := range slices.Chunk(data, PartBytes) {
		ops = append(ops, prefix.Num(uint64(len(ops))).Put(part).Until(until))
	}
	return ops
}

// GetParts joins what PutParts stored. It is not found if a part has expired.
func GetParts(snap Snapshot, prefix Key[[]byte], parts int) (data []byte, found bool, err error) {
	for i := range parts {
		part, found, err := prefix.Num(uint64(i)).Get(snap)
		if !found {
			return nil, false, err
		}
		data = append(data, part...)
	}
	return data, true, nil
}
