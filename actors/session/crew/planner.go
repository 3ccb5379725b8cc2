package crew

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/headless"
	"github.com/crewlatch/crewlatch/messages"
)

// planLaps is how often an agent may write a plan that cannot be imported.
const planLaps = 3

const planRules = `Read this repository, and write a plan for that goal. Change nothing.
Several agents will carry the plan out at the same time. Each gets one task and the text above the list, and knows nothing else.
So make each task small enough for one sitting, and such that the project's tests pass when it is done. Name only real dependencies.

Your last message is the plan and nothing else, in exactly this form:

# The goal in a few words

What every agent must know: the design, the conventions to keep, and what not to do.

- [ ] A title in the imperative (id: one-word)
  paths: the/files, and/directories/
  What to do.
  Done when: the test or the behaviour that shows it.
- [ ] Another title (id: other-word, after: one-word)
  paths: …
  …
  Done when: …`

// Planner has an agent write a plan.
type Planner struct {
	Gates *loop.Gates
	// Root is the project's directory.
	Root  string
	Agent loop.Agent
	// Check returns the tasks of a plan as an import would add them.
	Check func(ctx context.Context, plan string) (messages.PlanImported, error)
	// OnOutput sees what the agent says and does. It may be nil.
	OnOutput func(kind messages.LineKind, line string)
}

// Plan returns a plan for a goal. The agent reads a copy of the last commit and reaches no hub, so it can change neither.
func (p Planner) Plan(ctx context.Context, goal string) (draft messages.DraftPlan, err error) {
	at, err := git.Repo{Dir: p.Root}.Locate(ctx)
	if err != nil {
		return draft, messages.Errorf(messages.InvalidInput, "a plan is for a git repository, and %s is in none", p.Root)
	}
	// There git does not see the copy, and a host that trusts the project's folder trusts it too.
	scratch, err := os.MkdirTemp(at.Common, "crewlatch-plan-")
	if err != nil {
		return draft, err
	}
	defer os.RemoveAll(scratch)
	top := filepath.Join(scratch, filepath.Base(at.Top))
	if _, err := (git.Repo{Dir: scratch}).WithoutHooks().Run(ctx, "clone", "--quiet", "--shared", "--template=", "--", at.Top, top); err != nil {
		return draft, err
	}
	if _, err := (git.Repo{Dir: top}).Run(ctx, "remote", "remove", "origin"); err != nil {
		return draft, err
	}
	work := &loop.Work{
		Agent: p.Agent, Conversation: headless.Start(p.Agent.Host), Dir: filepath.Join(top, at.Prefix), ReadOnly: true, Contained: true,
		OnOutput: p.OnOutput,
		Task:     func(context.Context) string { return "The goal: " + goal + "\n\n" + planRules },
		Env:      map[string]string{"CREWLATCH_HOME": filepath.Join(scratch, "home"), "CREWLATCH_AUTOSTART": "0"},
		OnSpent:  func(tokens int64, usd float64) { draft.Tokens, draft.CostUSD = draft.Tokens+tokens, draft.CostUSD+usd },
	}
	for lap, feedback := 1, ""; ; lap++ {
		if _, err := p.Gates.RunAgent(ctx, work, loop.Turn{Lap: lap}, feedback); err != nil {
			return draft, messages.Errorf(messages.Unavailable, "no plan was written: %v", err)
		}
		draft.Plan = planIn(work.Answer)
		if draft.Tasks, draft.Fault, err = p.check(ctx, draft.Plan); draft.Fault == "" || err != nil || lap == planLaps {
			return draft, err
		}
		feedback = "The plan cannot be used: " + draft.Fault + ". Give the whole plan again, in the form that you were shown."
	}
}

// check counts a plan's tasks, and says what is wrong with it.
func (p Planner) check(ctx context.Context, plan string) (tasks int, fault string, err error) {
	read, err := p.Check(ctx, plan)
	if code := messages.CodeOf(err); code == messages.InvalidInput || code == messages.NotFound || code == messages.TooLarge {
		return 0, messages.AsError(err).Message, nil
	} else if err != nil {
		return 0, "", err
	}
	for _, task := range read.Tasks {
		if !task.Known && !strings.Contains(strings.ToLower(task.Body), "done when") {
			return len(read.Tasks), fmt.Sprintf("the task %q has no line that starts with \"Done when:\"", task.Title), nil
		}
	}
	if len(read.Tasks) == 0 {
		return 0, "it has no tasks", nil
	}
	return len(read.Tasks), "", nil
}

// planIn returns an answer from its first heading on, and without the fence that the agent may have put around that.
func planIn(answer string) string {
	before, plan, found := strings.Cut("\n"+answer, "\n# ")
	if !found {
		return strings.TrimSpace(answer) + "\n"
	}
	if end := strings.LastIndex(plan, "\n```"); strings.Count(before, "\n```")%2 == 1 && end >= 0 {
		plan = plan[:end]
	}
	return "# " + strings.TrimSpace(plan) + "\n"
}
