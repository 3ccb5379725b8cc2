package messages

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Limits of a representative.
const (
	MaxRelayBytes = 3000
	// MaxRelayID is in characters.
	MaxRelayID = 128
	// SettledRelays and UnresolvedRelays bound the two parts of the request ledger.
	SettledRelays    = 200
	UnresolvedRelays = 200

	DefaultReplyLimit = 10
	MaxReplyLimit     = 50
	MinReplyBytes     = 4096
	DefaultReplyBytes = 32768
	MaxReplyBytes     = 60_000
	// OversizeReplyBytes is what a page of one reply may take, whatever was asked.
	OversizeReplyBytes = 16384
)

// Codes of a representative.
const (
	NotBound                          Code = "not_bound"
	BindingConflict                   Code = "binding_conflict"
	BindingMismatch                   Code = "binding_mismatch"
	CheckpointInvalid                 Code = "checkpoint_invalid"
	OwnershipRequired                 Code = "ownership_required"
	DecisionRequiresUserAuthorization Code = "decision_requires_user_authorization"
	RequestIDConflict                 Code = "request_id_conflict"
	ReadOversize                      Code = "read_oversize"
	UnknownEntry                      Code = "unknown_entry"
)

// Fence is in each request of a representative's process. The hub checks it in the same step as the effect.
type Fence struct {
	Fingerprint string `json:"fingerprint"`
	Epoch       uint64 `json:"epoch,omitempty"`
}

func (Fence) fenced() {}

// OpenToRestricted reports whether the hub takes a request from a restricted session.
func OpenToRestricted(request Message) bool {
	switch request.(type) {
	case interface{ fenced() }, DescribeHub, ReleaseName, Leave:
		return true
	default:
		return false
	}
}

// DescribeRepresentative asks for the status of the caller's binding.
type DescribeRepresentative struct {
	Read[RepresentativeStatus]
	Fence
}

// RepresentativeStatus is a binding as one process sees it.
type RepresentativeStatus struct {
	// Connected says that the hub has answered.
	Connected   bool   `json:"connected"`
	Coordinator string `json:"coordinator"`
	// UnresolvedRequests are the ids of the sends whose answer was not seen.
	UnresolvedRequests       []string  `json:"unresolved_requests"`
	BindingFingerprint       string    `json:"binding_fingerprint"`
	PinnedBindingFingerprint string    `json:"pinned_binding_fingerprint"`
	Ownership                Ownership `json:"ownership"`
	// Problem is what any other call would fail with.
	Problem *Error `json:"problem,omitempty"`
}

// States of Ownership.
const (
	OwnershipUnknown = "unknown"
	Unowned          = "unowned"
	OwnedByThis      = "owned"
	OwnedByOther     = "owned_by_other"
)

// Ownership says which process serves a binding.
type Ownership struct {
	State string    `json:"state"`
	Owner string    `json:"owner,omitempty"`
	Since time.Time `json:"since,omitzero"`
	Epoch uint64    `json:"epoch,omitempty"`
}

// ClaimBinding makes the caller's session the owner, if no other is.
type ClaimBinding struct {
	Release[BindingLease]
	Fence
	// Owner is how the process is named to others.
	Owner string `json:"owner"`
}

// MaxWait implements Waiter. It covers the moment that the hub needs to notice an owner's death.
func (ClaimBinding) MaxWait() time.Duration { return 250 * time.Millisecond }

// Validate checks what the hub will store.
func (c ClaimBinding) Validate() error { return CheckText("owner", c.Owner, 300) }

// BindingLease answers ClaimBinding.
type BindingLease struct {
	Epoch     uint64        `json:"epoch"`
	Heartbeat time.Duration `json:"heartbeat_ns"`
}

// RenewBinding is the owner's heartbeat. It stores nothing.
type RenewBinding struct {
	Read[Done]
	Fence
}

// Relay is the hub's stamp on a message from a representative. No other message has one.
type Relay struct {
	Kind          string `json:"kind"`
	Authorization string `json:"authorization,omitempty"`
	RequestID     string `json:"request_id,omitempty"`
	Note          string `json:"note,omitempty"`
}

// RepresentativeSend is the arguments of representative_send.
type RepresentativeSend struct {
	Kind          string `json:"kind" required:"true" enum:"request,question,decision"`
	Authorization string `json:"authorization" required:"true" enum:"user_authorized,model_advice" desc:"user_authorized only for what the user has told you to send"`
	Message       string `json:"message" required:"true"`
	// RequestID is made up unless set.
	RequestID string `json:"request_id,omitempty" desc:"the same id sends once"`
}

// Validate checks the limits, and that no decision rests on a model's advice.
func (s RepresentativeSend) Validate() error {
	switch {
	case !slices.Contains([]string{"request", "question", "decision"}, s.Kind):
		return Errorf(InvalidInput, "kind must be request, question or decision, not %q", Clip(s.Kind, 40))
	case s.Authorization != "user_authorized" && s.Authorization != "model_advice":
		return Errorf(InvalidInput, "authorization must be user_authorized or model_advice, not %q", Clip(s.Authorization, 40))
	case s.Kind == "decision" && s.Authorization == "model_advice":
		return Errorf(DecisionRequiresUserAuthorization, "only the user decides; ask them first, or send your advice as a request or a question")
	case len(s.Message) > MaxRelayBytes:
		return Errorf(TooLarge, "message has %d bytes; the limit is %d. Send it in parts", len(s.Message), MaxRelayBytes)
	case strings.ContainsFunc(s.RequestID, unicode.IsControl):
		return Errorf(InvalidInput, "request_id holds a control character")
	}
	return cmp.Or(CheckText("message", s.Message, MaxRelayBytes), CheckText("request_id", cmp.Or(s.RequestID, "none"), MaxRelayID))
}

