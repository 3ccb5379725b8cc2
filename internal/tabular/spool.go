package tabular

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"os"
	"slices"

	"github.com/crewlatch/crewlatch/messages"
)

const spoolBuffer = 64 << 10

// spool is a nameless temporary file that is written once and then read. A failed write shows in finish.
type spool struct {
	*bufio.Writer
	file *os.File
	size int64
}

func noRoom(err error) error {
	return messages.Errorf(messages.StorageFull, "an import keeps its file in the temporary directory, and cannot: %v. Free some space there, or set TMPDIR", err)
}

func (t *Table) newSpool() (*spool, error) {
	file, err := os.CreateTemp("", "crewlatch-import-")
	if err != nil {
		return nil, noRoom(err)
	}
	_ = os.Remove(file.Name())
	t.spools = append(t.spools, file)
	return &spool{Writer: bufio.NewWriterSize(file, spoolBuffer), file: file}, nil
}

func (s *spool) finish() (err error) {
	if err = s.Flush(); err == nil {
		s.size, err = s.file.Seek(0, io.SeekCurrent)
	}
	if err != nil {
		return noRoom(err)
	}
	return nil
}

// region is part of a spool.
type region struct {
	file       *os.File
	start, end int64
}

func (s *spool) all() region { return region{s.file, 0, s.size} }

func (r region) reader() *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(r.file, r.start, r.end-r.start), spoolBuffer)
}

// bytes returns what stands between two offsets in the region, as far as it reaches.
func (r region) bytes(from, to int64) []byte {
	from, to = r.start+max(from, 0), min(r.start+to, r.end)
	data := make([]byte, max(to-from, 0))
	n, _ := r.file.ReadAt(data, from)
	return data[:n]
}

var errLongValue = errors.New("a value is too long")

// budgeted fails once a parser has read too much for one value, which it would else hold in memory whole.
type budgeted struct {
	io.Reader
	spent int
}

func (b *budgeted) Read(p []byte) (int, error) {
	if b.spent > maxValueBytes {
		return 0, errLongValue
	}
	n, err := b.Reader.Read(p[:min(len(p), spoolBuffer)])
	b.spent += n
	return n, err
}

// idsAtOnce is how many ids are compared in memory. A file with more takes several rounds.
const idsAtOnce = 1 << 19

// idSet finds a repeated id in bounded memory. It keeps 96 bits of hash for each, which two different ids will not share.
type idSet struct {
	*spool
	seeds [2]maphash.Seed
	count int
}

type seenID struct {
	high     uint64
	low, row uint32
}

func (s *idSet) add(id string, row int) {
	entry := binary.LittleEndian.AppendUint64(s.AvailableBuffer(), maphash.String(s.seeds[0], id))
	_, _ = s.Write(binary.LittleEndian.AppendUint64(entry, maphash.String(s.seeds[1], id)<<32|uint64(uint32(row))))
	s.count++
}

// firstRepeat returns the number of the earliest row that repeats an id, and of the row that had it first, or zeros.
func (s *idSet) firstRepeat(atOnce int) (row, first int, err error) {
	if err := s.finish(); err != nil {
		return 0, 0, err
	}
	rounds := uint64(s.count/atOnce + 1)
	seen := make([]seenID, 0, min(s.count, atOnce+atOnce/8))
	keep := func() {
		slices.SortFunc(seen, func(a, b seenID) int {
			if a.high != b.high {
				return cmp.Compare(a.high, b.high)
			}
			return cmp.Or(cmp.Compare(a.low, b.low), cmp.Compare(a.row, b.row))
		})
		for i := 1; i < len(seen); i++ {
			if a, b := seen[i-1], seen[i]; a.high == b.high && a.low == b.low && (row == 0 || int(b.row) < row) {
				row, first = int(b.row), int(a.row)
			}
		}
		seen = seen[:0]
	}
	for round := range rounds {
		entries := s.all().reader()
		var entry [16]byte
		// Only repeats can make a round twice as large as its share, and then the earliest is among those read.
		for i := 0; i < s.count && len(seen) < 2*atOnce+100; i++ {
			if _, err := io.ReadFull(entries, entry[:]); err != nil {
				return 0, 0, err
			}
			if high, rest := binary.LittleEndian.Uint64(entry[:]), binary.LittleEndian.Uint64(entry[8:]); high%rounds == round {
				seen = append(seen, seenID{high, uint32(rest >> 32), uint32(rest)})
			}
		}
		keep()
	}
	return row, first, nil
}
