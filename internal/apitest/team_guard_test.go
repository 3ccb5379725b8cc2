package apitest

import (
	"context"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	m "github.com/crewlatch/crewlatch/messages"
)

// unjoined is the same key, asking without a session and under any name.
func (w walker) unjoined(agent string) *walker {
	w.caller.Agent, w.caller.Session = agent, ""
	return &w
}

func TestAGateWithoutASessionEndsNobodysRun(t *testing.T) {
	h := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme")
	p := plant(h, "acme")
	for role, code := range map[m.Role]m.Code{m.RoleReader: m.Denied, m.RoleAgent: m.HubUnreachable} {
		// Between its laps an agent's run has no session either.
		watch := m.CheckGate{Query: "lunch served", Watch: 1, For: time.Minute, RunID: p.gateRun, NextLap: 1}
		_, err := h.walker("acme", role, string(role)).unjoined("").Ask(t.Context(), watch)
		assert.Equal(t, code, m.CodeOf(err), role)
	}
	must(p.agent, m.Remember{Content: "lunch served"})
	assert.Equal(t, m.StatusRunning, must(p.agent, m.GetRun{RunID: p.gateRun}).Status)
}

func TestAKeyCannotWaitAtTheMailboxOfANameToCome(t *testing.T) {
	h := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme")
	early := h.walker("acme", m.RoleReader, "reader").unjoined("late")
	// The token shows whose mailbox was opened: it is signed for one name.
	token := must(early, m.ReadInbox{}).AckThrough
	late := h.walker("acme", m.RoleAgent, "late")
	failsWith(t, m.InvalidInput, "was not returned to late", errorOf(late.Ask(t.Context(), m.ReadInbox{AckThrough: token})))
}

func TestWhatACallerSaysOfItselfIsBounded(t *testing.T) {
	h, huge := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), strings.Repeat("x", 2<<20)
	w := h.walker("acme", m.RoleAgent, "a")
	for field, swell := range map[string]func(*m.Join){
		"project":        func(j *m.Join) { j.Caller.Project = huge },
		"project's path": func(j *m.Join) { j.ProjectPath = huge },
		"conversation":   func(j *m.Join) { j.Conversation = huge },
		"host":           func(j *m.Join) { j.Host = huge },
		"agent's type":   func(j *m.Join) { j.AgentType = huge },
	} {
		join := m.Join{Caller: m.Caller{Agent: "b", Session: field}}
		swell(&join)
		ctx, cancel := context.WithCancel(t.Context())
		err := w.link.Watch(ctx, join, func(m.Event) { cancel() })
		cancel()
		failsWith(t, m.TooLarge, "the "+field+" has", err)
	}
	w.caller.Project = huge
	failsWith(t, m.TooLarge, "the project has", errorOf(w.Ask(t.Context(), m.StartRun{Name: "ship", Bounds: bounds})))

	// A request that asks for no wait is not held for the envelope's.
	ctx, cancel := context.WithTimeout(t.Context(), m.AskTimeout)
	defer cancel()
	_, err := w.link.Ask(ctx, m.Envelope{Caller: m.Caller{Session: w.caller.Session}, Wait: 1000 * time.Hour}, m.ReadInbox{})
	require.NoError(t, err)
}

func TestAHookWhoseNameIsAnotherMachinesActsUnderItsOwnSuffix(t *testing.T) {
	h, ctx := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme"), t.Context()
	one, two := h.machine("acme", ""), h.machine("acme", "")
	joinedAgent(t, one, "dev", t.TempDir())
	edit := m.Hook{Kind: m.HookEdit, Origin: m.HookOrigin{Host: "claude", Conversation: "c", Agent: "dev"}, Paths: []string{"/src/a.go"}}
	assert.Equal(t, m.HookAnswer{Agent: "dev-2"}, orPanic(two.Hook(ctx, edit)))
	dir := orPanic(filepath.EvalSymlinks(t.TempDir()))
	dev := joinedAgent(t, two, "dev", dir)
	assert.Equal(t, dev.Agent(), orPanic(dev.MeshLock(ctx, m.Lock{FilePath: "/src/a.go"})).By)
	assert.Equal(t, m.HookAnswer{Agent: "dev-2", Connected: true, Root: dir}, orPanic(two.Hook(ctx, edit)))
}

func TestAMemberIsSentToTheHubsMachineForAnInvitation(t *testing.T) {
	h := startTeamHub(t, t.TempDir(), crewlatch.TeamOptions{}, "acme")
	failsWith(t, m.Denied, "the machine of the team hub, "+h.info.Address, errorOf(h.machine("acme", "").Invite(t.Context(), m.Grant{Tenant: "acme"})))
}
