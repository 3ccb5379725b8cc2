package persistence

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sort"

	"github.com/dgraph-io/badger/v4/fb"
	"github.com/dgraph-io/badger/v4/pb"
	"github.com/dgraph-io/badger/v4/y"
	"github.com/dgraph-io/ristretto/v2/z"
	"google.golang.org/protobuf/proto"
)

// tableFile is one of Badger's tables, *.sst, mapped a second time so that it can be checked. It is blocks of
// entries and then their index. Each of those ends in a checksum, and the length of that. The methods panic or
// fault on some damage, so they run inside survives.
type tableFile struct {
	data []byte
	// index is a copy that was found whole, and mapped is the one that Badger goes by.
	index, mapped *fb.TableIndex
	indexAt       int
	// first is the lowest key.
	first []byte
	unmap runtime.Cleanup
}

// cutLength takes a length off the end of data.
func cutLength(data []byte) (rest []byte, length int) {
	return data[:len(data)-4], int(binary.BigEndian.Uint32(data[len(data)-4:]))
}

// cutChecksum takes a checksum off the end of data. It returns nil for one that cannot be read.
func cutChecksum(data []byte) (rest []byte, sum *pb.Checksum) {
	data, length := cutLength(data)
	if sum = new(pb.Checksum); proto.Unmarshal(data[len(data)-length:], sum) != nil {
		return nil, nil
	}
	return data[:len(data)-length], sum
}

// findIndex returns the index and its place, or nil if it fails its checksum.
func (t *tableFile) findIndex() (index []byte, at int) {
	rest, sum := cutChecksum(t.data)
	rest, length := cutLength(rest)
	if at = len(rest) - length; y.VerifyChecksum(rest[at:], sum) != nil {
		return nil, 0
	}
	return rest[at:], at
}

// openTableFile checks only the index. The mapping ends with close, or when the table is no longer referred to.
func openTableFile(path string) (*tableFile, error) {
	data, err := mapFile(path)
	if err != nil {
		return nil, err
	}
	t := &tableFile{data: data}
	t.unmap = runtime.AddCleanup(t, func(data []byte) { _ = z.Munmap(data) }, data)
	if !survives(func() bool {
		index, at := t.findIndex()
		t.index, t.mapped, t.indexAt = fb.GetRootAsTableIndex(bytes.Clone(index), 0), fb.GetRootAsTableIndex(index, 0), at
		var block fb.BlockOffset
		found := t.index.Offsets(&block, 0)
		t.first = block.KeyBytes()
		return found
	}) {
		t.close()
		return nil, changed(path)
	}
	return t, nil
}

func (t *tableFile) close() {
	t.unmap.Stop()
	_ = z.Munmap(t.data)
}

// whole checks every byte.
func (t *tableFile) whole() bool {
	defer runtime.KeepAlive(t)
	index, at := t.findIndex()
	return index != nil && at == t.indexAt && t.blocksWhole(0, t.index.OffsetsLength()-1)
}

func (t *tableFile) blocksWhole(first, last int) bool {
	defer runtime.KeepAlive(t)
	var block, mapped fb.BlockOffset
	for n := max(first, 0); n <= last && n < t.index.OffsetsLength(); n++ {
		if !t.index.Offsets(&block, n) || !t.mapped.Offsets(&mapped, n) || mapped.Offset() != block.Offset() || mapped.Len() != block.Len() {
			return false
		}
		if rest, sum := cutChecksum(t.data[block.Offset():][:block.Len()]); sum == nil || y.VerifyChecksum(rest, sum) != nil {
			return false
		}
	}
	return true
}

func (t *tableFile) listsNoBlocks() bool {
	defer runtime.KeepAlive(t)
	return t.mapped.OffsetsLength() == 0
}

// blockAfter returns the first block that starts above a key with its version.
func blockAfter(index *fb.TableIndex, key []byte) int {
	var block fb.BlockOffset
	return sort.Search(index.OffsetsLength(), func(n int) bool {
		return index.Offsets(&block, n) && y.CompareKeys(block.KeyBytes(), key) > 0
	})
}

// serves reports whether all is whole that Badger has gone by to read a span.
func (t *tableFile) serves(s span) bool {
	defer runtime.KeepAlive(t)
	if filter := y.Filter(t.index.BloomFilterBytes()); s.high == nil && len(filter) > 0 {
		if hash := y.Hash(y.ParseKey(s.low)); !filter.MayContain(hash) {
			return true
		} else if !y.Filter(t.mapped.BloomFilterBytes()).MayContain(hash) {
			return false
		}
	}
	first := blockAfter(t.index, s.low)
	last := first
	if s.high != nil {
		if last = blockAfter(t.index, s.high); last != blockAfter(t.mapped, s.high) {
			return false
		}
	}
	return first == blockAfter(t.mapped, s.low) && t.blocksWhole(first-1, last)
}

// mapFile maps a file of the store for reading.
func mapFile(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist), err == nil && info.Size() == 0:
		return nil, damage(filepath.Dir(path), filepath.Base(path)+" is missing or empty")
	case err != nil:
		return nil, err
	}
	file, err := z.OpenMmapFile(path, os.O_RDONLY, 0)
	if err != nil {
		return nil, err
	}
	return file.Data, file.Fd.Close()
}

func changed(path string) error {
	return damage(filepath.Dir(path), filepath.Base(path)+" is cut short or not as it was written")
}
