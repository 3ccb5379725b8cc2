package tools

import (
	"context"

	"github.com/crewlatch/crewlatch/messages"
)

// effect says how a keyed call is kept from having its effect twice.
type effect int

const (
	// command: the key is claimed on disk before the tool starts. It is safe for any tool.
	command effect = iota
	// hubWrite: the tool makes at most one write, with the call's context, and the key commits with it.
	hubWrite
	// noEffect: only the result is stored.
	noEffect
)

// overHTTP says to which keys the hub itself offers a tool.
type overHTTP int

const (
	// toNobody is for a tool that needs a machine's commands or files.
	toNobody overHTTP = iota
	toAgents
	toAgentsAndReaders
)

// traits are what the path knows about a tool beyond its Info. Each zero value is the safe choice: a keyed call is
// claimed before it starts, its whole result is masked, its sources are unknown, and the hub does not offer it.
type traits struct {
	effect effect
	// writesFirst says that the hubWrite is always made, and at once. The hub's
	// refusal of a used key then spares looking the key up.
	writesFirst bool
	// failsUnrun says that a command returns an error only if nothing ran.
	failsUnrun bool
	// sourceFree attests for the tool, given its arguments. It may be nil.
	sourceFree func(args any) bool
	// resume brings a stored result up to date if it stood for work that was still under way, and otherwise returns nil. It may be nil.
	resume func(ctx context.Context, call *Call, stored messages.RawJSON) (any, error)

	// cwd returns the argument with which a caller names the work tree, for a tool that has one. It may be nil.
	cwd func(args any) string

	// maskOnly narrows masking to the result's keys that hold command output or file text.
	maskOnly []string
	// unmasked says that no key does. A call that has read a file is masked all the same.
	unmasked bool
	// diagnoses says that the tool answers even if the settings cannot be read or the hub is down.
	diagnoses bool

	overHTTP overHTTP
	// hosted changes the copy of the tool that the hub offers. It may be nil.
	hosted func(*Tool)
}

func always(any) bool { return true }

// The traits of the tools that only pass agents' own data to and from the hub.
var (
	readsHub  = traits{effect: noEffect, sourceFree: always, unmasked: true, overHTTP: toAgentsAndReaders}
	writesHub = traits{effect: hubWrite, sourceFree: always, unmasked: true, overHTTP: toAgents}
	// writesHubAtOnce is for a tool whose first act is its write.
	writesHubAtOnce = traits{effect: hubWrite, writesFirst: true, sourceFree: always, unmasked: true, overHTTP: toAgents}
	// readsOrWritesHub is for a tool with actions that a reader may use. The hub refuses a reader the others.
	readsOrWritesHub = traits{effect: hubWrite, sourceFree: always, unmasked: true, overHTTP: toAgentsAndReaders}
)

// usesWorkTree holds for a tool that needs a machine's commands or files, or may.
func (t *Tool) usesWorkTree() bool { return t.cwd != nil || t.overHTTP == toNobody && !t.diagnoses }

// with completes the definition of a built-in tool.
func (t *Tool) with(traits traits) *Tool {
	t.traits = traits
	return t
}

// leavesKeyFree reports whether a call that failed is known to have had no effect, and to be worth running again.
func (c *Call) leavesKeyFree(failure *messages.Error) bool {
	switch {
	case c.refused.Load():
		return true
	case c.Tool.foreign:
		return c.Tool.effect == noEffect && (failure.Retryable || failure.Code == messages.Cancelled)
	case c.Tool.effect != command:
		return true
	case c.panicked.Load():
		return false
	}
	switch failure.Code {
	case messages.InvalidInput, messages.TooLarge, messages.NotFound, messages.Denied, messages.Overloaded:
		return true
	default:
		return c.Tool.failsUnrun
	}
}

// lineage returns what the result of a call that has run was derived from.
func (c *Call) lineage() messages.Lineage {
	if c.files.Seen() {
		if sources, complete := c.files.Sources(); complete && c.Tool.ReadsOnlyFiles {
			return messages.Lineage{State: messages.LineageSources, Sources: sources}
		}
	} else if c.attested.Load() || c.Tool.sourceFree != nil && c.Tool.sourceFree(c.Args) {
		return messages.Lineage{State: messages.LineageSourceFree}
	}
	return messages.Lineage{}
}
