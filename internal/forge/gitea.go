package forge

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"code.gitea.io/sdk/gitea"
)

// giteaPage is the most that a server gives by default.
const giteaPage = 50

type giteaForge struct {
	Site
	http *http.Client
}

// client returns one for a single call, since the library keeps the context in it.
func (g *giteaForge) client(ctx context.Context) *gitea.Client {
	// It fails only for an option that cannot be applied, or in asking for the server's version, which the empty one turns off.
	c, _ := gitea.NewClient(g.Web.String(), gitea.SetHTTPClient(g.http), gitea.SetContext(ctx), gitea.SetGiteaVersion(""), gitea.SetUserAgent("crewlatch"))
	return c
}

// pages reads a list until a page is empty, or its total is reached. Not every list has links to its next page.
func pages[T any](read func(gitea.ListOptions) ([]T, *gitea.Response, error)) ([]T, error) {
	return collect(func(yield func(T, error) bool) {
		for page, seen := 1, 0; ; page++ {
			entries, resp, err := read(gitea.ListOptions{Page: page, PageSize: giteaPage})
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, entry := range entries {
				if !yield(entry, nil) {
					return
				}
			}
			seen += len(entries)
			if total, err := strconv.Atoi(resp.Header.Get("X-Total-Count")); len(entries) == 0 || err == nil && seen >= total {
				return
			}
		}
	})
}

func login(u *gitea.User) string { return cmp.Or(u, &gitea.User{}).UserName }

func (g *giteaForge) Access(ctx context.Context) (Access, error) {
	repo, _, err := g.client(ctx).GetRepo(g.Owner, g.Name)
	if err != nil || repo.Permissions == nil {
		return Access{}, err
	}
	return Access{Push: repo.Permissions.Push, Admin: repo.Permissions.Admin}, nil
}

func giteaPull(p *gitea.PullRequest, _ *gitea.Response, err error) (Pull, error) {
	if err != nil {
		return Pull{}, err
	}
	none := &gitea.PRBranchInfo{}
	return Pull{
		Number: int(p.Index), URL: p.HTMLURL, Base: cmp.Or(p.Base, none).Ref, Head: cmp.Or(p.Head, none).Sha,
		Closed: p.State == gitea.StateClosed, Merged: p.HasMerged, Commit: *cmp.Or(p.MergedCommitID, new("")),
	}, nil
}

func (g *giteaForge) Find(ctx context.Context, base, branch string) (Pull, error) {
	p, err := giteaPull(g.client(ctx).GetPullRequestByBaseHead(g.Owner, g.Name, base, branch))
	if refused(err, http.StatusNotFound) { // So is a repository that the token cannot see.
		_, err = g.Access(ctx)
	}
	return p, err
}

func (g *giteaForge) Open(ctx context.Context, base, branch string, text Text) (Pull, error) {
	return giteaPull(g.client(ctx).CreatePullRequest(g.Owner, g.Name, gitea.CreatePullRequestOption{Base: base, Head: branch, Title: text.Title, Body: text.Body}))
}

func (g *giteaForge) Edit(ctx context.Context, number int, body string) error {
	_, _, err := g.client(ctx).EditPullRequest(g.Owner, g.Name, int64(number), gitea.EditPullRequestOption{Body: &body})
	return err
}

func (g *giteaForge) Pull(ctx context.Context, number int) (Pull, error) {
	return giteaPull(g.client(ctx).GetPullRequest(g.Owner, g.Name, int64(number)))
}

func (g *giteaForge) Checks(ctx context.Context, commit string) ([]Check, error) {
	statuses, err := pages(func(page gitea.ListOptions) ([]*gitea.Status, *gitea.Response, error) {
		return g.client(ctx).ListStatuses(g.Owner, g.Name, commit, gitea.ListStatusesOption{ListOptions: page})
	})
	slices.SortFunc(statuses, func(a, b *gitea.Status) int { return cmp.Compare(a.ID, b.ID) })
	return withoutSkipped(convert(lastOfEach(statuses, func(s *gitea.Status) string { return s.Context }), func(s *gitea.Status) Check {
		check := Check{Name: s.Context, Outcome: outcomeOf(string(s.State)), Summary: s.Description, URL: s.TargetURL}
		if check.Outcome == Failed && s.Description == "Has been cancelled" { // Gitea Actions has no state for that.
			check.Outcome = Stopped
		}
		return check
	})), err
}

