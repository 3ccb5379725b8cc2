package loop

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/headless"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/internal/terminal"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// tokensLine starts the line of output with which a runner reports what it spent.
	tokensLine = "crewlatch-tokens:"
	// maxAgentLine bounds a line of an agent's output. A host prints each event, with any file in it, as one.
	maxAgentLine = 4 << 20
	maxShownLine = 3200
	// A runner that fails is tried again after firstRetryPause, and then after four times as long each time.
	firstRetryPause, maxRetryPause = time.Second, 5 * time.Minute
	// MaxRunnerRetries bounds Agent.Retries.
	MaxRunnerRetries = 100
)

// ErrNoRunner is in the error of a runner whose program is not installed, which no retry mends.
var ErrNoRunner = errors.New("its program was not found")

var errTokensSpent = errors.New("the tokens are spent")

// Agent is what does a lap's work: a host's agent, or any command.
type Agent struct {
	// Host is claude, codex, gemini or opencode, which is run without a terminal and keeps its conversation from lap to lap.
	// HostArgs are added to its command line.
	Host     string
	HostArgs []string
	// Runner is a shell command, for want of a Host.
	Runner string
	// Retries is how often a run that fails is tried again within one lap.
	Retries int
}

// Validate checks that there is one thing to run.
func (a Agent) Validate() error {
	switch {
	case (a.Host == "") == (a.Runner == ""):
		return messages.Errorf(messages.InvalidInput, "give either a host or a runner")
	case a.Host != "" && headless.Start(a.Host) == nil:
		return messages.Errorf(messages.InvalidInput, "there is no host %q; the hosts are %s", messages.Clip(a.Host, 40), strings.Join(headless.Names(), ", "))
	case a.Host == "" && len(a.HostArgs) > 0:
		return messages.Errorf(messages.InvalidInput, "a host's arguments need a host; a runner has its own in its command")
	case a.Retries < 0 || a.Retries > MaxRunnerRetries:
		return messages.Errorf(messages.InvalidInput, "the retries must be from 0 to %d", MaxRunnerRetries)
	case a.Host != "":
		return nil
	default:
		return messages.CheckCommand("the runner", a.Runner)
	}
}

// Work is an Agent on one task. Only one lap may run at a time.
type Work struct {
	Agent
	Task string
	// Dir is the session's directory unless set. Env is added to the environment.
	Dir string
	Env map[string]string
	// MaxTokens stops a host within a lap, as soon as it has reported that many. 0 is no bound.
	MaxTokens int64
	// OnOutput sees each line that the agent prints, and OnSpent each increase of what it has spent. Either may be nil.
	OnOutput func(line string)
	OnSpent  func(tokens int64, costUSD float64)

	// Answer is the agent's last message, or the end of what a runner printed.
	Answer string

	conversation *headless.Conversation
	tokens       int64

	line []byte
	stop context.CancelCauseFunc
}

// RunAgent does one lap of the work. feedback is what the agent is told beside the task, or in a conversation that goes on in place of it.
func (g *Gates) RunAgent(ctx context.Context, w *Work, turn Turn, feedback string) (Report, error) {
	if w.conversation == nil {
		w.conversation = headless.Start(w.Host)
	}
	input, before := w.Task, w.tokens
	if feedback != "" {
		input = strings.TrimRight(w.Task, "\r\n") + "\n\n" + feedback
	}
	whole := input
	if w.conversation != nil && w.conversation.ID != "" {
		input = cmp.Or(feedback, input)
	}
	for try, rest := 0, firstRetryPause; ; try, rest = try+1, min(4*rest, maxRetryPause) {
		err := g.runAgentOnce(ctx, w, turn, input)
		if err == nil || try == w.Retries || ctx.Err() != nil || errors.Is(err, errClosing) || errors.Is(err, ErrNoRunner) {
			return Report{Tokens: w.tokens - before}, err
		}
		w.show(fmt.Sprintf("the runner failed: %v; trying again in %s", err, rest))
		if err := pause.For(ctx, rest); err != nil {
			return Report{Tokens: w.tokens - before}, err
		}
		if input = whole; w.conversation != nil && try > 0 { // It may be the conversation that cannot go on.
			w.conversation = headless.Start(w.Host)
		}
	}
}

