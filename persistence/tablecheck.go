package persistence

import (
	"bytes"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/badger/v4/y"
	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"github.com/crewlatch/crewlatch/messages"
)

// Badger reads around a bad block as if it were empty, and tells nobody. So each read is followed by a check of the
// blocks that it went through, and each merge of tables by a check of them all.
const (
	// mergedFile says that Badger has merged a damaged table into others, which look whole.
	mergedFile = "DAMAGED"
	// mergePause times the length of one merge's check must pass before the next, which bounds their share of the work.
	mergePause = 10
)

// tableSet is the tables that the manifest listed at one moment. It never changes.
type tableSet struct {
	manifest os.FileInfo // nil if there was none
	byID     map[uint64]*tableFile
	// runs are tables that do not overlap, in order of their keys: a level, or one table of level 0.
	runs [][]*tableFile
}

// tableCheck follows the tables of a store on disk.
type tableCheck struct {
	dir     string
	loading sync.Mutex
	set     atomic.Pointer[tableSet]
	// nextMerge is when a merge is next checked, in Unix nanoseconds, and failed says that a check has found damage.
	nextMerge atomic.Int64
	failed    atomic.Bool
}

// outdated looks at the manifest. One that is gone changes nothing for a store that is open.
func (c *tableCheck) outdated(set *tableSet) bool {
	now, err := os.Stat(filepath.Join(c.dir, badger.ManifestFilename))
	return err == nil && (set.manifest == nil || !os.SameFile(now, set.manifest) || now.Size() != set.manifest.Size())
}

// refresh loads the tables if they have changed.
func (c *tableCheck) refresh() error {
	if set := c.set.Load(); set != nil && !c.outdated(set) {
		return nil
	}
	c.loading.Lock()
	defer c.loading.Unlock()
	for {
		old := c.set.Load()
		if old != nil && !c.outdated(old) {
			return nil
		}
		set, err := c.load(old)
		if err == nil {
			c.set.Store(set)
		}
		// Badger may have been writing the manifest, or have deleted a table since.
		if err == nil || !c.outdated(set) {
			return err
		}
	}
}

func (c *tableCheck) load(old *tableSet) (*tableSet, error) {
	set := &tableSet{byID: map[uint64]*tableFile{}}
	set.manifest, _ = os.Stat(filepath.Join(c.dir, badger.ManifestFilename))
	listed, err := readManifest(c.dir)
	levels := map[uint8][]*tableFile{}
	for id, entry := range listed {
		var t *tableFile
		if old != nil {
			t = old.byID[id]
		}
		if t == nil {
			if t, err = openTableFile(table.NewFilename(id, c.dir)); err != nil {
				break
			}
		}
		set.byID[id], levels[entry.Level] = t, append(levels[entry.Level], t)
	}
	for level, run := range levels {
		if level == 0 {
			set.runs = slices.AppendSeq(set.runs, slices.Chunk(run, 1))
			continue
		}
		slices.SortFunc(run, func(a, b *tableFile) int { return y.CompareKeys(a.first, b.first) })
		set.runs = append(set.runs, run)
	}
	return set, err
}

// close must follow the last check.
func (c *tableCheck) close() {
	if set := c.set.Swap(&tableSet{}); set != nil {
		for _, t := range set.byID {
			t.close()
		}
	}
}

// passes runs a check. It runs it again if tables have been replaced meanwhile, since Badger empties those.
func (c *tableCheck) passes(check func(*tableSet) error) error {
	for {
		set := c.set.Load()
		err := check(set)
		if err == nil {
			return nil
		}
		if err := c.refresh(); err != nil {
			return err
		}
		if c.set.Load() == set {
			return err
		}
	}
}

// verify checks every byte of every table.
func (c *tableCheck) verify() error {
	if err := c.refresh(); err != nil {
		return err
	}
	return c.passes(func(set *tableSet) error {
		var checks errgroup.Group
		checks.SetLimit(runtime.GOMAXPROCS(0))
		for _, id := range slices.Sorted(maps.Keys(set.byID)) {
			checks.Go(func() error {
				if !survives(set.byID[id].whole) {
					return changed(table.NewFilename(id, c.dir))
				}
				return nil
			})
		}
		return checks.Wait()
	})
}

// newestVersion returns that of the last transaction in the tables.
func (c *tableCheck) newestVersion() (newest uint64) {
	for _, t := range c.set.Load().byID {
		newest = max(newest, t.index.MaxVersion())
	}
	return newest
}

// span is the keys, with their versions, that a read went through. high is nil for the read of one key.
type span struct{ low, high []byte }

