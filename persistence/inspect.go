package persistence

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

const (
	// discardFile holds Badger's estimates of dead values. It makes one of discardBytes when there is none.
	discardFile  = "DISCARD"
	discardBytes = 1 << 20
)

// inspect looks for damage before Badger opens the store, because Badger hides
// it: it cuts a log or the manifest at the first bad entry, deletes the tables
// that the manifest then lacks, and reads around a bad block as if it were empty.
func inspect(tables *tableCheck, log *slog.Logger) error {
	dir := tables.dir
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == unix.EWOULDBLOCK {
		return inUse(dir)
	}
	defer unix.Flock(int(lock.Fd()), unix.LOCK_UN) //nolint:errcheck // closing unlocks too, unless a child is being started

	if _, err := os.Stat(filepath.Join(dir, mergedFile)); err == nil {
		return damage(dir, "a table (*.sst) went bad and was merged with others, so records may be missing or older")
	}
	if err := tables.verify(); err != nil {
		return err
	}
	reached := readMark(dir, log)
	if err := checkLogs(dir, tables.newestVersion(), reached.version); err != nil {
		return err
	}
	if info, err := os.Stat(filepath.Join(dir, discardFile)); err == nil && info.Size() < discardBytes {
		_ = os.Remove(filepath.Join(dir, discardFile))
	}
	return sealValueLog(dir, reached.valueLog, log)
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

// checkLogs requires the tables and the logs together to hold every transaction up to the acknowledged one.
func checkLogs(dir string, newest, acknowledged uint64) error {
	cut := map[string]logContents{}
	for _, path := range numberedFiles(dir, ".mem") {
		log, err := readLogFile(path)
		if err != nil {
			return err
		}
		if log.later != nil {
			cut[path] = log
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
	for path, log := range cut {
		if err := keepCut(path, log); err != nil {
			return err
		}
	}
	return nil
}

// keepCut copies a log that Badger is about to cut before good entries. No acknowledged write is known to be among
// them, but ACKNOWLEDGED may be behind or gone.
func keepCut(path string, log logContents) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%s.%d.cut", path, log.later[0].version)
	return renameio.WriteFile(name, data[:log.used], 0o600, renameio.WithTempDir(filepath.Dir(path)))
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

// survives returns what check does, or false if it panics or faults on mapped memory.
func survives(check func() bool) bool {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	return check()
}
