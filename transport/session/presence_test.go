package session

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
)

// stoppedHub welcomes a session and stops. It is back once it has been started.
type stoppedHub struct {
	link.Link
	Starter
	stopped, started atomic.Bool
}

func (h *stoppedHub) Start(context.Context) error {
	h.started.Store(true)
	return nil
}

func (h *stoppedHub) Watch(ctx context.Context, _ messages.Join, deliver func(messages.Event)) error {
	first := !h.stopped.Swap(true)
	if !first && !h.started.Load() {
		return messages.Errorf(messages.HubUnreachable, "no hub is running")
	}
	deliver(messages.NewEvent(messages.Welcome{Agent: "a"}))
	if !first {
		<-ctx.Done()
	}
	return messages.ErrHubStopped
}

// A call fails with the first failed attempt that began after it. One that began
// before the session heard of the call, and so started no hub, must not count.
func TestALookThatMayStartNoHubFailsNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hub := &stoppedHub{}
		s := &Session{Options: Options{Link: hub, Starter: hub, Log: slog.New(slog.DiscardHandler)}, agent: &agent{}}
		s.presence.init(s)
		s.presence.start(func() messages.Join { return messages.Join{} })
		defer s.presence.leave()

		asked := time.Now()
		time.Sleep(time.Minute)
		require.False(t, hub.started.Load())
		require.False(t, s.presence.current().attempted.After(asked))

		_, err := s.presence.await(t.Context(), time.Now().Add(messages.ReachTimeout))
		require.NoError(t, err)
		require.True(t, hub.started.Load())
	})
}

// succession is a hub that has each of its versions in turn. It goes on to the next when it stops or is replaced.
type succession struct {
	link.Link
	Starter
	versions []string
	replaced atomic.Int32
	stop     chan struct{}
}

func (h *succession) Replace(context.Context, func(context.Context) bool) error {
	h.versions = h.versions[1:]
	h.replaced.Add(1)
	return nil
}

func (h *succession) Watch(ctx context.Context, _ messages.Join, deliver func(messages.Event)) error {
	deliver(messages.NewEvent(messages.Welcome{Agent: "a", HubVersion: h.versions[0]}))
	select {
	case <-h.stop:
		h.versions = h.versions[1:]
	case <-ctx.Done():
	}
	return messages.ErrHubStopped
}

func TestAnOldHubIsReplacedAgainUnlessThatHasNotHelped(t *testing.T) {
	for afterReplacing, replacements := range map[string]int32{"0.2.0": 2, "0.1.0": 1} {
		synctest.Test(t, func(t *testing.T) {
			hub := &succession{versions: []string{"0.1.0", afterReplacing, "0.1.0", "0.2.0"}, stop: make(chan struct{})}
			s := &Session{Options: Options{Link: hub, Starter: hub, Version: "0.2.0", Log: slog.New(slog.DiscardHandler)}, agent: &agent{}}
			s.presence.init(s)
			s.presence.start(func() messages.Join { return messages.Join{} })
			defer s.presence.leave()
			time.Sleep(time.Minute)
			hub.stop <- struct{}{}
			time.Sleep(time.Minute)
			require.Equal(t, replacements, hub.replaced.Load())
		})
	}
}
