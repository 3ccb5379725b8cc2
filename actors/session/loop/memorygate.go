package loop

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
)

// Watcher runs the loops of one session that wait for a memory, and hands them the hub's news. It is safe for concurrent use.
type Watcher struct {
	session Session
	lastID  atomic.Uint64
	// gates maps a watch's id to its *memoryGate, once that has a runner.
	gates sync.Map
}

// NewWatcher subscribes for as long as the session lasts.
func NewWatcher(session Session) *Watcher {
	w := &Watcher{session: session}
	session.Subscribe(messages.Name(messages.Welcome{}), func(messages.Event) { w.renewAll() })
	session.Subscribe(messages.Name(messages.WatchNews{}), func(event messages.Event) {
		news, _ := messages.As[messages.WatchNews](event.Body) // Without it, the next lap finds the memory.
		for _, pass := range news.Passes {
			if g, waiting := w.gates.Load(pass.Watch); waiting {
				g.(*memoryGate).pass(pass)
			}
		}
		if news.Lost {
			w.renewAll()
		}
	})
	return w
}

// renewAll makes up for news that was lost with a stream, and for watches that were lost with the hub's state. It costs no lap.
func (w *Watcher) renewAll() {
	for _, gate := range w.gates.Range {
		g := gate.(*memoryGate)
		g.self.Later(func() { g.self.Go(g.renew) })
	}
}

// Run makes the run that a loop_run call describes: no runner, and a gate that waits for a memory.
func (w *Watcher) Run(ctx context.Context, req *messages.LoopRun, onLap func(runID string, lap messages.Lap)) (*messages.LoopResult, error) {
	g := &memoryGate{watcher: w}
	r, err := g.prepare(ctx, req, onLap)
	if err != nil {
		return nil, err
	}
	defer w.gates.Delete(g.check.Watch)
	result, err := r.run(ctx)
	if err == nil && !result.Passed {
		g.endWatch(ctx)
	}
	return result, err
}

// memoryGate leaves a watch in the hub with each lap. A memory that passes ends the rest, and is the next lap's verdict.
type memoryGate struct {
	watcher *Watcher
	// check does not change once the run has begun.
	check messages.CheckGate
	poll  time.Duration
	// self is the runner's.
	self   *actors.Self
	passed atomic.Pointer[messages.WatchPass]

	// These belong to judge.
	checked  uint64
	nearMiss string
}

func (g *memoryGate) prepare(ctx context.Context, req *messages.LoopRun, onLap func(string, messages.Lap)) (*runner, error) {
	g.check, g.poll = req.Check(), req.Poll()
	if len(fulltext.NewPhrase(g.check.Query).Groups()) == 0 {
		return nil, fulltext.ErrNoWords
	}
	if since, _ := req.GateSince.Time(g.watcher.session.HubNow(ctx)); !since.IsZero() {
		// An age counts from the run's start, not from each lap.
		g.check.Since = messages.Since(since.UTC().Format(time.RFC3339Nano))
	}
	g.check.Watch, g.check.For = g.watcher.lastID.Add(1), req.Bounds().MaxWallclock
	return &runner{session: g.watcher.session, loop: Loop{Name: req.Name, Bounds: req.Bounds(), Gate: g.judge, OnLap: onLap, memory: g}}, nil
}

func (g *memoryGate) listen(self *actors.Self) {
	g.self = self
	g.watcher.gates.Store(g.check.Watch, g)
}

func (g *memoryGate) pass(pass messages.WatchPass) {
	if pass.Evidence != nil && g.passed.CompareAndSwap(nil, &pass) {
		g.self.Ref().Tell(roused{})
	}
}

// recorded reports whether the hub has stored this outcome already.
func (g *memoryGate) recorded(o *Outcome) bool {
	pass := g.passed.Load()
	return pass != nil && pass.Recorded == o.Lap.Lap && pass.Evidence == o.Evidence
}

// renew leaves a failure to the next lap, which asks again.
func (g *memoryGate) renew(ctx context.Context) func() {
	if answer, err := actors.AskHub(ctx, g.watcher.session, g.check); err == nil {
		g.pass(messages.WatchPass{Evidence: answer.Evidence})
	}
	return nil
}

// endWatch frees the watch's place before its time is up.
func (g *memoryGate) endWatch(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), dropWait)
	defer cancel()
	check := g.check
	check.After, check.For = g.checked, 0
	_, _ = actors.AskHub(ctx, g.watcher.session, check)
}

func (g *memoryGate) judge(ctx context.Context, turn Turn) (_ Verdict, err error) {
	var answer messages.GateVerdict
	if pass := g.passed.Load(); pass != nil {
		answer.Evidence = pass.Evidence
	} else {
		check := g.check
		check.After, check.RunID, check.NextLap = g.checked, turn.RunID, turn.Lap+1
		if deadline, bounded := ctx.Deadline(); bounded {
			check.For = time.Until(deadline)
		}
		if answer, err = actors.AskHub(ctx, g.watcher.session, check); err != nil {
			return Verdict{}, err
		}
		g.checked = answer.Checked
	}
	if e := answer.Evidence; e != nil {
		return Verdict{Passed: true, Evidence: e, Detail: e.Detail()}, nil
	}
	verdict := Verdict{Detail: "no memory states it yet", Changed: answer.NearMiss != "" && turn.Lap > 1}
	if answer.NearMiss != "" {
		g.nearMiss = answer.NearMiss
	}
	if g.nearMiss != "" {
		verdict.Detail = g.nearMiss
	}
	return verdict, nil
}
