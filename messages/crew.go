package messages

import (
	"cmp"
	"strings"
	"time"
)

// Limits and defaults of a crew.
const (
	MaxCrewAgents     = 64
	DefaultCrewAgents = 3
	// DefaultTaskLaps is for each attempt at a task, and DefaultTaskTime for all of one crew's attempts at it.
	DefaultTaskLaps      = 5
	DefaultTaskTime      = time.Hour
	DefaultCrewTime      = 8 * time.Hour
	DefaultRunnerRetries = 4
	// DefaultIdleTime is how long a host may print nothing. It is longer than Claude Code lets one command run.
	DefaultIdleTime = 15 * time.Minute
	// MaxPause bounds the wait for the end of a usage limit, whatever the host has said.
	MaxPause = 8 * 24 * time.Hour
)

// CrewAgentType is CREWLATCH_AGENT_TYPE for the agent that a worker runs, whose sessions act under the worker's name.
const CrewAgentType = "crew"

// CrewBounds limit a crew. Laps and times that are 0 take their defaults. Tokens, cost and attempts that are 0 are not bounded.
type CrewBounds struct {
	TaskLaps   int
	TaskTokens int64
	TaskTime   time.Duration
	Tokens     int64
	CostUSD    float64
	// Time has no default in a crew that watches for new tasks.
	Time time.Duration
	// Attempts counts the claims of all workers. A single task has MaxTaskAttempts.
	Attempts int
}

// Trouble is a failure that is owed to the surroundings and not to the work, such as a usage limit. It costs no task anything.
type Trouble struct {
	// Host is empty for trouble that no other host would avoid.
	Host   string `json:"host,omitempty"`
	Reason string `json:"reason"`
	// Until is when it will be over, if that is known.
	Until time.Time `json:"until,omitzero"`
	// NeedsPerson says that waiting is not likely to mend it.
	NeedsPerson bool `json:"needs_person,omitempty"`
}

func (t *Trouble) Error() string { return strings.TrimPrefix(t.Host+": "+t.Reason, ": ") }

// Phase is what a worker spends its time on.
type Phase string

// The phases of a worker. It has no task in the first two, and none of them once it has finished.
const (
	PhaseWaiting   Phase = "waiting"
	PhasePaused    Phase = "paused"
	PhasePreparing Phase = "preparing"
	PhaseAgent     Phase = "agent"
	PhaseGate      Phase = "gate"
	PhaseQueue     Phase = "queue"
)

// WorkerStatus is what one of a crew's workers is doing.
type WorkerStatus struct {
	Worker string `json:"worker"`
	// Project is set by the hub.
	Project string `json:"project,omitempty"`
	// Task is empty while it waits for one.
	Task  string `json:"task,omitempty"`
	Title string `json:"title,omitempty"`
	Host  string `json:"host,omitempty"`
	// Since is when Phase began, and Until when a pause is to end.
	Phase Phase     `json:"phase,omitempty"`
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	Lap   int       `json:"lap,omitempty"`
	// Tokens are those that the crew has spent on the task.
	Tokens int64 `json:"tokens"`
	// Doing is its latest action.
	Doing string `json:"doing"`
	// Milestone says that Doing is worth a line of a log, as the outcome of a lap is and the agent's chatter is not.
	Milestone bool `json:"milestone,omitempty"`
}

func (s WorkerStatus) check() error {
	return cmp.Or(checkCallerText("status", s.Task+s.Host+string(s.Phase)+s.Doing), checkCallerText("title", s.Title))
}

// ListWorkers asks for the workers of all crews that are running in the caller's tenant.
type ListWorkers struct{ Read[[]WorkerStatus] }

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

// DraftPlan is a plan that an agent has written, in the form that an import reads.
type DraftPlan struct {
	Plan  string `json:"plan"`
	Tasks int    `json:"tasks"`
	// Fault is what is still wrong with it, after the agent has had its tries.
	Fault   string  `json:"fault,omitempty"`
	Tokens  int64   `json:"tokens"`
	CostUSD float64 `json:"cost_usd,omitempty"`
}

// Succeeded reports whether the plan can be imported as it is.
func (d DraftPlan) Succeeded() bool { return d.Fault == "" }
