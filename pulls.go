package crewlatch

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/claims"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/internal/forge"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/internal/taskfile"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// ImportIssues makes tasks of open issues on the forge of the project's remote, and of those that they wait for, all or none.
// Those that an earlier import added are left as they are. Show people the result's Notices.
func (s *Session) ImportIssues(ctx context.Context, opts messages.IssueOptions) (messages.PlanImported, error) {
	if opts.Label == "" && len(opts.Numbers) == 0 {
		return messages.PlanImported{}, messages.Errorf(messages.InvalidInput, "name a label, or the number of an issue")
	}
	return withPart(s, tools.LanderOf, func(l *lander.Lander) (result messages.PlanImported, err error) {
		site, err := s.site(ctx, l)
		var f forge.Forge
		if err == nil {
			f, _, err = site.Connect(ctx)
		}
		if err != nil {
			return result, forgeFailure(err)
		}
		tasks, err := claims.ListAll(ctx, s.inner, messages.ListTasks{Whole: true})
		if err != nil {
			return result, err
		}
		known := map[int]bool{}
		for _, task := range tasks.Tasks {
			known[site.IssueOf(task.Source)] = true
		}
		backlog, err := forge.Gather(ctx, f, opts, func(issue int) bool { return known[issue] })
		if err != nil {
			return result, forgeFailure(err)
		}
		plan := taskfile.FromIssues(site, backlog)
		result, err = actors.AskHub(ctx, s.inner, messages.ImportTasks{Tasks: plan.Tasks, DryRun: opts.DryRun})
		for i, notice := range append(plan.Notices, result.Notices...) {
			if rest, ofOne := strings.CutPrefix(notice, "Line "); ofOne {
				notice = "#" + rest
			}
			result.Notices = append(result.Notices[:i:i], notice)
		}
		return result, err
	})
}

// ForgeAccess asks the forge of the project's remote what this process's token may do there.
func (s *Session) ForgeAccess(ctx context.Context) (messages.ForgeAccess, error) {
	return withPart(s, tools.LanderOf, func(l *lander.Lander) (result messages.ForgeAccess, err error) {
		site, err := s.site(ctx, l)
		if errors.Is(err, forge.ErrNone) {
			return result, nil
		}
		var f forge.Forge
		var access forge.Access
		if err == nil {
			result.Forge, result.Repository = string(site.Kind), site.String()
			f, result.TokenFrom, err = site.Connect(ctx)
		}
		if err == nil {
			access, err = f.Access(ctx)
		}
		result.MayPush, result.Admin = access.Push, access.Admin
		return result, forgeFailure(err)
	})
}

// site returns the forge of the remote that [land] names, or else of origin.
func (s *Session) site(ctx context.Context, l *lander.Lander) (forge.Site, error) {
	declared, err := s.inner.Project.Settings()
	if err != nil {
		return forge.Site{}, messages.Errorf(messages.InvalidInput, "%v", err)
	}
	land := cmp.Or(declared.Land, &settings.Land{})
	return l.Site(ctx, git.Repo{Dir: l.Root}, cmp.Or(land.Remote, "origin"), land.Forge)
}

// forgeFailure gives a failure to reach the forge its code.
func forgeFailure(err error) error {
	_, coded := errors.AsType[*messages.Error](err)
	switch refusal := forge.Refusal(err); {
	case err == nil || coded:
		return err
	case errors.Is(err, forge.ErrNone):
		return messages.Errorf(messages.InvalidInput, "%v. It is origin, unless [land] names another", err)
	case errors.Is(err, forge.ErrNoToken) || refusal.Status/100 == 4 && refusal.RetryAt.IsZero():
		return messages.Errorf(messages.Denied, "%v", err)
	default:
		return messages.Errorf(messages.Unavailable, "%v", err).RetryAfter(0)
	}
}