// Digest tells one content from another.
func (s RepresentativeSend) Digest() string {
	return fmt.Sprintf("%x", sha256.Sum256(MustJSON([]string{s.Kind, s.Authorization, s.Message})))
}

// ErrRelayConflict answers a request id that comes again with other content.
var ErrRelayConflict = Errorf(RequestIDConflict, "this request_id was used with another kind, authorization or message; repeat those exactly, or use a new id")

// PostRelay is a RepresentativeSend on its way to the hub. It stays unresolved there until SettleRelay.
type PostRelay struct {
	Write[Relayed]
	Fence
	RepresentativeSend
}

// Validate also requires the request id.
func (p PostRelay) Validate() error {
	return cmp.Or(p.RepresentativeSend.Validate(), CheckText("request_id", p.RequestID, MaxRelayID))
}

// SettleRelay says that the answer to a PostRelay has arrived.
type SettleRelay struct {
	Release[Done]
	Fence
	RequestID string `json:"request_id"`
}

// Outcomes of a RepresentativeSend.
const (
	RelaySent      = "sent"
	RelayAmbiguous = "ambiguous"
)

// Relayed answers a RepresentativeSend.
type Relayed struct {
	Outcome   string `json:"outcome"`
	RequestID string `json:"request_id"`
	// EntryID is the message's id in the coordinator's mailbox.
	EntryID   uint64 `json:"entry_id,omitempty"`
	Duplicate bool   `json:"duplicate"`
	// Advice says what to do about RelayAmbiguous.
	Advice string `json:"advice,omitempty"`
}

// RepresentativeRead is the arguments of representative_read. Nil is the default.
type RepresentativeRead struct {
	Limit            *int `json:"limit,omitempty" default:"10" desc:"1-50"`
	MaxBytes         *int `json:"max_bytes,omitempty" default:"32768" desc:"4096-60000"`
	IncludeBroadcast bool `json:"include_broadcast,omitempty"`
}

// Caps returns Limit and MaxBytes, or their defaults.
func (r RepresentativeRead) Caps() (limit, maxBytes int) {
	return *cmp.Or(r.Limit, new(DefaultReplyLimit)), *cmp.Or(r.MaxBytes, new(DefaultReplyBytes))
}

// Validate refuses caps that are out of range.
func (r RepresentativeRead) Validate() error {
	switch limit, maxBytes := r.Caps(); {
	case limit < 1 || limit > MaxReplyLimit:
		return Errorf(InvalidInput, "limit must lie in 1..%d, not %d", MaxReplyLimit, limit)
	case maxBytes < MinReplyBytes || maxBytes > MaxReplyBytes:
		return Errorf(InvalidInput, "max_bytes must lie in %d..%d, not %d", MinReplyBytes, MaxReplyBytes, maxBytes)
	}
	return nil
}

// ReadReplies is a RepresentativeRead on its way to the hub.
type ReadReplies struct {
	Read[ReplyPage]
	Fence
	RepresentativeRead
}

// ReplyPage is the coordinator's oldest messages after the checkpoint.
type ReplyPage struct {
	Replies []Reply `json:"replies"`
	// Checkpoint is the last reply that was delivered, or 0.
	Checkpoint uint64 `json:"checkpoint"`
	HasMore    bool   `json:"has_more"`
	// IgnoredEntries counts the messages of other peers in the stretch that the page covers.
	IgnoredEntries     int    `json:"ignored_entries"`
	BindingFingerprint string `json:"binding_fingerprint"`
	// Oversize says that the page's one reply has taken it past MaxBytes.
	Oversize bool `json:"oversize,omitempty"`
}

// Values of Reply.Addressed.
const (
	AddressedDirect    = "direct"
	AddressedBroadcast = "broadcast"
)

// Reply is a message from the coordinator.
type Reply struct {
	EntryID   uint64    `json:"entry_id"`
	CreatedAt time.Time `json:"created_at"`
	// Message is empty in the answer to AwaitReplies.
	Message string `json:"message,omitempty"`
	// InReplyTo is the id of the request that it answers, or nil.
	InReplyTo *string `json:"in_reply_to"`
	Addressed string  `json:"addressed"`
	Oversize  bool    `json:"oversize,omitempty"`
}

// AwaitReplies waits for direct replies that are undelivered and come After an id. It needs no lease and returns no text.
type AwaitReplies struct {
	Read[[]Reply]
	Fence
	After uint64 `json:"after"`
}

// MaxWait implements Waiter.
func (AwaitReplies) MaxWait() time.Duration { return MaxMeshWait }

// RepresentativeDeliver is the arguments of representative_deliver.
type RepresentativeDeliver struct {
	Through uint64 `json:"through" required:"true" desc:"an entry_id from representative_read"`
}

// DeliverReplies is a RepresentativeDeliver on its way to the hub.
type DeliverReplies struct {
	Release[RepliesDelivered]
	Fence
	RepresentativeDeliver
}

// RepliesDelivered answers a RepresentativeDeliver.
type RepliesDelivered struct {
	Advanced   bool   `json:"advanced"`
	Checkpoint uint64 `json:"checkpoint"`
}

// RepresentativeAck is the arguments of representative_ack.
type RepresentativeAck struct {
	EntryID uint64 `json:"entry_id" required:"true"`
}

// AckReply is a RepresentativeAck on its way to the hub.
type AckReply struct {
	Write[ReplyAcked]
	Fence
	RepresentativeAck
}

// ReplyAcked answers a RepresentativeAck.
type ReplyAcked struct {
	EntryID uint64 `json:"entry_id"`
	// Duplicate says that the coordinator had been told already.
	Duplicate bool `json:"duplicate"`
}
