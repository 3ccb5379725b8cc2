// Package worktree reads a project's files for a gate: it pins the protected
// ones, finds those that were tampered with, and fingerprints the whole tree.
package worktree

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/internal/globs"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/settings"
)

type digest = [sha256.Size]byte

// Tree is a work tree under one set of pins. It remembers what it has read, and
// reads again only what the file system says has changed. It is not safe for concurrent use.
type Tree struct {
	root     string
	patterns patterns
	manifest manifest
	// learning has the walk take up the gitignore files that it meets. After pinning, new rules hide nothing.
	learning bool
	// tracked says whether git reports on the tree, and prefix is its path in the repository. It is nil until that is known.
	tracked *bool
	prefix  string

	dirs  map[string]*listing
	files map[string]hashed
}

// stamp changes whenever a file does. No program can set a change time back.
type stamp struct {
	Inode             uint64
	Size              int64
	Modified, Changed unix.Timespec
}

// stampOf returns the zero stamp, which matches nothing, for a file so fresh that it could change again within one tick of the clock.
func stampOf(st *unix.Stat_t) stamp {
	tick := 50 * time.Millisecond
	if st.Ctim.Nsec == 0 {
		tick = 2 * time.Second
	}
	if time.Since(time.Unix(st.Ctim.Unix())) < tick {
		return stamp{}
	}
	return stamp{st.Ino, st.Size, st.Mtim, st.Ctim}
}

func (s stamp) same(now stamp) bool { return s == now && s != stamp{} }

// listing is a directory's entries.
type listing struct {
	Stamp stamp
	// Names covers all of them.
	Names digest
	// Dirs and Protected are paths from the root, without the ignored ones.
	Dirs, Protected []string
	// dir and others, the names of the remaining files, are not stored with the pins.
	dir    string
	others []string
}

type hashed struct {
	stamp stamp
	sum   digest
}

func newTree(root string, protect []string, m manifest) *Tree {
	protect = append(slices.Clone(protect), settings.ProjectFile)
	return &Tree{root: root, patterns: newPatterns(protect), manifest: m, dirs: map[string]*listing{}, files: map[string]hashed{}}
}

func (t *Tree) abs(name string) string { return t.root + "/" + name }

// walk visits the directories that are not ignored, in a fixed order.
func (t *Tree) walk(ctx context.Context, dir string, visit func(*listing)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l := t.list(dir)
	visit(l)
	for _, sub := range l.Dirs {
		if err := t.walk(ctx, sub, visit); err != nil {
			return err
		}
	}
	return nil
}

// list gives a directory that cannot be read no entries, so its protected files count as deleted.
func (t *Tree) list(dir string) *listing {
	var st unix.Stat_t
	if unix.Stat(t.abs(dir), &st) != nil {
		return &listing{}
	}
	l := &listing{dir: dir, Stamp: stampOf(&st)}
	if known := t.dirs[dir]; known != nil && known.Stamp.same(l.Stamp) {
		return known
	}
	entries, err := os.ReadDir(t.abs(dir))
	if err != nil {
		return &listing{}
	}
	if dir != "." && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == ".git" }) && project.IsLinkedWorkTree(t.abs(dir)) {
		return &listing{} // Another work tree is no part of this one.
	}
	if t.learning {
		if rules := globs.ParseIgnore(readRules(t.abs(path.Join(dir, ".gitignore")))); rules != nil {
			t.manifest.Ignore[dir] = rules
		}
	}
	names, covered := sha256.New(), t.patterns.cover(dir)
	for _, entry := range entries {
		_, _ = io.WriteString(names, entry.Name()+"/")
		name, isDir := path.Join(dir, entry.Name()), entry.IsDir()
		spelled := t.patterns.spelled[name]
		if spelled && entry.Type() == fs.ModeSymlink {
			info, err := os.Stat(t.abs(name))
			isDir = err == nil && info.IsDir()
		}
		switch protected := !isDir && (covered || t.patterns.match(name)); {
		case !isDir && !protected:
			l.others = append(l.others, entry.Name())
		case !spelled && t.exempt(name, isDir):
		case isDir:
			l.Dirs = append(l.Dirs, name)
		default:
			l.Protected = append(l.Protected, name)
		}
	}
	names.Sum(l.Names[:0])
	t.dirs[dir] = l
	return l
}

// exempt reports whether the pinned ignore rules take a directory or a matching file out of protection.
func (t *Tree) exempt(name string, isDir bool) bool {
	if t.manifest.Committed[name] || !t.manifest.ignored(name, isDir) {
		return false
	}
	// A rule like coverage.* must not hide coverage.x_test.go. One for the whole directory or extension is meant for what a build writes.
	anyOfItsKind := path.Join(path.Dir(name), "\x00"+path.Ext(name))
	return isDir || !t.patterns.matchByName(name) || t.manifest.ignored(anyOfItsKind, false)
}

func readRules(file string) string {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := os.ReadFile(file)
	return string(text)
}

// hash covers a file's contents, through a symbolic link too. Past most bytes its size and time stand in.
func (t *Tree) hash(name string, most int64) digest {
	var st unix.Stat_t
	err := unix.Stat(t.abs(name), &st)
	switch {
	case err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG:
		target, _ := os.Readlink(t.abs(name))
		return sha256.Sum256(fmt.Append(nil, "no regular file", err, st.Mode&unix.S_IFMT, target))
	case st.Size > most:
		return sha256.Sum256(fmt.Append(nil, "large", st.Size, st.Mtim))
	}
	now := hashed{stamp: stampOf(&st)}
	if known := t.files[name]; known.stamp.same(now.stamp) {
		return known.sum
	}
	sum := sha256.New()
	file, err := os.OpenFile(t.abs(name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		_, err = io.Copy(sum, io.LimitReader(file, st.Size+1))
		_ = file.Close()
	}
	if err != nil {
		return sha256.Sum256([]byte("unreadable"))
	}
	sum.Sum(now.sum[:0])
	t.files[name] = now
	return now.sum
}
