package place

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/internal/pause"
)

const (
	poolsDir = "places"
	// maxPlaces of one repository can be in use at once. A further run waits, and looks again every takeRetry.
	maxPlaces = 8
	takeRetry = 50 * time.Millisecond
	// idlePlaces of a repository stay on disk between runs, for up to retention.
	idlePlaces = 2
	retention  = 14 * 24 * time.Hour
	// maxWait bounds the wait for a place. It is above the time that a queue gives a gate.
	maxWait = 2 * time.Hour
)

// slot is one of a pool's directories, which this process has locked.
type slot struct {
	dir string
	// away, if it is set, is the directory that has the files, and the slot's own is a link to it.
	away  string
	lock  *os.File
	state state
}

// state is what a slot keeps from one use to the next, beside the files that git tracks.
type state struct {
	// Kept has the paths that were provided or installed.
	Kept []string `json:"kept"`
	// Made has, for each command whose work is among them, a digest of its inputs and of the files as it left them.
	Made map[string]string `json:"made"`
}

func (s state) keptPatterns() (patterns []string) {
	for _, name := range s.Kept {
		patterns = append(patterns, Anchored(name))
	}
	return patterns
}

// Anchored returns the pattern in gitignore's syntax that matches just one path.
func Anchored(name string) string {
	return "/" + strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `).Replace(strings.TrimPrefix(name, "./"))
}

// Pool returns the directory that holds the repository's places, and what is recorded of the runs in them.
func (s Spec) Pool() string {
	sum := sha256.Sum256([]byte(s.main()))
	return filepath.Join(s.Home, poolsDir, fmt.Sprintf("%x", sum[:6]))
}

// Take returns a place of the repository's pool, which is the caller's until Close.
//
// The pool is in the data directory, or beside the checkout, since tools look for modules and settings in the directories above a tree.
func Take(ctx context.Context, spec Spec) (*Place, error) {
	for until := time.Now().Add(maxWait); time.Now().Before(until); {
		for n := range maxPlaces {
			s, err := lockSlot(filepath.Join(spec.Pool(), strconv.Itoa(n)))
			if err != nil {
				return nil, owed(ctx, err)
			}
			if s != nil {
				s.away = spec.inSight(s.dir)
				// It has the checkout's name, which some builds go by.
				return &Place{Spec: spec, Top: filepath.Join(cmp.Or(s.away, s.tree()), filepath.Base(spec.main())), slot: s}, nil
			}
		}
		if err := pause.For(ctx, takeRetry); err != nil {
			return nil, err
		}
	}
	return nil, &Error{Reason: fmt.Sprintf("all %d places under %s are held by other processes; end those that are stopped", maxPlaces, spec.Pool())}
}

// inSight returns a directory beside the checkout for a slot's files, or "" if they can be in the slot.
// JavaScript's file servers and globs pass over a path in which any name starts with a dot, as that of the usual data directory does.
func (s Spec) inSight(slot string) string {
	isHidden := func(dir string) bool { return strings.Contains(dir, "/.") }
	if !isHidden(slot) || isHidden(s.main()) || !exists(s.main()+"/package.json") && !exists(filepath.Join(s.main(), s.Prefix, "package.json")) {
		return ""
	}
	sum := sha256.Sum256([]byte(slot))
	dir := fmt.Sprintf("%s.crewlatch/place-%x", s.main(), sum[:4])
	if os.MkdirAll(filepath.Dir(dir), 0o777) != nil || os.MkdirAll(dir, 0o700) != nil {
		return "" // The checkout is all that the user may write to.
	}
	_ = os.WriteFile(dir+"/../.gitignore", []byte("# The work trees and places of crewlatch.\n*\n"), 0o666) // It is for a repository around the checkout.
	return dir
}

// lockSlot returns nil if another has the slot. The directory itself is never removed, so that all lock the same one.
func lockSlot(dir string) (*slot, error) {
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir) // Runners report real paths.
	}
	if err != nil {
		return nil, err
	}
	s := &slot{dir: dir}
	if s.lock, err = os.Open(dir); err != nil {
		return nil, err
	}
	if syscall.Flock(int(s.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, s.lock.Close()
	}
	data, _ := os.ReadFile(s.stateFile())
	_ = json.Unmarshal(data, &s.state) // Without it nothing is kept.
	return s, nil
}

func (s *slot) tree() string { return s.dir + "/tree" }

// settle makes the slot lead to where its files are to be.
func (s *slot) settle() error {
	if was, _ := os.Readlink(s.tree()); was == s.away {
		return nil
	}
	if err := s.empty(); err != nil || s.away == "" {
		return err
	}
	return errors.Join(os.MkdirAll(s.away, 0o700), os.Symlink(s.away, s.tree()))
}

func (s *slot) stateFile() string { return s.dir + "/state.json" }

func (s *slot) save(next state) error {
	data, err := json.Marshal(next)
	s.state = next
	return cmp.Or(err, os.WriteFile(s.stateFile(), data, 0o600))
}

func (s *slot) unlock() {
	_ = syscall.Flock(int(s.lock.Fd()), syscall.LOCK_UN)
	_ = s.lock.Close()
}

func (s *slot) empty() error {
	s.state = state{}
	away, _ := os.Readlink(s.tree()) // Most are no link.
	if err := RemoveAll(away); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(s.stateFile()), os.RemoveAll(s.dir+"/index"), RemoveAll(s.tree()))
}

// Lock returns the file that keeps others out of a place of the pool, else nil. Whoever ends a run's processes holds it too,
// so that after a session's death no run begins beside what the last one has left.
func (p *Place) Lock() *os.File {
	if p.slot == nil {
		return nil
	}
	return p.slot.lock
}

// Close gives a place back to its pool. Disk use follows the runs under way, so only the first few places stay.
func (p *Place) Close() {
	if n, _ := strconv.Atoi(filepath.Base(p.slot.dir)); n >= idlePlaces {
		_ = p.slot.empty() // It only frees space.
	}
	now := time.Now()
	_ = os.Chtimes(p.slot.dir, now, now)
	p.slot.unlock()
	_, _ = emptyPools(p.Home, retention)
}

// emptyPools empties each place that has been idle for so long, and counts those in use.
func emptyPools(home string, idle time.Duration) (busy int, err error) {
	for _, tree := range treesIn(home) {
		if info, gone := os.Stat(filepath.Dir(tree)); gone != nil || time.Since(info.ModTime()) < idle {
			continue
		}
		s, failure := lockSlot(filepath.Dir(tree))
		if err = cmp.Or(err, failure); s == nil {
			busy++
			continue
		}
		err = cmp.Or(err, s.empty())
		s.unlock()
	}
	return busy, err
}

// Clean removes every place of the pools that is not in use, and counts those that are. No place holds work or a baseline.
func Clean(home string) (busy int, err error) {
	busy, err = emptyPools(home, 0)
	for _, dir := range oldCopies(home) {
		err = cmp.Or(err, RemoveAll(dir))
	}
	return busy, err
}

// oldCopies returns the directories in which release 0.2.0 ran gates.
func oldCopies(home string) []string {
	copies, _ := filepath.Glob(filepath.Join(home, "snapshots", "*", "copy-*"))
	return append(copies, filepath.Join(home, "queue"))
}

// Usage returns the bytes that the places in a data directory take.
func Usage(home string) int64 {
	dirs := append(oldCopies(home), filepath.Join(home, poolsDir))
	for _, tree := range treesIn(home) {
		if away, err := os.Readlink(tree); err == nil {
			dirs = append(dirs, away)
		}
	}
	return Size(dirs...)
}

func treesIn(home string) []string {
	trees, _ := filepath.Glob(filepath.Join(home, poolsDir, "*", "*", "tree"))
	return trees
}

// Size returns the bytes of the files under some directories, as far as they can be read.
func Size(dirs ...string) (total int64) {
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
			if err != nil {
				return nil //nolint:nilerr // a run may remove files meanwhile
			}
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
			return nil
		})
	}
	return total
}
