package lander

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/forge"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// maxArrivals is how many of the target's new commits one look searches for a pull request's work.
	maxArrivals = 200
	// maxLogs is how many failed checks have their logs read.
	maxLogs = 4
)

// review does a round that opens its members' pull requests or looks at them. Every step of it can be done twice.
func (p *Pulls) review(ctx context.Context, r *round) {
	tip, unreachable := p.Tip(ctx)
	if unreachable == nil {
		unreachable = p.readSettings(ctx, tip)
	}
	var forgeless error
	if unreachable == nil {
		forgeless = p.connect(ctx, r.NotBefore)
	}
	for _, l := range r.Members {
		l.Pull = new(*l.Pull)
		reviewed, err := messages.ReviewedLanding{}, unreachable
		if err == nil {
			reviewed, err = p.look(ctx, l, forgeless)
		}
		if limit := forge.Refusal(err).RetryAt; !limit.IsZero() {
			forgeless, r.report.NotBefore = err, limit
		}
		if err != nil {
			reviewed = troubled(l, err, time.Now())
		}
		reviewed.Detail, reviewed.Output = p.lander.Mask(reviewed.Detail), p.lander.Mask(reviewed.Output)
		r.report.Reviewed = append(r.report.Reviewed, reviewed)
	}
}

// troubled is what becomes of a landing whose pull request cannot be reached. That costs its author nothing.
func troubled(l messages.Landing, err error, now time.Time) messages.ReviewedLanding {
	refusal, said := forge.Refusal(err), messages.AsError(err).Message
	lasting := refusal.Status/100 == 4 || errors.Is(err, forge.ErrNoToken)
	switch {
	case l.Pull.State == messages.PullPushed:
		r := reviewedAs(l, messages.LandingBlocked, messages.PullPushed, "it is pushed to "+l.Pull.Branch+", and its pull request cannot be written: "+said)
		r.Cause = forgeCause(err)
		return r
	case !refusal.RetryAt.IsZero():
		return keep(l, messages.PullChecking, refusal.Error())
	case lasting || now.Sub(l.Pull.PushedAt) > messages.ChecksPatience:
		return keep(l, messages.PullWaiting, "its pull request cannot be read: "+said)
	default:
		return keep(l, messages.PullChecking, "its pull request cannot be read: "+said)
	}
}

// look sees how a landing's pull request stands, and acts on that. forgeless is why the forge cannot be asked, if so.
func (p *Pulls) look(ctx context.Context, l messages.Landing, forgeless error) (_ messages.ReviewedLanding, err error) {
	s := sight{landing: l, auto: p.land.Merge == settings.MergeAuto, onForge: p.forge != nil}
	if s.onForge && forgeless == nil {
		s.remote, forgeless = p.open(ctx, l)
	} else if forgeless == nil && l.Pull.Number != 0 {
		forgeless = fmt.Errorf("the forge of %s does not answer", p.Remote)
	}
	// The target is read last, so that it has any merge which the forge, or a deleted branch, has told of.
	if s.head, err = p.BranchHead(ctx, l.Pull); err != nil {
		return messages.ReviewedLanding{}, err
	}
	tip, err := p.Tip(ctx)
	if err == nil {
		s.arrived, err = p.arrival(ctx, s, tip)
	}
	if s.arrived != "" && err == nil {
		s.replaced, err = p.Lacks(ctx, l.Pull, s.arrived+"^", s.arrived)
	}
	if s.arrived == "" && err == nil && !s.remote.Closed {
		if err = forgeless; err == nil {
			err = p.findFaults(ctx, &s, tip)
		}
	}
	if err != nil {
		return messages.ReviewedLanding{}, err
	}
	switch next, why := decide(s, time.Now()); next {
	case markLanded:
		return p.landed(ctx, s, tip)
	case markClosed:
		return closed(l), nil
	case giveUp:
		return reviewedAs(l, messages.LandingFailed, messages.PullClosed, why), nil
	case testAgain:
		return reviewedAs(l, messages.LandingQueued, messages.PullChecking, why), nil
	case proposeAgain:
		l.Pull = &messages.PullRequest{Branch: pullBranch(l, s.remote.Commit), Dispute: l.Pull.Dispute}
		return reviewedAs(l, messages.LandingQueued, messages.PullChecking, why), nil
	case sendBack:
		return p.returned(ctx, s, why), nil
	case askMerge:
		return p.merge(ctx, s, tip)
	case awaitPerson:
		return keep(l, messages.PullWaiting, why), nil
	default:
		return keep(l, messages.PullChecking, why), nil
	}
}

