// Package persistence is the store: the persistence actor that is its one
// writer, snapshots for readers, the key layout and the format version.
package persistence

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

const (
	memTableBytes = 8 << 20
	// inlineValueBytes is the size from which Badger keeps a value in its value log.
	inlineValueBytes = 64 << 10
	// maxOpenAttempts exceeds the number of log files that one crash can leave empty.
	maxOpenAttempts = 8
	// upkeepInterval is the time between attempts to win back space.
	upkeepInterval = 10 * time.Minute
)

// Store is an open database.
type Store struct {
	db   *badger.DB
	disk *disk // nil in memory
	log  *slog.Logger

	writer  writer
	quit    chan struct{}
	workers sync.WaitGroup

	// open keeps Close from unmapping what a snapshot is reading.
	open   sync.RWMutex
	closed bool
}

// Open opens the store in dir, creating it if needed. An empty dir keeps it in memory.
func Open(dir string, log *slog.Logger) (*Store, error) {
	s := &Store{log: log, quit: make(chan struct{})}
	if dir != "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("creating the store: %w", err)
		}
		opened, err := os.Stat(dir)
		if err != nil {
			return nil, err
		}
		s.disk = &disk{dir: dir, opened: opened, free: freeBytes}
		stamped, err := checkFormat(dir)
		if err != nil {
			return nil, err
		}
		if err := s.disk.roomToFlush(); err != nil {
			return nil, err
		}
		if !stamped {
			if err := stampFormat(dir); err != nil {
				return nil, err
			}
		}
	}
	db, err := badger.Open(badgerOptions(dir, log))
	for attempt := 1; err != nil && attempt < maxOpenAttempts && strings.Contains(err.Error(), "Create a new file"); attempt++ {
		// A crash left an empty log file. Each failed attempt repairs one.
		db, err = badger.Open(badgerOptions(dir, log))
	}
	if err != nil {
		if strings.Contains(err.Error(), "Cannot acquire directory lock") {
			return nil, fmt.Errorf("the store in %s is open in another hub", dir)
		}
		return nil, fmt.Errorf("opening the store in %s: %w", dir, err)
	}
	s.db = db
	s.writer = newWriter(s)
	s.workers.Go(s.writer.writeGroups)
	if s.disk != nil {
		s.disk.measure(db)
		s.workers.Go(s.upkeep)
	}
	return s, nil
}

func badgerOptions(dir string, log *slog.Logger) badger.Options {
	o := badger.DefaultOptions(dir).
		WithLogger(badgerLog{log}).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithNumMemtables(2).
		WithNumCompactors(2)
	if dir == "" {
		// There is no value log in memory, so the largest value must fit inline.
		return o.WithInMemory(true).WithMemTableSize(4 * memTableBytes).WithValueThreshold(MaxValueBytes + 1)
	}
	return o.WithSyncWrites(true).
		WithMemTableSize(memTableBytes).
		WithValueThreshold(inlineValueBytes).
		WithValueLogFileSize(16 << 20).
		WithNumLevelZeroTables(3).
		WithVerifyValueChecksum(true).
		WithChecksumVerificationMode(options.OnBlockRead)
}

// upkeep wins back the space of deleted and expired values.
func (s *Store) upkeep() {
	tick := time.NewTicker(upkeepInterval)
	defer tick.Stop()
	for {
		select {
		case <-s.quit:
			return
		case <-tick.C:
		}
		s.disk.measure(s.db)
		if s.Room() != nil {
			continue
		}
		if err := s.db.RunValueLogGC(0.5); err != nil && !errors.Is(err, badger.ErrNoRewrite) {
			s.log.Warn("collecting the value log", "error", err)
		}
	}
}

// Room returns storage_full while the disk is too full for ordinary writes. It
// goes by a look of a moment ago that found room: the writer looks again itself.
func (s *Store) Room() error {
	if s.disk == nil || s.disk.hadRoom() {
		return nil
	}
	return s.disk.room(false)
}

// Close closes the store. The persistence actor must have been stopped.
func (s *Store) Close() error {
	close(s.quit)
	s.workers.Wait()
	s.open.Lock()
	defer s.open.Unlock()
	s.closed = true
	if s.disk != nil {
		// Closing writes a table. Every commit is in the synced log already, so skipping it loses nothing.
		if err := s.disk.roomToFlush(); err != nil {
			return err
		}
	}
	return s.db.Close()
}

// badgerLog passes on Badger's warnings and errors.
type badgerLog struct{ log *slog.Logger }

func (b badgerLog) Errorf(format string, args ...any) {
	b.log.Error("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (b badgerLog) Warningf(format string, args ...any) {
	b.log.Warn("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (badgerLog) Infof(string, ...any)  {}
func (badgerLog) Debugf(string, ...any) {}
