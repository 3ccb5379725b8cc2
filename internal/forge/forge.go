// Package forge talks to the service that hosts a remote: GitHub, Gitea or Forgejo. Only sessions use it.
package forge

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"
)

// maxListed bounds the entries that are read of one list, over all its pages.
const maxListed = 10_000

// Forge is one repository's pull requests and issues. A refusal is an *Error.
type Forge interface {
	Pulls
	Tracker
	// Access says what the token may do in the repository.
	Access(ctx context.Context) (Access, error)
}

// Pulls is what a landing needs of a forge.
type Pulls interface {
	// Find returns the pull request from a branch into base, in any state. Its Number is 0 if there is none.
	Find(ctx context.Context, base, branch string) (Pull, error)
	Open(ctx context.Context, base, branch string, text Text) (Pull, error)
	// Edit replaces the body, and leaves the title as people may have changed it.
	Edit(ctx context.Context, number int, body string) error
	Pull(ctx context.Context, number int) (Pull, error)
	// Checks returns the newest result of each check of a commit.
	Checks(ctx context.Context, commit string) ([]Check, error)
	// Log returns what a check has printed, or "" if the forge does not have that.
	Log(ctx context.Context, check Check) (string, error)
	// Requests returns the requests for changes that stand, of those who may write to the repository.
	Requests(ctx context.Context, number int) ([]Review, error)
	// Merge asks for the merge of exactly p.Head, within the forge's rules. queued says that a merge queue has taken it.
	Merge(ctx context.Context, p Pull, squash bool) (queued bool, err error)
}

// Tracker is what an import needs of a forge.
type Tracker interface {
	// Labelled returns the open issues that have a label.
	Labelled(ctx context.Context, label string) ([]Issue, error)
	Issue(ctx context.Context, number int) (Issue, error)
	// Related returns the issues that block one, and its sub-issues.
	Related(ctx context.Context, issue Issue) (blockers, parts []Issue, err error)
	Comments(ctx context.Context, issue Issue) ([]Comment, error)
	// MayWrite reports whether an account is known to have the right to push to the repository.
	MayWrite(ctx context.Context, account string) (bool, error)
}

// Access is what a token may do in a repository.
type Access struct{ Push, Admin bool }

// Text is what a pull request says.
type Text struct{ Title, Body string }

// Pull is a pull request as the forge has it now.
type Pull struct {
	Number int
	URL    string
	// Base is the branch that it goes into, and Head the commit that it offers.
	Base, Head     string
	Closed, Merged bool
	// Commit is what the merge has put on Base.
	Commit string
	// Held says why the forge's rules do not allow a merge now, where the forge tells that without an attempt.
	Held string
	// Behind says that those rules want the branch to hold the newest commit of Base.
	Behind bool
}

// Outcome is how a check stands.
type Outcome string

// The outcomes of a check. One that was skipped is not listed.
const (
	Running Outcome = "running"
	Passed  Outcome = "passed"
	Failed  Outcome = "failed"
	// Stopped is neither a pass nor the work's fault, as when a check was cancelled.
	Stopped Outcome = "stopped"
)

// Check is one of the forge's verdicts on a commit.
type Check struct {
	Name         string
	Outcome      Outcome
	Summary, URL string
	// job is the job of GitHub Actions that has its log.
	job int64
}

// Review is a request for changes.
type Review struct {
	ID int64
	// Comments are its own text and those on lines, all by one reviewer.
	Comments []Comment
}

// Comment is somebody's text.
type Comment struct {
	Author, Body string
	// Place is the file and line that it is about, if any.
	Place string
}

// Issue is an entry of the forge's tracker.
type Issue struct {
	Number              int
	Title, Body, Author string
	URL                 string
	Closed              bool
	// Foreign marks one of another repository, and a pull request.
	Foreign bool
	// comments, blockers and parts say whether it may have any, which spares requests.
	comments, blockers, parts bool
}

// Error is a forge's refusal of a request.
type Error struct {
	Status  int
	Message string
	// RetryAt is set by a rate limit, and is when that ends.
	RetryAt time.Time
}

func (e *Error) Error() string {
	if !e.RetryAt.IsZero() {
		return "the forge's rate limit is reached until " + e.RetryAt.Local().Format(time.TimeOnly)
	}
	return fmt.Sprintf("the forge answered %d: %s", e.Status, e.Message)
}

// Refusal returns the *Error within err, or an empty one.
func Refusal(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	return &Error{}
}

// refused reports whether err is a refusal with this status, and not a rate limit.
func refused(err error, status int) bool {
	refusal := Refusal(err)
	return refusal.Status == status && refusal.RetryAt.IsZero()
}

// collect reads all pages of a list.
func collect[T any](list iter.Seq2[T, error]) (all []T, err error) {
	for entry, err := range list {
		if err != nil {
			return nil, err
		}
		if all = append(all, entry); len(all) > maxListed {
			return nil, fmt.Errorf("the forge lists more than %d entries", maxListed)
		}
	}
	return all, nil
}

func convert[From, To any](from []From, to func(From) To) []To {
	all := make([]To, len(from))
	for i, entry := range from {
		all[i] = to(entry)
	}
	return all
}

// lastOfEach keeps the last entry for each key, in the order in which the keys first appear.
func lastOfEach[T any](all []T, key func(T) string) (last []T) {
	places := map[string]int{}
	for _, entry := range all {
		if i, seen := places[key(entry)]; seen {
			last[i] = entry
			continue
		}
		places[key(entry)], last = len(last), append(last, entry)
	}
	return last
}

func place(path string, line int) string {
	if line == 0 {
		return path
	}
	return fmt.Sprintf("%s:%d", path, line)
}
