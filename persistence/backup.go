package persistence

import (
	"bufio"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"

	"github.com/dgraph-io/badger/v4"

	"github.com/crewlatch/crewlatch/messages"
)

// A backup is gzip around JSON Lines: a backupLine with Format, one for each
// record, and one with Records. gzip's checksum covers all of it, and the last
// line shows that nothing was cut off.
type backupLine struct {
	Format    int    `json:"crewlatch_backup,omitempty"`
	Key       []byte `json:"k,omitempty"`
	Value     []byte `json:"v,omitempty"`
	ExpiresAt uint64 `json:"e,omitempty"`
	Records   *int   `json:"records,omitempty"`
}

// maxBackupLine has room for the largest record in base64.
const maxBackupLine = 2 * (MaxValueBytes + MaxKeyBytes)

// each visits every record under a prefix, in one snapshot. Badger's own Backup reads from several.
func (s *Store) each(prefix string, visit func(key, value []byte, expiresAt uint64) error) error {
	return s.View(func(snap Snapshot) error { return snap.each(prefix, visit) })
}

func (snap Snapshot) each(prefix string, visit func(key, value []byte, expiresAt uint64) error) error {
	// A caller passes records on before the iterator's own check has run.
	if err := snap.db.verifyTables(); err != nil {
		return err
	}
	return Key[[]byte]{prefix}.each(snap, func(item *badger.Item) error {
		if item.Key()[0] == anchorKey[0] {
			return nil
		}
		return snap.read(item, func(value []byte) error { return visit(item.Key(), value, expiry(item)) })
	})
}

// Backup writes the whole store as it is at one moment, while commits go on.
func (s *Store) Backup(w io.Writer) error {
	return s.View(func(snap Snapshot) error { return snap.Backup(w) })
}

// Backup writes every record of the snapshot.
func (snap Snapshot) Backup(w io.Writer) error {
	zipped, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	lines, records := json.NewEncoder(zipped), 0
	if err := lines.Encode(backupLine{Format: Format}); err != nil {
		return err
	}
	err = snap.each("", func(key, value []byte, expiresAt uint64) error {
		records++
		return lines.Encode(backupLine{Key: key, Value: value, ExpiresAt: expiresAt})
	})
	if err != nil {
		return err
	}
	return errors.Join(lines.Encode(backupLine{Records: &records}), zipped.Close())
}

// CheckBackup reads a backup to its end and returns the number of its records.
func CheckBackup(r io.Reader) (records int, err error) {
	return readBackup(r, func(backupLine) error { return nil })
}

func readBackup(r io.Reader, visit func(backupLine) error) (records int, err error) {
	damaged := func(cause any) error {
		return messages.Errorf(messages.InvalidInput, "this is not a whole crewlatch backup: it is cut short, damaged or another kind of file (%v)", cause)
	}
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return 0, damaged(err)
	}
	lines := bufio.NewScanner(unzipped)
	lines.Buffer(nil, maxBackupLine)
	var began, ended bool
	for lines.Scan() {
		var line backupLine
		switch err := json.Unmarshal(lines.Bytes(), &line); {
		case err != nil:
			return 0, damaged(err)
		case !began && line.Format > Format:
			return 0, messages.Errorf(messages.InvalidInput, "the backup has format %d and this crewlatch reads up to %d; upgrade crewlatch", line.Format, Format)
		case !began && line.Format > 0:
			began = true
		case began && !ended && line.Records != nil && *line.Records == records:
			ended = true
		case began && !ended && len(line.Key) > 0:
			if err := visit(line); err != nil {
				return 0, err
			}
			records++
		default:
			return 0, damaged("a line is out of place")
		}
	}
	if err := lines.Err(); err != nil {
		return 0, damaged(err)
	}
	if !ended {
		return 0, damaged("its last line is missing")
	}
	return records, nil
}

// Restore makes a store in dir, which must not exist, from a backup. On a failure it leaves nothing.
func Restore(dir string, backup io.Reader, log *slog.Logger) (records int, err error) {
	staged := dir + ".restoring"
	if err := os.RemoveAll(staged); err != nil {
		return 0, err
	}
	defer os.RemoveAll(staged)
	s, err := Open(staged, log)
	if err != nil {
		return 0, err
	}
	records, err = s.load(backup)
	if err := errors.Join(err, s.Close()); err != nil {
		return 0, err
	}
	return records, renameSynced(staged, dir)
}

// load fills a new store from a backup.
func (s *Store) load(backup io.Reader) (records int, err error) {
	batch := s.db.NewWriteBatch()
	records, err = readBackup(backup, func(line backupLine) error {
		if err := s.Room(); err != nil {
			return err
		}
		if s.db.member && line.ExpiresAt != 0 {
			line.ExpiresAt += heldExpiry
		}
		return batch.SetEntry(&badger.Entry{Key: line.Key, Value: line.Value, ExpiresAt: line.ExpiresAt})
	})
	anchorOnly := func(*badger.Txn) error { return nil }
	return records, errors.Join(err, batch.Flush(), s.db.Update(anchorOnly))
}
