package messages

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Limits of tasks.
const (
	// MaxTasks is for each project, and MaxImportTasks for one import.
	MaxTasks       = 100_000
	MaxImportTasks = 20_000
	// MaxTaskTitle and MaxTaskPath are in characters, MaxTaskBody and MaxTaskNote in bytes.
	MaxTaskTitle = 500
	MaxTaskPath  = 300
	MaxTaskBody  = 64 << 10
	MaxTaskNote  = 8 << 10
	// MaxTaskAfter and MaxTaskPaths bound a task's lists. Of its notes the newest MaxTaskNotes are kept.
	MaxTaskAfter = 1000
	MaxTaskPaths = 100
	MaxTaskNotes = 50
	// MaxUnheardNotes may wait for a task's agent. The rest is room for the notes of the hub and the agent.
	MaxUnheardNotes = 40
	// Priority 0 is the most urgent.
	DefaultPriority = 2
	LowestPriority  = 4
	// MaxTaskAttempts failed claims block a task.
	MaxTaskAttempts = 3
	// MaxTaskStops is how often in a row the stop hook sends an agent back to its task, before that is blocked.
	MaxTaskStops = 5
	// TaskLease is the life of a claim that a command makes for an agent with no live session. Each update renews it.
	TaskLease = time.Hour
	// TaskRetention is counted from a task's end.
	TaskRetention = min(365*24*time.Hour, maxRetention)

	DefaultTaskLimit = 50
	MaxTaskLimit     = 1000
)

// NotReady is the code of a claim on a named task that cannot be taken.
const NotReady Code = "not_ready"

// NoGate is the gate of a task that lands nothing, such as research.
const NoGate = "none"

// TaskState is where a task stands.
type TaskState string

// The states of a task.
const (
	TaskWaiting   TaskState = "waiting"
	TaskReady     TaskState = "ready"
	TaskClaimed   TaskState = "claimed"
	TaskLanding   TaskState = "landing"
	TaskDone      TaskState = "done"
	TaskBlocked   TaskState = "blocked"
	TaskCancelled TaskState = "cancelled"
)

// TaskStates are all of them, in the order of a task's life.
var TaskStates = []TaskState{TaskWaiting, TaskReady, TaskClaimed, TaskLanding, TaskDone, TaskBlocked, TaskCancelled}

// Ended reports whether a task in this state never changes again.
func (s TaskState) Ended() bool { return s == TaskDone || s == TaskCancelled }

const taskPrefix = "task-"

// TaskID returns the id of a project's nth task.
func TaskID(n uint64) string { return taskPrefix + strconv.FormatUint(n, 10) }

// TaskNumber reverses TaskID, and also takes the bare number. It returns 0 for any other text.
func TaskNumber(id string) uint64 {
	n, _ := strconv.ParseUint(strings.TrimPrefix(strings.TrimSpace(id), taskPrefix), 10, 63)
	return n
}

