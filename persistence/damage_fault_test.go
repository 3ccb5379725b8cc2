package persistence

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dgraph-io/badger/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const wayToRestore = "crewlatch restore FILE"

// image is the files of a store. Of a log it keeps only the first zeros after the entries.
type image map[string][]byte

func imageOf(t testing.TB, dir string) image {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	im := image{}
	for _, entry := range entries {
		if name := entry.Name(); name != ballastFile && name != "LOCK" && name != discardFile {
			file, err := os.Open(filepath.Join(dir, name))
			require.NoError(t, err)
			data, err := io.ReadAll(io.LimitReader(file, 256<<10))
			require.NoError(t, err)
			require.NoError(t, file.Close())
			im[name] = data[:min(len(data), len(bytes.TrimRight(data, "\x00"))+64)]
		}
	}
	return im
}

// lay writes the files into a new directory, with one changed, or left out if change returns nil.
func (im image) lay(t *testing.T, name string, change func([]byte) []byte) string {
	dir := t.TempDir()
	for file, data := range im {
		if file == name {
			if data = change(slices.Clone(data)); data == nil {
				continue
			}
		}
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), data, 0o600))
	}
	return dir
}

// last returns the name of the newest file of a kind.
func (im image) last(extension string) string {
	return slices.Max(slices.DeleteFunc(slices.Collect(maps.Keys(im)), func(name string) bool { return filepath.Ext(name) != extension }))
}

// history writes numbered records, and remembers what was acknowledged.
type history map[uint64][]byte

// write commits each record on its own. The one in the middle is large enough for the value log.
func (h history) write(t *testing.T, s *Store, from, to uint64) {
	for n := from; n < to; n++ {
		value := bytes.Repeat(fmt.Appendf(nil, "%d of %d.", n, from), 40)
		if n == (from+to)/2 {
			value = bytes.Repeat(value, inlineValueBytes/len(value)+1)
		}
		require.NoError(t, s.db.Update(func(txn *badger.Txn) error { return apply(txn, blobs.In("t").Num(n).Put(value)) }))
		h[n] = value
	}
}

// check fails the test if the store serves anything but what was acknowledged. It returns the first report of damage.
func (h history) check(t *testing.T, s *Store) (reported error) {
	for n, want := range h {
		got, _, err := blobs.In("t").Num(n).Load(s)
		if err != nil {
			reported = err
		} else if !bytes.Equal(want, got) {
			t.Errorf("record %d was served as %d bytes that are not its %d", n, len(got), len(want))
			break
		}
	}
	return reported
}

func (h history) open(t *testing.T, dir string) error {
	s, err := Open(dir, quietLog)
	if err != nil {
		return err
	}
	defer func() { require.NoError(t, s.Close()) }()
	err = h.check(t, s)
	assert.Equal(t, err == nil, s.Verify() == nil, "Verify finds what a read finds")
	assert.Equal(t, err == nil, s.Backup(io.Discard) == nil, "no backup is made with a hole")
	return err
}

// crashed returns a store as a killed hub leaves it: two tables, the second
// overwriting some of the first, and later writes only in the log.
func crashed(t *testing.T) (image, history) {
	dir, h := t.TempDir(), history{}
	var im image
	for round := range uint64(3) {
		s, err := Open(dir, quietLog)
		require.NoError(t, err)
		h.write(t, s, 25*round, 25*round+30)
		im = imageOf(t, dir)
		require.NoError(t, s.Close())
	}
	return im, h
}

func flip(at int) func([]byte) []byte {
	return func(data []byte) []byte {
		data[at] ^= 0x40
		return data
	}
}

func cutAt(at int) func([]byte) []byte { return func(data []byte) []byte { return data[:at] } }

func removed([]byte) []byte { return nil }

func TestDamageIsReportedAndNeverServed(t *testing.T) {
	t.Parallel()
	im, h := crashed(t)
	require.NoError(t, h.open(t, im.lay(t, "", nil)))
	for _, name := range []string{"000001.sst", im.last(".sst"), im.last(".mem"), "000001.vlog", im.last(".vlog"), badger.ManifestFilename, badger.KeyRegistryFileName} {
		size := len(bytes.TrimRight(im[name], "\x00"))
		changes := map[string]func([]byte) []byte{
			"first byte": flip(0), "middle byte": flip(size / 2), "last byte": flip(size - 1), "half": cutAt(size / 2), "one byte short": cutAt(size - 1), "empty": cutAt(0),
		}
		switch filepath.Ext(name) {
		case ".sst":
			changes["first block"], changes["footer"], changes["removed"] = flip(100), flip(size-4), removed
		case ".mem", ".vlog":
			changes["first length"], changes["only the header"], changes["removed"] = flip(logHeaderBytes+2), cutAt(logHeaderBytes), removed
		}
		switch name {
		case badger.ManifestFilename:
			changes["removed"] = removed
		case badger.KeyRegistryFileName: // Without encryption, the rest of it is not used.
			delete(changes, "first byte")
			delete(changes, "middle byte")
		}
		for how, change := range changes {
			t.Run(name+"/"+how, func(t *testing.T) {
				dir := im.lay(t, name, change)
				before := imageOf(t, dir)
				require.ErrorContains(t, h.open(t, dir), wayToRestore)
				require.ErrorContains(t, h.open(t, dir), wayToRestore, "a second start must not find it mended")
				if filepath.Ext(name) != ".vlog" && name != badger.KeyRegistryFileName {
					assert.Equal(t, before, imageOf(t, dir), "the store is left as it was")
				} else if len(before[name]) > logHeaderBytes {
					assert.True(t, bytes.Equal(before[name], imageOf(t, dir)[name]), "no start cuts it")
				}
			})
		}
	}
}

