package hooks

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// candidate is a session that holds an agent's name.
type candidate struct {
	messages.SessionRecord
	agentType string
}

// identity is who a hook acts as.
type identity struct {
	// agent is empty where several could be meant. Acting as the wrong one would be worse than not acting.
	agent     string
	connected bool
	// project is its session's, wherever the agent has changed directory to.
	project string
	// guessed says that nothing but a name or the kind of host ties the session to the hook.
	guessed bool
}

// standInSuffix ends the name under which a conversation acts while it has no session.
func standInSuffix(conversation string) string {
	sum := sha256.Sum256([]byte(conversation))
	return fmt.Sprintf("-%x", sum[:3])
}

// identify finds the session of a hook's conversation. driven is the agent whose loop the conversation was seen to drive, if any.
func identify(o messages.HookOrigin, sessions []candidate, driven string) identity {
	where := func(among []candidate, keep func(candidate) bool) []candidate {
		return slices.DeleteFunc(slices.Clone(among), func(c candidate) bool { return !keep(c) })
	}
	nearest := func(among []candidate) []candidate {
		for _, process := range o.Processes {
			if found := where(among, func(c candidate) bool { return c.Host == process }); len(found) > 0 {
				return found
			}
		}
		return nil
	}
	named := func(agent string) identity {
		if live := where(sessions, func(c candidate) bool { return c.Agent == agent }); len(live) > 0 {
			return identity{agent: agent, connected: true, project: live[0].Project}
		}
		return identity{agent: agent}
	}
	if o.Agent != "" {
		// Two conversations under one configured name are told apart by their suffix.
		sessions = where(sessions, func(c candidate) bool {
			suffix, ok := strings.CutPrefix(c.Agent, o.Agent+"-")
			return c.Agent == o.Agent || ok && strings.Trim(suffix, "0123456789") == ""
		})
	}
	found := where(sessions, func(c candidate) bool { return c.Conversation != "" && c.Conversation == o.Conversation })
	if len(found) > 1 { // A host that another has started passes on the id that it inherited.
		found = nearest(found)
	}
	if len(found) == 0 {
		found = nearest(where(sessions, func(c candidate) bool { return o.Sole || c.Conversation == "" || o.Conversation == "" }))
	}
	switch {
	case len(found) == 1:
		return named(found[0].Agent)
	case o.Agent != "":
		who := named(o.Agent)
		who.guessed = slices.ContainsFunc(sessions, func(c candidate) bool { return c.Agent == o.Agent && c.Conversation != "" })
		return who
	case driven != "":
		return named(driven)
	case len(found) > 1 || o.Host == "" || o.Conversation == "":
		return identity{}
	}
	// Some hosts start servers and hooks from different processes.
	switch found = where(sessions, func(c candidate) bool {
		return c.Conversation == "" && c.Project == o.Project && strings.Contains(strings.ToLower(c.agentType), o.Host)
	}); len(found) {
	case 0: // The conversation has hooks and no server.
		return identity{agent: o.Host + standInSuffix(o.Conversation)}
	case 1:
		return identity{agent: found[0].Agent, connected: true, project: o.Project, guessed: true}
	default:
		return identity{}
	}
}
