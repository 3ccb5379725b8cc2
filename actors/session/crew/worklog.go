package crew

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// logDelay is the least time between two of a worker's reports to the hub, and heartbeat the most.
	logDelay, heartbeat = 300 * time.Millisecond, 30 * time.Second
	// minIdleSpan is the shortest span without a task that is kept, and maxUnsent bounds the spans and the lines that wait for the hub.
	minIdleSpan = time.Second
	maxUnsent   = messages.MaxTranscriptLines
	// maxConflicts bounds the files that a span names, and maxSentSpans the ended spans of one report.
	maxConflicts, maxSentSpans = 10, 30
)

// workLog is the way to a worker's actor, which keeps its status, spans and transcript, and sends them to the crew and the hub.
type workLog struct{ ref *actors.Ref }

// The messages of that actor.
type (
	// entered begins a span, unless the present one is like it.
	entered struct {
		span  messages.Span
		title string
		until time.Time
	}
	// queued says that a claim's work has gone from the gate to the queue. It may come late.
	queued struct{ messages.ClaimFence }
	said   struct {
		kind               messages.LineKind
		text, conversation string
		milestone          bool
	}
	// judged gives the present span its Outcome, Failure, Conflicts and Void.
	judged struct{ span messages.Span }
	// tokensSoFar are those that a task had spent before its claim.
	tokensSoFar int64
	// closed is answered once all has been sent, or could not be.
	closed struct{ messages.Local[messages.Done] }
)

func (l workLog) enter(e entered) { l.ref.Tell(e) }

// say adds the worker's own word.
func (l workLog) say(milestone bool, format string, args ...any) {
	l.ref.Tell(said{kind: messages.LineCrew, text: fmt.Sprintf(format, args...), milestone: milestone})
}

// show changes the status, and adds nothing to the transcript.
func (l workLog) show(text string) { l.ref.Tell(said{text: text}) }

func (l workLog) close(ctx context.Context) {
	_, _ = actors.Ask(ctx, l.ref, actors.Origin{}, closed{}) // It fails only if the session has ended.
	l.ref.Stop()
}

type logger struct {
	self    *actors.Self
	session Session
	crew    *actors.Ref
	mask    func(string) string

	status messages.WorkerStatus
	open   messages.Span
	spans  []messages.Span
	lines  []messages.TranscriptLine
	// sent is the last status that the hub was given, and summary the last for its list of peers.
	sent    messages.WorkerStatus
	summary string

	// changed says that there is news, and sending that a report is on its way.
	changed, sending bool
	closing          *actors.Call[messages.Done]
	stopTimer        func()
}

var loggerRoutes = []actors.Route{
	actors.On((*logger).entered), actors.On((*logger).queued), actors.On((*logger).said), actors.On((*logger).judged), actors.On((*logger).spent),
	actors.On(func(l *logger, n tokensSoFar) { l.status.Tokens = int64(n) }), actors.Handle((*logger).close),
}

func startLog(session Session, crew *actors.Ref, mask func(string) string) (workLog, error) {
	ref, err := session.Supervisor().Start(actors.Spec{Name: "worklog", Temporary: true, Routes: loggerRoutes, Start: func(self *actors.Self) (any, error) {
		return &logger{self: self, session: session, crew: crew, mask: mask, stopTimer: func() {}}, nil
	}})
	return workLog{ref}, err
}

// appendBounded drops the oldest of maxUnsent.
func appendBounded[T any](list []T, item T) []T {
	return append(list[max(len(list)+1-maxUnsent, 0):], item)
}

func (l *logger) entered(e entered) {
	span, was := e.span, l.open
	if l.status.Until = e.until; span.Task == "" && was.Task == "" && span.Phase == was.Phase && span.Outcome == was.Outcome {
		return
	}
	span.Began, l.open.Ended = wallClock().UTC(), wallClock().UTC()
	if worthKeeping(l.open) {
		l.spans = appendBounded(l.spans, l.open)
	}
	if l.open = span; span.Task != was.Task {
		l.status.Tokens = 0
	}
	s := &l.status
	s.Task, s.Title, s.Host, s.Lap, s.Phase, s.Since = span.Task, e.title, span.Host, span.Lap, span.Phase, messages.Stamp(span.Began)
	l.touch()
}

func worthKeeping(span messages.Span) bool {
	length := span.Ended.Sub(span.Began)
	return span.Phase != "" && (length >= minIdleSpan || span.Task != "" && length >= 0)
}

