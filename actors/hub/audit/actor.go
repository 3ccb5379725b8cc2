// Package audit is the hub's actor for each tenant's signed chain of events.
package audit

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// secretName is the seed of the signing key, which is stored with the hub's first entry.
const secretName = "audit"

// Append puts an event into a tenant's chain.
type Append struct {
	messages.Local[messages.Done]
	Tenant string
	Event  messages.AuditEvent
	// Pending is the id of the event's messages.PendingAudit, if it has one.
	Pending string
	// parameters are a retrieval's. Only their digest is stored.
	parameters []byte
}

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	r := reader{env.Store}
	return actors.Spec{
		Name:     "audit",
		Restarts: actors.StandardBudget,
		Start:    func(self *actors.Self) (any, error) { return start(self, env) },
		Routes:   []actors.Route{actors.Handle((*log).append), actors.Serve(r.read), actors.Serve(r.witness)},
	}
}

type log struct {
	self *actors.Self
	// signer is nil before the hub's first entry.
	signer ed25519.PrivateKey
	// heads has the last entry of each tenant.
	heads map[string]messages.AuditEntry
	// recovered has the ids of the pending events that this incarnation found in the store.
	recovered map[string]bool
}

func signerKey() persistence.Key[messages.SecretRecord] {
	return persistence.Secrets.In(persistence.HubTenant).Str(secretName)
}

func loadSigner(snap persistence.Snapshot) (ed25519.PrivateKey, error) {
	seed, found, err := signerKey().Get(snap)
	if !found {
		return nil, err
	}
	if len(seed.Value) != ed25519.SeedSize {
		return nil, errors.New("the audit log's signing key is damaged")
	}
	return ed25519.NewKeyFromSeed(seed.Value), nil
}

func start(self *actors.Self, env actors.Env) (*log, error) {
	l := &log{self: self, heads: map[string]messages.AuditEntry{}, recovered: map[string]bool{}}
	var left []Append
	headless := map[string]bool{}
	self.Later(func() {
		slices.SortStableFunc(left, func(a, b Append) int { return a.Event.At.Compare(b.Event.At) })
		for _, a := range left {
			if !headless[a.Tenant] {
				l.recovered[a.Pending] = true
				self.Commit(l.chain(a), nil)
			}
		}
	})
	return l, env.Store.View(func(snap persistence.Snapshot) (err error) {
		l.signer, err = loadSigner(snap)
		return errors.Join(err,
			persistence.AuditHeads.AllReadable(snap, func(tenant string, head messages.AuditEntry) { l.heads[tenant] = head }, func(u *persistence.Unreadable) {
				headless[u.Tenant] = true // Its chain must not start over.
				self.Refuse(u, func(_ actors.Origin, request messages.Message) bool {
					a, ok := request.(Append)
					return ok && a.Tenant == u.Tenant
				})
			}),
			persistence.PendingAudits.All(snap, func(tenant string, p messages.PendingAudit) {
				left = append(left, Append{Tenant: tenant, Event: p.AuditEvent, Pending: p.ID})
			}),
		)
	})
}

func (l *log) append(call actors.Call[messages.Done], a Append) {
	if l.recovered[a.Pending] {
		call.ReplySettled(messages.Done{})
		return
	}
	call.Commit(messages.Done{}, l.chain(a), nil)
}

// chain signs an event as the tenant's next entry, and returns the operations that store it.
func (l *log) chain(a Append) (ops []persistence.Op) {
	if l.signer == nil {
		seed := make([]byte, ed25519.SeedSize)
		rand.Read(seed)
		l.signer, ops = ed25519.NewKeyFromSeed(seed), append(ops, signerKey().Put(messages.SecretRecord{Name: secretName, Value: seed}))
	}
	if a.parameters != nil {
		// The digest is keyed, or a reader of the log could find a value by trying the likely ones.
		mac := hmac.New(sha256.New, l.signer.Seed())
		fmt.Fprintf(mac, "parameters\x00%s\x00%s", a.Tenant, a.parameters)
		a.Event.Detail += fmt.Sprintf(", parameters %x", mac.Sum(nil)[:16])
	}
	last := l.heads[a.Tenant]
	entry := messages.AuditEntry{Position: last.Position + 1, AuditEvent: a.Event, Previous: last.Hash, PreviousAt: last.At}
	// Time never runs backwards in a chain, so that entries expire in order.
	if entry.At.Before(last.At) {
		entry.At = last.At
	}
	entry.Hash = entry.Digest(a.Tenant)
	entry.Signature = ed25519.Sign(l.signer, entry.Hash)
	l.heads[a.Tenant] = entry
	if a.Pending != "" {
		ops = append(ops, persistence.PendingAudits.In(a.Tenant).Str(a.Pending).Delete())
	}
	return append(ops,
		persistence.AuditEntries.In(a.Tenant).Num(entry.Position).Put(entry).Until(entry.At.Add(messages.AuditRetention)),
		persistence.AuditHeads.In(a.Tenant).Put(entry))
}
