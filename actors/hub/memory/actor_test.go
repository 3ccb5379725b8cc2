package memory

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// commitBeside changes the store as a release without segments would.
type commitBeside struct {
	messages.Local[messages.Done]
	op persistence.Op
}

type fixture struct {
	t     *testing.T
	store *persistence.Store
	ref   *actors.Ref
}

func newFixture(t *testing.T) fixture {
	log := slog.New(slog.DiscardHandler)
	store, err := persistence.Open("", log)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	supervisor := actors.NewSupervisor(actors.NewSystem(log), "hub", log, messages.ErrHubStopped)
	t.Cleanup(supervisor.Stop)
	supervisor.StartStore(store)
	spec := Spec(actors.Env{Store: store, Announce: func(any) {}})
	spec.Routes = append(spec.Routes, actors.Handle(func(_ *memory, call actors.Call[messages.Done], req commitBeside) {
		call.Commit(messages.Done{}, []persistence.Op{req.op}, nil)
	}))
	ref, err := supervisor.Start(spec)
	require.NoError(t, err)
	return fixture{t, store, ref}
}

func ask[R any](f fixture, req messages.Request[R]) R {
	reply, err := actors.Ask(f.t.Context(), f.ref, actors.Origin{Caller: messages.Caller{Tenant: "t", Agent: "a", Project: "p"}}, req)
	require.NoError(f.t, err)
	return reply
}

func TestPassesRankLastAndOldOnesGo(t *testing.T) {
	f := newFixture(t)
	pass := func(project, gate string) uint64 {
		return ask(f, messages.RememberPass{Run: messages.RunRecord{ID: "run " + time.Now().String(), Project: project, Gate: &messages.GateRun{Name: gate}}}).ID
	}
	fact := ask(f, messages.Remember{Content: "Before a release, and whenever the schema has changed, use make check for the tests"}).ID
	lint, elsewhere := pass("p", "lint"), pass("q", "tests")
	var newest uint64
	for range messages.KeptPasses + 2 {
		newest = pass("p", "tests")
	}
	for _, query := range []string{"how to run tests", ""} {
		all := ask(f, messages.Recall{Query: query, Limit: 100}).Results
		assert.Equal(t, fact, all[0].ID)
		assert.Len(t, all, 2+messages.KeptPasses)
	}
	assert.Equal(t, newest, ask(f, messages.Recall{Tags: []string{"gate:tests"}}).Results[0].ID)
	assert.Equal(t, lint, ask(f, messages.Recall{Query: "passed", Tags: []string{"gate:lint"}}).Results[0].ID)
	_, kept, err := persistence.Memories.In("t").Num(elsewhere).Load(f.store)
	assert.True(t, kept && err == nil)
}

func TestNotesKeepTheirBudget(t *testing.T) {
	f := newFixture(t)
	fitting := ask(f, messages.Remember{Content: "The checkout page rounds prices in cents"}).ID
	ask(f, messages.Remember{Content: "Lunch is at noon"})
	var pinned uint64
	for i := range 30 {
		pinned = ask(f, messages.Remember{Content: strings.Repeat(fmt.Sprint("rule ", i, " "), 100), Pinned: true}).ID
	}
	got, size := ask(f, messages.RecallNotes{Task: "Fix the prices on the checkout page"}), 0
	for _, note := range got.Notes {
		size += len(note.Content)
		assert.True(t, note.Pinned || note.ID == fitting)
	}
	assert.LessOrEqual(t, size, pinnedNoteBytes+taskNoteBytes)
	assert.Equal(t, []uint64{pinned, fitting}, []uint64{got.Notes[0].ID, got.Notes[len(got.Notes)-1].ID})
	assert.True(t, got.MorePinned)
}

func TestSegmentsGiveTheSameCatalogAndKeepNothingForgotten(t *testing.T) {
	f := newFixture(t)
	const memories, words = 80, 2000
	for i := range memories {
		ask(f, messages.Remember{Content: fmt.Sprintf("secret%d ", i+1) + strings.Repeat(fmt.Sprintf("word%d ", i%7), words), Tags: []string{fmt.Sprint(i % 3)}})
	}
	stored := func() (all string) {
		require.NoError(t, f.store.View(func(snap persistence.Snapshot) error {
			return persistence.MemorySegments.In("t").Scan(snap, persistence.Range[[]byte]{}, func(data []byte) bool { all += string(data); return true })
		}))
		return all
	}
	covers := func(word string) func() bool { return func() bool { return strings.Contains(stored(), word) } }
	agree := func() {
		fresh, err := load(t.Context(), f.store, "t")
		require.NoError(t, err)
		for _, query := range []string{"word3", "secret11 secret12 secret13 secret80 word1"} {
			search := func(c *catalog) []fulltext.Hit {
				return c.search(fulltext.Words(query), filter{project: "p", tags: []string{"1"}}, 50)
			}
			assert.Equal(t, ask(f, look{at: search}), search(fresh.catalog))
		}
	}
	require.Eventually(t, covers("secret60"), time.Minute, time.Millisecond)
	agree()
	ask(f, messages.Forget{ID: 11})
	assert.NotContains(t, stored(), "secret11")
	agree()
	require.Eventually(t, covers("secret12"), time.Minute, time.Millisecond)
	assert.NotContains(t, stored(), "secret11")
	agree()

	ask(f, commitBeside{op: persistence.Memories.In("t").Num(12).Delete()})
	assert.Zero(t, ask(f, messages.Recall{Query: "secret12"}).Count)
	assert.Eventually(t, func() bool { return !covers("secret12")() }, time.Minute, time.Millisecond)
}
