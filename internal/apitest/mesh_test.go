package apitest

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

func ExampleSession_MeshInbox() {
	ctx := context.Background()
	sys, err := crewlatch.Open(crewlatch.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer sys.Close()
	planner, _ := sys.NewSession(crewlatch.SessionOptions{Agent: "planner"})
	builder, _ := sys.NewSession(crewlatch.SessionOptions{Agent: "builder"})
	_ = builder.Join(ctx)

	_, _ = planner.MeshSend(ctx, messages.Send{To: "builder", Message: "Start on the parser"})
	inbox, _ := builder.MeshInbox(ctx, messages.ReadInbox{WaitS: 10})
	fmt.Println(inbox.Messages[0].FromPeer+":", inbox.Messages[0].Content)

	// The message comes again until its token is passed back.
	inbox, _ = builder.MeshInbox(ctx, messages.ReadInbox{AckThrough: inbox.AckThrough})
	fmt.Println(inbox.Count, "left")
	// Output:
	// planner: Start on the parser
	// 0 left
}

// meshInFakeTime runs a test on an embedded hub whose clock moves only when all are waiting.
func meshInFakeTime(t *testing.T, test func(*testing.T, *crewlatch.System)) {
	system := actors.NewSystem(slog.New(slog.DiscardHandler))
	synctest.Test(t, func(t *testing.T) {
		// A late message to a stopped actor starts a timer of protoactor's, which must end inside the bubble.
		defer time.Sleep(time.Minute)
		sys, err := crewlatch.Open(crewlatch.Options{ActorSystem: system})
		require.NoError(t, err)
		defer sys.Close()
		test(t, sys)
	})
}

func meshAgent(t *testing.T, sys *crewlatch.System, opts crewlatch.SessionOptions) *crewlatch.Session {
	t.Helper()
	s, err := sys.NewSession(opts)
	require.NoError(t, err)
	require.NoError(t, s.Join(t.Context()))
	return s
}

func TestFullMailboxEvictsNothing(t *testing.T) {
	sys, err := crewlatch.Open(crewlatch.Options{})
	require.NoError(t, err)
	defer sys.Close()
	ctx := t.Context()
	a, b := meshAgent(t, sys, crewlatch.SessionOptions{Agent: "a"}), meshAgent(t, sys, crewlatch.SessionOptions{Agent: "b"})
	meshAgent(t, sys, crewlatch.SessionOptions{Agent: "c"})
	for i := range messages.MaxMailbox {
		_, err := a.MeshSend(ctx, messages.Send{To: "b", Message: fmt.Sprint(i)})
		require.NoError(t, err)
	}
	one := messages.Send{To: "b", Message: "one more"}
	_, err = a.MeshSend(ctx, one)
	require.Equal(t, messages.MailboxFull, messages.CodeOf(err))
	shared, err := a.MeshSend(ctx, messages.Send{To: "broadcast", Message: "all"})
	require.NoError(t, err)
	require.Equal(t, []string{"b"}, shared.MailboxFull)
	require.Equal(t, 1, shared.Recipients)

	inbox, err := b.MeshInbox(ctx, messages.ReadInbox{})
	require.NoError(t, err)
	require.Equal(t, "0", inbox.Messages[0].Content)
	result, err := b.Call(ctx, "mesh_inbox", messages.ReadInbox{AckThrough: inbox.AckThrough})
	require.NoError(t, err)
	require.Contains(t, string(result), `"unread_mail":9960`)
	_, err = a.MeshSend(ctx, one)
	require.NoError(t, err)
}

func TestUnreadIsOnTheVeryNextResult(t *testing.T) {
	meshInFakeTime(t, func(t *testing.T, sys *crewlatch.System) {
		a, b := meshAgent(t, sys, crewlatch.SessionOptions{Agent: "a"}), meshAgent(t, sys, crewlatch.SessionOptions{Agent: "b"})
		began, ack := time.Now(), ""
		for range 40 {
			for n := 1; n <= 3; n++ {
				_, err := a.MeshSend(t.Context(), messages.Send{To: "b", Message: "m"})
				require.NoError(t, err)
				result, err := b.Call(t.Context(), "mesh_peers", nil)
				require.NoError(t, err)
				require.Contains(t, string(result), fmt.Sprintf(`"unread_mail":%d}`, n))
			}
			inbox, err := b.MeshInbox(t.Context(), messages.ReadInbox{AckThrough: ack})
			require.NoError(t, err)
			ack = inbox.AckThrough
		}
		require.Zero(t, time.Since(began), "a send has waited for a timer")
	})
}

func TestLockLeaseRunsOut(t *testing.T) {
	meshInFakeTime(t, func(t *testing.T, sys *crewlatch.System) {
		script, b := meshAgent(t, sys, crewlatch.SessionOptions{Agent: "ci", Beside: true}), meshAgent(t, sys, crewlatch.SessionOptions{Agent: "b"})
		acquire := messages.Lock{FilePath: "/f", Action: messages.LockAcquire, WaitS: 120}
		for range 2 {
			_, err := script.MeshLock(t.Context(), acquire)
			require.NoError(t, err)
			time.Sleep(messages.LockLease - time.Minute)
		}
		began := time.Now()
		_, err := b.MeshLock(t.Context(), acquire)
		require.NoError(t, err)
		require.Equal(t, time.Minute, time.Since(began))
	})
}

func TestARemovedNameLeavesNoMail(t *testing.T) {
	meshInFakeTime(t, func(t *testing.T, sys *crewlatch.System) {
		ctx, mail := t.Context(), messages.Send{To: "b", Message: "for the first b"}
		a, b := meshAgent(t, sys, crewlatch.SessionOptions{Agent: "a"}), meshAgent(t, sys, crewlatch.SessionOptions{Agent: "b"})
		orPanic(a.MeshSend(ctx, mail))
		_, err := a.RemovePeer(ctx, "b")
		require.ErrorContains(t, err, "has a session")
		b.Close()
		synctest.Wait()
		orPanic(a.RemovePeer(ctx, "b"))
		require.Equal(t, 1, orPanic(a.MeshPeers(ctx, messages.ListPeers{})).Count)
		_, err = a.MeshSend(ctx, mail)
		require.Equal(t, messages.NotFound, messages.CodeOf(err))
		require.Empty(t, orPanic(meshAgent(t, sys, crewlatch.SessionOptions{Agent: "b"}).MeshInbox(ctx, messages.ReadInbox{})).Messages)
	})
}
