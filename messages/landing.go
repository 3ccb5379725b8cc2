package messages

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Limits of the merge queue.
const (
	// MaxOpenLandings bounds the landings of one queue that have not ended, and MaxBatch those that are tested together.
	MaxOpenLandings = 1000
	MaxBatch        = 64
	// MaxApprovalFiles bounds the files that one landing can have approved.
	MaxApprovalFiles = 2000
	// MaxBranchName is in characters, and MaxLandingDetail in bytes.
	MaxBranchName    = 250
	MaxLandingDetail = 2000
	// RoundLease is how long a session may be silent before its round passes to another.
	RoundLease = time.Minute
	// SetupTimeout bounds the setup command of [land].
	SetupTimeout = 30 * time.Minute
	// LandingRetention is counted from a landing's end.
	LandingRetention = min(365*24*time.Hour, maxRetention)

	DefaultLandingLimit = 20
	MaxLandingLimit     = 200
)

// LandAuthor signs the queue's mail. It is no possible agent's name.
const LandAuthor = "crewlatch:land"

// LandingStatus is where a landing stands.
type LandingStatus string

// The statuses of a landing.
const (
	LandingQueued           LandingStatus = "queued"
	LandingTesting          LandingStatus = "testing"
	LandingAwaitingApproval LandingStatus = "awaiting-approval"
	LandingBlocked          LandingStatus = "blocked"
	LandingInReview         LandingStatus = "in-review"
	LandingLanded           LandingStatus = "landed"
	LandingFailed           LandingStatus = "failed"
	LandingConflict         LandingStatus = "conflict"
	LandingCancelled        LandingStatus = "cancelled"
)

// Ended reports whether a landing with this status never changes again.
func (s LandingStatus) Ended() bool {
	return s == LandingLanded || s == LandingFailed || s == LandingConflict || s == LandingCancelled
}

// Running reports whether the queue can go on with such a landing by itself.
func (s LandingStatus) Running() bool { return s == LandingQueued || s == LandingTesting }

// BlockCause says what a blocked landing waits for.
type BlockCause string

// The causes of LandingBlocked.
const (
	// BlockedByTarget: the target fails the gate without the branch.
	BlockedByTarget BlockCause = "target-red"
	// BlockedByCheckout: the work tree that has the target checked out cannot be fast-forwarded.
	BlockedByCheckout BlockCause = "checkout"
	// BlockedByRemote: the remote has refused the push.
	BlockedByRemote BlockCause = "remote"
	// BlockedByRateLimit: the forge takes no requests for a time. It needs no person.
	BlockedByRateLimit BlockCause = "rate-limit"
	// BlockedByRepository: git or the settings need a person's repair.
	BlockedByRepository BlockCause = "repository"
	// BlockedByPlace: no directory could be made ready to run the gate in.
	BlockedByPlace BlockCause = "place"
)

// QueueID names one of a project's merge queues.
type QueueID struct {
	Target string `json:"target"`
	// Repository is the git directory that has the target. It is empty for a queue that pushes, which all clones share.
	Repository string `json:"repository,omitempty"`
}

// Validate checks the sizes.
func (q QueueID) Validate() error {
	return cmp.Or(CheckText("the target", q.Target, MaxBranchName), checkCallerText("repository", q.Repository))
}

