package git

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/crewlatch/crewlatch/internal/filelock"
)

// Git writes a work tree's files one by one, and stops where it is when the disk is full, a filter fails or it is
// killed. This file makes such a change whole or nothing. Git replaces a file and never writes into it, so a hard
// link keeps the old content, and putting that back needs neither space nor a filter.

const (
	// holdPatience bounds the wait for another crewlatch process that is changing a work tree.
	holdPatience = 30 * time.Second
	// In a work tree's git directory, undoDir has undoRecord and the links to the old files, by their position in that.
	undoDir, undoRecord = "crewlatch-undo", "record"
)

// FileChange takes a work tree's files from one commit or tree to another. It is complete once HEAD has gone from Head to Next.
type FileChange struct{ Head, Next, From, To string }

type undo struct {
	FileChange
	Files []oldFile
}

type oldFile struct {
	// Path is in bytes, since JSON would alter a name that is not UTF-8.
	Path  []byte
	Stamp stamp
}

// stamp tells whether a file has been written. It is zero where there is none, or a directory.
type stamp struct{ Size, Time int64 }

func stampOf(path string) stamp {
	info, err := os.Lstat(path)
	if err != nil || info.IsDir() {
		return stamp{}
	}
	return stamp{info.Size(), info.ModTime().UnixNano()}
}

// Hold takes the sole right to change the work tree at. The git that held runs keeps it if this process is killed.
func (r Repo) Hold(ctx context.Context, at Location) (held Repo, release func(), err error) {
	lock, err := os.OpenFile(filepath.Join(at.GitDir, "crewlatch-hold"), os.O_CREATE|os.O_RDWR, 0o666)
	if err != nil {
		return r, nil, err
	}
	if err := filelock.Take(ctx, lock, holdPatience); err != nil {
		return r, nil, errors.Join(err, lock.Close())
	}
	r.Holds = append(slices.Clip(r.Holds), lock)
	return r, func() { filelock.Release(lock) }, nil
}

// ChangeFiles runs change, whose last step must move HEAD, and puts the files back if it does not get that far.
// r is held, runs at the top, and has been mended.
func (r Repo) ChangeFiles(ctx context.Context, at Location, c FileChange, change func() error) error {
	err := r.keepOldFiles(ctx, filepath.Join(at.GitDir, undoDir), c)
	if err == nil {
		err = change()
	}
	return errors.Join(err, r.Mend(context.WithoutCancel(ctx), at))
}

func (r Repo) keepOldFiles(ctx context.Context, dir string, c FileChange) error {
	paths, err := r.ChangedBetween(ctx, c.From, c.To)
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	record := undo{FileChange: c}
	for i, path := range paths {
		record.Files = append(record.Files, oldFile{[]byte(path), stampOf(filepath.Join(r.Dir, path))})
		_ = os.Link(filepath.Join(r.Dir, path), filepath.Join(dir, strconv.Itoa(i))) // Without it, git restores the file.
	}
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, undoRecord), data, 0o600, renameio.WithTempDir(dir))
}

// Mend takes back a change of files that did not complete. It leaves a file that somebody has written since.
// r is held, and runs at the top.
func (r Repo) Mend(ctx context.Context, at Location) error {
	dir := filepath.Join(at.GitDir, undoDir)
	data, err := os.ReadFile(filepath.Join(dir, undoRecord))
	if errors.Is(err, fs.ErrNotExist) {
		return os.RemoveAll(dir)
	}
	var record undo
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	if err == nil {
		err = r.WithoutHooks().With("submodule.recurse=false").putBack(ctx, dir, record)
	}
	if err != nil {
		return fmt.Errorf("files in %s may be half changed, and will be put back at the next try: %w", r.Dir, err)
	}
	return errors.Join(os.Remove(filepath.Join(dir, undoRecord)), os.RemoveAll(dir))
}

