package loop

import (
	"cmp"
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
	// runners maps a watch's id to the *actors.Ref of its run.
	runners sync.Map
}

// NewWatcher subscribes for as long as the session lasts.
func NewWatcher(session Session) *Watcher {
	w := &Watcher{session: session}
	session.Subscribe(messages.Name(messages.Welcome{}), func(messages.Event) { w.renewAll() })
	session.Subscribe(messages.Name(messages.WatchNews{}), func(event messages.Event) {
		news, _ := messages.As[messages.WatchNews](event.Body) // Without it, the next lap finds the memory.
		for _, pass := range news.Passes {
			if ref, waiting := w.runners.Load(pass.Watch); waiting {
				ref.(*actors.Ref).Tell(pass)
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
	for _, ref := range w.runners.Range {
		ref.(*actors.Ref).Tell(watchLost{})
	}
}

// Run makes the run that a loop_run call describes: no runner, and a gate that waits for a memory.
func (w *Watcher) Run(ctx context.Context, req *messages.LoopRun, onLap func(runID string, lap messages.Lap)) (*messages.LoopResult, error) {
	g := &memoryGate{watcher: w}
	r, err := g.prepare(ctx, req, onLap)
	if err != nil {
		return nil, err
	}
	return r.run(ctx)
}

// memoryGate is part of a runner's state. It leaves a watch in the hub with each lap. A memory that passes ends the
// rest, and is the next lap's verdict.
type memoryGate struct {
	watcher *Watcher
	// check does not change once the run has begun.
	check    messages.CheckGate
	poll     time.Duration
	passed   *messages.WatchPass
	checked  uint64
	nearMiss string
}

func (g *memoryGate) prepare(ctx context.Context, req *messages.LoopRun, onLap func(string, messages.Lap)) (*runner, error) {
	g.check, g.poll = req.Check(), req.Poll()
	words := make(chan int)
	// On the caller's own stack the analysis would double that stack, for as long as the loop waits.
	go func() { words <- len(fulltext.NewPhrase(g.check.Query).Groups()) }()
	if <-words == 0 {
		return nil, fulltext.ErrNoWords
	}
	if since, _ := req.GateSince.Time(g.watcher.session.HubNow(ctx)); !since.IsZero() {
		// An age counts from the run's start, not from each lap.
		g.check.Since = messages.Since(since.UTC().Format(time.RFC3339Nano))
	}
	g.check.Watch, g.check.For = g.watcher.lastID.Add(1), req.Bounds().MaxWallclock
	return &runner{session: g.watcher.session, loop: Loop{Name: req.Name, Bounds: req.Bounds(), OnLap: onLap, memory: g}}, nil
}

func (g *memoryGate) listen(runner *actors.Ref) { g.watcher.runners.Store(g.check.Watch, runner) }

func (g *memoryGate) stopListening() { g.watcher.runners.Delete(g.check.Watch) }

func (r *runner) memoryPassed(pass messages.WatchPass) {
	if g := r.loop.memory; pass.Evidence != nil && g.passed == nil {
		g.passed = &pass
		r.rouse()
	}
}

// recorded reports whether the hub has stored this outcome already.
func (g *memoryGate) recorded(o *Outcome) bool {
	return g.passed != nil && g.passed.Recorded == o.Lap.Lap && g.passed.Evidence == o.Evidence
}

// renewWatch leaves a failure to the next lap, which asks again.
func (r *runner) renewWatch(watchLost) {
	check := r.loop.memory.check
	r.self.Go(func(ctx context.Context) func() {
		answer, err := actors.AskHub(ctx, r.session, check)
		if err != nil {
			return nil
		}
		return func() { r.memoryPassed(messages.WatchPass{Evidence: answer.Evidence}) }
	})
}

// endOfWatch returns the request that frees the watch's place before its time is up.
func (g *memoryGate) endOfWatch() messages.CheckGate {
	check := g.check
	check.After, check.For = g.checked, 0
	return check
}

// checkMemory is a memory gate's part of a lap.
func (r *runner) checkMemory() {
	g := r.loop.memory
	if g.passed != nil {
		r.judged(g.verdict(messages.GateVerdict{Evidence: g.passed.Evidence}, r.turn.Lap), nil)
		return
	}
	check := g.check
	check.After, check.RunID, check.NextLap = g.checked, r.turn.RunID, r.turn.Lap+1
	step(r, func(ctx context.Context, _ Turn) (messages.GateVerdict, error) {
		if deadline, bounded := ctx.Deadline(); bounded {
			check.For = time.Until(deadline)
		}
		return actors.AskHub(ctx, r.session, check)
	}, func(answer messages.GateVerdict, err error) {
		if err != nil {
			r.judged(Verdict{}, err)
			return
		}
		g.checked = answer.Checked
		r.judged(g.verdict(answer, r.turn.Lap), nil)
	})
}

func (g *memoryGate) verdict(answer messages.GateVerdict, lap int) Verdict {
	if e := answer.Evidence; e != nil {
		return Verdict{Passed: true, Evidence: e, Detail: e.Detail()}
	}
	g.nearMiss = cmp.Or(answer.NearMiss, g.nearMiss)
	return Verdict{Detail: cmp.Or(g.nearMiss, "no memory states it yet"), Changed: answer.NearMiss != "" && lap > 1}
}
