package messages

import (
	"cmp"
	"time"
)

// Limits of loops.
const (
	// MaxLoopName is in characters.
	MaxLoopName       = 128
	DefaultIterations = 20
	MaxIterations     = 200
	// DefaultWait and MaxBlockingWait bound the wall clock of a loop that waits on memory.
	DefaultWait     = 15 * time.Second
	MaxBlockingWait = 120 * time.Second
	DefaultPoll     = time.Second
	MinPoll         = 250 * time.Millisecond
	// MaxLapDetail is in bytes. A longer detail is cut.
	MaxLapDetail = 2000
	// MaxLapFailures bounds the failing tests that a lap names, and MaxLapExcerpt its excerpt, in bytes.
	MaxLapFailures = 10
	MaxLapExcerpt  = 600

	DefaultHistoryLimit = 20
	MaxHistoryLimit     = 200
	DefaultShowLimit    = 200
	MaxShowLimit        = 1000

	// LedgerRetention is counted from a run's start.
	LedgerRetention = min(90*24*time.Hour, maxRetention)
)

// Status is where a run stands.
type Status string

// The statuses of a run. Only a gate gives StatusDone.
const (
	StatusRunning Status = "RUNNING"
	StatusDone    Status = "DONE"
	StatusHalt    Status = "HALT"
	StatusKilled  Status = "KILLED"
	StatusError   Status = "ERROR"
	StatusPause   Status = "PAUSE"
)

// Reason says why a run has its status.
type Reason string

// The reasons for which a run ends.
const (
	ReasonGatePassed    Reason = "gate-passed"
	ReasonKilled        Reason = "killed"
	ReasonTokenBudget   Reason = "token-budget"
	ReasonWallclock     Reason = "wallclock"
	ReasonNoProgress    Reason = "no-progress"
	ReasonMaxIterations Reason = "max-iterations"
	ReasonRunnerError   Reason = "runner-error"
	ReasonGateError     Reason = "gate-error"
	ReasonLedgerError   Reason = "ledger-error"
	// A crew's attempt halts when its landing waits for a person, its agent gives up, or there is Trouble.
	ReasonLeftToQueue Reason = "left-to-queue"
	ReasonGaveUp      Reason = "gave-up"
	ReasonTrouble     Reason = "trouble"
)

// Decision is what a lap led to.
type Decision string

// The decisions of a lap.
const (
	DecisionContinue Decision = "continue"
	DecisionDone     Decision = "done"
	DecisionHalt     Decision = "halt"
	DecisionKilled   Decision = "killed"
	DecisionError    Decision = "error"
	DecisionPause    Decision = "pause"
)

// Decision is the decision of a lap that leaves its run in status s.
func (s Status) Decision() Decision {
	switch s {
	case StatusDone:
		return DecisionDone
	case StatusHalt:
		return DecisionHalt
	case StatusKilled:
		return DecisionKilled
	case StatusError:
		return DecisionError
	case StatusPause:
		return DecisionPause
	default:
		return DecisionContinue
	}
}

// Bounds limit a run. MaxIterations always applies; 0 turns any of the others off.
type Bounds struct {
	MaxIterations    int           `json:"max_iterations"`
	MaxWallclock     time.Duration `json:"max_wallclock_ns,omitempty"`
	MaxTokens        int64         `json:"max_tokens,omitempty"`
	NoProgressWindow int           `json:"no_progress_window,omitempty"`
}

// Lap is one row of a run's ledger.
type Lap struct {
	Lap              int       `json:"lap"`
	TS               time.Time `json:"ts"`
	Decision         Decision  `json:"decision"`
	Passed           bool      `json:"passed"`
	Detail           string    `json:"detail"`
	AgentClaimedDone bool      `json:"agent_claimed_done"`
	Tokens           int64     `json:"tokens"`
	// AtStop says that the agent's claim was only that it ended its turn.
	AtStop bool `json:"at_stop,omitempty"`
	// Note is the agent's own word on the lap.
	Note string `json:"note,omitempty"`
	// Failed names the tests that failed or did not run, and Excerpt is the part of the gate's output that says why.
	Failed  []string `json:"failed,omitempty"`
	Excerpt string   `json:"excerpt,omitempty"`
	// Dispute is the agent's reason, if the lap disputed a test.
	Dispute string `json:"dispute,omitempty"`
	// Was is the lap's own decision, if a person or the clock has since decided for the run. That takes no lap:
	// it replaces Decision and TS, and is added to Detail.
	Was Decision `json:"was,omitempty"`
}

