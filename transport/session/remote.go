package session

import (
	"context"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
)

// Remote reports whether the hub is on another machine.
func (s *Session) Remote() bool {
	_, remote := s.Link.(link.Remote)
	return remote
}

// HubNow returns the time by the hub's clock, which is what stored times must be compared with.
func (s *Session) HubNow(ctx context.Context) time.Time {
	remote, ok := s.Link.(link.Remote)
	if !ok {
		return time.Now()
	}
	_ = s.Join(ctx) // The hub's first answer sets the clock. Without one, what follows fails too.
	return remote.Now()
}

// reach returns how long a request waits for a hub that cannot be reached. Across
// a network, what a run depends on waits for as long as the hub keeps the run.
func (s *Session) reach(request messages.Message) time.Duration {
	if remote, ok := s.Link.(link.Remote); ok {
		switch request.(type) {
		case messages.CheckGate, messages.RecordLap, messages.SettleKey:
			return max(remote.Grace(), messages.ReachTimeout)
		}
	}
	return messages.ReachTimeout
}

// lostLocks are those that the agent has not been told of.
type lostLocks struct {
	mu         sync.Mutex
	unreported []messages.LostLock
	// heard is the highest token that the hub has reported. It repeats them at every Welcome.
	heard uint64
}

func (s *Session) watchLostLocks() {
	On(s, func(w messages.Welcome) {
		for _, lock := range s.lost.note(w.Lost) {
			if s.Log.Warn("a lock was lost while the hub could not be reached", "path", lock.FilePath); s.OnLostLock != nil {
				s.OnLostLock(lock)
			}
		}
	})
}

func (l *lostLocks) note(reported []messages.LostLock) (news []messages.LostLock) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.heard
	for _, lock := range reported {
		if lock.FencingToken > before {
			news, l.heard = append(news, lock), max(l.heard, lock.FencingToken)
		}
	}
	l.unreported = append(news, l.unreported...)
	l.unreported = l.unreported[:min(len(l.unreported), messages.MaxLostLocks)]
	return news
}

// TakeLostLocks returns, once, the locks that passed on while the session was cut off.
func (s *Session) TakeLostLocks() []messages.LostLock {
	s.lost.mu.Lock()
	defer s.lost.mu.Unlock()
	unreported := s.lost.unreported
	s.lost.unreported = nil
	return unreported
}

// Hosted reports whether the session lives in a team hub's process, whose files and commands it must not touch.
func (s *Session) Hosted() bool { return s.Project.Root == "" }
