package snapshot

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
)

// inner returns the repository in a directory of the work tree, whose objects the store reads from now on.
func (s *Store) inner(ctx context.Context, dir string) (*Store, error) {
	inner, err := locate(ctx, s.Top+"/"+path.Clean(dir), s.Dir)
	if err != nil {
		return nil, err
	}
	if inner.Prefix != "" || !inner.InRepository() || inner.format != s.format {
		return nil, fmt.Errorf("the repository in %s cannot be read as part of the project; have git ignore it", dir)
	}
	return inner, s.borrow(inner.objects)
}

// submodule returns a submodule at its commit, or if it has edits, at a commit of the store's own that has them.
func (s *Store) submodule(ctx context.Context, name string) (File, error) {
	inner, err := s.inner(ctx, name)
	if err != nil {
		return File{}, err
	}
	state, err := inner.take(ctx, nil)
	if err != nil {
		return File{}, err
	}
	if committed, _ := s.Edit(ctx, state.Head, nil); state.Head != "" && committed == state.Tree {
		return File{name, modeSubmodule, state.Head}, nil
	}
	return s.AsSubmodule(ctx, name, state.Tree)
}

// AsSubmodule returns a submodule that has the files of a tree, which may be named as TREE:PATH. The same files give the same commit.
func (s *Store) AsSubmodule(ctx context.Context, name, tree string) (File, error) {
	tree, err := s.own().Line(ctx, "rev-parse", "--verify", tree)
	if err != nil { // It has no files.
		tree, err = s.own().Line(ctx, "mktree")
	}
	var id strings.Builder
	if err == nil {
		commit := "tree " + tree + "\nauthor crewlatch <> 0 +0000\ncommitter crewlatch <> 0 +0000\n\n"
		err = s.own().Stream(ctx, strings.NewReader(commit), &id, "hash-object", "-w", "-t", "commit", "--stdin")
	}
	return File{name, modeSubmodule, strings.TrimSpace(id.String())}, err
}

// BorrowClone has the store read the commits of a submodule as it is checked out under top, if it is.
func (s *Store) BorrowClone(ctx context.Context, top, name string) {
	if clone, err := locate(ctx, top+"/"+name, s.Dir); err == nil && clone.Prefix == "" {
		_ = s.borrow(clone.objects) // Open tells whether the commits can be read.
	} else if kept := s.gitDir + "/modules/" + name + "/objects"; exists(kept) {
		_ = s.borrow(kept)
	}
}

// Open returns the two sides of a submodule that has moved or gone, as trees that have its files at its path and nothing else.
// It reports false for any other change, and if a commit is not on this machine.
func (s *Store) Open(ctx context.Context, c Change) (was, now string, opened bool) {
	if !c.Old.IsSubmodule() || !c.New.IsSubmodule() && c.New.Blob != "" {
		return "", "", false
	}
	open := func(f File) (tree string, err error) {
		if f.Blob != "" && !s.Has(ctx, f.Blob) {
			s.BorrowClone(ctx, s.Top, c.Path)
		}
		if tree, err = s.Edit(ctx, f.Blob, nil); err != nil {
			return "", err
		}
		return s.Edit(ctx, "", []File{{c.Path, modeTree, tree}})
	}
	was, err := open(c.Old)
	now, failure := open(c.New)
	return was, now, cmp.Or(err, failure) == nil
}

// TurnBack gives a submodule's files under top, which are as the change has left them, their contents from before it.
func (s *Store) TurnBack(ctx context.Context, top string, c Change) error {
	was, now, opened := s.Open(ctx, c)
	if !opened {
		return ctx.Err()
	}
	root, err := os.OpenRoot(top) // No link leads out of it.
	if err != nil {
		return err
	}
	defer root.Close()
	changes, err := s.Diff(ctx, was, now)
	var files []File
	for _, change := range changes {
		if change.Old.IsSubmodule() {
			err = cmp.Or(err, s.TurnBack(ctx, top, change))
		} else {
			files, err = append(files, change.Old), cmp.Or(err, root.RemoveAll(change.Path))
		}
	}
	contents, failure := s.ReadAll(ctx, files)
	err = cmp.Or(err, failure)
	for i := 0; i < len(files) && err == nil; i++ {
		f, mode := files[i], fs.FileMode(0o666)
		if f.Mode == modeExecutable {
			mode = 0o777
		}
		if f.Mode == modeLink {
			target, failure := s.Read(ctx, f.Blob)
			err = cmp.Or(failure, root.MkdirAll(path.Dir(f.Path), 0o777), root.Symlink(string(target), f.Path))
		} else if f.Regular() {
			err = cmp.Or(root.MkdirAll(path.Dir(f.Path), 0o777), root.WriteFile(f.Path, contents[i], mode))
		}
	}
	return err
}
