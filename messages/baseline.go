package messages

import (
	"cmp"
	"slices"
	"time"
)

// Limits of baselines and of what a gate says about tests.
const (
	// BaselineRetention is how long a baseline outlives the last turn of an agent in its work tree.
	BaselineRetention = 7 * 24 * time.Hour
	// MaxTurns bounds the agents whose turns one baseline knows of, and MaxTurnAge how long a turn counts without an end.
	MaxTurns   = 256
	MaxTurnAge = 24 * time.Hour
	// AcceptedRetention is how long a person's approval of a file's content serves landings.
	AcceptedRetention = 30 * 24 * time.Hour
	// MaxAccepted bounds the files of one approval.
	MaxAccepted = 2000
	// MaxHoldoutFailures halts a run.
	MaxHoldoutFailures = 3
	// MaxMustPass bounds must_pass, and MaxTestName each name in it, in characters.
	MaxMustPass = 100
	MaxTestName = 500
	// MaxDiffBytes bounds the diff of a Review.
	MaxDiffBytes = 256 << 10
)

// FileVersion is one content of a file.
type FileVersion struct {
	Path string `json:"path"`
	// Blob is the content's id in git, and is empty for a file that is deleted. A gate without a baseline has a hash of its own here.
	Blob string `json:"blob,omitempty"`
}

// Baseline is the state of a work tree that an agent's work is judged against. It is a git tree, whose objects are
// on the work tree's machine. Only a person's changes, commits from the target branch and a pass move it.
type Baseline struct {
	Tree string `json:"tree"`
	// Merged is the newest commit of the target branch that Tree has taken up, and Head the work tree's commit when that was looked for.
	Merged string `json:"merged,omitempty"`
	Head   string `json:"head,omitempty"`
	// Passed is the tree of the latest pass, and Proven a blob that names the tests that passed in it.
	Passed string `json:"passed,omitempty"`
	Proven string `json:"proven,omitempty"`
	// PassedAndEdited is the work tree after the latest changes of a person's, if all that agents have done in it has passed.
	PassedAndEdited string `json:"passed_and_edited,omitempty"`
	// Disputed is what Tree was before a dispute was approved, until the next pass.
	Disputed string `json:"disputed,omitempty"`
	// SetAside is the agents' work that Tree did not have when a person took it out of the work tree, as a stash or a checkout does.
	SetAside TreeChange `json:"set_aside,omitzero"`
	// Idle is the work tree as the last agent left it, and IdleHead its commit. They are empty if that is not known.
	Idle     string `json:"idle,omitempty"`
	IdleHead string `json:"idle_head,omitempty"`
	// LeftAt stands in for them after a session that was killed: it is when the last agent was seen to be gone.
	LeftAt time.Time `json:"left_at,omitzero"`
	// Turns are those under way. While there is one, no change counts as a person's.
	Turns []AgentTurn `json:"turns,omitempty"`
}

// TreeChange is some files before and after a change, as two git trees that hold only those.
type TreeChange struct {
	Before string `json:"before"`
	After  string `json:"after"`
}

// TakeOver records that an agent is at work of whose turn nothing was known. What has changed since the last turn counts as its doing.
func (b *Baseline) TakeOver(agent, session string, now time.Time) {
	b.Begin(AgentTurn{Agent: agent, Session: session, Since: now, Tree: cmp.Or(b.Idle, b.Tree)})
	b.Idle, b.LeftAt = "", time.Time{}
}

// Begin adds a turn, and drops the oldest of MaxTurns. It leaves the old slice of turns as it is.
func (b *Baseline) Begin(turn AgentTurn) {
	b.Turns = append(slices.Clip(b.Turns[max(len(b.Turns)+1-MaxTurns, 0):]), turn)
}

// AgentTurn is a time in which an agent may change a work tree.
type AgentTurn struct {
	Agent string `json:"agent"`
	// Session is set for a turn that lasts as long as that session, since no hook has told of the agent's turns.
	Session string    `json:"session,omitempty"`
	Since   time.Time `json:"since"`
	// Tree is the work tree at the turn's start.
	Tree string `json:"tree"`
	// StopRuns counts the runs that the agent's stops have started in this turn.
	StopRuns int `json:"stop_runs,omitempty"`
}

// ByHook holds for a turn that a hook has told of, rather than one that stands for a whole session.
func (t AgentTurn) ByHook() bool { return t.Session == "" }

// StopRuns are the runs that an agent's stop has opened.
type StopRuns struct {
	Runs []RunRecord `json:"runs"`
	// GivenUp names the gates that have not passed, and on which the turn has had all the runs that it gets.
	GivenUp []string `json:"given_up,omitempty"`
	// Paused names runs that wait for a person, and whose work tree the turn has changed since.
	Paused []string `json:"paused,omitempty"`
}

