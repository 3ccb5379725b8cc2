package persistence

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// spoil changes one byte of a file in place. Doing so again undoes it.
func spoil(t *testing.T, path string, at int64) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	one := []byte{0}
	_, err = file.ReadAt(one, at)
	require.NoError(t, err)
	_, err = file.WriteAt([]byte{one[0] ^ 0x10}, at)
	require.NoError(t, err)
}

// visit opens a store, writes one transaction for each of ops, and closes it, which leaves a table and a value log.
func visit(t *testing.T, dir string, ops ...[]Op) {
	s, err := Open(dir, quietLog)
	require.NoError(t, err)
	for _, group := range ops {
		require.NoError(t, s.db.Update(func(txn *badger.Txn) error {
			for _, op := range group {
				require.NoError(t, apply(txn, op))
			}
			return nil
		}))
	}
	require.NoError(t, s.Close())
}

func TestOneBadValueInTheNewestLogCostsOneRecord(t *testing.T) {
	dir := t.TempDir()
	large := func(n uint64) []byte { return bytes.Repeat([]byte{'a' + byte(n)}, inlineValueBytes) }
	var puts, deletes [][]Op
	for n := range uint64(20) {
		puts = append(puts, []Op{blobs.In("t").Num(n).Put(large(n))})
		if n >= 5 {
			deletes = append(deletes, []Op{blobs.In("t").Num(n).Delete()})
		}
	}
	served := func(s *Store, count uint64) {
		for n := range count {
			value, _, err := blobs.In("t").Num(n).Load(s)
			require.Equal(t, n == 1, AsUnreadable(err) != nil, "record %d: %v", n, err)
			require.Equal(t, n != 1, bytes.Equal(large(n), value), "record %d", n)
		}
	}
	visit(t, dir, puts...)
	path, _ := newestValueLog(dir)
	spoil(t, path, inlineValueBytes*3/2)
	before, err := os.ReadFile(path)
	require.NoError(t, err)
	for range 2 {
		s, err := Open(dir, quietLog)
		require.NoError(t, err)
		served(s, 20)
		require.NoError(t, s.Close())
	}
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, bytes.Equal(before, after))

	// Upkeep deletes the log once most of it is dead, and the values after the bad one must outlive that.
	visit(t, dir, deletes...)
	visit(t, dir, deletes[0])
	s, _ := openStore(t, dir)
	require.Eventually(t, func() bool {
		assert.NoError(t, s.View(s.tend))
		_, err := os.Stat(path)
		return os.IsNotExist(err)
	}, time.Minute, 20*time.Millisecond)
	served(s, 5)
}

func TestALogThatAStartCutsIsKept(t *testing.T) {
	im, _ := crashed(t)
	delete(im, markFile)
	name := im.last(".mem")
	dir := im.lay(t, name, flip(100))
	visit(t, dir)
	kept, _ := filepath.Glob(filepath.Join(dir, name+".*.cut"))
	require.Len(t, kept, 1)
	data, err := os.ReadFile(kept[0])
	require.NoError(t, err)
	assert.Equal(t, im[name], flip(100)(data))
}

const twiceWritten = 60

func edition(n uint64, round int) string { return fmt.Sprintf("%0200d of round %d", n, round) }

// twoTables returns a store whose second table, of several blocks, has newer values for all records of the first.
func twoTables(t *testing.T) (s *Store, newer string) {
	dir := t.TempDir()
	for round := range 2 {
		var ops []Op
		for n := range uint64(twiceWritten) {
			ops = append(ops, notes.In("t").Num(n).Put(edition(n, round)))
		}
		visit(t, dir, ops)
	}
	s, _ = openStore(t, dir)
	return s, numberedFiles(dir, ".sst")[1]
}

func TestAReadOfATableThatHasGoneBadIsRightOrFails(t *testing.T) {
	s, path := twoTables(t)
	var want, backward []string
	for n := range uint64(twiceWritten) {
		want, backward = append(want, edition(n, 1)), append(backward, edition(twiceWritten-1-n, 1))
	}
	failures := 0
	judge := func(at int64, want, got any, err error) {
		if s.db.halted.Store(nil); err != nil { // Each read has to find the damage by itself.
			failures++
			require.ErrorContains(t, err, wayToRestore, "byte %d", at)
		} else {
			require.Equal(t, want, got, "byte %d", at)
		}
	}
	scan := func(at int64, r Range[string], want []string) {
		var got []string
		err := s.View(func(snap Snapshot) (err error) {
			got, _, err = notes.In("t").Page(snap, r, 0, len(want))
			return err
		})
		judge(at, want, got, err)
	}
	info, err := os.Stat(path)
	require.NoError(t, err)
	// Some bytes of each block, and then every byte of the last one's end, the index and the filter.
	for at := int64(0); at < info.Size(); at++ {
		if at < info.Size()-600 && at%997 != 0 {
			continue
		}
		spoil(t, path, at)
		for n := range uint64(twiceWritten) {
			got, _, err := notes.In("t").Num(n).Load(s)
			judge(at, want[n], got, err)
		}
		scan(at, Range[string]{}, want)
		scan(at, Range[string]{From: notes.In("t").Num(30)}, want[30:35])
		scan(at, Range[string]{Reverse: true}, backward)
		scan(at, Range[string]{Reverse: true, From: notes.In("t").Num(29)}, backward[30:35])
		spoil(t, path, at)
	}
	assert.Greater(t, failures, 100)
}

func TestTablesThatAreReplacedDuringReadsAreNoDamage(t *testing.T) {
	s, _ := twoTables(t)
	merged := make(chan struct{})
	go func() {
		defer close(merged)
		for range 10 {
			assert.NoError(t, s.db.Update(func(txn *badger.Txn) error { return apply(txn, notes.In("u").Put("more")) }))
			assert.NoError(t, s.db.DropPrefix([]byte(anchorKey)))
		}
	}()
	for {
		select {
		case <-merged:
			return
		default:
			value, _, err := notes.In("t").Num(7).Load(s)
			assert.NoError(t, errors.Join(err, s.Verify()))
			assert.Equal(t, edition(7, 1), value)
		}
	}
}

func TestAMergeCannotHideDamage(t *testing.T) {
	s, path := twoTables(t)
	dir := s.db.dir
	spoil(t, path, 100)
	require.NoError(t, s.db.DropPrefix([]byte(anchorKey))) // It merges the tables.
	require.NoFileExists(t, path)
	_, _, err := notes.In("t").Num(0).Load(s)
	require.ErrorContains(t, err, wayToRestore)
	_, err = Open(imageOf(t, dir).lay(t, "", nil), quietLog)
	assert.ErrorContains(t, err, "went bad and was merged")
}
