package persistence

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// markFile holds a progress and its checksum.
const markFile = "ACKNOWLEDGED"

// progress is how far a store has come. The zero value says nothing.
type progress struct {
	// version is the last acknowledged transaction's.
	version uint64
	// valueLog is the number of the newest value log when the store was opened or closed.
	valueLog uint64
}

func (p progress) encode() []byte {
	data := binary.BigEndian.AppendUint64(make([]byte, 0, 20), p.version)
	data = binary.BigEndian.AppendUint64(data, p.valueLog)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// mark tells a log that has lost acknowledged writes from one whose last write
// was cut off by a crash. It is written after a transaction's sync and is not
// synced itself, so after a power loss it may be behind, and it is never ahead.
type mark struct {
	progress
	dir  string
	file *os.File
}

func openMark(dir string) (*mark, error) {
	file, err := os.OpenFile(filepath.Join(dir, markFile), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	m := &mark{dir: dir, file: file}
	_, m.valueLog = newestValueLog(dir)
	return m, nil
}

// set cannot fail a write that is on disk: a mark that stays behind is still true.
func (m *mark) set(version uint64) {
	m.version = version
	_, _ = m.file.WriteAt(m.encode(), 0)
}

func (m *mark) close() {
	if m.version > 0 {
		_, m.valueLog = newestValueLog(m.dir)
		m.set(m.version)
	}
	_ = m.file.Close()
}

func readMark(dir string, log *slog.Logger) progress {
	data, _ := os.ReadFile(filepath.Join(dir, markFile))
	if len(data) >= 16 {
		if p := (progress{binary.BigEndian.Uint64(data), binary.BigEndian.Uint64(data[8:])}); string(data) == string(p.encode()) {
			return p
		}
	}
	if len(data) > 0 {
		log.Warn("a file of the store is damaged; it holds no record and will be written again", "file", filepath.Join(dir, markFile))
	}
	return progress{}
}

// newestValueLog returns 0 if there is none.
func newestValueLog(dir string) (path string, number uint64) {
	for _, path = range numberedFiles(dir, ".vlog") {
		number, _ = strconv.ParseUint(strings.TrimSuffix(filepath.Base(path), ".vlog"), 10, 64)
	}
	return path, number
}
