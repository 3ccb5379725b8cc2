package messages

import (
	"cmp"
	"strings"
	"time"
)

// Limits of what needs a person.
const (
	// MaxAttentionItems bounds one list.
	MaxAttentionItems = 500
	// AttentionRetention is how long mail waits for a person.
	AttentionRetention = LedgerRetention
	// NotifyTimeout bounds one run of the notify command.
	NotifyTimeout = 10 * time.Second
)

// The names under which a person acts. On a team hub, each further machine's have a suffix.
const (
	DashboardAgent = "dashboard"
	CommandAgent   = "cli"
)

func isSuffixed(name, base string) bool {
	number, suffixed := strings.CutPrefix(name, base+"-")
	return name == base || suffixed && number != "" && strings.Trim(number, "0123456789") == ""
}

// IsDashboard reports whether a name is a dashboard's.
func IsDashboard(name string) bool { return isSuffixed(name, DashboardAgent) }

// IsCommandLine reports whether the peer only stands for commands that named no agent.
func (p PeerRecord) IsCommandLine() bool {
	return p.AgentType == CommandAgent && isSuffixed(p.Agent, CommandAgent)
}

// PersonMail is a message to a dashboard or to the command line.
type PersonMail struct {
	Mail
	To      string `json:"to"`
	Project string `json:"project"`
}

// ItemKind says why something needs a person.
type ItemKind string

// The kinds of AttentionItem, in the order in which they are listed.
const (
	ItemDispute         ItemKind = "dispute"
	ItemApproval        ItemKind = "approval"
	ItemLandingApproval ItemKind = "landing-approval"
	ItemBlockedLanding  ItemKind = "blocked-landing"
	ItemPullRequest     ItemKind = "pull-request"
	ItemBlockedTask     ItemKind = "blocked-task"
	ItemMail            ItemKind = "mail"
	ItemHaltedRun       ItemKind = "halted-run"
)

// ItemAction is what a person does about an item.
type ItemAction string

// The actions of an ItemAnswer.
const (
	ItemApprove ItemAction = "approve"
	ItemReject  ItemAction = "reject"
	ItemUnblock ItemAction = "unblock"
	ItemCancel  ItemAction = "cancel"
	ItemReply   ItemAction = "reply"
	ItemDismiss ItemAction = "dismiss"
)

// Actions returns those that deal with an item of this kind.
func (k ItemKind) Actions() []ItemAction {
	switch k {
	case ItemBlockedLanding, ItemPullRequest:
		return []ItemAction{ItemCancel}
	case ItemBlockedTask:
		return []ItemAction{ItemUnblock, ItemCancel}
	case ItemMail:
		return []ItemAction{ItemReply, ItemDismiss}
	case ItemHaltedRun:
		return []ItemAction{ItemDismiss}
	default:
		return []ItemAction{ItemApprove, ItemReject}
	}
}

// AttentionItem is one thing that needs a person.
type AttentionItem struct {
	// ID names what is asked. The same run has another when it pauses again, so that no answer reaches work that was not seen.
	ID   string   `json:"id"`
	Kind ItemKind `json:"kind"`
	// Subject is the id of the run, landing, task or message.
	Subject string `json:"subject"`
	Project string `json:"project"`
	Agent   string `json:"agent,omitempty"`
	// Task is the one that it is about, if any.
	Task string `json:"task,omitempty"`
	// Title is the name of the task, or else of the run or the branch, and Detail the reason or the message's text.
	Title   string       `json:"title"`
	Detail  string       `json:"detail"`
	Since   time.Time    `json:"since,omitzero"`
	Actions []ItemAction `json:"actions"`
}

// ListAttention asks for all that needs a person in the caller's tenant. Wait holds it while the list has the version Seen.
type ListAttention struct {
	Read[Attention]
	Seen uint64        `json:"seen,omitempty"`
	Wait time.Duration `json:"wait_ns,omitempty"`
}

// MaxWait implements Waiter.
func (l ListAttention) MaxWait() time.Duration { return l.Wait }

// Attention answers ListAttention: by kind, and then oldest first.
type Attention struct {
	Items []AttentionItem `json:"items"`
	// Count may be more than Items lists.
	Count int `json:"count"`
	// Version changes whenever an item is added.
	Version uint64 `json:"version"`
}

// AttentionRaised tells the hub's actors that something new needs a person, once that is stored.
type AttentionRaised struct{ Tenant string }

// DismissItem takes a halted run or a message off the list.
type DismissItem struct {
	Release[Done]
	RunID  string `json:"run_id,omitempty"`
	MailID uint64 `json:"mail_id,omitempty"`
}

// Validate checks the size.
func (d DismissItem) Validate() error { return checkCallerText("run's id", d.RunID) }

// ItemReview is what a person looks at before answering an item.
type ItemReview struct {
	Item AttentionItem `json:"item"`
	// Review is set for a run or a landing.
	Review  *Review  `json:"review,omitempty"`
	Landing *Landing `json:"landing,omitempty"`
	Task    *Task    `json:"task,omitempty"`
}

// ItemAnswer deals with an item.
type ItemAnswer struct {
	ID     string     `json:"id"`
	Action ItemAction `json:"action"`
	// Text is the reply, or the reason that the agent is given.
	Text string `json:"text,omitempty"`
}

// Validate requires the text of a reply.
func (a ItemAnswer) Validate() error {
	if a.Action == ItemReply {
		return CheckText("the reply", a.Text, MaxMessageBytes)
	}
	return cmp.Or(CheckText("id", a.ID, MaxLockPath), checkReason("the reason", a.Text))
}
