//go:build e2e

package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/crewlatch/crewlatch/bench/rig"
	m "github.com/crewlatch/crewlatch/messages"
)

// cappedSession starts a session, and with it a hub, under memoryCap.
func cappedSession(t *testing.T, w *rig.World) *rig.Session {
	s := value[*rig.Session](t)(w.Start(capped(w.Command("serve", "--agent", "a"))))
	require.NoError(t, s.Initialize("test"))
	call[m.History](t, s, "loop_history", `{"name":"any"}`)
	return s
}

// refusesPast fails unless a call is refused with its limit named, and the same hub goes on.
func refusesPast(t *testing.T, w *rig.World, s *rig.Session, hub, limit int, tool, args string) {
	_, err := rig.Call[m.RawJSON](s, tool, args)
	assert.ErrorContains(t, err, fmt.Sprint(limit))
	call[m.Remembered](t, s, "remember", `{"content":"still here"}`)
	assert.Equal(t, hub, w.HubPID())
}

func TestTheLimitsOnCountsHoldUnderAMemoryCap(t *testing.T) {
	for name, c := range map[string]struct {
		tool, args string
		limit      int
	}{
		"locks":    {"mesh_lock", `{"action":"acquire","file_path":"/p/%d"}`, m.MaxLocks},
		"state":    {"mesh_state", `{"action":"set","key":"k%d","value":"` + strings.Repeat("x", 1000) + `"}`, m.MaxStateKeys},
		"mail":     {"mesh_send", `{"to":"a","message":"%d ` + strings.Repeat("x", m.MaxMessageBytes-10) + `"}`, m.MaxMailbox},
		"entities": {"entity_declare", `{"name":"e%d","fields":[{"name":"text","type":"string"}]}`, m.MaxEntities},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			s := cappedSession(t, w)
			hub := w.HubPID()
			var calls errgroup.Group
			calls.SetLimit(32)
			for i := range c.limit {
				calls.Go(func() error {
					_, err := rig.Call[m.RawJSON](s, c.tool, fmt.Sprintf(c.args, i))
					return err
				})
			}
			require.NoError(t, calls.Wait())
			refusesPast(t, w, s, hub, c.limit, c.tool, fmt.Sprintf(c.args, c.limit))
		})
	}
	t.Run("tasks", func(t *testing.T) {
		w := newWorld(t)
		s := cappedSession(t, w)
		hub := w.HubPID()
		for first := 0; first < m.MaxTasks; first += m.MaxImportTasks {
			var plan strings.Builder
			for i := range m.MaxImportTasks {
				fmt.Fprintf(&plan, "- [ ] Look into matter %d\n", first+i)
			}
			load := capped(w.Command("task", "import", "-"))
			load.Stdin = strings.NewReader(plan.String())
			output, err := load.CombinedOutput()
			require.NoError(t, err, "after %d tasks: %s", first, output)
		}
		refusesPast(t, w, s, hub, m.MaxTasks, "task_add", `{"title":"One more"}`)
	})
}
