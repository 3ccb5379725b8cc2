package persistence

import (
	"errors"
	"log/slog"
	"math"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"

	"github.com/crewlatch/crewlatch/messages"
)

// anchorKey is written by every transaction. A compaction may drop all else
// that one wrote, and the store's newest version must never fall: inspect goes
// by it. The key sorts after every tenant's, and is no record. MemberRecords follow it.
const anchorKey = "\xff"

// database is Badger, with the checks that it leaves to its user.
type database struct {
	*badger.DB
	dir    string
	log    *slog.Logger
	disk   *disk       // nil in memory
	tables *tableCheck // nil in memory
	// writing is held during a transaction.
	writing sync.Mutex
	// readers is held for reading by all but the writer while they use DB.
	readers *sync.RWMutex
	// compactionsOff says that DB was opened without compactions.
	compactionsOff bool
	mark           *mark // nil in memory
	// flushDrive, where a sync leaves the data in the drive's cache, has the drive write that out. Elsewhere it is nil.
	flushDrive func() error
	// halted is why the store neither reads nor writes any more, or nil.
	halted atomic.Pointer[messages.Error]
	// lostValue is set once a value has failed its checksum.
	lostValue atomic.Pointer[messages.Error]
	// member is set for the store of a cluster's member.
	member bool
	before atomic.Pointer[func() error]
}

// openDatabase opens a store that is whole, and refuses one that is damaged.
func openDatabase(dir string, disk *disk, readers *sync.RWMutex, log *slog.Logger) (_ *database, err error) {
	d := &database{dir: dir, log: log, disk: disk, readers: readers}
	if dir == "" {
		return d, d.open()
	}
	d.tables = &tableCheck{dir: dir}
	defer func() {
		if err != nil {
			d.tables.close()
		}
	}()
	if err := inspect(d.tables, log); err != nil {
		return nil, err
	}
	d.compactionsOff = disk.need(flushReserve, true) != nil
	if err := d.open(); err != nil {
		return nil, err
	}
	if d.mark, err = openMark(dir); err != nil {
		_ = d.DB.Close()
		return nil, err
	}
	if runtime.GOOS == "darwin" {
		// Badger syncs with msync. File.Sync is F_FULLFSYNC there, which empties the cache for all files of the drive.
		d.flushDrive = d.mark.file.Sync
	}
	return d, nil
}

func (d *database) open() error {
	opts := badgerOptions(d.dir).WithLogger(badgerLog{d.log, d})
	if d.compactionsOff {
		// Badger would start a compaction that is due, and die of the full disk at every start.
		opts = opts.WithNumCompactors(0).WithNumLevelZeroTablesStall(math.MaxInt)
	}
	db, err := badger.Open(opts)
	for attempt := 1; err != nil && attempt < maxOpenAttempts && strings.Contains(err.Error(), "Create a new file"); attempt++ {
		// A crash left an empty log file. Each failed attempt repairs one.
		db, err = badger.Open(opts)
	}
	if err != nil {
		return openFailure(d.dir, err)
	}
	d.DB = db
	return nil
}

// resumeCompactions opens Badger anew once there is room, at a moment when nobody reads.
func (d *database) resumeCompactions() {
	if d.halted.Load() != nil || d.disk.room(false) != nil || !d.readers.TryLock() {
		return
	}
	defer d.readers.Unlock()
	d.compactionsOff = false
	if err := errors.Join(d.DB.Close(), d.open()); err != nil {
		d.halt(messages.AsError(err))
	}
}

// Update stores one transaction and syncs it.
func (d *database) Update(fill func(*badger.Txn) error) error {
	if before := d.before.Load(); before != nil {
		if err := (*before)(); err != nil {
			return err
		}
	}
	d.writing.Lock()
	defer d.writing.Unlock()
	if d.compactionsOff {
		d.resumeCompactions()
	}
	if err := d.halted.Load(); err != nil {
		return err
	}
	txn := d.NewTransaction(true)
	defer txn.Discard()
	if err := fill(txn); err != nil {
		return err
	}
	if err := txn.Set([]byte(anchorKey), nil); err != nil {
		return err
	}
	err := txn.Commit()
	if err == nil && d.flushDrive != nil {
		err = d.flushDrive()
	}
	if err != nil {
		d.haltUnsynced(err)
	}
	if err := d.halted.Load(); err != nil {
		return err
	}
	if d.mark != nil {
		d.mark.set(txn.ReadTs() + 1)
	}
	return nil
}

// haltUnsynced stops the store after a failed sync. Badger would go on to show
// the transaction to readers, although the disk may not have it.
func (d *database) haltUnsynced(cause any) {
	d.halt(messages.Errorf(messages.Internal, "the disk that holds %s failed a write (%v), which may or may not be stored; check the disk and start the hub again", d.dir, cause))
}

func (d *database) halt(why *messages.Error) { d.halted.CompareAndSwap(nil, why) }

// Close closes Badger and the mark.
func (d *database) Close() error {
	if d.mark != nil {
		defer d.mark.close()
		defer d.tables.close()
	}
	return d.DB.Close()
}

// BeforeWrite has hook run before each transaction, which fails if hook does.
// It is how the tests of the packages above hold a write back or lose it.
func (s *Store) BeforeWrite(hook func() error) { s.db.before.Store(&hook) }
