package messages

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"
)

// Limits of the agents that share one server.
const (
	// MaxCallers bounds the conversations and subagents of one server. Past it, the one that has been idle longest ends.
	MaxCallers = 256
	// SubagentRetention is how long the hub remembers a subagent that has ended.
	SubagentRetention = min(time.Hour, maxRetention)
	// maxHostID bounds a host's id for a conversation or a subagent, in characters.
	maxHostID = 256
)

// HostSharingServers is the host that has several conversations use one server, and names them in its calls and hooks alike.
const HostSharingServers = "codex"

// CallerArgument is the argument in which a hook adds a CallOrigin to a tool call. No tool sees it.
const CallerArgument = "_caller"

// CallOrigin says who makes a call and where, as far as the host tells. What is empty is as for the server itself.
type CallOrigin struct {
	// Conversation is the host's id for it, and Subagent that of the subagent within it.
	Conversation string `json:"conversation,omitempty"`
	Subagent     string `json:"subagent,omitempty"`
	// Agent is the name that the user has given the conversation's agent.
	Agent string `json:"agent,omitempty"`
	// Dir is the caller's working directory.
	Dir string `json:"dir,omitempty"`
}

// Validate checks the limits.
func (o CallOrigin) Validate() error {
	return cmp.Or(
		CheckText("conversation", cmp.Or(o.Conversation, "none"), maxHostID), CheckText("subagent", cmp.Or(o.Subagent, "none"), maxHostID),
		CheckAgentName(cmp.Or(o.Agent, "none")), checkCallerText("working directory", o.Dir),
	)
}

// CallerStarted tells a server of a conversation that its host has begun, so that it opens that agent's session.
type CallerStarted struct{ CallOrigin }

// CallerEnded tells the session of a subagent, or of a conversation that shares its server, that it is over.
type CallerEnded struct{}

// EditBegun tells an agent's session that the agent is about to change a file in a work tree whose gates know their tests.
type EditBegun struct {
	Root string `json:"root"`
}

// A subagent's name is its parent's, subagentSign, and subagentDigits hexadecimal digits.
const (
	subagentSign   = "+"
	subagentDigits = 6
)

// SubagentName returns the name of the subagent that a host knows by this id. Hooks and sessions each work it out.
func SubagentName(parent, id string) string {
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%s%s%x", parent, subagentSign, sum[:subagentDigits/2])
}

// ParentOf returns the agent whose subagent has this name, or "" for any other name.
func ParentOf(name string) string {
	parent, digits, _ := strings.Cut(name, subagentSign)
	if len(digits) != subagentDigits || strings.Trim(digits, "0123456789abcdef") != "" {
		return ""
	}
	return parent
}
