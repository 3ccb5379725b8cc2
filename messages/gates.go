package messages

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Limits of gates.
const (
	// MaxGateName and MaxGateCommand are in characters.
	MaxGateName    = 64
	MaxGateCommand = 10_000
	// DefaultGateWallclock and MaxGateWallclock bound a run whose gate is a command.
	DefaultGateWallclock = time.Hour
	MaxGateWallclock     = 24 * time.Hour
	DefaultNoProgress    = 3
	// PinRetention is how long pins outlive a run that did not pass.
	PinRetention = min(4*time.Hour, maxRetention)
	// ApprovalWindow is how long a pass waits for a person.
	ApprovalWindow = 7 * 24 * time.Hour
	// MaxNamedFiles bounds a list of files in a result.
	MaxNamedFiles = 50
	// MaxOpenRuns bounds the open runs that one agent drives with loop_lap.
	MaxOpenRuns = 100
	// MaxReason bounds a dispute and a person's answer, in characters.
	MaxReason = 2000
)

// LapLost says that a lap ran and does not count, since its session had lost its place in the hub. It is retryable.
const LapLost Code = "lap_lost"

// The reasons that only a gate that is a command gives.
const (
	ReasonDisputed         Reason = "disputed"
	ReasonHoldout          Reason = "holdout-failed"
	ReasonAwaitingApproval Reason = "awaiting-approval"
	ReasonRejected         Reason = "rejected"
	// ReasonNotDone ends a stop's run whose agent has ended its turn although the gate fails.
	ReasonNotDone Reason = "not-done"
	// ReasonOldFailures ends one in which only tests fail that failed at the baseline, and of which the agent has heard.
	ReasonOldFailures Reason = "old-failures"
)

const (
	// GateTagPrefix starts the tag of the memory that records a pass. No agent can write such a tag.
	GateTagPrefix = "gate:"
	// GateAuthor is that memory's author, which is no possible agent's name.
	GateAuthor = "crewlatch:gate"
)

func isGateTag(tag string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(tag)), GateTagPrefix)
}

// Gate is a check that passes when its command exits with 0.
type Gate struct {
	// Name is empty for a gate that is not declared in the project's settings.
	Name    string `json:"name"`
	Command string `json:"command"`
	// Protect are globs, from the project's root, of the files that must not change during a run.
	Protect []string `json:"protect,omitempty"`
	// TimeoutS fails a lap whose command takes longer. 0 leaves only the run's wall clock.
	TimeoutS float64 `json:"timeout_s,omitempty"`
	Slot     string  `json:"slot,omitempty"`
	// AllowNew lets files be added that Protect matches.
	AllowNew bool `json:"allow_new,omitempty"`
	// RequireApproval pauses a run that passes until a person approves it.
	RequireApproval bool `json:"require_approval,omitempty"`

	// Dir is where the command runs, from the project's root.
	Dir string `json:"dir,omitempty"`
	// Env names the variables that the command needs. Their values are the session's, and are never stored.
	Env []string `json:"env,omitempty"`
	// KeepProcesses lets what the command starts outlive it, as a build daemon should.
	KeepProcesses bool `json:"keep_processes,omitempty"`
	// Strict has any failing line or stage of a pipeline fail the command.
	Strict bool `json:"strict,omitempty"`
	// OnStop has the gate check an agent that ends a turn in which it changed the work tree.
	OnStop bool `json:"on_stop,omitempty"`
	// OnStopIgnore are globs, from the project's root, of files whose change alone calls for no check at a stop.
	OnStopIgnore []string `json:"on_stop_ignore,omitempty"`

	// Tests names the test runner. The gate then needs every test of the baseline to pass, by name.
	Tests string `json:"tests,omitempty"`
	// Report is a glob, from Dir, of the JUnit files that the command writes.
	Report string `json:"report,omitempty"`
	// TestFiles and SourceFiles are globs from the root. They add to the files that the runner is known to have, and take from them.
	TestFiles   []string `json:"test_files,omitempty"`
	SourceFiles []string `json:"source_files,omitempty"`
	// AllowKnownFailures tolerates the tests that failed at the baseline.
	AllowKnownFailures bool `json:"allow_known_failures,omitempty"`
	// Holdout is a directory outside the work tree, with further tests that the agent does not see.
	Holdout string `json:"holdout,omitempty"`
}

