// Package link carries requests from sessions to the hub, and events back:
// as plain messages within a process, or as JSON over HTTP.
package link

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
)

// Link is a session's way to the hub. It makes one attempt at each thing. A
// hub_unreachable error leaves open whether the request arrived.
type Link interface {
	// Ask returns the reply, to be read with messages.As.
	Ask(ctx context.Context, envelope messages.Envelope, request messages.Message) (any, error)
	// Watch joins a session and delivers its events, a messages.Welcome first.
	// It returns why the stream ended, which is never nil.
	Watch(ctx context.Context, join messages.Join, deliver func(messages.Event)) error
}

// Remote is a Link to another machine.
type Remote interface {
	Link
	// Now is the hub's clock, as of its last answer.
	Now() time.Time
	// Grace is about how long the hub keeps a session after its link has gone silent.
	Grace() time.Duration
}

// Peer is what the hub knows about the other end of a connection.
type Peer struct {
	// Tenant, Key and Role are as in messages.Caller.
	Tenant string
	Key    string
	Role   messages.Role
	// PID is 0 where the process cannot be seen.
	PID int
}

// Local is the hub's own machine.
var Local = Peer{Tenant: messages.LocalTenant}

// Stamp returns caller with what only the hub may say of it.
func (p Peer) Stamp(caller messages.Caller) messages.Caller {
	caller.Tenant, caller.Key, caller.Role = p.Tenant, p.Key, p.Role
	return caller
}

// InProcess is the link to a hub in the same process.
type InProcess struct {
	Hub *hub.Hub
	Peer
}

// Ask implements Link.
func (l InProcess) Ask(ctx context.Context, envelope messages.Envelope, request messages.Message) (any, error) {
	envelope.Caller = l.Stamp(envelope.Caller)
	return l.Hub.Ask(ctx, envelope, request)
}

// Watch implements Link.
func (l InProcess) Watch(ctx context.Context, join messages.Join, deliver func(messages.Event)) error {
	join.Caller, join.PID = l.Stamp(join.Caller), l.PID
	return l.Hub.Watch(ctx, join, deliver)
}
