package persistence

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/dgraph-io/ristretto/v2/z"
)

// Badger's two logs, *.mem and *.vlog, share a layout that it does not export:
// a header, then entries, then zeros. An entry is two bytes of flags, the
// lengths of key and value and an expiry as varints, the key, the value, and a
// checksum of all that. A key ends in its version, inverted.
const (
	logHeaderBytes = 20
	// logKeyIDBytes start the header. They are zero in a store that is not encrypted.
	logKeyIDBytes = 8
	// endsTransaction is the flag of the entry that commits those before it.
	endsTransaction = 1 << 7
	// maxVersion is above any that a store reaches. It rules out most bytes that are no entry without a checksum.
	maxVersion = 1 << 48
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// logContents is what Badger will keep of a log, which is all before the first bad entry, and what it will not.
type logContents struct {
	// first and last are the versions of its transactions, or 0.
	first, last uint64
	// whole says that only zeros follow.
	whole bool
	// later are the good entries after the first bad one.
	later []logEntry
	// used is the length of its file without most of the zeros at the end.
	used int64
}

// logEntry is the key and the version of an entry.
type logEntry struct {
	key     []byte
	version uint64
}

func readLog(data []byte) (log logContents) {
	if len(data) < logHeaderBytes {
		return log
	}
	data = data[logHeaderBytes:]
	for entry, size := readLogEntry(data); size > 0; entry, size = readLogEntry(data) {
		if data[0]&endsTransaction != 0 {
			log.first, log.last = cmp.Or(log.first, entry.version), entry.version
		}
		data = data[size:]
	}
	for log.whole = allZero(data); !log.whole && len(data) > 0; {
		entry, size := readLogEntry(data)
		if data = data[max(size, 1):]; size > 0 {
			log.later = append(log.later, logEntry{slices.Clone(entry.key), entry.version})
		}
	}
	return log
}

// readLogEntry returns a size of 0 unless data starts with a good entry.
func readLogEntry(data []byte) (entry logEntry, size int) {
	at := 2
	var fields [3]uint64
	for i := range fields {
		if at >= len(data) {
			return entry, 0
		}
		field, n := binary.Uvarint(data[at:])
		if n <= 0 {
			return entry, 0
		}
		fields[i], at = field, at+n
	}
	key, value, left := fields[0], fields[1], uint64(len(data)-at)
	if key < 8 || key > left || value > left || key+value+crc32.Size > left {
		return entry, 0
	}
	end, versionAt := at+int(key+value), at+int(key)-8
	entry = logEntry{data[at:versionAt], ^binary.BigEndian.Uint64(data[versionAt:])}
	if entry.version >= maxVersion || crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return entry, 0
	}
	return entry, end + crc32.Size
}

func allZero(data []byte) bool { return bytes.Count(data, []byte{0}) == len(data) }

func readLogFile(path string) (log logContents, err error) {
	used, err := usedBytes(path)
	if err != nil || used < logHeaderBytes {
		return log, err
	}
	data, err := mapFile(path)
	if err != nil {
		return log, err
	}
	defer z.Munmap(data) //nolint:errcheck // the mapping is ours and was only read
	if !survives(func() bool {
		log = readLog(data[:used])
		return allZero(data[:logKeyIDBytes])
	}) {
		return log, changed(path)
	}
	log.used = used
	return log, nil
}

// usedBytes returns a length of a file after which there are only zeros, and which cuts no checksum that ends in one.
// It maps nothing, since on some file systems that would fill the holes of a sparse log.
func usedBytes(path string) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	chunk := make([]byte, 64<<10)
	end := size
	for end > 0 && err == nil {
		start := max(end-int64(len(chunk)), 0)
		if _, err = file.ReadAt(chunk[:end-start], start); !allZero(chunk[:end-start]) {
			break
		}
		end = start
	}
	return min(end+logHeaderBytes, size), err
}
