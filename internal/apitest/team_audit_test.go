package apitest

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/retriever"
)

var (
	declareBugs = messages.EntityDeclare{Name: "bug", Fields: []messages.EntityField{{Name: "title", Type: messages.FieldString, Filterable: true, Searchable: true}}}
	searchBugs  = messages.EntityQuery{Entity: "bug", Query: "confidential"}
)

func TestTheAuditLogHasEveryKindOfEventAndNoValue(t *testing.T) {
	h, ctx, dir := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), t.Context(), t.TempDir()
	writeSettings(t, dir, "[gates.ok]\ncommand = \"true\"\nrequire_approval = true\n")
	sys := h.machine("acme", "")
	a := joinedAgent(t, sys, "a", dir)
	orPanic(a.EntityDeclare(ctx, declareBugs))
	orPanic(a.EntityPut(ctx, messages.EntityPut{Entity: "bug", Records: []messages.Record{{"title": messages.MustJSON("confidential")}}}))
	orPanic(a.EntityQuery(ctx, searchBugs))
	orPanic(a.EntityQuery(ctx, searchBugs))
	orPanic(a.EntityQuery(ctx, messages.EntityQuery{Entity: "bug", Query: "other"}))
	orPanic(a.BindRepresentative(ctx, messages.BindRepresentative{Coordinator: "a"}))
	orPanic(a.Settle(ctx, orPanic(a.LoopRun(ctx, messages.LoopRun{Name: "ship", Gate: "ok"})).RunID, true, ""))
	orPanic(h.operator.RevokeKey(ctx, h.key("acme", messages.RoleReader).ID))

	page := orPanic(sys.Audit(ctx, messages.ReadAudit{}))
	var actions []string
	for _, entry := range page.Entries {
		actions = append(actions, entry.Action)
	}
	assert.Equal(t, strings.Fields(`tenant.created key.invited key.joined entity.declared entity.changed entity.retrieved entity.retrieved entity.retrieved
		representative.bound loop.approved key.created key.revoked`), actions)
	assert.NotContains(t, string(messages.MustJSON(page)), "confidential")
	assert.Equal(t, page.Entries[5].Detail, page.Entries[6].Detail, "the same parameters have the same digest")
	assert.Equal(t, []string{sys.Member().KeyID, "a"}, []string{page.Entries[5].Key, page.Entries[5].Agent})
	assert.Equal(t, orPanic(h.operator.VerifyAudit(ctx, "acme")), orPanic(sys.VerifyAudit(ctx, "")))
	assert.EqualValues(t, len(actions), orPanic(sys.VerifyAudit(ctx, "")).Entries)
}

func TestTheWitnessHeaderIsCheckedAsTheContractSays(t *testing.T) {
	h := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme", "other")
	key := h.key("acme", messages.RoleReader).Secret
	const bootstrap, known = "X-Loopctl-STH-Bootstrap", "X-Loopctl-Last-Known-STH"
	check := func(status int, code string, headers ...string) (head string) {
		t.Helper()
		got := h.request(key, "GET /api/v1/retrieve/tools", "", headers...)
		assert.Equal(t, status, got.status)
		assert.Contains(t, got.body, code)
		return got.header.Get("X-Loopctl-Current-STH")
	}
	check(http.StatusPreconditionFailed, "witness_header_missing")
	first := check(http.StatusOK, "data", bootstrap, "true")
	assert.Regexp(t, `^2:[\w-]{22}$`, first)
	assert.Equal(t, first, check(http.StatusPreconditionFailed, "witness_bootstrap_already_consumed", bootstrap, "true"))
	check(http.StatusPreconditionFailed, "witness_header_malformed", known, "2:short")
	h.key("acme", "")
	next := check(http.StatusOK, "data", known, first)
	assert.Regexp(t, `^3:`, next)
	assert.Equal(t, next, check(http.StatusOK, "data", known, messages.ZeroHead))
	foreign := orPanic(h.operator.Audit(t.Context(), messages.ReadAudit{Tenant: "other"})).Head
	for _, head := range []string{"4" + next[1:], "2" + next[1:], "0" + next[1:], "99999999999999999999" + next[1:], foreign} {
		assert.Equal(t, next, check(http.StatusConflict, "witness_divergence", known, head), head)
	}

	// The client of outside servers speaks the same.
	client := orPanic(retriever.NewClient(retriever.ClientOptions{
		GeneratedOptions: messages.GeneratedOptions{URL: "https://" + h.info.Address, Key: key}, Transport: &http.Transport{TLSClientConfig: h.tlsConfig()},
	}))
	defer client.Close()
	assert.Empty(t, orPanic(client.Specs(t.Context())))
}

func TestARestoredHubIsTrustedAndFoundOut(t *testing.T) {
	h, ctx := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), t.Context()
	sys := h.machine("acme", "")
	a := joinedAgent(t, sys, "a", t.TempDir())
	orPanic(a.EntityDeclare(ctx, declareBugs))
	var backup bytes.Buffer
	require.NoError(t, h.operator.Backup(ctx, &backup))
	orPanic(a.EntityQuery(ctx, searchBugs))
	again := crewlatch.TeamOptions{Listen: h.info.Address}

	h.stop()
	h = startTeamHub(t, h.home, again)
	orPanic(a.EntityQuery(ctx, searchBugs)) // A restart, with its new leaf, is no divergence.

	h.stop()
	restored := t.TempDir()
	orPanic(crewlatch.Restore(ctx, restored, &backup))
	h = startTeamHub(t, restored, again)
	for range 5 { // The chain passes the client's position with other entries.
		h.key("acme", "")
	}
	failsWith(t, messages.WitnessDivergence, "rolled back", errorOf(a.EntityQuery(ctx, searchBugs)))
	failsWith(t, messages.WitnessDivergence, "delete", errorOf(sys.VerifyAudit(ctx, "")))

	h.stop()
	startTeamHub(t, t.TempDir(), again, "acme")
	for range messages.BreakerFailures + 1 {
		assert.False(t, failsWith(t, messages.TrustChanged, "another CA", errorOf(a.MeshSend(ctx, messages.Send{To: "a", Message: "hi"}))).Retryable)
	}
	assert.NoFileExists(t, filepath.Join(sys.Home(), "hub.lock"))
}

func TestAHubThatIsRestoredAtAnotherAddressIsFoundOut(t *testing.T) {
	h, ctx := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), t.Context()
	sys := h.machine("acme", "")
	var backup bytes.Buffer
	require.NoError(t, h.operator.Backup(ctx, &backup))
	orPanic(joinedAgent(t, sys, "a", t.TempDir()).EntityDeclare(ctx, declareBugs))

	restored, file := t.TempDir(), filepath.Join(sys.Home(), "team.json")
	orPanic(crewlatch.Restore(ctx, restored, &backup))
	moved := startTeamHub(t, restored, crewlatch.TeamOptions{})
	require.NoError(t, os.WriteFile(file, bytes.Replace(orPanic(os.ReadFile(file)), []byte(h.info.Address), []byte(moved.info.Address), 1), 0o600))
	sys = connectTo(t, sys.Home())
	failsWith(t, messages.WitnessDivergence, "rolled back", errorOf(sys.Audit(ctx, messages.ReadAudit{})))
	failsWith(t, messages.WitnessDivergence, "delete", errorOf(sys.VerifyAudit(ctx, "")))
}
