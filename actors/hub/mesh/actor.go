// Package mesh is the hub's actor for mail, representatives, locks and the log of events.
//
// They share one actor so that each change is stored in one commit with its
// event, and one sequence numbers events, messages and fencing tokens.
package mesh

import (
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// sweepInterval is the time between looks for what has expired unasked.
const sweepInterval = min(time.Minute, messages.MailRetention/6)

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	r := reader{env.Store}
	return actors.Spec{
		Name:     "mesh",
		Restarts: actors.StandardBudget,
		Start:    func(self *actors.Self) (any, error) { return start(self, env) },
		Routes: slices.Concat(sendRoutes((*tenantMesh).post), sendRoutes((*tenantMesh).postRelay), sendRoutes((*tenantMesh).ackReply), []actors.Route{
			actors.Serve(r.inbox), route((*tenantMesh).openWindow), route((*tenantMesh).countUnread), route((*tenantMesh).confirmUnread),
			actors.Serve(r.takeNewMail), route((*tenantMesh).markNewMail), route((*tenantMesh).awaitUnread),
			lockRoute((*machineLocks).acquire), lockRoute((*machineLocks).release), lockRoute((*machineLocks).breakLock), lockRoute((*machineLocks).endTurn),
			lockRoute((*machineLocks).queryLock), lockRoute((*machineLocks).listLocks), lockRoute((*machineLocks).takeOverlaps), actors.Serve(r.lostLocks),
			actors.Serve(r.events), route((*tenantMesh).awaitEvent),
			route((*tenantMesh).bind), route((*tenantMesh).unbind), actors.Serve(r.resetCheckpoint), route((*tenantMesh).rewind),
			route((*tenantMesh).describeRepresentative), route((*tenantMesh).claimBinding), route((*tenantMesh).renewBinding),
			route((*tenantMesh).settleRelay), route((*tenantMesh).deliverReplies),
			actors.Serve(r.readReplies), route((*tenantMesh).findReplies), route((*tenantMesh).noteRead), actors.Serve(r.awaitReplies), route((*tenantMesh).watchReplies),
			actors.On(func(m *mesh, n messages.SessionChanged) { m.tenantMesh(n.Tenant).sessionChanged(n) }),
			actors.On(func(m *mesh, n messages.SessionEnded) { m.tenantMesh(n.Caller.Tenant).sessionEnded(n) }),
			actors.On(func(m *mesh, n messages.PeerRemoved) { m.tenantMesh(n.Tenant).removePeer(n.Agent) }),
			actors.On(func(m *mesh, n messages.KeyRevoked) { m.tenantMesh(n.Tenant).disown(n.ID) }),
		}),
	}
}

// route hands a request to the caller's team.
func route[Q messages.Request[R], R any](fn func(*tenantMesh, actors.Call[R], Q)) actors.Route {
	return actors.Handle(func(m *mesh, call actors.Call[R], req Q) { fn(m.tenantMesh(call.Tenant), call, req) })
}

// reader serves, beside the mailbox, the part of a request that reads the store.
type reader struct{ store *persistence.Store }

type mesh struct {
	self    *actors.Self
	env     actors.Env
	tenants map[string]*tenantMesh
	// secret signs tokens. None leaves before secretStored.
	secret       string
	secretStored bool
	// unreadVersion starts at the clock, so that it also grows across a rebuild.
	unreadVersion uint64
}

// tenantMesh is one tenant's part of the mesh.
type tenantMesh struct {
	*mesh
	directory
	tenant string
	// last is the last event id given out, and stored the last that is on disk.
	last, stored uint64
	followers    map[actors.Call[messages.Done]]uint64

	boxes    map[string]*mailbox
	bindings map[string]*binding
	// lastBound is the latest bind time. No two are alike, since it is all that tells two generations of one selection apart.
	lastBound time.Time

	machines map[string]*machineLocks
}

func (m *mesh) tenantMesh(tenant string) *tenantMesh {
	t := m.tenants[tenant]
	if t == nil {
		t = &tenantMesh{
			mesh: m, tenant: tenant, directory: newDirectory(), followers: map[actors.Call[messages.Done]]uint64{},
			boxes: map[string]*mailbox{}, bindings: map[string]*binding{}, machines: map[string]*machineLocks{},
		}
		m.tenants[tenant] = t
	}
	return t
}

