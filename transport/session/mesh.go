package session

import (
	"context"
	"sync"

	"github.com/crewlatch/crewlatch/actors/session/breaker"
	"github.com/crewlatch/crewlatch/messages"
)

// Breaker returns the breaker that guards the session's sends.
func (s *Session) Breaker() (breaker.Breaker, error) {
	return Part(s, func(s *Session) (breaker.Breaker, error) {
		b, err := breaker.Start(s.supervisor, func(ctx context.Context) error {
			_, err := s.Link.Ask(ctx, messages.Envelope{}, messages.DescribeHub{})
			return err
		})
		if err == nil {
			On(s, func(messages.Welcome) { b.LinkBack() })
		}
		return b, err
	})
}

// unreadMail is the hub's latest word on the mail that the agent has not been shown.
type unreadMail struct {
	mu     sync.Mutex
	latest messages.UnreadMail
}

func (s *Session) watchUnread() {
	On(s, func(count messages.UnreadMail) {
		if s.NoteUnread(count); count.Confirm {
			s.presence.keeper.Go(func() { s.confirmUnread(count.Version) })
		}
	})
	On(s, func(w messages.Welcome) {
		s.unread.mu.Lock()
		defer s.unread.mu.Unlock()
		s.unread.latest = w.Unread
	})
}

func (s *Session) confirmUnread(version uint64) {
	ctx, cancel := context.WithTimeout(s.presence.alive, messages.AskTimeout)
	defer cancel()
	envelope := messages.Envelope{Caller: messages.Caller{Agent: s.Agent(), Session: s.id}}
	_, _ = s.Link.Ask(ctx, envelope, messages.ConfirmUnread{Version: version}) // The sender's wait ends by itself.
}

// NoteUnread takes a count from the hub, unless a newer one has overtaken it.
func (s *Session) NoteUnread(count messages.UnreadMail) {
	s.unread.mu.Lock()
	defer s.unread.mu.Unlock()
	if count.Version > s.unread.latest.Version {
		s.unread.latest = count
	}
}

// Unread counts the mail that the agent has not been shown. It asks nobody.
func (s *Session) Unread() int {
	s.unread.mu.Lock()
	defer s.unread.mu.Unlock()
	return s.unread.latest.Count
}
