package forge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/go-github/v93/github"

	"github.com/crewlatch/crewlatch/internal/pause"
)

const (
	gitHubPage = 100
	// A merge that GitHub does in the background is asked about mergePolls times, a second apart.
	mergePolls = 20
)

type gitHubForge struct {
	Site
	http   *http.Client
	client *github.Client
}

func newGitHub(s Site, client *http.Client) (*gitHubForge, error) {
	c, err := github.NewClient(github.WithHTTPClient(client), github.WithURLs(new(s.api().String()), nil),
		github.WithUserAgent("crewlatch"), github.WithDisableRateLimitCheck())
	return &gitHubForge{Site: s, http: client, client: c}, err
}

func fullPage() *github.ListOptions { return &github.ListOptions{PerPage: gitHubPage} }

func (g *gitHubForge) Access(ctx context.Context) (Access, error) {
	repo, _, err := g.client.Repositories.Get(ctx, g.Owner, g.Name)
	return Access{Push: repo.GetPermissions().GetPush(), Admin: repo.GetPermissions().GetAdmin()}, err
}

func gitHubPull(p *github.PullRequest) Pull {
	pull := Pull{
		Number: p.GetNumber(), URL: p.GetHTMLURL(), Base: p.GetBase().GetRef(), Head: p.GetHead().GetSHA(),
		Closed: p.GetState() == "closed", Merged: !p.GetMergedAt().IsZero(), Behind: p.GetMergeableState() == "behind",
	}
	if pull.Merged { // Before that it is a trial merge.
		pull.Commit = p.GetMergeCommitSHA()
	}
	// An administrator's token may merge against the rules, so only these two states will do.
	if state := p.GetMergeableState(); state != "clean" && state != "has_hooks" {
		pull.Held = "GitHub has it as " + cmp.Or(state, "unknown")
	}
	return pull
}

func (g *gitHubForge) Find(ctx context.Context, base, branch string) (Pull, error) {
	pulls, _, err := g.client.PullRequests.List(ctx, g.Owner, g.Name, &github.PullRequestListOptions{State: "all", Head: g.Owner + ":" + branch, Base: base})
	if i := slices.IndexFunc(pulls, func(p *github.PullRequest) bool { return p.GetHead().GetRef() == branch }); i >= 0 {
		return gitHubPull(pulls[i]), err
	}
	return Pull{}, err
}

func (g *gitHubForge) Open(ctx context.Context, base, branch string, text Text) (Pull, error) {
	p, _, err := g.client.PullRequests.Create(ctx, g.Owner, g.Name, github.CreatePullRequest{Title: &text.Title, Body: &text.Body, Head: branch, Base: base})
	return gitHubPull(p), err
}

func (g *gitHubForge) Edit(ctx context.Context, number int, body string) error {
	_, _, err := g.client.PullRequests.Edit(ctx, g.Owner, g.Name, number, &github.PullRequest{Body: &body})
	return err
}

func (g *gitHubForge) Pull(ctx context.Context, number int) (Pull, error) {
	p, _, err := g.client.PullRequests.Get(ctx, g.Owner, g.Name, number)
	return gitHubPull(p), err
}

func (g *gitHubForge) Checks(ctx context.Context, commit string) (checks []Check, err error) {
	runs, err := collect(g.client.Checks.ListCheckRunsForRefIter(ctx, g.Owner, g.Name, commit, &github.ListCheckRunsOptions{ListOptions: *fullPage()}))
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		check := Check{Name: run.GetName(), URL: run.GetHTMLURL(), Summary: strings.TrimSpace(run.GetOutput().GetTitle() + "\n" + run.GetOutput().GetSummary())}
		if run.GetApp().GetSlug() == "github-actions" {
			check.job = run.GetID()
		}
		if check.Outcome = Running; run.GetStatus() == "completed" {
			check.Outcome = outcomeOf(run.GetConclusion())
		}
		checks = append(checks, check)
	}
	statuses, err := collect(g.client.Repositories.ListCombinedStatusIter(ctx, g.Owner, g.Name, commit, fullPage()))
	for _, s := range statuses {
		checks = append(checks, Check{Name: s.GetContext(), Outcome: outcomeOf(s.GetState()), Summary: s.GetDescription(), URL: s.GetTargetURL()})
	}
	return withoutSkipped(checks), err
}

