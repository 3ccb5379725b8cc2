package apitest

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
)

func recalledIDs(t *testing.T, s *crewlatch.Session, req messages.Recall) (ids []uint64) {
	for _, m := range orPanic(s.Recall(t.Context(), req)).Results {
		ids = append(ids, m.ID)
	}
	return ids
}

func TestACorrectionReplacesAFactAndItsCopies(t *testing.T) {
	ctx, dir, store := t.Context(), t.TempDir(), t.TempDir()
	sys := openSystem(t, crewlatch.Options{Dir: store})
	a, stranger := agentIn(t, sys, "a", dir), agentIn(t, sys, "stranger", t.TempDir())
	const fact = "the database is on port 5432"
	for _, content := range []string{fact, fact + "\r\n", fact, "lunch is at noon"} {
		orPanic(a.Remember(ctx, messages.Remember{Content: content, Tags: []string{"db"}}))
	}
	assert.Empty(t, orPanic(stranger.Remember(ctx, messages.Remember{Content: fact})).Similar)
	assert.Equal(t, []uint64{3}, recalledIDs(t, a, messages.Recall{Query: "database port"}))

	told := orPanic(a.Remember(ctx, messages.Remember{Content: "Correction: since last week the database listens on port 6543"}))
	assert.Equal(t, []messages.SimilarMemory{{ID: 3, Content: fact}}, told.Similar)
	assert.ElementsMatch(t, []uint64{3, 6}, recalledIDs(t, a, messages.Recall{Query: "database port"}), "likeness alone replaces nothing")
	told = orPanic(a.Remember(ctx, messages.Remember{Content: "the database is on port 6543", Supersedes: []uint64{3, 6}}))
	assert.Equal(t, messages.Remembered{ID: 7, Superseded: []uint64{3, 6, 2, 1}}, told)

	for id, code := range map[uint64]messages.Code{3: messages.StateConflict, 5: messages.NotFound, 99: messages.NotFound} {
		_, err := a.Remember(ctx, messages.Remember{Content: "refused", Supersedes: []uint64{id}})
		assert.Equal(t, code, messages.CodeOf(err), "memory %d", id)
	}
	require.NoError(t, sys.Close())
	sys = openSystem(t, crewlatch.Options{Dir: store})
	a = agentIn(t, sys, "a", dir)
	assert.Equal(t, []uint64{7}, recalledIDs(t, a, messages.Recall{Query: "database port 5432"}))
	assert.Equal(t, []uint64{7, 4}, recalledIDs(t, a, messages.Recall{}))
	assert.Equal(t, []uint64{4}, recalledIDs(t, a, messages.Recall{Tags: []string{"db"}}))
	assert.Equal(t, []uint64{7, 6, 3}, recalledIDs(t, a, messages.Recall{ID: 7}))
	assert.Equal(t, []uint64{7, 6, 3, 1}, recalledIDs(t, a, messages.Recall{ID: 1}))
	assert.EqualValues(t, 7, orPanic(a.Recall(ctx, messages.Recall{ID: 3, Offset: 2})).Results[0].SupersededBy)

	for query, done := range map[string]bool{"database is on port 5432": false, "database is on port 6543": true} {
		run := orPanic(agentIn(t, sys, "waiter", dir).LoopRun(ctx, messages.LoopRun{Name: query, GateQuery: query, MaxIterations: new(1)}))
		assert.Equal(t, done, run.Status == messages.StatusDone, query)
	}
	orPanic(a.Forget(ctx, messages.Forget{ID: 3}))
	assert.Equal(t, []uint64{7, 6}, recalledIDs(t, a, messages.Recall{ID: 7}))

	first := orPanic(a.Remember(ctx, messages.Remember{Content: "for all", Scope: messages.ScopeGlobal})).ID
	_, err := a.Remember(ctx, messages.Remember{Content: "for us", Supersedes: []uint64{first}})
	assert.ErrorContains(t, err, "is global")
	second := orPanic(a.Remember(ctx, messages.Remember{Content: "for all"})).ID
	assert.Equal(t, first, orPanic(a.Forget(ctx, messages.Forget{ID: second})).Copy)
}

