package messages

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// Limits of baselines.
const (
	// BaselineRetention is how long a baseline outlives the last turn of an agent in its work tree.
	BaselineRetention = min(7*24*time.Hour, maxRetention)
	// MaxTurns bounds the agents whose turns one baseline knows of, and MaxTurnAge how long a turn counts without an end.
	MaxTurns   = 256
	MaxTurnAge = 24 * time.Hour
	// MaxBaselineFiles bounds the files of one event, those that a baseline holds, and its exceptions.
	MaxBaselineFiles = 5000
	// MaxEarlier bounds the earlier versions of tests that a lap runs. With one more, a person must look at them.
	MaxEarlier = 8
	// MaxShelved bounds the states of the tests whose earlier versions are remembered while they are put away.
	MaxShelved = 16
	// MaxUnaccepted bounds the changes to held files that are recognised when they come back.
	MaxUnaccepted = 128
)

// GitPath is a path from the top of a repository. In JSON it is quoted if it is not UTF-8.
type GitPath string

// MarshalText implements encoding.TextMarshaler.
func (p GitPath) MarshalText() ([]byte, error) {
	if !utf8.ValidString(string(p)) || strings.HasPrefix(string(p), `"`) {
		return strconv.AppendQuote(nil, string(p)), nil
	}
	return []byte(p), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *GitPath) UnmarshalText(text []byte) (err error) {
	name := string(text)
	if strings.HasPrefix(name, `"`) {
		name, err = strconv.Unquote(name)
	}
	*p = GitPath(name)
	return err
}

// Content is what a git tree has at a path. It is zero where it has nothing.
type Content struct {
	Mode string `json:"mode,omitempty"`
	Blob string `json:"blob,omitempty"`
}

// TestVersion is the tests of some moment: those of the baseline, with these files in place of its own.
type TestVersion map[GitPath]Content

// Shelf is a Baseline's Left and Earlier from before a person changed those files, perhaps only by a stash or a switch.
type Shelf struct {
	Left    TestVersion   `json:"left"`
	Earlier []TestVersion `json:"earlier,omitempty"`
	// Commit is set where an agent has switched away from a branch, which was at that commit.
	Commit string `json:"commit,omitempty"`
}

// BroughtTests are those that a commit from before an agent's turn has, and the work tree had not.
type BroughtTests struct {
	Commit string      `json:"commit"`
	Tests  TestVersion `json:"tests"`
}

// Baseline is the state of a work tree that an agent's work is judged against, and what the rules that move it must remember.
// Its trees and commits are on the work tree's machine, and its times are by that machine's clock.
type Baseline struct {
	// The baseline is Tree, with the files of Except in place of its own.
	Tree   string              `json:"tree"`
	Except map[GitPath]Content `json:"except,omitempty"`
	// Version counts the events, and Moved is that of the latest one that may have changed the baseline's files.
	Version uint64 `json:"version,omitempty"`
	Moved   uint64 `json:"moved,omitempty"`
	// Held are the guarded files that an agent has left changed. No prompt takes them.
	Held map[GitPath]bool `json:"held,omitempty"`
	// HeldAt is when they were last looked for.
	HeldAt time.Time `json:"held_at,omitzero"`
	// Unaccepted has the changes that files were held or refused for, newest first. git may bring one back after the hold has ended.
	Unaccepted []FileFact `json:"unaccepted,omitempty"`
	// Overfull says that there were too many to list. Every file is then held, until a repin.
	Overfull bool `json:"overfull,omitempty"`

	// Commit is the newest HEAD that held no work of an agent's that the baseline lacks. A lost baseline falls back to it.
	Commit string `json:"commit,omitempty"`
	// FellBack says that it has done so since it was last accepted by a person or a pass.
	FellBack bool `json:"fell_back,omitempty"`
	// Target is the target branch's commit before the turns under way.
	Target string `json:"target,omitempty"`
	// Merged is the newest commit of that branch whose arrival has been dealt with, and Head was HEAD then.
	Merged string `json:"merged,omitempty"`
	Head   string `json:"head,omitempty"`
	// Merging is the commit whose merge into Head was not yet committed, if any.
	Merging string `json:"merging,omitempty"`

	// Passed is the tree of the latest pass, and Proven a blob that names the tests that passed in it.
	Passed string `json:"passed,omitempty"`
	Proven string `json:"proven,omitempty"`
	// Earlier has versions of the tests that the baseline could not take, oldest first. They must pass too.
	Earlier []TestVersion `json:"earlier,omitempty"`
	// Left is the tests as they were when the work tree was last at rest. Shelved is newest first.
	Left    TestVersion `json:"left,omitempty"`
	Shelved []Shelf     `json:"shelved,omitempty"`
	// Brought has the earlier versions that came by an agent's checkout or merge.
	Brought []BroughtTests `json:"branches,omitempty"`
	// Disputed is the baseline from before a dispute was approved, until the next pass.
	Disputed string `json:"disputed,omitempty"`
	// Unsettled says that a turn has left work that has not passed. Failure is the latest lap that failed since the baseline moved.
	Unsettled bool    `json:"unsettled,omitempty"`
	Failure   Failure `json:"failure,omitzero"`

	// Idle is the work tree as the last turn left it. It is empty during a turn, and after one that was lost.
	Idle          string         `json:"idle,omitempty"`
	Turns         []AgentTurn    `json:"turns,omitempty"`
	Conversations []Conversation `json:"conversations,omitempty"`
	Pause         Pause          `json:"pause,omitzero"`

	// SetAside is how 0.2.0 stored held files. The first event reports them.
	SetAside TreeChange `json:"set_aside,omitzero"`
}