func (g *Gates) runAgentOnce(ctx context.Context, w *Work, turn Turn, input string) error {
	ctx, w.stop = context.WithCancelCause(ctx)
	defer w.stop(nil)
	command := shell.Command{
		Script: unixLines(w.Runner), Dir: w.Dir, Stdin: input, Tee: (*agentOutput)(w),
		Env: map[string]string{"CREWLATCH_RUN_ID": turn.RunID, "CREWLATCH_LAP": strconv.Itoa(turn.Lap)},
	}
	if maps.Copy(command.Env, w.Env); w.conversation != nil {
		command.Args = w.conversation.Command(w.HostArgs)
	}
	w.Answer = ""
	result, err := g.runCommand(ctx, command)
	if len(w.line) > 0 {
		w.endLine()
	}
	failure := ""
	if w.conversation != nil {
		w.Answer, failure = w.conversation.Answer, g.mask(messages.Clip(w.conversation.Failure, 500))
	}
	w.Answer = g.mask(w.Answer)
	switch {
	case errors.Is(context.Cause(ctx), errTokensSpent):
		return nil // The loop's own bound then ends the run.
	case messages.CodeOf(err) == messages.NotFound:
		return fmt.Errorf("%w: install %s, or put it on the PATH", ErrNoRunner, w.Host)
	case err != nil:
		return err
	case *result.ExitCode == 127:
		return fmt.Errorf("it exited with 127: %w", ErrNoRunner)
	case *result.ExitCode != 0:
		return errors.New(strings.TrimSuffix(fmt.Sprintf("it exited with %d: %s", *result.ExitCode, failure), ": "))
	case failure != "":
		return errors.New(failure)
	default:
		return nil
	}
}

// agentOutput passes on an agent's lines and adds up what they report.
type agentOutput Work

func (o *agentOutput) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		if o.line = append(o.line, part[:min(len(part), maxAgentLine-len(o.line))]...); part[len(part)-1] == '\n' {
			(*Work)(o).endLine()
		}
	}
	return len(p), nil
}

func (w *Work) endLine() {
	line, tokens, cost := strings.TrimSuffix(string(w.line), "\n"), int64(0), 0.0
	if w.line = w.line[:0]; w.conversation == nil {
		line = strings.ToValidUTF8(terminal.Shown(messages.Clip(line, maxShownLine)), "\uFFFD")
	}
	if c := w.conversation; c != nil {
		tokens, cost = -c.Tokens, -c.CostUSD
		for shown := range strings.Lines(c.Read(line)) {
			w.show(strings.TrimSuffix(shown, "\n"))
		}
		tokens, cost = tokens+c.Tokens, cost+c.CostUSD
	} else if text, reports := strings.CutPrefix(strings.TrimSpace(line), tokensLine); reports {
		if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil && n > 0 {
			tokens = n
		}
		w.show(line)
	} else {
		w.Answer += line + "\n"
		w.Answer = strings.ToValidUTF8(w.Answer[max(len(w.Answer)-messages.MaxTaskNote/2, 0):], "")
		w.show(line)
	}
	if tokens = min(tokens, maxTokens-w.tokens); tokens == 0 && cost == 0 {
		return
	}
	if w.tokens += tokens; w.OnSpent != nil {
		w.OnSpent(tokens, cost)
	}
	if w.conversation != nil && w.MaxTokens > 0 && w.tokens >= w.MaxTokens {
		w.stop(errTokensSpent)
	}
}

func (w *Work) show(line string) {
	if w.OnOutput != nil {
		w.OnOutput(messages.Clip(line, maxShownLine))
	}
}
