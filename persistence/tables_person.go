package persistence

import "github.com/crewlatch/crewlatch/messages"

// The tables of what a person is shown. Each comment gives the key's parts.
var (
	// HaltedRuns: Str(project), Str(root), Str(name). The value is the id of that loop's newest halted run, until it is dealt with.
	HaltedRuns = newTable[string]("run-halted")
	// PersonMail: Num(id). It is the copy of a message to a person that stays until it is dealt with.
	PersonMail = newTable[messages.PersonMail]("mail-person")
	// Projects: Str(project), Str(machine).
	Projects = newTable[messages.KnownProject]("project")
)
