// Package machine holds the rules by which a baseline moves, and by which an agent's stop is answered. It touches no
// disk, clock or repository: sessions report facts, and the ledger applies Step to them.
//
// The rules never work out who wrote a line. Where they cannot tell whose a change is, the baseline stays, and a
// person decides. Facts about a baseline that has changed since may hold a file, and never take one.
package machine

import (
	"maps"
	"slices"

	"github.com/crewlatch/crewlatch/messages"
)

// step is one event on its way through a baseline.
type step struct {
	messages.Baseline
	gate messages.Gate
	e    messages.BaselineEvent
	// current says that nothing has happened since the facts were gathered, and unmoved that the baseline's files are the same.
	current, unmoved bool
}

// Step returns what becomes of a gate's baseline by an event, and what that event calls for. It leaves b as it is.
func Step(gate messages.Gate, b messages.Baseline, e messages.BaselineEvent) (messages.Baseline, messages.StopDecision) {
	s := step{Baseline: b, gate: gate, e: e, current: e.Seen == b.Version, unmoved: e.Seen >= b.Moved}
	s.Version++
	s.Except, s.Held = editable(b.Except), editable(b.Held)
	s.Turns, s.Conversations = slices.Clone(b.Turns), slices.Clone(b.Conversations)
	var decision messages.StopDecision
	switch e.Kind {
	case messages.EventStarted:
		s.start()
	case messages.EventFellBack:
		s.fallBack()
	case messages.EventApproved:
		s.approve()
	case messages.EventRepinned:
		s.repin()
	default:
		if !gate.HasBaseline() { // Only a person moves pins.
			return b, decision
		}
		decision = s.follow()
	}
	return s.Baseline, decision
}

func editable[V any](m map[messages.GitPath]V) map[messages.GitPath]V {
	clone := make(map[messages.GitPath]V, len(m))
	maps.Copy(clone, m)
	return clone
}

// follow takes the events of agents' turns.
func (s *step) follow() (decision messages.StopDecision) {
	s.lose(func(t messages.AgentTurn) bool { return t.ByHook() && s.e.At.Sub(t.Since) > messages.MaxTurnAge })
	switch s.e.Kind {
	case messages.EventLooked, messages.EventOpened, messages.EventConnected:
		s.open()
	case messages.EventPrompted:
		s.prompt()
	case messages.EventWorked:
		s.work()
	case messages.EventEnded, messages.EventClosed, messages.EventDisconnected:
		s.end()
	case messages.EventLost:
		s.lose(func(t messages.AgentTurn) bool { return Loses(s.e, t) })
		s.forgetConversation()
	case messages.EventArrived:
		s.arrive()
	case messages.EventSwitched:
		s.switchBranch()
	case messages.EventPassed:
		s.pass()
	case messages.EventStopped:
		return s.stop()
	case messages.EventFailed:
		return s.fail()
	case messages.EventPaused:
		if !s.Pause.Lasts(s.e.At) {
			s.Pause.Tree = s.e.Tree
		}
		s.Pause.Until = s.e.Until
	case messages.EventResumed:
		s.Pause = messages.Pause{}
	default:
	}
	return decision
}

func (s *step) start() {
	if s.Tree != "" {
		return
	}
	s.moveTo(s.e.Tree, nil)
	s.Commit, s.Head, s.Merging, s.Merged, s.Target = s.e.Head, s.e.Head, s.e.Merging, s.e.Merged, s.e.Target
	if s.e.Idle {
		s.Idle = s.e.Work
	}
}

// fallBack keeps the held files, since the work that they were held for may still come back.
func (s *step) fallBack() {
	if s.unmoved {
		s.moveTo(s.e.Tree, nil)
		s.forgetPass()
		s.setEarlier(nil)
		s.Shelved = nil
		s.Idle, s.Disputed, s.SetAside, s.FellBack, s.Unsettled = "", "", messages.TreeChange{}, true, true
		s.Head, s.Merged = s.e.Head, s.e.Merged
	}
}

// moveTo makes a tree the baseline, but for some files that stay as they were.
func (s *step) moveTo(tree string, staying []messages.FileFact) {
	except := make(map[messages.GitPath]messages.Content, len(staying))
	for _, f := range staying {
		except[f.Path] = f.Old
	}
	s.Tree, s.Except, s.Moved = tree, except, s.Version
}

// put makes some files part of the baseline, and reports whether there was room.
func (s *step) put(files []messages.FileFact) bool {
	if len(s.Except)+len(files) > 2*messages.MaxBaselineFiles {
		return false
	}
	for _, f := range files {
		s.Except[f.Path], s.Moved, s.Failure = f.New, s.Version, messages.Failure{}
	}
	s.release(files)
	return true
}

func (s *step) release(files []messages.FileFact) {
	for _, f := range files {
		delete(s.Held, f.Path)
	}
}

// forgetPass is for tests that have changed by other means than a pass. They may have been removed on purpose, or added.
func (s *step) forgetPass() { s.Passed, s.Proven = "", "" }

func guarded(f messages.FileFact) bool { return f.Guarded }

func only(files []messages.FileFact, keep func(messages.FileFact) bool) []messages.FileFact {
	return slices.DeleteFunc(slices.Clone(files), func(f messages.FileFact) bool { return !keep(f) })
}

// Holds reports whether a file that a turn leaves changed is held. Where failures may be known, source is too: what
// failed with it in the baseline would be tolerated.
func Holds(gate messages.Gate, f messages.FileFact) bool { return f.Guarded || gate.AllowKnownFailures }

