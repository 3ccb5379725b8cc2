package files

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
)

// openFlags let a FIFO open at once, and keep a terminal from becoming ours.
const openFlags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC

// A file system's clock moves in ticks, and two changes within one get the same
// time. Attributes say nothing about contents until they are this old.
const (
	fineTick   = 100 * time.Millisecond
	coarseTick = 3 * time.Second
)

// attributes sums up what stat says. The change time is the part that no program can set back.
func attributes(st *unix.Stat_t) uint64 {
	var buf [48]byte
	//nolint:unconvert // the fields' types differ between systems
	for i, n := range [...]uint64{uint64(st.Dev), st.Ino, uint64(st.Mode), uint64(st.Size), uint64(st.Mtim.Nano()), uint64(st.Ctim.Nano())} {
		binary.LittleEndian.PutUint64(buf[8*i:], n)
	}
	return xxhash.Sum64(buf[:]) | 1
}

// stamp returns the attributes if any change after now must change them, else 0.
func stamp(st *unix.Stat_t, now time.Time) uint64 {
	tick := fineTick
	if time.Duration(st.Ctim.Nsec)%(10*time.Millisecond) == 0 {
		tick = coarseTick
	}
	if now.Sub(time.Unix(st.Ctim.Unix())) < tick {
		return 0
	}
	return attributes(st)
}

// absolute leaves alone the path of an ignore file that lies outside the tree.
func (t Tree) absolute(path string) string {
	if strings.HasPrefix(path, "/") {
		return path
	}
	return t.Root + "/" + path
}

// open opens a source that must be of one type, and stamps it.
func (t Tree) open(source *messages.Source, wantDir bool) (fd int, size int64, err error) {
	now := time.Now()
	for fd, err = openDirect(t.absolute(source.Path)); errors.Is(err, unix.EINTR); {
		fd, err = openDirect(t.absolute(source.Path))
	}
	if errors.Is(err, unix.ENXIO) || errors.Is(err, unix.EOPNOTSUPP) {
		err = errSpecial
	}
	if err != nil {
		return 0, 0, err
	}
	var st unix.Stat_t
	switch err = unix.Fstat(fd, &st); {
	case err != nil:
	case wantDir && st.Mode&unix.S_IFMT != unix.S_IFDIR:
		err = unix.ENOTDIR
	case !wantDir && st.Mode&unix.S_IFMT == unix.S_IFDIR:
		err = unix.EISDIR
	case !wantDir && st.Mode&unix.S_IFMT != unix.S_IFREG:
		err = errSpecial
	default:
		source.Stamp = stamp(&st, now)
		return fd, st.Size, nil
	}
	_ = unix.Close(fd)
	return 0, 0, err
}

// failed returns the source of a read that failed: the lasting reason, or if there is none a source with no Path.
func (t Tree) failed(source messages.Source, err error) messages.Source {
	source.Sum, source.Stamp = 0, 0
	var st unix.Stat_t
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR) && unix.Lstat(t.absolute(source.Path), &st) != nil:
		source.Kind = messages.SourceAbsent
	case slices.ContainsFunc(lasting, func(e error) bool { return errors.Is(err, e) }) && unix.Lstat(t.absolute(source.Path), &st) == nil:
		source.Kind, source.Sum = messages.SourceUnread, attributes(&st)
	default:
		source.Path = ""
	}
	return source
}

// lasting are the failures that stay for as long as a file's attributes do.
var lasting = []error{fs.ErrPermission, errSpecial, errTooLarge, unix.EISDIR, unix.ENOTDIR, unix.ELOOP}

// readUpTo appends to buf until it has most bytes or the file, whose size was as given, ends.
func readUpTo(fd int, buf []byte, most int, size int64) ([]byte, error) {
	for len(buf) < most {
		buf = slices.Grow(buf, max(int(min(size+1, int64(most)))-len(buf), 1))
		n, err := unix.Read(fd, buf[len(buf):min(cap(buf), most)])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return buf, err
		}
		if buf = buf[:len(buf)+n]; int64(len(buf)) == size {
			break
		}
	}
	return buf, nil
}

