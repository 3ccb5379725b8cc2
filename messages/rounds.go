package messages

import (
	"cmp"
	"time"
)

// RoundKind says what a session is to do in a round, which is one step of a merge queue.
type RoundKind string

// The kinds of round.
const (
	// RoundTest merges the members into the target, runs the gate, and moves the target if it passes.
	RoundTest RoundKind = "test"
	// RoundTarget runs the gate on the target alone, to see whether its member is to blame.
	RoundTarget RoundKind = "target"
	// RoundRecheck looks whether what blocked its members has cleared.
	RoundRecheck RoundKind = "recheck"
	// RoundReview opens its members' pull requests, or looks how those stand.
	RoundReview RoundKind = "review"
)

// RoundFence names a round. The hub refuses it once the round has ended or passed to another session.
type RoundFence struct {
	Queue QueueID `json:"queue"`
	Token uint64  `json:"token"`
}

// TakeRound asks for a queue's next round, and for the lease on it.
type TakeRound struct {
	Write[Round]
	// Singly asks for no batch, since each landing gets a pull request of its own.
	Singly bool          `json:"singly,omitempty"`
	Queue  QueueID       `json:"queue"`
	Wait   time.Duration `json:"wait_ns,omitempty"`
}

// MaxWait implements Waiter.
func (t TakeRound) MaxWait() time.Duration { return t.Wait }

// Validate checks the sizes.
func (t TakeRound) Validate() error { return t.Queue.Validate() }

// Round answers TakeRound. Without a Kind there is nothing to do now, and with Empty nothing to wait for.
type Round struct {
	RoundFence
	Kind    RoundKind `json:"kind,omitempty"`
	Empty   bool      `json:"empty,omitempty"`
	Members []Landing `json:"members,omitempty"`
	// NotBefore is as in the newest EndRound that had one.
	NotBefore time.Time `json:"not_before,omitzero"`
	// Pass is an earlier round's pass of exactly these members, which may have reached the target already.
	Pass *RoundPass `json:"pass,omitempty"`
}

// KeepRound renews a round's lease, and is then held for Wait. It fails with Denied as soon as the round is void.
type KeepRound struct {
	Read[Done]
	RoundFence
	Wait time.Duration `json:"wait_ns,omitempty"`
}

// MaxWait implements Waiter.
func (k KeepRound) MaxWait() time.Duration { return k.Wait }

// Trial is one run of the gate on one commit.
type Trial struct {
	// Base is the target's commit, and Tested the one that the gate ran on.
	Base    string        `json:"base"`
	Tested  string        `json:"tested,omitempty"`
	Gate    string        `json:"gate,omitempty"`
	Command string        `json:"command,omitempty"`
	Gates   []string      `json:"gates,omitempty"`
	Verdict CommitVerdict `json:"verdict"`
	// Culprit is the member with which the failed tests begin to fail, if that has been looked for.
	Culprit string `json:"culprit,omitempty"`
	// Pull says that Tested goes to the branch of this pull request, and not to the target.
	Pull *PullRequest `json:"pull_request,omitempty"`
	// Merged are the members that Tested holds, in order.
	Merged []MergedLanding `json:"merged,omitempty"`
}

// MergedLanding is a member of a round, with the commit that merges it.
type MergedLanding struct {
	ID     string `json:"landing_id"`
	Commit string `json:"commit"`
	// Own is its part of a batch's findings, as far as its files tell.
	Own *Findings `json:"own,omitempty"`
}

// RoundPass is a Trial that passed.
type RoundPass struct {
	Trial
	// Moving says that the target may have been moved to Tested, and that nobody has reported whether it was.
	Moving bool `json:"moving,omitempty"`
}

// BeginMove records a pass before the target is moved to it, so that a crash in between can be settled by ancestry.
type BeginMove struct {
	Write[Done]
	RoundFence
	Trial Trial `json:"trial"`
}

// Validate requires a pass.
func (b BeginMove) Validate() error {
	if !b.Trial.Verdict.Passed || len(b.Trial.Merged) == 0 {
		return Errorf(InvalidInput, "the target moves only to a commit that passed")
	}
	return cmp.Or(b.Trial.Pull.Validate(), checkCommitID(b.Trial.Base), checkCommitID(b.Trial.Tested))
}

