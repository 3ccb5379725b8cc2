package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func bindTo(t *testing.T, w *rig.World, coordinator string, flags ...string) (bound messages.RepresentativeBound) {
	t.Helper()
	out := cli(t, w, 0, append([]string{"representative", "bind", "--json", "--coordinator", coordinator}, flags...)...)
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &bound))
	return bound
}

func represent(t *testing.T, w *rig.World) *rig.Session {
	t.Helper()
	s, err := w.Start(w.Command("representative", "serve"))
	require.NoError(t, err)
	require.NoError(t, s.Initialize("assistant"))
	require.NoError(t, rig.Eventually(func() bool { return bindingStatus(t, s).Connected }))
	return s
}

func bindingStatus(t *testing.T, s *rig.Session) messages.RepresentativeStatus {
	t.Helper()
	return call[messages.RepresentativeStatus](t, s, "representative_status", nil)
}

func readReplies(t *testing.T, s *rig.Session) messages.ReplyPage {
	t.Helper()
	return call[messages.ReplyPage](t, s, "representative_read", nil)
}

func question(id, text string) messages.RepresentativeSend {
	return messages.RepresentativeSend{Kind: "question", Authorization: "user_authorized", Message: text, RequestID: id}
}

func TestRepresentativeHasFiveToolsAndAStamp(t *testing.T) {
	w := newWorld(t)
	lead := serve(t, w, "lead")
	require.NoError(t, os.WriteFile(filepath.Join(w.Dir, "crewlatch.toml"), []byte("broken ="), 0o600))
	r := represent(t, w)
	require.Equal(t, messages.NotBound, bindingStatus(t, r).Problem.Code)
	_ = fails(t, r, "representative_read", nil, messages.NotBound)
	require.NoError(t, os.Remove(filepath.Join(w.Dir, "crewlatch.toml")))
	cli(t, w, 1, "representative", "bind", "--coordinator", "nobody")
	cli(t, w, 1, "representative", "bind", "--coordinator", "representative")
	b := bindTo(t, w, "lead")
	parts := messages.MustJSON([]any{b.HubOrigin, b.TrustIdentity, b.Project, b.Representative, b.Coordinator, b.BoundAt})
	require.Equal(t, fmt.Sprintf("%x", sha256.Sum256(parts)), b.BindingFingerprint)
	require.NotContains(t, string(parts), "/")
	require.Equal(t, messages.PeerOnline, peerNamed(t, lead, "representative").Status)

	raw, err := r.Request("tools/list", struct{}{}).Wait()
	require.NoError(t, err)
	var list struct{ Tools []struct{ Name string } }
	require.NoError(t, json.Unmarshal(raw, &list))
	require.Equal(t, "[{representative_status} {representative_send} {representative_read} {representative_deliver} {representative_ack}]", fmt.Sprint(list.Tools))
	require.NotContains(t, string(raw), "idempotency_key")
	for tool, args := range map[string]string{
		"mesh_send": `{"to":"lead","message":"m"}`, "representative_read": `{"limit":0}`,
		"representative_send": `{"kind":"request","authorization":"model_advice","message":"m","to":"other"}`,
	} {
		_ = fails(t, r, tool, args, messages.InvalidInput)
	}
	_ = fails(t, r, "representative_send", `{"kind":"decision","authorization":"model_advice","message":"m"}`, messages.DecisionRequiresUserAuthorization)
	_ = fails(t, r, "representative_send", question("", strings.Repeat("x", 3001)), messages.TooLarge)
	require.Equal(t, messages.Unowned, bindingStatus(t, r).Ownership.State)

	sent := call[messages.Relayed](t, r, "representative_send", question("q1", "Ready?"))
	_ = fails(t, r, "representative_send", question("q1", "Other"), messages.RequestIDConflict)
	_ = fails(t, lead, "mesh_send", `{"to":"lead","message":"m","relay":{"kind":"decision"}}`, messages.InvalidInput)
	inbox := readMail(t, lead, "")
	require.Equal(t, sent.EntryID, inbox.Messages[0].ID)
	stamp := inbox.Messages[0].Relay
	require.Equal(t, &messages.Relay{Kind: "question", Authorization: "user_authorized", RequestID: "q1", Note: stamp.Note}, stamp)
	require.Contains(t, stamp.Note, "claim")

	reply := call[messages.Sent](t, lead, "mesh_send", messages.Send{To: "representative", Message: "Yes", ReplyTo: sent.EntryID})
	ack := messages.RepresentativeAck{EntryID: reply.ID}
	_ = fails(t, r, "representative_ack", ack, messages.UnknownEntry)
	require.Equal(t, new("q1"), readReplies(t, r).Replies[0].InReplyTo)
	require.False(t, call[messages.ReplyAcked](t, r, "representative_ack", ack).Duplicate)
	require.True(t, call[messages.ReplyAcked](t, r, "representative_ack", ack).Duplicate)
	told := readMail(t, lead, inbox.AckThrough).Messages
	require.Len(t, told, 1)
	require.Equal(t, &reply.ID, told[0].ReplyTo)
	require.Len(t, readReplies(t, r).Replies, 1)
}

