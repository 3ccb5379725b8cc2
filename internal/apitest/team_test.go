package apitest

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// teamHub is a hub of this process that listens on loopback.
type teamHub struct {
	t    *testing.T
	home string
	// operator is on the hub's own machine.
	operator *crewlatch.System
	info     messages.TeamInfo
	stop     func()
}

func startTeamHub(t *testing.T, home string, opts crewlatch.TeamOptions, tenants ...string) *teamHub {
	opts.Listen = cmp.Or(opts.Listen, rig.FreeAddress())
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan struct{}), make(chan error, 1)
	go func() {
		ended <- crewlatch.RunHub(ctx, crewlatch.HubOptions{Home: home, Team: opts, Ready: func() { close(ready) }})
	}()
	select {
	case <-ready:
	case err := <-ended:
		require.FailNow(t, "the hub did not start", err)
	}
	h := &teamHub{t: t, home: home, stop: sync.OnceFunc(func() {
		cancel()
		assert.NoError(t, <-ended)
	})}
	t.Cleanup(h.stop)
	h.operator = connectTo(t, home)
	h.info = orPanic(h.operator.TeamInfo(t.Context()))
	for _, name := range tenants {
		orPanic(h.operator.CreateTenant(t.Context(), messages.CreateTenant{Name: name}))
	}
	return h
}

func connectTo(t *testing.T, home string) *crewlatch.System {
	sys := orPanic(crewlatch.Connect(crewlatch.ConnectOptions{Home: home}))
	t.Cleanup(func() { assert.NoError(t, sys.Close()) })
	return sys
}

func (h *teamHub) invite(tenant string, role messages.Role) string {
	return orPanic(h.operator.Invite(h.t.Context(), messages.Grant{Tenant: tenant, Role: role})).Text
}

// machine joins a new data directory.
func (h *teamHub) machine(tenant string, role messages.Role) *crewlatch.System {
	home := h.t.TempDir()
	orPanic(crewlatch.Join(h.t.Context(), home, h.invite(tenant, role), "laptop"))
	return connectTo(h.t, home)
}

func (h *teamHub) key(tenant string, role messages.Role) crewlatch.NewKey {
	return orPanic(h.operator.CreateKey(h.t.Context(), messages.Grant{Tenant: tenant, Role: role}))
}

// bearing adds a key to each request.
type bearing struct {
	key string
	*http.Transport
}

func (b bearing) RoundTrip(r *http.Request) (*http.Response, error) {
	if r = r.Clone(r.Context()); b.key != "" {
		r.Header.Set("Authorization", "Bearer "+b.key)
	}
	return b.Transport.RoundTrip(r)
}

// tlsConfig trusts the hub as another program would: by its CA.
func (h *teamHub) tlsConfig() *tls.Config {
	roots := x509.NewCertPool()
	require.True(h.t, roots.AppendCertsFromPEM([]byte(h.info.CA)))
	return &tls.Config{RootCAs: roots}
}

func (h *teamHub) client(key string) *http.Client {
	client := &http.Client{Transport: bearing{key, &http.Transport{TLSClientConfig: h.tlsConfig()}}}
	h.t.Cleanup(client.CloseIdleConnections)
	return client
}

type answer struct {
	status int
	header http.Header
	body   string
}

