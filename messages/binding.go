package messages

import (
	"cmp"
	"time"
)

// DefaultRepresentative is a representative's name unless another is given, and the agent type of all.
const DefaultRepresentative = "representative"

// How long an owner may be silent before another process can take its binding.
const (
	DefaultTakeover = 70 * time.Second
	MinTakeover     = time.Second
	MaxTakeover     = time.Hour
)

// BindRepresentative ties a representative to its coordinator.
type BindRepresentative struct {
	Write[RepresentativeBound]
	Name        string `json:"name"`
	Coordinator string `json:"coordinator"`
	// Rebind starts a new generation in place of an existing one.
	Rebind bool `json:"rebind,omitempty"`
	// TakeoverAfter is DefaultTakeover unless set.
	TakeoverAfter time.Duration `json:"takeover_after_ns,omitempty"`
}

// Validate checks the names and the limits.
func (b BindRepresentative) Validate() error {
	if b.Name == b.Coordinator {
		return Errorf(InvalidInput, "the coordinator must be another peer than the representative")
	}
	if after := cmp.Or(b.TakeoverAfter, DefaultTakeover); after < MinTakeover || after > MaxTakeover {
		return Errorf(InvalidInput, "the takeover time must lie in %s..%s, not %s", MinTakeover, MaxTakeover, after)
	}
	return cmp.Or(CheckAgentName(b.Name), CheckText("the coordinator", b.Coordinator, 2*MaxAgentName))
}

// UnbindRepresentative revokes a binding.
type UnbindRepresentative struct {
	Release[RepresentativeBound]
	Name string `json:"name"`
}

// Outcomes of binding and unbinding.
const (
	BindingBound     = "bound"
	BindingUnchanged = "unchanged"
	BindingRebound   = "rebound"
	BindingUnbound   = "unbound"
)

// RepresentativeBound answers BindRepresentative and UnbindRepresentative.
// The six keys from hub_origin to bound_at are, in order, what the fingerprint is made of.
type RepresentativeBound struct {
	Outcome       string `json:"outcome"`
	HubOrigin     string `json:"hub_origin"`
	TrustIdentity string `json:"trust_identity"`
	// Project is a digest of the coordinator's project, which may be a path.
	Project            string    `json:"project"`
	Representative     string    `json:"representative"`
	Coordinator        string    `json:"coordinator"`
	BoundAt            time.Time `json:"bound_at"`
	BindingFingerprint string    `json:"binding_fingerprint"`
	Generation         uint64    `json:"generation"`
}

// ResetCheckpoint moves a representative's window back to the oldest reply that the hub still has.
type ResetCheckpoint struct {
	Release[CheckpointReset]
	Name string `json:"name"`
}

// CheckpointReset answers ResetCheckpoint.
type CheckpointReset struct {
	// Replies counts the direct replies that are now undelivered.
	Replies int `json:"replies"`
}

// PeerEnrolled asks the presence actor to know a peer that need not have joined.
type PeerEnrolled struct {
	Tenant string
	Peer   PeerRecord
	// Anew frees the name for the key that uses it next.
	Anew bool
}

// RepresentativeRecord is a binding as it is stored.
type RepresentativeRecord struct {
	// Origin is a team hub's address when the binding was made with a key.
	Origin      string `json:"origin,omitempty"`
	Name        string `json:"name"`
	Coordinator string `json:"coordinator"`
	// Project and ProjectPath were the coordinator's at BoundAt.
	Project       string        `json:"project"`
	ProjectPath   string        `json:"project_path"`
	BoundAt       time.Time     `json:"bound_at"`
	Generation    uint64        `json:"generation"`
	TakeoverAfter time.Duration `json:"takeover_after_ns"`

	// Epoch grows with each new owner.
	Epoch        uint64    `json:"epoch"`
	OwnerSession string    `json:"owner_session,omitempty"`
	Owner        string    `json:"owner,omitempty"`
	OwnedSince   time.Time `json:"owned_since,omitzero"`

	// A read has returned each undelivered direct reply up to ReadDirect, and each broadcast up to ReadShared.
	ReadDirect uint64 `json:"read_direct"`
	ReadShared uint64 `json:"read_shared"`
	// Acked are the latest replies that the coordinator was told of.
	Acked []uint64 `json:"acked,omitempty"`
}

// CheckpointRecord is how far a representative's replies have been delivered.
type CheckpointRecord struct {
	Fingerprint string `json:"fingerprint"`
	Delivered   uint64 `json:"delivered"`
	// Recent are the latest replies that were read and delivered, oldest first.
	Recent []DeliveredReply `json:"recent,omitempty"`
}

// DeliveredReply is a reply behind the checkpoint.
type DeliveredReply struct {
	ID     uint64 `json:"id"`
	Shared bool   `json:"shared,omitempty"`
}

// RelayRecord is a row of a representative's request ledger.
type RelayRecord struct {
	RequestID string `json:"request_id"`
	Digest    string `json:"digest"`
	EntryID   uint64 `json:"entry_id"`
	Settled   bool   `json:"settled,omitempty"`
}