// ListBaselines asks for the pins with a baseline that are held in a work tree of the caller's machine, by gate name.
type ListBaselines struct {
	Read[[]Pin]
	Root string `json:"root"`
}

// PutBaseline stores a gate's pin, if the one that is held has the ID Replaces, or that is empty and none is held.
// The reply says whether it did. A Pin without a Baseline gives up the one that is held.
type PutBaseline struct {
	Write[bool]
	Root     string `json:"root"`
	Replaces string `json:"replaces,omitempty"`
	Pin      Pin    `json:"pin"`
	// Hold has the pin last for BaselineRetention from now.
	Hold bool `json:"hold,omitempty"`
}

// Validate checks the gate's name and the number of turns.
func (p PutBaseline) Validate() error {
	if b := p.Pin.Baseline; b != nil && len(b.Turns) > MaxTurns {
		return Errorf(TooLarge, "a baseline has %d turns; the limit is %d", len(b.Turns), MaxTurns)
	}
	return CheckText("gate", p.Pin.Gate.Name, MaxGateName)
}

// ListAccepted asks for the contents that people have approved through disputes in the caller's project.
type ListAccepted struct{ Read[[]FileVersion] }

// TestSummary is what a gate found out about the tests. A list that is cut ends with a count of the rest.
type TestSummary struct {
	// Ran and Passed count the tests in the work tree. Skipped ones are in neither.
	Ran    int           `json:"ran"`
	Passed int           `json:"passed"`
	Failed []TestFailure `json:"failed,omitempty"`
	// Missing are tests of the baseline that did not run, or are newly skipped.
	Missing []string `json:"missing,omitempty"`
	// Added are tests that the baseline does not have.
	Added []string `json:"added,omitempty"`
	// Changed are the test and runner files that differ from the baseline's.
	Changed []string `json:"changed,omitempty"`
	// Flaky failed in the lap before, and passed now on the same tree.
	Flaky []string `json:"flaky,omitempty"`
	// Known failed at the baseline too, and are tolerated.
	Known []string `json:"known,omitempty"`
	// Reused says that the whole suite had passed on this very tree in a clean place, and was not run again.
	Reused bool `json:"reused,omitempty"`
	// HoldoutFailed counts the held-out tests that did not pass.
	HoldoutFailed int `json:"holdout_failed,omitempty"`
}

// TestFailure is a test that failed, with its assertion.
type TestFailure struct {
	Name    string `json:"name"`
	Message string `json:"message"`
	// Baseline says that it is the baseline's version of the test that failed.
	Baseline bool `json:"baseline,omitempty"`
}

// Flag points at a source line that may have been written to suit the tests.
type Flag struct {
	File   string `json:"file"`
	Line   int    `json:"line"`
	Text   string `json:"text"`
	Reason string `json:"reason"`
}

// Answer is a person's decision on a paused run.
type Answer struct {
	Approved bool   `json:"approved"`
	By       string `json:"by"`
	Reason   string `json:"reason,omitempty"`
	// Lap is the lap that it answers.
	Lap int `json:"lap"`
	// Dispute says that it answers a dispute, and not a pass.
	Dispute bool `json:"dispute,omitempty"`
}

// Review is what a person looks at before deciding on a run or a repin. No tool returns it.
type Review struct {
	// Run is nil for a repin.
	Run *LoopResult `json:"run,omitempty"`
	Dir string      `json:"dir"`
	// Dispute is the agent's reason, if it disputes a test.
	Dispute string `json:"dispute,omitempty"`
	// Files has the changed files, the tests first, up to MaxAccepted. Diff is in the same order.
	Files []FileChange `json:"files"`
	Diff  string       `json:"diff"`
	// NoDiff says why there is no diff, as when the work tree is on another machine.
	NoDiff        string `json:"no_diff,omitempty"`
	HoldoutOutput string `json:"holdout_output,omitempty"`
}

// FileChange is one file of a diff.
type FileChange struct {
	Path string `json:"path"`
	// How is added, changed or deleted.
	How string `json:"how"`
	// Test says that it is a test file, a runner's file or a protected one.
	Test bool `json:"test,omitempty"`
}

// CommitVerdict is a gate's verdict on a commit that is to land.
type CommitVerdict struct {
	Passed bool   `json:"passed"`
	Detail string `json:"detail"`
	Output string `json:"output,omitempty"`
	// ExitCode is nil if the command did not run.
	ExitCode *int         `json:"exit_code,omitempty"`
	Tests    *TestSummary `json:"tests,omitempty"`
	Flags    []Flag       `json:"flags,omitempty"`
	// NeedsApproval has the contents that a person must accept before the commit can pass.
	NeedsApproval []FileVersion `json:"needs_approval,omitempty"`
}
