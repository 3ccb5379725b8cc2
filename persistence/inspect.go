package persistence

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
	"github.com/dgraph-io/ristretto/v2/z"
	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	// suspectFile says that the value log was cut, and that nobody has looked yet whether a record lost its value.
	suspectFile = "SUSPECT"
	// discardFile holds Badger's estimates of dead values. It makes one of discardBytes when there is none.
	discardFile  = "DISCARD"
	discardBytes = 1 << 20
)

// inspect looks for damage before Badger opens the store, because Badger hides
// it: it cuts a log or the manifest at the first bad entry, deletes the tables
// that the manifest then lacks, and reads around a bad block as if it were empty.
func inspect(dir string, log *slog.Logger) error {
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == unix.EWOULDBLOCK {
		return inUse(dir)
	}
	defer unix.Flock(int(lock.Fd()), unix.LOCK_UN) //nolint:errcheck // closing unlocks too, unless a child is being started

	tables, err := readManifest(dir)
	if err != nil {
		return err
	}
	newest, err := checkTables(dir, tables)
	if err != nil {
		return err
	}
	reached := readMark(dir, log)
	if err := checkLogs(dir, newest, reached.version); err != nil {
		return err
	}
	if info, err := os.Stat(filepath.Join(dir, discardFile)); err == nil && info.Size() < discardBytes {
		_ = os.Remove(filepath.Join(dir, discardFile))
	}
	return checkValueLog(dir, reached.valueLog)
}

func inUse(dir string) error { return fmt.Errorf("the store in %s is open in another hub", dir) }

// openFailure explains an error of badger.Open, which keeps only the text of its causes.
func openFailure(dir string, err error) error {
	switch text := err.Error(); {
	case strings.Contains(text, "Cannot acquire directory lock"):
		return inUse(dir)
	case strings.Contains(text, badger.ErrEncryptionKeyMismatch.Error()), strings.Contains(text, "key registry"), strings.Contains(text, "sanity text"):
		return damage(dir, badger.KeyRegistryFileName+" is not as it was written")
	case strings.Contains(text, badger.ErrInvalidDataKeyID.Error()):
		return damage(dir, "the header of a log is not as it was written")
	default:
		return fmt.Errorf("opening the store in %s: %w", dir, err)
	}
}

func readManifest(dir string) (map[uint64]badger.TableManifest, error) {
	file, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	manifest, _, err := badger.ReplayManifestFile(file, 0, badgerOptions(dir))
	if err != nil {
		return nil, damage(dir, badger.ManifestFilename+" is cut short or not as it was written")
	}
	return manifest.Tables, nil
}

// checkTables returns the newest version that the tables hold.
func checkTables(dir string, tables map[uint64]badger.TableManifest) (uint64, error) {
	var checks errgroup.Group
	checks.SetLimit(runtime.GOMAXPROCS(0))
	versions := make([]uint64, len(tables)+1)
	for i, id := range slices.Sorted(maps.Keys(tables)) {
		checks.Go(func() error {
			return mapped(table.NewFilename(id, dir), func(file *z.MmapFile) bool {
				t, err := table.OpenTable(file, table.Options{Compression: tables[id].Compression, BlockSize: badgerOptions(dir).BlockSize})
				if err != nil {
					return false
				}
				versions[i] = t.MaxVersion()
				return t.VerifyChecksum() == nil
			})
		})
	}
	err := checks.Wait()
	return slices.Max(versions), err
}

// checkLogs requires the tables and the logs together to hold every transaction up to the acknowledged one.
func checkLogs(dir string, newest, acknowledged uint64) error {
	for _, path := range numberedFiles(dir, ".mem") {
		log, err := readLogFile(path)
		if err != nil {
			return err
		}
		if log.first > newest+1 && acknowledged > 0 {
			acknowledged = log.first - 1
			break
		}
		newest = max(newest, log.last)
	}
	if newest < acknowledged {
		return damage(dir, fmt.Sprintf("%d acknowledged writes are missing from its log (*.mem) or its %s", acknowledged-newest, badger.ManifestFilename))
	}
	return nil
}

// checkValueLog notes a newest value log that has a bad entry, where Badger is about to cut it, or that is gone,
// so that Badger would give its number to another. A crash can do either, so only the records can tell what it means.
func checkValueLog(dir string, reached uint64) error {
	if path, number := newestValueLog(dir); number >= reached {
		if number == 0 {
			return nil
		}
		if log, err := readLogFile(path); err != nil || log.whole {
			return err
		}
	}
	return renameio.WriteFile(filepath.Join(dir, suspectFile), nil, 0o600, renameio.WithTempDir(dir))
}

// clearSuspicion follows up on checkValueLog once Badger is open.
func (d *database) clearSuspicion() error {
	path := filepath.Join(d.dir, suspectFile)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := d.View(d.verifyValues); err != nil {
		return err
	}
	return os.Remove(path)
}

// numberedFiles returns the files of one kind, oldest first.
func numberedFiles(dir, extension string) (paths []string) {
	entries, _ := os.ReadDir(dir) // Badger reports a directory that cannot be read.
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == extension {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	return paths
}

func readLogFile(path string) (log logContents, err error) {
	if info, err := os.Stat(path); err != nil || info.Size() < logHeaderBytes {
		return log, err
	}
	err = mapped(path, func(file *z.MmapFile) bool {
		log = readLog(file.Data)
		return allZero(file.Data[:logKeyIDBytes])
	})
	return log, err
}

// mapped reports a file as damaged if it is missing, or if good says so or
// panics, as Badger's readers do on a wrong length and any on a bad sector.
func mapped(path string, good func(*z.MmapFile) bool) (err error) {
	dir, name := filepath.Dir(path), filepath.Base(path)
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist), err == nil && info.Size() == 0:
		return damage(dir, name+" is missing or empty")
	case err != nil:
		return err
	}
	file, err := z.OpenMmapFile(path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer file.Fd.Close()
	defer z.Munmap(file.Data) //nolint:errcheck // the mapping is ours and was only read
	if !survives(func() bool { return good(file) }) {
		return damage(dir, name+" is cut short or not as it was written")
	}
	return nil
}

// survives returns what check does, or false if it panics or faults on mapped memory.
func survives(check func() bool) bool {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	return check()
}
