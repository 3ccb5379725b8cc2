package messages

import (
	"cmp"
	"strings"
	"time"
)

// Limits of the mesh as a whole.
const (
	// MaxMeshWait bounds a wait for mail, a lock or an event.
	MaxMeshWait = 120 * time.Second
	// MaxSummary is in characters.
	MaxSummary = 1000

	MeshEventRetention = min(7*24*time.Hour, maxRetention)
	DefaultEventLimit  = 50
	MaxEventLimit      = 1000
)

// States of a peer.
const (
	PeerOnline  = "online"
	PeerOffline = "offline"
)

// ListPeers asks for the agents that the hub knows: those online first, then the most recently seen.
type ListPeers struct {
	Read[PeerList]
	Offset int `json:"offset,omitempty"`
	// Project, which only the hub's own actors can set, keeps the peers of one project.
	Project string `json:"-"`
}

// RemovePeer makes the hub forget the name of an agent that is offline, and its unread mail.
type RemovePeer struct {
	Release[PeerRemoved]
	Name string `json:"name"`
}

// Validate checks the limits.
func (r RemovePeer) Validate() error { return CheckText("name", r.Name, MaxLockPath) }

// PeerRemoved answers RemovePeer, and tells the hub's actors of it.
type PeerRemoved struct {
	Tenant string `json:"-"`
	Agent  string `json:"peer_id"`
}

// Validate checks the limits.
func (l ListPeers) Validate() error { return CheckNotNegative("offset", l.Offset) }

// PeerList answers ListPeers.
type PeerList struct {
	Peers    []Peer `json:"peers"`
	Count    int    `json:"count"`
	HasMore  bool   `json:"has_more"`
	MyPeerID string `json:"my_peer_id"`
}

// Peer is an agent as others see it.
type Peer struct {
	// PeerID is the agent's name.
	PeerID      string    `json:"peer_id"`
	AgentType   string    `json:"agent_type"`
	Summary     string    `json:"summary"`
	ProjectPath string    `json:"project_path"`
	Status      string    `json:"status"`
	LastSeen    time.Time `json:"last_seen"`
}

// SetSummary says what the caller is working on. An empty summary clears it.
type SetSummary struct {
	Write[SummarySet]
	Summary string `json:"summary" required:"true"`
}

// Validate checks the limits.
func (s SetSummary) Validate() error {
	if strings.TrimSpace(s.Summary) == "" {
		return nil
	}
	return CheckText("summary", s.Summary, MaxSummary)
}

// SummarySet answers SetSummary.
type SummarySet struct {
	PeerID  string `json:"peer_id"`
	Summary string `json:"summary"`
}

// Kinds of MeshEvent.
const (
	EventJoined   = "joined"
	EventLeft     = "left"
	EventSent     = "sent"
	EventLocked   = "locked"
	EventUnlocked = "unlocked"
)

// MeshEvent is one thing that happened. It never holds a message's text.
type MeshEvent struct {
	// ID is also the message's id for EventSent, and the fencing token for EventLocked.
	ID     uint64    `json:"id"`
	At     time.Time `json:"created_at"`
	Kind   string    `json:"kind"`
	PeerID string    `json:"peer_id"`
	// Target is the address of a message, or the path of a lock.
	Target string `json:"target,omitempty"`
	// Detail says why a lock ended, if its holder did not release it.
	Detail string `json:"detail,omitempty"`
}

// ListEvents asks for the events after an id, or without one for the latest.
type ListEvents struct {
	Read[EventList]
	After *uint64 `json:"after,omitempty"`
	Limit int     `json:"limit,omitempty" default:"50"`
	// WaitS holds a request that has After until there is a later event.
	WaitS float64 `json:"wait_s,omitempty"`
}

// MaxWait implements Waiter.
func (l ListEvents) MaxWait() time.Duration { return Seconds(l.WaitS, 0, MaxMeshWait) }

// Validate checks the limits.
func (l ListEvents) Validate() error {
	return cmp.Or(CheckNotNegative("limit", l.Limit), CheckNotNegative("wait_s", l.WaitS))
}

// EventList answers ListEvents, oldest first.
type EventList struct {
	Events  []MeshEvent `json:"events"`
	Count   int         `json:"count"`
	HasMore bool        `json:"has_more"`
	// After is what the next call passes to go on from here.
	After uint64 `json:"after"`
}

// States of the send breaker.
const (
	BreakerClosed   = "closed"
	BreakerOpen     = "open"
	BreakerHalfOpen = "half_open"
)

// MeshStatus is the mesh as one session sees it.
type MeshStatus struct {
	BrokerUp bool `json:"broker_up"`
	// PeerCount counts the agents that are online.
	PeerCount int     `json:"peer_count"`
	UptimeS   float64 `json:"uptime_s"`
	MyPeerID  string  `json:"my_peer_id"`
	Breaker   string  `json:"breaker"`
	// Problem says why the hub is not up.
	Problem string `json:"problem,omitempty"`
}
