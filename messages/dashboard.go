package messages

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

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
	// ProjectRetention is how long the hub lists a project in which no session has been.
	ProjectRetention = min(365*24*time.Hour, maxRetention)

	// DefaultPageLimit and MaxPageLimit bound a Page, and MaxPageOffset how far back it goes.
	DefaultPageLimit = 20
	MaxPageLimit     = 200
	MaxPageOffset    = 10_000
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

	Attention Attention      `json:"attention"`
	Projects  []KnownProject `json:"projects"`
	Queues    []QueueStatus  `json:"queues"`
	Backlogs  []Backlog      `json:"backlogs"`
}

// KnownProject is a project in which a session has been.
type KnownProject struct {
	ID string `json:"id"`
	// Path is where the machine has it. A list has none for a project that only other machines have.
	Path    string `json:"path"`
	Machine string `json:"machine,omitempty"`
}

// ListProjects asks for the tenant's projects, by id.
type ListProjects struct{ Read[[]KnownProject] }

// Page is a part of a list that has the newest first.
type Page struct {
	// Filter keeps the entries that hold each of its words, in any case.
	Filter string `json:"filter,omitempty"`
	// Limit is DefaultPageLimit unless set.
	Limit  int `json:"limit,omitempty"`
	Offset int `json:"offset,omitempty"`
}

// Validate checks the limits.
func (p Page) Validate() error {
	if p.Offset < 0 || p.Offset > MaxPageOffset {
		return Errorf(InvalidInput, "offset must lie in 0..%d, not %d; a filter reaches further back", MaxPageOffset, p.Offset)
	}
	return cmp.Or(checkCallerText("filter", p.Filter), CheckNotNegative("limit", p.Limit))
}

// End returns the number of entries up to the page's end.
func (p Page) End() int { return p.Offset + Limit(p.Limit, DefaultPageLimit, MaxPageLimit) }

// Keeps reports whether an entry with these texts passes the filter.
func (p Page) Keeps(texts ...string) bool {
	if p.Filter == "" {
		return true
	}
	all := strings.ToLower(strings.Join(texts, "\n"))
	return !slices.ContainsFunc(strings.Fields(strings.ToLower(p.Filter)), func(word string) bool { return !strings.Contains(all, word) })
}

// ListRuns asks for runs of any name, the open ones first. The filter reads a run's name, id, agent, gate, status and reason.
type ListRuns struct {
	Read[RunList]
	Page
	// AllProjects goes beyond the caller's, and Ended leaves out the runs that are open.
	AllProjects bool `json:"all_projects,omitempty"`
	Ended       bool `json:"ended,omitempty"`
}

// RunList answers ListRuns.
type RunList struct {
	Runs    []RunOverview `json:"runs"`
	Count   int           `json:"count"`
	HasMore bool          `json:"has_more"`
}

// ListMail asks for the tenant's mail, and marks none as read. The filter reads a message's text, sender and recipients.
type ListMail struct {
	Read[MailList]
	Page
}

// MailList answers ListMail.
type MailList struct {
	Mail    []MailOverview `json:"mail"`
	HasMore bool           `json:"has_more"`
}

// ListActivity asks for the mesh's events. The filter reads an event's agent, kind, target and detail.
type ListActivity struct {
	Read[EventList]
	Page
}

// AgentOverview is a peer and what its session says of itself.
type AgentOverview struct {
	Peer
	Project string `json:"project"`
	// Report is nil for a session that does not answer.
	Report *SessionReport `json:"report,omitempty"`
}

// RunOverview is a run with its newest laps, in order and without their texts.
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
	Limit   int    `json:"limit,omitempty"`
}

// Recall returns the search itself.
func (r RecallIn) Recall() Recall { return Recall{Query: r.Query, Offset: r.Offset, Limit: r.Limit} }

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
	// Checks counts the commands that crewlatch itself is running for it: gates, setups and commit hooks.
	Checks int `json:"checks,omitempty"`
	// Breaker is the state of its send breaker.
	Breaker string `json:"breaker"`
}

// ListJobs asks the MCP sessions of the caller's machine for their unfinished commands.
type ListJobs struct{ Read[AgentJobs] }

// AgentJobs answers ListJobs. Within a slot the jobs are in the order in which they run.
type AgentJobs struct {
	Jobs []AgentJob `json:"jobs"`
	// Silent names the agents whose sessions did not answer.
	Silent []string `json:"silent,omitempty"`
}

// AgentJob is a command of an agent's session.
type AgentJob struct {
	ShellJobSummary
	Agent string `json:"agent"`
}

// TailJob asks for the output of a job of any MCP session on the caller's machine. It is a Read because it stores nothing.
type TailJob struct {
	Read[JobTail]
	JobID string `json:"job_id"`
	// Offset is the NextOffset of an earlier answer. Nil asks for the last lines.
	Offset *int64 `json:"offset,omitempty"`
}

// Validate checks the limits.
func (t TailJob) Validate() error {
	return cmp.Or(CheckText("job_id", t.JobID, MaxLoopName), CheckNotNegative("offset", orZero(t.Offset)))
}

// CancelJob ends such a job. It is a Read because it stores nothing and may be repeated.
type CancelJob struct {
	Read[JobTail]
	JobID string `json:"job_id"`
}

// Validate checks the id.
func (c CancelJob) Validate() error { return CheckText("job_id", c.JobID, MaxLoopName) }

// JobTail is a job with some whole lines of its output, in which secrets are masked.
type JobTail struct {
	AgentJob
	Output string `json:"output"`
	// Unfinished is the line after those, while it is being written and ends in a test runner's marks of progress.
	Unfinished string `json:"unfinished,omitempty"`
	NextOffset int64  `json:"next_offset"`
	HasMore    bool   `json:"has_more,omitempty"`
}

// InspectJob is the event that asks a session for a ReportJob.
type InspectJob struct {
	Question uint64 `json:"question"`
	TailJob
	Cancel bool `json:"cancel,omitempty"`
}

// ReportJob answers InspectJob. Job is nil if the session has no such job.
type ReportJob struct {
	Read[Done]
	Question uint64   `json:"question"`
	Job      *JobTail `json:"job,omitempty"`
}

// SlotUse is how full one of the machine's slots is.
type SlotUse struct {
	Name    string `json:"name"`
	Size    int    `json:"size"`
	Holding int    `json:"holding"`
	Waiting int    `json:"waiting"`
}
