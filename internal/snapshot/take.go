package snapshot

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/internal/project"
)

// A file that git does not track is part of a snapshot up to maxUntrackedBytes, and one that is no text, such as a database,
// up to maxBinaryBytes. A larger one counts as ignored.
const (
	maxUntrackedBytes = 64 << 20
	maxBinaryBytes    = 1 << 20
)

// IsLargeData reports whether a file's size is between the two, and it is no text. It goes by the file's start, as git does.
func (s *Store) IsLargeData(name string) bool {
	if info, err := os.Lstat(s.Top + "/" + name); err != nil || info.Size() <= maxBinaryBytes || info.Size() > maxUntrackedBytes {
		return false
	}
	file, err := os.Open(s.Top + "/" + name)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, 8000)
	n, _ := file.Read(start)
	return slices.Contains(start[:n], 0)
}

// State is a work tree at one moment.
type State struct {
	Tree string
	// Head is the commit that is checked out, and Branch its branch. Either is empty if there is none.
	Head, Branch string
	// Dirty names the files that may differ from Head, and Unmerged those of them that have a conflict.
	Dirty, Unmerged []string
	// Outside names what the work tree has beside Tree: ignored files, and with a final slash, ignored directories and other work trees.
	Outside []string

	tracked []string
	taken   time.Time
	// offered is what Take's include was given, and included what it returned.
	offered, included []string
}

// Includes reports whether Take would have stored the same files with another include.
func (s State) Includes(include func(outside []string) []string) bool {
	return s.Tree != "" && slices.Equal(include(s.offered), s.included)
}

// Take stores the work tree's files, without those that git ignores. Of those, it stores the ones that include returns,
// so that no ignore rule can hide a test file. include gets State.Outside, and may be nil. A repository inside the work tree is
// stored with its files, unless it is ignored or a submodule, which include can name with a final slash.
func (s *Store) Take(ctx context.Context, include func(outside []string) []string) (State, error) {
	for try := 1; ; try++ {
		if state, err := s.take(ctx, include); err == nil || try == takeTries || pause.For(ctx, takePause) != nil {
			return state, err
		}
	}
}

// git fails on a directory that goes while it looks, as a task's work tree may. So a snapshot is tried takeTries times.
const (
	takeTries = 4
	takePause = 25 * time.Millisecond
)

func (s *Store) take(ctx context.Context, include func(outside []string) []string) (State, error) {
	status, err := s.user(s.Top).Status(ctx, git.StatusOptions{Ignored: true})
	if err != nil {
		return State{}, err
	}
	state := State{Head: status.Head, Branch: status.Branch, Dirty: slices.Concat(status.Changed, status.Unwatched), Unmerged: status.Unmerged, Outside: status.Ignored, tracked: status.Tracked}
	installed := map[string]string{".": ""}
	var nested []string
	for _, name := range status.Untracked {
		info, err := os.Lstat(s.Top + "/" + name)
		switch dir := s.installedIn(path.Dir(name), installed); {
		case dir != "":
			state.Outside = append(state.Outside, dir+"/")
		case err != nil:
		case info.IsDir() && !project.IsLinkedWorkTree(s.Top+"/"+path.Clean(name)):
			nested = append(nested, name)
		case info.IsDir() || info.Size() > maxUntrackedBytes || s.IsLargeData(name) || isCache(name):
			state.Outside = append(state.Outside, name)
		default:
			state.Dirty = append(state.Dirty, name)
		}
	}
	slices.Sort(state.Outside)
	if state.Outside = slices.Compact(state.Outside); include != nil {
		state.offered = slices.Clone(state.Outside)
		state.included = include(state.offered)
	}
	for _, name := range state.included {
		if !strings.HasSuffix(name, "/") {
			state.Dirty = append(state.Dirty, name)
		} else if exists(s.Top + "/" + name + ".git") {
			nested = append(nested, name)
		}
	}
	state.Outside = slices.DeleteFunc(state.Outside, func(name string) bool {
		return slices.Contains(nested, name) || !strings.HasSuffix(name, "/") && slices.Contains(state.included, name)
	})
	slices.Sort(state.Dirty)
	state.Dirty = slices.Compact(state.Dirty)
	files, err := s.hash(ctx, state.Dirty)
	for i := 0; i < len(nested) && err == nil; i++ {
		files, err = s.takeNested(ctx, nested[i], include, &state, files)
	}
	if err == nil {
		state.Tree, err = s.Edit(ctx, state.Head, files)
	}
	state.taken = time.Now()
	return state, err
}

