// Package snapshot keeps states of a work tree as git trees, compares and merges them, and lays them out in a scratch copy.
//
// Its objects go into a repository of its own in the data directory, which borrows those of the user's repository.
// Nothing here writes to the user's files, index or refs. A directory that is no repository works too.
package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/git"
)

const storesDir = "snapshots"

// Store has the snapshots of one work tree. Its paths are from the top of the repository. It is safe for concurrent use, by several processes too.
type Store struct {
	// Top is the top of the work tree, and Prefix the project's root in it: empty, or with a final slash.
	Top, Prefix string
	// Dir is the store's own directory.
	Dir string
	// gitDir and objects are the user's. Without a repository they are the store's own.
	gitDir, objects string
	format          string
}

func dirOf(home, root string) string {
	sum := sha256.Sum256([]byte(root))
	return filepath.Join(Stores(home), fmt.Sprintf("%x", sum[:8]))
}

// Merging returns the commit whose merge into the work tree is not yet committed, or "".
func (s *Store) Merging() string {
	heads, _ := os.ReadFile(filepath.Join(s.gitDir, "MERGE_HEAD")) // It is there only during a merge.
	commit, _, _ := strings.Cut(string(heads), "\n")
	return commit
}

// SwitchedSince reports whether there may have been a checkout since a time.
func (s *Store) SwitchedSince(since time.Time) bool { return s.refsWritten(since, s.gitDir+"/HEAD") }

// CommittedSince reports whether there may have been a commit or a stash since a time.
func (s *Store) CommittedSince(since time.Time) bool {
	common := filepath.Dir(s.objects)
	return s.refsWritten(since, s.gitDir+"/logs/HEAD", common+"/logs/refs/stash", common+"/reftable")
}

// refsWritten reports whether one of some files is newer than a time, or the table that a repository may keep in their place.
func (s *Store) refsWritten(since time.Time, files ...string) bool {
	return slices.ContainsFunc(append(files, s.gitDir+"/reftable"), func(name string) bool {
		file, err := os.Stat(name)
		return err == nil && file.ModTime().After(since.Add(-time.Second)) // A file's time may be rounded down.
	})
}

// Exists reports whether the project at root has a store, which it has once a gate has looked at it.
func Exists(home, root string) bool { return exists(dirOf(home, root)) }

// Open returns the store of the project at root, under the data directory home.
func Open(ctx context.Context, home, root string) (*Store, error) {
	s, err := locate(ctx, root, dirOf(home, root))
	if err != nil {
		return nil, err
	}
	if err := s.prepare(ctx); err != nil {
		return nil, fmt.Errorf("preparing %s: %w", s.Dir, err)
	}
	return s, nil
}

// locate finds the repository of root, for a store in dir.
func locate(ctx context.Context, root, dir string) (*Store, error) {
	s := &Store{Top: root, Dir: dir, format: "sha1"}
	s.gitDir, s.objects = s.ownDir(), s.ownDir()+"/objects"
	repo := git.Repo{Dir: root}
	out, err := repo.Line(ctx, "rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-path", "objects", "--show-object-format", "--show-prefix")
	if err != nil && git.ExitCode(err) < 0 {
		return nil, err
	}
	if found := strings.Split(out, "\n"); err == nil && len(found) == 5 && (found[4] == "" || !ignored(ctx, repo)) {
		s.Top, s.gitDir, s.objects, s.format, s.Prefix = found[0], found[1], found[2], found[3], found[4]
	}
	return s, nil
}

// borrow has the store read a repository's objects, beside those that it does already and that are still there.
func (s *Store) borrow(objects string) error {
	listed, _ := os.ReadFile(s.ownDir() + "/objects/info/alternates")
	borrowed := slices.DeleteFunc(strings.Split(string(listed), "\n"), func(dir string) bool { return !exists(dir) })
	if !slices.Contains(borrowed, objects) {
		borrowed = append(borrowed, objects)
	}
	return s.initRepository(s.ownDir(), "ref: refs/heads/none", borrowed...)
}

func ignored(ctx context.Context, repo git.Repo) bool {
	_, err := repo.Run(ctx, "check-ignore", "-q", ".")
	return err == nil
}

func (s *Store) ownDir() string { return s.Dir + "/git" }

// InRepository reports whether the work tree is one of git's.
func (s *Store) InRepository() bool { return s.gitDir != s.ownDir() }

// Present reports whether the store is still on disk.
func (s *Store) Present() bool { return exists(s.ownDir() + "/HEAD") }

func (s *Store) prepare(ctx context.Context) error {
	if err := s.borrow(s.objects); err != nil {
		return err
	}
	mark := s.Dir + "/used"
	info, err := os.Stat(mark)
	if err == nil && time.Since(info.ModTime()) < upkeepEvery {
		return nil
	}
	if err := os.WriteFile(mark, []byte(s.Top), 0o600); err != nil {
		return err
	}
	if err == nil {
		_, _ = s.own().Run(ctx, "prune", fmt.Sprintf("--expire=%d.seconds.ago", int(retention.Seconds()))) // It only frees space.
	}
	removeUnused(filepath.Dir(s.Dir))
	return nil
}