func (set *tableSet) serves(s span) bool {
	for _, run := range set.runs {
		after := func(key []byte) int {
			return sort.Search(len(run), func(n int) bool { return y.CompareKeys(run[n].first, key) > 0 })
		}
		first := after(s.low)
		last := first
		if s.high != nil {
			last = after(s.high)
		}
		for n := max(first-1, 0); n <= last && n < len(run); n++ {
			if !run[n].serves(s) {
				return false
			}
		}
	}
	return true
}

// stopOn halts the store if err tells of damage: any read could then miss a record, or find an older value.
func (d *database) stopOn(err error) error {
	if damaged, ok := err.(*messages.Error); ok { //nolint:errorlint // the checks do not wrap it
		d.tables.failed.Store(true)
		d.halt(damaged)
	}
	return err
}

// verifyTables checks all tables.
func (d *database) verifyTables() error {
	if d.tables == nil {
		return nil
	}
	return d.stopOn(d.tables.verify())
}

// checkRead follows a read of a span.
func (d *database) checkRead(s span) error {
	return d.checkTables(func(set *tableSet) bool { return set.serves(s) })
}

// prepareRead learns of new tables, and looks for the one damage at which Badger would end the process.
func (d *database) prepareRead() error {
	if d.tables == nil {
		return nil
	}
	if err := d.stopOn(d.tables.refresh()); err != nil {
		return err
	}
	return d.checkTables(func(set *tableSet) bool {
		return !slices.ContainsFunc(set.runs, func(run []*tableFile) bool { return slices.ContainsFunc(run, (*tableFile).listsNoBlocks) })
	})
}

func (d *database) checkTables(good func(*tableSet) bool) error {
	if d.tables == nil {
		return nil
	}
	return d.stopOn(d.tables.passes(func(set *tableSet) error {
		if !survives(func() bool { return good(set) }) {
			return damage(d.dir, "a table (*.sst) is not as it was written")
		}
		return nil
	}))
}

// checkMerge runs when a merge has read its tables and has not yet replaced them. Nothing can stop it from doing so.
func (d *database) checkMerge() {
	c, began := d.tables, time.Now()
	if c == nil || began.UnixNano() < c.nextMerge.Load() && !c.failed.Load() {
		return
	}
	// Another store may have taken this one's place, which need tells.
	if _ = d.verifyTables(); c.failed.Load() && d.disk.need(0, false) == nil {
		if err := renameio.WriteFile(filepath.Join(d.dir, mergedFile), nil, 0o600, renameio.WithTempDir(d.dir)); err != nil {
			d.log.Error("the store could not be marked as damaged", "error", err)
		}
	}
	c.nextMerge.Store(time.Now().Add(mergePause * time.Since(began)).UnixNano())
}

// get is Txn.Get with its check.
func (snap Snapshot) get(key []byte) (*badger.Item, error) {
	item, err := snap.txn.Get(key)
	if err := snap.db.checkRead(span{low: y.KeyWithTs(key, snap.txn.ReadTs())}); err != nil {
		return nil, err
	}
	return item, err
}

// iterator is Badger's, and checks what it has been through at each Seek and at Close. Damage fails the View.
type iterator struct {
	*badger.Iterator
	snap Snapshot
	opts badger.IteratorOptions
	// from is the key of the last Seek, or nil.
	from []byte
}

func (snap Snapshot) iterate(opts badger.IteratorOptions) *iterator {
	return &iterator{Iterator: snap.txn.NewIterator(opts), snap: snap, opts: opts}
}

// Seek goes to a key, or past it.
func (it *iterator) Seek(key []byte) {
	it.check()
	it.from = append([]byte{}, key...)
	it.Iterator.Seek(key)
}

// Rewind goes to the first key under the prefix. It is not for an iterator in reverse.
func (it *iterator) Rewind() { it.Seek(it.opts.Prefix) }

// Close ends the iteration.
func (it *iterator) Close() {
	it.check()
	it.Iterator.Close()
}

func (it *iterator) check() {
	if it.from == nil {
		return
	}
	reached := it.opts.Prefix
	if it.Valid() {
		reached = it.Item().Key()
	} else if !it.opts.Reverse {
		reached = prefixEnd(reached)
	}
	version := it.snap.txn.ReadTs()
	s := span{y.KeyWithTs(it.from, version), y.KeyWithTs(reached, version)}
	if it.opts.Reverse {
		s = span{y.KeyWithTs(reached, math.MaxUint64), y.KeyWithTs(it.from, 0)}
	}
	if err := it.snap.db.checkRead(s); err != nil {
		it.snap.db.halt(messages.AsError(err))
	}
}

// prefixEnd returns a key above all that start with prefix.
func prefixEnd(prefix []byte) []byte {
	for n, last := range slices.Backward(prefix) {
		if last < 0xff {
			return append(bytes.Clone(prefix[:n]), last+1)
		}
	}
	return bytes.Repeat([]byte{0xff}, len(prefix)+MaxKeyBytes)
}
