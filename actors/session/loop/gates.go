package loop

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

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

	// laps returns the pendingLaps actor, which starts on first use.
	laps func() (*actors.Ref, error)
}

type pinnedTree struct {
	*worktree.Tree
	pin messages.Pin
}

// NewGates returns the gates of the project at root.
func NewGates(session GateSession, sh *shell.Shell, root string, read func() (*settings.Project, error), mask func(string) string) *Gates {
	return &Gates{
		session: session, shell: sh, root: root, settings: read, mask: mask,
		patience: messages.ShellPatience,
		laps:     sync.OnceValues(func() (*actors.Ref, error) { return startPendingLaps(session.Supervisor()) }),
	}
}

// enter offers the hub pins of the gate as it is now. If the gate is wrong or
// gone, pins that the hub holds still count, so that is an error only without them.
func (g *Gates) enter(ctx context.Context, start messages.StartGateRun, gate messages.Gate, wrong error) (messages.StartedRun, error) {
	start.Root = g.root
	if wrong == nil {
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
	opened, err := worktree.Open(run.Gate.Root, pinned)
	return &pinnedTree{opened, pinned.Pin}, err
}

// Check tries a declared gate once.
func (g *Gates) Check(ctx context.Context, name string) (messages.LoopResult, error) {
	gate, wrong := g.Declared(name)
	started, err := g.enter(ctx, messages.StartGateRun{
		Name: messages.GateTagPrefix + name, Kind: messages.RunOnce, Gate: name,
		Bounds: messages.Bounds{MaxIterations: 1, MaxWallclock: messages.MaxGateWallclock},
	}, gate, wrong)
	if err != nil {
		return messages.LoopResult{}, err
	}
	return Run(ctx, g.session, Loop{entered: &started.Run, Gate: g.judgeOf(started.Run).judge})
}

// Repin replaces the pins that are held for a declared gate with its files as they are now.
func (g *Gates) Repin(ctx context.Context, name string) (messages.Repinned, error) {
	gate, err := g.Declared(name)
	if err != nil {
		return messages.Repinned{}, err
	}
	_, offer, err := worktree.Pin(ctx, g.root, gate)
	if err != nil {
		return messages.Repinned{}, err
	}
	return actors.AskHub(ctx, g.session, messages.Repin{Root: g.root, Offer: offer})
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

// Settle approves or rejects a paused run. It approves only the tree that passed.
func (g *Gates) Settle(ctx context.Context, runID string, approve bool) (messages.LoopResult, error) {
	run, err := actors.AskHub(ctx, g.session, messages.GetRun{RunID: runID})
	settle := messages.SettleRun{RunID: runID, Approve: approve}
	if err == nil && approve && run.Status == messages.StatusPause {
		settle.Tree, err = g.untamperedTree(ctx, run)
	}
	if err == nil {
		run, err = actors.AskHub(ctx, g.session, settle)
	}
	if err != nil {
		return messages.LoopResult{}, err
	}
	return resultOf(run, g.session.HubNow(ctx)), nil
}

// untamperedTree returns no fingerprint if a protected file has changed, which git may have been told to overlook.
func (g *Gates) untamperedTree(ctx context.Context, run messages.RunRecord) (string, error) {
	tree, err := g.take(ctx, run)
	if err != nil {
		return "", err
	}
	if found, err := tree.Inspect(ctx, tree.pin.Gate.AllowNew); err != nil || len(found.Tampered) > 0 {
		return "", err
	}
	now, err := tree.Fingerprint(ctx)
	return now.Sum, err
}
