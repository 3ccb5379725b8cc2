package persistence

import "github.com/crewlatch/crewlatch/messages"

// The tables of the merge queue and of tasks. Each comment gives the key's parts.
var (
	// Queues: Str(project), Str(machine), Str(repository), Str(target).
	Queues = newTable[messages.QueueRecord]("queue")
	// OpenLandings: Num(number). It has the landings that have not ended, or whose author has not been told.
	OpenLandings = newTable[messages.LandingRecord]("landing-open")
	// Landings: Str(project), Num(number).
	Landings = newTable[messages.LandingRecord]("landing")
	// LandingsByCommit: Str(project), Str(head or merged commit), Num(number). The value is the number.
	LandingsByCommit = newTable[uint64]("landing-commit")
	// LandingCounts: no part. The value is the tenant's last number.
	LandingCounts = newTable[uint64]("landing-count")

	// Backlogs: Str(project).
	Backlogs = newTable[messages.BacklogRecord]("backlog")
	// Tasks: Str(project), Num(number).
	Tasks = newTable[messages.TaskRecord]("task")
	// TaskBodies: Str(project), Num(number).
	TaskBodies = newTable[string]("task-body")
	// TaskPlans: Str(project), Num(number of the first task that its import added).
	TaskPlans = newTable[string]("task-plan")
	// TaskNotes: Str(project), Num(task's number), Num(note's number).
	TaskNotes = newTable[messages.TaskNote]("task-note")
)
