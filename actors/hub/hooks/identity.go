package hooks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// candidate is a session of the hook's machine.
type candidate struct {
	messages.SessionRecord
	agentType string
}

// identity is who a hook acts as.
type identity struct {
	// agent is empty where several could be meant. Acting as the wrong one would be worse than not acting.
	agent     string
	connected bool
	// project and root are its session's, wherever the agent has changed directory to.
	project, root string
	// guessed says that nothing but a name or the kind of host ties the session to the hook.
	guessed bool
	// oneOf are the agents that could be meant, where agent is empty.
	oneOf []string
}

// standInSuffix ends the name under which a conversation acts while it has no session.
func standInSuffix(conversation string) string {
	sum := sha256.Sum256([]byte(conversation))
	return fmt.Sprintf("-%x", sum[:3])
}

func where(among []candidate, keep func(candidate) bool) []candidate {
	return slices.DeleteFunc(slices.Clone(among), func(c candidate) bool { return !keep(c) })
}

// nearest returns the sessions that the nearest of a hook's processes has started.
func nearest(o messages.HookOrigin, among []candidate) []candidate {
	for _, process := range o.Processes {
		if found := where(among, func(c candidate) bool { return c.Host == process }); len(found) > 0 {
			return found
		}
	}
	return nil
}

// runsIn reports whether the session's MCP client is the host that hooks know by this name.
func (c candidate) runsIn(host string) bool {
	if host == "vscode" {
		host = "visual studio code"
	}
	return strings.Contains(strings.ToLower(c.agentType), host)
}

func named(agent string, sessions []candidate) identity {
	if live := where(sessions, func(c candidate) bool { return c.Agent == agent }); len(live) > 0 {
		return identity{agent: agent, connected: true, project: live[0].Project, root: live[0].Root}
	}
	return identity{agent: agent}
}

func oneOf(found []candidate) (who identity) {
	for _, c := range found {
		who.oneOf = append(who.oneOf, c.Agent)
	}
	return who
}

// identify finds the session of a hook's conversation among those that hold a name. driven is the
// agent whose loop the conversation was seen to drive, if any.
func identify(o messages.HookOrigin, sessions []candidate, driven string) identity {
	// Two conversations under one configured name are told apart by their suffix.
	namesakes := where(sessions, func(c candidate) bool {
		suffix, ok := strings.CutPrefix(c.Agent, o.Agent+"-")
		return o.Agent == "" || c.Agent == o.Agent || ok && strings.Trim(suffix, "0123456789") == ""
	})
	// A host may give the name to its hooks and keep it from its servers. Before a commit, the name is all that counts.
	if o.Host == "" {
		sessions = namesakes
	}
	found := where(sessions, func(c candidate) bool { return c.Conversation != "" && c.Conversation == o.Conversation })
	if len(found) > 1 { // A host that another has started passes on the id that it inherited.
		found = nearest(o, found)
	}
	if len(namesakes) > 0 && len(found) == 0 {
		sessions = namesakes
	}
	if len(found) == 0 {
		found = nearest(o, where(sessions, func(c candidate) bool {
			return messages.ParentOf(c.Agent) == "" && (o.Sole || c.Conversation == "" || o.Conversation == "")
		}))
	}
	switch {
	case len(found) == 1:
		return named(found[0].Agent, sessions)
	case o.Agent != "":
		who := named(o.Agent, sessions)
		who.guessed = slices.ContainsFunc(sessions, func(c candidate) bool { return c.Agent == o.Agent && c.Conversation != "" })
		return who
	case driven != "":
		return named(driven, sessions)
	case len(found) > 1 || o.Host == "" || o.Conversation == "":
		return oneOf(found)
	}
	// Some hosts start servers and hooks from different processes.
	switch found = where(sessions, func(c candidate) bool { return c.Conversation == "" && c.Project == o.Project && c.runsIn(o.Host) }); len(found) {
	case 0: // The conversation has hooks and no server.
		return identity{agent: o.Host + standInSuffix(o.Conversation)}
	case 1:
		return identity{agent: found[0].Agent, connected: true, project: o.Project, guessed: true}
	default:
		return oneOf(found)
	}
}

// serverFor returns the server that is to open a session for a hook's conversation, if its host shares servers and
// none has yet. It is one that the same host process has started in the same project directory.
func serverFor(o messages.HookOrigin, sessions []candidate) (candidate, bool) {
	if o.Host != messages.HostSharingServers || slices.ContainsFunc(sessions, func(c candidate) bool { return c.Conversation == o.Conversation }) {
		return candidate{}, false
	}
	servers := where(sessions, func(c candidate) bool { return c.Shared && c.Root == o.Root })
	if near := nearest(o, servers); len(near) > 0 {
		return near[0], true
	}
	return candidate{}, false
}

// isOthers reports whether a lock's holder is certainly not the hook's agent, nor one under whose locks it works.
// A commit does not say which subagent makes it.
func (who identity) isOthers(holder string, commit bool) bool {
	if commit {
		holder = topOf(holder)
	}
	return holder != who.agent && holder != messages.ParentOf(who.agent) && !slices.Contains(who.oneOf, holder)
}

// topOf returns a subagent's parent, and any other agent itself.
func topOf(agent string) string { return cmp.Or(messages.ParentOf(agent), agent) }
