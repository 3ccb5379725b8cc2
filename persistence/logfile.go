package persistence

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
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
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// logContents is what Badger will keep of a log: all before the first bad entry.
type logContents struct {
	// first and last are the versions of its transactions, or 0.
	first, last uint64
	// whole says that no bad entry follows.
	whole bool
}

func readLog(data []byte) (log logContents) {
	if len(data) < logHeaderBytes {
		return log
	}
	for data = data[logHeaderBytes:]; ; {
		version, size := readLogEntry(data)
		if size == 0 {
			log.whole = len(data) == 0 || len(data) >= logHeaderBytes && allZero(data[:logHeaderBytes])
			return log
		}
		if data[0]&endsTransaction != 0 {
			if log.last = version; log.first == 0 {
				log.first = version
			}
		}
		data = data[size:]
	}
}

// readLogEntry returns a size of 0 unless data starts with a good entry.
func readLogEntry(data []byte) (version uint64, size int) {
	at := 2
	var fields [3]uint64
	for i := range fields {
		if at >= len(data) {
			return 0, 0
		}
		field, n := binary.Uvarint(data[at:])
		if n <= 0 {
			return 0, 0
		}
		fields[i], at = field, at+n
	}
	key, value, left := fields[0], fields[1], uint64(len(data)-at)
	if key < 8 || key > left || value > left || key+value+crc32.Size > left {
		return 0, 0
	}
	end := at + int(key+value)
	if crc32.Checksum(data[:end], castagnoli) != binary.BigEndian.Uint32(data[end:]) {
		return 0, 0
	}
	return ^binary.BigEndian.Uint64(data[at+int(key)-8:]), end + crc32.Size
}

func allZero(data []byte) bool {
	return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 })
}
