package loop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// Stop is an agent's wish to end its turn.
type Stop struct {
	Agent string
	// ID is as in messages.StopFacts.
	ID string
	// Judged names the gates on which a loop of the agent's own has had a lap at this stop.
	Judged []string
	// GoesOn says that the caller makes the laps or ends the turn at once, with nothing in between that changes a file.
	GoesOn bool
}

// stopping is a Stop on its way through the gates of a work tree.
type stopping struct {
	*Gates
	Stop
	messages.StopRuns
	// parts are the directories of the gates, and open the agent's runs.
	parts []string
	open  []messages.RunRecord
	stopLook
}

// stopLook is a stop's snapshot, which also serves the step that follows within maxLookAge: the first lap, or the turn's end.
type stopLook struct {
	now snapshot.State
	// versions has, by gate, that of its baseline from before the snapshot, and with the stop's own event.
	versions map[string]uint64
}

const maxLookAge = 500 * time.Millisecond

// OpenStopRuns puts a stop to each on_stop gate, and opens a run on those that have to check it. What cannot be checked
// is among the notices, and is listed under what needs a person.
func (g *Gates) OpenStopRuns(ctx context.Context, stop Stop) (messages.StopRuns, error) {
	held, err := g.baselines(ctx)
	if err != nil {
		return messages.StopRuns{}, err
	}
	s := &stopping{Gates: g, Stop: stop}
	pins, err := g.recoverBaselines(ctx, held)
	declared, wrong := g.settings()
	pins = slices.DeleteFunc(slices.Clone(pins), func(p messages.Pin) bool { s.parts = append(s.parts, p.Gate.Dir); return !p.Gate.OnStop })
	if len(pins) == 0 && wrong != nil {
		s.unchecked(ctx, "", wrong)
	} else if wrong == nil {
		for name, written := range declared.Gates {
			if _, found := pinOf(pins, name); written.OnStop && !found {
				_, invalid := g.Declared(name)
				s.unchecked(ctx, name, cmp.Or(invalid, err, fmt.Errorf("on_stop was not set when its baseline was taken; a person runs `crewlatch gate repin %s`", name)))
			}
		}
	}
	if len(pins) == 0 {
		return s.StopRuns, nil
	}
	if s.open, err = actors.AskHub(ctx, g.session, messages.ListOpenRuns{}); err != nil {
		return s.StopRuns, err
	}
	s.versions = map[string]uint64{}
	for _, pin := range held.Pins {
		if pin.Baseline != nil {
			s.versions[pin.Gate.Name] = pin.Baseline.Version
		}
	}
	for _, pin := range pins {
		if !slices.Contains(stop.Judged, pin.Gate.Name) {
			if err := s.put(ctx, pin); err != nil {
				s.unchecked(ctx, pin.Gate.Name, err)
			}
		}
	}
	if stop.GoesOn {
		g.stopped.Store(&s.stopLook)
	}
	return s.StopRuns, nil
}

// lookOfStop returns the snapshot of the stop that has just been put, once. It returns none if anything else has happened to
// the pins since, because facts are gathered after the pin is read that they are about.
func (g *Gates) lookOfStop(pins ...messages.Pin) snapshot.State {
	look := g.stopped.Swap(nil)
	if look == nil || look.now.Age() > maxLookAge || slices.ContainsFunc(pins, func(p messages.Pin) bool {
		version, read := look.versions[p.Gate.Name]
		return !read || p.Baseline == nil || p.Baseline.Version != version
	}) {
		return snapshot.State{}
	}
	return look.now
}

func (s *stopping) notice(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Notices, text) {
		s.Notices = append(s.Notices, text)
	}
}

func (s *stopping) unchecked(ctx context.Context, gate string, cause error) {
	s.notice("%s", s.Unchecked(ctx, gate, cause))
}

