package forge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// maxIssues bounds one import, with the issues that the chosen ones lead to.
const maxIssues = 2000

// Source returns the id under which a task knows the issue that it was made of.
func (s Site) Source(issue int) string { return "issue:" + s.String() + "#" + strconv.Itoa(issue) }

// IssueOf reverses Source. It returns 0 for a task that was not made of one of this site's issues.
func (s Site) IssueOf(source string) int {
	digits, found := strings.CutPrefix(source, "issue:"+s.String()+"#")
	if n, err := strconv.Atoi(digits); found && err == nil {
		return max(n, 0)
	}
	return 0
}

// Work is an issue as an agent may read it.
type Work struct {
	Number      int
	Title, Body string
	// After are the open issues that block it, and Parts its open sub-issues. Each is in the backlog, or is a task already.
	After, Parts []int
	// Blocked says which issue it waits for that cannot be a task.
	Blocked string
}

// Backlog is what Gather has found.
type Backlog struct {
	Work []Work
	// Strangers are the issues that were left out because their authors are not known to have the right to write.
	Strangers []int
}

// gatherer is a Gather under way.
type gatherer struct {
	tracker Tracker
	known   func(issue int) bool
	named   []int
	writers map[string]bool
	// taken says of each issue that has been met whether it is in the backlog. todo are those whose work is yet to be read.
	taken map[int]bool
	todo  []Issue
}

// Gather reads the open issues that have the label or are named, and those that they wait for. It takes text only
// from accounts that may write to the repository, and from the named issues themselves. known says which are tasks already.
func Gather(ctx context.Context, tracker Tracker, req messages.IssueOptions, known func(issue int) bool) (b Backlog, err error) {
	g := &gatherer{tracker: tracker, known: known, named: req.Numbers, writers: map[string]bool{}, taken: map[int]bool{}}
	var chosen []Issue
	if req.Label != "" {
		if chosen, err = tracker.Labelled(ctx, req.Label); err != nil {
			return b, err
		}
	}
	for _, number := range req.Numbers {
		issue, err := tracker.Issue(ctx, number)
		if refused(err, http.StatusNotFound) || err == nil && (issue.Closed || issue.Foreign) {
			return b, messages.Errorf(messages.NotFound, "#%d is no open issue of this repository", number)
		} else if err != nil {
			return b, err
		}
		chosen = append(chosen, issue)
	}
	for _, issue := range chosen {
		if _, err := g.take(ctx, issue); err != nil {
			return b, err
		}
	}
	for ; len(g.todo) > 0; g.todo = g.todo[1:] {
		if len(b.Work)+len(g.todo) > maxIssues {
			return b, messages.Errorf(messages.TooLarge, "there are more than %d issues; import them under several labels", maxIssues)
		}
		work, err := g.read(ctx, g.todo[0])
		if err != nil {
			return b, err
		}
		b.Work = append(b.Work, work)
	}
	slices.SortFunc(b.Work, func(a, b Work) int { return cmp.Compare(a.Number, b.Number) })
	b.Strangers = slices.DeleteFunc(slices.Sorted(maps.Keys(g.taken)), func(n int) bool { return g.taken[n] })
	return b, nil
}

func (g *gatherer) mayWrite(ctx context.Context, account string) (may bool, err error) {
	may, asked := g.writers[account]
	if !asked {
		may, err = g.tracker.MayWrite(ctx, account)
		g.writers[account] = may
	}
	return may, err
}

// take puts an issue in the backlog if it may be there, and reports whether it is.
func (g *gatherer) take(ctx context.Context, issue Issue) (taken bool, err error) {
	if taken, met := g.taken[issue.Number]; met || issue.Foreign {
		return taken && !issue.Foreign, nil
	}
	if taken = g.known(issue.Number) || slices.Contains(g.named, issue.Number); !taken {
		taken, err = g.mayWrite(ctx, issue.Author)
	}
	if g.taken[issue.Number] = taken; taken {
		g.todo = append(g.todo, issue)
	}
	return taken, err
}

func (g *gatherer) read(ctx context.Context, issue Issue) (Work, error) {
	work := Work{Number: issue.Number, Title: fmt.Sprintf("Issue %d", issue.Number)}
	blockers, parts, err := g.tracker.Related(ctx, issue)
	for i, other := range slices.Concat(blockers, parts) {
		if other.Closed || err != nil {
			continue
		}
		var taken bool
		switch taken, err = g.take(ctx, other); {
		case !taken:
			work.Blocked = "it waits for " + other.URL + ", which was not imported"
		case i < len(blockers):
			work.After = append(work.After, other.Number)
		default:
			work.Parts = append(work.Parts, other.Number)
		}
	}
	if err != nil || g.known(issue.Number) { // The task stays as it is, so its text is not needed.
		return work, err
	}
	work.Title = cmp.Or(messages.Clip(strings.Join(strings.Fields(Visible(issue.Title)), " "), messages.MaxTaskTitle), work.Title)
	work.Body = Quote(fmt.Sprintf("%s, by %s", issue.URL, issue.Author), issue.Title+"\n\n"+issue.Body, messages.MaxTaskBody/2)
	comments, err := g.tracker.Comments(ctx, issue)
	for _, c := range comments {
		if may, err := g.mayWrite(ctx, c.Author); err != nil {
			return work, err
		} else if may && len(work.Body) < messages.MaxTaskBody {
			work.Body += "\n\n" + Quote("a comment by "+c.Author, c.Body, messages.MaxTaskBody/4)
		}
	}
	work.Body = messages.Clip(work.Body, messages.MaxTaskBody)
	return work, err
}
