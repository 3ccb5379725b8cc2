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

	"github.com/crewlatch/crewlatch/messages"
)

const (
	memTableBytes = 8 << 20
	// inlineValueBytes is the size from which Badger keeps a value in its value log.
	inlineValueBytes = 64 << 10
	// maxOpenAttempts exceeds the number of log files that one crash can leave empty.
	maxOpenAttempts = 8
	// upkeepInterval is the time between attempts to win back space. It follows the shortest retention.
	upkeepInterval = messages.ReceiptRetention / 6
)

// Store is an open database with its persistence actor.
type Store struct {
	*files
	replicator Replicator
	// borrowed says that another Store owns the files.
	borrowed bool
	writer   writer
	writing  sync.WaitGroup
}

// files is the database itself.
type files struct {
	db   *database
	disk *disk // nil in memory
	log  *slog.Logger

	quit    chan struct{}
	workers sync.WaitGroup

	// open keeps Close from unmapping what a snapshot is reading.
	open   sync.RWMutex
	closed bool
}

func newStore(f *files, r Replicator, borrowed bool) *Store {
	s := &Store{files: f, replicator: r, borrowed: borrowed}
	s.writer = newWriter(s)
	s.writing.Go(s.writer.writeGroups)
	return s
}

// Open opens the store of a single hub in dir, creating it if needed. An empty dir keeps it in memory.
func Open(dir string, log *slog.Logger) (*Store, error) {
	if dir != "" {
		if err := finishInstall(dir); err != nil {
			return nil, err
		}
	}
	return open(dir, Format, log)
}

func open(dir string, format int, log *slog.Logger) (*Store, error) {
	s := &files{log: log, quit: make(chan struct{})}
	if dir != "" {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("creating the store: %w", err)
		}
		opened, err := os.Stat(dir)
		if err != nil {
			return nil, err
		}
		s.disk = &disk{dir: dir, opened: opened, free: freeBytes}
		stamped, err := checkFormat(dir, format)
		if err != nil {
			return nil, err
		}
		if err := s.disk.roomToFlush(); err != nil {
			return nil, err
		}
		if !stamped {
			if err := stampFormat(dir, format); err != nil {
				return nil, err
			}
		}
	}
	db, err := openDatabase(dir, s.disk, &s.open, log)
	if err != nil {
		return nil, err
	}
	s.db, db.member = db, format == memberFormat
	store := newStore(s, single{db}, false)
	if s.disk != nil {
		s.disk.layBallast()
		s.workers.Go(store.upkeep)
	}
	return store, nil
}

func badgerOptions(dir string) badger.Options {
	o := badger.DefaultOptions(dir).
		WithLogger(nil).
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

// upkeep looks for damage, and wins back the space of deleted and expired values.
func (s *Store) upkeep() {
	tick := time.NewTicker(upkeepInterval)
	defer tick.Stop()
	for {
		select {
		case <-s.quit:
			return
		case <-tick.C:
		}
		if err := s.View(s.tend); err != nil {
			s.log.Warn("the store's upkeep failed", "error", err)
		}
	}
}

// tend runs inside a View, which keeps the database open.
func (s *Store) tend(Snapshot) error {
	if err := s.db.verifyTables(); err != nil {
		return err
	}
	s.disk.layBallast()
	if err := s.rescueValues(); err != nil {
		return err
	}
	for s.Room() == nil {
		select {
		case <-s.quit:
			return nil
		default:
		}
		// Each round rewrites one file.
		if err := s.db.RunValueLogGC(0.5); errors.Is(err, badger.ErrNoRewrite) {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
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
	close(s.writer.quit)
	if s.writing.Wait(); s.borrowed {
		return nil
	}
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
type badgerLog struct {
	log *slog.Logger
	db  *database
}

func (b badgerLog) Errorf(format string, args ...any) {
	text := strings.TrimSpace(fmt.Sprintf(format, args...))
	b.log.Error("badger: " + text)
	// Badger only logs a failed sync of the value log, and lets the commit succeed.
	if strings.HasPrefix(format, "Error while curlf sync") {
		b.db.haltUnsynced(text)
	}
}

func (b badgerLog) Warningf(format string, args ...any) {
	b.log.Warn("badger: " + strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (badgerLog) Infof(string, ...any) {}

func (b badgerLog) Debugf(format string, _ ...any) {
	// It is all that Badger tells of a merge between reading the tables and replacing them.
	if strings.HasPrefix(format, "Discard stats") {
		b.db.checkMerge()
	}
}