// Log knows the logs of Gitea Actions, whose status has the address of its job.
func (g *giteaForge) Log(ctx context.Context, check Check) (string, error) {
	if !strings.Contains(check.URL, "/actions/runs/") {
		return "", nil
	}
	c := g.client(ctx)
	recent, _, err := c.ListRepoActionJobs(g.Owner, g.Name, gitea.ListRepoActionJobsOptions{Status: "failure", ListOptions: gitea.ListOptions{PageSize: giteaPage}})
	if err != nil {
		return "", err
	}
	if last := int((recent.TotalCount + giteaPage - 1) / giteaPage); last > 1 { // The newest are at either end, by the server's version.
		for page := max(last-1, 2); page <= last && err == nil; page++ {
			var more *gitea.ActionWorkflowJobsResponse
			opts := gitea.ListRepoActionJobsOptions{Status: "failure", ListOptions: gitea.ListOptions{Page: page, PageSize: giteaPage}}
			if more, _, err = c.ListRepoActionJobs(g.Owner, g.Name, opts); err == nil {
				recent.Jobs = append(recent.Jobs, more.Jobs...)
			}
		}
	}
	i := slices.IndexFunc(recent.Jobs, func(job *gitea.ActionWorkflowJob) bool { return strings.HasSuffix(job.HTMLURL, check.URL) })
	if i < 0 {
		return "", err
	}
	log, _, err := c.GetRepoActionJobLogs(g.Owner, g.Name, recent.Jobs[i].ID)
	return string(log), err
}

func (g *giteaForge) Requests(ctx context.Context, number int) (requests []Review, err error) {
	c := g.client(ctx)
	reviews, err := pages(func(page gitea.ListOptions) ([]*gitea.PullReview, *gitea.Response, error) {
		return c.ListPullReviews(g.Owner, g.Name, int64(number), gitea.ListPullReviewsOptions{ListOptions: page})
	})
	reviews = slices.DeleteFunc(reviews, func(r *gitea.PullReview) bool {
		return r.State != gitea.ReviewStateApproved && r.State != gitea.ReviewStateRequestChanges
	})
	for _, r := range lastOfEach(reviews, func(r *gitea.PullReview) string { return login(r.Reviewer) }) {
		author, standing := login(r.Reviewer), r.State == gitea.ReviewStateRequestChanges && !r.Dismissed && err == nil
		if standing && !r.Official { // An official review is by one who may write, or whom the branch's rules name.
			standing, err = g.MayWrite(ctx, author)
		}
		if !standing {
			continue
		}
		var comments []*gitea.PullReviewComment
		comments, _, err = c.ListPullReviewComments(g.Owner, g.Name, int64(number), r.ID)
		review := Review{ID: r.ID, Comments: []Comment{{Author: author, Body: r.Body}}}
		for _, c := range comments {
			if login(c.Reviewer) == author { // Others' replies are listed too.
				review.Comments = append(review.Comments, Comment{author, c.Body, place(c.Path, int(cmp.Or(c.LineNum, c.OldLineNum)))})
			}
		}
		requests = append(requests, review)
	}
	return requests, err
}

func (g *giteaForge) Merge(ctx context.Context, p Pull, squash bool) (queued bool, err error) {
	c := g.client(ctx)
	repo, _, err := c.GetRepo(g.Owner, g.Name)
	if err != nil {
		return false, err
	}
	style := gitea.MergeStyle(mergeMethod(squash, repo.AllowMerge, repo.AllowSquash, repo.AllowRebase))
	if style == gitea.MergeStyleMerge && !repo.AllowMerge {
		style = repo.DefaultMergeStyle
	}
	_, _, err = c.MergePullRequest(g.Owner, g.Name, int64(p.Number), gitea.MergePullRequestOption{Style: style, HeadCommitId: p.Head})
	return false, err
}

// IsBehind reports whether a merge was refused because the branch lacks the newest commit of its base.
func IsBehind(err error) bool {
	said := Refusal(err).Message
	return strings.Contains(said, "is behind") || strings.Contains(said, "diverg")
}

