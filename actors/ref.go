package actors

import (
	"context"
	"reflect"
	"runtime/debug"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/crewlatch/crewlatch/messages"
)

// Ref is the address of an actor. It stays valid across restarts, and is safe for concurrent use.
type Ref struct {
	spec       Spec
	supervisor *Supervisor
	pid        *actor.PID
	// admitted counts unanswered calls.
	admitted admission
	// serving counts the requests that are in a Serve route.
	serving admission
	// rebuilds counts the incarnations after the first.
	rebuilds atomic.Int64
	// spent is set by the supervisor when the actor has spent its restart budget.
	spent atomic.Pointer[messages.Error]
	// done is closed when the actor and its work have ended; endErr is set before.
	done   chan struct{}
	endErr error
}

// Ask sends a request and waits for its reply. It stops waiting when ctx ends,
// except for a write with a receipt, whose outcome must be known.
func Ask[R any](ctx context.Context, ref *Ref, from Origin, request messages.Request[R]) (R, error) {
	reply, err := ref.Ask(ctx, from, request)
	if err != nil {
		var none R
		return none, err
	}
	return messages.As[R](reply)
}

// Ask is the untyped form of the function Ask.
func (r *Ref) Ask(ctx context.Context, from Origin, request messages.Message) (reply any, err error) {
	route := r.route(request)
	if route == nil {
		return nil, messages.Errorf(messages.Internal, "%s does not take %T", r.spec.Name, request)
	}
	if route.serve != nil {
		if !r.serving.enter(from.Caller, r.spec.MaxCalls) {
			return nil, r.overloaded()
		}
		defer r.serving.leave(from.Caller)
		defer func() {
			if p := recover(); p != nil {
				reply, err = nil, r.panicked(p)
			}
		}()
		return route.serve(ctx, r, from, request)
	}
	if !r.admitted.enter(from.Caller, r.spec.MaxCalls) {
		return nil, r.overloaded()
	}
	c := &call{Origin: from, ctx: ctx, body: request, route: route, result: make(chan result, 1)}
	r.send(c)
	gone := ctx.Done()
	if from.Receipt != nil {
		gone = nil
	}
	select {
	case res := <-c.result:
		return res.value, res.err
	case <-gone:
		return nil, messages.AsError(ctx.Err())
	case <-r.done:
	}
	select {
	case res := <-c.result:
		return res.value, res.err
	default:
		r.admitted.leave(from.Caller)
		return nil, r.endErr
	}
}

func (r *Ref) overloaded() error {
	return messages.Errorf(messages.Overloaded, "%s has %d requests waiting; try again shortly", r.spec.Name, r.spec.MaxCalls)
}

// Tell sends a notice. One that the actor has no On route for is dropped.
func (r *Ref) Tell(notice any) {
	if route := r.route(notice); route != nil && route.notice != nil {
		r.send(&noticeMessage{route: route, notice: notice})
	}
}

// Stop lets the actor work through its mailbox and commits, fails what is still
// unanswered, and returns when the actor and its work have ended.
func (r *Ref) Stop() {
	r.send(stop{})
	<-r.done
}

// Done is closed when the actor has ended.
func (r *Ref) Done() <-chan struct{} { return r.done }

// Routes returns what the actor takes.
func (r *Ref) Routes() []Route { return r.spec.Routes }

func (r *Ref) route(msg any) *Route {
	t := reflect.TypeOf(msg)
	for i := range r.spec.Routes {
		if r.spec.Routes[i].Type == t {
			return &r.spec.Routes[i]
		}
	}
	return nil
}

func (r *Ref) send(msg any) { r.supervisor.system.Root.Send(r.pid, msg) }

// panicked logs a recovered panic with its stack and returns what the caller is told.
func (r *Ref) panicked(p any) error {
	r.supervisor.log.Error("panic", "actor", r.spec.Name, "panic", p, "stack", string(debug.Stack()))
	return messages.Errorf(messages.Internal, "%s failed on this request (%v); the log has the details", r.spec.Name, p)
}
