package crewlatch

import (
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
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
