package persistence

import "github.com/crewlatch/crewlatch/messages"

// The tables of the hosts' hooks. Each comment gives the key's parts.
var (
	// RunClaims: Str(run id).
	RunClaims = newTable[messages.RunClaim]("run-claim")
	// EditedTrees: Str(machine), Str(conversation), Str(subagent), Str(directory). The value is the directory of a work tree that the present turn has edited.
	EditedTrees = newTable[string]("turn-edited")
)
