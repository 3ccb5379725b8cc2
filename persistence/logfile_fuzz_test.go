package persistence

import (
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/stretchr/testify/require"
)

// A log with any byte changed, or cut anywhere, counts exactly the transactions that lie before that place.
func FuzzALogEndsBeforeItsDamage(f *testing.F) {
	dir := f.TempDir()
	s, err := Open(dir, quietLog)
	require.NoError(f, err)
	var log []byte
	var ends []int
	for n := range uint64(5) {
		require.NoError(f, s.db.Update(func(txn *badger.Txn) error { return apply(txn, notes.In("t").Num(n).Put("a note")) }))
		log = imageOf(f, dir)["00001.mem"]
		end := logHeaderBytes
		for _, size := readLogEntry(log[end:]); size > 0; _, size = readLogEntry(log[end:]) {
			end += size
		}
		ends = append(ends, end)
	}
	require.NoError(f, s.Close())
	require.Equal(f, logContents{first: 1, last: 5, whole: true}, readLog(log))

	f.Add(uint16(2), byte(0xff))
	f.Add(uint16(200), byte(1))
	f.Fuzz(func(t *testing.T, offset uint16, change byte) {
		at, before := logHeaderBytes+int(offset)%(ends[4]-logHeaderBytes), 0
		for ends[before] <= at {
			before++
		}
		damaged := append([]byte(nil), log...)
		damaged[at] ^= max(change, 1)
		require.EqualValues(t, before, readLog(damaged).last)
		require.False(t, readLog(damaged).whole)
		require.EqualValues(t, before, readLog(log[:at]).last)
	})
}