// request takes a method and a path, and headers as names and values.
func (h *teamHub) request(key, target, body string, headers ...string) answer {
	method, path, _ := strings.Cut(target, " ")
	r := orPanic(http.NewRequestWithContext(h.t.Context(), method, "https://"+h.info.Address+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := h.client(key).Do(r)
	require.NoError(h.t, err)
	defer response.Body.Close()
	return answer{response.StatusCode, response.Header, string(orPanic(io.ReadAll(response.Body)))}
}

func joinedAgent(t *testing.T, sys *crewlatch.System, name, dir string) *crewlatch.Session {
	s := agentIn(t, sys, name, dir)
	require.NoError(t, s.Join(t.Context()))
	return s
}

func failsWith(t *testing.T, code messages.Code, text string, err error) messages.Error {
	t.Helper()
	require.Equal(t, code, messages.CodeOf(err), "%v", err)
	require.ErrorContains(t, err, text)
	return *messages.AsError(err)
}

func errorOf[T any](_ T, err error) error { return err }

func cloneOf(t *testing.T, remote string) string {
	dir := t.TempDir()
	for _, args := range [][]string{{"init", "-q"}, {"remote", "add", "origin", remote}} {
		require.NoError(t, exec.Command("git", append([]string{"-C", dir}, args...)...).Run())
	}
	return dir
}

func TestMachinesShareMailAndMemoryAndKeepTheirLocksAndNames(t *testing.T) {
	h, ctx := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), t.Context()
	one, two := h.machine("acme", ""), h.machine("acme", "")
	dir, otherDir := cloneOf(t, "git@example.test:Acme/shop.git"), cloneOf(t, "https://token@example.test/acme/shop")
	a, b := joinedAgent(t, one, "a", dir), joinedAgent(t, two, "b", otherDir)

	ended := make(chan messages.LoopResult, 1)
	go func() { ended <- orPanic(a.LoopRun(ctx, messages.LoopRun{Name: "ship", GateQuery: "build passed"})) }()
	orPanic(b.Remember(ctx, messages.Remember{Content: "The build passed"}))
	assert.Equal(t, messages.StatusDone, (<-ended).Status, "two clones of one remote are one project")
	orPanic(b.MeshSend(ctx, messages.Send{To: "project:" + otherDir, Message: "hello"}))
	assert.Equal(t, "b", orPanic(a.MeshInbox(ctx, messages.ReadInbox{})).Messages[0].FromPeer)

	lock := messages.Lock{FilePath: "/src/main.go", Action: messages.LockAcquire}
	orPanic(a.MeshLock(ctx, lock))
	orPanic(b.MeshLock(ctx, lock))
	near := joinedAgent(t, one, "near", dir)
	failsWith(t, messages.Locked, "a holds", errorOf(near.MeshLock(ctx, lock)))
	a.Close()
	assert.Equal(t, "near", orPanic(near.MeshLock(ctx, lock)).By, "an orderly end has no grace")

	// a is offline, and its name and its unacknowledged mail stay its key's.
	impostor := joinedAgent(t, two, "a", otherDir)
	assert.Equal(t, "a-2", impostor.Agent())
	assert.Empty(t, orPanic(impostor.MeshInbox(ctx, messages.ReadInbox{})).Messages)
	assert.Equal(t, "near-2", orPanic(two.Hook(ctx, messages.Hook{Kind: messages.HookTool, Origin: messages.HookOrigin{Agent: "near"}})).Agent)
	assert.Equal(t, "near", orPanic(one.Hook(ctx, messages.Hook{Kind: messages.HookTool, Origin: messages.HookOrigin{Agent: "near"}})).Agent)
	failsWith(t, messages.Denied, "another key", errorOf(b.BindRepresentative(ctx, messages.BindRepresentative{Coordinator: "near"})))
	failsWith(t, messages.Denied, "another key", errorOf(b.BindRepresentative(ctx, messages.BindRepresentative{Name: "a", Coordinator: "b"})))

	// Revoking cuts a call that waits, and frees the names for agents, not for readers.
	waiter, waiting := joinedAgent(t, one, "waiter", dir), make(chan error, 1)
	lock.WaitS = 100
	go func() { waiting <- errorOf(waiter.MeshLock(ctx, lock)) }()
	require.NoError(t, rig.Eventually(func() bool { return len(orPanic(near.Locks(ctx)).Waiting) == 1 }))
	orPanic(h.operator.RevokeKey(ctx, one.Member().KeyID))
	failsWith(t, messages.Denied, "revoked", <-waiting)
	failsWith(t, messages.Denied, "revoked", errorOf(near.MeshPeers(ctx, messages.ListPeers{})))
	assert.Equal(t, []string{"a-2", "b"}, orPanic(two.Status(ctx)).Agents)
	assert.Equal(t, "a-3", joinedAgent(t, h.machine("acme", messages.RoleReader), "a", dir).Agent())
	heir := joinedAgent(t, h.machine("acme", ""), "a", dir)
	assert.Equal(t, "hello", orPanic(heir.MeshInbox(ctx, messages.ReadInbox{})).Messages[0].Content)
}

func TestARepresentativeWorksFromAMachineOfItsOwn(t *testing.T) {
	h, ctx := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), t.Context()
	lead, phone := joinedAgent(t, h.machine("acme", ""), "lead", t.TempDir()), h.machine("acme", messages.RoleRepresentative)
	bound := orPanic(lead.BindRepresentative(ctx, messages.BindRepresentative{Coordinator: "lead"}))
	assert.Equal(t, "https://"+h.info.Address, bound.HubOrigin)
	send := messages.RepresentativeSend{Kind: "question", Authorization: "model_advice", Message: "ready?"}
	orPanic(orPanic(phone.NewRepresentative(ctx, "")).Send(ctx, send))
	assert.Equal(t, "representative", orPanic(lead.MeshInbox(ctx, messages.ReadInbox{})).Messages[0].FromPeer)
	failsWith(t, messages.Denied, "representative serve", agentIn(t, phone, "sly", t.TempDir()).Join(ctx))

	other := h.machine("acme", messages.RoleRepresentative)
	failsWith(t, messages.Denied, "--rebind", errorOf(orPanic(other.NewRepresentative(ctx, "")).Send(ctx, send)))
	orPanic(lead.BindRepresentative(ctx, messages.BindRepresentative{Coordinator: "lead", Rebind: true}))
	orPanic(orPanic(other.NewRepresentative(ctx, "")).Send(ctx, send))
}

