package messages

import (
	"cmp"
	"time"
)

// TaskClaim is the arguments of task_claim.
type TaskClaim struct {
	// ID is the best ready task's unless set.
	ID    string  `json:"id,omitempty"`
	WaitS float64 `json:"wait_s,omitempty"`
}

// Validate checks the limits.
func (c TaskClaim) Validate() error { return CheckNotNegative("wait_s", c.WaitS) }

// ClaimTask is a TaskClaim on its way to the hub. A claim on a task that the caller's agent has already changes nothing.
type ClaimTask struct {
	Write[Claim]
	TaskClaim
	// Beside is as in AcquireLock. Without a live session of the agent the claim lasts for TaskLease.
	Beside bool `json:"beside,omitempty"`
	// UntilIdle ends the wait once no task is claimed or landing, so that none can become ready by itself.
	UntilIdle bool `json:"until_idle,omitempty"`
	// Last names up to MaxLastTasks that are to be taken only if no other is ready.
	Last []string `json:"last,omitempty"`
}

// MaxLastTasks bounds ClaimTask.Last. Any more are not looked at.
const MaxLastTasks = 32

// MaxWait implements Waiter.
func (c ClaimTask) MaxWait() time.Duration { return Seconds(c.WaitS, 0, MaxGateWallclock) }

// Claim answers task_claim.
type Claim struct {
	Claimed bool `json:"claimed"`
	// Why says why nothing was claimed, and Idle that no task is claimed or landing either.
	Why  string `json:"why,omitempty"`
	Idle bool   `json:"idle,omitempty"`
	Task *Task  `json:"task,omitempty"`
	// Partial, which only the hub's reply has, says that the task has a body, plan or notes that are yet to be read.
	Partial bool `json:"partial,omitempty"`
	// Dir is the task's own also with NoGate. Branch is empty outside a repository.
	Dir      string    `json:"dir,omitempty"`
	Branch   string    `json:"branch,omitempty"`
	Handover *Handover `json:"handover,omitempty"`
	// Gates are those that the work must pass, as the target declares them.
	Gates []TaskGate `json:"gates,omitempty"`
	// SetupFailure is what the setup of [land] said, if it failed. The next claim runs it again.
	SetupFailure string `json:"setup_failure,omitempty"`
	// Pending says that the work tree is still being prepared. Claiming the task again joins that.
	Pending bool   `json:"pending,omitempty"`
	Next    string `json:"next,omitempty"`
}

// TaskGate is a gate's command, and the directory within the project in which that runs.
type TaskGate struct {
	Command string `json:"command"`
	Dir     string `json:"dir,omitempty"`
}

// Handover is what earlier claims of a task have left.
type Handover struct {
	Notes []TaskNote `json:"notes,omitempty"`
	// Changed are the files that differ from the target, committed or not.
	Changed []string     `json:"changed,omitempty"`
	Last    *TaskFailure `json:"last_verdict,omitempty"`
	// Missing says what earlier work is not in this work tree, and where it is.
	Missing string `json:"missing,omitempty"`
}

// ClaimFence names a claim. The hub refuses it once that claim has ended.
type ClaimFence struct {
	ID    string `json:"id"`
	Claim uint64 `json:"claim"`
}

// RecordWork stores what the owner's session has found. With neither field it only checks the claim.
type RecordWork struct {
	Write[Done]
	ClaimFence
	Tree    *TaskTree    `json:"tree,omitempty"`
	Failure *TaskFailure `json:"failure,omitempty"`
	Note    string       `json:"note,omitempty"`
}

// Validate checks the sizes.
func (r RecordWork) Validate() error { return cmp.Or(r.Tree.Validate(), checkNote(r.Note)) }

// HoldToTasks notes that the caller's agent wants to end its turn. The reply has its claimed tasks, and those that are blocked for it.
type HoldToTasks struct{ Local[[]Task] }

// TaskFinish is the arguments of task_finish.
type TaskFinish struct {
	ID   string `json:"id" required:"true"`
	Note string `json:"note,omitempty"`
	// Message is the commit's, in place of the task's title and the note. It holds for the task's later finishes too.
	Message string `json:"message,omitempty"`
	// Dispute sends work that needs approval, as for a change to an old test, to a person. Without it such work fails.
	Dispute string `json:"dispute,omitempty" desc:"why an old test must change"`
	// NoTest says why no test can show the change. The task then lands as unverified.
	NoTest string `json:"no_test,omitempty" desc:"why no test can show it"`
	// WaitS is ShellPatience unless set.
	WaitS *float64 `json:"wait_s,omitempty"`
}

// Validate checks the limits.
func (f TaskFinish) Validate() error {
	return cmp.Or(checkNote(f.Note), checkNote(f.Message), checkNote(f.Dispute), checkNote(f.NoTest), checkWait(f.WaitS))
}

// SubmitTask puts a claimed task's commit in the merge queue, or ends one with NoGate. The reply is the task in brief.
type SubmitTask struct {
	Write[Task]
	ClaimFence
	Note       string      `json:"note,omitempty"`
	Submission *Submission `json:"submission,omitempty"`
}

