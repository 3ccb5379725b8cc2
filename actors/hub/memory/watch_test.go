package memory

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

type (
	crash        struct{}
	countWatches struct{ messages.Local[int] }
)

func TestAWatchEndsWithItsPassItsTimeItsReplacementOrTheActor(t *testing.T) {
	log, ctx := slog.New(slog.DiscardHandler), t.Context()
	store, err := persistence.Open("", log)
	require.NoError(t, err)
	defer func() { assert.NoError(t, store.Close()) }()
	supervisor := actors.NewSupervisor(actors.NewSystem(log), "hub", log, messages.ErrHubStopped)
	defer supervisor.Stop()
	supervisor.StartStore(store)
	told := make(chan messages.Notify, 10)
	spec := Spec(actors.Env{Store: store, Announce: func(notice any) { told <- notice.(messages.Notify) }})
	spec.Routes = append(spec.Routes, actors.On(func(*memory, crash) { panic("crash") }),
		actors.Handle(func(m *memory, call actors.Call[int], _ countWatches) {
			call.Reply(len(m.tenants["t"].watches) + len(m.tenants["t"].filed))
		}))
	ref, err := supervisor.Start(spec)
	require.NoError(t, err)

	as := func(agent string) actors.Origin {
		return actors.Origin{Caller: messages.Caller{Tenant: "t", Agent: agent, Session: agent}}
	}
	watch := func(query string, lasting time.Duration) {
		_, err := actors.Ask(ctx, ref, as("waiter"), messages.CheckGate{Query: query, Watch: 7, For: lasting})
		require.NoError(t, err)
	}
	none := func() bool {
		n, err := actors.Ask(ctx, ref, actors.Origin{}, countWatches{})
		return err == nil && n == 0
	}

	watch("build passed", time.Hour)
	assert.False(t, none())
	watch("build passed", 0)
	assert.True(t, none())
	watch("build passed", time.Millisecond)
	assert.Eventually(t, none, time.Minute, time.Millisecond)

	watch("build passed", time.Hour)
	_, err = actors.Ask(ctx, ref, as("writer"), messages.Remember{Content: "build passed"})
	require.NoError(t, err)
	news := <-told
	assert.Equal(t, "waiter", news.Session)
	assert.EqualValues(t, 7, news.Event.Body.(messages.WatchNews).Passes[0].Watch)
	assert.Eventually(t, none, time.Minute, time.Millisecond)
	watch("build passed", time.Hour)
	assert.True(t, none(), "a gate that passes at once leaves no watch")

	watch("lint passed", time.Hour)
	ref.Tell(crash{})
	assert.Equal(t, messages.Notify{Tenant: "t", Event: messages.NewEvent(messages.WatchNews{Lost: true})}, <-told)
}
