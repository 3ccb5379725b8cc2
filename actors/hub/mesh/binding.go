package mesh

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	// hubOrigin names a hub that is reached on its own machine. Its socket's path would not do: a fingerprint holds none.
	hubOrigin = "local"
	// deletionsPerCommit keeps the deletion of a whole mailbox within the size of commits.
	deletionsPerCommit = 2000
)

// binding is a representative. Its replies are the mail in the mailbox of its name.
type binding struct {
	messages.RepresentativeRecord
	fingerprint string
	checkpoint  messages.CheckpointRecord
	// damage says why the checkpoint cannot be trusted, or is empty.
	damage string
	// ledger is in order of entry id.
	ledger []messages.RelayRecord
	// heard is when the owner last showed life.
	heard time.Time
}

func digest(parts ...any) string { return fmt.Sprintf("%x", sha256.Sum256(messages.MustJSON(parts))) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (t *tenantMesh) describe(r messages.RepresentativeRecord, outcome string) messages.RepresentativeBound {
	d := messages.RepresentativeBound{
		Outcome: outcome, HubOrigin: cmp.Or(r.Origin, hubOrigin), TrustIdentity: digest("identity", t.secret, t.tenant), Project: digest(r.Project),
		Representative: r.Name, Coordinator: r.Coordinator, BoundAt: r.BoundAt, Generation: r.Generation,
	}
	d.BindingFingerprint = digest(d.HubOrigin, d.TrustIdentity, d.Project, d.Representative, d.Coordinator, d.BoundAt)
	return d
}

// loadBindings follows loadMail.
func (t *tenantMesh) loadBindings(snap persistence.Snapshot) error {
	for name, b := range t.bindings {
		b.fingerprint, b.heard = t.describe(b.RepresentativeRecord, "").BindingFingerprint, time.Now()
		t.lastBound = later(t.lastBound, b.BoundAt)
		data, _, err := persistence.ReplyCheckpoints.In(t.tenant).Str(name).Get(snap)
		switch {
		case err != nil || json.Unmarshal(data, &b.checkpoint) != nil:
			b.damage = "is missing or cannot be decoded"
		case b.checkpoint.Fingerprint != b.fingerprint:
			b.damage = "belongs to another binding"
		case b.checkpoint.Delivered > b.ReadDirect:
			b.damage = "lies past what was read"
		}
		var kept []mailEntry
		err = errors.Join(
			persistence.KeptMail.In(t.tenant).Str(name).Scan(snap, persistence.Range[messages.MailRecord]{}, func(record messages.MailRecord) bool {
				s := slotOf(record)
				s.kept = true
				kept = append(kept, s)
				return true
			}),
			persistence.Relays.In(t.tenant).Str(name).Scan(snap, persistence.Range[messages.RelayRecord]{}, func(row messages.RelayRecord) bool {
				b.ledger = append(b.ledger, row)
				return true
			}),
		)
		if persistence.AsUnreadable(err) != nil { // Without its row, a request could be sent twice.
			b.damage = "is of no use while the record of one of its requests cannot be read"
		} else if err != nil {
			return err
		}
		t.box(name).merge(kept)
	}
	return nil
}

// enrol makes a representative a known peer, in its coordinator's project. anew frees its name for any key.
func (t *tenantMesh) enrol(b *binding, anew bool) {
	peer := messages.PeerRecord{
		Agent: b.Name, AgentType: messages.DefaultRepresentative, Project: b.Project, ProjectPath: b.ProjectPath,
		Summary: "speaks for a person to " + b.Coordinator, LastSeen: b.BoundAt,
	}
	if !anew {
		peer.Owner = t.peers[b.Name].Owner
	}
	t.peers[b.Name] = peer
	t.env.Announce(messages.PeerEnrolled{Tenant: t.tenant, Peer: peer, Anew: anew})
}

func (t *tenantMesh) enrolAll() {
	for _, b := range t.bindings {
		t.enrol(b, false)
	}
}

func (t *tenantMesh) storeBinding(b *binding) persistence.Op {
	return persistence.Representatives.In(t.tenant).Str(b.Name).Put(b.RepresentativeRecord)
}

func (t *tenantMesh) storeCheckpoint(b *binding) persistence.Op {
	b.checkpoint.Fingerprint = b.fingerprint
	return persistence.ReplyCheckpoints.In(t.tenant).Str(b.Name).Put(messages.MustJSON(b.checkpoint))
}

func errNotBound(name string) *messages.Error {
	return messages.Errorf(messages.NotBound, "%s is not bound; the operator runs `crewlatch representative bind --coordinator NAME`", messages.Clip(name, 80))
}

// checkOrdinary keeps the mesh's own tools away from a representative's name and mailbox.
func (t *tenantMesh) checkOrdinary(agent string) error {
	if t.bindings[agent] == nil {
		return nil
	}
	return messages.Errorf(messages.Denied, "%s is a representative, whose mail passes only through `crewlatch representative serve`; act under another name", agent)
}

// checkBinder leaves a binding to the key of its coordinator.
func (t *tenantMesh) checkBinder(key, name string) error {
	if b := t.bindings[name]; b != nil {
		return t.checkOwner(key, b.Coordinator)
	}
	if t.peers[name].AgentType == messages.DefaultRepresentative {
		return nil // It has started before it was bound.
	}
	return t.checkOwner(key, name)
}

func (t *tenantMesh) checkSelection(req messages.BindRepresentative) error {
	switch {
	case t.bindings[req.Coordinator] != nil:
		return messages.Errorf(messages.InvalidInput, "%s is a representative and cannot coordinate", req.Coordinator)
	case t.bindings[req.Name] == nil && t.holders[req.Name] != "":
		return messages.Errorf(messages.InvalidInput, "%s is the name of an agent that is online; choose another with --name", req.Name)
	}
	for _, other := range t.bindings {
		if other.Coordinator == req.Name {
			return messages.Errorf(messages.InvalidInput, "%s is the coordinator of %s; choose another name with --name", req.Name, other.Name)
		}
	}
	return t.checkPeer(req.Coordinator)
}

func (t *tenantMesh) bind(call actors.Call[messages.RepresentativeBound], req messages.BindRepresentative) {
	withSecret(t.mesh, call, func() {
		if err := cmp.Or(t.checkBinder(call.Key, req.Name), t.checkOwner(call.Key, req.Coordinator), t.checkSelection(req)); err != nil {
			call.FailSettled(err)
			return
		}
		old, coordinator := t.bindings[req.Name], t.peers[req.Coordinator]
		same := old != nil && old.Coordinator == req.Coordinator && old.Project == coordinator.Project
		switch {
		case old == nil || req.Rebind:
			t.startGeneration(call, req, same)
		case same && cmp.Or(req.TakeoverAfter, old.TakeoverAfter) == old.TakeoverAfter:
			call.ReplySettled(t.describe(old.RepresentativeRecord, messages.BindingUnchanged))
		default:
			call.FailSettled(messages.Errorf(messages.BindingConflict, "%s is bound to %s in %s, with a takeover after %s; pass --rebind to replace that",
				old.Name, old.Coordinator, old.ProjectPath, old.TakeoverAfter))
		}
	})
}

// startGeneration replaces any binding of the name. With carry, its ledger, checkpoint and replies go on.
func (t *tenantMesh) startGeneration(call actors.Call[messages.RepresentativeBound], req messages.BindRepresentative, carry bool) {
	b, outcome := &binding{}, messages.BindingBound
	t.lastBound = later(messages.Stamp(time.Now()), t.lastBound.Add(time.Millisecond))
	var ops []persistence.Op
	if old := t.bindings[req.Name]; old != nil {
		if carry {
			b = old
		} else {
			ops = t.discard(old)
		}
		outcome, b.Generation, b.Epoch, b.TakeoverAfter = messages.BindingRebound, old.Generation, old.Epoch, old.TakeoverAfter
	}
	coordinator := t.peers[req.Coordinator]
	b.Name, b.Coordinator, b.Project, b.ProjectPath = req.Name, req.Coordinator, coordinator.Project, coordinator.ProjectPath
	b.BoundAt, b.Generation, b.OwnerSession = t.lastBound, b.Generation+1, ""
	b.TakeoverAfter = cmp.Or(req.TakeoverAfter, b.TakeoverAfter, messages.DefaultTakeover)
	if tenantMesh := t.env.Team(); tenantMesh != nil && call.Key != "" {
		b.Origin = "https://" + tenantMesh.Address
	}
	bound := t.describe(b.RepresentativeRecord, outcome)
	b.fingerprint, t.bindings[b.Name] = bound.BindingFingerprint, b
	// A checkpoint that cannot be trusted is not made good by a rebind.
	if b.damage == "" {
		ops = append(ops, t.storeCheckpoint(b))
	}
	call.Commit(bound, append(ops, t.storeBinding(b)), func() {
		t.enrol(b, outcome == messages.BindingRebound)
		t.box(b.Name).wake()
	})
}

// discard lets a binding's replies expire like other mail, and returns the operations that delete its ledger.
func (t *tenantMesh) discard(b *binding) (ops []persistence.Op) {
	for ids := range slices.Chunk(t.box(b.Name).unkeep(), deletionsPerCommit) {
		t.self.Commit(t.deleteKept(b, ids), nil)
	}
	for _, row := range b.ledger {
		ops = append(ops, t.relayKey(b, row).Delete())
	}
	return ops
}

func (t *tenantMesh) deleteKept(b *binding, ids []uint64) (ops []persistence.Op) {
	for _, id := range ids {
		ops = append(ops, persistence.KeptMail.In(t.tenant).Str(b.Name).Num(id).Delete())
	}
	return ops
}

func (t *tenantMesh) unbind(call actors.Call[messages.RepresentativeBound], req messages.UnbindRepresentative) {
	b := t.bindings[req.Name]
	if b == nil {
		call.FailSettled(errNotBound(req.Name))
		return
	}
	if err := t.checkBinder(call.Key, b.Name); err != nil {
		call.FailSettled(err)
		return
	}
	delete(t.bindings, b.Name)
	ops := append(t.discard(b),
		persistence.Representatives.In(t.tenant).Str(b.Name).Delete(), persistence.ReplyCheckpoints.In(t.tenant).Str(b.Name).Delete())
	call.Commit(t.describe(b.RepresentativeRecord, messages.BindingUnbound), ops, t.box(b.Name).wake)
}
