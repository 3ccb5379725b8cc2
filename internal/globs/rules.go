package globs

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/git"
)

// Rules are all that git's ignore files say about a tree. Searches and pins both go by them.
type Rules struct {
	// Inner has the rules of each directory's .gitignore, "." for the root's.
	Inner map[string]Ignore
	// Outer has those from outside the tree, in rising precedence.
	Outer []OuterIgnore
}

// OuterIgnore is an ignore file whose paths start Prefix above the tree.
type OuterIgnore struct {
	Prefix string
	Ignore Ignore
}

// OuterRules reads the ignore files that bear on a tree from outside. read returns "" for a file that it cannot read.
// A tree that is itself ignored is no part of the repository around it, and has none.
func OuterRules(ctx context.Context, root string, read func(path string) string) (outer []OuterIgnore) {
	files := git.Repo{Dir: root}.IgnoreFiles(ctx)
	for _, file := range files {
		if rules := ParseIgnore(read(file.Path)); rules != nil {
			outer = append(outer, OuterIgnore{file.Prefix, rules})
		}
	}
	inRepository := files[0].Prefix
	for end, c := range inRepository {
		if c != '/' {
			continue
		}
		for _, o := range slices.Backward(outer) {
			if start := len(inRepository) - len(o.Prefix); start < end {
				ignored, decided := o.Ignore.decide(inRepository[start:end], true)
				if ignored {
					return nil
				} else if decided {
					break
				}
			}
		}
	}
	return outer
}

// Ignored lets the nearest file's last matching line decide about a path, whatever holds for its parents.
func (r Rules) Ignored(name string, isDir bool) bool {
	for dir := name; dir != "."; {
		if dir = path.Dir(dir); r.Inner[dir] == nil {
			continue
		}
		if ignored, decided := r.Inner[dir].decide(strings.TrimPrefix(name, dir+"/"), isDir); decided {
			return ignored
		}
	}
	for _, o := range slices.Backward(r.Outer) {
		if ignored, decided := o.Ignore.decide(o.Prefix+name, isDir); decided {
			return ignored
		}
	}
	return false
}