func (g *giteaForge) issue(i *gitea.Issue) Issue {
	ours := i.Repository != nil && strings.EqualFold(i.Repository.FullName, g.Owner+"/"+g.Name)
	issue := Issue{
		Number: int(i.Index), Title: i.Title, Body: i.Body, URL: i.HTMLURL,
		Closed: i.State == gitea.StateClosed, Foreign: i.PullRequest != nil || !ours, comments: i.Comments > 0,
	}
	if i.OriginalAuthor == "" { // One that was migrated from another forge is not its poster's.
		issue.Author = login(i.Poster)
	}
	return issue
}

func (g *giteaForge) Labelled(ctx context.Context, label string) ([]Issue, error) {
	issues, err := pages(func(page gitea.ListOptions) ([]*gitea.Issue, *gitea.Response, error) {
		opts := gitea.ListIssueOption{ListOptions: page, State: gitea.StateOpen, Type: gitea.IssueTypeIssue, Labels: []string{label}}
		return g.client(ctx).ListRepoIssues(g.Owner, g.Name, opts)
	})
	return convert(slices.DeleteFunc(issues, func(i *gitea.Issue) bool { // For a label that does not exist, it lists them all.
		return !slices.ContainsFunc(i.Labels, func(l *gitea.Label) bool { return strings.EqualFold(l.Name, label) })
	}), g.issue), err
}

func (g *giteaForge) Issue(ctx context.Context, number int) (Issue, error) {
	i, _, err := g.client(ctx).GetIssue(g.Owner, g.Name, int64(number))
	if err != nil {
		return Issue{}, err
	}
	return g.issue(i), nil
}

// Related has no parts, since Gitea has no sub-issues.
func (g *giteaForge) Related(ctx context.Context, issue Issue) (blockers, parts []Issue, err error) {
	before, err := pages(func(page gitea.ListOptions) ([]*gitea.Issue, *gitea.Response, error) {
		return g.client(ctx).ListIssueDependencies(g.Owner, g.Name, int64(issue.Number), gitea.ListIssueDependenciesOptions{ListOptions: page})
	})
	if refused(err, http.StatusNotFound) { // The repository has turned dependencies off.
		err = nil
	}
	return convert(before, g.issue), nil, err
}

func (g *giteaForge) Comments(ctx context.Context, issue Issue) ([]Comment, error) {
	if !issue.comments {
		return nil, nil
	}
	comments, err := pages(func(page gitea.ListOptions) ([]*gitea.Comment, *gitea.Response, error) {
		return g.client(ctx).ListIssueComments(g.Owner, g.Name, int64(issue.Number), gitea.ListIssueCommentOptions{ListOptions: page})
	})
	return convert(comments, func(c *gitea.Comment) Comment {
		if c.OriginalAuthor != "" {
			return Comment{Body: c.Body}
		}
		return Comment{Author: login(c.Poster), Body: c.Body}
	}), err
}

func (g *giteaForge) MayWrite(ctx context.Context, account string) (bool, error) {
	if account == "" {
		return false, nil
	}
	c := g.client(ctx)
	rights, _, err := c.CollaboratorPermission(g.Owner, g.Name, account)
	switch {
	case err == nil:
		return rights != nil && slices.Contains([]gitea.AccessMode{gitea.AccessModeWrite, gitea.AccessModeAdmin, gitea.AccessModeOwner}, rights.Permission), nil
	case refused(err, http.StatusNotFound):
		return false, nil
	case !refused(err, http.StatusForbidden):
		return false, err
	}
	// Only an administrator may ask about others. Those who can be assigned are the writers, and the members of the repository's teams.
	assignable, _, err := c.GetAssignees(g.Owner, g.Name)
	if !slices.ContainsFunc(assignable, func(u *gitea.User) bool { return login(u) == account }) {
		return false, err
	}
	_, _, err = c.GetRepoTeams(g.Owner, g.Name)
	if refused(err, http.StatusMethodNotAllowed) { // It is not an organisation's, and so has no teams.
		return true, nil
	}
	if refused(err, http.StatusForbidden) {
		err = nil
	}
	return false, err
}
