// Package actors is what all of crewlatch's actors stand on: typed requests
// with exactly one reply, admission, commits, timers and supervision, on top of
// protoactor. Each package below it holds one actor and its rules.
package actors

import (
	"context"
	"encoding/json"
	"reflect"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// Spec declares an actor.
type Spec struct {
	Name string
	// Start builds the state of one incarnation, the A of the Routes. It runs
	// outside the mailbox, so it may read the store; of self's methods it may
	// call only those open to any goroutine. Requests wait until it returns.
	Start  func(self *Self) (state any, err error)
	Routes []Route
	// Restarts is the restart budget. The zero value allows none.
	Restarts Budget
	// Temporary marks an actor that serves one job. Its failure is not passed up.
	Temporary bool
	// Ended, which may be nil, is the actor's last act. It runs once its handlers and work have returned, and
	// before Done is closed, so it may block. failed says that the actor spent its restart budget.
	Ended func(failed bool)
	// Inline has a sender that finds the actor idle run it, which spares starting a goroutine. It is for an actor
	// whose handlers do next to nothing. Whoever sends to it must hold no lock that they take.
	Inline bool
	// MaxCalls bounds the unanswered requests in the mailbox, and apart from them those in Serve routes; past
	// it, callers that have their share get overloaded. 0 is DefaultMaxCalls.
	MaxCalls int
}

// DefaultMaxCalls leaves room for tens of thousands of waiting requests.
const DefaultMaxCalls = 65_536

// Budget allows Restarts restarts Within a period.
type Budget struct {
	Restarts int
	Within   time.Duration
}

// StandardBudget is the budget of every long-lived actor.
var StandardBudget = Budget{Restarts: 10, Within: time.Minute}

// Origin is where a request comes from.
type Origin struct {
	messages.Caller
	// Receipt is set on a write from the link. Call.Commit stores it with the effect.
	Receipt *Receipt
	// WaitUntil is how long the request may stay parked.
	WaitUntil time.Time
}

// Route ties one message type to its handler.
type Route struct {
	// Type is the message's type.
	Type reflect.Type
	// Decode reads a request of this type. It is nil for a notice.
	Decode func(data []byte) (messages.Message, error)

	handle func(state any, c *call)
	notice func(state, msg any)
	serve  func(ctx context.Context, ref *Ref, from Origin, msg messages.Message) (any, error)
}

// Handle routes requests of type Q through the mailbox to fn, which must see
// that the call is answered, at once or later, and must not block.
func Handle[A any, Q messages.Request[R], R any](fn func(A, Call[R], Q)) Route {
	return Route{
		Type:   reflect.TypeFor[Q](),
		Decode: decode[Q],
		handle: func(state any, c *call) { fn(state.(A), Call[R]{c}, c.body.(Q)) },
	}
}

// Serve routes requests of type Q to fn on the caller's goroutine, beside the
// mailbox. There it may read snapshots, do heavy work and Ask its actor.
func Serve[Q messages.Request[R], R any](fn func(context.Context, *Ref, Origin, Q) (R, error)) Route {
	return Route{
		Type:   reflect.TypeFor[Q](),
		Decode: decode[Q],
		serve: func(ctx context.Context, ref *Ref, from Origin, msg messages.Message) (any, error) {
			return fn(ctx, ref, from, msg.(Q))
		},
	}
}

// On routes notices of type N, which have no reply, through the mailbox to fn.
func On[A, N any](fn func(A, N)) Route {
	return Route{
		Type:   reflect.TypeFor[N](),
		notice: func(state, msg any) { fn(state.(A), msg.(N)) },
	}
}

func decode[Q messages.Message](data []byte) (messages.Message, error) {
	var request Q
	if err := json.Unmarshal(data, &request); err != nil {
		return nil, messages.Errorf(messages.InvalidInput, "the %s request is malformed: %v", messages.Name(request), err)
	}
	return request, nil
}
