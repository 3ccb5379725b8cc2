package session

import (
	"cmp"

	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
)

// Share tells the hub that the session's server acts on messages.CallerStarted. It must come before the session joins.
func (s *Session) Share() { s.shared.Store(s.Conversation == "" && s.Host != "" && !s.Beside) }

// sibling opens the session of another agent of the same server. The caller closes it.
func (s *Session) sibling(change func(*Options)) (*Session, error) {
	s.Introduce("")
	opts := s.start.Options
	opts.defaultName = ""
	change(&opts)
	other, err := New(opts)
	if err == nil {
		other.Introduce(s.client)
	}
	return other, err
}

// ForConversation opens the session of a conversation that uses this session's server. name is the one that the user has
// given it, if any. With inherit it asks for this session's name otherwise, which peers may have written to already.
func (s *Session) ForConversation(id, name string, inherit bool) (*Session, error) {
	return s.sibling(func(opts *Options) {
		if opts.Conversation, opts.Agent = id, cmp.Or(opts.Agent, name); inherit {
			opts.defaultName = s.Agent()
		}
	})
}

// ForSubagent opens the session of one of the agent's subagents.
func (s *Session) ForSubagent(id string) (*Session, error) {
	return s.sibling(func(opts *Options) { opts.Conversation, opts.Agent = id, messages.SubagentName(s.Agent(), id) })
}

// ForProject opens a session like this one, which has no project, in the project that its host has since named.
func (s *Session) ForProject(found *project.Project) (*Session, error) {
	found.ID = project.HubID(found.ID, s.Home, s.Remote())
	return s.sibling(func(opts *Options) { opts.Dir, opts.Project = found.Root, found })
}
