package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func sendMail(t *testing.T, s *rig.Session, to, text string) messages.Sent {
	t.Helper()
	return call[messages.Sent](t, s, "mesh_send", messages.Send{To: to, Message: text})
}

func readMail(t *testing.T, s *rig.Session, ack string) messages.Inbox {
	t.Helper()
	return call[messages.Inbox](t, s, "mesh_inbox", messages.ReadInbox{AckThrough: ack})
}

func mailTexts(inbox messages.Inbox) []string {
	texts := []string{}
	for _, m := range inbox.Messages {
		texts = append(texts, m.Content)
	}
	return texts
}

// awaitUnread waits until a tool that has nothing to do with mail carries the count.
func awaitUnread(t *testing.T, s *rig.Session, want int) {
	t.Helper()
	require.NoError(t, rig.Eventually(func() bool {
		return call[struct {
			Unread int `json:"unread_mail"`
		}](t, s, "recall", `{"query":"anything"}`).Unread == want
	}))
}

func peerNamed(t *testing.T, s *rig.Session, name string) messages.Peer {
	t.Helper()
	peers := call[messages.PeerList](t, s, "mesh_peers", nil).Peers
	i := slices.IndexFunc(peers, func(p messages.Peer) bool { return p.PeerID == name })
	require.GreaterOrEqual(t, i, 0, "no peer %s", name)
	return peers[i]
}

func awaitOffline(t *testing.T, s *rig.Session, name string) {
	t.Helper()
	require.NoError(t, rig.Eventually(func() bool { return peerNamed(t, s, name).Status == messages.PeerOffline }))
}

func TestMailComesAgainUntilAcknowledged(t *testing.T) {
	w := newWorld(t)
	a, b := serve(t, w, "alice"), serve(t, w, "bob")
	call[messages.SummarySet](t, b, "mesh_summary", `{"summary":"fixing the parser"}`)
	require.True(t, sendMail(t, a, "bob", "one").Online)
	awaitUnread(t, b, 1)
	first := readMail(t, b, "")
	require.Equal(t, "alice", first.Messages[0].FromPeer)
	awaitUnread(t, b, 0)

	b.Kill()
	awaitOffline(t, a, "bob")
	require.False(t, sendMail(t, a, "bob", "two").Online)
	killHub(t, w)
	b = serve(t, w, "bob")
	awaitUnread(t, b, 2)
	require.Equal(t, []string{"one", "two"}, mailTexts(readMail(t, b, "")))
	peer := peerNamed(t, a, "bob")
	require.Equal(t, []string{"online", "rig", "fixing the parser", w.Dir}, []string{peer.Status, peer.AgentType, peer.Summary, peer.ProjectPath})

	second := readMail(t, b, first.AckThrough)
	require.Equal(t, []string{"two"}, mailTexts(second))
	_, signature, _ := strings.Cut(first.AckThrough, "-")
	id := fmt.Sprint(second.Messages[0].ID)
	for _, wrong := range []string{id, id + "-" + signature, readMail(t, a, "").AckThrough} {
		_ = fails(t, b, "mesh_inbox", messages.ReadInbox{AckThrough: wrong}, messages.InvalidInput)
	}
	require.Empty(t, readMail(t, b, second.AckThrough).Messages)
	killHub(t, w)
	require.Empty(t, readMail(t, b, first.AckThrough).Messages)

	waiting := b.Begin("mesh_inbox", `{"wait_s":100}`, rig.Meta{})
	call[messages.Sent](t, a, "mesh_send", messages.Send{To: "bob", Message: "three", ReplyTo: first.Messages[0].ID})
	woken, err := rig.Result[messages.Inbox](waiting)
	require.NoError(t, err)
	require.Equal(t, &first.Messages[0].ID, woken.Messages[0].ReplyTo)
	require.Empty(t, call[messages.Inbox](t, a, "mesh_inbox", `{"wait_s":0.05}`).Messages)
}

func TestMailAddresses(t *testing.T) {
	w := newWorld(t)
	a := serve(t, w, "alice")
	w.Dir = filepath.Join(w.Root, "R&D #2")
	require.NoError(t, os.MkdirAll(filepath.Join(w.Dir, "src"), 0o700))
	b, c := serve(t, w, "bob"), serve(t, w, "carol")

	require.Equal(t, 2, sendMail(t, b, "broadcast", "all").Recipients)
	require.Equal(t, messages.TargetProject, sendMail(t, a, "project:"+w.Dir+"/src/new.go", "inside").TargetType)
	sendMail(t, b, "project:.", "own")
	require.Equal(t, []string{"all"}, mailTexts(readMail(t, a, "")))
	require.Equal(t, []string{"inside"}, mailTexts(readMail(t, b, "")))
	require.Equal(t, []string{"all", "inside", "own"}, mailTexts(readMail(t, c, "")))

	_ = fails(t, a, "mesh_send", messages.Send{To: "project:" + w.Dir + "x", Message: "m"}, messages.NotFound)
	sendMail(t, a, "bob", strings.Repeat("é", 2048))
	require.Contains(t, fails(t, a, "mesh_send", messages.Send{To: "bob", Message: strings.Repeat("é", 2048) + "x"}, messages.TooLarge).Message, "path")
	for range messages.BreakerFailures {
		require.Contains(t, fails(t, a, "mesh_send", messages.Send{To: "carl", Message: "m"}, messages.NotFound).Message, "names are carol")
	}
	status := call[messages.MeshStatus](t, a, "mesh_status", nil)
	require.Equal(t, messages.MeshStatus{BrokerUp: true, PeerCount: 3, UptimeS: status.UptimeS, MyPeerID: "alice", Breaker: "closed"}, status)
}

