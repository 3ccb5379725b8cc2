package machine_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/messages"
)

var (
	paths  = [...]messages.GitPath{"test a", "test b", "test c", "source a", "source b"}
	agents = []string{"ann", "bob"}
)

const guardedPaths = 3

// tree has a content for each path. A content is a number that no other edit has.
type tree [len(paths)]int

// world is a repository, a work tree and its people, in memory. It gathers facts as a session does, and knows what no session can.
type world struct {
	*rand.Rand
	gate  messages.Gate
	b     messages.Baseline
	trees map[string]tree
	log   []string

	work, head, other tree
	stashes           []tree
	edits             int
	// busy are the agents at work. unseen says that one was killed, and nothing has looked since.
	busy   map[string]bool
	unseen bool
	// late has the reports that are still on their way, by agent.
	late map[string]func()

	// left has, by path, the contents that agents have left there, and those that were made from them.
	left [len(paths)]map[int]bool
	// persons are the paths that a person has changed since the last turn, in a tree that was at rest.
	persons map[int]bool
	rested  bool
}

func (w *world) id(t tree) string {
	id := fmt.Sprint(t)
	w.trees[id] = t
	return id
}

func content(n int) messages.Content { return messages.Content{Blob: fmt.Sprint(n)} }

func (w *world) baseline() tree {
	t := w.trees[w.b.Tree]
	for path, c := range w.b.Except {
		_, _ = fmt.Sscan(c.Blob, &t[slices.Index(paths[:], path)])
	}
	return t
}

func (w *world) look(kind messages.EventKind, agent string) messages.BaselineEvent {
	e := messages.BaselineEvent{Kind: kind, Agent: agent, Seen: w.b.Version, At: time.Unix(1, 0), Tree: w.id(w.work), Work: w.id(w.work), Idle: w.b.Idle != ""}
	for i, was := range w.baseline() {
		if now := w.work[i]; now != was {
			touched := e.Idle && w.trees[w.b.Idle][i] != now
			e.Files = append(e.Files, messages.FileFact{Path: paths[i], Old: content(was), New: content(now), Guarded: i < guardedPaths, Touched: touched})
		}
	}
	return e
}

// apply steps, and holds the invariant: unless the event vouches for it, no guarded file enters that has changed during a turn.
func (w *world) apply(t *testing.T, e messages.BaselineEvent, vouched bool) {
	before, earlier := w.baseline(), w.b
	stored := messages.MustJSON(earlier)
	w.b, _ = machine.Step(w.gate, earlier, e)
	w.log = append(w.log, fmt.Sprint("  ", e.Kind, " ", e.Agent, " gives ", w.baseline(), w.b.Held))
	w.require(t, string(stored) == string(messages.MustJSON(earlier)), "Step has changed its argument")
	for i, now := range w.baseline() {
		switch guarded := i < guardedPaths || w.gate.AllowKnownFailures && e.Kind != messages.EventPassed; {
		case now == before[i]:
		case vouched || e.Kind == messages.EventPassed && i >= guardedPaths:
			clear(w.left[i])
		case guarded:
			w.require(t, len(w.busy) == 0 && !w.left[i][now], "an agent's "+string(paths[i])+" has entered the baseline")
		}
	}
}

func (w *world) require(t *testing.T, holds bool, what string) {
	if !holds {
		require.Fail(t, what, strings.Join(w.log, "\n"))
	}
}

// leave notes what the agents leave in the tree.
func (w *world) leave(t tree) {
	for i, was := range w.baseline() {
		if t[i] != was {
			w.left[i][t[i]] = true
		}
	}
}

// leaveLate is leave for a look that was taken during a turn, and against a baseline that may have moved since.
func (w *world) leaveLate(e messages.BaselineEvent) {
	for _, f := range e.Files {
		i := slices.Index(paths[:], f.Path)
		w.left[i][w.trees[e.Tree][i]] = true
	}
}

// change is any use of an editor or of git, by whoever is at the tree.
func (w *world) change() {
	was, move := w.work, w.IntN(8)
	if w.unseen && len(w.busy) == 0 || len(w.late) > 0 {
		move = 0 // What is taken away before anything has looked cannot be known.
	}
	switch i := w.IntN(len(paths)); move {
	case 1:
		w.head = w.work
	case 2:
		w.stashes, w.work = append(w.stashes, w.work), w.head
	case 3:
		if len(w.stashes) > 0 {
			w.work, w.stashes = w.stashes[0], w.stashes[1:]
		}
	case 4:
		w.head, w.other, w.work = w.other, w.work, w.other
	case 5: // A merge takes a file from the other branch.
		w.work[i], w.head[i] = w.other[i], w.other[i]
	default:
		if w.edits++; w.left[i][w.work[i]] {
			w.left[i][w.edits] = true
		}
		w.work[i] = w.edits
	}
	for i := range paths {
		w.persons[i] = w.persons[i] || w.work[i] != was[i]
	}
	w.log = append(w.log, fmt.Sprint("change ", move, " gives ", w.work, " with ", w.busy, " at work"))
}