// Landing is one commit's way through the merge queue, and afterwards its evidence.
type Landing struct {
	ID     string        `json:"landing_id"`
	Status LandingStatus `json:"status"`
	// Commit is the one that the landing added to the target.
	Commit string `json:"commit,omitempty"`
	// URL is that of its pull request.
	URL    string `json:"url,omitempty"`
	Branch string `json:"branch"`
	// Head is the commit of Branch that was queued.
	Head string `json:"head"`
	// BuiltOn is the newest commit that Head then shared with the target.
	BuiltOn string `json:"built_on,omitempty"`
	Target  string `json:"target"`
	Author  string `json:"author"`
	Task    string `json:"task,omitempty"`
	// TaskGate must pass as well as the gate of [land].
	TaskGate string `json:"task_gate,omitempty"`
	// Reverts is the task whose work this landing takes back.
	Reverts string `json:"reverts,omitempty"`
	// Uncommitted names the work that was in the branch's work tree and is not part of Head.
	Uncommitted []string `json:"uncommitted,omitempty"`

	// Detail explains the status. Files are those that conflict, block or need approval.
	Detail string     `json:"detail,omitempty"`
	Cause  BlockCause `json:"cause,omitempty"`
	Files  []string   `json:"files,omitempty"`

	// Base is the target's commit on which the last verdict was reached, and Tested the merged commit that the gate ran on.
	Base   string `json:"base,omitempty"`
	Tested string `json:"tested,omitempty"`
	// Batch has the ids of all that were tested together, if there were several.
	Batch []string `json:"batch,omitempty"`
	// Gates are all that ran, if there were several. Gate is the one that failed, else the first.
	Gates      []string     `json:"gates,omitempty"`
	Gate       string       `json:"gate,omitempty"`
	Command    string       `json:"command,omitempty"`
	Tests      *TestSummary `json:"tests,omitempty"`
	GateOutput string       `json:"gate_output,omitempty"`
	Flags      []Flag       `json:"flags,omitempty"`
	// Proof says whether a test shows its change, and Review what a second agent has said of it.
	Proof  *Proof   `json:"proof,omitempty"`
	Review *Reading `json:"review,omitempty"`
	// Unverified says why its task will be.
	Unverified string `json:"unverified,omitempty"`
	// Flake is the failure that a second try on the same target did not repeat.
	Flake string `json:"flake,omitempty"`
	// Rounds counts the gate's runs that the landing took part in.
	Rounds int `json:"rounds,omitempty"`

	// Dispute is the author's reason for changing what needs approval, if it gave one.
	Dispute string `json:"dispute,omitempty"`
	// NeedsApproval are the contents that wait for a person, and Approved those that one has accepted.
	NeedsApproval []FileVersion `json:"needs_approval,omitempty"`
	Approved      []FileVersion `json:"approved,omitempty"`
	ApprovedBy    string        `json:"approved_by,omitempty"`

	// Pull is set once the branch has been pushed for a pull request, by this landing or by one that it mends.
	Pull *PullRequest `json:"pull_request,omitempty"`

	QueuedAt time.Time `json:"queued_at"`
	EndedAt  time.Time `json:"ended_at,omitzero"`
	// Next says what the caller of a tool should do. It is not stored.
	Next string `json:"next,omitempty"`
}

// Brief returns the landing without what is long.
func (l Landing) Brief() Landing {
	l.Review = nil
	l.Tests, l.GateOutput, l.Command, l.NeedsApproval, l.Approved, l.Uncommitted, l.Flags = nil, "", "", nil, nil, nil, nil
	return l
}

// RevertReason is why the task that a landing has reverted is blocked.
func (l Landing) RevertReason() string {
	return fmt.Sprintf("its work was reverted on %s by %s, as %.12s", l.Target, l.Author, l.Commit)
}

const landingPrefix = "land-"

// LandingID returns the id of a tenant's nth landing.
func LandingID(n uint64) string { return landingPrefix + strconv.FormatUint(n, 10) }

// LandingNumber reverses LandingID. It returns 0 for any other text.
func LandingNumber(id string) uint64 {
	digits, found := strings.CutPrefix(id, landingPrefix)
	if n, err := strconv.ParseUint(digits, 10, 64); found && err == nil {
		return n
	}
	return 0
}

// Land is the arguments of the tool land.
type Land struct {
	// Branch is the one that is checked out in Cwd unless set.
	Branch string `json:"branch,omitempty"`
	Cwd    string `json:"cwd,omitempty"`
	// Target is the one that the settings name unless set.
	Target string `json:"target,omitempty"`
	// WaitS is ShellPatience unless set.
	WaitS *float64 `json:"wait_s,omitempty"`
}

// Validate checks the limits.
func (l Land) Validate() error { return checkWait(l.WaitS) }

