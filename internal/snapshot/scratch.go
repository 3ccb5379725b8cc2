package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/internal/project"
)

const (
	// maxCopies is how many scratch copies of one work tree can be in use at once. Further users wait.
	maxCopies = 4
	copyRetry = 100 * time.Millisecond
	// maxIgnoredBytes bounds the ignored files that a scratch copy gets. Installed packages are linked, and do not count.
	maxIgnoredBytes = 1 << 30
	// maxSiblings bounds the directories beside the work tree that are linked beside the copy.
	maxSiblings = 1000
)

// Scratch is a copy of the work tree in which commands can run. It stays on disk, so the next use writes only what differs.
type Scratch struct {
	store *Store
	// Top is the copy's top. Cache is a directory beside it, for what builds want to keep.
	Top, Cache string
	lock       *os.File
}

// Scratch returns a copy that is the caller's until Close.
func (s *Store) Scratch(ctx context.Context) (*Scratch, error) {
	for ctx.Err() == nil {
		for n := range maxCopies {
			dir := fmt.Sprintf("%s/copy-%d", s.Dir, n)
			if err := os.MkdirAll(dir, 0o700); err != nil {
				return nil, err
			}
			lock, err := os.Open(dir)
			if err != nil {
				return nil, err
			}
			if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
				return &Scratch{store: s, Top: filepath.Join(dir, "tree", filepath.Base(s.Top)), Cache: dir + "/cache", lock: lock}, nil
			}
			_ = lock.Close()
		}
		_ = pause.For(ctx, copyRetry) // The loop sees the end of ctx.
	}
	return nil, ctx.Err()
}

// Close lets others use the copy.
func (c *Scratch) Close() {
	_ = syscall.Flock(int(c.lock.Fd()), syscall.LOCK_UN)
	_ = c.lock.Close()
}

// Show makes the copy's files those of tree, and removes whatever earlier commands left. From the work tree as it is
// in now, the copy also gets what git ignores: copies of files, and links to installed packages and submodules.
// The copy is a repository of its own at now's commit, for tests that ask git.
func (c *Scratch) Show(ctx context.Context, tree string, now State) error {
	s, own := c.store, c.Top+"/.git"
	if err := s.initRepository(own, cmp.Or(now.Head, "ref: refs/heads/none"), s.ownDir()+"/objects"); err != nil {
		return err
	}
	_ = os.Remove(own + "/index.lock") // Only a git that was killed can have left it.
	c.linkSiblings()
	var copied, linked []string
	for _, name := range now.Outside {
		switch name = strings.TrimSuffix(name, "/"); {
		case isCache(name) || exists(s.Top+"/"+name+"/CACHEDIR.TAG") && !exists(s.Top+"/"+name+"/pyvenv.cfg") || project.IsLinkedWorkTree(s.Top+"/"+name):
		case s.isInstalled(name) || exists(s.Top+"/"+name+"/.git"):
			linked = append(linked, name)
		default:
			copied = append(copied, name)
		}
	}
	repo := git.Repo{Dir: c.Top, Env: append([]string{"GIT_DIR=" + own, "GIT_WORK_TREE=" + c.Top}, settings...)}
	if err := c.clean(ctx, repo, copied); err != nil {
		return err
	}
	// The user's repository has the filters that make a file of a blob. The index is the copy's own.
	checkout := s.user(c.Top, "GIT_INDEX_FILE="+own+"/index")
	if _, err := checkout.Run(ctx, "-c", "core.fsmonitor=false", "read-tree", "--reset", "-u", "--no-recurse-submodules", "--no-sparse-checkout", tree); err != nil {
		return err
	}
	entries, err := repo.Fields(ctx, "ls-files", "-z", "--stage")
	tracked := make(map[string]bool, len(entries))
	for _, line := range entries {
		_, name, _ := strings.Cut(line, "\t")
		if tracked[name] = true; strings.HasPrefix(line, modeSubmodule) {
			linked = append(linked, name)
		}
	}
	m := mirror{scratch: c, tracked: tracked, room: maxIgnoredBytes}
	for _, name := range copied {
		err = cmp.Or(err, m.copy(name), ctx.Err())
	}
	for _, name := range linked {
		err = cmp.Or(err, c.link(name))
	}
	return err
}

// linkSiblings has a path like ../lib mean in the copy what it means in the work tree.
func (c *Scratch) linkSiblings() {
	siblings, _ := os.ReadDir(filepath.Dir(c.store.Top)) // Without them, only such a path fails.
	for _, sibling := range siblings[:min(len(siblings), maxSiblings)] {
		if name := sibling.Name(); !strings.HasPrefix(name, ".") && (sibling.IsDir() || sibling.Type() == fs.ModeSymlink) {
			_ = os.Symlink(filepath.Join(filepath.Dir(c.store.Top), name), filepath.Join(filepath.Dir(c.Top), name)) // It may be there already.
		}
	}
}