// RoundOutcome says how a round ended.
type RoundOutcome string

// The outcomes of a round.
const (
	// RoundMoved: the target holds the pass that BeginMove recorded.
	RoundMoved RoundOutcome = "moved"
	// RoundJudged: the target stays, and the report's Trial has the verdict.
	RoundJudged RoundOutcome = "judged"
	// RoundUnmoved: the target stays, and is known not to hold the round's pass.
	RoundUnmoved RoundOutcome = "unmoved"
	// RoundUnknown: the session could not look at the target.
	RoundUnknown RoundOutcome = "unknown"
)

// EndRound reports on a round and gives up its lease. A member that the report does not settle is queued again.
type EndRound struct {
	Release[Done]
	RoundFence
	Outcome RoundOutcome `json:"outcome"`
	// Trial has at least a Base, unless the outcome is RoundUnknown.
	Trial Trial `json:"trial"`
	// Stopped are the members that cannot go on, and Cleared the ids of blocked ones that can.
	Stopped []StoppedLanding `json:"stopped,omitempty"`
	Cleared []string         `json:"cleared,omitempty"`
	// Reviewed are the members whose pull requests have been looked at. NotBefore is when a forge's rate limit ends.
	Reviewed  []ReviewedLanding `json:"reviewed,omitempty"`
	NotBefore time.Time         `json:"not_before,omitzero"`
	// Note is added to those that landed.
	Note string `json:"note,omitempty"`
}

// Validate keeps a report from landing anything by way of Stopped.
func (e EndRound) Validate() error {
	for _, r := range e.Reviewed {
		if err := r.check(); err != nil {
			return err
		}
	}
	for _, s := range e.Stopped {
		if s.Status != LandingConflict && s.Status != LandingBlocked && s.Status != LandingFailed && s.Status != LandingAwaitingApproval {
			return Errorf(InvalidInput, "a round cannot stop a landing as %q", Clip(string(s.Status), 40))
		}
	}
	return nil
}

// StoppedLanding is a member that a round has set aside for another reason than the gate's verdict.
type StoppedLanding struct {
	ID     string        `json:"landing_id"`
	Status LandingStatus `json:"status"`
	Cause  BlockCause    `json:"cause,omitempty"`
	Detail string        `json:"detail"`
	Files  []string      `json:"files,omitempty"`
}

// QueueKey names a queue within a tenant.
type QueueKey struct {
	QueueID
	Project string `json:"project"`
	// Machine is the Caller.Key of the machine that has Repository.
	Machine string `json:"machine,omitempty"`
}

// LandingRecord is a Landing as it is stored.
type LandingRecord struct {
	Landing
	Queue QueueKey `json:"queue"`
	// Own is as in Submission.
	Own *Findings `json:"own,omitempty"`
	// Failures counts the runs that it has failed alone on Base, and then those that Base has failed without it.
	// Failure is the verdict of the last of the former.
	Failures int    `json:"failures,omitempty"`
	Failure  string `json:"failure,omitempty"`
	// BlockedAt is when it was first blocked, or when its review last changed.
	// RecheckAt is not stored, so a hub that starts looks at once.
	BlockedAt time.Time `json:"blocked_at,omitzero"`
	RecheckAt time.Time `json:"-"`
	// ToReview says that a queued landing waits for a look at its pull request, and not for the gates.
	ToReview bool `json:"to_review,omitempty"`
	// Mailed is the status and cause of which the author has last been told.
	Mailed string `json:"mailed,omitempty"`
}

// QueueRecord is a queue as it is stored, without its landings.
type QueueRecord struct {
	Key QueueKey `json:"key"`
	// Token is that of the newest round.
	Token    uint64       `json:"token"`
	Round    *RoundRecord `json:"round,omitempty"`
	Pass     *RoundPass   `json:"pass,omitempty"`
	RedAt    string       `json:"red_at,omitempty"`
	Suspects []string     `json:"suspects,omitempty"`
	// Culprit is the likeliest of the Suspects.
	Culprit string `json:"culprit,omitempty"`
}

// RoundRecord is a round that a session holds.
type RoundRecord struct {
	Kind    RoundKind `json:"kind"`
	Members []string  `json:"members"`
	Session string    `json:"session"`
	Agent   string    `json:"agent"`
	Since   time.Time `json:"since"`
}
