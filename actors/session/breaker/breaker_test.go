package breaker

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

func TestBreaker(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	system := actors.NewSystem(log)
	synctest.Test(t, func(t *testing.T) {
		// A late message to a stopped actor starts a timer of protoactor's, which must end inside the bubble.
		defer time.Sleep(time.Minute)
		supervisor := actors.NewSupervisor(system, "test", log, context.Canceled)
		defer supervisor.Stop()
		down := messages.Errorf(messages.HubUnreachable, "down")
		b, err := Start(supervisor, func(context.Context) error { return down })
		require.NoError(t, err)
		send := func(result error) *messages.Error {
			if err := b.Do(t.Context(), func(context.Context) error { return result }); err != nil {
				return messages.AsError(err)
			}
			return &messages.Error{}
		}
		hang := func(ctx context.Context) <-chan error {
			ended := make(chan error, 1)
			go func() {
				ended <- b.Do(ctx, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
			}()
			synctest.Wait()
			return ended
		}

		// Any answer ends a run of failures.
		for _, result := range []error{down, down, messages.Errorf(messages.NotFound, "who?"), down, down, nil} {
			require.Equal(t, messages.CodeOf(result), send(result).Code)
		}
		late := hang(t.Context())
		for range messages.BreakerFailures {
			require.Equal(t, messages.HubUnreachable, send(down).Code)
		}
		require.Equal(t, messages.HubUnreachable, messages.CodeOf(<-late))
		require.InDelta(t, 55, send(nil).RetryAfterS, 0.001, "a send from before the opening must not restart the pause")

		time.Sleep(55 * time.Second)
		probe := hang(t.Context())
		require.Equal(t, messages.CircuitOpen, send(nil).Code, "one probe at a time")
		require.Error(t, <-probe)
		require.InDelta(t, 60, send(nil).RetryAfterS, 0.001, "a failed probe opens it again")

		b.LinkBack()
		ctx, cancel := context.WithCancel(t.Context())
		probe = hang(ctx)
		cancel()
		require.ErrorIs(t, <-probe, context.Canceled)
		require.Empty(t, send(nil).Code, "an abandoned probe makes way for the next")
		state, err := b.State(t.Context())
		require.NoError(t, err)
		require.Equal(t, messages.BreakerClosed, state)
	})
}
