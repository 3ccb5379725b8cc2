package machine

import (
	"cmp"
	"slices"

	"github.com/crewlatch/crewlatch/messages"
)

// maxConversations bounds those that one baseline remembers.
const maxConversations = 64

// certain holds for a turn in which an agent is known to be at work.
func certain(t messages.AgentTurn) bool { return !t.Presumed }

// TurnOf returns the turn of an agent that its stop would end. One of which nothing was known began when the last ended.
func TurnOf(b messages.Baseline, agent string) (turn messages.AgentTurn, found bool) {
	if i := indexOfTurn(b, agent); i >= 0 {
		return b.Turns[i], true
	}
	return messages.AgentTurn{Agent: agent, Tree: b.Idle}, false
}

func indexOfTurn(b messages.Baseline, agent string) int {
	return slices.IndexFunc(b.Turns, func(t messages.AgentTurn) bool { return t.Agent == agent })
}

// Loses reports whether an EventLost ends a turn. Its Agent is set if the session was that agent's last.
func Loses(e messages.BaselineEvent, t messages.AgentTurn) bool {
	if t.ByHook() {
		return t.Agent == e.Agent
	}
	return t.Session == e.Session
}

// drop reports whether there was such a turn.
func (s *step) drop(which func(messages.AgentTurn) bool) bool {
	before := len(s.Turns)
	s.Turns = slices.DeleteFunc(s.Turns, which)
	return len(s.Turns) < before
}

// lose drops turns of whose end nothing is known. Whatever differs at the next look is then theirs.
func (s *step) lose(which func(messages.AgentTurn) bool) {
	if s.drop(which) {
		s.Idle, s.Unsettled = "", true
	}
}

func (s *step) begin(turn messages.AgentTurn) {
	turn.Agent, turn.Project, turn.Since = s.e.Agent, s.e.Project, s.e.At
	s.Turns = append(s.Turns[max(len(s.Turns)+1-messages.MaxTurns, 0):], turn)
	if !turn.Presumed {
		s.Idle = ""
	}
}

// fromHere is a turn that starts with the event's look.
func (s *step) fromHere() messages.AgentTurn {
	return messages.AgentTurn{Tree: s.e.Work, Head: s.e.Head, Tips: s.e.Tips}
}

// open is for the moments before an agent acts. A session whose agent has no hooks is one long turn.
func (s *step) open() {
	if s.e.Kind == messages.EventOpened {
		s.drop(func(t messages.AgentTurn) bool { return t.Presumed && t.Agent == s.e.Agent })
		s.forgetConversation()
		s.conversation()
	}
	if len(s.Turns) == 0 {
		s.catchUp()
	}
	if s.e.Kind == messages.EventConnected && indexOfConversation(s.Baseline, s.e.Agent) < 0 {
		turn := s.fromHere()
		turn.Session, turn.Presumed = s.e.Session, s.e.Agent != ""
		s.begin(turn)
	}
}

// prompt begins a turn. One of the agent's that is still open was interrupted. A subagent's prompt is not a person's.
func (s *step) prompt() {
	s.drop(func(t messages.AgentTurn) bool { return t.Presumed })
	_, interrupted := TurnOf(s.Baseline, s.e.Agent)
	s.lose(func(t messages.AgentTurn) bool { return t.Agent == s.e.Agent })
	if len(s.Turns) == 0 && messages.ParentOf(s.e.Agent) == "" {
		s.catchUp()
	} else if interrupted {
		s.hold(s.e.Files)
		if messages.ParentOf(s.e.Agent) == "" {
			s.keepTouched(s.e.Files)
		}
	}
	s.begin(s.fromHere())
}

// work begins a turn for an agent that acts without a prompt, as after a wake. What has changed since the last turn counts as its doing.
func (s *step) work() {
	if !slices.ContainsFunc(s.Turns, messages.AgentTurn.ByHook) {
		s.takeOver()
	}
}

// takeOver returns the agent's turn, which is begun if there is none, and is certain from now on.
func (s *step) takeOver() *messages.AgentTurn {
	turn, found := TurnOf(s.Baseline, s.e.Agent)
	if !found {
		turn.Session = s.e.Session
		s.begin(turn)
	}
	own := &s.Turns[indexOfTurn(s.Baseline, s.e.Agent)]
	if own.Presumed, s.Idle = false, ""; s.e.Session == "" {
		own.Session = "" // A hook has told of it, and so will of its end.
	}
	return own
}

// end ends a turn, and holds what it leaves. The end of a conversation or a session says nothing while the tree is at rest.
func (s *step) end() {
	ended := s.drop(func(t messages.AgentTurn) bool {
		if s.e.Kind == messages.EventDisconnected {
			return t.Session == s.e.Session
		}
		return t.Agent == s.e.Agent && (t.ByHook() || s.e.Kind == messages.EventEnded)
	})
	if s.e.Kind == messages.EventClosed {
		s.forgetConversation()
	}
	if s.e.Kind != messages.EventEnded {
		if !ended && (s.Idle != "" || len(s.Turns) > 0) {
			return
		}
		s.Unsettled = s.Unsettled || s.e.Tree != s.Passed // No stop has looked at it.
		if s.e.Kind == messages.EventClosed {             // A person may have edited since they interrupted the turn.
			s.keepTouched(s.e.Files)
		}
	}
	s.hold(s.e.Files)
	if s.Idle, s.Left = "", s.versionOf(s.e.Files); s.unmoved && !slices.ContainsFunc(s.Turns, certain) {
		s.Idle = s.e.Tree
	}
}

func indexOfConversation(b messages.Baseline, agent string) int {
	return slices.IndexFunc(b.Conversations, func(c messages.Conversation) bool { return c.Agent == agent })
}

// conversation returns that of the event's agent, which a subagent shares with its parent.
func (s *step) conversation() *messages.Conversation {
	agent := cmp.Or(messages.ParentOf(s.e.Agent), s.e.Agent)
	if indexOfConversation(s.Baseline, agent) < 0 {
		s.Conversations = append(s.Conversations[max(len(s.Conversations)+1-maxConversations, 0):], messages.Conversation{Agent: agent})
	}
	return &s.Conversations[indexOfConversation(s.Baseline, agent)]
}

func (s *step) forgetConversation() {
	s.Conversations = slices.DeleteFunc(s.Conversations, func(c messages.Conversation) bool { return c.Agent == s.e.Agent })
}
