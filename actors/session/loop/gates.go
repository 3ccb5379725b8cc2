package loop

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/internal/worktree"
	"github.com/crewlatch/crewlatch/messages"
)

// GateSession is a Session that the hub can name as the holder of a lap.
type GateSession interface {
	Session
	ID() string
	Agent() string
}

// Gates runs the loops of one session whose gate is a command. The runs and
// their pins are the hub's; here are only laps under way. It is safe for concurrent use.
type Gates struct {
	session  GateSession
	shell    *shell.Shell
	root     string
	settings func() (*settings.Project, error)
	// mask hides the secrets in a gate's output, before that is stored or shown.
	mask func(string) string
	// patience is how long a call waits for a lap.
	patience time.Duration

	// spare is the tree of the last lap, for the next to take, so that it reads only what has changed.
	spare atomic.Pointer[pinnedTree]

	// store is the snapshot store that was last used.
	store  atomic.Pointer[rootedStore]
	setUps *setUps
	// laps returns the pendingLaps actor, which starts on first use.
	laps func() (*actors.Ref, error)
}

// pinnedTree has no Tree if the pin has a baseline.
type pinnedTree struct {
	*worktree.Tree
	pin messages.Pin
}

// NewGates returns the gates of the project at root.
func NewGates(session GateSession, sh *shell.Shell, root string, read func() (*settings.Project, error), mask func(string) string) *Gates {
	return &Gates{
		session: session, shell: sh, root: root, settings: read, mask: mask, patience: messages.ShellPatience, setUps: &setUps{},
		laps: sync.OnceValues(func() (*actors.Ref, error) { return startPendingLaps(session.Supervisor()) }),
	}
}

// In returns the same session's gates in another work tree. They share g's laps under way, which g's Close ends.
func (g *Gates) In(root string, read func() (*settings.Project, error), mask func(string) string) *Gates {
	return &Gates{session: g.session, shell: g.shell, root: root, settings: read, mask: mask, patience: g.patience, laps: g.laps, setUps: g.setUps}
}

// enter starts a run. It offers the hub pins of the gate as it is now. If the gate is wrong or
// gone, pins that the hub holds still count, so that is an error only without them.
func (g *Gates) enter(ctx context.Context, start messages.StartGateRun, gate messages.Gate, wrong error) (messages.StartedRun, error) {
	if start.Root = g.root; !utf8.ValidString(g.root) {
		start.RawRoot = messages.ListOf([]byte(g.root))
	}
	if start.Gate != "" {
		if err := g.offerBaseline(ctx, &start, gate); err != nil {
			return messages.StartedRun{}, err
		}
	}
	if wrong == nil && !gate.HasBaseline() {
		tree, offer, err := worktree.Pin(ctx, g.root, gate)
		if err == nil && start.Kind == messages.RunByCommand {
			var before worktree.Fingerprint
			before, err = tree.Fingerprint(ctx)
			start.Tree = before.Sum
		}
		if wrong = err; err == nil {
			start.Offer = &offer
			g.spare.Store(&pinnedTree{tree, offer.Pin})
		}
	}
	started, err := actors.AskHub(ctx, g.session, start)
	if wrong != nil && messages.CodeOf(err) == messages.NotFound {
		err = wrong
	}
	return started, err
}

// take returns a run's tree under the pins that it has now. The caller puts it back in spare.
func (g *Gates) take(ctx context.Context, run messages.RunRecord) (*pinnedTree, error) {
	ask, tree := messages.GetPin{RunID: run.ID}, g.spare.Swap(nil)
	if tree != nil {
		ask.Have = tree.pin.ID
	}
	pinned, err := actors.AskHub(ctx, g.session, ask)
	if err != nil {
		return nil, err
	}
	if tree != nil && tree.pin.ID == pinned.Pin.ID {
		return &pinnedTree{tree.Tree, pinned.Pin}, nil
	}
	if pinned.Pin.Baseline != nil {
		return &pinnedTree{pin: pinned.Pin}, nil
	}
	opened, err := worktree.Open(run.Gate.Dir(), pinned)
	return &pinnedTree{opened, pinned.Pin}, err
}

// fingerprint stands for the contents of a run's work tree, as its findings do.
func (g *Gates) fingerprint(ctx context.Context, run messages.RunRecord, tree *pinnedTree) (string, error) {
	if tree.pin.Baseline == nil {
		now, err := tree.Fingerprint(ctx)
		return now.Sum, err
	}
	_, now, err := g.snapshot(ctx, run.Gate.Dir(), tree.pin.Gate)
	return now.Tree, err
}

// Check tries a declared gate once.
func (g *Gates) Check(ctx context.Context, name string) (messages.LoopResult, error) {
	gate, wrong := g.Declared(name)
	if gate.HasBaseline() {
		if err := g.catchUp(ctx, false); err != nil {
			return messages.LoopResult{}, err
		}
	}
	started, err := g.enter(ctx, messages.StartGateRun{
		Name: messages.GateTagPrefix + name, Kind: messages.RunOnce, Gate: name,
		Bounds: messages.Bounds{MaxIterations: 1, MaxWallclock: messages.MaxGateWallclock},
	}, gate, wrong)
	if err != nil {
		return messages.LoopResult{}, err
	}
	return Run(ctx, g.session, Loop{entered: &started.Run, Gate: g.judgeOf(started.Run).judge})
}

// Open lists the runs that the agent drives with Lap, oldest first.
func (g *Gates) Open(ctx context.Context) (messages.OpenLoops, error) {
	runs, err := actors.AskHub(ctx, g.session, messages.ListOpenRuns{})
	open := messages.OpenLoops{Runs: make([]messages.LoopResult, len(runs))}
	for i, run := range runs {
		open.Runs[i] = resultOf(run, g.session.HubNow(ctx))
		open.Runs[i].LapPending = run.Session != ""
	}
	return open, err
}
