package mesh_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	"github.com/crewlatch/crewlatch/messages"
)

type client = hubtest.Client

func send(c client, to, text string) messages.Sent {
	return hubtest.Ask(c, messages.PostMail{Send: messages.Send{To: to, Message: text}})
}

func TestTurnLocks(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		a := hubtest.Open(t, "").Join("a")
		hook := a.As("a")
		acquire := func(c client, path, turn string) {
			hubtest.Ask(c, messages.AcquireLock{LockPath: messages.LockPath{Path: path}, Turn: turn})
		}
		held := func() (paths []string) {
			synctest.Wait()
			for _, l := range hubtest.Ask(hook, messages.ListLocks{}).Locks {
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
		hubtest.Ask(hook, messages.EndTurn{Turn: "one"})
		require.Equal(t, []string{"/dir", "/promoted", "/two"}, held())
		a.Leave()
		require.Empty(t, held())
	})
}

func TestSendWaitsOnlyOnceForASilentRecipient(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		a := hubtest.Open(t, "").Join("a")
		b := a.Join("b")
		took := func() time.Duration {
			began := time.Now()
			send(a, "b", "m")
			return time.Since(began)
		}
		require.Equal(t, []time.Duration{250 * time.Millisecond, 0}, []time.Duration{took(), took()})
		require.Equal(t, 2, hubtest.Ask(b, messages.ReadInbox{}).Count)
		b.Leave()
		synctest.Wait()
		require.Zero(t, took())
	})
}

func TestNewMailIsShownOnceAndStays(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		a := hubtest.Open(t, "").Join("a")
		hook, b := a.As("a"), a.Join("b")
		news := make(chan messages.UnreadNews)
		go func() {
			reply, _ := hubtest.Try(hook, messages.AwaitUnread{Wait: time.Hour})
			news <- reply
		}()
		synctest.Wait()
		first := send(b, "a", "first")
		require.Equal(t, messages.UnreadNews{Count: 1, Newest: first.ID, From: "b"}, <-news)
		for range messages.MaxNewMail {
			send(b, "a", "later")
		}
		require.Equal(t, 1, hubtest.Ask(hook, messages.TakeNewMail{}).More)
		require.Len(t, hubtest.Ask(hook, messages.TakeNewMail{}).Messages, 1)
		require.Zero(t, hubtest.Ask(hook, messages.AwaitUnread{Wait: time.Second}).Count)
		require.Equal(t, messages.MaxNewMail+1, hubtest.Ask(a, messages.ReadInbox{}).Count)
	})
}

func TestASessionThatTheHubDoesNotKnowIsToldToAskAgain(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		hub, lock := hubtest.Open(t, ""), messages.AcquireLock{LockPath: messages.LockPath{Path: "/a"}, Wait: time.Minute}
		gone := hub.Join("ann")
		hubtest.Ask(hub.Join("bob"), lock)
		time.AfterFunc(time.Second, gone.Leave)
		hubtest.Refused(gone, lock, messages.HubUnreachable) // While it waits.
		hubtest.Refused(gone, messages.AcquireLock{LockPath: messages.LockPath{Path: "/b"}}, messages.HubUnreachable)
		hubtest.Refused(gone, messages.ClaimTask{}, messages.HubUnreachable)
	})
}
