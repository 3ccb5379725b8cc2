package messages

import "time"

// MaxReportTasks bounds the rows of a Report. Its totals are of all.
const MaxReportTasks = 1000

// Report is what has become of a project's tasks, over all runs of all crews.
type Report struct {
	// Since is zero in a report of all time.
	Since time.Time `json:"since,omitzero"`
	// NeedsYou is what waits for a person in this project, however old it is.
	NeedsYou []AttentionItem `json:"needs_you"`
	// Tasks are those that were worked on, have ended or are blocked. LeftOut counts the oldest ones, which did not fit.
	Tasks   []TaskReport `json:"tasks"`
	LeftOut int          `json:"left_out,omitempty"`
	// Total is of all the workers' time, also of that without a task.
	Total Effort `json:"total"`
	// Pauses are the times in which workers could not go on.
	Pauses []CrewPause `json:"pauses,omitempty"`
	// States counts all of the project's tasks.
	States map[TaskState]int `json:"states"`
}

// CrewPause is a time in which a crew could not go on, for one reason.
type CrewPause struct {
	Began  time.Time `json:"began"`
	Ended  time.Time `json:"ended"`
	Reason string    `json:"reason"`
}

// Effort is what work has taken.
type Effort struct {
	Laps   int   `json:"laps"`
	Tokens int64 `json:"tokens"`
	// CostUSD is as the hosts report it. Unpriced counts the tokens of those that report none.
	CostUSD  float64 `json:"cost_usd"`
	Unpriced int64   `json:"unpriced_tokens,omitempty"`
	// TimeS is the time that was spent on tasks, and PhaseS has all time by phase.
	TimeS  float64           `json:"time_s"`
	PhaseS map[Phase]float64 `json:"phase_s,omitempty"`
}

// TaskReport is one task's row of a Report.
type TaskReport struct {
	// Task is in brief.
	Task
	Effort
	// TestsAdded is nil unless a gate that knows the tests by name has passed the work.
	TestsAdded *int `json:"tests_added,omitempty"`
	// Change is nil unless this repository has the commit that landed.
	Change *ChangeSize `json:"change,omitempty"`
	// Concerns say why it deserves a look.
	Concerns []Concern `json:"concerns,omitempty"`
	// Conversations are those that hosts had for it, oldest first.
	Conversations []HostConversation `json:"conversations,omitempty"`
}

// ChangeSize counts the files and lines of a change.
type ChangeSize struct {
	Files   int `json:"files"`
	Added   int `json:"added"`
	Removed int `json:"removed"`
}

// ConcernKind names a reason to look at a task's work.
type ConcernKind string

// The kinds of Concern.
const (
	ConcernUnverified ConcernKind = "unverified"
	ConcernUntested   ConcernKind = "untested"
	ConcernFlagged    ConcernKind = "flagged"
	ConcernDisputed   ConcernKind = "disputed"
	ConcernFlaky      ConcernKind = "flaky"
	ConcernConflict   ConcernKind = "conflict"
)

// Concern is a reason to look at a task's work.
type Concern struct {
	Kind   ConcernKind `json:"kind"`
	Detail string      `json:"detail"`
}

// HostConversation is one that a host had for a task.
type HostConversation struct {
	Host string `json:"host"`
	ID   string `json:"id"`
	// Resume is the command that goes on with it, and Dir the directory in which it took place.
	Resume string `json:"resume"`
	Dir    string `json:"dir"`
}
