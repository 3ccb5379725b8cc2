// Package hub starts the hub's actors and routes each request to the one that takes it.
package hub

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub/audit"
	"github.com/crewlatch/crewlatch/actors/hub/presence"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// Options configure Open.
type Options struct {
	// Dir holds the store. Empty keeps it in memory.
	Dir     string
	System  *actor.ActorSystem
	Log     *slog.Logger
	Version string
	// Stop is called when a client asks the hub to stop. Nil denies that.
	Stop func()
	// OnDemand is as in messages.HubInfo.
	OnDemand bool
	// Team is nil unless the hub will be reached with keys.
	Team *TeamOptions
	// Term is set on a cluster's leader, and takes the place of Dir. The hub is of no use once it has ended.
	Term *Term
}

// TeamOptions are what the TCP side of a hub gives it.
type TeamOptions struct {
	// Grace is messages.DefaultGrace unless set.
	Grace time.Duration
	// Revoked is told of each revocation before it is answered. It must not block.
	Revoked func(keyID string)
	// Meter may be nil.
	Meter Meter
}

// Meter is told what a hub does. No method may block.
type Meter interface {
	// Answered is a request of the link. waited says that it asked to be held.
	Answered(operation string, code messages.Code, took time.Duration, waited bool)
	// Committed is a transaction.
	Committed(commits int, took time.Duration)
}

// Hub is a running hub. It is safe for concurrent use.
type Hub struct {
	opts       Options
	started    time.Time
	store      *persistence.Store
	supervisor *actors.Supervisor
	presence   *actors.Ref
	// takers has the actor for each type of request, and listeners those for each type of notice.
	takers     map[reflect.Type]*actors.Ref
	listeners  map[reflect.Type][]*actors.Ref
	operations map[string]actors.Route
	writes     writesInFlight
	// restricted maps the sessionKey of each restricted session to its open stream's *messages.Join.
	restricted sync.Map
	team       atomic.Pointer[messages.TeamInfo]
	close      func() error
}

type sessionKey struct{ tenant, key, session string }

func sessionKeyOf(c messages.Caller) sessionKey { return sessionKey{c.Tenant, c.Key, c.Session} }

// Open opens the store and starts the actors.
func Open(opts Options) (*Hub, error) {
	var store *persistence.Store
	closing := messages.ErrHubStopped
	if opts.Term != nil {
		store, closing = opts.Term.Store(), messages.ErrLeaderChanged
	} else {
		var err error
		if store, err = persistence.Open(opts.Dir, opts.Log); err != nil {
			return nil, err
		}
	}
	h := &Hub{
		opts: opts, started: time.Now(), store: store,
		supervisor: actors.NewSupervisor(opts.System, "hub", opts.Log, closing),
		takers:     map[reflect.Type]*actors.Ref{}, listeners: map[reflect.Type][]*actors.Ref{}, operations: map[string]actors.Route{},
	}
	h.close = sync.OnceValue(func() error {
		h.supervisor.Stop()
		return store.Close()
	})
	env := actors.Env{Store: store, Version: opts.Version, Team: h.team.Load, Grace: messages.DefaultGrace, Announce: h.announce, Ask: h.route, Clustered: opts.Term != nil}
	if opts.Team != nil {
		env.Grace = cmp.Or(opts.Team.Grace, env.Grace)
		store.Observe(func(written persistence.Written) {
			if h.announce(written); opts.Team.Meter != nil {
				opts.Team.Meter.Committed(written.Commits, written.Took)
			}
		})
	}
	h.supervisor.StartStore(store)
	var refs []*actors.Ref
	for _, child := range slices.Concat([]func(actors.Env) actors.Spec{h.spec}, children) {
		ref, err := h.supervisor.Spawn(child(env))
		if err != nil {
			_ = h.close()
			return nil, err
		}
		h.register(ref)
		refs = append(refs, ref)
	}
	h.presence = refs[len(refs)-1]
	for _, ref := range refs {
		ref.Begin()
	}
	return h, nil
}

// register makes each request that is not local an operation of the link.
func (h *Hub) register(ref *actors.Ref) {
	for _, route := range ref.Routes() {
		if route.Decode == nil {
			h.listeners[route.Type] = append(h.listeners[route.Type], ref)
			continue
		}
		h.takers[route.Type] = ref
		if reflect.Zero(route.Type).Interface().(messages.Message).RequestKind() != messages.KindLocal {
			h.operations[route.Type.Name()] = route
		}
	}
}

// Operations returns the names of the link's operations, sorted.
func (h *Hub) Operations() []string { return slices.Sorted(maps.Keys(h.operations)) }

// Advertise has the hub say how it is reached over TCP.
func (h *Hub) Advertise(team messages.TeamInfo) { h.team.Store(&team) }

// Decode reads the request of a named operation.
func (h *Hub) Decode(operation string, data []byte) (messages.Message, error) {
	route, ok := h.operations[operation]
	if !ok {
		return nil, messages.Errorf(messages.HubOutdated, "the hub (version %s) does not know %q. If this session is of an older release, restart its host. "+
			"If the hub is, upgrade it, or run `crewlatch hub stop` so that a newer one starts",
			h.opts.Version, messages.Clip(operation, 80))
	}
	return route.Decode(data)
}

// Ask answers a request that came over the link.
func (h *Hub) Ask(ctx context.Context, envelope messages.Envelope, request messages.Message) (any, error) {
	if h.opts.Team == nil || h.opts.Team.Meter == nil {
		return h.ask(ctx, envelope, request)
	}
	began := time.Now()
	reply, err := h.ask(ctx, envelope, request)
	h.opts.Team.Meter.Answered(messages.Name(request), messages.CodeOf(err), time.Since(began), envelope.Wait > 0)
	return reply, err
}