// open returns a landing's pull request. After a push it first opens that, unless one exists already, or updates its text.
func (p *Pulls) open(ctx context.Context, l messages.Landing) (now forge.Pull, err error) {
	pull := l.Pull
	if pull.Number != 0 {
		now, err = p.forge.Pull(ctx, pull.Number)
	} else {
		now, err = p.forge.Find(ctx, p.Name, pull.Branch)
	}
	if err != nil {
		return now, err
	}
	if now.Number == 0 || pull.State == messages.PullPushed && !now.Closed {
		var text forge.Text
		if text, err = p.describe(ctx, l.ID); err == nil && now.Number == 0 {
			now, err = p.forge.Open(ctx, p.Name, pull.Branch, text)
		} else if err == nil {
			err = p.forge.Edit(ctx, now.Number, text.Body)
		}
	}
	if now.Number != 0 {
		pull.Number, pull.URL = now.Number, messages.Clip(now.URL, messages.MaxLandingDetail)
	}
	if err == nil && pull.State == messages.PullPushed && !now.Closed {
		pull.State = messages.PullChecking
	}
	return now, err
}

// arrival returns the target's commit that has brought a pull request's work, or "". It takes the forge's word if that is about
// the newest push and the target bears it out. Otherwise it goes by content, which shows a merge, a squash and a rebase alike.
func (p *Pulls) arrival(ctx context.Context, s sight, tip string) (string, error) {
	l := s.landing
	if s.remote.Commit != "" && !s.endedEarly() {
		if held, err := p.Contains(ctx, tip, s.remote.Commit); held || err != nil {
			return s.remote.Commit, err
		}
	}
	var offered []string
	for _, commit := range slices.Compact([]string{l.Pull.Pushed, s.head}) {
		if have, _ := p.Repo.ResolveCommit(ctx, commit); have != "" { // Another machine may have pushed it to a branch that is gone.
			offered = append(offered, commit)
		}
	}
	if held, _ := p.Contains(ctx, cmp.Or(s.head, l.Pull.Pushed), l.Pull.Pushed); !held { // It was replaced, perhaps by less.
		offered = slices.DeleteFunc(offered, func(commit string) bool { return commit == s.head })
	}
	out, err := p.Repo.Run(ctx, "rev-list", "--first-parent", "--reverse", "--ignore-missing", tip, "^"+cmp.Or(l.Pull.Seen, l.Base), "--")
	commits := strings.Fields(out)
	for _, commit := range commits[:min(len(commits), maxArrivals)] {
		for _, work := range offered {
			if has, err := p.hasWork(ctx, commit, commit+"^", work); has || err != nil {
				return commit, err
			}
		}
		if offered != nil {
			l.Pull.Seen = commit
		}
	}
	return "", err
}

// findFaults adds the conflicts, the checks and the reviews of a branch that is as it was pushed.
func (p *Pulls) findFaults(ctx context.Context, s *sight, tip string) (err error) {
	l := s.landing
	if s.head != l.Pull.Pushed {
		return nil
	}
	if tip != l.Base {
		var m git.Merge
		m, err = p.Target.Merge(ctx, tip, s.head)
		kept, failure := p.Contains(ctx, tip, l.Base)
		s.conflicts, s.rewritten, err = m.Conflicts, !kept, cmp.Or(err, failure)
	}
	if s.remote.Number == 0 || err != nil {
		return err
	}
	if s.checks, err = p.forge.Checks(ctx, s.head); err != nil {
		return err
	}
	var before []forge.Check
	if s.named(forge.Failed) != nil {
		before, err = p.forge.Checks(ctx, l.Base)
	}
	for i, check := range s.checks {
		if check.Outcome == forge.Failed && slices.ContainsFunc(before, func(c forge.Check) bool { return c.Name == check.Name && c.Outcome == forge.Failed }) {
			s.checks[i].Outcome = forge.Stopped
		}
	}
	if err == nil {
		s.requests, err = p.forge.Requests(ctx, s.remote.Number)
	}
	return err
}

// returned ends a landing with what its author has to mend. The pull request stays open for the fix.
func (p *Pulls) returned(ctx context.Context, s sight, why string) messages.ReviewedLanding {
	r := reviewedAs(s.landing, messages.LandingFailed, messages.PullReturned, "its pull request has come back: "+why)
	failed := slices.DeleteFunc(slices.Clone(s.checks), func(c forge.Check) bool { return c.Outcome != forge.Failed })
	failed, requests := failed[:min(len(failed), maxLogs)], s.unanswered()
	if r.Files = Named(s.conflicts); len(failed)+len(requests) == 0 {
		r.Status = messages.LandingConflict
	}
	room := messages.MaxPullOutput / max(len(failed)+len(requests), 1) * 3 / 4 // The rest is for the marks of a quote.
	var quotes []string
	for _, request := range requests {
		var said []string
		for _, c := range request.Comments {
			said = append(said, strings.TrimPrefix(c.Place+": ", ": ")+forge.Visible(c.Body))
		}
		quotes = append(quotes, forge.Quote("the review by "+request.Comments[0].Author, p.lander.Mask(strings.Join(said, "\n\n")), room))
		r.Pull.Answered = append(slices.Clone(r.Pull.Answered[max(len(r.Pull.Answered)-messages.MaxPullReviews+1, 0):]), request.ID)
	}
	for _, check := range failed {
		log, err := p.forge.Log(ctx, check)
		if err != nil {
			log = "Its log cannot be read: " + err.Error()
		}
		text := messages.Clip(p.lander.Mask(check.Summary), room/4) + "\n" + forge.Explaining(p.lander.Mask(log), room*2/3)
		quotes = append(quotes, forge.Quote("the check "+check.Name+" "+check.URL, text, room))
	}
	r.Output = strings.Join(quotes, "\n\n")
	r.Pull.Fixes++
	return r
}

