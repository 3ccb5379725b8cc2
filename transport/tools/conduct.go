package tools

import "github.com/crewlatch/crewlatch/messages"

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

// conduct is what the path knows about a tool beyond its Info.
type conduct struct {
	effect effect
	// writesFirst says that the hubWrite is always made, and at once. The hub's
	// refusal of a used key then spares looking the key up.
	writesFirst bool
	// failsUnrun says that a command returns an error only if nothing ran.
	failsUnrun bool
	// sourceFree attests for the tool, given its arguments. It may be nil.
	sourceFree func(args any) bool
	// masked are the result's keys that hold command output or file text.
	masked []string
	// diagnoses says that the tool answers even if the settings cannot be read or the hub is down.
	diagnoses bool
}

func always(any) bool { return true }

var (
	hubWriter  = conduct{effect: hubWrite, sourceFree: always}
	gateOutput = []string{"gate_output", "detail"}
)

// builtIn has the tools for which the defaults of conductOf are not right.
var builtIn = map[string]conduct{
	"loop_run": {masked: gateOutput, sourceFree: func(args any) bool {
		run, ok := args.(messages.LoopRun)
		return ok && run.Gate == ""
	}},
	"loop_lap":  {masked: gateOutput},
	"loop_show": {effect: noEffect, sourceFree: always, masked: gateOutput},

	"mesh_send":   {effect: hubWrite, sourceFree: always, writesFirst: true},
	"mesh_inbox":  hubWriter,
	"mesh_lock":   hubWriter,
	"mesh_state":  hubWriter,
	"mesh_status": {effect: noEffect, sourceFree: always, diagnoses: true},

	"shell_run": {failsUnrun: true, masked: []string{"output"}},
	"shell_job": {effect: noEffect, masked: []string{"output", "command"}}, // Cancelling twice is cancelling once.

	"file_read":   {effect: noEffect, masked: []string{"content"}},
	"file_search": {effect: noEffect, masked: []string{"text"}},

	"compress":       hubWriter,
	"entity_declare": hubWriter,
}

func conductOf(t *Tool) conduct {
	if known, ok := builtIn[t.Name]; ok && !t.foreign {
		return known
	}
	switch {
	case t.ReadOnly && (t.foreign || t.OpenWorld):
		return conduct{effect: noEffect}
	case t.ReadOnly:
		return conduct{effect: noEffect, sourceFree: always}
	case t.forwards:
		return conduct{effect: hubWrite, sourceFree: always, writesFirst: true}
	default:
		return conduct{}
	}
}

// leavesKeyFree reports whether a call that failed is known to have had no effect, and to be worth running again.
func (c *Call) leavesKeyFree(failure *messages.Error) bool {
	switch {
	case c.refused.Load():
		return true
	case c.Tool.foreign:
		return c.conduct.effect == noEffect && (failure.Retryable || failure.Code == messages.Cancelled)
	case c.conduct.effect != command:
		return true
	case c.panicked.Load():
		return false
	}
	switch failure.Code {
	case messages.InvalidInput, messages.TooLarge, messages.NotFound, messages.Denied, messages.Overloaded:
		return true
	default:
		return c.conduct.failsUnrun
	}
}

// lineage returns what the result of a call that has run was derived from.
func (c *Call) lineage() messages.Lineage {
	if c.files.Seen() {
		if sources, complete := c.files.Sources(); complete && c.Tool.ReadsOnlyFiles {
			return messages.Lineage{State: messages.LineageSources, Sources: sources}
		}
	} else if c.attested.Load() || c.conduct.sourceFree != nil && c.conduct.sourceFree(c.Args) {
		return messages.Lineage{State: messages.LineageSourceFree}
	}
	return messages.Lineage{}
}
