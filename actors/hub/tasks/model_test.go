package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/actors/session/claims"
	"github.com/crewlatch/crewlatch/internal/settings"
	m "github.com/crewlatch/crewlatch/messages"
)

// world joins the backlog's rules to a session's real finish, over work trees in memory. A commit is the names of its files.
// The gate fails on a file named bad. A secret and an unresolved conflict are files too, and a hook adds a secret to a commit with the file hooked.
type world struct {
	t require.TestingT
	*backlog
	trees  map[string]*memoryTree
	target []string
	passed map[string]bool

	by    m.Caller
	fault fault
	calls int
}

// fault strikes one of a finish's calls, counted from 1, before or after that has had its effect.
type fault struct {
	call        int
	after, kill bool
	// steal has a person end the claim just then, in place of a failure.
	steal string
}

type memoryTree struct {
	*world
	files []string
	// conflicts says that the target has changed the same lines, and dropped that it has lost the work's base.
	conflicts, dropped bool
	// branch and remote have each commit that was ever put there.
	branch, remote []string
}

func has(commit, file string) bool { return slices.Contains(strings.Fields(commit), file) }

var errGit = errors.New("git has failed")

// do is one call. Nothing has an effect once the session is dead.
func (w *world) do(effect func()) error {
	w.calls++
	f := w.fault
	if t := w.get(f.steal); t != nil && f.call == w.calls && t.State == m.TaskClaimed {
		require.NoError(w.t, w.update(t, m.UpdateTask{TaskUpdate: m.TaskUpdate{Action: m.TaskRelease}, Person: true}, m.Caller{Agent: "person"}, now))
	}
	unharmed := f.steal != "" || f.call != w.calls && (!f.kill || f.call == 0 || w.calls < f.call)
	if unharmed || f.after && f.call == w.calls {
		effect()
	}
	if unharmed {
		return nil
	}
	return errGit
}

func (w *world) Ask(_ context.Context, request m.Message) (reply any, refusal error) {
	err := w.do(func() {
		var t *task
		switch req := request.(type) {
		case m.RecordWork:
			if t, refusal = w.fenced(req.ClaimFence, w.by, now); refusal == nil {
				w.recordWork(t, req, now)
			}
			reply = m.Done{}
		case m.SubmitTask:
			if t, refusal = w.fenced(req.ClaimFence, w.by, now); refusal == nil {
				refusal = w.submit(t, req, now)
			}
			reply = m.Task{}
		default:
			refusal = m.Errorf(m.NotFound, "no such landing")
		}
	})
	return reply, cmp.Or(err, refusal)
}

func (t *memoryTree) Tip(context.Context) (string, error) { return "tip", t.do(func() {}) }

func (t *memoryTree) Draft(context.Context, string) (claims.Draft, error) {
	files := strings.Join(t.files, " ")
	d := claims.Draft{Tree: files, Commit: files, Empty: files == ""}
	if has(files, "conflict") {
		d.Unresolved = []m.FileVersion{{Path: "conflict"}}
	}
	if t.dropped {
		d.Dropped, d.Commit = "dropped", files+" dropped"
	}
	return d, t.do(func() {})
}

func (t *memoryTree) Screen(_ context.Context, _, commit string) (hold *m.Hold, err error) {
	if has(commit, "secret") {
		hold = hold.And("it holds a secret", m.FileVersion{Path: "secret"})
	}
	return hold, t.do(func() {})
}

func (t *memoryTree) Commit(_ context.Context, d claims.Draft, _ m.TaskFinish) (claims.Draft, error) {
	if has(d.Tree, "hooked") {
		d.Tree, d.Commit = d.Tree+" secret", d.Commit+" secret"
	}
	return d, t.do(func() {})
}

func (t *memoryTree) Merge(_ context.Context, _, commit string) (string, error) {
	if t.conflicts {
		commit = ""
	}
	return commit, t.do(func() {})
}

func (t *memoryTree) Judge(_ context.Context, _, merged string, _ []m.FileVersion) (v m.CommitVerdict, err error) {
	err = t.do(func() {
		v = m.CommitVerdict{Passed: !has(merged, "bad"), Detail: "the verdict"}
		t.passed[merged] = v.Passed
	})
	return v, err
}