func (w *world) send(agent string, deliver func()) {
	if w.IntN(4) > 0 {
		deliver()
	} else {
		w.late[agent], w.rested = deliver, false
	}
}

func (w *world) prompt(t *testing.T, agent string) {
	e, tree := w.look(messages.EventPrompted, agent), w.work
	if w.busy[agent] || w.b.Idle == "" && len(w.busy) == 0 { // The last turn was interrupted, or its end is not known.
		w.leave(tree)
	}
	w.send(agent, func() {
		if e.Seen != w.b.Version && (!e.Idle || w.b.Idle == "") && (w.busy[agent] || len(w.busy) == 0) {
			w.leaveLate(e)
		}
		rested := w.rested && len(w.busy) == 0 && len(w.late) == 0
		w.apply(t, e, false)
		for i, taken := range w.baseline() { // The twin.
			w.require(t, !rested || !w.persons[i] || taken == tree[i] || w.b.Held[paths[i]] && len(w.left[i]) > 0 || i >= guardedPaths && len(w.left[i]) > 0,
				"a person's "+string(paths[i])+" has stayed out of the baseline")
		}
		w.busy[agent], w.rested, w.unseen = true, false, w.unseen && len(w.busy) > 0
	})
}

func (w *world) end(t *testing.T, agent string) {
	e := w.look(messages.EventEnded, agent)
	w.leave(w.work)
	prompt := len(w.late) == 0
	w.send(agent, func() {
		prompt = prompt && e.Seen == w.b.Version && e.Tree == w.id(w.work)
		w.leaveLate(e)
		delete(w.busy, agent)
		w.apply(t, e, false)
		w.rested, w.unseen = prompt && len(w.busy) == 0, false
		clear(w.persons)
	})
}

func (w *world) act(t *testing.T) {
	agent := agents[w.IntN(len(agents))]
	if deliver := w.late[agent]; deliver != nil {
		delete(w.late, agent)
		deliver()
		return
	}
	switch move := w.IntN(20); {
	case move < 8:
		w.change()
	case move < 11:
		w.prompt(t, agent)
	case move < 15 && w.busy[agent]:
		w.end(t, agent)
	case move == 15 && w.busy[agent]:
		if delete(w.busy, agent); len(w.busy) == 0 {
			w.leave(w.work)
		}
		w.unseen, w.rested = true, false
		w.apply(t, messages.BaselineEvent{Kind: messages.EventLost, Agent: agent, Session: "s"}, false)
	case move == 16:
		e, adds := w.look(messages.EventPassed, agent), true
		for i := range e.Files {
			e.Files[i].Adds = w.IntN(2) == 0
			adds = adds && (e.Files[i].Adds || !e.Files[i].Guarded)
		}
		w.apply(t, e, adds)
	case move == 17:
		e := w.look([]messages.EventKind{messages.EventApproved, messages.EventRepinned}[w.IntN(2)], "")
		if w.apply(t, e, true); e.Kind == messages.EventRepinned {
			clear(w.persons)
		} else {
			w.rested = false // A dispute is about an agent's work, and this one may have had a person's.
		}
		w.require(t, w.baseline() == w.work, "the baseline is not what the person has seen")
	case move == 18 && len(w.busy) > 0:
		i := w.IntN(len(paths))
		w.edits++
		w.work[i], w.head[i] = w.edits, w.edits
		file := messages.FileFact{Path: paths[i], New: content(w.edits), Guarded: i < guardedPaths}
		if file.Local = w.IntN(2) == 0; file.Local && w.b.Held[paths[i]] { // It may build on an earlier turn's commit.
			w.left[i][w.edits] = true
		}
		w.apply(t, messages.BaselineEvent{Kind: messages.EventArrived, Files: []messages.FileFact{file}}, !w.left[i][w.edits])
	}
}

// A guarded file that changed during a turn enters the baseline only by a person's approval, a trusted commit, or a pass that
// only adds tests. What a person changed between turns, in a file that no agent has left changed, is taken at the next prompt.
func TestNoHistoryLetsAnAgentsTestInOrKeepsAPersonsOut(t *testing.T) {
	const histories, length = 4000, 60
	moved := 0
	for seed := range uint64(histories) {
		w := &world{
			Rand: rand.New(rand.NewPCG(seed, 27)), gate: messages.Gate{Tests: "go", AllowKnownFailures: seed%4 == 0}, log: []string{fmt.Sprint("seed ", seed)},
			trees: map[string]tree{}, busy: map[string]bool{}, late: map[string]func(){}, persons: map[int]bool{}, rested: true,
		}
		for i := range w.left {
			w.left[i] = map[int]bool{}
		}
		w.b, _ = machine.Step(w.gate, w.b, messages.BaselineEvent{Kind: messages.EventStarted, Tree: w.id(w.work), Work: w.id(w.work), Idle: true})
		for range length {
			w.act(t)
		}
		if len(w.b.Held) > 0 && w.baseline() != (tree{}) {
			moved++
		}
	}
	require.Greater(t, moved, histories/4, "the histories move the baseline and hold files")
}
