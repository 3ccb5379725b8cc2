package apitest

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func openSystem(t *testing.T, opts crewlatch.Options) *crewlatch.System {
	sys, err := crewlatch.Open(opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, sys.Close()) })
	return sys
}

func agentIn(t *testing.T, sys *crewlatch.System, name, dir string, tools ...crewlatch.Tool) *crewlatch.Session {
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: name, Dir: dir, Tools: tools})
	require.NoError(t, err)
	return s
}

func TestTwoInstancesShareAnActorSystemAndLeakNothing(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	shared := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	registered := func() (n int) {
		for _, bucket := range shared.ProcessRegistry.LocalPIDs.LocalPIDs {
			n += bucket.Count()
		}
		return n
	}
	before, ctx, dir, store := registered(), t.Context(), t.TempDir(), t.TempDir()
	one, two := openSystem(t, crewlatch.Options{Dir: store, ActorSystem: shared}), openSystem(t, crewlatch.Options{ActorSystem: shared})
	a := agentIn(t, one, "a", dir)
	orPanic(a.Remember(ctx, messages.Remember{Content: "only in one"}))
	assert.Zero(t, orPanic(agentIn(t, two, "a", dir).Recall(ctx, messages.Recall{Query: "only"})).Count)

	// Closing cuts off a waiting loop and an MCP connection.
	lapped, ended := make(chan string, 10), make(chan error, 2)
	go func() {
		_, err := a.LoopRun(crewlatch.WithProgress(ctx, func(text string) { lapped <- text }), messages.LoopRun{Name: "open", GateQuery: "never said", PollIntervalS: new(60.0)})
		ended <- err
	}()
	in, client := io.Pipe()
	go func() { ended <- a.ServeMCP(ctx, crewlatch.LineTransport(in, io.Discard)) }()
	orPanic(client.Write([]byte("\n")))
	<-lapped
	require.NoError(t, one.Close())
	require.NoError(t, two.Close())
	assert.Contains(t, []messages.Code{"", messages.Cancelled}, messages.CodeOf(<-ended))
	assert.Contains(t, []messages.Code{"", messages.Cancelled}, messages.CodeOf(<-ended))
	assert.Equal(t, before, registered())
	_, err := a.Recall(ctx, messages.Recall{Query: "only"})
	assert.Error(t, err)

	again := openSystem(t, crewlatch.Options{Dir: store})
	a = agentIn(t, again, "a", dir)
	assert.Equal(t, 1, orPanic(a.Recall(ctx, messages.Recall{Query: "only"})).Count)
	assert.Equal(t, "a", a.Agent())
	assert.Eventually(t, func() bool {
		return orPanic(a.LoopHistory(ctx, messages.LoopHistory{Name: "open"})).Runs[0].Status == messages.StatusKilled
	}, time.Minute, time.Millisecond)
	require.NoError(t, again.Close())
}

func TestMemoryScopesFiltersAndPages(t *testing.T) {
	sys, ctx := openSystem(t, crewlatch.Options{}), t.Context()
	here, there := agentIn(t, sys, "here", t.TempDir()), agentIn(t, sys, "there", t.TempDir())
	local := orPanic(here.Remember(ctx, messages.Remember{Content: "deploy on fridays", Tags: []string{"ops", "rule"}})).ID
	global := orPanic(here.Remember(ctx, messages.Remember{Content: "deploy with care", Tags: []string{"ops"}, Scope: messages.ScopeGlobal})).ID
	ids := func(s *crewlatch.Session, req messages.Recall) (found []uint64) {
		for _, r := range orPanic(s.Recall(ctx, req)).Results {
			found = append(found, r.ID)
		}
		return found
	}
	assert.Equal(t, []uint64{global, local}, ids(here, messages.Recall{Query: "deploying", Since: "1h"}))
	assert.Equal(t, []uint64{global}, ids(there, messages.Recall{Query: "deploy"}))
	assert.Equal(t, []uint64{local}, ids(here, messages.Recall{Query: "deploy", Tags: []string{"rule", "ops"}}))
	assert.Equal(t, []uint64{local}, ids(here, messages.Recall{Query: "deploy", Offset: 1}))
	assert.Empty(t, ids(here, messages.Recall{Query: "deploy", Since: "2999-01-01"}))
	assert.True(t, orPanic(here.Recall(ctx, messages.Recall{Query: "on with the"})).NoConfidentMatch)
	assert.False(t, orPanic(here.Recall(ctx, messages.Recall{Query: "when do we deploy?"})).NoConfidentMatch)

	_, err := there.Forget(ctx, messages.Forget{ID: local})
	assert.Equal(t, messages.NotFound, messages.CodeOf(err))
	orPanic(here.Forget(ctx, messages.Forget{ID: local}))
	assert.Equal(t, []uint64{global}, ids(here, messages.Recall{Query: "deploy"}))

	large := strings.Repeat("big ", messages.MaxMemoryBytes/4)
	for _, content := range []string{strings.ToUpper(large), large} {
		orPanic(here.Remember(ctx, messages.Remember{Content: content}))
	}
	page := orPanic(here.Recall(ctx, messages.Recall{Query: "big"}))
	assert.True(t, page.Count == 1 && page.HasMore && page.Results[0].Content == large, "one whole memory, and more to come")
	_, err = here.Remember(ctx, messages.Remember{Content: large + "x"})
	assert.Equal(t, messages.TooLarge, messages.CodeOf(err))
}

