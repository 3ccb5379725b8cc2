package snapshot

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/crewlatch/crewlatch/internal/git"
)

// Copy is a directory outside the user's work trees in which trees are laid out.
type Copy struct {
	// Top is the directory. Index is a file outside it, which remembers what was written, so that only differences are.
	Top, Index string
}

func (s *Store) in(c Copy) git.Repo {
	return s.user(c.Top, "GIT_INDEX_FILE="+c.Index).With("core.fsmonitor=false", "core.sparseCheckout=false")
}

// LayOut gives the copy exactly a tree's files, through the user's filters. Of the other files in it, only those stay that
// the patterns in keep match, which are in gitignore's syntax.
//
// For tests that ask git, the copy is a repository of its own at the commit head, which may be empty, with the user's tags and branches.
func (s *Store) LayOut(ctx context.Context, c Copy, tree, head string, keep []string) error {
	own := c.Top + "/.git"
	entries, _ := os.ReadDir(own) // A new copy has none.
	var err error
	for _, entry := range entries {
		if entry.Name() != "modules" { // The clones of submodules take long to fetch again.
			err = cmp.Or(err, os.RemoveAll(own+"/"+entry.Name()))
		}
	}
	if err = cmp.Or(err, s.initRepository(own, cmp.Or(head, "ref: refs/heads/none"), s.ownDir()+"/objects", s.objects)); err != nil {
		return err
	}
	history := make(chan error, 1)
	go func() { history <- s.lendHistory(ctx, c) }()
	_ = os.Remove(c.Index + ".lock") // Only a git that was killed can have left it.
	_, err = s.in(c).Run(ctx, "read-tree", "--reset", "-u", "--no-recurse-submodules", "--no-sparse-checkout", tree)
	if err = cmp.Or(err, <-history); err != nil {
		return err
	}
	clean := []string{"clean", "-ffdxq"}
	for _, pattern := range keep {
		clean = append(clean, "--exclude="+pattern)
	}
	if _, err := s.in(c).Run(ctx, clean...); err != nil {
		return err
	}
	return os.Link(c.Index, own+"/index") // git replaces an index, and never writes into one.
}

func (s *Store) lendHistory(ctx context.Context, c Copy) error {
	refs, err := s.in(c).Run(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags")
	if shallow, missing := os.ReadFile(filepath.Dir(s.objects) + "/shallow"); missing == nil {
		err = errors.Join(err, os.WriteFile(c.Top+"/.git/shallow", shallow, 0o600))
	}
	return errors.Join(err, os.WriteFile(c.Top+"/.git/packed-refs", []byte(refs), 0o600))
}

// Rewritten returns the files of the tree that was last laid out which are no longer as they were written.
func (s *Store) Rewritten(ctx context.Context, c Copy) ([]string, error) {
	return s.in(c).Fields(ctx, "diff", "-z", "--name-only", "--no-renames", "--ignore-submodules")
}

// IsSubmodule reports whether the entry stands for another repository's commit.
func (f File) IsSubmodule() bool { return f.Mode == modeSubmodule }

// Added returns what a copy has beside the tree that was last laid out. A directory that holds none of the tree's files is one entry.
func (s *Store) Added(ctx context.Context, c Copy) ([]string, error) {
	names, err := s.in(c).Fields(ctx, "ls-files", "-z", "--others", "--directory")
	for i, name := range names {
		names[i] = filepath.Clean(name)
	}
	return names, err
}