// HasBaseline reports whether the gate's Baseline follows the agents' turns. Any other gate is pinned: its baseline starts
// with a run, and only a person moves it.
func (g Gate) HasBaseline() bool { return g.Tests != "" || g.OnStop || g.RequireApproval }

// GateList is a project's declared gates.
type GateList struct {
	Gates []Gate `json:"gates"`
}

// Pin is a gate as its baseline declares it, with that baseline. All runs on one gate in one work tree share it.
type Pin struct {
	Gate Gate `json:"gate"`
	// PinnedAt is when the baseline last moved.
	PinnedAt time.Time `json:"pinned_at"`
	// Settings is the hash of the project's settings under which the work tree's other gates may be pinned meanwhile.
	Settings string `json:"settings,omitempty"`
	// Baseline is nil in a pin that was stored with a manifest, until a lap has made a baseline of that.
	Baseline *Baseline `json:"baseline,omitempty"`
}

// Pinned is a Pin with its manifest, if it has one: the hashes by which releases before 0.3.0 pinned files.
type Pinned struct {
	Pin      Pin    `json:"pin"`
	Manifest []byte `json:"manifest,omitempty"`
}

// PinRecord is a Pin as it is stored. It lasts while a run is open on it, and until HeldUntil.
type PinRecord struct {
	Key       string    `json:"key"`
	Pin       Pin       `json:"pin"`
	HeldUntil time.Time `json:"held_until,omitzero"`
}

// RunKind says who drives a run whose gate is a command.
type RunKind string

// The kinds of run.
const (
	// RunByAgent is driven a lap at a time by any session of its agent, and outlives them.
	RunByAgent RunKind = "agent"
	// RunByCommand is driven by the session that started it, and ends with it.
	RunByCommand RunKind = "command"
	// RunOnce is a single try. It meets pins that are held, and leaves none.
	RunOnce RunKind = "once"
)

// GateRun is what a RunRecord has when its gate is a command.
type GateRun struct {
	Kind RunKind `json:"kind"`
	Name string  `json:"name"`
	// Root is the directory in which the gate runs.
	Root string `json:"root"`
	// RawRoot stands in for a Root that is not UTF-8, which JSON cannot carry.
	RawRoot []byte `json:"raw_root,omitempty"`
	PinKey  string `json:"pin_key"`
	// MustPass names tests that have to pass even if they failed at the baseline.
	MustPass []string `json:"must_pass,omitempty"`
	// HoldoutFailures counts the laps that failed on the held-out tests.
	HoldoutFailures int `json:"holdout_failures,omitempty"`
	// Answer is a person's latest decision on the run.
	Answer *Answer `json:"answer,omitempty"`
	// Tokens are those spent, and Unchanged counts the latest laps without progress.
	Tokens    int64 `json:"tokens,omitempty"`
	Unchanged int   `json:"unchanged,omitempty"`
	// Last is what the gate last found. Before the first lap it has at most a Tree.
	Last GateFinding `json:"last"`
}

// Dir returns the run's root as the file system spells it.
func (g GateRun) Dir() string { return cmp.Or(string(g.RawRoot), g.Root) }

