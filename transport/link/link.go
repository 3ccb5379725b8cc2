// Package link carries requests from sessions to the hub, and events back:
// as plain messages within a process, or as JSON over HTTP.
package link

import (
	"context"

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

// InProcess is the link to a hub in the same process.
type InProcess struct {
	Hub    *hub.Hub
	Tenant string
}

// Ask implements Link.
func (l InProcess) Ask(ctx context.Context, envelope messages.Envelope, request messages.Message) (any, error) {
	envelope.Caller.Tenant = l.Tenant
	return l.Hub.Ask(ctx, envelope, request)
}

// Watch implements Link.
func (l InProcess) Watch(ctx context.Context, join messages.Join, deliver func(messages.Event)) error {
	join.Caller.Tenant = l.Tenant
	return l.Hub.Watch(ctx, join, deliver)
}
