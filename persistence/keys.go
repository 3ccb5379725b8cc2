package persistence

import (
	"encoding/binary"
	"encoding/json"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// A key is its tenant, its table's name and then its parts. A string is written
// with each 0x00 as 0x00 0xFF and ends in 0x00 0x01; a number is eight bytes,
// big-endian. So keys sort by their parts, and no name, whatever it holds, is a
// prefix of another.
const (
	stringEnd   = "\x00\x01"
	escapedZero = "\x00\xff"
)

// HubTenant owns the records that belong to no tenant.
const HubTenant = ""

// Table is a range of keys in each tenant whose values are T, stored as JSON.
// A Table[[]byte] stores its bytes as they are.
type Table[T any] struct{ name string }

// tables has, by name, the test of whether bytes are a value of the table.
var tables = map[string]func([]byte) bool{}

// newTable declares a table. Its name is part of the format. See fallbacks for what a damaged record of it does.
func newTable[T any](name string) Table[T] {
	if tables[name] != nil {
		panic("two tables are named " + name)
	}
	tables[name] = func(data []byte) bool {
		var value T
		_, raw := any(value).([]byte)
		return raw || json.Unmarshal(data, &value) == nil
	}
	return Table[T]{name}
}

// Key names one T, or is the prefix of a range of them.
type Key[T any] struct{ bytes string }

// In returns the prefix of the table's keys in a tenant.
func (t Table[T]) In(tenant string) Key[T] { return Key[T]{}.Str(tenant).Str(t.name) }

// Str appends a string part.
func (k Key[T]) Str(part string) Key[T] {
	return Key[T]{k.bytes + strings.ReplaceAll(part, "\x00", escapedZero) + stringEnd}
}

// Num appends a number part.
func (k Key[T]) Num(part uint64) Key[T] {
	var buf [8]byte
	binary.BigEndian.PutUint64(buf[:], part)
	return Key[T]{k.bytes + string(buf[:])}
}

// Put returns the operation that stores value at k.
func (k Key[T]) Put(value T) Op {
	if raw, ok := any(value).([]byte); ok {
		return Op{Key: k.bytes, Value: raw}
	}
	return Op{Key: k.bytes, Value: messages.MustJSON(value)}
}

// Delete returns the operation that removes k.
func (k Key[T]) Delete() Op { return Op{Key: k.bytes, Delete: true} }

// tenantOf returns the tenant of a key, and the length of its encoding.
func tenantOf(key string) (string, int) {
	encoded, _, _ := strings.Cut(key, stringEnd)
	return strings.ReplaceAll(encoded, escapedZero, "\x00"), len(encoded) + len(stringEnd)
}
