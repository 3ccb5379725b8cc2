package machine

import (
	"cmp"
	"slices"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	// MaxChecks bounds the stops that one gate checks in a turn. An agent can cancel a run, and so escape that run's own bounds.
	MaxChecks = messages.DefaultIterations
	// maxHeard bounds the failing trees that a turn remembers, and maxTold the failing tests that a conversation does.
	maxHeard = 8
	maxTold  = 100
	// maxDetail is in bytes.
	maxDetail = 300
)

func do(action messages.StopAction) messages.StopDecision {
	return messages.StopDecision{Action: action}
}

func notDone(detail string) messages.StopDecision {
	return messages.StopDecision{Action: messages.StopNotDone, Detail: detail}
}

// stop decides whether the gate runs. The promise is that failing work is never called done, and that the agent
// hears of it once for each state of the tree. It is not that the agent may never stop.
func (s *step) stop() messages.StopDecision {
	parent := messages.ParentOf(s.e.Agent)
	if slices.ContainsFunc(s.Turns, func(t messages.AgentTurn) bool { return t.ByHook() && t.Agent == parent }) {
		return do("") // The tree is its parent's too, whose own stop checks it.
	}
	turn, facts, tree := s.takeOver(), s.e.Stop, s.e.Tree
	heard := slices.IndexFunc(turn.Heard, func(f messages.Failure) bool { return f.Tree == tree })
	switch {
	case s.Pause.Lasts(s.e.At):
		s.Unsettled = s.Unsettled || facts.Changed
		return do(messages.StopPaused)
	case facts.Awaiting != "":
		s.Unsettled = true
		return do(messages.StopAwaiting)
	case tree == s.Passed || facts.ByOthers:
		return do("")
	case heard >= 0 && facts.ID != "" && facts.ID == turn.Stop:
		return do(messages.StopRepeated)
	case heard >= 0:
		return notDone(turn.Heard[heard].Detail)
	case !facts.Changed && len(turn.Heard) == 0:
		return s.reminder()
	}
	s.Unsettled = true
	switch {
	case facts.CheckedOut:
		return do(messages.StopCheckedOut)
	case turn.Checks >= MaxChecks:
		return notDone("this turn has had all its checks")
	}
	turn.Checks, turn.Stop = turn.Checks+1, facts.ID
	return do(messages.StopCheck)
}

// reminder is for a turn that calls for no check of its own.
func (s *step) reminder() messages.StopDecision {
	switch {
	case !s.Unsettled || !s.e.Stop.Differs:
		return do("")
	case s.Failure.Tree == s.e.Tree:
		return notDone(s.Failure.Detail)
	default:
		return do(messages.StopUnchecked)
	}
}

// WasTold reports whether the agent's conversation has been sent back for a failing test. Its stops are then judged
// so that tests which were red at the baseline hide nothing else.
func WasTold(b messages.Baseline, agent string) bool {
	i := indexOfConversation(b, cmp.Or(messages.ParentOf(agent), agent))
	return i >= 0 && len(b.Conversations[i].Told) > 0
}

// fail takes a lap that failed. Its Agent is set if it was a stop's.
func (s *step) fail() messages.StopDecision {
	s.Unsettled, s.Failure = true, messages.Failure{Tree: s.e.Tree, Detail: messages.Clip(s.e.Detail, maxDetail)}
	if s.noteUnaccepted(s.e.PutAway); s.e.Agent == "" {
		return do("")
	}
	if i := indexOfTurn(s.Baseline, s.e.Agent); i >= 0 {
		heard := s.Turns[i].Heard
		s.Turns[i].Heard = append(slices.Clone(heard[max(len(heard)+1-maxHeard, 0):]), s.Failure)
	}
	c := s.conversation()
	news := slices.DeleteFunc(slices.Clone(s.e.Tests), func(name string) bool { return slices.Contains(c.Told, name) })
	if s.e.OnlyOld && len(news) == 0 {
		return notDone(s.Failure.Detail)
	}
	c.Told = slices.Concat(news, c.Told)
	c.Told = c.Told[:min(len(c.Told), maxTold)]
	return do(messages.StopSendBack)
}