// clean removes what the copy's index does not know, but for the paths that are mirrored.
func (c *Scratch) clean(ctx context.Context, repo git.Repo, mirrored []string) error {
	others, err := repo.Fields(ctx, "ls-files", "-z", "--others", "--directory")
	for _, name := range others {
		if name = strings.TrimSuffix(name, "/"); !slices.Contains(mirrored, name) {
			err = cmp.Or(err, os.RemoveAll(c.Top+"/"+name))
		}
	}
	return err
}

// place makes room for a path in the copy, and reports false if a link or a file stands where one of its directories would.
// Through such a link, a write could reach the user's files.
func (c *Scratch) place(name string) bool {
	dir := path.Dir(name)
	if dir == "." {
		return true
	}
	if !c.place(dir) {
		return false
	}
	info, err := os.Lstat(c.Top + "/" + dir)
	return err == nil && info.IsDir() || err != nil && os.Mkdir(c.Top+"/"+dir, 0o777) == nil
}

// link points the copy at installed packages. node_modules is linked a package at a time, so that caches in it are
// the copy's own, and a workspace's packages are the copy's and not the work tree's.
func (c *Scratch) link(name string) error {
	from, to := c.store.Top+"/"+name, c.Top+"/"+name
	if !c.place(name) {
		return nil
	}
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	base := path.Base(name)
	if base != "node_modules" && (!strings.HasPrefix(base, "@") || path.Base(path.Dir(name)) != "node_modules") {
		if target, err := filepath.EvalSymlinks(from); err == nil && !strings.Contains(target, "/node_modules/") && target != from {
			from = c.rebase(target)
		}
		return os.Symlink(from, to)
	}
	entries, _ := os.ReadDir(from) // What cannot be read has no packages.
	for _, entry := range entries {
		if !slices.Contains([]string{".cache", ".vite", ".vite-temp", ".vitest"}, entry.Name()) {
			if err := c.link(name + "/" + entry.Name()); err != nil {
				return err
			}
		}
	}
	return nil
}

// rebase moves a path in the work tree to the copy.
func (c *Scratch) rebase(target string) string {
	if rest, inside := strings.CutPrefix(target+"/", c.store.Top+"/"); inside {
		return filepath.Join(c.Top, rest)
	}
	return target
}

// mirror keeps copies of ignored files up to date.
type mirror struct {
	scratch *Scratch
	tracked map[string]bool
	room    int64
}

func (m *mirror) copy(name string) error {
	c := m.scratch
	from, to := c.store.Top+"/"+name, c.Top+"/"+name
	info, err := os.Lstat(from)
	if err != nil || m.tracked[name] || isCache(name) || !c.place(name) {
		return nil //nolint:nilerr // a file that has gone since needs no copy
	}
	was, missing := os.Lstat(to)
	switch {
	case info.IsDir() && project.IsLinkedWorkTree(from):
		return nil
	case info.IsDir() && c.store.isInstalled(name):
		return c.link(name)
	case info.IsDir():
		return m.copyDir(name, missing == nil && was.IsDir())
	case info.Size() > m.room:
		return os.RemoveAll(to)
	}
	m.room -= info.Size()
	if missing == nil && was.Mode() == info.Mode() && was.Size() == info.Size() && was.ModTime().Equal(info.ModTime()) {
		return nil
	}
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	if target, err := os.Readlink(from); err == nil {
		return os.Symlink(c.rebase(target), to)
	}
	return copyFile(from, to, info)
}

func (m *mirror) copyDir(name string, present bool) error {
	from, to := m.scratch.store.Top+"/"+name, m.scratch.Top+"/"+name
	var err error
	if !present {
		err = errors.Join(os.RemoveAll(to), os.Mkdir(to, 0o777))
	}
	stale, _ := os.ReadDir(to)
	for _, entry := range stale {
		if child := name + "/" + entry.Name(); !exists(from+"/"+entry.Name()) && !m.tracked[child] || isCache(child) {
			err = cmp.Or(err, os.RemoveAll(to+"/"+entry.Name()))
		}
	}
	entries, _ := os.ReadDir(from) // What the user cannot read, their tests cannot either.
	for _, entry := range entries {
		err = cmp.Or(err, m.copy(name+"/"+entry.Name()))
	}
	return err
}

// copyFile leaves out what is no regular file or cannot be read.
func copyFile(from, to string, info fs.FileInfo) error {
	if !info.Mode().IsRegular() {
		return nil
	}
	in, err := os.Open(from)
	if err != nil {
		return nil //nolint:nilerr // as in copyDir
	}
	defer in.Close()
	out, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Chmod(info.Mode().Perm()), out.Close(), os.Chtimes(to, time.Time{}, info.ModTime()))
}

// Overlay copies the files under dir over the copy's directory at, and returns their paths in the store. The next Show removes them.
func (c *Scratch) Overlay(dir, at string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || isCache(name) || strings.HasPrefix(name, ".git/") {
			return err
		}
		to := path.Join(at, name)
		data, err := os.ReadFile(dir + "/" + name)
		if err == nil && !c.place(to) {
			err = fmt.Errorf("%s is under a link or a file", to)
		}
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		names = append(names, to)
		return errors.Join(os.RemoveAll(c.Top+"/"+to), os.WriteFile(c.Top+"/"+to, data, info.Mode().Perm()|0o600))
	})
	return names, err
}
