package snapshot

import (
	"os"
	"path"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// clockTick covers how far a file's time can lag behind the clock.
const clockTick = 20 * time.Millisecond

// toolCallMark is a file in a store's directory, whose time is that of an agent's latest tool call in the work tree.
const toolCallMark = "/tool-call"

// NoteToolCall records that an agent's tool call in the project at root has just ended. Without a store it does nothing.
func NoteToolCall(home, root string) {
	if mark, now := dirOf(home, root)+toolCallMark, time.Now(); os.WriteFile(mark, nil, 0o600) == nil {
		_ = os.Chtimes(mark, now, now) // A file's own time may lag behind the clock.
	}
}

// WrittenSinceToolCall reports whether a file is there, and newer than the latest tool call that is known.
func (s *Store) WrittenSinceToolCall(name string) bool {
	var st unix.Stat_t
	mark, unknown := os.Stat(s.Dir + toolCallMark)
	return unix.Lstat(s.Top+"/"+name, &st) == nil && (unknown != nil || time.Unix(st.Ctim.Unix()).After(mark.ModTime()))
}

// Redate gives the present time to the state's files that have come with an older one since the store was made, as a backup
// does that is moved into place.
func (s *Store) Redate(state State) {
	made, err := os.Stat(s.ownDir() + "/HEAD")
	if err != nil {
		return
	}
	for _, name := range slices.Concat(state.tracked, state.Dirty) {
		var st unix.Stat_t
		if unix.Lstat(s.Top+"/"+name, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		if came := time.Unix(st.Ctim.Unix()); came.After(made.ModTime()) && came.Sub(time.Unix(st.Mtim.Unix())) > clockTick {
			_ = os.Chtimes(s.Top+"/"+name, time.Time{}, time.Now()) // One that is another user's keeps its time.
		}
	}
}

// Age is the time since the state was taken.
func (s State) Age() time.Duration { return time.Since(s.taken) }

// Files counts the state's files, or a few more.
func (s State) Files() int { return len(s.tracked) + len(s.Dirty) }

// Touched reports whether a file may have been added, removed or written since the state was taken. It is much cheaper than
// taking another. Unless thorough, it misses a write into a file that was as committed.
func (s *Store) Touched(state State, thorough bool) bool {
	names, dirs := slices.Clone(state.Dirty), map[string]bool{".": true}
	for _, list := range [][]string{state.tracked, state.Dirty} {
		for _, name := range list {
			for dir := path.Dir(name); !dirs[dir]; dir = path.Dir(dir) {
				dirs[dir], names = true, append(names, dir)
			}
		}
	}
	if names = append(names, "."); thorough {
		names = append(names, state.tracked...)
	}
	top, err := unix.Open(s.Top, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(top)
	var touched atomic.Bool
	var workers sync.WaitGroup
	for some := range slices.Chunk(names, len(names)/runtime.GOMAXPROCS(0)+1) {
		workers.Go(func() {
			var st unix.Stat_t
			for i := 0; i < len(some) && !touched.Load(); i++ {
				if unix.Fstatat(top, some[i], &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
					continue // Its directory tells whether it has just gone.
				}
				tick := clockTick
				if st.Ctim.Nsec == 0 {
					tick = 2 * time.Second
				}
				if time.Unix(st.Ctim.Unix()).Add(tick).After(state.taken) {
					touched.Store(true)
				}
			}
		})
	}
	workers.Wait()
	return touched.Load()
}
