package messages

import "time"

// Limits of the overview.
const (
	// OverviewAgents, OverviewOpenRuns, OverviewEndedRuns, OverviewLocks, OverviewMail and OverviewEvents bound its lists.
	OverviewAgents    = 200
	OverviewOpenRuns  = 100
	OverviewEndedRuns = 12
	OverviewLocks     = 200
	OverviewMail      = 30
	OverviewEvents    = 12
	// OverviewLaps bounds the newest laps of one run, and OverviewJobs the commands of one session.
	OverviewLaps = 40
	OverviewJobs = 50
)

// GetOverview asks for all that a dashboard shows of the caller's tenant. It marks no mail as read.
type GetOverview struct{ Read[Overview] }

// Overview answers GetOverview.
type Overview struct {
	Now time.Time `json:"now"`
	Hub HubInfo   `json:"hub"`
	// Agents are those online, by name, and then the most recently seen.
	Agents     []AgentOverview `json:"agents"`
	MoreAgents int             `json:"more_agents"`
	// Runs are those that await a person, those that run, and the latest that have ended.
	Runs     []RunOverview `json:"runs"`
	MoreRuns int           `json:"more_runs"`
	// Locks has the Count of all, which may be more than it lists.
	Locks LockList `json:"locks"`
	// Mail is newest first, and Events oldest first.
	Mail   []MailOverview `json:"mail"`
	Events []MeshEvent    `json:"events"`
	Cache  CacheCounts    `json:"cache"`
}

// AgentOverview is a peer and what its session says of itself.
type AgentOverview struct {
	Peer
	Project string `json:"project"`
	// Report is nil for a session that does not answer.
	Report *SessionReport `json:"report,omitempty"`
}

// RunOverview is a run with its newest laps, in order and without their details and notes.
type RunOverview struct {
	RunRecord
	Laps []Lap `json:"laps"`
	// Spent is the tokens of all its laps, and Refuted counts those in which the agent claimed done and the gate failed.
	Spent   int64 `json:"spent"`
	Refuted int   `json:"refuted"`
}

// MailState is how far a message has got with one recipient.
type MailState string

// The states of a message.
const (
	MailUnread       MailState = "unread"
	MailRead         MailState = "read"
	MailAcknowledged MailState = "acknowledged"
)

// MailOverview is a message with its recipients in each state.
type MailOverview struct {
	Mail
	To map[MailState][]string `json:"to"`
}

// RecallIn is a Recall in a project that need not be the caller's.
type RecallIn struct {
	Read[Recalled]
	Project string `json:"project"`
	Query   string `json:"query"`
	Offset  int    `json:"offset,omitempty"`
}

// Recall returns the search itself.
func (r RecallIn) Recall() Recall { return Recall{Query: r.Query, Offset: r.Offset} }

// Validate checks the limits.
func (r RecallIn) Validate() error { return r.Recall().Validate() }

// InspectSession is the event that asks a session for a ReportSession.
type InspectSession struct{}

// ReportSession hands in the caller's report. It is a Read because it is never stored.
type ReportSession struct {
	Read[Done]
	SessionReport
}

// SessionReport is what only a session knows.
type SessionReport struct {
	// Jobs are its unfinished commands, newest first.
	Jobs []ShellJobSummary `json:"jobs"`
	// Breaker is the state of its send breaker.
	Breaker string `json:"breaker"`
}

// SlotUse is how full one of the machine's slots is.
type SlotUse struct {
	Name    string `json:"name"`
	Size    int    `json:"size"`
	Holding int    `json:"holding"`
	Waiting int    `json:"waiting"`
}