func TestOnlyOneOfTwoCorrectionsSupersedes(t *testing.T) {
	a := agentIn(t, openSystem(t, crewlatch.Options{}), "a", t.TempDir())
	id := orPanic(a.Remember(t.Context(), messages.Remember{Content: "version 0"})).ID
	var all sync.WaitGroup
	for i := range 20 {
		all.Go(func() {
			_, err := a.Remember(t.Context(), messages.Remember{Content: fmt.Sprint("version ", i+1), Supersedes: []uint64{id}})
			assert.Contains(t, []messages.Code{"", messages.StateConflict}, messages.CodeOf(err))
		})
	}
	all.Wait()
	assert.Equal(t, []uint64{2}, recalledIDs(t, a, messages.Recall{}))
}

func TestAMemoryIsStaleWhileItsFileDiffers(t *testing.T) {
	ctx, dir, sys := t.Context(), t.TempDir(), openSystem(t, crewlatch.Options{})
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	write("crewlatch.toml", "[policy]\ndeny_paths = [\"secret\"]\n")
	write("a.yaml", "port: 1\n")
	write("b.yaml", "")
	write("secret", "")
	a := agentIn(t, sys, "a", dir)
	for name, code := range map[string]messages.Code{"nowhere": messages.NotFound, "secret": messages.Denied, "../x": messages.Denied, ".": messages.InvalidInput} {
		_, err := a.Remember(ctx, messages.Remember{Content: "refused", Files: []string{name}})
		assert.Equal(t, code, messages.CodeOf(err), name)
	}
	orPanic(a.Remember(ctx, messages.Remember{Content: "the port is 1", Scope: messages.ScopeGlobal, Files: []string{"./a.yaml", filepath.Join(dir, "b.yaml")}}))
	stale := func(s *crewlatch.Session) []string {
		m := orPanic(s.Recall(ctx, messages.Recall{Query: "port"})).Results[0]
		assert.Equal(t, []string{"a.yaml", "b.yaml"}, m.Files)
		assert.Equal(t, m.StaleFiles != nil, m.Stale)
		assert.Empty(t, m.FileSums)
		return m.StaleFiles
	}
	assert.Empty(t, stale(a))
	write("a.yaml", "port: 2\n")
	assert.Equal(t, []string{"a.yaml"}, stale(a))
	write("a.yaml", "port: 1\r\n")
	require.NoError(t, os.Remove(filepath.Join(dir, "b.yaml")))
	assert.Equal(t, []string{"b.yaml"}, stale(a))
	assert.Empty(t, stale(agentIn(t, sys, "elsewhere", t.TempDir())), "another project cannot tell")
}

func TestStateOfAProjectIsItsOwn(t *testing.T) {
	ctx, store, dirs := t.Context(), t.TempDir(), []string{t.TempDir(), t.TempDir()}
	sys := openSystem(t, crewlatch.Options{Dir: store})
	for i, dir := range dirs {
		s := agentIn(t, sys, fmt.Sprint("a", i), dir)
		set := messages.State{Action: messages.StateSet, Key: "task/t1", Value: messages.MustJSON(i), Scope: messages.ScopeProject, ExpectedRevision: new(uint64(0))}
		orPanic(s.MeshState(ctx, set))
		set.Scope = ""
		_, err := s.MeshState(ctx, set)
		assert.Equal(t, i == 1, err != nil, "the default scope is shared")
	}
	require.NoError(t, sys.Close())
	sys = openSystem(t, crewlatch.Options{Dir: store})
	for i, dir := range dirs {
		s, own := agentIn(t, sys, fmt.Sprint("a", i), dir), messages.State{Scope: messages.ScopeProject}
		entries := orPanic(s.MeshState(ctx, own)).Entries
		require.Len(t, entries, 1)
		assert.Equal(t, fmt.Sprint(i), string(entries[0].Value))
		own.Action, own.Key, own.ExpectedRevision = messages.StateDelete, "task/t1", new(uint64(1))
		assert.True(t, *orPanic(s.MeshState(ctx, own)).Deleted)
		assert.Equal(t, 1, orPanic(s.MeshState(ctx, messages.State{})).Count)
	}
}