func TestRepresentativeKilledBeforeDeliver(t *testing.T) {
	w := newWorld(t)
	lead := serve(t, w, "lead")
	bindTo(t, w, "lead")
	first, second := represent(t, w), represent(t, w)
	one := sendMail(t, lead, "representative", "one")
	sendMail(t, lead, "representative", "two")
	page := readReplies(t, first)
	require.Len(t, page.Replies, 2)
	require.Contains(t, fails(t, second, "representative_read", nil, messages.OwnershipRequired).Message, fmt.Sprint("process ", first.Cmd.Process.Pid))
	killHub(t, w)
	_ = fails(t, second, "representative_read", nil, messages.OwnershipRequired)

	first.Kill()
	require.NoError(t, rig.Eventually(func() bool { return bindingStatus(t, second).Ownership.State == messages.Unowned }))
	require.Equal(t, page, readReplies(t, second))
	require.True(t, call[messages.RepliesDelivered](t, second, "representative_deliver", messages.RepresentativeDeliver{Through: one.ID}).Advanced)
	killHub(t, w)
	require.Equal(t, page.Replies[1:], readReplies(t, second).Replies)
}

func TestRebindUnderARunningRepresentative(t *testing.T) {
	w := newWorld(t)
	lead := serve(t, w, "lead")
	serve(t, w, "other")
	bound := bindTo(t, w, "lead")
	require.Equal(t, messages.BindingUnchanged, bindTo(t, w, "lead").Outcome)
	require.Contains(t, cli(t, w, 1, "representative", "bind", "--coordinator", "other").Stderr, "binding_conflict")
	old := represent(t, w)
	lines, wait := followLines(t, w, "representative", "listen")
	heard := func() messages.Sent {
		sent := sendMail(t, lead, "representative", "private")
		require.True(t, lines.Scan())
		require.Contains(t, lines.Text(), fmt.Sprintf(`"entry_id":%d,`, sent.ID))
		require.NotContains(t, lines.Text(), "private")
		return sent
	}
	one := heard()
	killHub(t, w)
	two := heard()
	call[messages.Relayed](t, old, "representative_send", question("q1", "Ready?"))
	readReplies(t, old)
	call[messages.RepliesDelivered](t, old, "representative_deliver", messages.RepresentativeDeliver{Through: one.ID})

	rebound := bindTo(t, w, "lead", "--rebind")
	require.True(t, lines.Scan())
	require.Contains(t, lines.Text(), "binding_mismatch")
	require.EqualError(t, wait(), "exit status 1")
	_ = fails(t, old, "representative_send", question("q2", "Late"), messages.BindingMismatch)
	_ = fails(t, old, "representative_deliver", messages.RepresentativeDeliver{Through: two.ID}, messages.BindingMismatch)
	status := bindingStatus(t, old)
	require.Equal(t, []string{bound.BindingFingerprint, rebound.BindingFingerprint}, []string{status.PinnedBindingFingerprint, status.BindingFingerprint})
	require.Equal(t, messages.BindingMismatch, status.Problem.Code)

	same := represent(t, w)
	require.Equal(t, two.ID, readReplies(t, same).Replies[0].EntryID)
	require.True(t, call[messages.Relayed](t, same, "representative_send", question("q1", "Ready?")).Duplicate)
	require.Equal(t, []string{"Ready?"}, mailTexts(readMail(t, lead, "")))

	bindTo(t, w, "other", "--rebind")
	changed := represent(t, w)
	page := readReplies(t, changed)
	require.Equal(t, messages.ReplyPage{Replies: []messages.Reply{}, IgnoredEntries: 1, BindingFingerprint: page.BindingFingerprint}, page)
	require.False(t, call[messages.Relayed](t, changed, "representative_send", question("q1", "Ready?")).Duplicate)
	cli(t, w, 0, "representative", "unbind")
	_ = fails(t, changed, "representative_read", nil, messages.BindingMismatch)
}