// readDir leaves out what the policy denies. The source covers every name.
func (t Tree) readDir(source messages.Source) (messages.Source, []Entry, error) {
	fd, _, err := t.open(&source, true)
	if err != nil {
		return t.failed(source, err), nil, err
	}
	_ = unix.SetNonblock(fd, false) // Else the runtime tries to poll it.
	dir := os.NewFile(uintptr(fd), t.absolute(source.Path))
	defer dir.Close()
	found, err := dir.ReadDir(-1)
	if err != nil {
		return t.failed(source, err), nil, err
	}
	slices.SortFunc(found, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	entries, sum := make([]Entry, 0, len(found)), xxhash.New()
	for _, entry := range found {
		_, _ = sum.WriteString(entry.Name())
		_, _ = sum.Write([]byte{0, byte(entry.Type() >> 24), byte(entry.Type() >> 16)})
		if !t.Policy.DeniesPath(join(source.Path, entry.Name()), entry.IsDir()) {
			entries = append(entries, Entry{entry.Name(), entry.Type()})
		}
	}
	source.Kind, source.Sum = messages.SourceDir, sum.Sum64()
	return source, entries, nil
}

func join(dir, name string) string {
	if dir == "." {
		return name
	}
	return dir + "/" + name
}

// Allowed reports whether the policy allows every source.
func (t Tree) Allowed(sources []messages.Source) bool {
	return !slices.ContainsFunc(sources, func(s messages.Source) bool {
		return !s.Rules && t.Policy.DeniesPath(s.Path, s.Kind == messages.SourceDir) || slices.ContainsFunc(s.Listed, func(name string) bool {
			return t.Policy.DeniesPath(strings.CutSuffix(join(s.Path, name), "/"))
		})
	})
}

// Unchanged reports whether every source is as it was. It reads only those whose
// stamp does not prove it, and then returns the sources with newer stamps, else nil.
func (t Tree) Unchanged(sources []messages.Source) (unchanged bool, restamped []messages.Source) {
	stamps := make([]uint64, len(sources))
	if !Each(len(sources), func(i int, buf *[]byte) (same bool) {
		same, stamps[i] = t.check(sources[i], buf)
		return same
	}) {
		return false, nil
	}
	for i, stamp := range stamps {
		if stamp != sources[i].Stamp {
			if restamped == nil {
				restamped = slices.Clone(sources)
			}
			restamped[i].Stamp = stamp
		}
	}
	return true, restamped
}

func (t Tree) check(was messages.Source, buf *[]byte) (same bool, stamp uint64) {
	if was.Named != "" {
		if now, _, err := t.resolve(was.Named); err != nil || now != was.Path {
			return false, 0
		}
	} else if was.Path != path.Clean(was.Path) || strings.HasPrefix(was.Path+"/", "../") || path.IsAbs(was.Path) && !was.Rules {
		return false, 0
	}
	var st unix.Stat_t
	err := unix.Lstat(t.absolute(was.Path), &st)
	var now messages.Source
	switch {
	case was.Kind == messages.SourceAbsent:
		return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR), 0
	case err != nil:
		return false, 0
	case was.Kind == messages.SourceUnread:
		return attributes(&st) == was.Sum, 0
	case attributes(&st) == was.Stamp || failpoint.On(failpoint.MissChangedFile):
		return true, was.Stamp
	case was.Kind == messages.SourceDir:
		now, _, err = t.readDir(was)
	default:
		now, err = t.stream(was, buf, was.Kind == messages.SourceBinary, nil)
	}
	return (err == nil || errors.Is(err, errBinary)) && now.Kind == was.Kind && now.Sum == was.Sum, now.Stamp
}
