package actors

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// Env is what the hub gives each of its actors.
type Env struct {
	Store *persistence.Store
	// Version is the hub's.
	Version string
	// Team returns nil unless the hub listens on TCP. Grace is how long a session whose link is lost keeps its place.
	Team  func() *messages.TeamInfo
	Grace time.Duration
	// Clustered says that the actors run on a cluster's leader, and that what they find in the store may have been written on another machine.
	Clustered bool
	// Announce tells a notice to each of the hub's actors that has an On route
	// for its type. Any goroutine may call it.
	Announce func(notice any)
	// Ask puts a request to whichever of the hub's actors takes its type. It
	// blocks, so it is for Serve routes and Self.Go.
	Ask func(ctx context.Context, from Origin, request messages.Message) (any, error)
}

// RaiseAttention announces that something new needs a person, once the commits of self's present handler are stored.
func (e Env) RaiseAttention(self *Self, tenant string) {
	self.Later(func() { self.Settled(func() { e.Announce(messages.AttentionRaised{Tenant: tenant}) }) })
}

// Hub is the hub as a session's actors reach it: over the link, as that session, with retries.
type Hub interface {
	Ask(ctx context.Context, request messages.Message) (reply any, err error)
}

// AskHub is Hub.Ask with the reply's type.
func AskHub[R any](ctx context.Context, hub Hub, request messages.Request[R]) (R, error) {
	reply, err := hub.Ask(ctx, request)
	if err != nil {
		var none R
		return none, err
	}
	return messages.As[R](reply)
}
