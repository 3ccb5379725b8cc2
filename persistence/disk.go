package persistence

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/messages"
)

// Badger writes through memory maps, so a full disk is a fatal SIGBUS and not
// an error. The store therefore stops writing early.
const (
	// writeReserve must be free for an ordinary write, plus room for one compaction.
	writeReserve = 32 << 20
	// maxCompactionBytes is about what one compaction writes at most.
	maxCompactionBytes = 64 << 20
	// flushReserve is enough to write out a full memtable: what opening, closing
	// and the writes that free things need.
	flushReserve = memTableBytes + 2<<20
	// ballastBytes are held in a file, and given up when something else has
	// filled the disk, so that the hub can still restart and serve reads.
	ballastBytes = 16 << 20
	ballastFile  = "BALLAST"
	// remeasureBytes is how far the free space may move before the tables are measured again.
	remeasureBytes = 2 << 20
	// roomLasts is how long callers may go by a look that found room.
	roomLasts = 10 * time.Millisecond
)

// disk guards the file system that holds the store.
type disk struct {
	dir string
	// opened is the directory as it was found.
	opened os.FileInfo
	free   func(dir string) (int64, error)
	// compaction is the room that a compaction of this store could need, and measuredAt the free space when that was worked out.
	compaction, measuredAt atomic.Int64
	// roomAt is when the last look found room for ordinary writes, or nil.
	roomAt atomic.Pointer[time.Time]
}

func freeBytes(dir string) (int64, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return 0, fmt.Errorf("measuring the free space in %s: %w", dir, err)
	}
	return int64(st.Bavail) * int64(st.Bsize), nil //nolint:unconvert // the types differ between systems
}

// compactionRoom returns what a compaction could need: the tables' size, up to a limit.
func (d *disk) compactionRoom(free int64) int64 {
	if moved := free - d.measuredAt.Load(); max(moved, -moved) >= remeasureBytes {
		var tables int64
		for _, path := range numberedFiles(d.dir, ".sst") {
			if info, err := os.Stat(path); err == nil {
				tables += info.Size()
			}
		}
		d.compaction.Store(min(tables, maxCompactionBytes))
		d.measuredAt.Store(free)
	}
	return d.compaction.Load()
}

// layBallast does so if there is space to spare.
func (d *disk) layBallast() {
	if d.need(writeReserve+2*ballastBytes, true) == nil {
		// Without ballast the store works all the same, until the disk is wholly full.
		_ = allocate(filepath.Join(d.dir, ballastFile), ballastBytes)
	}
}

func (d *disk) room(essential bool) error {
	if essential {
		return d.roomToFlush()
	}
	err := d.need(writeReserve, true)
	if err == nil {
		d.roomAt.Store(new(time.Now()))
	} else {
		d.roomAt.Store(nil)
	}
	return err
}

func (d *disk) hadRoom() bool {
	at := d.roomAt.Load()
	return at != nil && time.Since(*at) < roomLasts
}

func (d *disk) roomToFlush() error {
	err := d.need(flushReserve, false)
	if err != nil && os.Remove(filepath.Join(d.dir, ballastFile)) == nil {
		return d.need(flushReserve, false)
	}
	return err
}

// need requires bytes to be free, with or without room for a compaction on top.
func (d *disk) need(bytes int64, compaction bool) error {
	// Badger works by path, and would write into a store that has taken this one's place.
	if now, err := os.Stat(d.dir); err != nil || !os.SameFile(now, d.opened) {
		return messages.Errorf(messages.HubUnreachable, "the store in %s was removed while the hub ran", d.dir)
	}
	free, err := d.free(d.dir)
	if err != nil {
		return err
	}
	if compaction {
		bytes += d.compactionRoom(free)
	}
	if free >= bytes {
		return nil
	}
	return messages.Errorf(messages.StorageFull,
		"the disk that holds %s has %d MiB free and writing needs %d MiB; nothing was written. Free some space and try again",
		d.dir, free>>20, bytes>>20)
}
