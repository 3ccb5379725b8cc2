package loop_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// process is one of an agent's sessions, straight on a hub.
type process struct {
	id         string
	hub        *hub.Hub
	supervisor *actors.Supervisor
}

func (p process) ID() string                                    { return p.id }
func (p process) Agent() string                                 { return "coder" }
func (p process) Supervisor() *actors.Supervisor                { return p.supervisor }
func (p process) Subscribe(string, func(messages.Event)) func() { return func() {} }
func (p process) HubNow(context.Context) time.Time              { return time.Now() }

func (p process) Ask(ctx context.Context, request messages.Message) (any, error) {
	envelope := messages.Envelope{RequestID: rand.Text(), Caller: messages.Caller{Tenant: messages.LocalTenant, Agent: "coder", Session: p.id}}
	if waiter, ok := request.(messages.Waiter); ok {
		envelope.Wait = waiter.MaxWait()
	}
	return p.hub.Ask(ctx, envelope, request)
}

func TestASlowLapIsJoinedAndRunsOnce(t *testing.T) {
	dir, log := t.TempDir(), slog.New(slog.DiscardHandler)
	home, system := t.TempDir(), actors.NewSystem(log)
	h, err := hub.Open(hub.Options{System: system, Log: log})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, h.Close()) })
	project := &settings.Project{GateSettings: settings.GateSettings{Gates: map[string]settings.Gate{
		"slow": {Command: "until [ -e go ]; do printf x >>started-$$; sleep 0.01; done; rm go; printf x >>count; echo verdict; false"},
	}}}
	open := func(id string) *loop.Gates {
		p := process{id, h, actors.NewSupervisor(system, id, log, messages.Errorf(messages.Cancelled, "closed"))}
		sh, err := shell.New(p.supervisor, shell.Options{Dir: dir, Home: func() (string, error) { return home, nil }})
		require.NoError(t, err)
		gates := loop.NewGates(p, sh, dir, func() (*settings.Project, error) { return project, nil }, strings.Clone)
		gates.SetPatience(20 * time.Millisecond)
		t.Cleanup(func() { gates.Close(); sh.Close(); p.supervisor.Stop() })
		return gates
	}
	started := func(n int) {
		require.Eventually(t, func() bool {
			found, _ := filepath.Glob(filepath.Join(dir, "started-*"))
			return len(found) == n
		}, time.Minute, time.Millisecond)
	}
	session, hook, quiet := open("session"), open("hook"), func(string) {}

	first, err := session.Start(t.Context(), messages.LoopRun{Name: "fix", Gate: "slow"}, quiet)
	require.NoError(t, err)
	require.True(t, first.LapPending)
	started(1)
	lap := messages.LoopLap{RunID: first.RunID}
	hook.SetPatience(time.Second)
	joined, err := hook.Lap(t.Context(), lap, quiet)
	require.NoError(t, err)
	require.True(t, joined.LapPending)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	for _, gates := range []*loop.Gates{hook, session} {
		gates.SetPatience(time.Minute)
		r, err := gates.Lap(t.Context(), lap, quiet)
		require.NoError(t, err)
		require.Equal(t, []any{1, false, "verdict\n[the gate exited with 1]"}, []any{r.Laps, r.LapPending, r.GateOutput})
	}
	repeated, err := hook.Lap(t.Context(), messages.LoopLap{RunID: first.RunID, After: new(0)}, quiet)
	require.NoError(t, err)
	require.Equal(t, []any{1, false}, []any{repeated.Laps, repeated.LapPending})
	collected, err := session.Collect(t.Context(), first.RunID, first.Laps, quiet) // As a keyed call that was pending does when it is repeated.
	require.NoError(t, err)
	require.Equal(t, []any{1, "verdict\n[the gate exited with 1]"}, []any{collected.Laps, collected.GateOutput})
	count, _ := os.ReadFile(filepath.Join(dir, "count"))
	require.Equal(t, "x", string(count))

	ctx, giveUp := context.WithCancel(t.Context())
	ended := make(chan error)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "edit"), nil, 0o600))
	lap.After = new(0) // The tree has changed, so this is no repeat.
	go func() { _, err := session.Lap(ctx, lap, quiet); ended <- err }()
	started(2)
	giveUp()
	require.ErrorIs(t, <-ended, context.Canceled)
	still, err := hook.Open(t.Context())
	require.NoError(t, err)
	require.Equal(t, []any{messages.StatusRunning, 1, false}, []any{still.Runs[0].Status, still.Runs[0].Laps, still.Runs[0].LapPending})
}
