package messages

import "time"

// Limits and defaults of a crew.
const (
	MaxCrewAgents     = 64
	DefaultCrewAgents = 3
	// DefaultTaskLaps is for each attempt at a task, and DefaultTaskTime for all of one crew's attempts at it.
	DefaultTaskLaps      = 5
	DefaultTaskTime      = time.Hour
	DefaultCrewTime      = 8 * time.Hour
	DefaultRunnerRetries = 4
)

// CrewBounds limit a crew. Laps and times that are 0 take their defaults. Tokens and attempts that are 0 are not bounded.
type CrewBounds struct {
	TaskLaps   int
	TaskTokens int64
	TaskTime   time.Duration
	Tokens     int64
	Time       time.Duration
	// Attempts counts the claims of all workers. A single task has MaxTaskAttempts.
	Attempts int
}

// WorkerStatus is what one of a crew's workers is doing.
type WorkerStatus struct {
	Worker string `json:"worker"`
	// Task is empty while it waits for one.
	Task  string `json:"task,omitempty"`
	Title string `json:"title,omitempty"`
	Lap   int    `json:"lap,omitempty"`
	// Tokens are those that it has spent on the task.
	Tokens int64  `json:"tokens"`
	Doing  string `json:"doing"`
	// Milestone says that Doing is worth a line of a log, as the outcome of a lap is and the agent's chatter is not.
	Milestone bool `json:"milestone,omitempty"`
}

// CrewSummary is how a crew's run ended.
type CrewSummary struct {
	// Done are the tasks that it has finished, and Open all that are not done, each with its Reason.
	// A task that was cancelled before the run is in neither.
	Done []Task `json:"done"`
	Open []Task `json:"open"`
	// States counts all of the project's tasks.
	States map[TaskState]int `json:"states"`
	// Stopped says why it ended while there was still work to do.
	Stopped  string `json:"stopped,omitempty"`
	Attempts int    `json:"attempts"`
	Tokens   int64  `json:"tokens"`
	// CostUSD is as the host reports it, and absent if it reports none.
	CostUSD   float64 `json:"cost_usd,omitempty"`
	DurationS float64 `json:"duration_s"`
}

// Succeeded reports whether there are tasks, and every one is done that was not cancelled before the run.
func (s CrewSummary) Succeeded() bool { return len(s.Open) == 0 && s.States[TaskDone] > 0 }
