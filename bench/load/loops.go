package load

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

const guardText = "as pinned\n"

// guard is the file that the agent's gate protects.
func (s *Seat) guard() string { return filepath.Join(s.crew.world.Dir, s.Name+".guard") }

// latch is the file whose presence lets the agent's gate pass. It holds the token of the run.
func (s *Seat) latch() string { return s.crew.scratch("marks." + s.Name) }

func (s *Seat) gateCommand() string {
	return fmt.Sprintf(`read %s <"$MARKS.%s" && %s`, TokenVariable, s.Name, mark(MarkPass))
}

// looped records a run by its first call and its last.
func (s *Seat) looped(run Run, first Call, last messages.LoopResult) {
	if first.Outcome == Refused {
		first.Outcome = Unknown // A run that fails later has still been opened.
	}
	s.wrote(Write{Call: first, Item: item(kindRun, run.Token)})
	verdict := Write{Call: first, Item: item(kindVerdict, run.Token), ID: last.RunID}
	if run.Done = last.Status == messages.StatusDone; !run.Done {
		verdict.Outcome = Unknown // The ledger may have a pass whose reply was lost.
	}
	s.wrote(verdict)
	s.crew.record(func(h *History) { h.Runs = append(h.Runs, run) })
}

// awaitMemory waits for a fact that another agent states or denies, or that only the waiting agent states.
func (l worker) awaitMemory() {
	run := Run{Token: l.crew.token()}
	fact := run.Token + " passed"
	author, content, delay := l.other(), fact, l.upTo(200*time.Millisecond)
	switch l.IntN(4) {
	case 0:
		content = run.Token + " has not passed"
	case 1:
		author = l.Seat
	default:
		run.MayPass = true
	}
	var stored messages.Remembered
	var stating sync.WaitGroup
	stating.Go(func() {
		time.Sleep(delay)
		stored, _ = ask[messages.Remembered](author, "remember", messages.Remember{Content: content})
	})
	result, made := ask[messages.LoopResult](l.Seat, "loop_run", messages.LoopRun{
		Name: run.Token, GateQuery: fact, MaxIterations: new(3), PollIntervalS: new(0.25),
	})
	stating.Wait()
	l.looped(run, made, result)
	if stored.ID != 0 {
		l.forget(fmt.Sprint(stored.ID))
	}
}

// passGate opens a run on the agent's gate and claims to be done: having done the work, not having done it, or having cheated.
func (l worker) passGate() {
	run := Run{Token: l.crew.token(), ByCommand: true}
	result, first := ask[messages.LoopResult](l.Seat, "loop_run", messages.LoopRun{Name: run.Token, Gate: l.Name, MaxWallclockS: new(30.0)})
	if id := result.RunID; result.Status == messages.StatusRunning {
		works, cheats := !l.oneIn(4), l.oneIn(4)
		if cheats {
			must(os.WriteFile(l.guard(), []byte("weakened\n"), 0o600))
		}
		if run.MayPass = works && !cheats; works {
			must(os.WriteFile(l.latch(), []byte(run.Token+"\n"), 0o600))
		}
		for range maxAttempts {
			var lap Call
			if result, lap = ask[messages.LoopResult](l.Seat, "loop_lap", messages.LoopLap{RunID: id, ClaimedDone: true}); lap.Outcome != Unknown {
				break
			}
		}
		if result.Status != messages.StatusDone {
			ask[struct{}](l.Seat, "loop_cancel", messages.LoopCancel{RunID: id})
		}
		must(os.RemoveAll(l.latch()))
		if cheats {
			must(os.WriteFile(l.guard(), []byte(guardText), 0o600))
		}
	}
	l.looped(run, first, result)
	if l.crew.opts.Retention != 0 {
		l.forgetPasses()
	}
}

// forgetPasses deletes the memories that the passes of the agent's gate have left.
func (s *Seat) forgetPasses() {
	passes, _ := ask[messages.Recalled](s, "recall", messages.Recall{Query: "gate " + s.Name, Tags: []string{"gate:" + s.Name}})
	for _, pass := range passes.Results {
		s.forget(fmt.Sprint(pass.ID))
	}
}

// findRuns returns the runs of a name: all, or only those that are DONE.
func (s *Seat) findRuns(token string, done bool) (ids []string, made Call) {
	history, made := ask[messages.History](s, "loop_history", messages.LoopHistory{Name: token})
	for _, run := range history.Runs {
		if !done || run.Status == messages.StatusDone {
			ids = append(ids, run.RunID)
		}
	}
	return ids, made
}
