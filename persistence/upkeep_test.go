package persistence

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAValueThatUpkeepMovesDuringItsReadIsNoDamage(t *testing.T) {
	dir, large := t.TempDir(), bytes.Repeat([]byte("v"), 2*inlineValueBytes)
	kept := blobs.In("t").Str("kept")
	// Each round leaves a table and a value log. A compaction then finds the first log mostly dead.
	for round := range 4 {
		s, err := Open(dir, quietLog)
		require.NoError(t, err)
		put := func(key Key[[]byte]) {
			require.NoError(t, s.db.Update(func(txn *badger.Txn) error { return apply(txn, key.Put(large)) }))
		}
		if round == 0 {
			put(kept)
		}
		for n := range uint64(4) {
			put(blobs.In("t").Num(n))
		}
		require.NoError(t, s.Close())
	}
	first := numberedFiles(dir, ".vlog")[0]
	s, _ := openStore(t, dir)
	require.NoError(t, s.View(func(snap Snapshot) error {
		item, err := snap.txn.Get([]byte(kept.bytes))
		require.NoError(t, err)
		require.Eventually(t, func() bool {
			assert.NoError(t, s.tend(snap))
			_, err := os.Stat(first)
			return os.IsNotExist(err)
		}, time.Minute, 20*time.Millisecond)
		value, err := decode[[]byte](snap, item)
		assert.True(t, bytes.Equal(large, value))
		return err
	}))
}