// merge asks the forge for it. If the target has moved since the push, the gates first pass the tree that will result.
func (p *Pulls) merge(ctx context.Context, s sight, tip string) (messages.ReviewedLanding, error) {
	l := s.landing
	if p.asked == l.ID {
		return keep(l, messages.PullChecking, "the forge has been asked to merge it"), nil
	}
	again := reviewedAs(l, messages.LandingQueued, messages.PullChecking, p.Name+" has moved")
	current, err := p.Contains(ctx, s.head, tip)
	if !current && err == nil {
		var m git.Merge
		var commit string
		var judged Judgement
		if m, err = p.Target.Merge(ctx, tip, s.head); err == nil && m.Tree != l.Pull.Passed {
			if commit, err = p.Repo.ScratchCommit(ctx, m.Tree, tip); err == nil {
				judged, err = p.Judge(ctx, tip, commit, []messages.Landing{l})
			}
			if !judged.Verdict.Passed || err != nil {
				return again, err
			}
			l.Pull.Passed = m.Tree
			return p.look(ctx, l, nil) // The gates took their time.
		}
	}
	if err != nil {
		return again, err
	}
	l.Pull.Enqueued, err = p.forge.Merge(ctx, s.remote, p.land.Style == settings.StyleSquash)
	switch refusal := forge.Refusal(err); {
	case err == nil:
		p.asked = l.ID
		return p.look(ctx, l, nil)
	case forge.IsBehind(err) && !current:
		return again, nil
	case refusal.Status/100 != 4 || !refusal.RetryAt.IsZero():
		return again, err
	case (refusal.Status == http.StatusConflict || strings.Contains(refusal.Message, "again later")) && time.Since(l.Pull.PushedAt) < messages.ChecksPatience:
		return keep(l, messages.PullChecking, "the forge cannot merge it yet: "+refusal.Message), nil
	default:
		return keep(l, messages.PullWaiting, "its checks have passed, and it cannot be merged yet: "+refusal.Message), nil
	}
}

// landed ends a landing whose work the target has, and tidies up after it.
func (p *Pulls) landed(ctx context.Context, s sight, tip string) (messages.ReviewedLanding, error) {
	l := s.landing
	r := reviewedAs(l, messages.LandingLanded, messages.PullMerged, "")
	tree, err := p.Repo.Resolve(ctx, s.arrived+"^{tree}")
	if pushed, _ := p.Repo.Resolve(ctx, l.Pull.Pushed+"^{tree}"); err == nil && tree != pushed && tree != l.Pull.Passed {
		r.Unverified, err = p.judgeMerged(ctx, l, s.arrived)
		r.Detail = cmp.Or(r.Unverified, "what was merged is not the tree that was pushed, and passes the gates too")
	}
	if err != nil {
		return r, err
	}
	moved := p.Moved(ctx, messages.Trial{Tested: tip, Merged: []messages.MergedLanding{{ID: l.ID}}})
	r.Commit, r.Detail, l.Status = s.arrived, strings.Trim(r.Detail+". "+moved, ". "), messages.LandingLanded
	p.Withdraw(ctx, []messages.Landing{l})
	if s.head == l.Pull.Pushed && (s.remote.Closed || !s.onForge) {
		_ = p.Repo.DeleteBranchAt(ctx, p.Remote, l.Pull.Branch, s.head) // One that stays does no harm.
	}
	return r, nil
}

// judgeMerged runs the gates on a merge that they have not seen, and says why it does not pass, if so. A blocked
// task then tells the person, who can hand it to an agent.
func (p *Pulls) judgeMerged(ctx context.Context, l messages.Landing, commit string) (string, error) {
	judged, err := p.Judge(ctx, commit, commit, []messages.Landing{l})
	if err == nil && !judged.Verdict.Passed {
		judged, err = p.Judge(ctx, commit, commit, []messages.Landing{l})
	}
	if ctx.Err() != nil || err == nil && judged.Verdict.Passed {
		return "", ctx.Err()
	}
	if err != nil && messages.AsError(err).Retryable { // It is the hub's trouble, and the next look tries again.
		return "", err
	}
	what, why := "fails its gates", judged.Verdict.Detail
	if err != nil {
		what, why = "could not be tested", p.lander.Mask(messages.AsError(err).Message)
	}
	told := fmt.Sprintf("%s %s at %.12s, after the merge of %s: %s", p.Name, what, commit, cmp.Or(l.Pull.URL, l.Pull.Branch), why)
	_, err = actors.AskHub(ctx, p.lander.Hub, messages.ImportTasks{Tasks: []messages.ImportedTask{{
		TaskAdd: messages.TaskAdd{Title: "Make " + p.Name + " pass its gates again", Priority: new(0), Body: messages.Clip(told+"\n\n"+judged.Verdict.Output, messages.MaxTaskBody)},
		Source:  "red:" + commit, State: messages.TaskBlocked, Reason: told,
	}}})
	return told, err
}