// Validate checks the sizes.
func (s SubmitTask) Validate() error {
	if s.Submission != nil {
		if err := s.Submission.Validate(); err != nil {
			return err
		}
	}
	return checkNote(s.Note)
}

// AwaitTask reads a whole task. It is held for Wait while the task is in the state Seen and has the landing Landing,
// and, if Claim is set, has not been claimed again.
type AwaitTask struct {
	Read[Task]
	ID      string        `json:"id"`
	Seen    TaskState     `json:"seen,omitempty"`
	Landing string        `json:"landing_id,omitempty"`
	Claim   uint64        `json:"claim,omitempty"`
	Wait    time.Duration `json:"wait_ns,omitempty"`
}

// MaxWait implements Waiter.
func (a AwaitTask) MaxWait() time.Duration { return a.Wait }

// Finish answers task_finish. A state of TaskClaimed comes with a failure, unless Pending or News is set.
type Finish struct {
	ID    string    `json:"id"`
	State TaskState `json:"state"`
	// Pending says that the gate is still running. Finishing the task again joins that.
	Pending bool `json:"pending,omitempty"`
	// News is what others have written on the task. It comes in place of a verdict.
	News string `json:"news,omitempty"`
	TaskFailure
	Landing       string        `json:"landing_id,omitempty"`
	LandingStatus LandingStatus `json:"landing_status,omitempty"`
	URL           string        `json:"url,omitempty"`
	Commit        string        `json:"commit,omitempty"`
	Target        string        `json:"target,omitempty"`
	Unverified    bool          `json:"unverified,omitempty"`
	// Reason says why work that has landed is unverified.
	Reason string `json:"reason,omitempty"`
	Proof  *Proof `json:"proof,omitempty"`
	Next   string `json:"next,omitempty"`
}

// TaskRecord is a Task as it is stored, without its body, notes and evidence. A waiting task is stored as ready.
type TaskRecord struct {
	Task
	Project string `json:"project"`
	// HasBody says that there is a body, and NoteCount counts the notes that were ever written.
	HasBody   bool   `json:"has_body,omitempty"`
	NoteCount uint64 `json:"note_count,omitempty"`
	// PlanNumber names its stored Plan, which the tasks of one import share. It is 0 for none.
	PlanNumber uint64 `json:"plan_number,omitempty"`
	// News is the number of the newest note that is meant for the task's agent, and Heard that of the newest that it has been given.
	News  uint64 `json:"news,omitempty"`
	Heard uint64 `json:"heard,omitempty"`
	// Session holds the claim, or else it lasts until ExpiresAt. Machine is the owner's Caller.Key.
	Session   string    `json:"session,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Machine   string    `json:"machine,omitempty"`
	// ClaimFailed says that a finish of the present claim has failed.
	ClaimFailed bool `json:"claim_failed,omitempty"`
	// Submission is what it is landing, and SubmittedBy the agent that finished it.
	Submission  *Submission `json:"submission,omitempty"`
	SubmittedBy string      `json:"submitted_by,omitempty"`
}

// BacklogRecord counts a project's tasks. A task with a higher number is part of an import that did not finish.
type BacklogRecord struct {
	Project string `json:"project"`
	Last    uint64 `json:"last"`
}

// CleanedTree is a task's work tree that `task clean` has looked at.
type CleanedTree struct {
	ID      string `json:"id"`
	Dir     string `json:"dir"`
	Removed bool   `json:"removed"`
	// Kept says why it was not removed.
	Kept string `json:"kept,omitempty"`
	// Saved names the files that its agent made and that did not land, and says where they are now.
	Saved string `json:"saved,omitempty"`
}

// CleanedTrees answers `task clean`.
type CleanedTrees struct {
	Trees []CleanedTree `json:"trees"`
}

const (
	// TreeRetention is how long a work tree with work that has not landed outlives both its task and its last change.
	TreeRetention = min(14*24*time.Hour, maxRetention)
	// KeptFilesRetention is how long the files that an agent made and that did not land outlive their work tree.
	KeptFilesRetention = min(14*24*time.Hour, maxRetention)
)

// ReopenTask blocks a done task whose work, which landed as Commit, the target has lost.
type ReopenTask struct {
	Write[Task]
	ID     string `json:"id"`
	Commit string `json:"commit"`
	Reason string `json:"reason"`
}

// Validate checks the sizes.
func (r ReopenTask) Validate() error { return checkNote(r.Reason) }

// Revert answers `task revert`.
type Revert struct {
	// Task is in brief. It is blocked once the target has lost its work.
	Task Task `json:"task"`
	// Landing is that of the reversal. There is none if the target had lost the work already.
	Landing *Landing `json:"landing,omitempty"`
	// Dependents are the tasks that come after it, directly or not, in brief.
	Dependents []Task `json:"dependents"`
}

// Succeeded reports whether the task's work is off the target.
func (r Revert) Succeeded() bool { return r.Task.State != TaskDone }