func TestAnInvitationMakesOneKeyAndTheHubKeepsNoSecret(t *testing.T) {
	h, ctx, home := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), t.Context(), t.TempDir()
	invitation := h.invite("acme", "")

	// A wrong pin costs the invitation nothing: the secret has not been sent.
	forged := strings.Replace(invitation, h.info.Pin, strings.Repeat("0", 64), 1)
	assert.False(t, failsWith(t, messages.TrustChanged, "Nothing was sent", errorOf(crewlatch.Join(ctx, t.TempDir(), forged, ""))).Retryable)

	member := orPanic(crewlatch.Join(ctx, home, invitation, "laptop"))
	failsWith(t, messages.Denied, member.KeyID, errorOf(crewlatch.Join(ctx, t.TempDir(), invitation, "")))
	failsWith(t, messages.Denied, "leave", errorOf(crewlatch.Join(ctx, home, h.invite("acme", ""), "")))
	// This is what a machine has whose answer was lost.
	file := filepath.Join(home, "team.json")
	require.NoError(t, os.Rename(file, filepath.Join(home, "team-pending.json")))
	assert.Equal(t, member, orPanic(crewlatch.Join(ctx, home, invitation, "laptop")))
	assert.Len(t, orPanic(h.operator.Keys(ctx, "")).Keys, 1)
	assert.Equal(t, os.FileMode(0o600), orPanic(os.Stat(file)).Mode().Perm())

	var backup bytes.Buffer
	require.NoError(t, h.operator.Backup(ctx, &backup))
	_, key, _ := strings.Cut(string(orPanic(os.ReadFile(file))), `"clk_`)
	var stored []byte
	for lines := json.NewDecoder(orPanic(gzip.NewReader(&backup))); lines.More(); {
		var record struct{ K, V []byte }
		require.NoError(t, lines.Decode(&record))
		stored = append(append(stored, record.K...), record.V...)
	}
	assert.True(t, bytes.Contains(stored, []byte(messages.HashSecret("clk_"+key[:48]))))
	assert.False(t, bytes.Contains(stored, []byte(key[:48])) || bytes.Contains(stored, []byte(invitation[len(invitation)-48:])))

	assert.True(t, orPanic(crewlatch.Leave(ctx, home)).Revoked)
	assert.Equal(t, http.StatusUnauthorized, h.request("clk_"+key[:48], "GET /healthz", "").status)
	assert.Nil(t, connectTo(t, home).Member())
	require.NoError(t, os.WriteFile(file, []byte(`{"address":`), 0o600))
	failsWith(t, messages.Denied, "team.json", errorOf(crewlatch.Connect(crewlatch.ConnectOptions{Home: home})))
}

func TestNothingIsServedWithoutTLS13AndAKey(t *testing.T) {
	h := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme")
	invitation := h.invite("acme", "")
	for _, target := range []string{
		"GET /", "GET /healthz", "GET /metrics", "POST /mcp", "POST /link/v1/watch", "POST /link/v1/ask/DescribeHub",
		"GET /api/v1/retrieve/tools", "GET /operator/v1/dump/backup",
	} {
		for _, key := range []string{"", "clk_guess", invitation[len(invitation)-48:]} {
			assert.Equal(t, http.StatusUnauthorized, h.request(key, target, "{}").status, target)
		}
	}
	agent, scraper := h.key("acme", "").Secret, h.key("acme", messages.RoleMetrics).Secret
	assert.Equal(t, http.StatusNotFound, h.request(agent, "GET /operator/v1/dump/backup", "").status)
	assert.JSONEq(t, `{"ok":true}`, h.request(agent, "GET /healthz", "").body)
	assert.Equal(t, http.StatusForbidden, h.request(agent, "GET /metrics", "").status)
	assert.Equal(t, http.StatusForbidden, h.request(scraper, "POST /mcp", "{}").status)
	metrics := h.request(scraper, "GET /metrics", "").body
	for _, want := range []string{
		`crewlatch_calls_total{code="ok",operation="CreateKey"} 2`, `crewlatch_call_seconds_count{operation="CreateKey"} 2`, `crewlatch_refusals_total{code="denied"} 24`,
		`crewlatch_commit_batch_size_bucket{le="1"}`, `crewlatch_actor_queue_depth{actor="mesh"} 0`, `crewlatch_actor_restarts_total{actor="mesh"} 0`,
	} {
		assert.Contains(t, metrics, want)
	}

	old := h.tlsConfig()
	old.MaxVersion = tls.VersionTLS12
	require.ErrorContains(t, errorOf(tls.Dial("tcp", h.info.Address, old)), "protocol version")
	plain, err := h.client(agent).Get("http://" + h.info.Address + "/healthz")
	if err == nil {
		defer plain.Body.Close()
		assert.Equal(t, http.StatusBadRequest, plain.StatusCode)
	}
}

