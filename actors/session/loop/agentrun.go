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
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/internal/terminal"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// tokensLine and costLine start the lines of output with which a runner reports what it spent.
	tokensLine, costLine = "crewlatch-tokens:", "crewlatch-cost:"
	// maxAgentLine bounds a line of an agent's output. A host prints each event, with any file in it, as one.
	maxAgentLine = 4 << 20
	maxShownLine = 3200
	// maxHostFailure bounds what is told of a host's failure, in bytes, and maxReportedCost one line of a runner's, in dollars.
	maxHostFailure  = 500
	maxReportedCost = 1e6
	// exitGrace is how long a host may stay after its result, and retryPatience how long it may go on trying a request that fails.
	exitGrace     = 10 * time.Second
	retryPatience = 2 * time.Minute
)

// The causes for which a run is ended, and errNotBegun, which is in the error of a host whose agent did nothing.
var (
	errTokensSpent = errors.New("the tokens are spent")
	errLingers     = errors.New("it has not exited")
	errRetries     = errors.New("it goes on trying")
	errSilent      = errors.New("it printed nothing")
	errNotBegun    = errors.New("its agent did not begin")
)

// agentRun is one run of an agent's program. It passes on the lines, adds up what they report, and ends a program that hangs.
type agentRun struct {
	*Work
	mask func(string) string
	stop context.CancelCauseFunc
	// silence ends the run after idleTime without output, if that is set. grace runs from a host's result.
	idleTime       time.Duration
	silence, grace *time.Timer
	retryingSince  time.Time

	line []byte
	// inKey says that a private key has begun, whose lines the mask does not know one by one.
	inKey bool
	// printed is the end of what a host has printed outside its events.
	printed string
}

func (g *Gates) runAgentOnce(ctx context.Context, w *Work, turn Turn, input string) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &agentRun{Work: w, mask: g.mask, stop: stop, idleTime: w.IdleTime}
	command := shell.Command{
		Script: unixLines(w.Runner), Dir: w.Dir, Stdin: input, Tee: r,
		Env: map[string]string{"CREWLATCH_RUN_ID": turn.RunID, "CREWLATCH_LAP": strconv.Itoa(turn.Lap)},
	}
	if maps.Copy(command.Env, w.Env); w.Contained {
		command.Leftovers = &shell.Leftovers{}
		defer command.Leftovers.End()
	}
	if c := w.Conversation; c != nil {
		opts := headless.Options{Args: w.argsOf(c.Host), Commands: w.Commands, ReadOnly: w.ReadOnly}
		if w.Budget != nil {
			opts.BudgetUSD = w.Budget(ctx)
		}
		command.Args, r.idleTime = c.Command(opts), cmp.Or(w.IdleTime, messages.DefaultIdleTime)
	}
	if r.idleTime > 0 {
		r.silence = time.AfterFunc(r.idleTime, func() { stop(errSilent) })
		defer r.silence.Stop()
	}
	w.Answer, w.Active = "", time.Now()
	result, err := g.runCommand(ctx, command)
	if len(r.line) > 0 {
		r.endLine()
	}
	if r.grace != nil {
		r.grace.Stop()
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errSilent) && err != nil:
		err = fmt.Errorf("%w for %s", errSilent, r.idleTime)
	case errors.Is(cause, errTokensSpent): // The loop's own bound then ends the run.
		return nil
	case errors.Is(cause, errLingers) || errors.Is(cause, errRetries):
		err = nil
	case messages.CodeOf(err) == messages.NotFound:
		return r.needsPerson("its program was not found; install it, or put it on the PATH")
	case err != nil && (w.Conversation == nil || w.Conversation.Retrying == "" || !errors.Is(err, context.DeadlineExceeded)):
		return err
	case err == nil && *result.ExitCode == exitNotFound:
		return r.needsPerson("it exited with 127: its program was not found")
	case err == nil && *result.ExitCode != 0:
		err = fmt.Errorf("it exited with %d", *result.ExitCode)
	}
	if w.Conversation == nil {
		return err
	}
	return r.judgeHost(err)
}

func (r *agentRun) needsPerson(reason string) *messages.Trouble {
	return &messages.Trouble{Host: cmp.Or(r.Conversation, &headless.Conversation{}).Host, Reason: reason, NeedsPerson: true}
}

