package hub

import (
	"context"
	"crypto/rand"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub/audit"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// loggedReadShare lets a tenant that has reached its quota go on retrieving for a while, although each retrieval is stored.
const loggedReadShare = 1.1

// writeAudited has the write's event committed with its effect, and then put into the chain.
// If that second step fails or the hub dies before it, the audit actor makes it up when it next starts.
func (h *Hub) writeAudited(ctx context.Context, from actors.Origin, request messages.Message) (any, error) {
	var seal audit.Append
	from.Receipt.Audited = func(reply any) persistence.Op {
		seal = audit.Describe(from.Caller, request, reply)
		seal.Pending = rand.Text()
		return persistence.PendingAudits.In(seal.Tenant).Str(seal.Pending).Put(messages.PendingAudit{ID: seal.Pending, AuditEvent: seal.Event})
	}
	reply, err := h.route(ctx, from, request)
	if err == nil && seal.Pending != "" {
		if _, err := h.route(context.WithoutCancel(ctx), actors.Origin{}, seal); err != nil {
			h.opts.Log.Warn("an audit event is stored, and waits for its place in the chain", "error", err)
		}
	}
	return reply, err
}

// readAudited gives out no record before the retrieval is in the chain. Only on its own machine does a full disk spare that.
func (h *Hub) readAudited(ctx context.Context, from actors.Origin, request messages.Message) (any, error) {
	full := h.room(ctx, from, loggedReadShare)
	if full != nil && from.Key != "" {
		return nil, full
	}
	reply, err := h.route(ctx, from, request)
	if err == nil && full == nil {
		_, err = h.route(ctx, actors.Origin{}, audit.Describe(from.Caller, request, reply))
	}
	return reply, err
}

// Redeem turns an invitation into a key.
func (h *Hub) Redeem(ctx context.Context, request messages.Redeem) (any, error) {
	if err := request.Validate(); err != nil {
		return nil, err
	}
	reply, err := h.writeAudited(ctx, actors.Origin{Receipt: &actors.Receipt{}}, request)
	return h.confirmed(ctx, reply, err)
}
