package messages

import (
	"cmp"
	"strings"
	"time"
)

// Limits of pull requests.
const (
	// MaxPullFixes is how often a task's pull request is sent back and updated. After that it waits for a person.
	MaxPullFixes = 3
	// MaxPullOutput bounds, in bytes, what an agent is told of failed checks and of reviews.
	MaxPullOutput = 12 << 10
	// MaxPullReviews is how many requests for changes a pull request remembers having passed on.
	MaxPullReviews = 100
	// ChecksGrace is how long after a push the first check is awaited, and ChecksPatience how long the last.
	ChecksGrace    = 2 * time.Minute
	ChecksPatience = 2 * time.Hour
)

// PullBranchPrefix starts the name of each branch that is pushed for a pull request.
const PullBranchPrefix = "crewlatch/"

// PullState is where a pull request stands.
type PullState string

// The states of a pull request.
const (
	// PullPushed: its branch has the work, and its text is yet to be written.
	PullPushed PullState = "pushed"
	// PullChecking: it waits for the forge, and PullWaiting: for a person.
	PullChecking PullState = "checking"
	PullWaiting  PullState = "waiting"
	// PullReturned: it is open, and has been sent back to its author.
	PullReturned PullState = "returned"
	PullMerged   PullState = "merged"
	PullClosed   PullState = "closed"
)

// PullRequest is a landing's branch on the remote, and the forge's request to merge that. A fix takes it over.
type PullRequest struct {
	State PullState `json:"state"`
	// Number is 0 until it is opened, and on a remote that is no forge.
	Number int    `json:"number,omitempty"`
	URL    string `json:"url,omitempty"`
	Branch string `json:"branch"`
	// Pushed is the commit that passed the gates and was put on Branch. Work is the landing's Head whose change that has.
	Pushed   string    `json:"pushed"`
	PushedAt time.Time `json:"pushed_at,omitzero"`
	Work     string    `json:"work"`
	// Base is the target's commit that Pushed descends from.
	Base string `json:"base,omitempty"`
	// Taken is the newest commit of Branch of which the author's work lacks nothing, if there is one.
	Taken string `json:"taken,omitempty"`
	// Seen is the target's newest commit that is known not to have the work.
	Seen string `json:"seen,omitempty"`
	// Passed is the tree of the newest merge of Pushed that has passed the gates too.
	Passed string `json:"passed,omitempty"`
	// Unapproved are changes to old tests that are left to the person who merges. Dispute is the author's reason for them.
	Unapproved []FileVersion `json:"unapproved,omitempty"`
	Dispute    string        `json:"dispute,omitempty"`
	// Fixes counts the times that it was sent back, and Answered has the requests for changes that were passed on.
	Fixes    int     `json:"fixes,omitempty"`
	Answered []int64 `json:"answered,omitempty"`
	// Enqueued says that the forge's own merge queue has taken Pushed.
	Enqueued bool `json:"enqueued,omitempty"`
	// Said is what the remote printed in answer to the push.
	Said string `json:"said,omitempty"`
}

// IsOpen reports whether there is a pull request that a further landing of its branch should update.
func (p *PullRequest) IsOpen() bool {
	return p != nil && p.State != PullMerged && p.State != PullClosed
}

// Is reports whether there is a pull request, and it has a state.
func (p *PullRequest) Is(state PullState) bool { return p != nil && p.State == state }

// Validate checks the sizes, and what another machine will pass to git.
func (p *PullRequest) Validate() error {
	if p == nil {
		return nil
	}
	if name, ok := strings.CutPrefix(p.Branch, PullBranchPrefix); !ok || !IsPlainName(name, MaxBranchName) {
		return Errorf(InvalidInput, "%q is not the branch of a pull request", Clip(p.Branch, 80))
	}
	if len(p.Unapproved) > MaxNamedFiles || len(p.Answered) > MaxPullReviews || max(len(p.Said), len(p.Dispute), len(p.URL)) > MaxLandingDetail {
		return Errorf(TooLarge, "the record of the pull request from %s is too large", p.Branch)
	}
	for _, id := range []string{p.Pushed, p.Work, p.Base, p.Taken, p.Seen, p.Passed} {
		if id != "" && checkCommitID(id) != nil {
			return checkCommitID(id)
		}
	}
	return nil
}

// ReviewedLanding is what a round has found out about a member's pull request.
type ReviewedLanding struct {
	ID string `json:"landing_id"`
	// Status is LandingQueued for one that must be tested again.
	Status LandingStatus `json:"status"`
	Pull   PullRequest   `json:"pull_request"`
	Cause  BlockCause    `json:"cause,omitempty"`
	Detail string        `json:"detail,omitempty"`
	Files  []string      `json:"files,omitempty"`
	// Output quotes the checks and the reviews that send it back.
	Output string `json:"output,omitempty"`
	// Commit is the one with which the work has reached the target.
	Commit string `json:"commit,omitempty"`
	// Unverified says why Commit is not known to pass the gates.
	Unverified string `json:"unverified,omitempty"`
}

func (r ReviewedLanding) check() error {
	switch r.Status {
	case LandingLanded:
		return cmp.Or(checkCommitID(r.Commit), r.Pull.Validate())
	case LandingInReview, LandingQueued, LandingBlocked, LandingFailed, LandingConflict:
		return r.Pull.Validate()
	default:
		return Errorf(InvalidInput, "a review cannot leave a landing as %q", Clip(string(r.Status), 40))
	}
}

// IssueOptions choose the issues of an import.
type IssueOptions struct {
	// Label chooses the open issues that have it, and whose authors may write to the repository.
	Label string
	// Numbers choose issues whoever wrote them. A person should have read those.
	Numbers []int
	// DryRun is as in PlanOptions.
	DryRun bool
}

// ForgeAccess is what a session may do on the forge of its project's remote.
type ForgeAccess struct {
	// Forge is the kind of forge, and empty for a remote that is on none.
	Forge      string `json:"forge,omitempty"`
	Repository string `json:"repository,omitempty"`
	// TokenFrom names the variable or the command that has given the token.
	TokenFrom string `json:"token_from,omitempty"`
	MayPush   bool   `json:"may_push"`
	Admin     bool   `json:"admin"`
}
