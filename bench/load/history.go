package load

import (
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// Outcome is what a caller knows of its call.
type Outcome string

// The outcomes.
const (
	OK Outcome = "ok"
	// Refused calls had no effect.
	Refused Outcome = "refused"
	// Unknown calls may take effect, at any time after they began.
	Unknown Outcome = "unknown"
)

// NoReply is the code of a call whose session died or hung.
const NoReply messages.Code = "no_reply"

// NotStarted begins the error of a call whose agent got no session under its own name within rig.Patience.
const NotStarted = "the session did not start"

// Life is one process of an agent.
type Life struct {
	Agent string
	N     int
}

// Call is one tool call. Times count from the start of the load.
type Call struct {
	Life
	Tool       string
	Begin, End time.Duration
	Outcome    Outcome
	Code       messages.Code `json:",omitempty"`
	Error      string        `json:",omitempty"`
}

// Write is one attempt to store an item. Only attempts under one idempotency key share an Item.
type Write struct {
	Call
	Item string
	// ID is what the reply calls the stored item, if anything.
	ID string
	// Removes says that the call deletes the item instead.
	Removes bool
}

// Read is a read whose right answer the caller knew.
type Read struct {
	Call
	Want, Got string
}

// ReceivedMail is a message as its recipient saw it.
type ReceivedMail struct {
	ID   uint64
	Item string
}

// Page is a successful read of a mailbox.
type Page struct {
	Call
	// Acked is the newest message whose acknowledgement was confirmed by then.
	Acked   uint64
	Letters []ReceivedMail
}

// LockCall is a mesh_lock. State is its result, or the details of its refusal.
type LockCall struct {
	Call
	Path, Action string
	State        messages.LockState
}

// StateCall is a mesh_state. Result is its result, or the details of its refusal.
type StateCall struct {
	Call
	Args   messages.State
	Result messages.StateResult
}

// Command is one attempt to run a command, with the last that was heard of it.
type Command struct {
	Call
	Token string
	Keyed bool
	Slot  bool
	// Lingers says that the command and its children run until something ends them.
	Lingers bool
	// MayLackHelper says that the session ran it by itself, or died before it could say.
	MayLackHelper bool
	// Succeeded says that it was reported as completed with exit code 0.
	Succeeded bool
}

// Run is one loop.
type Run struct {
	Token string
	// ByCommand says that the gate is a command and not a memory.
	ByCommand bool
	// MayPass says that another agent stated the fact, or that the command could pass with its protected file untouched.
	MayPass bool
	// Done says that a reply or the ledger has the run as DONE.
	Done bool
}

// TaskCall is a task_claim, a task_finish, or a task_update that releases.
type TaskCall struct {
	Call
	ID string
	// Claim is the fence of a claim that was granted, and Commit the one with which a finish said the task was done.
	Claim  uint64 `json:",omitempty"`
	Commit string `json:",omitempty"`
}

// Note is what the person has written on a task.
type Note struct{ Task, Text string }

// LandCall is a call that answered with a landing.
type LandCall struct {
	Call
	Landing messages.Landing
}

// Commit is one of the target's. Landing is the id in its message, if any.
type Commit struct {
	ID, Tree, Landing string
	// Unverified says that its message has that trailer.
	Unverified bool
}

// Target is what git says of the target branch. Its first commit is left out.
type Target struct {
	// Moves is its reflog, and Commits its history by first parents. Both begin with the newest.
	Moves, Commits []Commit
	// Lines has the lines of the files that tasks and branches have brought to it.
	Lines map[string]bool
	// Secrets are those that its history has, or with pull requests any object of the remote.
	Secrets []string
}

// Death is the end of a session. By End the hub had given its name to the next.
type Death struct {
	Life
	Begin, End time.Duration
	// Unplanned says how it ended, if nobody killed it.
	Unplanned string
}

// Mark is a line that a command or a gate wrote as it ran.
type Mark struct{ What, Token string }

// What a Mark says.
const (
	MarkStart = "start"
	MarkEnd   = "end"
	MarkPass  = "pass"
	// MarkTree has the id of a tree that passed the merge queue's gate.
	MarkTree = "tree"
	// MarkEdit has the name, which is also the line, of a file that was written for a task before a finish.
	MarkEdit = "edit"
	// MarkServed has a place in which the gate has started its server, and MarkStale one in which an earlier run's was still up.
	MarkServed = "served"
	MarkStale  = "stale"
	// MarkPushed has the id of a tree that was pushed for review.
	MarkPushed = "pushed"
	// MarkSecret has the token of a secret that was written.
	MarkSecret = "secret"
	// MarkHeard has a note that an agent was shown.
	MarkHeard = "heard"
)

// History is all that the agents did and saw. Calls has every call, and the other lists say more about some.
type History struct {
	Calls     []Call
	Writes    []Write
	Reads     []Read
	Pages     []Page
	Locks     []LockCall
	States    []StateCall
	Commands  []Command
	Runs      []Run
	Deaths    []Death
	Panics    []string
	TaskCalls []TaskCall
	Lands     []LandCall
	// Notes are those that the person wrote on tasks that were claimed.
	Notes []Note
	// Edits has the lines that were written and not meant to land. Withdrawn has those that their author found again and deleted.
	Edits, Withdrawn []string

	// Found has the ids of each item's copies, and Marks the lines in the order written. Audit fills them.
	Found map[string][]string
	Marks []Mark
	// Audit also reads all tasks and landings and the target, and in Kept the lines in the user's checkout and the tasks' work trees.
	Tasks    []messages.Task
	Landings []messages.Landing
	Target   Target
	Kept     map[string]bool
}