// GateFinding is what one lap's gate found.
type GateFinding struct {
	// Tree is the work tree as the gate left it.
	Tree string `json:"tree,omitempty"`
	// ExitCode is nil if the command did not run.
	ExitCode *int         `json:"exit_code,omitempty"`
	Output   string       `json:"output,omitempty"`
	Tampered []string     `json:"tampered,omitempty"`
	Pass     *GatePass    `json:"pass,omitempty"`
	Tests    *TestSummary `json:"tests,omitempty"`
	// Wrote has the files that the gate's own command wrote, for as long as they stay as it left them.
	Wrote    []FileVersion `json:"wrote,omitempty"`
	Warnings []string      `json:"warnings,omitempty"`
	// HoldoutOutput is what the held-out tests printed when they failed. No tool returns it.
	HoldoutOutput string `json:"holdout_output,omitempty"`
	// DetectsRunner says that the lap has failed on source which does.
	DetectsRunner bool `json:"detects_runner,omitempty"`
	// Dispute is the agent's reason, if the lap was a dispute.
	Dispute string `json:"dispute,omitempty"`
	// Base and Snapshot are git trees on the run's machine: what the work is compared with, and the work as the lap left it.
	Base     string `json:"base,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
	// Event is what the lap means for the baseline. The ledger applies it with the lap, and does not store it.
	Event *BaselineEvent `json:"event,omitempty"`
}

// GatePass is the record of a pass.
type GatePass struct {
	Gate     string `json:"gate,omitempty"`
	Command  string `json:"command"`
	ExitCode int    `json:"exit_code"`
	// Tree is the fingerprint of the work tree.
	Tree string `json:"tree"`
	// Protected counts the pinned files, and Uncommitted names those that already differed from HEAD.
	Protected   int      `json:"protected"`
	Uncommitted []string `json:"uncommitted,omitempty"`
	// Unmatched are the protect globs that matched no file, which may be mistyped.
	Unmatched []string  `json:"unmatched,omitempty"`
	PinnedAt  time.Time `json:"pinned_at"`
	// NeedsApproval says that the gate requires it, and ApprovedBy who gave it.
	NeedsApproval bool   `json:"needs_approval,omitempty"`
	ApprovedBy    string `json:"approved_by,omitempty"`
	// Flags are added source lines that deserve a reviewer's look. They change no verdict.
	Flags []Flag `json:"flags,omitempty"`
	// Proof says whether a test shows the change.
	Proof *Proof `json:"proof,omitempty"`
}

// BoundsLeft is what an open run may still spend. A bound that is off is absent.
type BoundsLeft struct {
	Iterations int     `json:"iterations"`
	WallclockS float64 `json:"wallclock_s"`
	Tokens     *int64  `json:"tokens,omitempty"`
	// IdleLaps is how many more laps without progress halt the run.
	IdleLaps *int `json:"idle_laps,omitempty"`
}

// StartGateRun enters a run under the pins that are held for its gate, else under Offer.
// For RunByAgent, the reply is the agent's open run of that name if there is one.
type StartGateRun struct {
	Write[StartedRun]
	Name   string  `json:"name"`
	Bounds Bounds  `json:"bounds"`
	Kind   RunKind `json:"kind"`
	Gate   string  `json:"gate"`
	Root   string  `json:"root"`
	// RawRoot and MustPass are as in GateRun.
	RawRoot  []byte   `json:"raw_root,omitempty"`
	MustPass []string `json:"must_pass,omitempty"`
	Tree     string   `json:"tree,omitempty"`
	// Offer is nil if the session could not pin the gate. Without held pins that is not_found.
	Offer *Pinned `json:"offer,omitempty"`
}

// Validate checks the name, bounds and sizes.
func (s StartGateRun) Validate() error {
	if s.Bounds.MaxWallclock <= 0 || s.Bounds.MaxWallclock > MaxGateWallclock {
		return Errorf(InvalidInput, "the wall clock of a run with a gate command must be above 0 and at most %s", MaxGateWallclock)
	}
	if s.Offer != nil && s.Offer.Manifest != nil {
		return Errorf(HubOutdated, "this session is of an older release than the hub, and cannot run gates with it; restart its host")
	}
	return StartRun{Name: s.Name, Bounds: s.Bounds}.Validate()
}

// StartedRun answers StartGateRun.
type StartedRun struct {
	Run     RunRecord `json:"run"`
	Resumed bool      `json:"resumed,omitempty"`
}

// ReadPin reads the pin of an open run.
type ReadPin struct {
	Read[Pinned]
	RunID string `json:"run_id"`
}

// Repin has a gate go by a work tree as a person has seen it.
type Repin struct {
	Write[Repinned]
	Root string `json:"root"`
	// Offer is the gate as that tree declares it, and Files counts what it protects there.
	Offer Pinned `json:"offer"`
	Files int    `json:"files"`
	// Event is an EventRepinned.
	Event BaselineEvent `json:"event"`
}

// Validate checks the size.
func (r Repin) Validate() error { return r.Event.check() }

// Repinned answers Repin.
type Repinned struct {
	Gate string `json:"gate"`
	// Replaced is false if no pins were held. The next run then takes its own.
	Replaced bool `json:"replaced"`
	Files    int  `json:"files"`
}

// HoldLap asks for the right to run the next lap of a RunByAgent. The reply is the
// run, whose Session is the caller's if it got it. While another session has it,
// the request waits for that lap. Once the run is past lap After, nothing is given.
type HoldLap struct {
	Write[RunRecord]
	RunID string        `json:"run_id"`
	After *int          `json:"after,omitempty"`
	Wait  time.Duration `json:"wait_ns,omitempty"`
}

// MaxWait implements Waiter.
func (h HoldLap) MaxWait() time.Duration { return h.Wait }

// DropLap gives up a held lap, which does not count.
type DropLap struct {
	Release[RunRecord]
	RunID string `json:"run_id"`
}

// GetRun reads a run.
type GetRun struct {
	Read[RunRecord]
	RunID string `json:"run_id"`
}

// SettleRun approves or rejects a paused run. An approval names the tree that the person saw.
type SettleRun struct {
	Write[RunRecord]
	RunID   string `json:"run_id"`
	Approve bool   `json:"approve"`
	Tree    string `json:"tree,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// InConversation says that the caller is the agent, whose host has asked its user.
	InConversation bool `json:"in_conversation,omitempty"`
	// Event, with an approval, has the contents that it takes up.
	Event *BaselineEvent `json:"event,omitempty"`
}