// Task is a piece of work. A list has it in brief: without the fields from Body on.
type Task struct {
	ID       string    `json:"id"`
	Title    string    `json:"title"`
	State    TaskState `json:"state"`
	Owner    string    `json:"owner"`
	After    []string  `json:"after"`
	Priority int       `json:"priority"`
	// Paths are the files and directories that it is expected to change.
	Paths []string `json:"paths,omitempty"`
	// Gate is empty for the gate of [land], and NoGate for none. Any other must pass as well as that of [land].
	Gate string `json:"gate,omitempty"`
	// Reason says why it is blocked, cancelled or unverified, or which task it waits for in vain.
	Reason string `json:"reason,omitempty"`
	// Unverified marks a task that is done without a landing, or with one whose change no test shows.
	Unverified bool   `json:"unverified,omitempty"`
	Proof      *Proof `json:"proof,omitempty"`
	// Attempts counts the claims that failed: their session died, or they were released after a failed finish.
	Attempts int `json:"attempts,omitempty"`
	// Landing is its newest landing, and Commit the one with which it reached the target.
	Landing string `json:"landing_id,omitempty"`
	Commit  string `json:"commit,omitempty"`
	// Target is the branch that it reached.
	Target string `json:"target,omitempty"`
	// Undone says what that branch has since lost of its work. Only `task show` looks.
	Undone string `json:"undone,omitempty"`

	Body  string     `json:"body,omitempty"`
	Notes []TaskNote `json:"notes,omitempty"`
	// Plan is the context of the plan that it was imported from: the title, and the text outside the tasks.
	// A claim has it, and so has a task that is asked for by its id.
	Plan string `json:"plan,omitempty"`
	// Source is its id in the file that it was imported from.
	Source string `json:"source,omitempty"`
	// Tree is where its work is, once it has been claimed.
	Tree *TaskTree `json:"tree,omitempty"`
	// Last is why its newest finish failed.
	Last *TaskFailure `json:"last_verdict,omitempty"`
	// SentBack says what its work has gone back for, and Review is the reading that last sent it.
	SentBack SentBack `json:"sent_back,omitzero"`
	Review   *Reading `json:"review,omitempty"`
	// Evidence is the record of Landing.
	Evidence *Landing `json:"evidence,omitempty"`
	// Revision counts its edits.
	Revision int `json:"revision,omitempty"`
	// Claim fences the present claim.
	Claim     uint64    `json:"claim,omitempty"`
	CreatedBy string    `json:"created_by,omitempty"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
}

// Brief returns the task as a list has it.
func (t Task) Brief() Task {
	t.Body, t.Notes, t.Source, t.Tree, t.Last, t.Evidence, t.Claim = "", nil, "", nil, nil, nil, 0
	if t.SentBack, t.Review = (SentBack{}), nil; t.Proof != nil {
		t.Proof = &Proof{Kind: t.Proof.Kind}
	}
	t.Plan, t.CreatedBy, t.CreatedAt, t.EndedAt, t.Revision = "", "", time.Time{}, time.Time{}, 0
	return t
}

// Key names the task in an exported file, so that importing that file again adds nothing, here or in another project.
func (t Task) Key() string {
	return cmp.Or(t.Source, t.ID+"."+strconv.FormatInt(t.CreatedAt.UnixMilli(), 36))
}

// TaskNote is what somebody has written on a task.
type TaskNote struct {
	By   string    `json:"by"`
	At   time.Time `json:"at"`
	Text string    `json:"text"`
	// Edit says that it tells of a change to the task's text.
	Edit bool `json:"edit,omitempty"`
}

// TaskTree is a task's branch and work tree.
type TaskTree struct {
	Branch string `json:"branch"`
	Dir    string `json:"dir"`
	// Repository is the git directory that Dir belongs to, and Machine the name of its host.
	Repository string `json:"repository"`
	Machine    string `json:"machine"`
	// Pushed is the newest commit that the remote was given, and Unpushed names what was then left uncommitted.
	Pushed   string   `json:"pushed,omitempty"`
	Unpushed []string `json:"unpushed,omitempty"`
	// BuiltOn is the target's commit that Pushed is built on.
	BuiltOn string `json:"built_on,omitempty"`
}

// Validate checks the sizes, and what another machine will pass to git.
func (t *TaskTree) Validate() error {
	if t == nil {
		return nil
	}
	if name, ok := strings.CutPrefix(t.Branch, TaskBranchPrefix); !ok || !IsPlainName(name, MaxBranchName) || len(t.Unpushed) > MaxNamedFiles+1 {
		return Errorf(InvalidInput, "%q is not a task's branch", Clip(t.Branch, 80))
	}
	for _, commit := range []string{t.Pushed, t.BuiltOn} {
		if err := checkCommitID(commit); commit != "" && err != nil {
			return err
		}
	}
	return cmp.Or(checkCallerText("directory", t.Dir), checkCallerText("repository", t.Repository), checkCallerText("machine", t.Machine))
}

// TaskBranchPrefix starts the name of each task's branch.
const TaskBranchPrefix = "crewlatch/"

// TaskFailure says what to fix.
type TaskFailure struct {
	Detail string `json:"detail,omitempty"`
	// Files are those that conflict.
	Files      []string     `json:"files,omitempty"`
	Tests      *TestSummary `json:"tests,omitempty"`
	GateOutput string       `json:"gate_output,omitempty"`
	// InQueue says that it arose from the merge with the target, and not in the task's own work tree.
	InQueue bool `json:"in_queue,omitempty"`
	// SentBack is set if the gates had passed the work, and Review if a reviewer has refused it.
	SentBack *SentBack `json:"sent_back,omitempty"`
	Review   *Reading  `json:"review,omitempty"`
}

// TaskAdd is the arguments of task_add.
type TaskAdd struct {
	Write[TaskAdded]
	Title string   `json:"title" required:"true"`
	Body  string   `json:"body,omitempty"`
	After []string `json:"after,omitempty" desc:"task ids"`
	// Priority is DefaultPriority unless set.
	Priority *int     `json:"priority,omitempty" desc:"0 (first) to 4"`
	Paths    []string `json:"paths,omitempty"`
	Gate     string   `json:"gate,omitempty" desc:"none: lands nothing"`
}

// Validate checks the limits.
func (a TaskAdd) Validate() error {
	switch {
	case len(a.Body) > MaxTaskBody:
		return Errorf(TooLarge, "body has %d bytes; the limit is %d. Commit the text as a file and name it", len(a.Body), MaxTaskBody)
	case len(a.After) > MaxTaskAfter:
		return Errorf(TooLarge, "after has %d tasks; the limit is %d", len(a.After), MaxTaskAfter)
	case len(a.Paths) > MaxTaskPaths:
		return Errorf(TooLarge, "paths has %d entries; the limit is %d. Name their directories", len(a.Paths), MaxTaskPaths)
	case a.Priority != nil && (*a.Priority < 0 || *a.Priority > LowestPriority):
		return Errorf(InvalidInput, "priority must be from 0, the most urgent, to %d, not %d", LowestPriority, *a.Priority)
	case a.Gate != "" && !IsPlainName(a.Gate, MaxGateName):
		return Errorf(InvalidInput, "gate must be the name of a declared gate, or none; not %q", Clip(a.Gate, 80))
	}
	for _, path := range a.Paths {
		if err := CheckText("each of paths", path, MaxTaskPath); err != nil {
			return err
		}
	}
	return CheckText("title", a.Title, MaxTaskTitle)
}

// TaskAdded answers TaskAdd.
type TaskAdded struct {
	ID    string    `json:"id"`
	State TaskState `json:"state"`
}

// TaskList is the arguments of task_list. Tasks are listed in the order in which they were added.
type TaskList struct {
	Read[Tasks]
	// ID asks for one whole task, and WaitS then holds the request until that has ended or is blocked.
	ID    string    `json:"id,omitempty"`
	State TaskState `json:"state,omitempty"`
	// Limit is DefaultTaskLimit unless set.
	Limit  int     `json:"limit,omitempty"`
	Offset int     `json:"offset,omitempty"`
	WaitS  float64 `json:"wait_s,omitempty"`
}

// MaxWait implements Waiter.
func (l TaskList) MaxWait() time.Duration { return Seconds(l.WaitS, 0, MaxGateWallclock) }

// Validate checks the limits.
func (l TaskList) Validate() error {
	if l.State != "" && !slices.Contains(TaskStates, l.State) {
		return Errorf(InvalidInput, "state must be one of %v, not %q", TaskStates, Clip(string(l.State), 40))
	}
	return cmp.Or(CheckNotNegative("limit", l.Limit), CheckNotNegative("offset", l.Offset), CheckNotNegative("wait_s", l.WaitS))
}

// ListTasks is TaskList for programs and people.
type ListTasks struct {
	TaskList
	// Project is the caller's unless set.
	Project string `json:"project,omitempty"`
	// Owner keeps the tasks that this agent has claimed or is landing.
	Owner string `json:"owner,omitempty"`
	// Whole gives each task with all but its notes and evidence. A page then also ends at 4 MiB.
	Whole bool `json:"whole,omitempty"`
}

// Tasks answers TaskList.
type Tasks struct {
	Tasks   []Task `json:"tasks"`
	Count   int    `json:"count"`
	HasMore bool   `json:"has_more"`
	// States counts all of the project's tasks.
	States map[TaskState]int `json:"states,omitempty"`
}

// ListBacklogs asks for each of the tenant's projects that has tasks.
type ListBacklogs struct{ Read[[]Backlog] }

// Backlog is a project's tasks at a glance.
type Backlog struct {
	Project string            `json:"project"`
	States  map[TaskState]int `json:"states"`
	// Blocked are the first DefaultTaskLimit tasks that wait for a person, in brief.
	Blocked []Task `json:"blocked,omitempty"`
}

// Actions of TaskUpdate. TaskClose is a person's alone.
const (
	TaskNoteAction = "note"
	TaskEdit       = "edit"
	TaskRelease    = "release"
	TaskBlock      = "block"
	TaskUnblock    = "unblock"
	TaskCancel     = "cancel"
	TaskClose      = "close"
)

// TaskUpdate is the arguments of task_update. The fields from Title on are for TaskEdit, and nil leaves one as it is.
type TaskUpdate struct {
	ID       string    `json:"id" required:"true"`
	Action   string    `json:"action" required:"true" enum:"note,edit,release,block,unblock,cancel"`
	Note     string    `json:"note,omitempty"`
	Title    *string   `json:"title,omitempty"`
	Body     *string   `json:"body,omitempty"`
	After    *[]string `json:"after,omitempty"`
	Priority *int      `json:"priority,omitempty"`
	Paths    *[]string `json:"paths,omitempty"`
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// Validate checks the limits, and that the arguments fit the action.
func (u TaskUpdate) Validate() error {
	edits := u.Title != nil || u.Body != nil || u.After != nil || u.Priority != nil || u.Paths != nil
	switch {
	case !slices.Contains([]string{TaskNoteAction, TaskEdit, TaskRelease, TaskBlock, TaskUnblock, TaskCancel, TaskClose}, u.Action):
		return Errorf(InvalidInput, "action must be note, edit, release, block, unblock or cancel, not %q. Only task_finish makes a task done", Clip(u.Action, 40))
	case edits && u.Action != TaskEdit:
		return Errorf(InvalidInput, "title, body, after, priority and paths go with the action edit")
	case strings.TrimSpace(u.Note) == "" && (u.Action == TaskBlock || u.Action == TaskNoteAction):
		return Errorf(InvalidInput, "the action %s needs a note: for a block, the reason that a person will read", u.Action)
	}
	edited := TaskAdd{Title: orZero(cmp.Or(u.Title, new("unchanged"))), Body: orZero(u.Body), After: orZero(u.After), Priority: u.Priority, Paths: orZero(u.Paths)}
	return cmp.Or(checkNote(u.Note), edited.Validate())
}

func checkNote(note string) error {
	if len(note) > MaxTaskNote {
		return Errorf(TooLarge, "note has %d bytes; the limit is %d", len(note), MaxTaskNote)
	}
	return nil
}

// UpdateTask is a TaskUpdate on its way to the hub. The reply is the task in brief.
type UpdateTask struct {
	Write[Task]
	TaskUpdate
	// Person says that a person asks, who may close a task, change its Gate, and end another's claim. No tool sets it.
	Person bool    `json:"person,omitempty"`
	Gate   *string `json:"gate,omitempty"`
	// Project is the caller's unless set.
	Project string `json:"project,omitempty"`
	// Revision, if set, has an edit fail with StateConflict unless that is still the task's.
	Revision *int `json:"revision,omitempty"`
	// Interrupted keeps a release from counting as a failed attempt, and Failed makes it count.
	Interrupted bool `json:"interrupted,omitempty"`
	Failed      bool `json:"failed,omitempty"`
}

// Validate keeps to a person what is a person's.
func (u UpdateTask) Validate() error {
	if !u.Person && (u.Action == TaskClose || u.Gate != nil) {
		return Errorf(Denied, "only a person can close a task or change its gate; use task_finish")
	}
	return cmp.Or(u.TaskUpdate.Validate(), TaskAdd{Title: "unchanged", Gate: orZero(u.Gate)}.Validate(), CheckProject(u.Project))
}
