package hub

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// authorize checks what a caller with a key says of itself, and that its role allows the request.
func (h *Hub) authorize(by *messages.Caller, request messages.Message) error {
	if !by.Role.Allows(request) {
		if !messages.RoleAgent.Allows(request) {
			return messages.Errorf(messages.Denied, "%s is for the hub's operator, on the hub's own machine", messages.Name(request))
		}
		return messages.Errorf(messages.Denied, "this key has the role %s, which cannot use %s", by.Role, messages.Name(request))
	}
	if _, own := request.(messages.RevokeOwnKey); own {
		by.Agent, by.Session = "", ""
		return nil
	}
	if err := messages.CheckProject(by.Project); err != nil {
		return err
	}
	by.Session = messages.Clip(by.Session, 128)
	// A gate's watch tells its session and records that session's lap. With none it would reach every session, and any run that is between laps.
	_, watches := request.(messages.CheckGate)
	return h.store.View(func(snap persistence.Snapshot) error {
		session, joined, err := persistence.Sessions.In(by.Tenant).Str(by.Session).Get(snap)
		switch {
		case err != nil:
			return err
		case joined && session.Key != by.Key:
			return messages.Errorf(messages.Denied, "the session belongs to another key")
		case joined:
			by.Agent = session.Agent
			return nil
		case request.RequestKind().Writes() || watches:
			if err := h.store.Room(); err != nil {
				return err // It is why the session could not join.
			}
			return messages.Errorf(messages.HubUnreachable, "the hub does not know the session, which has to join again")
		}
		peer, known, err := persistence.Peers.In(by.Tenant).Str(messages.Clip(by.Agent, 512)).Get(snap)
		if known && peer.Owner != by.Key {
			return messages.Errorf(messages.Denied, "the name %s does not belong to this key", by.Agent)
		}
		if !known {
			by.Agent = "" // Another key may take the name while the request waits.
		}
		return err
	})
}

// longestWait is how long a key's request may be held, whatever its envelope says.
func longestWait(request messages.Message) time.Duration {
	if waiter, ok := request.(messages.Waiter); ok {
		return min(waiter.MaxWait(), max(messages.MaxMeshWait, messages.MaxBlockingWait))
	}
	return 0
}

// room fails if the disk is full, or a key's tenant stores more than share times its quota.
func (h *Hub) room(ctx context.Context, from actors.Origin, share float64) error {
	err := h.store.Room()
	if err == nil && from.Key != "" {
		_, err = h.route(ctx, actors.Origin{Caller: from.Caller}, messages.CheckQuota{Share: share})
	}
	return err
}