// outcomeOf reads the state of a status or the conclusion of a check run. One that was skipped has none.
func outcomeOf(state string) Outcome {
	switch state {
	case "success":
		return Passed
	case "failure", "error", "timed_out":
		return Failed
	case "pending":
		return Running
	case "skipped", "neutral":
		return ""
	default:
		return Stopped
	}
}

func withoutSkipped(checks []Check) []Check {
	return slices.DeleteFunc(checks, func(c Check) bool { return c.Outcome == "" })
}

func (g *gitHubForge) Log(ctx context.Context, check Check) (string, error) {
	if check.job == 0 {
		return "", nil
	}
	address, _, err := g.client.Actions.GetWorkflowJobLogs(ctx, g.Owner, g.Name, check.job, 1)
	if err != nil {
		return "", err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return "", err
	}
	resp, err := g.http.Do(req)
	if err != nil {
		return "", cmp.Or(errors.Unwrap(err), err) // The address is a secret too, and is left out.
	}
	defer resp.Body.Close()
	log, err := io.ReadAll(resp.Body)
	return string(log), err
}

func (g *gitHubForge) Requests(ctx context.Context, number int) (requests []Review, err error) {
	reviews, err := collect(g.client.PullRequests.ListReviewsIter(ctx, g.Owner, g.Name, number, fullPage()))
	reviews = slices.DeleteFunc(reviews, func(r *github.PullRequestReview) bool {
		return r.GetState() == "COMMENTED" || r.GetState() == "PENDING"
	})
	for _, r := range lastOfEach(reviews, func(r *github.PullRequestReview) string { return r.GetUser().GetLogin() }) {
		author, trusted := r.GetUser().GetLogin(), false
		if r.GetState() == "CHANGES_REQUESTED" && err == nil {
			trusted, err = g.MayWrite(ctx, author)
		}
		if !trusted {
			continue
		}
		var comments []*github.PullRequestComment
		comments, err = collect(g.client.PullRequests.ListReviewCommentsIter(ctx, g.Owner, g.Name, number, r.GetID(), fullPage()))
		review := Review{ID: r.GetID(), Comments: []Comment{{Author: author, Body: r.GetBody()}}}
		for _, c := range comments {
			if c.GetUser().GetLogin() == author {
				review.Comments = append(review.Comments, Comment{author, c.GetBody(), place(c.GetPath(), cmp.Or(c.GetLine(), c.GetOriginalLine()))})
			}
		}
		requests = append(requests, review)
	}
	return requests, err
}

func (g *gitHubForge) Merge(ctx context.Context, p Pull, squash bool) (queued bool, err error) {
	if p.Held != "" {
		return false, &Error{Status: http.StatusMethodNotAllowed, Message: p.Held}
	}
	repo, _, err := g.client.Repositories.Get(ctx, g.Owner, g.Name)
	if err != nil {
		return false, err
	}
	method := mergeMethod(squash, repo.GetAllowMergeCommit(), repo.GetAllowSquashMerge(), repo.GetAllowRebaseMerge())
	result, _, err := g.client.PullRequests.MergeAsync(ctx, g.Owner, g.Name, p.Number, github.PullRequestMergeAsyncRequest{SHA: &p.Head, MergeMethod: &method})
	if accepted, ok := errors.AsType[*github.AcceptedError](err); ok {
		err = json.Unmarshal(accepted.Raw, &result)
	}
	if refused(err, http.StatusNotFound) { // GitHub Enterprise Server has only the older request.
		_, _, err = g.client.PullRequests.Merge(ctx, g.Owner, g.Name, p.Number, "", &github.PullRequestOptions{SHA: p.Head, MergeMethod: method})
		return false, err
	}
	for polls := 0; err == nil && result.GetStatus() == "pending" && polls < mergePolls; polls++ {
		if err = pause.For(ctx, time.Second); err == nil {
			result, _, err = g.client.PullRequests.GetMergeAsyncResult(ctx, g.Owner, g.Name, p.Number, result.GetDetails().GetUUID())
		}
	}
	if err == nil && result.GetStatus() == "failed" {
		err = &Error{Status: http.StatusMethodNotAllowed, Message: result.GetDetails().GetMessage()}
	}
	return result.GetStatus() == "enqueued", err
}