// TreeChange is some files before and after a change, as two git trees that hold only those.
type TreeChange struct {
	Before string `json:"before"`
	After  string `json:"after"`
}

// Failure is a tree that did not pass, and why in a line.
type Failure struct {
	Tree   string `json:"tree"`
	Detail string `json:"detail"`
}

// Pause is a time in which stops are not checked. It is zero if there is none.
type Pause struct {
	// Tree is the work tree when it began. Until is zero for a pause that only a person ends.
	Tree  string    `json:"tree"`
	Until time.Time `json:"until,omitzero"`
}

// Lasts reports whether the pause is in force at a time.
func (p Pause) Lasts(at time.Time) bool {
	return p.Tree != "" && (p.Until.IsZero() || at.Before(p.Until))
}

// AgentTurn is a time in which an agent may change a work tree.
type AgentTurn struct {
	Agent   string `json:"agent"`
	Project string `json:"project,omitempty"`
	// Session is set for a turn that lasts as long as that session, since no hook has told of the agent's turns.
	Session string `json:"session,omitempty"`
	// Presumed says that the session has only connected. A prompt's hook shows that it has not been at work.
	Presumed bool      `json:"presumed,omitempty"`
	Since    time.Time `json:"since"`
	// Tree and Head are the work tree and its commit at the turn's start, and Tips the branches' newest commits then.
	Tree string   `json:"tree"`
	Head string   `json:"head,omitempty"`
	Tips []string `json:"tips,omitempty"`
	// Checks counts the stops that were checked, and Heard has the latest failures that the agent was sent back for.
	Checks int       `json:"checks,omitempty"`
	Heard  []Failure `json:"heard,omitempty"`
	// Stop is the StopFacts.ID of the latest stop that was checked.
	Stop string `json:"stop,omitempty"`
}

// ByHook holds for a turn that a hook has told of, rather than one that stands for a whole session.
func (t AgentTurn) ByHook() bool { return t.Session == "" }

// Conversation is an agent whose hooks tell of its turns.
type Conversation struct {
	Agent string `json:"agent"`
	// Told names the failing tests that it has been sent back for.
	Told []string `json:"told,omitempty"`
}

// EventKind says what a BaselineEvent reports.
type EventKind string

// The events that come with a look at the work tree: Tree, Head and Files. Those before an agent acts have Work, Target, Merged and Tips too.
const (
	// EventLooked comes at a moment before an agent acts, and EventOpened when a hook tells of a new conversation.
	EventLooked EventKind = "looked"
	EventOpened EventKind = "opened"
	// EventConnected and EventDisconnected bound a session of whose turns no hook may tell.
	EventConnected    EventKind = "connected"
	EventDisconnected EventKind = "disconnected"
	EventPrompted     EventKind = "prompted"
	// EventEnded ends a turn, and EventClosed a conversation.
	EventEnded  EventKind = "ended"
	EventClosed EventKind = "closed"
	// EventPassed also has Passed, Proven and Covered.
	EventPassed EventKind = "passed"
	// EventRepinned is a person's acceptance of all of Tree, by a repin or by approving a pass.
	EventRepinned EventKind = "repinned"
)

// The other events.
const (
	// EventStarted gives a gate its first baseline, Tree, which holds what Head does. Idle says that the work tree is that too.
	EventStarted EventKind = "started"
	// EventFellBack replaces a baseline that cannot be read with Tree.
	EventFellBack EventKind = "fell-back"
	// EventWorked shows an agent at work, by an edit or a run.
	EventWorked EventKind = "worked"
	// EventLost is the end of a session that did not report it.
	EventLost EventKind = "lost"
	// EventStopped has Tree and Stop.
	EventStopped EventKind = "stopped"
	// EventFailed has Tree, Detail and Tests, and as PutAway the refused changes that are staged or committed.
	EventFailed EventKind = "failed"
	// EventApproved has the Files of a dispute, and as Tree the baseline that it was made against.
	EventApproved EventKind = "approved"
	// EventArrived has the Files that trusted commits have changed between From and Merged, Head, Brought and Departed.
	EventArrived EventKind = "arrived"
	// EventSwitched has the Files that an agent has left behind on the commit From, Merged and Returned.
	EventSwitched EventKind = "switched"
	// EventPaused has Tree and Until.
	EventPaused  EventKind = "paused"
	EventResumed EventKind = "resumed"
)

