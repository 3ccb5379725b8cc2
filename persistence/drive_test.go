package persistence

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/stretchr/testify/require"
)

func TestTheDriveIsFlushedBeforeAWriteIsAcknowledged(t *testing.T) {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	store, err := Open(dir, log)
	require.NoError(t, err)
	defer store.Close()
	write := func() error { return store.db.Update(func(*badger.Txn) error { return nil }) }
	var markedAtFlush progress
	var failure error
	store.db.flushDrive = func() error {
		markedAtFlush = readMark(dir, log)
		return failure
	}
	require.NoError(t, errors.Join(write(), write()))
	marked := readMark(dir, log)
	require.Equal(t, marked.version-1, markedAtFlush.version)

	failure = errors.New("the drive is gone")
	require.ErrorContains(t, write(), "may or may not be stored")
	require.Equal(t, marked, readMark(dir, log))
}
