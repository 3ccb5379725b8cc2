package loop_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// machine is a session under a key, to which the hub's clock seems to be ahead of its own.
type machine struct {
	process
	ahead time.Duration
}

func (m machine) HubNow(context.Context) time.Time { return time.Now().Add(m.ahead) }

func (m machine) caller() messages.Caller {
	return messages.Caller{Tenant: "team", Key: m.id, Role: messages.RoleAgent, Agent: m.id, Session: m.id}
}

// join holds the session's stream until the test ends.
func (m machine) join(t *testing.T) {
	welcomed, ended := make(chan struct{}), make(chan error, 1)
	welcome := sync.OnceFunc(func() { close(welcomed) })
	go func() {
		ended <- m.hub.Watch(t.Context(), messages.Join{Caller: m.caller()}, func(messages.Event) { welcome() })
	}()
	select {
	case <-welcomed:
		t.Cleanup(func() { assert.Error(t, <-ended) })
	case err := <-ended:
		require.NoError(t, err)
	}
}

func (m machine) Ask(ctx context.Context, request messages.Message) (any, error) {
	if check, ok := request.(messages.CheckGate); ok && check.Since != "" {
		since, _ := check.Since.Time(time.Time{})
		check.Since = messages.Since(since.Add(-m.ahead).Format(time.RFC3339Nano))
		request = check
	}
	reply, err := m.hub.Ask(ctx, messages.Envelope{RequestID: rand.Text(), Caller: m.caller()}, request)
	switch r := reply.(type) {
	case messages.RunRecord:
		r.StartedAt = r.StartedAt.Add(m.ahead)
		return r, err
	case messages.StartedRun:
		r.Run.StartedAt = r.Run.StartedAt.Add(m.ahead)
		return r, err
	default:
		return reply, err
	}
}

func TestEachMachineHasItsOwnPinsAndGoesByTheHubsClock(t *testing.T) {
	dir, log, ctx := t.TempDir(), slog.New(slog.DiscardHandler), t.Context()
	system, home := actors.NewSystem(log), t.TempDir()
	h, err := hub.Open(hub.Options{System: system, Log: log})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, h.Close()) })
	_, err = h.Ask(ctx, messages.Envelope{RequestID: "team", Caller: messages.Caller{Tenant: messages.LocalTenant}}, messages.CreateTenant{Name: "team"})
	require.NoError(t, err)
	project := &settings.Project{GateSettings: settings.GateSettings{Gates: map[string]settings.Gate{"fails": {Command: "false", Protect: []string{"check"}}}}}
	for id, ahead := range map[string]time.Duration{"slow": time.Hour, "fast": -time.Hour} {
		m := machine{process{id, h, actors.NewSupervisor(system, id, log, messages.Errorf(messages.Cancelled, "closed"))}, ahead}
		m.join(t)
		sh, err := shell.New(m.supervisor, shell.Options{Dir: dir, Home: func() (string, error) { return home, nil }})
		require.NoError(t, err)
		gates := loop.NewGates(m, sh, dir, func() (*settings.Project, error) { return project, nil }, strings.Clone)
		t.Cleanup(func() { gates.Close(); sh.Close(); m.supervisor.Stop() })

		// Both machines have a work tree at this path, with other contents.
		require.NoError(t, os.WriteFile(filepath.Join(dir, "check"), []byte(id), 0o600))
		for range 2 { // The second resumes the run.
			run, err := gates.Start(ctx, messages.LoopRun{Name: "fix", Gate: "fails", MaxWallclockS: new(1800.0)}, func(string) {})
			require.NoError(t, err)
			require.Equal(t, messages.StatusRunning, run.Status, id)
			assert.Empty(t, run.Tampered, id)
			assert.InDelta(t, 1800, run.Left.WallclockS, 300, id)
		}

		_, err = m.Ask(ctx, messages.Remember{Content: id + " passed"})
		require.NoError(t, err)
		for since, passes := range map[messages.Since]bool{"30m": true, "now": false} {
			wait := messages.LoopRun{Name: "wait", GateQuery: id + " passed", GateAllowSelf: true, GateSince: since, MaxIterations: new(1)}
			run, err := loop.NewWatcher(m).Run(ctx, &wait, nil)
			require.NoError(t, err)
			assert.Equal(t, passes, run.Passed, "%s since %s", id, since)
		}
	}
}