// BaselineEvent is what a session has seen. It decides nothing.
type BaselineEvent struct {
	Kind EventKind `json:"kind"`
	// Agent is empty for a command that drives a runner. Session is empty where a hook reports.
	Agent   string    `json:"agent,omitempty"`
	Session string    `json:"session,omitempty"`
	Project string    `json:"project,omitempty"`
	At      time.Time `json:"at,omitzero"`
	// Seen is the Version of the baseline that the facts are about.
	Seen uint64 `json:"seen,omitempty"`

	Tree string `json:"tree,omitempty"`
	Head string `json:"head,omitempty"`
	// Work is the work tree itself, before an agent acts. Tree then has the incoming side of its open conflicts.
	Work string `json:"work,omitempty"`
	// Files differ between the baseline and Tree. Cut says that there were more than MaxBaselineFiles, and none is listed.
	Files []FileFact `json:"files,omitempty"`
	Cut   bool       `json:"cut,omitempty"`
	// Aside names further files to hold.
	Aside []GitPath `json:"aside,omitempty"`
	// PutAway has those that an agent has changed in a stash or on another branch, and Away the tests that such branches had before.
	PutAway []FileFact `json:"put_away,omitempty"`
	Away    []Shelf    `json:"away,omitempty"`
	// Idle, with a look, says that Files were compared with Baseline.Idle too.
	Idle bool `json:"idle,omitempty"`

	Target string   `json:"target,omitempty"`
	From   string   `json:"from,omitempty"`
	Merged string   `json:"merged,omitempty"`
	Tips   []string `json:"tips,omitempty"`
	// Merging is as in Baseline.
	Merging string `json:"merging,omitempty"`
	// Brought is what an agent's move to Head has brought in. Departed has the commits of Baseline.Brought that it has left.
	Brought  BroughtTests `json:"brought,omitzero"`
	Departed []string     `json:"departed,omitempty"`
	// Returned has the commits of Baseline.Shelved that Head has again.
	Returned []string `json:"returned,omitempty"`

	Passed string `json:"passed,omitempty"`
	Proven string `json:"proven,omitempty"`
	// Covered has the indexes in Baseline.Earlier of the versions to which Tree only adds tests or lines.
	Covered []int  `json:"covered,omitempty"`
	Detail  string `json:"detail,omitempty"`
	// Tests names those that fail. OnlyOld says that they failed at the baseline too, and that nothing else is wrong.
	Tests   []string `json:"tests,omitempty"`
	OnlyOld bool     `json:"only_old,omitempty"`

	Stop  StopFacts `json:"stop,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

func (e *BaselineEvent) check() error {
	if e != nil && max(len(e.Files), len(e.Aside), len(e.PutAway), len(e.Brought.Tests)) > MaxBaselineFiles {
		return Errorf(TooLarge, "an event names more than %d files", MaxBaselineFiles)
	}
	return nil
}

// FileFact is one file of a BaselineEvent.
type FileFact struct {
	Path GitPath `json:"path"`
	// Old is the file in the baseline, and New in the work tree or the commit.
	Old Content `json:"old,omitzero"`
	New Content `json:"new,omitzero"`
	// Tip is the file on a branch that an agent has left.
	Tip Content `json:"tip,omitzero"`
	// Guarded holds for a test, a runner's setting or a protected file. Adds says that its change leaves the old tests as they were.
	Guarded bool `json:"guarded,omitempty"`
	Adds    bool `json:"adds,omitempty"`
	// Touched says that it has changed since Baseline.Idle, or without that since an agent's last tool call.
	Touched bool `json:"touched,omitempty"`
	// From is the held file that a person has renamed to this one.
	From GitPath `json:"from,omitempty"`
	// Local says that it arrives by a commit that the queue has not landed, and that was not fetched.
	Local bool `json:"local,omitempty"`
	// Follows says that the target has had the file as the newest of the earlier versions has it.
	Follows bool `json:"follows,omitempty"`
}

// StopFacts are what is known about a turn when its agent wants to end it.
type StopFacts struct {
	// ID is the same for two firings of one stop. It is empty in a host that fires once.
	ID string `json:"id,omitempty"`
	// Changed says that the turn has changed a file that the gate cares for, and Differs that such a file differs from the baseline's.
	Changed bool `json:"changed,omitempty"`
	Differs bool `json:"differs,omitempty"`
	// CheckedOut says that all of the turn's changes come from checking out a commit that is older than the turn.
	CheckedOut bool `json:"checked_out,omitempty"`
	// ByOthers says that other agents who are still at work have made them all.
	ByOthers bool `json:"by_others,omitempty"`
	// Awaiting is the tree of the agent's run that waits for a person, if there is one.
	Awaiting string `json:"awaiting,omitempty"`
}

// StopAction is what an event calls for.
type StopAction string

// The actions. With none, a turn may end and there is nothing to say.
const (
	// StopCheck runs the gate, and StopSendBack has the agent hear that it failed.
	StopCheck    StopAction = "check"
	StopSendBack StopAction = "send-back"
	// StopRepeated leaves the turn to the stop's first firing.
	StopRepeated StopAction = "repeated"
	// With the rest the turn ends, and the person is told.
	StopNotDone    StopAction = "not-done"
	StopUnchecked  StopAction = "unchecked"
	StopCheckedOut StopAction = "checked-out"
	StopAwaiting   StopAction = "awaiting"
	StopPaused     StopAction = "paused"
)

// StopDecision is the answer of the baseline's rules to an event.
type StopDecision struct {
	Action StopAction `json:"action,omitempty"`
	// Detail says why the work is not done.
	Detail string `json:"detail,omitempty"`
}

// StopRuns is what the on_stop gates of a work tree make of an agent's stop.
type StopRuns struct {
	// Runs each need a lap. While that leaves one running, the agent goes on.
	Runs []RunRecord `json:"runs"`
	// GivenUp names the gates that have not passed, and let the turn end all the same.
	GivenUp []string `json:"given_up,omitempty"`
	// Paused names runs that wait for a person, and whose work tree the turn has changed since.
	Paused []string `json:"paused,omitempty"`
	// Notices are for the person, once the turn ends.
	Notices []string `json:"notices,omitempty"`
	// Repeated says that this stop has fired before, so the turn must not be ended.
	Repeated bool `json:"repeated,omitempty"`
}

// Resumed says what a pause has left.
type Resumed struct {
	WasPaused bool `json:"was_paused"`
	// Changed are the tests, runner settings and protected files that have changed since it began.
	Changed []FileChange `json:"changed"`
}

// ReadBaselines asks for the pins that are held in a work tree of the caller's machine.
type ReadBaselines struct {
	Read[Baselines]
	Root string `json:"root"`
}

// Baselines answers ReadBaselines.
type Baselines struct {
	// Pins are in the order of their gates' names, and each has a Baseline.
	Pins []Pin `json:"pins"`
	// Turn is the caller's in any work tree of its project, else another agent's there. It is nil if none is under way.
	Turn *AgentTurn `json:"turn,omitempty"`
	// TurnRoots are the work trees in which a hook has told of a turn of the caller's that has not ended.
	TurnRoots []string `json:"turn_roots,omitempty"`
}

// PinName names a pin by its gate and work tree, or by a run that is open on it.
type PinName struct {
	Root  string `json:"root,omitempty"`
	Gate  string `json:"gate,omitempty"`
	RunID string `json:"run_id,omitempty"`
}

// ReportBaseline puts an event to a baseline. Only an EventStarted finds none, and needs Define.
type ReportBaseline struct {
	Write[BaselineReport]
	PinName
	Event  BaselineEvent   `json:"event"`
	Define *GateDefinition `json:"define,omitempty"`
}

// Validate checks the sizes.
func (r ReportBaseline) Validate() error {
	if err := r.Event.check(); err != nil || r.RunID != "" {
		return err
	}
	return CheckText("gate", r.Gate, MaxGateName)
}

// BaselineReport answers ReportBaseline.
type BaselineReport struct {
	Pin      Pin          `json:"pin"`
	Decision StopDecision `json:"decision,omitzero"`
}

// GateDefinition is a gate as the settings in its baseline declare it.
type GateDefinition struct {
	Gate Gate `json:"gate"`
	// Settings is as in Pin.
	Settings string `json:"settings"`
	// Dropped says that they give it no baseline any more. The pin then lasts only while a run is open on it.
	Dropped bool `json:"dropped,omitempty"`
}

// DefineGate has a pin go by the settings of its baseline, unless that has moved since the Version Seen.
type DefineGate struct {
	Write[Done]
	PinName
	Seen   uint64         `json:"seen"`
	Define GateDefinition `json:"define"`
}

// ReportUnchecked lists, under what needs a person, that a stop could not be checked.
type ReportUnchecked struct {
	Write[Done]
	Root string `json:"root"`
	// Gate is empty if not even that is known.
	Gate   string `json:"gate,omitempty"`
	Detail string `json:"detail"`
}

// Validate checks the name.
func (r ReportUnchecked) Validate() error {
	return CheckText("gate", StopRunPrefix+r.Gate, MaxLoopName)
}
