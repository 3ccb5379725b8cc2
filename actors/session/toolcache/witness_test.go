package toolcache

import (
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

func TestADivergenceThatAFetchIsAboutToReportCanBeAwaited(t *testing.T) {
	quiet, land := slog.New(slog.DiscardHandler), make(chan struct{})
	supervisor := actors.NewSupervisor(actors.NewSystem(quiet), "session", quiet, messages.ErrHubStopped)
	defer supervisor.Stop()
	c, err := Start(supervisor, Options{Changed: func() {}, Fetch: func(context.Context) ([]messages.ToolSpec, error) {
		<-land
		return nil, messages.Errorf(messages.WitnessDivergence, "rolled back")
	}})
	require.NoError(t, err)
	c.SourceChanged()
	assert.NoError(t, c.CheckWitness(t.Context()))
	go close(land)
	assert.Equal(t, messages.WitnessDivergence, messages.CodeOf(c.AwaitWitness(t.Context())))
	assert.NoError(t, c.AwaitWitness(t.Context()), "it is told once")
}