// initRepository lays out what gitrepository-layout(5) requires, which spares starting git.
func (s *Store) initRepository(dir, head string, borrowed ...string) error {
	config := "[core]\n\trepositoryformatversion = 0\n"
	if s.format != "sha1" {
		config = "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = " + s.format + "\n"
	}
	borrowed = slices.DeleteFunc(borrowed, func(objects string) bool { return objects == dir+"/objects" })
	err := errors.Join(os.MkdirAll(dir+"/refs", 0o700), os.MkdirAll(dir+"/objects/info", 0o700))
	for name, text := range map[string]string{"HEAD": head + "\n", "config": config, "objects/info/alternates": strings.Join(borrowed, "\n") + "\n"} {
		if was, _ := os.ReadFile(dir + "/" + name); string(was) != text && err == nil {
			err = writeAtomically(dir+"/"+name, []byte(text))
		}
	}
	return err
}

func writeAtomically(name string, data []byte) error {
	file, err := os.CreateTemp(filepath.Dir(name), "new-")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), name)
}

// Stores returns the directory that holds the stores of a data directory.
func Stores(home string) string { return filepath.Join(home, storesDir) }

// Clean removes the stores whose work tree is gone. Those on a disk that is only not mounted stay, since the directory above is gone too.
func Clean(home string) {
	marks, _ := filepath.Glob(filepath.Join(Stores(home), "*", "used"))
	for _, mark := range marks {
		if top, _ := os.ReadFile(mark); len(top) > 0 && !exists(string(top)) && exists(filepath.Dir(string(top))) {
			_ = os.RemoveAll(filepath.Dir(mark))
		}
	}
}

// removeUnused removes the stores that have not been opened for the retention, and after a day those whose work tree is gone.
func removeUnused(stores string) {
	marks, _ := filepath.Glob(filepath.Join(stores, "*", "used"))
	for _, mark := range marks {
		info, err := os.Stat(mark)
		if err != nil || time.Since(info.ModTime()) < upkeepEvery {
			continue
		}
		top, _ := os.ReadFile(mark)
		if _, err := os.Stat(string(top)); errors.Is(err, fs.ErrNotExist) || time.Since(info.ModTime()) > retention {
			_ = os.RemoveAll(filepath.Dir(mark))
		}
	}
}

// settings keep the user's configuration from starting hooks or writing beside their index.
var settings = []string{"GIT_LITERAL_PATHSPECS=1", "GIT_CONFIG_PARAMETERS=" +
	"'core.hooksPath=/dev/null' 'core.splitIndex=false' 'core.safecrlf=false' 'core.quotePath=false'"}

// own runs git in the store's repository.
func (s *Store) own() git.Repo {
	return git.Repo{Dir: s.Dir, Env: append([]string{"GIT_DIR=" + s.ownDir()}, settings...)}
}

// user runs git with the user's index, attributes and filters on the files in dir. New objects go into the store.
func (s *Store) user(dir string, env ...string) git.Repo {
	return git.Repo{Dir: dir, Env: slices.Concat(settings, env, []string{
		"GIT_DIR=" + s.gitDir, "GIT_WORK_TREE=" + dir, "GIT_OBJECT_DIRECTORY=" + s.ownDir() + "/objects",
	})}
}

// Keep holds objects under a name, in place of those that it held, so that no pruning takes them.
func (s *Store) Keep(ctx context.Context, name string, objects ...string) error {
	var updates strings.Builder
	for i, id := range objects {
		if id != "" {
			fmt.Fprintf(&updates, "update refs/kept/%x/%d %s\n", name, i, id)
		}
	}
	return s.own().Stream(ctx, strings.NewReader(updates.String()), nil, "update-ref", "--stdin")
}

// Has reports whether the store has an object.
func (s *Store) Has(ctx context.Context, id string) bool {
	_, err := s.own().Run(ctx, "cat-file", "-e", id)
	return err == nil
}

// Read returns a blob, named by its id or as TREE:PATH.
func (s *Store) Read(ctx context.Context, blob string) ([]byte, error) {
	text, err := s.own().Run(ctx, "cat-file", "blob", blob)
	return []byte(text), err
}

// Write stores a blob and returns its id.
func (s *Store) Write(ctx context.Context, data []byte) (string, error) {
	var id strings.Builder
	err := s.own().Stream(ctx, strings.NewReader(string(data)), &id, "hash-object", "-w", "--stdin")
	return strings.TrimSpace(id.String()), err
}

// Path returns the store's path of a file that is named from the project's root.
func (s *Store) Path(name string) string { return path.Join(s.Prefix, name) }
