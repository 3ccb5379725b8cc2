package replica

import (
	"encoding/binary"
	"errors"
	"iter"

	"github.com/crewlatch/crewlatch/persistence"
)

// An entry of the log is opsVersion, and then for each operation its kind, its expiry, and its key and value with their lengths.
const (
	opsVersion = 1

	kindPut    = 0
	kindDelete = 1
)

var errEntry = errors.New("an entry of the log is damaged, or comes from a newer crewlatch")

func encodeOps(ops iter.Seq[persistence.Op]) []byte {
	size := 1
	for op := range ops {
		size += 16 + len(op.Key) + len(op.Value)
	}
	data := append(make([]byte, 0, size), opsVersion)
	for op := range ops {
		kind := byte(kindPut)
		if op.Delete {
			kind = kindDelete
		}
		data = binary.AppendUvarint(append(data, kind), uint64(op.ExpiresAt))
		data = append(binary.AppendUvarint(data, uint64(len(op.Key))), op.Key...)
		data = append(binary.AppendUvarint(data, uint64(len(op.Value))), op.Value...)
	}
	return data
}

// decodeOps returns values that share data. An empty entry, which starts each term, has no operations.
func decodeOps(data []byte) (ops []persistence.Op, err error) {
	if len(data) == 0 {
		return nil, nil
	}
	if data[0] != opsVersion {
		return nil, errEntry
	}
	number := func() uint64 {
		value, n := binary.Uvarint(data)
		if n <= 0 {
			err, n = errEntry, len(data)
		}
		data = data[n:]
		return value
	}
	counted := func() (field []byte) {
		n := number()
		if n > uint64(len(data)) {
			err, n = errEntry, uint64(len(data))
		}
		field, data = data[:n:n], data[n:]
		return field
	}
	for data = data[1:]; len(data) > 0 && err == nil; {
		kind := number()
		if kind > kindDelete {
			return nil, errEntry
		}
		ops = append(ops, persistence.Op{Delete: kind == kindDelete, ExpiresAt: int64(number()), Key: string(counted()), Value: counted()})
	}
	return ops, err
}