func (t *memoryTree) Land(context.Context, string) (*settings.Land, error) {
	return &settings.Land{}, t.do(func() {})
}

func (*memoryTree) Review(context.Context, string, string, m.Findings, m.TaskFinish) (m.Reading, error) {
	panic("the settings name no reviewer")
}

func (t *memoryTree) TakeIn(context.Context, string) (conflict *m.TaskFailure, err error) {
	err = t.do(func() {
		if t.conflicts {
			t.files, conflict = append(t.files, "conflict"), &m.TaskFailure{Detail: "it conflicts"}
		}
		t.conflicts, t.dropped = false, false
	})
	return conflict, err
}

func (t *memoryTree) Keep(_ context.Context, d claims.Draft) error {
	return t.do(func() { t.branch = append(t.branch, d.Commit) })
}

func (t *memoryTree) Prepare(_ context.Context, offer *m.Submission) error {
	return t.do(func() {
		if offer.Hold == nil {
			t.remote = append(t.remote, offer.Head)
		}
	})
}

func newWorld(t require.TestingT, adds ...m.TaskAdd) *world {
	w := &world{t: t, backlog: new(newBacklog("project")), trees: map[string]*memoryTree{}, passed: map[string]bool{}}
	for _, add := range adds {
		added, err := w.add(add, "someone", now)
		require.NoError(t, err)
		w.trees[added.ID] = &memoryTree{world: w}
	}
	return w
}

func (w *world) take(t *task, by m.Caller) {
	for _, id := range t.After {
		require.Contains(w.t, w.target, id, "a task starts only on top of those that it comes after")
	}
	w.claim(t, by, "session", now)
	t.Tree = &m.TaskTree{}
}

func (w *world) finish(t *task, dispute string, f fault) {
	tree, attempts, last := w.trees[t.ID], t.Attempts, t.Last
	w.by, w.fault, w.calls = m.Caller{Agent: t.Owner}, f, 0
	kept, pushed := len(tree.branch), len(tree.remote)
	failure, err := claims.Offer(context.Background(), w, tree, t.Task, m.TaskFinish{Dispute: dispute})
	for _, commit := range slices.Concat(tree.branch[kept:], tree.remote[pushed:]) {
		require.True(w.t, w.passed[commit] && !has(commit, "dropped"), "what was refused is no commit: %s", commit)
		needsPerson := has(commit, "secret") || has(commit, "conflict")
		require.False(w.t, needsPerson && (dispute == "" || slices.Contains(tree.remote, commit)), "%s has left without a person", commit)
	}
	if t.Submission != nil {
		require.Equal(w.t, has(t.Submission.Head, "secret") || has(t.Submission.Head, "conflict"), t.Submission.Hold != nil)
		require.Contains(w.t, tree.branch, t.Submission.Head)
	}
	require.Equal(w.t, attempts, t.Attempts)
	if err == nil {
		require.Equal(w.t, failure == nil, t.State == m.TaskLanding || t.Submission != nil)
	} else if !f.after {
		require.Same(w.t, last, t.Last, "a failure of the surroundings is not the work's")
	}
	if f.kill && t.active() {
		w.abandon(t, "its session ended", now)
	}
}

func (w *world) endLanding(t *task, status m.LandingStatus) {
	if w.landingEnded(t, m.Landing{Status: status, Commit: t.ID, Target: "main"}, now); status == m.LandingLanded {
		require.NotContains(w.t, w.target, t.ID, "a task lands once")
		w.target = append(w.target, t.ID)
	}
}

// check holds the indexes to a plain reading of the tasks.
func (w *world) check() {
	for _, t := range w.all.Values() {
		unmet := slices.DeleteFunc(slices.Clone(t.After), func(id string) bool { return w.get(id).State == m.TaskDone })
		_, claimable := w.ready.Get(t.rank())
		require.Equal(w.t, slices.Contains(w.target, t.ID), t.State == m.TaskDone, t.ID)
		require.Equal(w.t, t.State == m.TaskReady, claimable, t.ID)
		require.False(w.t, t.State == m.TaskReady && len(unmet) > 0 || t.State == m.TaskWaiting && len(unmet) == 0, t.ID)
		require.Equal(w.t, t.State == m.TaskLanding, t.Submission != nil, t.ID)
	}
}

