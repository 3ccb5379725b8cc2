// Package hubtest lets the tests of the hub's actors put requests straight to a hub, with none of a session's checks and retries.
package hubtest

import (
	"context"
	"crypto/rand"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
)

// Log discards everything, and System runs the actors of all tests.
var (
	Log    = slog.New(slog.DiscardHandler)
	System = actors.NewSystem(Log)
)

// InFakeTime is synctest.Test for a test that stops actors.
func InFakeTime(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		// A late message to a stopped actor starts a timer of protoactor's, which must end inside the bubble.
		t.Cleanup(func() { time.Sleep(time.Minute) })
		test(t)
	})
}

// Client is one caller of a hub.
type Client struct {
	T      *testing.T
	Hub    *hub.Hub
	Caller messages.Caller
	// Leave ends the session of a client that Join has returned.
	Leave func()
}

// Open starts a hub that ends with the test, and returns a client that has no session. An empty dir keeps the store in memory.
func Open(t *testing.T, dir string) Client {
	h, err := hub.Open(hub.Options{Dir: dir, System: System, Log: Log})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, h.Close()) })
	return Client{T: t, Hub: h, Caller: messages.Caller{Tenant: messages.LocalTenant, Agent: "operator"}}
}

// As returns a client that acts under a name without a session, as a hook does.
func (c Client) As(agent string) Client {
	c.Caller.Agent, c.Caller.Session = agent, ""
	return c
}

// Join returns a client whose session holds a name.
func (c Client) Join(agent string) Client {
	return c.join(agent, agent == messages.DefaultRepresentative)
}

// JoinBeside returns a client whose session acts as an agent without holding its name, as a command's does.
func (c Client) JoinBeside(agent string) Client { return c.join(agent, true) }

func (c Client) join(agent string, beside bool) Client {
	c.Caller.Agent, c.Caller.Session = agent, rand.Text()
	ctx, cancel := context.WithCancel(c.T.Context())
	c.Leave = cancel
	events, restricted := make(chan messages.Event, 1), agent == messages.DefaultRepresentative
	go func() {
		_ = c.Hub.Watch(ctx, messages.Join{Caller: c.Caller, Beside: beside, Restricted: restricted}, func(e messages.Event) {
			select {
			case events <- e:
			default:
			}
		})
	}()
	<-events
	return c
}

// Try puts a request.
func Try[R any](c Client, request messages.Request[R]) (reply R, err error) {
	envelope := messages.Envelope{Caller: c.Caller, RequestID: rand.Text()}
	if waiter, ok := request.(messages.Waiter); ok {
		envelope.Wait = waiter.MaxWait()
	}
	answer, err := c.Hub.Ask(c.T.Context(), envelope, request)
	if err != nil {
		return reply, err
	}
	return messages.As[R](answer)
}

// Ask puts a request that must succeed.
func Ask[R any](c Client, request messages.Request[R]) R {
	c.T.Helper()
	reply, err := Try(c, request)
	require.NoError(c.T, err)
	return reply
}

// Refused puts a request that must fail with a code.
func Refused[R any](c Client, request messages.Request[R], code messages.Code) {
	c.T.Helper()
	_, err := Try(c, request)
	require.Equal(c.T, code, messages.CodeOf(err), "%T: %v", request, err)
}
