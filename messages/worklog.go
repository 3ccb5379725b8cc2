package messages

import (
	"cmp"
	"time"
)

// Limits of what is kept of a crew's work.
const (
	// A task keeps the newest MaxTranscriptLines of its transcript, each of up to MaxTranscriptLine bytes.
	MaxTranscriptLines  = 2000
	MaxTranscriptLine   = 1000
	TranscriptRetention = min(30*24*time.Hour, maxRetention)
	// MaxLogBatch bounds the lines of one LogWork or Transcript, and the spans of one LogWork.
	MaxLogBatch   = 200
	SpanRetention = LedgerRetention
	// MaxSpanPage bounds a SpanList.
	MaxSpanPage = 5000
)

// LineKind says whose a line of a transcript is.
type LineKind string

// The kinds of TranscriptLine.
const (
	// LineSaid is the agent's own text, and LineDid a tool that it used.
	LineSaid LineKind = "said"
	LineDid  LineKind = "did"
	// LineHost is anything else that the host printed.
	LineHost LineKind = "host"
	// LineCrew is the worker's word, such as a verdict.
	LineCrew LineKind = "crew"
)

// TranscriptLine is one line of what was said and done for a task. Its secrets are masked.
type TranscriptLine struct {
	// N counts a task's lines from 1. The hub sets it, and Worker.
	N      uint64    `json:"n"`
	Task   string    `json:"task"`
	Worker string    `json:"worker"`
	At     time.Time `json:"at"`
	Lap    int       `json:"lap,omitempty"`
	Kind   LineKind  `json:"kind"`
	Text   string    `json:"text"`
}

// Span is a stretch of time that a worker has spent in one phase. One that is under way is stored again as it grows.
type Span struct {
	// Worker is set by the hub.
	Worker string    `json:"worker"`
	Task   string    `json:"task,omitempty"`
	Phase  Phase     `json:"phase"`
	Began  time.Time `json:"began"`
	Ended  time.Time `json:"ended"`
	// Claim tells the task's attempts apart, and Lap counts within one.
	Claim uint64 `json:"claim,omitempty"`
	Lap   int    `json:"lap,omitempty"`
	// Conversation is the id that Host has given it, and Dir where it took place.
	Host         string  `json:"host,omitempty"`
	Conversation string  `json:"conversation,omitempty"`
	Dir          string  `json:"dir,omitempty"`
	Tokens       int64   `json:"tokens,omitempty"`
	CostUSD      float64 `json:"cost_usd,omitempty"`
	// Outcome is the verdict of the lap that ends with it, or the reason for a pause.
	Outcome string `json:"outcome,omitempty"`
	// Failure is the start of what the tests or the gate said of a lap that failed.
	Failure string `json:"failure,omitempty"`
	// Conflicts are the files that the lap left in conflict with the target.
	Conflicts []string `json:"conflicts,omitempty"`
	// Void says that the lap does not count, since the agent could not begin.
	Void bool `json:"void,omitempty"`
}

// LogWork is a worker's news. A status without a phase takes it off the list of workers.
type LogWork struct {
	Write[Done]
	Status WorkerStatus     `json:"status"`
	Spans  []Span           `json:"spans,omitempty"`
	Lines  []TranscriptLine `json:"lines,omitempty"`
}

// Validate checks the limits.
func (l LogWork) Validate() error {
	if max(len(l.Spans), len(l.Lines)) > MaxLogBatch {
		return Errorf(TooLarge, "there are more than %d spans or lines", MaxLogBatch)
	}
	for _, line := range l.Lines {
		if TaskNumber(line.Task) == 0 || len(line.Text) > MaxTranscriptLine || len(line.Kind)+len(line.Task) > MaxAgentName {
			return Errorf(InvalidInput, "a line of a transcript needs a task, and has at most %d bytes", MaxTranscriptLine)
		}
	}
	for _, span := range l.Spans {
		if len(MustJSON(span)) > PageBytes*2 || span.Tokens < 0 || span.CostUSD < 0 || span.Ended.Before(span.Began) {
			return Errorf(InvalidInput, "a span is too large, or has spent less than nothing")
		}
	}
	return l.Status.check()
}

// ListSpans asks for a project's spans, by task and then by time. Those without a task come first.
type ListSpans struct {
	Read[SpanList]
	// Project is the caller's unless set.
	Project string `json:"project,omitempty"`
	// Task keeps those of one task, and Since those that had not ended by then.
	Task   string    `json:"task,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	Offset int       `json:"offset,omitempty"`
}

// Validate checks the limits.
func (l ListSpans) Validate() error {
	return cmp.Or(CheckProject(l.Project), CheckNotNegative("offset", l.Offset))
}

// SpanList answers ListSpans.
type SpanList struct {
	Spans   []Span `json:"spans"`
	HasMore bool   `json:"has_more"`
}

// ReadTranscript asks for the lines of a task's transcript that come after the line After. Wait holds it while there are none.
type ReadTranscript struct {
	Read[Transcript]
	// Project is the caller's unless set.
	Project string        `json:"project,omitempty"`
	Task    string        `json:"task"`
	After   uint64        `json:"after,omitempty"`
	Wait    time.Duration `json:"wait_ns,omitempty"`
}

// MaxWait implements Waiter.
func (r ReadTranscript) MaxWait() time.Duration { return min(r.Wait, MaxMeshWait) }

// Validate checks the limits.
func (r ReadTranscript) Validate() error {
	if TaskNumber(r.Task) == 0 {
		return Errorf(InvalidInput, "%q is not a task's id", Clip(r.Task, 80))
	}
	return CheckProject(r.Project)
}

// Transcript answers ReadTranscript, oldest first.
type Transcript struct {
	Lines   []TranscriptLine `json:"lines"`
	HasMore bool             `json:"has_more"`
	// Working says that a worker has the task, so that more may come.
	Working bool `json:"working"`
}
