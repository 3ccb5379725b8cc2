package mesh_test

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

var (
	quietLog = slog.New(slog.DiscardHandler)
	system   = actors.NewSystem(quietLog)
)

func inFakeTime(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		// A late message to a stopped actor starts a timer of protoactor's, which must end inside the bubble.
		t.Cleanup(func() { time.Sleep(time.Minute) })
		test(t)
	})
}

// client puts requests straight to a hub, with none of a session's checks and heartbeats.
type client struct {
	t      *testing.T
	hub    *hub.Hub
	caller messages.Caller
	leave  func()
}

// open starts a hub, and returns a client that has no session.
func open(t *testing.T, dir string) client {
	h, err := hub.Open(hub.Options{Dir: dir, System: system, Log: quietLog})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, h.Close()) })
	return client{t: t, hub: h, caller: messages.Caller{Tenant: messages.LocalTenant, Agent: "operator"}}
}

func (c client) as(agent string) client {
	c.caller.Agent, c.caller.Session = agent, ""
	return c
}

func (c client) join(agent string) client {
	c.caller.Agent, c.caller.Session = agent, rand.Text()
	ctx, cancel := context.WithCancel(c.t.Context())
	c.leave = cancel
	events, restricted := make(chan messages.Event, 1), agent == messages.DefaultRepresentative
	go func() {
		_ = c.hub.Watch(ctx, messages.Join{Caller: c.caller, Beside: restricted, Restricted: restricted}, func(e messages.Event) {
			select {
			case events <- e:
			default:
			}
		})
	}()
	<-events
	return c
}

func try[R any](c client, request messages.Request[R]) (reply R, err error) {
	envelope := messages.Envelope{Caller: c.caller, RequestID: rand.Text()}
	if waiter, ok := request.(messages.Waiter); ok {
		envelope.Wait = waiter.MaxWait()
	}
	answer, err := c.hub.Ask(c.t.Context(), envelope, request)
	if err != nil {
		return reply, err
	}
	return messages.As[R](answer)
}

func ask[R any](c client, request messages.Request[R]) R {
	c.t.Helper()
	reply, err := try(c, request)
	require.NoError(c.t, err)
	return reply
}

func refused[R any](c client, request messages.Request[R], code messages.Code) {
	c.t.Helper()
	_, err := try(c, request)
	require.Equal(c.t, code, messages.CodeOf(err), "%T: %v", request, err)
}

func (c client) send(to, text string) messages.Sent {
	return ask(c, messages.PostMail{Send: messages.Send{To: to, Message: text}})
}

func TestTurnLocks(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		a := open(t, "").join("a")
		hook := a.as("a")
		acquire := func(c client, path, turn string) {
			ask(c, messages.AcquireLock{LockPath: messages.LockPath{Path: path}, Turn: turn})
		}
		held := func() (paths []string) {
			synctest.Wait()
			for _, l := range ask(hook, messages.ListLocks{}).Locks {
				paths = append(paths, l.FilePath)
			}
			return paths
		}
		acquire(a, "/dir", "")
		for _, path := range []string{"/dir", "/dir/under", "/idle", "/promoted", "/renewed"} {
			acquire(hook, path, "one")
		}
		acquire(a, "/promoted", "")
		time.Sleep(messages.TurnLockIdle / 2)
		acquire(hook, "/renewed", "one")
		acquire(hook, "/two", "two")
		time.Sleep(messages.TurnLockIdle / 2)
		require.Equal(t, []string{"/dir", "/promoted", "/renewed", "/two"}, held())
		ask(hook, messages.EndTurn{Turn: "one"})
		require.Equal(t, []string{"/dir", "/promoted", "/two"}, held())
		a.leave()
		require.Empty(t, held())
	})
}

func TestSendWaitsOnlyOnceForASilentRecipient(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		a := open(t, "").join("a")
		b := a.join("b")
		took := func() time.Duration {
			began := time.Now()
			a.send("b", "m")
			return time.Since(began)
		}
		require.Equal(t, []time.Duration{250 * time.Millisecond, 0}, []time.Duration{took(), took()})
		require.Equal(t, 2, ask(b, messages.ReadInbox{}).Count)
		b.leave()
		synctest.Wait()
		require.Zero(t, took())
	})
}

func TestNewMailIsShownOnceAndStays(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		a := open(t, "").join("a")
		hook, b := a.as("a"), a.join("b")
		news := make(chan messages.UnreadNews)
		go func() {
			reply, _ := try(hook, messages.AwaitUnread{Wait: time.Hour})
			news <- reply
		}()
		synctest.Wait()
		first := b.send("a", "first")
		require.Equal(t, messages.UnreadNews{Count: 1, Newest: first.ID, From: "b"}, <-news)
		for range messages.MaxNewMail {
			b.send("a", "later")
		}
		require.Equal(t, 1, ask(hook, messages.TakeNewMail{}).More)
		require.Len(t, ask(hook, messages.TakeNewMail{}).Messages, 1)
		require.Zero(t, ask(hook, messages.AwaitUnread{Wait: time.Second}).Count)
		require.Equal(t, messages.MaxNewMail+1, ask(a, messages.ReadInbox{}).Count)
	})
}