// RunRecord is a run as it is stored.
type RunRecord struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	Project string `json:"project"`
	Agent   string `json:"agent"`
	// Session drives the run, and the run ends with it. Of a RunByAgent it
	// holds only the current lap. It is empty between those, and in a pause.
	Session   string    `json:"session"`
	Bounds    Bounds    `json:"bounds"`
	StartedAt time.Time `json:"started_at"`
	Status    Status    `json:"status"`
	Reason    Reason    `json:"reason,omitempty"`
	// Last is the newest lap. Its number is 0 before the first.
	Last     Lap       `json:"last"`
	Evidence *Evidence `json:"evidence,omitempty"`
	// Gate is set if the gate is a command.
	Gate *GateRun `json:"gate,omitempty"`
	// Task is set if the run is a crew's attempt at that.
	Task string `json:"task,omitempty"`
}

// ByAgent reports whether the run is a RunByAgent.
func (r RunRecord) ByAgent() bool { return r.Gate != nil && r.Gate.Kind == RunByAgent }

// StopRunPrefix starts the name of a run that an agent's stop has started.
const StopRunPrefix = "stop:"

// AtStop reports whether an agent's stop has started the run.
func (r RunRecord) AtStop() bool { return r.ByAgent() && r.Name == StopRunPrefix+r.Gate.Name }

// StartRun enters a run in the ledger.
type StartRun struct {
	Write[RunRecord]
	Name   string `json:"name"`
	Bounds Bounds `json:"bounds"`
	Task   string `json:"task,omitempty"`
}

// Validate checks the name and bounds.
func (s StartRun) Validate() error {
	return cmp.Or(
		CheckText("name", s.Name, MaxLoopName), checkCallerText("task", s.Task),
		CheckNotNegative("max_wallclock_s", s.Bounds.MaxWallclock.Seconds()),
		CheckNotNegative("max_tokens", s.Bounds.MaxTokens),
		CheckNotNegative("no_progress_window", s.Bounds.NoProgressWindow),
	)
}

// RecordLap appends a lap. The reply is the run as it then stands: one that was
// ended from elsewhere keeps that ending, and the lap is not added.
type RecordLap struct {
	Write[RunRecord]
	RunID    string    `json:"run_id"`
	Lap      Lap       `json:"lap"`
	Status   Status    `json:"status"`
	Reason   Reason    `json:"reason,omitempty"`
	Evidence *Evidence `json:"evidence,omitempty"`
	// Finding is set if a gate command judged the lap. Unchanged is as in GateRun.
	Finding   *GateFinding `json:"finding,omitempty"`
	Unchanged int          `json:"unchanged,omitempty"`
}

// AbandonRun ends a run whose runner could not record a lap. Of a RunByAgent it only frees the lap.
type AbandonRun struct {
	Release[Done]
	RunID  string `json:"run_id"`
	Detail string `json:"detail"`
}

// RunEnded is the event that tells a session that one of its runs was ended from elsewhere.
type RunEnded struct {
	RunID string `json:"run_id"`
}

// Topic narrows the event to its run.
func (e RunEnded) Topic() string { return Name(e) + "/" + e.RunID }

// LoopRun starts a run on the declared Gate, or waits until a memory states GateQuery. A nil field takes its default.
type LoopRun struct {
	Name             string   `json:"name" required:"true"`
	Gate             string   `json:"gate,omitempty" desc:"declared in crewlatch.toml"`
	GateQuery        string   `json:"gate_query,omitempty" desc:"words that must stand in one clause of a memory, not negated"`
	GateMinScore     float64  `json:"gate_min_score,omitempty"`
	MaxIterations    *int     `json:"max_iterations,omitempty" default:"20"`
	MaxWallclockS    *float64 `json:"max_wallclock_s,omitempty" desc:"default 3600 with gate, else 15 (at most 120)"`
	PollIntervalS    *float64 `json:"poll_interval_s,omitempty" default:"1"`
	MaxTokens        int64    `json:"max_tokens,omitempty"`
	NoProgressWindow *int     `json:"no_progress_window,omitempty"`
	GateTag          string   `json:"gate_tag,omitempty" desc:"gate:NAME awaits a real pass"`
	GateSince        Since    `json:"gate_since,omitempty" desc:"ISO time, age like 2h, or now"`
	GateAllowSelf    bool     `json:"gate_allow_self,omitempty" desc:"count your own memories"`
	// Cwd is a directory in the work tree that is meant. Empty is the caller's own.
	Cwd      string   `json:"cwd,omitempty" desc:"another work tree"`
	MustPass []string `json:"must_pass,omitempty" desc:"tests to fix, though known to fail"`
}