func TestLimitsRefuseOneKeyOrTenantAndNoOther(t *testing.T) {
	h, ctx, dir := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{RateLimit: 40}, "acme", "other"), t.Context(), t.TempDir()
	greedy, modest := joinedAgent(t, h.machine("acme", ""), "greedy", dir), joinedAgent(t, h.machine("other", ""), "modest", dir)
	refusals := make(chan error, 500)
	var flood sync.WaitGroup
	for range cap(refusals) {
		flood.Go(func() {
			if _, err := greedy.CacheStats(ctx); err != nil {
				refusals <- err
			}
		})
	}
	flood.Wait()
	require.NotEmpty(t, refusals)
	assert.Positive(t, failsWith(t, messages.Overloaded, "40 requests a second", <-refusals).RetryAfterS)
	orPanic(modest.CacheStats(ctx))

	full := joinedAgent(t, h.machine("acme", ""), "full", dir)
	orPanic(h.operator.SetQuota(ctx, messages.SetQuota{Tenant: "acme", QuotaBytes: 40_000}))
	big := messages.EntityPut{Entity: "bug", Records: []messages.Record{{"title": messages.MustJSON(strings.Repeat("x", 60_000))}}}
	orPanic(full.EntityDeclare(ctx, declareBugs))
	orPanic(full.EntityPut(ctx, big))
	var err error
	small := messages.State{Action: messages.StateSet, Key: "small", Value: messages.RawJSON("1")}
	require.NoError(t, rig.Eventually(func() bool {
		_, err = full.MeshState(ctx, small)
		return messages.CodeOf(err) == messages.StorageFull
	}))
	assert.Positive(t, failsWith(t, messages.StorageFull, "quota is 39 KiB", err).RetryAfterS)
	orPanic(modest.MeshState(ctx, small))
	assert.Greater(t, orPanic(h.operator.Tenants(ctx)).Tenants[0].UsedBytes, int64(60_000))
	require.NoError(t, rig.Eventually(func() bool {
		return errorOf(full.EntityDrop(ctx, "bug")) == nil
	}), "a full tenant can delete")
	require.NoError(t, rig.Eventually(func() bool { return errorOf(full.MeshState(ctx, small)) == nil }))
}

func TestStalledClientsHoldUpNobody(t *testing.T) {
	h, ctx := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), t.Context()
	key := h.key("acme", "").Secret
	stall := func(request string) {
		conn := orPanic(tls.Dial("tcp", h.info.Address, h.tlsConfig()))
		t.Cleanup(func() { _ = conn.Close() })
		orPanic(io.WriteString(conn, request))
	}
	const join = `{"caller":{"agent":"deaf","session":"s"}}`
	header := " HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer " + key + "\r\nContent-Length: 41\r\n\r\n"
	for range 20 {
		stall("POST /link/v1/ask/Remem")
		stall("POST /link/v1/ask/Remember" + header + "{")
	}
	stall("POST /link/v1/watch" + header + join)
	sys := h.machine("acme", "")
	a, b := joinedAgent(t, sys, "a", t.TempDir()), joinedAgent(t, sys, "b", t.TempDir())
	require.NoError(t, rig.Eventually(func() bool { return len(orPanic(sys.Status(ctx)).Agents) == 3 }))
	bounded, cancel := context.WithTimeout(ctx, 20*time.Second) // Less than the hub waits for a stalled client.
	defer cancel()
	for range 50 {
		orPanic(a.MeshSend(bounded, messages.Send{To: "broadcast", Message: "still here"}))
	}
	assert.Len(t, orPanic(b.MeshInbox(bounded, messages.ReadInbox{Limit: 50})).Messages, 50)
}
