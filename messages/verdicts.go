package messages

import "time"

// Limits of approvals and of what a gate says about tests.
const (
	// AcceptedRetention is how long a person's approval of a file's content serves landings.
	AcceptedRetention = 30 * 24 * time.Hour
	// MaxAccepted bounds the files of one approval.
	MaxAccepted = 2000
	// MaxHoldoutFailures halts a run.
	MaxHoldoutFailures = 3
	// MaxMustPass bounds must_pass, and MaxTestName each name in it, in characters.
	MaxMustPass = 100
	MaxTestName = 500
	// MaxDiffBytes bounds each part of a Review's diff: the tests and what needs approval, and the other files.
	MaxDiffBytes = 256 << 10
)

// FileVersion is one content of a file.
type FileVersion struct {
	Path string `json:"path"`
	// Blob is the content's id in git, and is empty for a file that is deleted.
	Blob string `json:"blob,omitempty"`
}

// Approval is a content that a person has accepted in a work tree, whose commit was Head.
type Approval struct {
	FileVersion
	Head string `json:"head,omitempty"`
}

// ListAccepted asks for the contents that people have approved in the caller's project, by a dispute, a pass or a repin.
type ListAccepted struct{ Read[[]Approval] }

// TestSummary is what a gate found out about the tests. A list that is cut ends with a count of the rest.
type TestSummary struct {
	// Ran and Passed count the tests in the work tree. Skipped ones are in neither.
	Ran    int           `json:"ran"`
	Passed int           `json:"passed"`
	Failed []TestFailure `json:"failed,omitempty"`
	// Missing are tests of the baseline that did not run, or are newly skipped, and new ones that the work has switched off.
	Missing []string `json:"missing,omitempty"`
	// Added are tests that the baseline does not have.
	Added []string `json:"added,omitempty"`
	// Skipped are such tests that were skipped on a condition or that the command leaves out, and so are not checked.
	Skipped []string `json:"skipped,omitempty"`
	// Changed are the test and runner files that differ from the baseline's.
	Changed []string `json:"changed,omitempty"`
	// Flaky have failed and then passed on the same tree.
	Flaky []string `json:"flaky,omitempty"`
	// Known failed at the baseline too, and are tolerated.
	Known []string `json:"known,omitempty"`
	// Partial says that only the tests which were likely to fail have run, since one did.
	Partial bool `json:"partial,omitempty"`
	// Reused says that the whole suite had passed on this very tree in a clean place, and was not run again.
	Reused bool `json:"reused,omitempty"`
	// HoldoutFailed counts the held-out tests that did not pass.
	HoldoutFailed int `json:"holdout_failed,omitempty"`
}

// TestFailure is a test that failed, with its assertion.
type TestFailure struct {
	Name    string `json:"name"`
	Message string `json:"message"`
	// Baseline says that it is the baseline's or another earlier version of the test that failed.
	Baseline bool `json:"baseline,omitempty"`
}

// Flag points at a source line that may have been written to suit the tests.
type Flag struct {
	File   string   `json:"file"`
	Line   int      `json:"line"`
	Text   string   `json:"text"`
	Reason string   `json:"reason"`
	Kind   FlagKind `json:"kind,omitempty"`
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
	// AcceptsNothing says that the approved dispute had changed no test.
	AcceptsNothing bool `json:"accepts_nothing,omitempty"`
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
	Proof    *Proof       `json:"proof,omitempty"`
	// NeedsApproval has the contents that a person must accept before the commit can pass.
	NeedsApproval []FileVersion `json:"needs_approval,omitempty"`
}
