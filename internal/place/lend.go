package place

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/project"
)

// The ignored files that one run borrows are at most so many, with so many bytes.
const (
	maxLentFiles = 2000
	maxLentBytes = 64 << 20
)

// loan is what a run could borrow of an ignored file or directory.
type loan struct {
	names []string
	// seen also counts directories.
	seen  int
	bytes int64
}

// Lendable returns a checkout's ignored files, but for packages and the caches of tools. Where they are too many, it leaves out the largest directories.
func Lendable(ctx context.Context, checkout string) []string {
	names, _ := git.Repo{Dir: checkout}.IgnoredFiles(ctx) // A directory that is no repository ignores nothing.
	all := make([]loan, len(names))
	for i, name := range names {
		all[i].add(checkout, path.Clean(name))
	}
	return affordable(all)
}

// add follows links, and gives up once the files are too many to lend.
func (l *loan) add(checkout, name string) {
	info, err := os.Stat(checkout + "/" + name)
	switch l.seen++; {
	case err != nil || l.seen > maxLentFiles || IsOurs(name) || matches(provided, name) || isDerived(checkout+"/"+name):
	case info.IsDir() && !project.IsLinkedWorkTree(checkout+"/"+name):
		for _, inner := range namesIn(checkout + "/" + name) {
			l.add(checkout, name+"/"+inner)
		}
	case info.Mode().IsRegular():
		l.names, l.bytes = append(l.names, name), l.bytes+info.Size()
	}
}

func affordable(all []loan) []string {
	var total loan
	for _, l := range slices.SortedStableFunc(slices.Values(all), func(a, b loan) int { return cmp.Compare(a.bytes, b.bytes) }) {
		if total.seen+l.seen <= maxLentFiles && total.bytes+l.bytes <= maxLentBytes {
			total = loan{append(total.names, l.names...), total.seen + l.seen, total.bytes + l.bytes}
		}
	}
	return total.names
}

// Lend copies those of the first checkout's files that a furnished place lacks. takeBack removes them, also after a failure.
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