func checkWait(seconds *float64) error {
	if seconds == nil {
		return nil
	}
	return CheckNotNegative("wait_s", *seconds)
}

// WaitFor returns how long a call with this wait_s blocks.
func WaitFor(seconds *float64) time.Duration {
	if seconds == nil {
		return ShellPatience
	}
	return Seconds(*seconds, 0, MaxGateWallclock)
}

// Submission is a commit that is offered to a queue.
type Submission struct {
	Queue       QueueID  `json:"queue"`
	Branch      string   `json:"branch"`
	Head        string   `json:"head"`
	BuiltOn     string   `json:"built_on,omitempty"`
	Uncommitted []string `json:"uncommitted,omitempty"`
	// Dispute is as in TaskFinish.
	Dispute string `json:"dispute,omitempty"`
	// Contained says that the target has Head already, so that only an earlier landing can answer.
	Contained bool `json:"contained,omitempty"`
	// Undone is the id of a landing of Head that a person has reset away or reverted, and which therefore is not joined.
	Undone string `json:"undone,omitempty"`
	// Hold has the landing wait for a person before it is tested.
	Hold *Hold `json:"hold,omitempty"`
	// Own is what a task's finish has found, on the merge of this commit alone.
	Own *Findings `json:"own,omitempty"`
	// Pull is the open pull request of an earlier landing of the branch.
	Pull *PullRequest `json:"pull_request,omitempty"`
	// Reverts is as in Landing.
	Reverts string `json:"reverts,omitempty"`
}

// NothingToLand starts the message that refuses a commit which the target holds already.
const NothingToLand = "there is nothing to land"

// Hold is what a person must approve of a commit, whatever the gates say.
type Hold struct {
	Why   string        `json:"why"`
	Files []FileVersion `json:"files"`
}

// And returns h, which may be nil, with further files that are held for one reason.
func (h *Hold) And(why string, files ...FileVersion) *Hold {
	if h == nil {
		h = &Hold{Why: why}
	}
	if !strings.Contains(h.Why, why) {
		why = h.Why + "; " + why
	} else {
		why = h.Why
	}
	files = slices.Concat(h.Files, files)
	return &Hold{Why: Clip(why, MaxLandingDetail), Files: files[:min(len(files), MaxApprovalFiles)]}
}

// Findings are the part of a verdict that is about one change, and not about the whole suite.
type Findings struct {
	// Added and Changed are as in TestSummary.
	Added   []string `json:"added,omitempty"`
	Changed []string `json:"changed,omitempty"`
	Flags   []Flag   `json:"flags,omitempty"`
	Proof   *Proof   `json:"proof,omitempty"`
	// NoTest is as in TaskFinish.
	NoTest string   `json:"no_test,omitempty"`
	Review *Reading `json:"review,omitempty"`
}

// Findings returns those of the verdict.
func (v CommitVerdict) Findings() Findings {
	tests := cmp.Or(v.Tests, &TestSummary{})
	return Findings{Added: tests.Added, Changed: tests.Changed, Flags: v.Flags, Proof: v.Proof}
}

// Validate checks the sizes, and that Head can be nothing but a commit's id to the session that passes it to git.
func (s Submission) Validate() error {
	if len(s.Uncommitted) > MaxNamedFiles+1 {
		return Errorf(TooLarge, "more than %d uncommitted files are named", MaxNamedFiles)
	}
	if s.Hold != nil && len(s.Hold.Files) > MaxApprovalFiles {
		return Errorf(TooLarge, "more than %d files need approval", MaxApprovalFiles)
	}
	return cmp.Or(s.Queue.Validate(), s.Pull.Validate(), checkNote(s.Dispute), checkNote(s.Reverts), CheckText("branch", s.Branch, MaxBranchName), checkCommitID(s.Head))
}

func checkCommitID(id string) error {
	if len(id) != 40 && len(id) != 64 || strings.Trim(id, "0123456789abcdef") != "" {
		return Errorf(InvalidInput, "%q is not the full id of a commit", Clip(id, 80))
	}
	return nil
}