func (r Repo) putBack(ctx context.Context, dir string, record undo) error {
	head, err := r.ResolveCommit(ctx, "HEAD")
	var committed []string // by somebody else, in the meantime
	if err == nil && head != record.Head {
		complete := head == record.Next
		if !complete {
			complete, err = r.Contains(ctx, head, record.Next)
		}
		if complete || err != nil {
			return err
		}
		committed, err = r.ChangedBetween(ctx, record.Head, head)
	}
	if err != nil {
		return err
	}
	var touched []int
	var paths, unlinked []string
	for i, file := range record.Files {
		name := string(file.Path)
		if slices.Contains(committed, name) {
			continue
		}
		paths = append(paths, name)
		if now := stampOf(filepath.Join(r.Dir, name)); now != file.Stamp && (now == stamp{} || r.isPartOf(ctx, record.To, name)) {
			touched = append(touched, i)
			dropOwnLock(dir, filepath.Join(r.Dir, name))
			// The directories that it leaves empty go with it, since one may stand where a file was.
			for name != "." && os.Remove(filepath.Join(r.Dir, name)) == nil {
				name = filepath.Dir(name)
			}
		}
	}
	for _, i := range touched {
		name := string(record.Files[i].Path)
		path := filepath.Join(r.Dir, name)
		if record.Files[i].Stamp == (stamp{}) {
			continue
		}
		if os.MkdirAll(filepath.Dir(path), 0o777) != nil || os.Rename(filepath.Join(dir, strconv.Itoa(i)), path) != nil {
			unlinked = append(unlinked, name)
		}
	}
	notStaged, err := r.Fields(ctx, "diff-index", "--cached", "-z", "--name-only", "--no-renames", record.To, "--")
	slices.Sort(notStaged)
	staged := slices.DeleteFunc(paths, func(path string) bool {
		_, found := slices.BinarySearch(notStaged, path)
		return found
	})
	if err == nil {
		err = r.onPaths(ctx, staged, "reset", "--quiet", record.From)
	}
	return errors.Join(err, r.onPaths(ctx, unlinked, "restore", "--quiet", "--worktree", "--source="+record.From))
}

// dropOwnLock removes the lock on the index if it was taken after the change began and before that touched a file.
// It is then the lock of the git that was killed, and would stop each of the user's commands.
func dropOwnLock(dir, touched string) {
	lock := filepath.Join(filepath.Dir(dir), "index.lock")
	info, err := os.Lstat(touched)
	if err != nil {
		info, err = os.Lstat(filepath.Dir(touched))
	}
	if taken := stampOf(lock).Time; err == nil && taken >= stampOf(filepath.Join(dir, undoRecord)).Time && taken <= info.ModTime().UnixNano() {
		_ = os.Remove(lock) // Git names one that stays.
	}
}

// onPaths runs a command that takes --pathspec-from-file on exactly these paths. With none it does nothing.
func (r Repo) onPaths(ctx context.Context, paths []string, args ...string) error {
	if len(paths) == 0 {
		return nil
	}
	r.Env = append(slices.Clip(r.Env), "GIT_LITERAL_PATHSPECS=1")
	return r.Stream(ctx, strings.NewReader(strings.Join(paths, "\x00")), nil, append(args, "--pathspec-from-file=-", "--pathspec-file-nul")...)
}

// isPartOf reports whether a file holds what a tree has at its path, or only the start of that. Deleting it loses nothing.
func (r Repo) isPartOf(ctx context.Context, tree, path string) bool {
	blob, _ := r.Resolve(ctx, tree+":"+path)
	if link, err := os.Readlink(filepath.Join(r.Dir, path)); err == nil || blob == "" {
		wanted, _, _ := r.FileAt(ctx, tree, path)
		return blob != "" && link == string(wanted)
	}
	if whole, _ := r.Line(ctx, "hash-object", "--", path); whole == blob {
		return true
	}
	file, err := os.Open(filepath.Join(r.Dir, path))
	if err != nil {
		return false
	}
	defer file.Close()
	compared := &startOf{file: file}
	_ = r.Stream(ctx, nil, compared, "cat-file", "--filters", tree+":"+path) // A filter that fails matches only an empty file.
	_, err = file.Read(make([]byte, 1))
	return !compared.differs && errors.Is(err, io.EOF)
}

// startOf compares what is written to it with a file, for as long as the file lasts.
type startOf struct {
	file    io.Reader
	differs bool
}

func (s *startOf) Write(p []byte) (int, error) {
	have := make([]byte, len(p))
	n, _ := io.ReadFull(s.file, have)
	s.differs = s.differs || !bytes.Equal(have[:n], p[:n])
	return len(p), nil
}