func start(self *actors.Self, env actors.Env) (*mesh, error) {
	m := &mesh{self: self, env: env, tenants: map[string]*tenantMesh{}, unreadVersion: uint64(time.Now().UnixMicro())}
	self.Later(m.begin)
	return m, env.Store.View(func(snap persistence.Snapshot) (err error) {
		m.secret, m.secretStored, err = persistence.MeshSecret.In(persistence.HubTenant).Get(snap)
		if persistence.AsUnreadable(err) != nil {
			m.secret, err = "", nil // A new one is made. It refuses the tokens and bindings of the old.
		}
		err = errors.Join(err,
			persistence.MeshSequence.All(snap, func(tenant string, last uint64) { m.tenantMesh(tenant).last, m.tenantMesh(tenant).stored = last, last }),
			persistence.Peers.All(snap, func(tenant string, p messages.PeerRecord) { m.tenantMesh(tenant).peers[p.Agent] = p }),
			persistence.Sessions.All(snap, func(tenant string, s messages.SessionRecord) { m.tenantMesh(tenant).enter(s) }),
			persistence.Locks.All(snap, func(tenant string, l messages.LockRecord) {
				if !failpoint.On(failpoint.ForgetLocks) {
					m.tenantMesh(tenant).machineLocks(l.Machine).locks.put(l)
				}
			}),
			persistence.Mailboxes.All(snap, func(tenant string, r messages.MailboxRecord) { m.tenantMesh(tenant).box(r.Agent).MailboxRecord = r }),
			persistence.Representatives.All(snap, func(tenant string, r messages.RepresentativeRecord) {
				m.tenantMesh(tenant).bindings[r.Name] = &binding{RepresentativeRecord: r}
			}),
		)
		for _, t := range m.tenants {
			err = errors.Join(err, t.loadMail(snap), t.loadBindings(snap))
		}
		return err
	})
}

// begin does the part of a start that needs commits and timers.
func (m *mesh) begin() {
	for _, t := range m.tenants {
		for _, machineLocks := range t.machines {
			machineLocks.resumeLocks()
		}
		t.enrolAll()
	}
	m.self.After(sweepInterval, m.sweep)
}

// withSecret runs fn once there is a secret on disk, which after the first time is at once.
func withSecret[R any](m *mesh, call actors.Call[R], fn func()) {
	if m.secretStored {
		fn()
		return
	}
	if m.secret == "" {
		m.secret = rand.Text()
	}
	call.Prepare([]persistence.Op{persistence.MeshSecret.In(persistence.HubTenant).Put(m.secret)}, func() {
		m.secretStored = true
		fn()
	})
}

func (m *mesh) sweep() {
	now := time.Now()
	for _, t := range m.tenants {
		t.forgetPeers(now)
		t.enrolAll()
		t.sweepMail(now)
		for _, machine := range t.machines {
			machine.news.sweep(now)
		}
	}
	m.self.After(sweepInterval, m.sweep)
}

func (t *tenantMesh) sessionChanged(n messages.SessionChanged) {
	t.peers[n.Peer.Agent] = n.Peer
	t.enter(n.Session)
	if n.Event != "" {
		t.log(messages.MeshEvent{Kind: n.Event, PeerID: n.Session.Agent})
	}
}

// removePeer drops the name's mail too, so that whoever takes the name next does not get it. A bound representative stays.
func (t *tenantMesh) removePeer(agent string) {
	if t.bindings[agent] != nil || t.holders[agent] != "" {
		return
	}
	delete(t.peers, agent)
	if b := t.boxes[agent]; b != nil && len(b.slots) > 0 {
		b.Acked = t.last
		b.drop(t.last)
		t.self.Commit([]persistence.Op{t.storeBox(b)}, nil)
	}
}

func (t *tenantMesh) sessionEnded(n messages.SessionEnded) {
	t.leave(n.Caller, time.Now())
	if n.Left {
		t.log(messages.MeshEvent{Kind: messages.EventLeft, PeerID: n.Caller.Agent})
	}
	t.machineLocks(n.Caller.Key).freeLocksOf(n)
	if t.bindings[n.Caller.Agent] != nil {
		t.box(n.Caller.Agent).wake()
	}
}