// Validate checks what cannot be clamped.
func (r LoopRun) Validate() error {
	if r.MaxWallclockS != nil {
		if err := CheckNotNegative("max_wallclock_s", *r.MaxWallclockS); err != nil {
			return err
		}
	}
	err := StartRun{Name: r.Name, Bounds: r.Bounds()}.Validate()
	switch check := r.Check(); {
	case r.Gate != "" && check != CheckGate{}:
		return Errorf(InvalidInput, "gate runs a command, and gate_query and the other gate_ arguments wait for a memory; give one kind")
	case len(r.MustPass) > MaxMustPass:
		return Errorf(TooLarge, "must_pass names %d tests; the limit is %d", len(r.MustPass), MaxMustPass)
	case r.Gate != "":
		for _, name := range r.MustPass {
			err = cmp.Or(err, CheckText("must_pass", name, MaxTestName))
		}
		return cmp.Or(err, CheckText("gate", r.Gate, MaxGateName))
	case len(r.MustPass) > 0:
		return Errorf(InvalidInput, "must_pass needs a gate")
	case check.Query == "":
		return Errorf(InvalidInput, "gate or gate_query is required: a gate declared in crewlatch.toml, or words to wait for in a memory")
	default:
		return cmp.Or(err, check.Validate())
	}
}

// Bounds returns the bounds with defaults and clamps applied.
func (r LoopRun) Bounds() Bounds {
	if r.Gate != "" {
		return r.GateBounds()
	}
	b := r.bounds(Bounds{MaxWallclock: DefaultWait}, MaxBlockingWait)
	if r.MaxWallclockS != nil && r.MaxIterations == nil { // A wall clock that was asked for is waited for.
		b.MaxIterations = max(b.MaxIterations, int(b.MaxWallclock/r.Poll())+2)
	}
	return b
}

// GateBounds is Bounds for a run whose gate is a command.
func (r LoopRun) GateBounds() Bounds {
	return r.bounds(Bounds{MaxWallclock: DefaultGateWallclock, NoProgressWindow: DefaultNoProgress}, MaxGateWallclock)
}

func (r LoopRun) bounds(b Bounds, longest time.Duration) Bounds {
	b.MaxIterations, b.MaxTokens = DefaultIterations, r.MaxTokens
	if r.NoProgressWindow != nil {
		b.NoProgressWindow = *r.NoProgressWindow
	}
	if r.MaxIterations != nil {
		b.MaxIterations = min(max(*r.MaxIterations, 1), MaxIterations)
	}
	if r.MaxWallclockS != nil {
		b.MaxWallclock = longest
		if *r.MaxWallclockS > 0 {
			b.MaxWallclock = Seconds(*r.MaxWallclockS, time.Millisecond, longest)
		}
	}
	return b
}

// Poll returns the time between laps.
func (r LoopRun) Poll() time.Duration {
	if r.PollIntervalS == nil {
		return DefaultPoll
	}
	return Seconds(*r.PollIntervalS, MinPoll, MaxBlockingWait)
}

// Check returns the question that each lap puts to memory. The tag of a gate's pass needs no query.
func (r LoopRun) Check() CheckGate {
	if r.GateQuery == "" && isGateTag(r.GateTag) {
		r.GateQuery = "passed"
	}
	return CheckGate{Query: r.GateQuery, MinScore: r.GateMinScore, Tag: r.GateTag, Since: r.GateSince, AllowSelf: r.GateAllowSelf}
}

