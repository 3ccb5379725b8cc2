package messages

import (
	"cmp"
	"path"
	"strings"
	"time"
)

// Limits of locks.
const (
	// MaxLockPath is in characters.
	MaxLockPath = 4096
	// MaxLocks and MaxLockWaiters are for each machine.
	MaxLocks       = 10_000
	MaxLockWaiters = 1000
	// A session that comes back within LostLockRetention is told of up to MaxLostLocks.
	MaxLostLocks      = 100
	LostLockRetention = 30 * 24 * time.Hour
	// MaxOverlaps bounds those that one result or hook names.
	MaxOverlaps = 20
	// LockLease is the life of a lock that a command takes for an agent with no live session.
	LockLease = 10 * time.Minute
	// TurnLockIdle is how long a turn's lock outlasts its last acquire.
	TurnLockIdle = 5 * time.Minute
)

// Codes of locks.
const (
	Locked   Code = "locked"
	Deadlock Code = "deadlock"
)

// Actions of Lock.
const (
	LockQuery   = "query"
	LockAcquire = "acquire"
	LockRelease = "release"
)

// Lock is the arguments of mesh_lock.
type Lock struct {
	FilePath string `json:"file_path" required:"true" desc:"absolute"`
	// Action is LockQuery unless set.
	Action string  `json:"action,omitempty" enum:"query,acquire,release"`
	WaitS  float64 `json:"wait_s,omitempty"`
}

// Validate checks the limits.
func (l Lock) Validate() error {
	if l.Action != "" && l.Action != LockQuery && l.Action != LockAcquire && l.Action != LockRelease {
		return Errorf(InvalidInput, "action must be query, acquire or release, not %q", Clip(l.Action, 40))
	}
	return cmp.Or(LockPath{l.FilePath}.Validate(), CheckNotNegative("wait_s", l.WaitS))
}

// LockPath is a path that the session has made canonical. The hub sees no files.
type LockPath struct {
	Path string `json:"path"`
}

// Validate checks what can be checked without the file system.
func (p LockPath) Validate() error {
	if err := CheckText("file_path", p.Path, MaxLockPath); err != nil {
		return err
	}
	if strings.ContainsRune(p.Path, 0) {
		return Errorf(InvalidInput, "file_path holds a NUL character")
	}
	if !path.IsAbs(p.Path) {
		return Errorf(InvalidInput, "file_path must be absolute, not %q", Clip(p.Path, 200))
	}
	return nil
}

// LockTree is the git work tree that holds a path. It is zero outside a repository.
type LockTree struct {
	// Dir is its top, and Repository is the same for all work trees of one repository.
	Dir        string `json:"dir"`
	Repository string `json:"repository"`
	// Exclusive says that a lock also keeps others from the same file in the repository's other work trees.
	Exclusive bool `json:"exclusive,omitempty"`
}

// Validate checks the limits.
func (t LockTree) Validate() error {
	return cmp.Or(checkCallerText("work tree's path", t.Dir), checkCallerText("repository's path", t.Repository))
}

// Relative returns a path in the tree without the tree's own. The top itself is ".".
func (t LockTree) Relative(file string) string {
	return path.Join(".", strings.TrimPrefix(file, t.Dir))
}

// Overlap is another agent's lock on the same file in another work tree. Their changes will meet in a merge.
type Overlap struct {
	PeerID string `json:"peer_id"`
	// Path is relative to Dir, the top of that agent's work tree.
	Path string `json:"path"`
	Dir  string `json:"dir"`
}

// TakeOverlaps asks for the overlaps that the caller's agent has not been told of by a hook.
type TakeOverlaps struct{ Local[[]Overlap] }

// AcquireLock takes a lock, or renews one that the caller's agent holds.
type AcquireLock struct {
	Write[LockState]
	LockPath
	Tree LockTree      `json:"tree,omitzero"`
	Wait time.Duration `json:"wait_ns,omitempty"`
	// Beside says that the caller's session is too short to hold a lock. The lock
	// then lasts as long as the agent's own session, or without one for LockLease.
	Beside bool `json:"beside,omitempty"`
	// Turn is the id of a conversation, for a hook, which has no session. The lock
	// ends with EndTurn, after TurnLockIdle, or with the agent's own session. Where
	// the agent holds the path or a directory above it without a Turn, nothing changes.
	Turn string `json:"turn,omitempty"`
}

// Validate checks the limits.
func (a AcquireLock) Validate() error { return cmp.Or(a.LockPath.Validate(), a.Tree.Validate()) }

// EndTurn frees the locks that the caller's agent holds for a turn.
type EndTurn struct {
	Release[Done]
	Turn string `json:"turn"`
}

// Validate requires the turn.
func (e EndTurn) Validate() error { return CheckText("turn", e.Turn, MaxLockPath) }

// MaxWait implements Waiter.
func (a AcquireLock) MaxWait() time.Duration { return a.Wait }

// ReleaseLock frees a lock of the caller's agent.
type ReleaseLock struct {
	Release[LockState]
	LockPath
}

// BreakLock frees the lock on a path, whoever holds it.
type BreakLock struct {
	Release[LockRecord]
	LockPath
}

// QueryLock asks who holds a path, something above it or something under it.
type QueryLock struct {
	Read[LockState]
	LockPath
	Tree LockTree `json:"tree,omitzero"`
}

// LockState is a path after a Lock call. It is also the details of a refusal.
type LockState struct {
	FilePath string    `json:"file_path"`
	Locked   bool      `json:"locked"`
	By       string    `json:"by,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	// HeldPath is set where the lock is on a directory above FilePath, on a path under it, or in another work tree.
	HeldPath     string `json:"held_path,omitempty"`
	FencingToken uint64 `json:"fencing_token,omitempty"`
	// ExpiresAt is set for a lock that has a lease.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Released is set by a release: whether there was a lock to free.
	Released *bool `json:"released,omitempty"`
	// Overlaps is set by an acquire.
	Overlaps []Overlap `json:"overlaps,omitempty"`
}

// ListLocks asks for all locks.
type ListLocks struct{ Read[LockList] }

// LockList answers ListLocks, in order of path.
type LockList struct {
	Locks []LockRecord `json:"locks"`
	Count int          `json:"count"`
	// Waiting are the calls that wait for a lock, in order of arrival.
	Waiting []LockWaiter `json:"waiting,omitempty"`
}

// LockWaiter is an agent's place in the queue of locks.
type LockWaiter struct {
	FilePath string    `json:"file_path"`
	By       string    `json:"by"`
	Since    time.Time `json:"since"`
}

// LockRecord is a lock. It ends with the first of Session, Turn and ExpiresAt, as far as they are set.
type LockRecord struct {
	FilePath     string    `json:"file_path"`
	By           string    `json:"by"`
	Since        time.Time `json:"since"`
	FencingToken uint64    `json:"fencing_token"`
	Session      string    `json:"session,omitempty"`
	Turn         string    `json:"turn,omitempty"`
	ExpiresAt    time.Time `json:"expires_at,omitzero"`
	// Machine is the holder's Caller.Key.
	Machine string   `json:"machine,omitempty"`
	Tree    LockTree `json:"tree,omitzero"`
}

// LostLock is a lock that has passed on while its holder was cut off.
type LostLock struct {
	FilePath     string `json:"file_path"`
	FencingToken uint64 `json:"fencing_token"`
}

// ListLostLocks asks for the newest MaxLostLocks of the caller's session.
type ListLostLocks struct{ Local[[]LostLock] }
