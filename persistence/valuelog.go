package persistence

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/dgraph-io/badger/v4"
	"github.com/google/renameio/v2"
)

// sealValueLog keeps Badger from cutting the newest value log at a bad entry, and from giving the number of one that
// is gone to another. It starts an empty one, since Badger leaves older logs alone. A crash leaves a bad entry too,
// so only the records can tell whether anything is lost.
func sealValueLog(dir string, reached uint64, log *slog.Logger) error {
	path, number := newestValueLog(dir)
	if number >= reached {
		if number == 0 {
			return nil
		}
		contents, err := readLogFile(path)
		if err != nil || contents.whole || contents.used < logHeaderBytes {
			return err
		}
		if contents.later != nil {
			log.Warn("a value of the store is damaged; `crewlatch doctor` names its record", "file", path)
		}
		// Only zeros go, which would keep the file from ever counting as mostly dead.
		if err := os.Truncate(path, contents.used); err != nil {
			return err
		}
	}
	next := filepath.Join(dir, fmt.Sprintf("%06d.vlog", max(number, reached)+1))
	return renameio.WriteFile(next, make([]byte, logHeaderBytes), 0o600, renameio.WithTempDir(dir))
}

// rescueValues writes anew the values that follow a bad entry in an older value log. When Badger wins back a log's
// space, it moves only those before that entry, and deletes the file.
func (s *Store) rescueValues() error {
	paths := numberedFiles(s.db.dir, ".vlog")
	for _, path := range paths[:max(len(paths)-1, 0)] {
		contents, err := readLogFile(path)
		if err != nil {
			return err
		}
		for _, entry := range contents.later {
			if err := s.Room(); err != nil {
				return err
			}
			if err := s.db.Update(entry.writeAgain(s.db)); err != nil && !errors.Is(err, errReplaced) {
				return err
			}
		}
	}
	return nil
}

var errReplaced = errors.New("the record has another value now")

func (e logEntry) writeAgain(d *database) func(*badger.Txn) error {
	return func(txn *badger.Txn) error {
		item, err := Snapshot{txn, d}.get(e.key)
		if errors.Is(err, badger.ErrKeyNotFound) || err == nil && item.Version() != e.version {
			return errReplaced
		}
		if err != nil {
			return err
		}
		return readValue(item, func(value []byte) error {
			return txn.SetEntry(&badger.Entry{
				Key: e.key, Value: append([]byte(nil), value...), ExpiresAt: item.ExpiresAt(), UserMeta: item.UserMeta(),
			})
		})
	}
}