// complete has a careful agent and a willing person do all that is left.
func (w *world) complete() {
	for steps := 0; w.count(m.TaskDone) < w.all.Len(); steps++ {
		require.Less(w.t, steps, 50, "the backlog has stalled")
		for _, t := range w.all.Values() {
			switch t.State {
			case m.TaskReady:
				w.take(t, ann)
			case m.TaskClaimed:
				w.trees[t.ID].files = []string{"good"}
				w.finish(t, "", fault{})
			case m.TaskLanding:
				w.endLanding(t, m.LandingLanded)
			case m.TaskBlocked:
				require.NoError(w.t, act(w.backlog, ann, m.TaskUpdate{ID: t.ID, Action: m.TaskUnblock}))
			default:
			}
			w.check()
		}
	}
}

var kindsOfFile = []string{"good", "bad", "secret", "hooked", "conflict"}

func TestAFailureOrAKillAtEachStepOfAFinishLeaksAndLosesNothing(t *testing.T) {
	for _, file := range kindsOfFile {
		for variant := range 8 {
			for call, reached := 1, true; reached; call++ {
				for _, f := range []fault{{after: true}, {kill: true}, {kill: true, after: true}, {steal: "task-1"}, {}} {
					w := newWorld(t, m.TaskAdd{}, m.TaskAdd{After: []string{"task-1"}})
					tree := w.trees["task-1"]
					tree.files, tree.conflicts, tree.dropped, f.call = []string{file}, variant&1 > 0, variant&2 > 0, call
					w.take(w.get("1"), ann)
					w.finish(w.get("1"), strings.Repeat("it must", variant/4), f)
					reached = w.calls >= call
					assert.Contains(t, tree.files, file)
					w.complete()
				}
			}
		}
	}
}

func TestATaskIsDoneExactlyWhileItsWorkIsOnTheTarget(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w := newWorld(rt, m.TaskAdd{}, m.TaskAdd{}, m.TaskAdd{After: []string{"1"}}, m.TaskAdd{After: []string{"2", "3"}})
		for range rapid.IntRange(1, 100).Draw(rt, "events") {
			t, event := rapid.SampledFrom(w.all.Values()).Draw(rt, "task"), rapid.IntRange(0, 9).Draw(rt, "event")
			switch tree := w.trees[t.ID]; {
			case t.State == m.TaskReady:
				w.take(t, m.Caller{Agent: fmt.Sprint("agent", event)})
			case t.active() && t.Owner != "" && event == 0:
				w.abandon(t, "its session ended", now)
			case t.State == m.TaskClaimed && event < 4:
				tree.files, tree.conflicts, tree.dropped = rapid.SliceOfN(rapid.SampledFrom(kindsOfFile), 1, 2).Draw(rt, "files"), event == 1, event == 2
			case t.State == m.TaskClaimed:
				f := fault{call: rapid.IntRange(0, 14).Draw(rt, "call"), after: rapid.Bool().Draw(rt, "after"), kill: event == 4}
				if event == 5 {
					f.steal = t.ID
				}
				w.finish(t, rapid.SampledFrom([]string{"", "it must"}).Draw(rt, "dispute"), f)
			case t.State == m.TaskLanding:
				w.endLanding(t, rapid.SampledFrom([]m.LandingStatus{m.LandingLanded, m.LandingFailed, m.LandingCancelled}).Draw(rt, "status"))
			case t.State == m.TaskDone && event < 3:
				w.target = slices.DeleteFunc(w.target, func(id string) bool { return id == t.ID })
				for range 2 { // The hub hears of it from the queue and from the command.
					w.reopen(t, m.ReopenTask{Commit: t.ID}, now)
				}
			case t.State == m.TaskBlocked:
				require.NoError(rt, act(w.backlog, ann, m.TaskUpdate{ID: t.ID, Action: m.TaskUnblock}))
			}
			w.check()
		}
		w.complete()
	})
}