// mergeMethod returns the way of merging that the project wants if the repository allows that, else one that it allows.
func mergeMethod(wantSquash, merge, squash, rebase bool) string {
	switch {
	case squash && (wantSquash || !merge):
		return "squash"
	case rebase && !merge:
		return "rebase"
	default:
		return "merge"
	}
}

func (g *gitHubForge) issue(i *github.Issue) Issue {
	ours := strings.HasSuffix(strings.ToLower(i.GetRepositoryURL()), strings.ToLower("/repos/"+g.Owner+"/"+g.Name))
	return Issue{
		Number: i.GetNumber(), Title: i.GetTitle(), Body: i.GetBody(), Author: i.GetUser().GetLogin(), URL: i.GetHTMLURL(),
		Closed: i.GetState() == "closed", Foreign: i.IsPullRequest() || !ours, comments: i.GetComments() > 0,
		blockers: i.GetIssueDependenciesSummary().GetTotalBlockedBy() > 0, parts: i.GetSubIssuesSummary().GetTotal() > 0,
	}
}

func (g *gitHubForge) Labelled(ctx context.Context, label string) ([]Issue, error) {
	opts := &github.IssueListByRepoOptions{State: "open", Labels: []string{label}, Direction: "asc", ListOptions: *fullPage()}
	issues, err := collect(g.client.Issues.ListByRepoIter(ctx, g.Owner, g.Name, opts))
	return convert(slices.DeleteFunc(issues, (*github.Issue).IsPullRequest), g.issue), err
}

func (g *gitHubForge) Issue(ctx context.Context, number int) (Issue, error) {
	i, _, err := g.client.Issues.Get(ctx, g.Owner, g.Name, number)
	if err != nil {
		return Issue{}, err
	}
	return g.issue(i), nil
}

func (g *gitHubForge) Related(ctx context.Context, issue Issue) (blockers, parts []Issue, err error) {
	var before []*github.Issue
	var within []*github.SubIssue
	if issue.blockers {
		before, err = collect(g.client.Issues.ListBlockedByIter(ctx, g.Owner, g.Name, int64(issue.Number), fullPage()))
	}
	if issue.parts && err == nil {
		within, err = collect(g.client.SubIssue.ListByIssueIter(ctx, g.Owner, g.Name, int64(issue.Number), fullPage()))
	}
	return convert(before, g.issue), convert(within, func(i *github.SubIssue) Issue { return g.issue((*github.Issue)(i)) }), err
}

func (g *gitHubForge) Comments(ctx context.Context, issue Issue) ([]Comment, error) {
	if !issue.comments {
		return nil, nil
	}
	comments, err := collect(g.client.Issues.ListCommentsIter(ctx, g.Owner, g.Name, issue.Number, &github.IssueListCommentsOptions{ListOptions: *fullPage()}))
	return convert(comments, func(c *github.IssueComment) Comment {
		return Comment{Author: c.GetUser().GetLogin(), Body: c.GetBody()}
	}), err
}

func (g *gitHubForge) MayWrite(ctx context.Context, account string) (bool, error) {
	if account == "" { // It has been deleted.
		return false, nil
	}
	level, _, err := g.client.Repositories.GetPermissionLevel(ctx, g.Owner, g.Name, account)
	if refused(err, http.StatusNotFound) {
		return false, nil
	}
	return level.GetPermission() == "admin" || level.GetPermission() == "write", err
}