func TestDamageToAnOlderLogIsReportedThoughTheNewerIsWhole(t *testing.T) {
	dir, h := t.TempDir(), history{}
	var images []image
	for round := range uint64(2) {
		s, err := Open(dir, quietLog)
		require.NoError(t, err)
		h.write(t, s, 10*round, 10*round+10)
		images = append(images, imageOf(t, dir))
		require.NoError(t, s.Close())
	}
	// The first log is full and not yet a table, and the second has taken over.
	im, older := images[0], images[0].last(".mem")
	im["00099.mem"], im[markFile] = images[1][images[1].last(".mem")], images[1][markFile]
	im[images[1].last(".vlog")] = images[1][images[1].last(".vlog")]
	require.NoError(t, h.open(t, im.lay(t, "", nil)))
	assert.ErrorContains(t, h.open(t, im.lay(t, older, flip(len(im[older])/2))), wayToRestore)
}

func TestAWriteTornByACrashIsDroppedWhole(t *testing.T) {
	t.Parallel()
	dir, h := t.TempDir(), history{}
	s, err := Open(dir, quietLog)
	require.NoError(t, err)
	h.write(t, s, 0, 10)
	before := imageOf(t, dir)
	require.NoError(t, s.db.Update(func(txn *badger.Txn) error {
		require.NoError(t, apply(txn, blobs.In("t").Num(0).Put(bytes.Repeat([]byte("torn"), 100))))
		return apply(txn, blobs.In("t").Num(1).Put(bytes.Repeat([]byte("torn"), inlineValueBytes/4)))
	}))
	im := imageOf(t, dir)
	require.NoError(t, s.Close())
	log, values := im.last(".mem"), im.last(".vlog")

	// The value log is synced before the log is written. A power loss may leave the mark behind, or empty.
	for name, rest := range map[string]image{log: {}, values: {log: before[log]}} {
		from, to := len(before[name])-60, len(im[name])-70
		for i, mark := range [][]byte{before[markFile], progress{version: 1}.encode(), {}} {
			torn := maps.Clone(im)
			maps.Copy(torn, rest)
			torn[markFile] = mark
			at := from + i*(to-from)/2
			assert.NoError(t, h.open(t, torn.lay(t, name, func(data []byte) []byte { clear(data[at:]); return data })), "%s ends at %d", name, at)
		}
		torn := maps.Clone(im)
		maps.Copy(torn, rest)
		torn[markFile] = before[markFile]
		assert.NoError(t, h.open(t, torn.lay(t, name, func(data []byte) []byte { clear(data[from : from+200]); return data })), "%s lacks a sector", name)
	}
}

func TestFilesThatHoldNoRecordMayBeDamaged(t *testing.T) {
	im, h := crashed(t)
	assert.NoError(t, h.open(t, im.lay(t, markFile, flip(2))))
	im[discardFile] = []byte{1}
	assert.NoError(t, h.open(t, im.lay(t, "", nil)))
}

func TestAStoreWhoseRecordsWereAllCompactedAwayIsNotDamaged(t *testing.T) {
	dir := t.TempDir()
	for round := range 4 {
		s, err := Open(dir, quietLog)
		require.NoError(t, err)
		if round < 3 {
			require.NoError(t, s.db.Update(func(txn *badger.Txn) error { return apply(txn, notes.In("t").Put("old")) }))
		} else {
			require.NoError(t, s.db.DropPrefix([]byte(notes.In("t").bytes)))
		}
		require.NoError(t, s.Close())
	}
	assert.NoError(t, history{}.open(t, dir))
}

func TestDamageUnderARunningStoreHaltsItWhenFound(t *testing.T) {
	im, h := crashed(t)
	for name, find := range map[string]func(*Store) error{
		"verify": (*Store).Verify,
		"backup": func(s *Store) error { return s.Backup(io.Discard) },
		"export": func(s *Store) error { return s.Export(io.Discard, "t") },
	} {
		dir := im.lay(t, "", nil)
		s, commit := openStore(t, dir)
		table, err := os.OpenFile(filepath.Join(dir, "000001.sst"), os.O_WRONLY, 0)
		require.NoError(t, err)
		_, err = table.WriteAt([]byte("rot"), 100)
		require.NoError(t, err)
		require.NoError(t, table.Close())
		assert.ErrorContains(t, find(s), wayToRestore, name)
		assert.ErrorContains(t, h.check(t, s), wayToRestore, name)
		assert.ErrorContains(t, commit(Commit{Ops: []Op{notes.In("t").Put("x")}})[0], wayToRestore, name)
	}
}

func TestAnUnreadableRecordIsNamedByItsKey(t *testing.T) {
	key := blobs.In("acme").Str("").Str("eightchr").Num(1).Num(256)
	assert.Equal(t, `the record "/eightchr/1/256" of the table `+blobs.name+" in the tenant acme", unreadable("", []byte(key.bytes), "").Name())
}