func TestRepresentativeNoticesAnotherHub(t *testing.T) {
	w := newWorld(t)
	cli(t, w, 0, "peers")
	first := bindTo(t, w, "cli")
	w.Env = []string{"CREWLATCH_AUTOSTART=0"}
	r := represent(t, w)
	readReplies(t, r)
	cli(t, w, 0, "hub", "stop")
	status := bindingStatus(t, r)
	require.False(t, status.Connected)
	require.Equal(t, messages.HubUnreachable, status.Problem.Code)

	require.NoError(t, os.RemoveAll(w.Home))
	w.Env = nil
	require.NotEqual(t, first.TrustIdentity, bindTo(t, w, "cli").TrustIdentity)
	_ = fails(t, r, "representative_read", nil, messages.BindingMismatch)
}

func TestPausedRepresentativeChangesNothing(t *testing.T) {
	w := newWorld(t)
	lead := serve(t, w, "lead")
	bindTo(t, w, "lead", "--takeover-after", "1s")
	paused, successor := represent(t, w), represent(t, w)
	reply := sendMail(t, lead, "representative", "reply")
	readReplies(t, paused)
	require.NoError(t, rig.Freeze(paused.Cmd.Process.Pid))
	require.NoError(t, rig.Eventually(func() bool { return bindingStatus(t, successor).Ownership.State == messages.Unowned }))
	late := paused.Begin("representative_deliver", messages.RepresentativeDeliver{Through: reply.ID}, rig.Meta{})
	page := readReplies(t, successor)

	require.NoError(t, paused.Cmd.Process.Signal(syscall.SIGCONT))
	_, err := rig.Result[messages.RepliesDelivered](late)
	require.Equal(t, messages.OwnershipRequired, messages.CodeOf(err))
	require.Equal(t, page, readReplies(t, successor))
}

// dropRelayAnswers has the processes that start next reach the world's hub
// through a proxy. While the flag is set, the proxy loses the answers to a representative's sends.
func dropRelayAnswers(t *testing.T, w *rig.World) *atomic.Bool {
	const socket = "hub.sock"
	hubSocket, front := filepath.Join(w.Home, socket), filepath.Join(w.Root, "front")
	require.NoError(t, os.Mkdir(front, 0o700))
	listener, err := net.Listen("unix", filepath.Join(front, socket))
	require.NoError(t, err)
	dropping := new(atomic.Bool)
	server := &http.Server{Handler: &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "hub" },
		Transport:     &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", hubSocket) }},
		FlushInterval: -1,
		ModifyResponse: func(r *http.Response) error {
			if dropping.Load() && strings.HasSuffix(r.Request.URL.Path, "/PostRelay") {
				return net.ErrClosed
			}
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}}
	go func() { _ = server.Serve(listener) }()
	w.Env = []string{"CREWLATCH_HOME=" + front, "CREWLATCH_AUTOSTART=0"}
	t.Cleanup(func() { _ = server.Close() })
	return dropping
}

func TestDroppedAnswerToARepresentativeSend(t *testing.T) {
	w := newWorld(t)
	lead := serve(t, w, "lead")
	bindTo(t, w, "lead")
	observer := represent(t, w)
	dropping := dropRelayAnswers(t, w)
	r := represent(t, w)
	w.Env = nil

	dropping.Store(true)
	lost := call[messages.Relayed](t, r, "representative_send", question("", "Ship it?"))
	require.Equal(t, messages.RelayAmbiguous, lost.Outcome)
	require.Equal(t, []string{lost.RequestID}, bindingStatus(t, r).UnresolvedRequests)
	require.Equal(t, []string{lost.RequestID}, bindingStatus(t, observer).UnresolvedRequests)
	dropping.Store(false)
	_ = fails(t, r, "representative_send", question(lost.RequestID, "Other"), messages.RequestIDConflict)

	retried := call[messages.Relayed](t, r, "representative_send", question(lost.RequestID, "Ship it?"))
	inbox := readMail(t, lead, "")
	require.Equal(t, 1, inbox.Count)
	require.Equal(t, messages.Relayed{Outcome: "sent", RequestID: lost.RequestID, EntryID: inbox.Messages[0].ID, Duplicate: true}, retried)
	require.Empty(t, bindingStatus(t, r).UnresolvedRequests)
}
