package loop

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/internal/snapshot"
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

	// reviewed is the tree that ReviewRepin last showed, which is all that Repin may accept.
	reviewed atomic.Pointer[string]
	stopped  atomic.Pointer[stopLook]
	// store is the snapshot store that was last used.
	store  atomic.Pointer[rootedStore]
	setUps *setUps
	// laps returns the pendingLaps actor, which starts on first use.
	laps func() (*actors.Ref, error)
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
	pin, held, err := g.pinFor(ctx, start)
	if err != nil {
		return messages.StartedRun{}, err
	}
	if !held {
		pin.Gate = gate
	}
	if offers := wrong == nil && (!held || !pin.Gate.HasBaseline()); offers || held && start.Kind == messages.RunByCommand {
		v, err := g.look(ctx, pin, snapshot.State{})
		if err != nil {
			return messages.StartedRun{}, err
		}
		if offers { // For a gate that needs a baseline it serves a single try. For any other run the hub says what stands in its way.
			define := v.definition(ctx, v.now.Tree)
			b, _ := machine.Step(gate, messages.Baseline{}, messages.BaselineEvent{Kind: messages.EventStarted, Tree: v.now.Tree, Head: v.now.Head})
			start.Offer = &messages.Pinned{Pin: messages.Pin{Gate: gate, Settings: define.Settings, Baseline: &b}}
		}
		if start.Kind == messages.RunByCommand {
			start.Tree = v.now.Tree
		}
	}
	if held && pin.Gate.HasBaseline() && start.Kind == messages.RunByAgent {
		worked := messages.BaselineEvent{Kind: messages.EventWorked, Agent: g.session.Agent(), Session: g.session.ID(), At: messages.Stamp(time.Now())}
		if _, err := g.session.Ask(ctx, messages.ReportBaseline{PinName: messages.PinName{Root: g.root, Gate: start.Gate}, Event: worked}); err != nil {
			return messages.StartedRun{}, err
		}
	}
	started, err := g.ask(ctx, start)
	if wrong != nil && messages.CodeOf(err) == messages.NotFound {
		err = wrong
	}
	return started, err
}

// pinFor returns the pin that a run which is about to start will find. A single try leaves none, but in a worktree that an agent may have made.
func (g *Gates) pinFor(ctx context.Context, start messages.StartGateRun) (pin messages.Pin, found bool, err error) {
	if start.Gate == "" {
		return pin, false, nil
	}
	held, err := g.baselines(ctx)
	if err == nil && (start.Kind != messages.RunOnce || held.Turn != nil && project.IsLinkedWorkTree(project.WorkTreeOf(g.root).Dir)) {
		if held.Pins, err = g.recoverBaselines(ctx, held); messages.CodeOf(err) == messages.Denied {
			err = nil // Other pins stand in its way. The run meets them, or says so.
		}
	}
	pin, found = pinOf(held.Pins, start.Gate)
	return pin, found, err
}

func (g *Gates) ask(ctx context.Context, start messages.StartGateRun) (messages.StartedRun, error) {
	if start.Root = g.root; !utf8.ValidString(g.root) {
		start.RawRoot = []byte(g.root)
	}
	return actors.AskHub(ctx, g.session, start)
}

// Check tries a declared gate once, for a person, whose changes its baseline first takes up.
func (g *Gates) Check(ctx context.Context, name string) (messages.LoopResult, error) {
	if gate, _ := g.Declared(name); gate.HasBaseline() { // The run says what is wrong with it.
		if err := g.before(ctx, false, messages.EventLooked, "", ""); err != nil && !errors.Is(err, baseline.ErrLost) {
			return messages.LoopResult{}, err
		}
	}
	return g.CheckForAgent(ctx, name)
}

// CheckForAgent takes up no changes, since an agent may be at work although no turn is known of.
func (g *Gates) CheckForAgent(ctx context.Context, name string) (messages.LoopResult, error) {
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