// Unchecked lists, under what needs a person, that a gate could not check a stop. It returns the notice of that.
func (g *Gates) Unchecked(ctx context.Context, gate string, cause error) string {
	detail := messages.Clip(g.mask(messages.AsError(cause).Message), messages.MaxLapDetail)
	_, _ = g.session.Ask(ctx, messages.ReportUnchecked{Root: g.root, Gate: gate, Detail: detail}) // The notice still tells them.
	return "the work was NOT checked: " + detail
}

// put reports the stop to one gate, and does what the ledger decides.
func (s *stopping) put(ctx context.Context, pin messages.Pin) error {
	v, err := s.look(ctx, pin, s.now)
	if s.now = v.now; err == nil {
		err = v.load(ctx)
	}
	if err != nil {
		return err
	}
	name := pin.Gate.Name
	var waiting messages.RunRecord
	facts, err := s.facts(ctx, v)
	for _, run := range s.open {
		if run.Status == messages.StatusPause && run.Gate.Name == name && run.Gate.Dir() == s.root {
			waiting, facts.Awaiting = run, run.Gate.Last.Tree
		}
	}
	if err != nil {
		return err
	}
	decision, err := v.report(ctx, messages.BaselineEvent{Kind: messages.EventStopped, Agent: s.Agent, Tree: v.now.Tree, Stop: facts})
	if err != nil {
		return err
	}
	s.versions[name]++
	switch decision.Action {
	case messages.StopCheck:
		started, err := s.ask(ctx, messages.StartGateRun{Name: messages.StopRunPrefix + name, Bounds: messages.LoopRun{}.GateBounds(), Kind: messages.RunByAgent, Gate: name})
		if err != nil {
			return err
		}
		s.Runs = append(s.Runs, started.Run)
	case messages.StopRepeated:
		s.Repeated = true
	case messages.StopNotDone:
		s.GivenUp = append(s.GivenUp, name)
		s.notice("%s", NotDone(name, decision.Detail))
	case messages.StopUnchecked:
		s.notice("earlier work in this tree has NOT passed the gate %q; `crewlatch gate check %s` tries it", name, name)
	case messages.StopCheckedOut:
		s.notice("this turn only checked out another commit, which was NOT checked")
	case messages.StopAwaiting:
		if s.notice("%s", Waits(waiting.ID)); facts.Awaiting != v.now.Tree {
			s.Paused = append(s.Paused, waiting.ID)
			s.notice("the changes since then were NOT checked")
		}
	case messages.StopPaused:
		s.notice("%s", DescribePause(v.pin.Baseline.Pause))
	default:
	}
	return nil
}

// NotDone tells a person that a turn has ended although a gate fails.
func NotDone(gate, detail string) string {
	return fmt.Sprintf("NOT DONE, the gate %q fails: %s", gate, detail)
}

// Waits tells a person of a paused run.
func Waits(runID string) string {
	return fmt.Sprintf("run %s waits for you: `crewlatch loop approve %[1]s` shows it and asks", runID)
}

// DescribePause tells a person of a pause.
func DescribePause(p messages.Pause) string {
	until := ""
	if !p.Until.IsZero() {
		until = " until " + p.Until.Local().Format("Mon 15:04")
	}
	return "checks at stops are paused" + until + ", so the work is NOT checked; `crewlatch resume` turns them on"
}

func (s *stopping) facts(ctx context.Context, v *view) (facts messages.StopFacts, err error) {
	facts.ID = s.ID
	turn, _ := machine.TurnOf(*v.pin.Baseline, s.Agent)
	if turn.Tree == "" || turn.Tree != v.now.Tree && !v.work.Store.Has(ctx, turn.Tree) {
		turn.Tree = v.base
	}
	if facts.Changed, err = v.work.Cares(ctx, turn.Tree, v.now.Tree, s.parts); err != nil || !facts.Changed {
		facts.Differs, _ = v.work.Cares(ctx, v.base, v.now.Tree, s.parts) // It then holds.
		return facts, err
	}
	changes, err := v.work.Store.Diff(ctx, turn.Tree, v.now.Tree)
	if err != nil {
		return facts, err
	}
	facts.ByOthers = s.changedByOthers(ctx, v, turn, changes)
	if turn.Head != "" && v.now.Head != "" && v.now.Head != turn.Head {
		facts.CheckedOut, err = v.work.OnlyCheckedOut(ctx, turn, v.now, changes)
	}
	return facts, err
}

