package crewlatch

import (
	"cmp"
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/representative"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// MeshPeers lists the agents that the hub knows.
func (s *Session) MeshPeers(ctx context.Context, req messages.ListPeers) (messages.PeerList, error) {
	return call[messages.PeerList](ctx, s, "mesh_peers", req)
}

// MeshSummary says what the agent is working on.
func (s *Session) MeshSummary(ctx context.Context, req messages.SetSummary) (messages.SummarySet, error) {
	return call[messages.SummarySet](ctx, s, "mesh_summary", req)
}

// MeshSend sends a message. It is on disk when the call returns.
func (s *Session) MeshSend(ctx context.Context, req messages.Send) (messages.Sent, error) {
	return call[messages.Sent](ctx, s, "mesh_send", req)
}

// MeshInbox acknowledges the mail up to req.AckThrough and reads the oldest that is left.
func (s *Session) MeshInbox(ctx context.Context, req messages.ReadInbox) (messages.Inbox, error) {
	return call[messages.Inbox](ctx, s, "mesh_inbox", req)
}

// MeshLock queries, acquires or releases the lock on a path.
func (s *Session) MeshLock(ctx context.Context, req messages.Lock) (messages.LockState, error) {
	return call[messages.LockState](ctx, s, "mesh_lock", req)
}

// MeshState gets, sets, deletes or lists shared values.
func (s *Session) MeshState(ctx context.Context, req messages.State) (messages.StateResult, error) {
	return call[messages.StateResult](ctx, s, "mesh_state", req)
}

// MeshEvents lists who joined, left, sent and locked.
func (s *Session) MeshEvents(ctx context.Context, req messages.ListEvents) (messages.EventList, error) {
	return call[messages.EventList](ctx, s, "mesh_events", req)
}

// MeshStatus describes the hub and the send breaker. It also answers when the hub is down.
func (s *Session) MeshStatus(ctx context.Context) (messages.MeshStatus, error) {
	return call[messages.MeshStatus](ctx, s, "mesh_status", struct{}{})
}

// Locks lists all locks. It is for people, and is no tool.
func (s *Session) Locks(ctx context.Context) (messages.LockList, error) {
	return actors.AskHub(ctx, s.inner, messages.ListLocks{})
}

// BreakLock frees the lock on an absolute path, whoever holds it, and returns it. It is for people, and is no tool.
func (s *Session) BreakLock(ctx context.Context, path string) (messages.LockRecord, error) {
	canonical, err := tools.LockPath(path)
	if err != nil {
		return messages.LockRecord{}, err
	}
	return actors.AskHub(ctx, s.inner, messages.BreakLock{LockPath: canonical})
}

// RemovePeer makes the hub forget the name of an agent that is offline, with its unread mail. It is for people, and is no tool.
func (s *Session) RemovePeer(ctx context.Context, name string) (messages.PeerRemoved, error) {
	return actors.AskHub(ctx, s.inner, messages.RemovePeer{Name: name})
}

// BindRepresentative ties a representative to its coordinator. It is for the
// operator, and is no tool. Here and below an empty name is messages.DefaultRepresentative.
func (s *Session) BindRepresentative(ctx context.Context, req messages.BindRepresentative) (messages.RepresentativeBound, error) {
	req.Name = cmp.Or(req.Name, messages.DefaultRepresentative)
	return actors.AskHub(ctx, s.inner, req)
}

// UnbindRepresentative revokes a binding.
func (s *Session) UnbindRepresentative(ctx context.Context, name string) (messages.RepresentativeBound, error) {
	return actors.AskHub(ctx, s.inner, messages.UnbindRepresentative{Name: cmp.Or(name, messages.DefaultRepresentative)})
}

// ResetRepresentativeCheckpoint makes every reply that the hub still has undelivered again.
func (s *Session) ResetRepresentativeCheckpoint(ctx context.Context, name string) (messages.CheckpointReset, error) {
	return actors.AskHub(ctx, s.inner, messages.ResetCheckpoint{Name: cmp.Or(name, messages.DefaultRepresentative)})
}

// Representative is a session that can talk to one coordinator and do nothing
// else. It is safe for concurrent use. A call that fails returns a *messages.Error.
type Representative struct{ session *Session }

// NewRepresentative opens a representative and pins its binding. If there is
// none, or the hub cannot be reached, it pins the first that it gets to see.
func (sys *System) NewRepresentative(ctx context.Context, name string) (*Representative, error) {
	// It has no project, so no project's settings bear on it.
	opts := SessionOptions{
		Agent: cmp.Or(name, messages.DefaultRepresentative), AgentType: messages.DefaultRepresentative,
		Beside: true, Dir: "/", Toolsets: []string{}, restricted: true,
	}
	for _, tool := range tools.RepresentativeTools {
		opts.Tools = append(opts.Tools, Tool{tool})
	}
	s, err := sys.NewSession(opts)
	if err != nil {
		return nil, err
	}
	r := &Representative{s}
	r.Status(ctx)
	return r, nil
}

// Status always answers, takes no lease and writes nothing.
func (r *Representative) Status(ctx context.Context) messages.RepresentativeStatus {
	return representative.Of(r.session.inner).Status(ctx)
}

// Send sends to the coordinator. After messages.RelayAmbiguous, send the same again with the returned request id.
func (r *Representative) Send(ctx context.Context, req messages.RepresentativeSend) (messages.Relayed, error) {
	return call[messages.Relayed](ctx, r.session, "representative_send", req)
}

// Read returns the oldest replies that have not been delivered.
func (r *Representative) Read(ctx context.Context, req messages.RepresentativeRead) (messages.ReplyPage, error) {
	return call[messages.ReplyPage](ctx, r.session, "representative_read", req)
}

// Deliver moves the checkpoint to a reply that Read has returned.
func (r *Representative) Deliver(ctx context.Context, req messages.RepresentativeDeliver) (messages.RepliesDelivered, error) {
	return call[messages.RepliesDelivered](ctx, r.session, "representative_deliver", req)
}

// Ack tells the coordinator that a direct reply has arrived.
func (r *Representative) Ack(ctx context.Context, req messages.RepresentativeAck) (messages.ReplyAcked, error) {
	return call[messages.ReplyAcked](ctx, r.session, "representative_ack", req)
}

// Listen passes each undelivered direct reply to fn once, without its text, until
// ctx ends, fn fails or the binding can no longer be used. It takes no lease.
func (r *Representative) Listen(ctx context.Context, fn func(messages.Reply) error) error {
	return representative.Of(r.session.inner).Listen(ctx, fn)
}

// ServeMCP serves the five tools, as Session.ServeMCP does.
func (r *Representative) ServeMCP(ctx context.Context, transport mcp.Transport) error {
	return r.session.ServeMCP(ctx, transport)
}

// Close gives up the lease. It may be called more than once.
func (r *Representative) Close() { r.session.Close() }
