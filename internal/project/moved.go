package project

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/crewlatch/crewlatch/internal/datadir"
	"github.com/crewlatch/crewlatch/internal/filelock"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// markFile, in a repository's git directory, holds a random mark that moves with it.
	markFile = "crewlatch-id"
	// registryDir, in the data directory, has a file for each mark.
	registryDir = "repositories"
)

// sighting is where a marked repository was last seen.
type sighting struct {
	// ID is its project's: the path at which it was first seen.
	ID   string `json:"id"`
	Path string `json:"path"`
	// Device and Inode are those of its git directory. A rename keeps them, and a copy does not.
	Device uint64 `json:"device"`
	Inode  uint64 `json:"inode"`
}

// registry is the directory of sightings.
type registry string

// LastingID returns the id under which a project is stored on this machine. A repository keeps the one that it had
// before it was moved, and a copy gets its own. Where that cannot be recorded, the id stays the repository's path.
func LastingID(dataDir, id string) string {
	if dataDir == "" || !filepath.IsAbs(id) {
		return id
	}
	info, err := os.Stat(gitDirOf(id))
	if err != nil {
		return id
	}
	stat := info.Sys().(*syscall.Stat_t)
	r, here := registry(filepath.Join(dataDir, registryDir)), sighting{Path: id, Device: uint64(stat.Dev), Inode: stat.Ino} //nolint:unconvert // Dev is narrower on macOS
	if last, known := r.read(markOf(id)); known {
		if here.ID = last.ID; here == last {
			return last.ID
		}
	}
	if lasting, err := r.record(here); err == nil {
		return lasting
	}
	return id
}

// gitDirOf returns the git directory of a WorkTree.Main, or "".
func gitDirOf(main string) string {
	for _, dir := range []string{filepath.Join(main, ".git"), main} {
		if isRepository(dir) {
			return dir
		}
	}
	return ""
}

func markOf(main string) string {
	gitDir := gitDirOf(main)
	data, _ := readSmall(filepath.Join(gitDir, markFile))
	// It becomes a file's name.
	if mark := strings.TrimSpace(string(data)); gitDir != "" && len(mark) == len(rand.Text()) && strings.Trim(mark, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == "" {
		return mark
	}
	return ""
}

func (r registry) read(mark string) (s sighting, known bool) {
	data, err := readSmall(filepath.Join(string(r), mark))
	return s, err == nil && json.Unmarshal(data, &s) == nil
}

// record notes a repository that is new, has been moved or is a copy, and returns its id.
func (r registry) record(here sighting) (string, error) {
	unlock, err := r.lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	mark := markOf(here.Path)
	last, known := r.read(mark)
	if known && !here.continues(last, mark) {
		mark, known = "", false
	}
	if mark == "" {
		mark = rand.Text()
		if err := renameio.WriteFile(filepath.Join(gitDirOf(here.Path), markFile), []byte(mark+"\n"), 0o644); err != nil {
			return "", err
		}
	}
	others := r.except(mark)
	if here.ID = last.ID; !known {
		here.ID = firstID(here.Path, mark, others)
	}
	for otherMark, other := range others {
		// It was taken for a new clone of this repository, which has now turned up elsewhere. It starts afresh.
		if known && other.ID == here.ID {
			_ = os.Remove(filepath.Join(string(r), otherMark))
		}
	}
	return here.ID, renameio.WriteFile(filepath.Join(string(r), mark), messages.MustJSON(here), 0o600)
}

// continues reports whether a repository is the one that was last seen with its mark, and not a copy of it.
func (s sighting) continues(last sighting, mark string) bool {
	switch {
	case s.Path == last.Path:
		return true
	case s.Device == last.Device:
		return s.Inode == last.Inode
	default: // A move to another disk is a copy that leaves no original.
		return markOf(last.Path) != mark
	}
}

// firstID is the path, unless a repository that has moved away has that id. A new clone carries on from the one whose place it takes.
func firstID(path, mark string, others map[string]sighting) string {
	id := path
	for _, other := range others {
		if other.Path == path {
			return other.ID
		}
		if other.ID == path {
			id = path + "#" + strings.ToLower(mark[:8])
		}
	}
	return id
}

func (r registry) except(mark string) map[string]sighting {
	entries, _ := os.ReadDir(string(r)) // It has just been locked.
	others := map[string]sighting{}
	for _, entry := range entries {
		if s, known := r.read(entry.Name()); known && entry.Name() != mark {
			others[entry.Name()] = s
		}
	}
	return others
}

// lockPatience bounds the wait for another process, which may be stopped.
const lockPatience = 5 * time.Second

func (r registry) lock() (unlock func(), err error) {
	if err := datadir.Prepare(filepath.Dir(string(r))); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(string(r), 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(string(r))
	if err != nil {
		return nil, err
	}
	_ = filelock.Take(context.Background(), dir, lockPatience) // The writes are atomic without it too.
	return func() { filelock.Release(dir) }, nil
}
