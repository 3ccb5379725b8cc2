package session

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
)

// forgetfulHub loses a session's first stream at its first request, and serves the session once it has joined again.
type forgetfulHub struct {
	joins atomic.Int32
	lost  chan struct{}
	ids   []string
}

func (h *forgetfulHub) Watch(ctx context.Context, _ messages.Join, deliver func(messages.Event)) error {
	ends := ctx.Done()
	if h.joins.Add(1) == 1 {
		ends = h.lost
	}
	deliver(messages.NewEvent(messages.Welcome{Agent: "a"}))
	<-ends
	return actors.ErrNotJoined
}

func (h *forgetfulHub) Ask(_ context.Context, envelope messages.Envelope, _ messages.Message) (any, error) {
	if h.ids = append(h.ids, envelope.RequestID); len(h.ids) == 1 {
		close(h.lost)
		return nil, actors.ErrNotJoined
	}
	if h.joins.Load() == 1 {
		return nil, actors.ErrNotJoined
	}
	return messages.LockState{}, nil
}

func TestASessionThatTheHubHasLostJoinsAndRepeatsItsWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := &forgetfulHub{lost: make(chan struct{})}
		s := &Session{Options: Options{Link: hub, Project: &project.Project{}, Log: slog.New(slog.DiscardHandler)}, agent: &agent{}}
		s.start = s
		s.presence.init(s)
		s.presence.start(func() messages.Join { return messages.Join{} })
		defer s.presence.leave()

		_, err := s.Ask(t.Context(), messages.AcquireLock{})
		require.NoError(t, err)
		require.NotEmpty(t, hub.ids[0])
		require.Equal(t, hub.ids[0], hub.ids[len(hub.ids)-1])
	})
}