// Validate checks the sizes.
func (s SettleRun) Validate() error { return cmp.Or(checkReason("reason", s.Reason), s.Event.check()) }

func checkReason(name, text string) error {
	if text == "" {
		return nil
	}
	return CheckText(name, text, MaxReason)
}

// ListOpenRuns asks for the runs that the calling agent drives with loop_lap in its project, oldest first.
type ListOpenRuns struct{ Read[[]RunRecord] }

// OpenLoops are an agent's open runs.
type OpenLoops struct {
	Runs []LoopResult `json:"runs"`
}

// RememberPass has the memory actor store the memory of a pass, and strike the run from those that await one.
type RememberPass struct {
	Local[Remembered]
	Run RunRecord
}

// LoopLap asks for the next verdict on a run that the agent drives.
type LoopLap struct {
	RunID string `json:"run_id" required:"true"`
	// ClaimedDone is recorded and changes nothing.
	ClaimedDone bool   `json:"claimed_done,omitempty"`
	Tokens      int64  `json:"tokens,omitempty" desc:"spent since the last lap"`
	Note        string `json:"note,omitempty"`
	// Dispute pauses the run for a person, whatever the gate says.
	Dispute string `json:"dispute,omitempty" desc:"why a test is wrong; a person decides"`
	// After, which is no tool argument, makes a repeated request spend no lap: if the run
	// is past this lap and the work tree is as its newest lap left it, that verdict is the reply.
	After *int `json:"-"`
	// AtStop, which is none either, is as in Lap.
	AtStop bool `json:"-"`
}

// Validate checks the id and the tokens.
func (l LoopLap) Validate() error {
	return cmp.Or(CheckText("run_id", l.RunID, MaxLoopName), CheckNotNegative("tokens", l.Tokens), checkReason("dispute", l.Dispute))
}

// Shortened sorts names, and past MaxNamedFiles puts a count in place of the rest.
func Shortened(names []string) []string {
	slices.Sort(names)
	if more := len(names) - MaxNamedFiles; more > 0 {
		return append(names[:MaxNamedFiles], AndMore(more))
	}
	return names
}

// AndMore is the last entry of a list that was cut.
func AndMore(n int) string { return fmt.Sprintf("… and %d more", n) }
