package apitest

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

func ExampleRepresentative() {
	ctx := context.Background()
	sys, err := crewlatch.Open(crewlatch.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer sys.Close()
	lead, _ := sys.NewSession(crewlatch.SessionOptions{Agent: "lead"})
	_, _ = lead.BindRepresentative(ctx, messages.BindRepresentative{Coordinator: "lead"})

	r, _ := sys.NewRepresentative(ctx, "")
	sent, _ := r.Send(ctx, messages.RepresentativeSend{Kind: "question", Authorization: "user_authorized", Message: "Is it green?", RequestID: "q1"})
	_, _ = lead.MeshSend(ctx, messages.Send{To: "representative", Message: "All tests pass.", ReplyTo: sent.EntryID})

	page, _ := r.Read(ctx, messages.RepresentativeRead{})
	fmt.Println(*page.Replies[0].InReplyTo+":", page.Replies[0].Message)
	// Only now that the person has seen it:
	delivered, _ := r.Deliver(ctx, messages.RepresentativeDeliver{Through: page.Replies[0].EntryID})
	fmt.Println(delivered.Advanced)
	// Output:
	// q1: All tests pass.
	// true
}

func boundPair(t *testing.T, sys *crewlatch.System) (*crewlatch.Session, *crewlatch.Representative) {
	lead := meshAgent(t, sys, crewlatch.SessionOptions{Agent: "lead"})
	_, err := lead.BindRepresentative(t.Context(), messages.BindRepresentative{Coordinator: "lead"})
	require.NoError(t, err)
	r, err := sys.NewRepresentative(t.Context(), "")
	require.NoError(t, err)
	return lead, r
}

func TestHeartbeatKeepsTheBinding(t *testing.T) {
	meshInFakeTime(t, func(t *testing.T, sys *crewlatch.System) {
		_, owner := boundPair(t, sys)
		other, err := sys.NewRepresentative(t.Context(), "")
		require.NoError(t, err)
		_, err = owner.Read(t.Context(), messages.RepresentativeRead{})
		require.NoError(t, err)
		for range 300 {
			time.Sleep(time.Second)
			require.Equal(t, messages.OwnedByOther, other.Status(t.Context()).Ownership.State)
		}
		owner.Close()
		_, err = other.Read(t.Context(), messages.RepresentativeRead{})
		require.NoError(t, err)
	})
}

// replyModel is every message that a representative was sent, and its checkpoint.
type replyModel struct {
	entries    []*modelEntry
	checkpoint uint64
	// seen counts the outcomes, to show that the run has reached each.
	seen map[string]int
}

type modelEntry struct {
	id                         uint64
	text                       string
	other, broadcast, returned bool
}

func servedBytes(page messages.ReplyPage) int {
	object, _ := tools.Result{Value: page}.JSON()
	return len(object)
}

func (m *replyModel) checkRead(t *testing.T, r *crewlatch.Representative, limit, maxBytes int, broadcasts bool) {
	read := func(maxBytes int) (messages.ReplyPage, error) {
		return r.Read(t.Context(), messages.RepresentativeRead{Limit: &limit, MaxBytes: &maxBytes, IncludeBroadcast: broadcasts})
	}
	page, err := read(maxBytes)
	if messages.CodeOf(err) == messages.ReadOversize {
		m.seen["refused"]++
		var needs messages.RepresentativeRead
		require.NoError(t, json.Unmarshal(messages.AsError(err).Details, &needs))
		require.Greater(t, *needs.MaxBytes, maxBytes)
		maxBytes = *needs.MaxBytes
		page, err = read(maxBytes)
		require.Equal(t, maxBytes, servedBytes(page))
		require.Greater(t, maxBytes, 16384-40, "all but the flags would have fitted")
	}
	require.NoError(t, err)
	due := slices.DeleteFunc(slices.Clone(m.entries), func(e *modelEntry) bool { return e.id <= m.checkpoint || e.other || e.broadcast && !broadcasts })
	n := len(page.Replies)
	require.LessOrEqual(t, n, min(limit, len(due)))
	require.Equal(t, n < len(due), page.HasMore)
	require.Equal(t, len(due) == 0, n == 0)
	require.Equal(t, m.checkpoint, page.Checkpoint)
	for i, reply := range page.Replies {
		require.Equal(t, []any{due[i].id, due[i].text, due[i].broadcast}, []any{reply.EntryID, reply.Message, reply.Addressed == "broadcast"})
		due[i].returned = true
	}
	ignored := 0
	for _, e := range m.entries {
		if e.other && e.id > m.checkpoint && (!page.HasMore || e.id < due[n-1].id) {
			ignored++
		}
	}
	require.Equal(t, ignored, page.IgnoredEntries)

	size := servedBytes(page)
	switch {
	case page.Oversize:
		m.seen["oversize"]++
		require.True(t, n == 1 && size > maxBytes && size <= 16384, "%d replies in %d bytes", n, size)
	case n < min(limit, len(due)):
		m.seen["cut by bytes"]++
		require.Greater(t, size+len(messages.MustJSON(due[n].text))+150, maxBytes, "the next reply had room")
		fallthrough
	default:
		require.LessOrEqual(t, size, maxBytes)
	}
}

func (m *replyModel) checkDeliver(t *testing.T, r *crewlatch.Representative, e *modelEntry) {
	got, err := r.Deliver(t.Context(), messages.RepresentativeDeliver{Through: e.id})
	if !e.returned {
		m.seen["unknown"]++
		require.Equal(t, messages.UnknownEntry, messages.CodeOf(err))
		return
	}
	require.NoError(t, err)
	m.seen[fmt.Sprint("advanced ", got.Advanced)]++
	require.Equal(t, messages.RepliesDelivered{Advanced: e.id > m.checkpoint, Checkpoint: max(e.id, m.checkpoint)}, got)
	m.checkpoint = got.Checkpoint
}

func TestReadAndDeliverAgainstAModel(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(8) {
		sys, err := crewlatch.Open(crewlatch.Options{})
		require.NoError(t, err)
		lead, r := boundPair(t, sys)
		senders := map[bool]*crewlatch.Session{false: lead, true: meshAgent(t, sys, crewlatch.SessionOptions{Agent: "other"})}
		m, random := &replyModel{seen: seen}, rand.New(rand.NewPCG(seed, 7))
		for range 300 {
			switch step := random.IntN(10); {
			case step < 3 || len(m.entries) == 0:
				piece := []string{"a", "\x01", `"`, "<", "\u2028", "😀", "\n"}[random.IntN(7)]
				e := &modelEntry{text: "x" + strings.Repeat(piece, random.IntN(4095/len(piece))), other: random.IntN(4) == 0, broadcast: random.IntN(4) == 0}
				sent, err := senders[e.other].MeshSend(t.Context(), messages.Send{To: map[bool]string{false: "representative", true: "broadcast"}[e.broadcast], Message: e.text})
				require.NoError(t, err)
				e.id, m.entries = sent.ID, append(m.entries, e)
			case step < 6:
				m.checkRead(t, r, 1+random.IntN(12), 4096+random.IntN(1+55904>>random.IntN(6)), random.IntN(2) == 0)
			default:
				next := len(slices.DeleteFunc(slices.Clone(m.entries), func(e *modelEntry) bool { return e.id > m.checkpoint }))
				m.checkDeliver(t, r, m.entries[min(max(next-3+random.IntN(9), 0), len(m.entries)-1)])
			}
		}
		require.NoError(t, sys.Close())
	}
	require.Len(t, seen, 6, seen)
}

func TestRepresentativeTakesAnIdempotencyKey(t *testing.T) {
	meshInFakeTime(t, func(t *testing.T, sys *crewlatch.System) {
		lead := meshAgent(t, sys, crewlatch.SessionOptions{Agent: "lead"})
		_, err := lead.BindRepresentative(t.Context(), messages.BindRepresentative{Coordinator: "lead"})
		require.NoError(t, err)
		r, err := sys.NewRepresentative(t.Context(), "")
		require.NoError(t, err)
		keyed := crewlatch.WithIdempotencyKey(t.Context(), "a key")
		for _, duplicate := range []bool{false, true} {
			sent, err := r.Send(keyed, messages.RepresentativeSend{Kind: "question", Authorization: "user_authorized", Message: "Ready?"})
			require.NoError(t, err)
			require.Equal(t, duplicate, sent.Duplicate)
		}
		_, err = r.Read(keyed, messages.RepresentativeRead{})
		require.NoError(t, err)
		inbox, err := lead.MeshInbox(t.Context(), messages.ReadInbox{})
		require.NoError(t, err)
		require.Equal(t, 1, inbox.Count)
	})
}
