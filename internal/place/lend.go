package place

import (
	"cmp"
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// The ignored files that one run borrows are at most so many, with so many bytes.
const (
	maxLentFiles = 2000
	maxLentBytes = 64 << 20
)

// loan is an ignored file or directory, measured.
type loan struct {
	name   string
	files  int
	bytes  int64
	newest time.Time
}

// Lendable returns the smallest of a checkout's ignored files and directories in which nothing has changed since a time.
// They cannot have been built from anything that was written then or later.
func Lendable(ctx context.Context, checkout string, since time.Time) []string {
	var all []loan
	for _, name := range IgnoredInputs(ctx, checkout) {
		all = append(all, measure(checkout, strings.TrimSuffix(name, "/")))
	}
	return affordable(all, since)
}

// measure gives up once the files are too many to lend.
func measure(checkout, name string) loan {
	l := loan{name: name}
	from, _ := filepath.EvalSymlinks(filepath.Join(checkout, name)) // One that leads nowhere is not copied.
	_ = filepath.WalkDir(from, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err != nil {
			return nil //nolint:nilerr // what the user cannot read, their tests cannot either
		}
		if l.files, l.bytes = l.files+1, l.bytes+info.Size(); !info.IsDir() && info.ModTime().After(l.newest) {
			l.newest = info.ModTime()
		}
		if l.files > maxLentFiles {
			return fs.SkipAll
		}
		return nil
	})
	return l
}

func affordable(all []loan, since time.Time) (names []string) {
	var total loan
	for _, l := range slices.SortedStableFunc(slices.Values(all), func(a, b loan) int { return cmp.Compare(a.bytes, b.bytes) }) {
		if l.newest.Before(since) && total.files+l.files <= maxLentFiles && total.bytes+l.bytes <= maxLentBytes {
			names, total.files, total.bytes = append(names, l.name), total.files+l.files, total.bytes+l.bytes
		}
	}
	return names
}

// Lend copies those of the first checkout's files and directories that a furnished place lacks. takeBack removes them, also after a failure.
func (p *Place) Lend(ctx context.Context, names []string) (takeBack func(), err error) {
	var lent []string
	for _, name := range names {
		if err == nil && !exists(p.Top+"/"+name) && p.makeRoom(name) {
			lent, err = append(lent, name), p.mirror(ctx, source{p.Checkouts[0] + "/" + name, name})
		}
	}
	return func() {
		for _, name := range lent {
			if p.makeRoom(name) { // The run may have put a link above it.
				_ = RemoveAll(p.Top + "/" + name) // The next Show removes what stays.
			}
		}
	}, owed(ctx, err)
}
