package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/headless"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// What fails is tried again after firstRetryPause, and then after four times as long each time.
	firstRetryPause, maxRetryPause = time.Second, 5 * time.Minute
	// MaxRunnerRetries bounds Agent.Retries.
	MaxRunnerRetries = 100
)

// RetryPause returns the pause after a number of failures in a row.
func RetryPause(failures int) time.Duration {
	return min(firstRetryPause<<(2*min(failures-1, 10)), maxRetryPause)
}

// Agent is what does a lap's work: a host's agent, or any command.
type Agent struct {
	// Host is claude, codex, gemini or opencode, which is run without a terminal and keeps its conversation from lap to lap.
	// A crew takes several, separated by commas, and uses the first that can work.
	Host string
	// HostArgs are added to its command line. With several hosts, each starts with its host's name and a colon.
	HostArgs []string
	// Runner is a shell command, for want of a Host.
	Runner string
	// Retries is how often a run that fails is tried again within one lap.
	Retries int
	// IdleTime ends a run that has printed nothing for so long. 0 is messages.DefaultIdleTime for a host, and no bound for a runner.
	IdleTime time.Duration
}

// Hosts returns the hosts in order. A runner counts as one without a name.
func (a Agent) Hosts() []string { return strings.Split(strings.ReplaceAll(a.Host, " ", ""), ",") }

// argsOf returns the HostArgs that are for one host.
func (a Agent) argsOf(host string) (args []string) {
	for _, arg := range a.HostArgs {
		if name, rest, _ := strings.Cut(arg, ":"); name == host && name != arg {
			args = append(args, rest)
		} else if !slices.Contains(a.Hosts(), name) {
			args = append(args, arg)
		}
	}
	return args
}

// Validate checks that there is one thing to run.
func (a Agent) Validate() error {
	switch {
	case (a.Host == "") == (a.Runner == ""):
		return messages.Errorf(messages.InvalidInput, "give either a host or a runner")
	case a.Host == "" && len(a.HostArgs) > 0:
		return messages.Errorf(messages.InvalidInput, "a host's arguments need a host; a runner has its own in its command")
	case a.Retries < 0 || a.Retries > MaxRunnerRetries:
		return messages.Errorf(messages.InvalidInput, "the retries must be from 0 to %d", MaxRunnerRetries)
	case a.IdleTime < 0:
		return messages.Errorf(messages.InvalidInput, "the idle time must not be negative")
	case a.Host == "":
		return messages.CheckCommand("the runner", a.Runner)
	}
	hosts := a.Hosts()
	for _, host := range hosts {
		if headless.Start(host) == nil {
			return messages.Errorf(messages.InvalidInput, "there is no host %q; the hosts are %s", messages.Clip(host, 40), strings.Join(headless.Names(), ", "))
		}
	}
	for _, arg := range a.HostArgs {
		if name, _, _ := strings.Cut(arg, ":"); len(hosts) > 1 && !slices.Contains(hosts, name) {
			return messages.Errorf(messages.InvalidInput, "with several hosts, say whose each argument is, as in %s:%s", hosts[0], messages.Clip(arg, 80))
		}
	}
	return nil
}

// Work is an Agent on one task. Only one lap may run at a time.
type Work struct {
	Agent
	// Conversation is with the one of the Agent's hosts that does the work. It is nil for a runner.
	Conversation *headless.Conversation
	// Task returns all that an agent is told that knows nothing yet.
	Task func(context.Context) string
	// Dir is the session's directory unless set. Env is added to the environment.
	Dir string
	Env map[string]string
	// Commands and ReadOnly are as in headless.Options.
	Commands []string
	ReadOnly bool
	// MaxTokens stops a host within a lap, as soon as it has reported that many. 0 is no bound.
	MaxTokens int64
	// Budget returns what a host may spend before it is asked again. It may be nil.
	Budget func(context.Context) (usd float64)
	// Yields has RunAgent return a *messages.Trouble at once, and not try again. Contained ends what a run has left running.
	Yields, Contained bool
	// OnOutput sees each line that the agent prints, masked, and OnSpent each increase of what it has spent. Either may be nil.
	OnOutput func(kind messages.LineKind, line string)
	OnSpent  func(tokens int64, costUSD float64)

	// Answer is the agent's last message, or the end of what a runner printed.
	Answer string
	// Active is when the newest run began, or when its agent last said or did something.
	Active time.Time

	tokens int64
	// briefed says that the conversation has been told the task.
	briefed bool
}

// RunAgent does one lap of the work. feedback is what the agent is told beside the task, or in a conversation that goes on in place of it.
// A failure that is not the work's is a *messages.Trouble.
func (g *Gates) RunAgent(ctx context.Context, w *Work, turn Turn, feedback string) (Report, error) {
	before, remark := w.tokens, ""
	for failures := 0; ; {
		resumes := w.Conversation != nil && w.Conversation.ID != ""
		input := paragraphs(feedback, remark)
		if !resumes || !w.briefed || input == "" {
			input = paragraphs(w.Task(ctx), input)
		}
		err := g.runAgentOnce(ctx, w, turn, input)
		report := Report{Tokens: w.tokens - before}
		trouble, _ := errors.AsType[*messages.Trouble](err)
		w.briefed = err == nil
		switch {
		case ctx.Err() != nil || errors.Is(err, errClosing):
			return report, err
		case err == nil && w.Budget != nil && w.Conversation != nil && w.Conversation.OutOfBudget:
			feedback, remark = "", "You were interrupted. Go on."
			continue
		case resumes && errors.Is(err, errNotBegun): // It may be the conversation that cannot go on.
			w.Conversation = headless.Start(w.Conversation.Host)
			continue
		case err == nil || failures == w.Retries || trouble != nil && (w.Yields || trouble.NeedsPerson):
			return report, err
		case errors.Is(err, errSilent):
			remark = fmt.Sprintf("Your last run was ended, since %v. Run no command that waits for input or does not end.", err)
		}
		failures++
		rest := max(RetryPause(failures), time.Until(cmp.Or(trouble, &messages.Trouble{}).Until).Round(time.Second))
		w.show(messages.LineCrew, fmt.Sprintf("the runner failed: %v; trying again in %s", err, rest))
		if err := pause.For(ctx, rest); err != nil {
			return report, err
		}
	}
}

// paragraphs leaves a text that stands alone as it is.
func paragraphs(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return strings.TrimRight(first, "\r\n") + "\n\n" + second
}

// Halt is the verdict that ends a run which has not passed, and which no further lap would help.
func Halt(why messages.Reason, detail string) Verdict {
	return Verdict{Detail: detail, end: messages.StatusHalt, why: why}
}