// QueueLanding queues a commit. It joins that commit's landing if one is open or has landed, and lets a blocked one try again.
type QueueLanding struct {
	Write[Landing]
	Submission
	// Task and TaskGate are set by the hub's tasks alone.
	Task     string `json:"-"`
	TaskGate string `json:"-"`
}

// RetryLandings lets all the blocked landings of a queue try again.
type RetryLandings struct {
	Write[Done]
	Queue QueueID `json:"queue"`
}

// GetLanding reads a landing by its id, or the newest that has Commit as its Head or Commit.
type GetLanding struct {
	Read[Landing]
	ID     string `json:"landing_id,omitempty"`
	Commit string `json:"commit,omitempty"`
	// Project is the caller's unless set.
	Project string `json:"project,omitempty"`
	// Wait holds the request while the landing has the status Seen and the detail SeenDetail.
	Seen       LandingStatus `json:"seen,omitempty"`
	SeenDetail string        `json:"seen_detail,omitempty"`
	Wait       time.Duration `json:"wait_ns,omitempty"`
}

// MaxWait implements Waiter.
func (g GetLanding) MaxWait() time.Duration { return g.Wait }

// Validate checks the sizes.
func (g GetLanding) Validate() error {
	return cmp.Or(CheckText("the landing", g.ID+g.Commit, MaxBranchName), CheckProject(g.Project))
}

// ListLandings asks for a project's landings, newest first, in brief.
type ListLandings struct {
	Read[LandingList]
	// Project is the caller's unless set.
	Project string `json:"project,omitempty"`
	// Open leaves out those that have ended.
	Open   bool `json:"open,omitempty"`
	Limit  int  `json:"limit,omitempty"`
	Offset int  `json:"offset,omitempty"`
}

// Validate checks the limits.
func (l ListLandings) Validate() error {
	return cmp.Or(CheckProject(l.Project), CheckNotNegative("limit", l.Limit), CheckNotNegative("offset", l.Offset))
}

// LandingList answers ListLandings.
type LandingList struct {
	Landings []Landing `json:"landings"`
	Count    int       `json:"count"`
	HasMore  bool      `json:"has_more"`
	// Queues are those of the project that have open landings.
	Queues []QueueStatus `json:"queues,omitempty"`
}

// ListQueues asks for the queues of all the tenant's projects that have open landings.
type ListQueues struct{ Read[[]QueueStatus] }

// QueueStatus is what a queue is doing.
type QueueStatus struct {
	QueueID
	Project string `json:"project"`
	// Open are its landings in order of arrival, in brief. Only ListQueues fills it.
	Open []Landing `json:"open,omitempty"`
	// RedAt is the target's commit that fails the gate by itself. The queue is paused while it is set.
	RedAt string `json:"red_at,omitempty"`
	// Round, Runner, Since and Testing describe the round that a session is working on, if any.
	Round   RoundKind `json:"round,omitempty"`
	Runner  string    `json:"runner,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Testing []string  `json:"testing,omitempty"`
	// Suspects are the landings among which a failure is being looked for.
	Suspects []string `json:"suspects,omitempty"`
}

// CancelLanding takes a landing out of its queue.
type CancelLanding struct {
	Release[Landing]
	ID string `json:"landing_id"`
	// Project is the caller's unless set.
	Project string `json:"project,omitempty"`
}

// SettleLanding is a person's answer to a landing that awaits approval. No tool sends it.
type SettleLanding struct {
	Write[Landing]
	ID      string `json:"landing_id"`
	Approve bool   `json:"approve"`
	// Tested is the commit that the person saw. An approval of another is refused.
	Tested string `json:"tested,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Project is the caller's unless set.
	Project string `json:"project,omitempty"`
}

// LandingEnded tells the hub's actors that a landing has ended, once that is stored.
type LandingEnded struct {
	Tenant, Project string
	Landing         Landing
}

// QueueIdle is the event that a queue has work, and no session that asks for it.
type QueueIdle struct {
	Project string  `json:"project"`
	Queue   QueueID `json:"queue"`
}