// LoopResult is how a run ended, or how an open one stands.
type LoopResult struct {
	Status Status `json:"status"`
	Reason Reason `json:"reason"`
	Passed bool   `json:"passed"`
	Laps   int    `json:"laps"`
	RunID  string `json:"run_id"`
	// Ledger has the laps that this call saw.
	Ledger   []LedgerRow `json:"ledger"`
	Evidence *Evidence   `json:"evidence,omitempty"`

	// The rest is for a gate that is a command.
	Name string `json:"name,omitempty"`
	Gate string `json:"gate,omitempty"`
	// Dir is the root of the work tree that the run judges.
	Dir   string       `json:"dir,omitempty"`
	Tests *TestSummary `json:"tests,omitempty"`
	// GateWrote names files that the gate's own command wrote.
	GateWrote []string `json:"gate_wrote,omitempty"`
	// Warnings say why the verdict may mean less than it seems to.
	Warnings []string `json:"warnings,omitempty"`
	// Answer is a person's latest decision on the run.
	Answer *Answer `json:"answer,omitempty"`
	// ExitCode is nil if the command did not run. GateOutput is cut to the lines that explain a failure.
	ExitCode   *int   `json:"exit_code,omitempty"`
	GateOutput string `json:"gate_output,omitempty"`
	// Tampered names the protected files that differ from their pins.
	Tampered []string    `json:"tampered,omitempty"`
	Pass     *GatePass   `json:"pass,omitempty"`
	Left     *BoundsLeft `json:"left,omitempty"`
	// LapPending says that the gate is still running. The next LoopLap joins it.
	LapPending bool `json:"lap_pending,omitempty"`
	// Resumed says that the run was already open, and keeps its own bounds and pins.
	Resumed bool `json:"resumed,omitempty"`
	// Next says what to do now.
	Next string `json:"next,omitempty"`
}

// Succeeded reports whether the run is done.
func (r LoopResult) Succeeded() bool { return r.Status == StatusDone }

// LedgerRow is a lap in short.
type LedgerRow struct {
	Lap      int      `json:"lap"`
	Decision Decision `json:"decision"`
	Passed   bool     `json:"passed"`
	Detail   string   `json:"detail"`
}

// LoopHistory lists the runs of one name in the caller's project, newest first.
type LoopHistory struct {
	Read[History]
	Name   string `json:"name" required:"true"`
	Limit  int    `json:"limit,omitempty" default:"20"`
	Offset int    `json:"offset,omitempty"`
}

// Validate checks the name.
func (h LoopHistory) Validate() error {
	return cmp.Or(CheckText("name", h.Name, MaxLoopName), CheckNotNegative("offset", h.Offset))
}

// History answers LoopHistory.
type History struct {
	Count   int          `json:"count"`
	Runs    []RunSummary `json:"runs"`
	HasMore bool         `json:"has_more"`
}

// RunSummary is one run of a History.
type RunSummary struct {
	RunID string `json:"run_id"`
	Laps  int    `json:"laps"`
	// Final is the decision of the newest lap, and TS its time.
	Final  Decision  `json:"final"`
	TS     time.Time `json:"ts"`
	Status Status    `json:"status"`
	Reason Reason    `json:"reason,omitempty"`
	Agent  string    `json:"agent"`
}

// LoopShow lists a run's laps in order. Without a Limit, only as many of the newest have Failed and Excerpt as fit PageBytes.
type LoopShow struct {
	Read[Laps]
	RunID  string `json:"run_id" required:"true"`
	Limit  int    `json:"limit,omitempty" default:"200"`
	Offset int    `json:"offset,omitempty"`
}

// Validate checks the id.
func (s LoopShow) Validate() error {
	return cmp.Or(CheckText("run_id", s.RunID, MaxLoopName), CheckNotNegative("offset", s.Offset))
}

// Laps answers LoopShow.
type Laps struct {
	RunID    string    `json:"run_id"`
	Name     string    `json:"name"`
	Status   Status    `json:"status"`
	Reason   Reason    `json:"reason,omitempty"`
	Count    int       `json:"count"`
	Laps     []Lap     `json:"laps"`
	HasMore  bool      `json:"has_more"`
	Evidence *Evidence `json:"evidence,omitempty"`
	Pass     *GatePass `json:"pass,omitempty"`
}

// LoopCancel ends a run at once. A run that has ended stays as it is.
type LoopCancel struct {
	Release[Cancellation]
	RunID string `json:"run_id" required:"true"`
}

// Validate checks the id.
func (c LoopCancel) Validate() error { return CheckText("run_id", c.RunID, MaxLoopName) }

// Cancellation answers LoopCancel.
type Cancellation struct {
	RunID string `json:"run_id"`
	// Cancelled says that this call ended the run.
	Cancelled bool   `json:"cancelled"`
	Status    Status `json:"status"`
	Reason    Reason `json:"reason"`
}