func (l *logger) queued(q queued) {
	if span := l.open; span.Phase == messages.PhaseGate && span.Outcome == "" && q.ClaimFence == (messages.ClaimFence{ID: span.Task, Claim: span.Claim}) {
		span.Phase = messages.PhaseQueue
		l.entered(entered{span: span, title: l.status.Title})
	}
}

func (l *logger) said(s said) {
	if s.conversation != "" {
		l.open.Conversation = messages.Clip(s.conversation, messages.MaxLoopName)
	}
	if s.text = l.mask(s.text); strings.TrimSpace(s.text) == "" || s.kind == "" && s.text == l.status.Doing {
		return
	}
	if s.kind != "" && l.open.Task != "" {
		line := messages.TranscriptLine{Task: l.open.Task, At: messages.Stamp(time.Now()), Lap: l.open.Lap, Kind: s.kind}
		line.Text = messages.Clip(s.text, messages.MaxTranscriptLine)
		l.lines = appendBounded(l.lines, line)
	}
	l.status.Worker, l.status.Doing, l.status.Milestone = l.session.Agent(), messages.Clip(s.text, messages.MaxLapDetail), s.milestone
	l.crew.Tell(l.status)
	l.touch()
}

func (l *logger) judged(j judged) {
	l.open.Outcome, l.open.Void = messages.Clip(l.mask(j.span.Outcome), messages.MaxLapDetail), j.span.Void
	l.open.Failure = messages.Clip(l.mask(j.span.Failure), messages.MaxLapDetail)
	for _, file := range j.span.Conflicts[:min(len(j.span.Conflicts), maxConflicts)] {
		l.open.Conflicts = append(l.open.Conflicts, messages.Clip(file, messages.MaxTaskPath))
	}
	l.touch()
}

func (l *logger) spent(n spent) {
	l.open.Tokens, l.open.CostUSD, l.status.Tokens = l.open.Tokens+n.tokens, l.open.CostUSD+n.costUSD, l.status.Tokens+n.tokens
	l.touch()
}

func (l *logger) close(call actors.Call[messages.Done], _ closed) {
	l.closing = &call
	l.entered(entered{})
	if l.said(said{text: "finished"}); !l.sending {
		l.stopTimer()
		l.send()
	}
}

func (l *logger) touch() {
	if !l.changed && !l.sending {
		l.sendAfter(logDelay)
	}
	l.changed = true
}

func (l *logger) sendAfter(delay time.Duration) {
	l.stopTimer()
	l.stopTimer = l.self.After(delay, l.send)
}

// send reports the oldest of what is unsent. What the hub does not take is kept for the next heartbeat.
func (l *logger) send() {
	spans, lines := l.spans[:min(len(l.spans), maxSentSpans)], l.lines[:min(len(l.lines), messages.MaxLogBatch)]
	l.spans, l.lines = l.spans[len(spans):], l.lines[len(lines):]
	report, summary, known := messages.LogWork{Status: l.status, Spans: slices.Clip(spans), Lines: lines}, summaryOf(l.status), l.summary
	if l.open.Ended = wallClock().UTC(); worthKeeping(l.open) {
		report.Spans = append(report.Spans, l.open)
	}
	if l.changed = len(l.spans)+len(l.lines) > 0; l.changed && l.sent.Phase != "" {
		report.Status = l.sent // Whoever follows a task stops when no worker has it.
	}
	l.sending, l.sent = true, report.Status
	l.self.Go(func(ctx context.Context) func() {
		_, err := actors.AskHub(ctx, l.session, report)
		if err == nil && summary != known {
			_, _ = actors.AskHub(ctx, l.session, messages.SetSummary{Summary: summary}) // The next one replaces it anyway.
		}
		return func() {
			l.sending, l.summary = false, summary
			switch {
			case l.closing != nil && (err != nil || !l.changed):
				l.closing.Reply(messages.Done{})
			case l.closing != nil:
				l.send()
			case err != nil && messages.AsError(err).Retryable:
				l.spans, l.lines, l.summary, l.changed = slices.Concat(spans, l.spans), slices.Concat(lines, l.lines), known, true
				l.sendAfter(heartbeat)
			case l.changed:
				l.sendAfter(logDelay)
			default:
				l.sendAfter(heartbeat)
			}
		}
	})
}

// summaryOf returns a worker's status as its peers see it.
func summaryOf(s messages.WorkerStatus) string {
	switch {
	case s.Phase == "":
		return ""
	case s.Task == "":
		return messages.Clip(s.Doing, messages.MaxSummary)
	default:
		return messages.Clip(fmt.Sprintf("%s %q, %s, lap %d: %s", s.Task, messages.Clip(s.Title, 60), s.Phase, s.Lap, s.Doing), messages.MaxSummary)
	}
}