// judgeHost returns how a host's run has failed, given how its program ended. The host's own result counts for more than that.
func (r *agentRun) judgeHost(ended error) error {
	c := r.Conversation
	r.Answer = r.mask(c.Answer)
	if trouble := c.Trouble(time.Now()); trouble != nil {
		trouble.Reason = messages.Clip(r.mask(trouble.Reason), maxHostFailure)
		return trouble
	}
	switch silent := errors.Is(ended, errSilent); {
	case c.Failure == "" && (c.Over || ended == nil):
		return nil
	case silent && c.Steps == 0:
		return &messages.Trouble{Host: c.Host, Reason: ended.Error()}
	case silent:
		return ended
	}
	why := messages.Clip(r.mask(c.Failure), maxHostFailure)
	if why == "" {
		why = strings.TrimSuffix(fmt.Sprintf("%v: %s", ended, strings.TrimSpace(r.printed)), ": ")
	}
	if c.Steps == 0 { // No other task would have fared better.
		return notBegun{r.needsPerson(why)}
	}
	return errors.New(why)
}

// notBegun is both a Trouble and errNotBegun.
type notBegun struct{ *messages.Trouble }

func (n notBegun) Unwrap() []error { return []error{n.Trouble, errNotBegun} }

func (r *agentRun) Write(p []byte) (int, error) {
	if r.silence != nil {
		r.silence.Reset(r.idleTime)
	}
	for part := range bytes.Lines(p) {
		if r.line = append(r.line, part[:min(len(part), maxAgentLine-len(r.line))]...); part[len(part)-1] == '\n' {
			r.endLine()
		}
	}
	return len(p), nil
}

func (r *agentRun) endLine() {
	line := strings.TrimSuffix(string(r.line), "\n")
	r.line = r.line[:0]
	read := r.readRunner
	if r.Conversation != nil {
		read = r.readHost
	}
	tokens, cost := read(line)
	if tokens = min(tokens, maxTokens-r.tokens); tokens == 0 && cost == 0 {
		return
	}
	if r.tokens += tokens; r.OnSpent != nil {
		r.OnSpent(tokens, cost)
	}
	if r.Conversation != nil && r.MaxTokens > 0 && r.tokens >= r.MaxTokens {
		r.stop(errTokensSpent)
	}
}

// clean returns a text that is fit to be shown and kept.
func (r *agentRun) clean(text string) string {
	begins, ends := strings.LastIndex(text, "-----BEGIN"), strings.LastIndex(text, "-----END")
	hidden := r.inKey
	if begins != ends {
		r.inKey = begins > ends && strings.Contains(text[begins:], "PRIVATE KEY")
	}
	if hidden && !strings.Contains(strings.TrimSpace(text), " ") {
		return policy.Redacted
	}
	return strings.ToValidUTF8(r.mask(text), "\uFFFD")
}

func (r *agentRun) readRunner(line string) (tokens int64, cost float64) {
	r.Active = time.Now()
	line = messages.Clip(r.clean(terminal.Shown(line)), maxShownLine)
	r.show(messages.LineSaid, line)
	if text, reports := strings.CutPrefix(strings.TrimSpace(line), tokensLine); reports {
		if n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil && n > 0 {
			tokens = n
		}
	} else if text, reports := strings.CutPrefix(strings.TrimSpace(line), costLine); reports {
		if usd, err := strconv.ParseFloat(strings.Trim(text, " $"), 64); err == nil && usd > 0 {
			cost = min(usd, maxReportedCost)
		}
	} else {
		r.Answer += line + "\n"
		r.Answer = strings.ToValidUTF8(r.Answer[max(len(r.Answer)-messages.MaxTaskNote/2, 0):], "")
	}
	return tokens, cost
}

func (r *agentRun) readHost(line string) (tokens int64, cost float64) {
	c := r.Conversation
	before := *c
	for _, shown := range c.Read(line) {
		text := r.clean(shown.Text)
		if shown.Kind == messages.LineHost {
			r.printed += " " + text
			r.printed = strings.ToValidUTF8(r.printed[max(len(r.printed)-maxHostFailure, 0):], "")
		}
		for part := range strings.Lines(text) {
			r.show(shown.Kind, strings.TrimSuffix(part, "\n"))
		}
	}
	if c.Steps > before.Steps {
		r.Active = time.Now()
	}
	switch {
	case c.Over && !before.Over:
		r.grace = time.AfterFunc(min(exitGrace, r.idleTime), func() { r.stop(errLingers) })
	case !c.Over && before.Over:
		r.grace.Stop()
	case c.Retries == 1 && before.Retries == 0:
		r.retryingSince = time.Now()
	case c.Retries > before.Retries && time.Since(r.retryingSince) > retryPatience:
		r.stop(errRetries)
	}
	return c.Tokens - before.Tokens, c.CostUSD - before.CostUSD
}

func (w *Work) show(kind messages.LineKind, line string) {
	if w.OnOutput != nil {
		w.OnOutput(kind, messages.Clip(line, maxShownLine))
	}
}