// hold records the files that agents have left changed.
func (s *step) hold(left []messages.FileFact) {
	files := slices.Concat(only(s.e.PutAway, s.isNews), left) // A reflog counts seconds, so a stash can be reported twice.
	for _, f := range files {
		if Holds(s.gate, f) {
			s.Held[f.Path] = true
		}
	}
	s.noteUnaccepted(files)
	for _, path := range s.e.Aside {
		s.Held[path] = true
	}
	if s.HeldAt = s.e.At; len(s.e.Away) > 0 {
		s.setShelves(slices.Concat(s.e.Away, s.Shelved))
		s.Moved = s.Version
	}
	if s.SetAside = (messages.TreeChange{}); s.e.Cut || len(s.Held) > messages.MaxBaselineFiles {
		s.Held, s.Overfull = nil, true
	}
}

func (s *step) isNews(f messages.FileFact) bool {
	return !slices.ContainsFunc(s.Unaccepted, func(c messages.FileFact) bool { return c.Path == f.Path && c.New == f.New })
}

// noteUnaccepted records agents' changes to guarded files, so that they are nobody else's when they come back.
func (s *step) noteUnaccepted(files []messages.FileFact) {
	var changes []messages.FileFact
	for _, f := range files {
		if f.Guarded && s.isNews(f) {
			changes = append(changes, messages.FileFact{Path: f.Path, Old: f.Old, New: f.New})
		}
	}
	changes = append(changes, s.Unaccepted...)
	s.Unaccepted = changes[:min(len(changes), messages.MaxUnaccepted)]
}

// IsPersons reports whether a prompt takes a file.
func IsPersons(b messages.Baseline, f messages.FileFact) bool { return f.Touched && !b.Held[f.Path] }

// catchUp takes what a person has changed since the last turn. No turn may be under way.
func (s *step) catchUp() {
	known := s.Idle != "" && s.e.Idle
	var left []messages.FileFact
	if !known { // Otherwise the end of the last turn has held what it left.
		left = s.e.Files
	}
	s.keepTouched(left)
	if s.hold(left); !s.current {
		return
	}
	s.Idle, s.Head, s.Merging, s.Merged, s.Target = s.e.Work, s.e.Head, s.e.Merging, s.e.Merged, s.e.Target
	if !known || s.Overfull {
		s.Left = s.versionOf(left)
		return
	}
	staying := only(s.e.Files, func(f messages.FileFact) bool { return !IsPersons(s.Baseline, f) })
	if s.moveTo(s.e.Tree, staying); len(staying) == 0 {
		s.Commit = s.e.Head
	}
	if slices.ContainsFunc(s.e.Files, func(f messages.FileFact) bool { return f.Guarded && f.Touched }) {
		s.forgetPass()
	}
	s.keepPersons(staying)
}

// pass takes the source. It takes the guarded files only together, since an added test may depend on a changed one.
// Where a person must approve, only that moves the baseline, so that they see all that is new.
func (s *step) pass() {
	if !s.unmoved || s.e.Cut || s.gate.RequireApproval {
		return
	}
	var staying []messages.FileFact
	if slices.ContainsFunc(s.e.Files, func(f messages.FileFact) bool { return f.Guarded && !f.Adds }) {
		staying = only(s.e.Files, guarded)
	}
	s.keepPassed(staying == nil)
	if s.Idle != "" { // The next prompt goes by what has changed since Idle, so the baseline moves only with that.
		if staying != nil {
			s.Passed, s.Unsettled = s.e.Passed, false
			return
		}
		s.Idle = s.e.Tree
	}
	s.release(only(s.e.Files, func(f messages.FileFact) bool { return staying == nil || !f.Guarded }))
	s.moveTo(s.e.Tree, staying)
	s.settle(s.e.Passed, s.e.Proven)
}

func (s *step) settle(passed, proven string) {
	s.Passed, s.Proven, s.Disputed = passed, proven, ""
	s.Unsettled, s.Failure, s.FellBack = false, messages.Failure{}, false
}

// approve takes the files of a dispute, which was shown with what they lose of the earlier versions.
// The agent has not heard what fails with them.
func (s *step) approve() {
	if s.forgetPass(); !s.put(s.e.Files) {
		return
	}
	s.setEarlier(nil)
	if s.Failure = (messages.Failure{}); s.Disputed == "" && len(s.e.Files) > 0 {
		s.Disputed = s.e.Tree
	}
	for i := range s.Turns {
		s.Turns[i].Heard = nil
	}
}

// repin takes a whole tree. A held file that the person was not shown, as one in a stash, stays held.
func (s *step) repin() {
	s.moveTo(s.e.Tree, nil)
	s.release(s.e.Files)
	s.settle(s.e.Passed, "")
	s.setEarlier(nil)
	s.Commit, s.Head, s.Merged, s.Overfull = s.e.Head, s.e.Head, s.e.Merged, false
	for i := range s.Turns {
		s.Turns[i].Heard = nil
	}
	if !slices.ContainsFunc(s.Turns, certain) {
		s.Idle, s.Target = s.e.Tree, s.e.Target
	}
}

// arrive takes the files of trusted commits. A local commit may be the agent's own from an earlier turn, so it frees no held file.
func (s *step) arrive() {
	if s.e.From != s.Merged {
		return
	}
	s.Head, s.Merging, s.Merged = s.e.Head, s.e.Merging, s.e.Merged
	s.keepBrought()
	files := only(s.e.Files, func(f messages.FileFact) bool { return !f.Local || !s.Held[f.Path] && !s.Overfull })
	if s.put(files) && slices.ContainsFunc(files, guarded) {
		s.forgetPass()
		s.keepArrived(files)
	}
}