func TestHubKilledUnderEightSenders(t *testing.T) {
	const senders, each = 8, 120
	w := newWorld(t)
	reader := serve(t, w, "reader")
	var sessions []*rig.Session
	for i := range senders {
		sessions = append(sessions, serve(t, w, fmt.Sprint("s", i)))
	}
	hub := w.HubPID()
	var total atomic.Int64
	var sending sync.WaitGroup
	confirmed := make([][]string, senders)
	for i, s := range sessions {
		sending.Go(func() {
			for n := range each {
				text := fmt.Sprintf("%04d", n)
				if _, err := rig.Call[messages.Sent](s, "mesh_send", messages.Send{To: "reader", Message: text}); err == nil {
					confirmed[i] = append(confirmed[i], text)
				}
				if total.Add(1) == senders*each/3 {
					_ = syscall.Kill(hub, syscall.SIGKILL)
				}
			}
		})
	}
	sending.Wait()

	got := map[string][]string{}
	for inbox := readMail(t, reader, ""); inbox.Count > 0; inbox = readMail(t, reader, inbox.AckThrough) {
		for _, m := range inbox.Messages {
			got[m.FromPeer] = append(got[m.FromPeer], m.Content)
		}
	}
	require.NotEqual(t, hub, w.HubPID())
	for i := range senders {
		texts := got[fmt.Sprint("s", i)]
		require.NotEmpty(t, confirmed[i])
		require.Subset(t, texts, confirmed[i], "lost")
		require.True(t, slices.IsSorted(texts), "out of order")
		require.Len(t, slices.Compact(slices.Clone(texts)), len(texts), "doubled")
	}
}

func TestBreakerAroundAFrozenHub(t *testing.T) {
	w := newWorld(t)
	a := serve(t, w, "alice")
	hub := w.HubPID()
	require.NotZero(t, hub)
	require.NoError(t, rig.Freeze(hub))
	t.Cleanup(func() { _ = syscall.Kill(hub, syscall.SIGCONT) })
	mail := messages.Send{To: "alice", Message: "m"}
	var sends []*rig.Pending
	for range messages.BreakerFailures {
		sends = append(sends, a.Begin("mesh_send", mail, rig.Meta{}))
	}
	require.False(t, call[messages.MeshStatus](t, a, "mesh_status", nil).BrokerUp)
	for _, send := range sends {
		_, err := rig.Result[messages.Sent](send)
		require.Equal(t, messages.HubUnreachable, messages.CodeOf(err))
	}
	require.InDelta(t, 50, fails(t, a, "mesh_send", mail, messages.CircuitOpen).RetryAfterS, 10)

	require.NoError(t, syscall.Kill(hub, syscall.SIGCONT))
	breaker := func() string { return call[messages.MeshStatus](t, a, "mesh_status", nil).Breaker }
	require.NoError(t, rig.Eventually(func() bool { return breaker() == messages.BreakerHalfOpen }))
	sendMail(t, a, "alice", "probe")
	require.Equal(t, messages.BreakerClosed, breaker())
}

// followLines starts a command that prints until it is ended, and returns its lines.
func followLines(t *testing.T, w *rig.World, args ...string) (lines *bufio.Scanner, wait func() error) {
	t.Helper()
	cmd := w.Command(args...)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	wait = sync.OnceValue(cmd.Wait)
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = wait()
	})
	return bufio.NewScanner(stdout), wait
}

func TestMeshCommands(t *testing.T) {
	w := newWorld(t)
	a := serve(t, w, "alice")
	events, _ := followLines(t, w, "events", "--follow")
	require.True(t, events.Scan())
	require.Contains(t, events.Text(), "alice joined")
	require.Regexp(t, `alice +online`, cli(t, w, 0, "peers").Stdout)

	waiting, wait := followLines(t, w, "inbox", "--wait", "--ack", "--json")
	sendMail(t, a, "cli", "first")
	require.True(t, waiting.Scan())
	require.Contains(t, waiting.Text(), `"content":"first"`)
	require.NoError(t, wait())
	require.True(t, events.Scan())
	require.Contains(t, events.Text(), "alice sent cli")

	require.Zero(t, w.Run("\ufeffred \x1b[31m\r\n", "send", "alice", "-").Code)
	require.Contains(t, cli(t, w, 0, "inbox", "--agent", "alice").Stdout, "\n    red \\u001b[31m\n")
	awaitUnread(t, a, 1)
	require.Contains(t, cli(t, w, 0, "call", "--agent", "alice", "mesh_peers").Stdout, `"unread_mail":1`)
	require.Equal(t, "No mail.\n", cli(t, w, 0, "inbox").Stdout)
	cli(t, w, 1, "send", "nobody", "hello")

	var page messages.EventList
	require.NoError(t, json.Unmarshal([]byte(cli(t, w, 0, "events", "--json", "--after", "0", "--limit", "2").Stdout), &page))
	require.True(t, page.HasMore)
	rest := call[messages.EventList](t, a, "mesh_events", messages.ListEvents{After: &page.After})
	require.Len(t, rest.Events, 1)
	require.Equal(t, "cli", rest.Events[0].PeerID)
}