// changedByOthers reports whether each file that has changed in a turn was edited meanwhile by another agent, whose own stop will check it.
// The locks of its edits tell.
func (s *stopping) changedByOthers(ctx context.Context, v *view, own messages.AgentTurn, changes []snapshot.Change) bool {
	others := slices.DeleteFunc(slices.Clone(v.pin.Baseline.Turns), func(t messages.AgentTurn) bool {
		return !t.ByHook() || t.Tree == v.now.Tree || t.Agent == own.Agent || messages.ParentOf(t.Agent) == own.Agent
	})
	if len(others) == 0 {
		return false
	}
	since := own.Since.Add(-time.Since(s.session.HubNow(ctx)).Round(time.Second)) // Locks go by the hub's clock.
	return !slices.ContainsFunc(changes, func(c snapshot.Change) bool {
		lock, err := actors.AskHub(ctx, s.session, messages.QueryLock{LockPath: messages.LockPath{Path: v.work.Store.Top + "/" + c.Path}})
		return err != nil || lock.ExpiresAt.Add(-messages.TurnLockIdle).Before(since) ||
			!slices.ContainsFunc(others, func(t messages.AgentTurn) bool { return t.Agent == lock.By })
	})
}

// LapAtStop makes the lap of a run that a stop calls for, however long it takes. Ending its turn is the agent's claim to be done.
func (g *Gates) LapAtStop(ctx context.Context, runID string, after int) (messages.LoopResult, error) {
	return g.makeLap(ctx, messages.LoopLap{RunID: runID, ClaimedDone: true, AtStop: true, After: &after})
}

// Pause switches the checks at stops off for the work tree, for a time, or with 0 until Resume.
func (g *Gates) Pause(ctx context.Context, length time.Duration) (pause messages.Pause, err error) {
	if length > 0 {
		pause.Until = messages.Stamp(time.Now().Add(length))
	}
	err = g.eachBaseline(ctx, true, func(v *view) (err error) {
		if v.pin.Gate.OnStop {
			_, err = v.report(ctx, messages.BaselineEvent{Kind: messages.EventPaused, Tree: v.now.Tree, Until: pause.Until})
			pause = v.pin.Baseline.Pause
		}
		return err
	})
	if err == nil && pause.Tree == "" {
		err = messages.Errorf(messages.NotFound, "no gate checks stops in %s, so there is nothing to pause", g.root)
	}
	return pause, err
}

// Resume ends a pause, and returns the guarded files that have changed since it began.
func (g *Gates) Resume(ctx context.Context) (resumed messages.Resumed, err error) {
	resumed.Changed = []messages.FileChange{}
	err = g.eachBaseline(ctx, false, func(v *view) error {
		since := v.pin.Baseline.Pause.Tree
		if since == "" {
			return nil
		}
		if resumed.WasPaused = true; !v.work.Store.Has(ctx, since) {
			since = v.base
		}
		var changes baseline.Changes
		_, err := v.report(ctx, messages.BaselineEvent{Kind: messages.EventResumed})
		if err == nil {
			changes, err = v.work.Changes(ctx, since, v.now.Tree)
		}
		for _, change := range changes.Guarded() {
			file := messages.FileChange{Path: v.work.Shown(change.Path), How: change.How(), Test: true}
			if !slices.Contains(resumed.Changed, file) && len(resumed.Changed) < messages.MaxAccepted {
				resumed.Changed = append(resumed.Changed, file)
			}
		}
		return err
	})
	return resumed, err
}
