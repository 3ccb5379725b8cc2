package messages

import (
	"cmp"
	"time"
)

// Limits of mail.
const (
	MaxMessageBytes = 4096
	// MaxMailbox bounds the messages that one agent has not acknowledged.
	MaxMailbox = 10_000
	// MaxRecipients bounds the peers that one shared message reaches, so that it fits one commit.
	MaxRecipients = 1500
	MailRetention = min(48*time.Hour, maxRetention)

	DefaultInboxLimit = 20
	MaxInboxLimit     = 200
	// MaxNewMail and MaxNewMailBytes bound a NewMail.
	MaxNewMail      = 5
	MaxNewMailBytes = 6 << 10

	// SendTimeout bounds one send, whatever the hub does.
	SendTimeout = 5 * time.Second
	// BreakerFailures sends in a row that do not reach the hub open the breaker for BreakerPause.
	BreakerFailures = 3
	BreakerPause    = time.Minute
)

// Codes of mail.
const (
	MailboxFull Code = "mailbox_full"
	CircuitOpen Code = "circuit_open"
)

// Kinds of address. The second is an address itself, and the third with a colon starts one.
const (
	TargetPeer      = "peer"
	TargetBroadcast = "broadcast"
	TargetProject   = "project"
)

// Send is the arguments of mesh_send.
type Send struct {
	To      string `json:"to" required:"true" desc:"peer_id, broadcast or project:<path>"`
	Message string `json:"message" required:"true"`
	// ReplyTo is the id of the message that this one answers.
	ReplyTo uint64 `json:"reply_to,omitempty"`
}

// Validate checks the limits.
func (s Send) Validate() error {
	if len(s.Message) > MaxMessageBytes {
		return Errorf(TooLarge, "message has %d bytes; the limit is %d. Save it in a file and send the path", len(s.Message), MaxMessageBytes)
	}
	return cmp.Or(CheckText("to", s.To, MaxLockPath), CheckText("message", s.Message, MaxMessageBytes))
}

// PostMail is a Send on its way to the hub.
type PostMail struct {
	Write[Sent]
	Send
	// Project is the project that a project address lies in. Where that is a
	// plain directory, Within is its path, and a peer's project above it counts too.
	Project string `json:"project,omitempty"`
	Within  string `json:"within,omitempty"`
}

// Sent answers a Send. The message is on disk.
type Sent struct {
	ID         uint64 `json:"id"`
	TargetType string `json:"target_type"`
	// ExpiresAt is zero for a reply to a representative, which does not expire.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Online says that the recipient, or for a shared message any of them, is online.
	Online     bool `json:"online"`
	Recipients int  `json:"recipients"`
	// MailboxFull names the peers that a shared message did not reach.
	MailboxFull []string `json:"mailbox_full,omitempty"`
	// LeftOutCount is how many offline peers a shared message left out, since it reaches MaxRecipients. LeftOut names those of them that were seen last.
	LeftOutCount int      `json:"left_out_count,omitempty"`
	LeftOut      []string `json:"left_out,omitempty"`
}

// ReadInbox acknowledges the mail up to AckThrough, and then reads the oldest
// that is left. It is a Read because a second acknowledgement changes nothing.
type ReadInbox struct {
	Read[InboxPage]
	AckThrough string  `json:"ack_through,omitempty"`
	WaitS      float64 `json:"wait_s,omitempty"`
	// Limit is DefaultInboxLimit unless set, and then the page also stays near PageBytes.
	Limit int `json:"limit,omitempty" default:"20"`
}

// MaxWait implements Waiter.
func (r ReadInbox) MaxWait() time.Duration { return Seconds(r.WaitS, 0, MaxMeshWait) }

// Validate checks the limits.
func (r ReadInbox) Validate() error {
	return cmp.Or(CheckNotNegative("wait_s", r.WaitS), CheckNotNegative("limit", r.Limit))
}

// Inbox is the oldest mail that an agent has not acknowledged.
type Inbox struct {
	Messages []Mail `json:"messages"`
	Count    int    `json:"count"`
	HasMore  bool   `json:"has_more"`
	// AckThrough acknowledges these messages when a later call passes it.
	AckThrough string `json:"ack_through"`
}

// InboxPage answers ReadInbox.
type InboxPage struct {
	Inbox
	Unread UnreadMail `json:"unread"`
}

// Mail is one message.
type Mail struct {
	ID         uint64    `json:"id"`
	FromPeer   string    `json:"from_peer"`
	Content    string    `json:"content"`
	CreatedAt  time.Time `json:"created_at"`
	TargetType string    `json:"target_type"`
	// ReplyTo is nil unless the message answers another.
	ReplyTo *uint64 `json:"reply_to"`
	Relay   *Relay  `json:"relay,omitempty"`
}

// UnreadMail counts the mail that an agent has not been shown. It is also an event.
type UnreadMail struct {
	Count int `json:"count"`
	// Version orders the counts of one hub, which reach a session by several ways.
	Version uint64 `json:"version"`
	// Confirm says that a sender is waiting for the session's ConfirmUnread.
	Confirm bool `json:"confirm,omitempty"`
}

// ConfirmUnread says that the caller's session has the UnreadMail of a version.
type ConfirmUnread struct {
	Read[Done]
	Version uint64 `json:"version"`
}

// CountUnread asks for the count that a joining session starts with.
type CountUnread struct{ Local[UnreadMail] }

// TakeNewMail returns the oldest mail that the caller's agent has not been shown,
// and marks it as shown to whichever session holds the name.
type TakeNewMail struct {
	Read[NewMail]
	// Ack first acknowledges all that has been shown before.
	Ack bool `json:"ack,omitempty"`
}

// NewMail answers TakeNewMail. More counts what is left unshown.
type NewMail struct {
	Messages []Mail `json:"messages"`
	More     int    `json:"more"`
}

// AwaitUnread waits until the caller's agent has unshown mail with an id above After. It marks nothing.
type AwaitUnread struct {
	Read[UnreadNews]
	After uint64        `json:"after,omitempty"`
	Wait  time.Duration `json:"wait_ns,omitempty"`
}

// MaxWait implements Waiter.
func (a AwaitUnread) MaxWait() time.Duration { return a.Wait }

// UnreadNews answers AwaitUnread: how much is unshown, and the id and sender of the newest of it.
type UnreadNews struct {
	Count  int    `json:"count"`
	Newest uint64 `json:"newest,omitempty"`
	From   string `json:"from,omitempty"`
}

// MailRecord is a message in a mailbox. The text of a shared one is stored once, apart from it.
type MailRecord struct {
	Mail
	// Bytes is the length of the text.
	Bytes int `json:"bytes"`
	// InReplyTo is the id of the representative's request that the message answers.
	InReplyTo string `json:"in_reply_to,omitempty"`
}

// MailboxRecord is how far an agent has got through its mail.
type MailboxRecord struct {
	Agent string `json:"agent"`
	Acked uint64 `json:"acked"`
	// Shown is the newest message that the session ShownTo has read.
	Shown   uint64 `json:"shown,omitempty"`
	ShownTo string `json:"shown_to,omitempty"`
}
