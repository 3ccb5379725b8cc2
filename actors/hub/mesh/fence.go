package mesh

import (
	"cmp"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// pinned returns an agent's binding, if it is the one that the process started with and can be trusted.
func (t *tenantMesh) pinned(agent string, fence messages.Fence) (*binding, *messages.Error) {
	switch b := t.bindings[agent]; {
	case b == nil && fence.Fingerprint == "":
		return nil, errNotBound(agent)
	case b == nil:
		return nil, messages.Errorf(messages.BindingMismatch, "the binding that this process started with was revoked, or this is another hub; the operator binds again and restarts the process")
	case b.fingerprint != fence.Fingerprint:
		return nil, messages.Errorf(messages.BindingMismatch, "%s has been bound anew since this process started; restart the process to use the new binding", agent)
	case b.damage != "":
		return nil, messages.Errorf(messages.CheckpointInvalid,
			"the stored checkpoint %s; the operator runs `crewlatch representative reset-checkpoint`, after which some replies may come twice", b.damage)
	default:
		return b, nil
	}
}

// served reports whether a binding's owner lives and is not silent.
func (t *tenantMesh) served(b *binding) bool {
	return b != nil && t.sessions[b.OwnerSession] && time.Since(b.heard) < b.TakeoverAfter
}

func (t *tenantMesh) ownership(b *binding, session string) messages.Ownership {
	if !t.served(b) {
		return messages.Ownership{State: messages.Unowned}
	}
	o := messages.Ownership{State: messages.OwnedByOther, Owner: b.Owner, Since: b.OwnedSince, Epoch: b.Epoch}
	if b.OwnerSession == session {
		o.State = messages.OwnedByThis
	}
	return o
}

func (t *tenantMesh) errNotOwner(b *binding) *messages.Error {
	err := messages.Errorf(messages.OwnershipRequired, "%s owns this binding; it passes on when that process ends, or after %s of its silence", b.Owner, b.TakeoverAfter)
	if !t.served(b) {
		err = messages.Errorf(messages.OwnershipRequired, "%s took this binding over meanwhile and has gone; nothing was done, and the next call takes it back", b.Owner)
	}
	err.Retryable = true
	return err.With(struct {
		Owner string `json:"owner"`
	}{b.Owner})
}

// owned returns the caller's binding if the caller holds its lease. Otherwise it fails the call and returns nil.
func owned[R any](t *tenantMesh, call actors.Call[R], fence messages.Fence) *binding {
	b, err := t.pinned(call.Agent, fence)
	if err == nil && (b.OwnerSession != call.Session || b.Epoch != fence.Epoch) {
		err = t.errNotOwner(b)
	}
	if err != nil {
		call.FailSettled(err)
		return nil
	}
	b.heard = time.Now()
	return b
}

func (t *tenantMesh) claimBinding(call actors.Call[messages.BindingLease], req messages.ClaimBinding) {
	b, err := t.pinned(call.Agent, req.Fence)
	switch {
	case err != nil:
		call.FailSettled(err)
	case !t.sessions[call.Session]:
		call.Fail(actors.ErrNotJoined)
	case b.OwnerSession == call.Session || !t.served(b):
		if b.heard = time.Now(); b.OwnerSession != call.Session {
			b.Epoch, b.OwnerSession, b.Owner, b.OwnedSince = b.Epoch+1, call.Session, req.Owner, messages.Stamp(b.heard)
		}
		// Three heartbeats, and half the time between two, fit into the silence that is allowed.
		call.Commit(messages.BindingLease{Epoch: b.Epoch, Heartbeat: b.TakeoverAfter * 2 / 7}, []persistence.Op{t.storeBinding(b)}, nil)
	case call.MayWait():
		park(t.box(b.Name), call, func() { t.claimBinding(call, req) })
	default:
		call.FailSettled(t.errNotOwner(b))
	}
}

func (t *tenantMesh) renewBinding(call actors.Call[messages.Done], req messages.RenewBinding) {
	if owned(t, call, req.Fence) != nil {
		call.Reply(messages.Done{})
	}
}

func (t *tenantMesh) describeRepresentative(call actors.Call[messages.RepresentativeStatus], req messages.DescribeRepresentative) {
	b := t.bindings[call.Agent]
	status := messages.RepresentativeStatus{Connected: true, Ownership: t.ownership(b, call.Session)}
	if b != nil {
		// A process that has pinned nothing yet pins what it is told here.
		req.Fingerprint = cmp.Or(req.Fingerprint, b.fingerprint)
		status.Coordinator, status.BindingFingerprint = b.Coordinator, b.fingerprint
		for _, row := range b.ledger {
			if !row.Settled {
				status.UnresolvedRequests = append(status.UnresolvedRequests, row.RequestID)
			}
		}
	}
	if _, status.Problem = t.pinned(call.Agent, req.Fence); status.Problem == nil && status.Ownership.State == messages.OwnedByOther {
		status.Problem = t.errNotOwner(b)
	}
	call.ReplySettled(status)
}
