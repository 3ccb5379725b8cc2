package main

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"

	"github.com/crewlatch/crewlatch/bench/rig"
)

// floorValueBytes is about the size of a short memory or message as it is stored.
const floorValueBytes = 200

// bareServer starts the baseline server, with the arguments that bench/bare describes, and shakes hands.
func (l *lab) bareServer(w *rig.World, args ...string) (*rig.Session, error) {
	s, err := w.Start(exec.Command(l.bare, args...))
	if err != nil {
		return nil, err
	}
	return s, s.Initialize("bench")
}

// echoSocket starts the far end for `bare forward` and returns its path.
func (l *lab) echoSocket(w *rig.World) (string, error) {
	socket := filepath.Join(w.Root, "echo.sock")
	cmd := exec.Command(l.bare, "echo", socket)
	cmd.Stderr = io.Discard
	if _, err := w.Start(cmd); err != nil {
		return "", err
	}
	return socket, rig.Eventually(func() bool { _, err := os.Stat(socket); return err == nil })
}

func noop(s *rig.Session) operation { return toolCall(s, "noop", func(int) any { return "{}" }) }

// bareStore returns a synced Badger with nothing of crewlatch in front of it.
func (l *lab) bareStore() (*badger.DB, error) {
	dir, err := os.MkdirTemp(l.dir, "badger")
	if err != nil {
		return nil, err
	}
	db, err := badger.Open(badger.DefaultOptions(dir).WithLogger(nil).WithSyncWrites(true).WithDetectConflicts(false).
		WithMemTableSize(8 << 20).WithValueThreshold(64 << 10).WithValueLogFileSize(16 << 20).WithCompression(options.None).WithBlockCacheSize(0))
	if err == nil {
		l.onCleanUp(db.Close)
	}
	return db, err
}

// commitRecords stores count records from the number first on, in one synced transaction.
func commitRecords(db *badger.DB, first, count int) error {
	return db.Update(func(txn *badger.Txn) (err error) {
		for i := first; i < first+count && err == nil; i++ {
			err = txn.Set(binary.BigEndian.AppendUint64(nil, uint64(i)), make([]byte, floorValueBytes))
		}
		return err
	})
}

// floors are what a durable write through a session cannot go below.
type floors struct {
	// call is a no-op call over stdio that makes one round trip over a Unix socket; commit is one synced commit.
	call, commit operation
}

// floors returns the operations, for timing them by turns with what they are compared to.
func (l *lab) floors(w *rig.World) (floors, error) {
	socket, err := l.echoSocket(w)
	if err != nil {
		return floors{}, err
	}
	forwarding, serverErr := l.bareServer(w, "forward", socket)
	db, storeErr := l.bareStore()
	return floors{noop(forwarding), func(i int) error { return commitRecords(db, i, 1) }}, errors.Join(serverErr, storeErr)
}

// sumOfMedians is the floor of an operation that does each of these once.
func sumOfMedians(parts ...samples) (sum time.Duration) {
	for _, s := range parts {
		sum += s.median()
	}
	return sum
}