// ask confirms each answer that has committed nothing: reads, refusals, and replies from a receipt.
func (h *Hub) ask(ctx context.Context, envelope messages.Envelope, request messages.Message) (any, error) {
	var receipt *actors.Receipt
	if request.RequestKind().Writes() {
		receipt = &actors.Receipt{Essential: request.RequestKind() == messages.KindRelease}
	}
	reply, err := h.answer(ctx, envelope, request, receipt)
	if err == nil && receipt != nil && receipt.Committed {
		return reply, nil
	}
	return h.confirmed(ctx, reply, err)
}

func (h *Hub) answer(ctx context.Context, envelope messages.Envelope, request messages.Message, receipt *actors.Receipt) (any, error) {
	if envelope.Caller.Key == "" && h.opts.Term != nil && needsKey(request) {
		return nil, errKeyless
	}
	if envelope.Caller.Key != "" {
		if err := h.authorize(&envelope.Caller, request); err != nil {
			return nil, err
		}
		envelope.Wait = min(envelope.Wait, longestWait(request))
	}
	if _, restricted := h.restricted.Load(sessionKeyOf(envelope.Caller)); restricted && !messages.OpenToRestricted(request) {
		return nil, messages.Errorf(messages.InvalidInput, "a representative's session cannot use %s", messages.Name(request))
	}
	if err := messages.Validate(request); err != nil {
		return nil, err
	}
	from := actors.Origin{Caller: envelope.Caller, Receipt: receipt}
	if envelope.Wait > 0 {
		from.WaitUntil = time.Now().Add(envelope.Wait)
	}
	if request.RequestKind().Writes() {
		return h.writeOnce(ctx, from, envelope, request)
	}
	if audit.Covers(request) {
		return h.readAudited(ctx, from, request)
	}
	return h.route(ctx, from, request)
}

// AskOwn puts a request of the hub's own process to its actors, with none of the link's checks.
func AskOwn[R any](ctx context.Context, h *Hub, by messages.Caller, request messages.Request[R]) (reply R, err error) {
	if err := messages.Validate(request); err != nil {
		return reply, err
	}
	answer, err := h.route(ctx, actors.Origin{Caller: by}, request)
	if answer, err = h.confirmed(ctx, answer, err); err != nil {
		return reply, err
	}
	return messages.As[R](answer)
}

func (h *Hub) route(ctx context.Context, from actors.Origin, request messages.Message) (any, error) {
	ref := h.takers[reflect.TypeOf(request)]
	if ref == nil {
		return nil, messages.Errorf(messages.Internal, "no actor of the hub takes %T", request)
	}
	return ref.Ask(ctx, from, request)
}

func (h *Hub) announce(notice any) {
	if revoked, ok := notice.(messages.KeyRevoked); ok && h.opts.Team != nil {
		h.opts.Team.Revoked(revoked.ID)
	}
	for _, ref := range h.listeners[reflect.TypeOf(notice)] {
		ref.Tell(notice)
	}
}

// Watch joins a session and delivers its events until ctx ends or the stream is cut.
func (h *Hub) Watch(ctx context.Context, join messages.Join, deliver func(messages.Event)) error {
	if err := join.Validate(); err != nil {
		return err
	}
	if join.Caller.Key == "" && h.opts.Term != nil {
		return errKeyless
	}
	switch join.Caller.Role {
	case messages.RoleMetrics:
		return messages.Errorf(messages.Denied, "a metrics key cannot open a session")
	case messages.RoleRepresentative:
		if !join.Restricted {
			return messages.Errorf(messages.Denied, "this machine's key is a representative's, which is only for `crewlatch representative serve` and `listen`")
		}
	default:
	}
	if join.Restricted {
		join.Beside = true
		key := sessionKeyOf(join.Caller)
		h.restricted.Store(key, &join)
		defer h.restricted.CompareAndDelete(key, &join)
	}
	outer := ctx
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	ended := presence.Watch(ctx, h.presence, join, func(event messages.Event) {
		if welcome, ok := event.Body.(messages.Welcome); ok {
			from := actors.Origin{Caller: join.Caller}
			from.Agent = welcome.Agent
			// The count is a hint, which no session is refused for the lack of.
			unread, _ := h.route(ctx, from, messages.CountUnread{})
			welcome.Unread, _ = unread.(messages.UnreadMail)
			if from.Key != "" {
				var err error
				if welcome.Lost, err = AskOwn(ctx, h, from.Caller, messages.ListLostLocks{}); err != nil {
					cut() // A session must not go on in the belief that it holds them. It joins again.
					return
				}
			}
			event.Body = welcome
		}
		deliver(event)
	})
	if messages.CodeOf(ended) == messages.Cancelled && outer.Err() == nil {
		// The hub has ended it, as when the network delivers an earlier attempt late. The session joins again, and its calls must wait for that.
		ended = messages.Errorf(messages.HubUnreachable, "%s", messages.AsError(ended).Message)
	}
	_, err := h.confirmed(outer, nil, ended)
	return err
}

// Failed delivers the failure of an actor that has spent its restart budget. The hub should then be closed.
func (h *Hub) Failed() <-chan error { return h.supervisor.Failed() }

// Close answers what is in flight, stops the actors and closes the store.
func (h *Hub) Close() error { return h.close() }
