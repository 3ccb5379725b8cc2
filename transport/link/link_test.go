package link

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
)

// bothLinks runs a test against each implementation, on a hub of its own.
func bothLinks(t *testing.T, test func(*testing.T, *hub.Hub, Link)) {
	open := func(t *testing.T) *hub.Hub {
		log := slog.New(slog.DiscardHandler)
		h, err := hub.Open(hub.Options{System: actors.NewSystem(log), Log: log, Version: "1.2.3"})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, h.Close()) })
		return h
	}
	t.Run("in process", func(t *testing.T) {
		h := open(t)
		test(t, h, InProcess{h, Local})
	})
	t.Run("http", func(t *testing.T) {
		h, mux := open(t), http.NewServeMux()
		Mount(mux, h)
		server := httptest.NewUnstartedServer(mux)
		server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
			return WithPeer(ctx, Peer{Tenant: messages.LocalTenant})
		}
		server.Start()
		t.Cleanup(server.Close)
		client := NewClient(func(context.Context) (net.Conn, error) { return net.Dial("tcp", server.Listener.Addr().String()) })
		t.Cleanup(client.Close)
		test(t, h, client)
	})
}

func askAs[R any](t *testing.T, l Link, envelope messages.Envelope, request messages.Request[R]) R {
	reply, err := l.Ask(t.Context(), envelope, request)
	assert.NoError(t, err)
	typed, err := messages.As[R](reply)
	assert.NoError(t, err)
	return typed
}

func TestAWriteHappensOncePerRequestID(t *testing.T) {
	bothLinks(t, func(t *testing.T, _ *hub.Hub, l Link) {
		var attempts sync.WaitGroup
		for range 20 {
			attempts.Go(func() {
				assert.EqualValues(t, 1, askAs(t, l, messages.Envelope{RequestID: "one"}, messages.Remember{Content: "<once> & only"}).ID)
			})
		}
		attempts.Wait()
		found := askAs(t, l, messages.Envelope{}, messages.Recall{Query: "once"})
		require.Equal(t, 1, found.Count)
		assert.Equal(t, "<once> & only", found.Results[0].Content)
	})
}

func TestFailuresKeepTheirCodes(t *testing.T) {
	bothLinks(t, func(t *testing.T, _ *hub.Hub, l Link) {
		code := func(ctx context.Context, envelope messages.Envelope, request messages.Message) messages.Code {
			_, err := l.Ask(ctx, envelope, request)
			return messages.CodeOf(err)
		}
		assert.Equal(t, messages.NotFound, code(t.Context(), messages.Envelope{RequestID: "a"}, messages.Forget{ID: 9}))
		assert.Equal(t, messages.InvalidInput, code(t.Context(), messages.Envelope{RequestID: "b"}, messages.Remember{}))
		assert.Equal(t, messages.InvalidInput, code(t.Context(), messages.Envelope{}, messages.Remember{Content: "no request id"}))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		assert.Equal(t, messages.Cancelled, code(ctx, messages.Envelope{Wait: time.Hour}, messages.ListEvents{After: new(uint64(1000))}))
	})
}

func TestWatchWelcomesAndEndsWithTheHub(t *testing.T) {
	bothLinks(t, func(t *testing.T, h *hub.Hub, l Link) {
		events, ended := make(chan messages.Event, 10), make(chan error)
		go func() {
			ended <- l.Watch(t.Context(), messages.Join{Caller: messages.Caller{Agent: "a", Session: "s"}}, func(e messages.Event) { events <- e })
		}()
		welcome, err := messages.As[messages.Welcome]((<-events).Body)
		require.NoError(t, err)
		assert.Equal(t, "a", welcome.Agent)
		assert.Equal(t, "1.2.3", welcome.HubVersion)
		assert.Equal(t, []string{"a"}, askAs(t, l, messages.Envelope{}, messages.ListSessions{}).Agents)
		require.NoError(t, h.Close())
		assert.True(t, messages.IsHubStopped(<-ended))
	})
}