// takeNested adds the repository in dir to a state, and its tree to files.
func (s *Store) takeNested(ctx context.Context, dir string, include func([]string) []string, state *State, files []File) ([]File, error) {
	inner, err := s.inner(ctx, dir)
	if err != nil {
		return nil, err
	}
	from := func(names []string) (all []string) {
		for _, name := range names {
			all = append(all, dir+name)
		}
		return all
	}
	taken, err := inner.take(ctx, func(outside []string) (included []string) {
		if state.offered = append(state.offered, from(outside)...); include == nil {
			return nil
		}
		for _, name := range include(from(outside)) {
			if within, ok := strings.CutPrefix(name, dir); ok && within != "" {
				included, state.included = append(included, within), append(state.included, name)
			}
		}
		return included
	})
	state.tracked, state.Outside = slices.Concat(state.tracked, from(taken.tracked), from(taken.Dirty)), append(state.Outside, from(taken.Outside)...)
	return append(files, File{path.Clean(dir), modeTree, taken.Tree}), err
}

// Submodules returns the directories that .gitmodules names, each with a final slash.
func (s *Store) Submodules() (dirs []string) {
	listed, _ := os.ReadFile(s.Top + "/.gitmodules")
	for line := range strings.Lines(string(listed)) {
		if key, value, _ := strings.Cut(line, "="); strings.TrimSpace(key) == "path" {
			dirs = append(dirs, strings.Trim(strings.TrimSpace(value), `"`)+"/")
		}
	}
	return dirs
}

// installedIn returns the directory of installed packages that holds dir, or is dir. Projects often forget to ignore one.
func (s *Store) installedIn(dir string, known map[string]string) string {
	found, seen := known[dir]
	if !seen {
		if found = s.installedIn(path.Dir(dir), known); found == "" && s.isInstalled(dir) {
			found = dir
		}
		known[dir] = found
	}
	return found
}

func (s *Store) isInstalled(dir string) bool {
	return path.Base(dir) == "node_modules" || exists(s.Top+"/"+dir+"/pyvenv.cfg") || exists(s.Top+"/"+dir+"/conda-meta") || exists(s.Top+"/"+dir+"/CACHEDIR.TAG")
}

// caches are what tools leave beside sources and make again when it is missing.
var caches = []string{"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".DS_Store"}

func isCache(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return slices.Contains(caches, part) })
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// hash stores the named files as git would commit them.
func (s *Store) hash(ctx context.Context, names []string) ([]File, error) {
	var files, regular []File
	for _, name := range names {
		file := File{Path: name}
		info, err := os.Lstat(s.Top + "/" + name)
		switch {
		case err != nil:
		case info.Mode().IsRegular():
			if file.Mode = ModeFile; info.Mode()&0o100 != 0 {
				file.Mode = modeExecutable
			}
			regular = append(regular, file)
			continue
		case info.Mode().Type() == fs.ModeSymlink:
			target, _ := os.Readlink(s.Top + "/" + name)
			file.Mode = modeLink
			if file.Blob, err = s.Write(ctx, []byte(target)); err != nil {
				return nil, err
			}
		case info.IsDir() && exists(s.Top+"/"+name+"/.git"):
			if file, err = s.submodule(ctx, name); err != nil {
				return nil, err
			}
		}
		files = append(files, file)
	}
	for len(regular) > 0 {
		var list, out strings.Builder
		for _, file := range regular {
			list.WriteString(quote(file.Path) + "\n")
		}
		err := s.user(s.Top).Stream(ctx, strings.NewReader(list.String()), &out, "hash-object", "-w", "--stdin-paths")
		for _, id := range strings.Fields(out.String()) {
			regular[0].Blob = id
			files, regular = append(files, regular[0]), regular[1:]
		}
		if len(regular) > 0 { // git has given up at a file that came and went, or was written, under its hands.
			if regular[0].Blob, err = s.hashAlone(ctx, regular[0].Path); err != nil {
				return nil, err
			}
			files, regular = append(files, regular[0]), regular[1:]
		} else if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// hashAlone stores a file as one read finds it. One that is gone has no id.
func (s *Store) hashAlone(ctx context.Context, name string) (string, error) {
	data, err := os.ReadFile(s.Top + "/" + name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) {
		return "", nil
	}
	var id strings.Builder
	if err == nil {
		err = s.user(s.Top).Stream(ctx, bytes.NewReader(data), &id, "hash-object", "-w", "--stdin", "--path="+name)
	}
	return strings.TrimSpace(id.String()), err
}