func TestMemoryGateOptions(t *testing.T) {
	sys, ctx, dir := openSystem(t, crewlatch.Options{}), t.Context(), t.TempDir()
	a, b := agentIn(t, sys, "a", dir), agentIn(t, sys, "b", dir)
	orPanic(a.Remember(ctx, messages.Remember{Content: "build passed", Tags: []string{"ci"}}))
	once := func(s *crewlatch.Session, req messages.LoopRun) messages.LoopResult {
		req.Name, req.GateQuery, req.MaxIterations = "gate", "build passed", new(0)
		return orPanic(s.LoopRun(ctx, req))
	}
	own := once(a, messages.LoopRun{})
	assert.Equal(t, messages.ReasonMaxIterations, own.Reason)
	assert.Contains(t, own.Ledger[0].Detail, "gate_allow_self")
	assert.True(t, once(a, messages.LoopRun{GateAllowSelf: true}).Passed)
	assert.True(t, once(b, messages.LoopRun{GateTag: "ci", GateSince: "1h", GateMinScore: 0.7}).Passed)
	assert.False(t, once(b, messages.LoopRun{GateTag: "other"}).Passed)
	assert.False(t, once(b, messages.LoopRun{GateSince: "2999-01-01"}).Passed)
	assert.Contains(t, once(b, messages.LoopRun{GateMinScore: 0.99}).Ledger[0].Detail, "below gate_min_score")
	assert.False(t, once(agentIn(t, sys, "c", t.TempDir()), messages.LoopRun{}).Passed, "another project")

	_, err := a.LoopRun(ctx, messages.LoopRun{Name: "empty", GateQuery: "it is"})
	assert.Equal(t, messages.InvalidInput, messages.CodeOf(err))
}

func TestPanicsAndHangsOfAnEmbedderEndOnlyTheirOwnCall(t *testing.T) {
	boom := crewlatch.NewTool(crewlatch.ToolInfo{Name: "boom"}, func(context.Context, crewlatch.ToolCall, struct{}) (struct{}, error) { panic("boom") })
	s, ctx := agentIn(t, openSystem(t, crewlatch.Options{}), "a", t.TempDir(), boom), t.Context()
	_, err := s.Call(ctx, "boom", nil)
	assert.Equal(t, messages.Internal, messages.CodeOf(err))

	gate := func(context.Context, crewlatch.Turn) (crewlatch.Verdict, error) { panic("bad gate") }
	run := orPanic(s.Drive(ctx, crewlatch.Loop{Name: "panics", Gate: gate}))
	assert.Equal(t, messages.ReasonGateError, run.Reason)
	assert.Contains(t, run.Ledger[0].Detail, "bad gate")

	run = orPanic(s.Drive(ctx, crewlatch.Loop{
		Name: "hangs", Gate: gate, Bounds: messages.Bounds{MaxWallclock: 20 * time.Millisecond},
		Runner: func(ctx context.Context, _ crewlatch.Turn) (crewlatch.Report, error) {
			<-ctx.Done()
			return crewlatch.Report{}, ctx.Err()
		},
	}))
	assert.Equal(t, messages.ReasonWallclock, run.Reason)
}

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
