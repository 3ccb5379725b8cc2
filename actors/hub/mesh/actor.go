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
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// sweepInterval is the time between looks for what has expired unasked.
const sweepInterval = time.Minute

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	r := reader{env.Store}
	return actors.Spec{
		Name:     "mesh",
		Restarts: actors.StandardBudget,
		Start:    func(self *actors.Self) (any, error) { return start(self, env) },
		Routes: slices.Concat(sendRoutes((*team).post), sendRoutes((*team).postRelay), sendRoutes((*team).ackReply), []actors.Route{
			actors.Serve(r.inbox), route((*team).openWindow), route((*team).countUnread), route((*team).confirmUnread),
			actors.Serve(r.takeNewMail), route((*team).markNewMail), route((*team).awaitUnread),
			lockRoute((*machine).acquire), lockRoute((*machine).release), lockRoute((*machine).breakLock), lockRoute((*machine).endTurn),
			lockRoute((*machine).queryLock), lockRoute((*machine).listLocks), actors.Serve(r.lostLocks),
			actors.Serve(r.events), route((*team).awaitEvent),
			route((*team).bind), route((*team).unbind), actors.Serve(r.resetCheckpoint), route((*team).rewind),
			route((*team).describeRepresentative), route((*team).claimBinding), route((*team).renewBinding),
			route((*team).settleRelay), route((*team).deliverReplies),
			actors.Serve(r.readReplies), route((*team).findReplies), route((*team).noteRead), actors.Serve(r.awaitReplies), route((*team).watchReplies),
			actors.On(func(m *mesh, n messages.SessionChanged) { m.team(n.Tenant).sessionChanged(n) }),
			actors.On(func(m *mesh, n messages.SessionEnded) { m.team(n.Caller.Tenant).sessionEnded(n) }),
			actors.On(func(m *mesh, n messages.KeyRevoked) { m.team(n.Tenant).disown(n.ID) }),
		}),
	}
}

// route hands a request to the caller's team.
func route[Q messages.Request[R], R any](fn func(*team, actors.Call[R], Q)) actors.Route {
	return actors.Handle(func(m *mesh, call actors.Call[R], req Q) { fn(m.team(call.Tenant), call, req) })
}

// reader serves, beside the mailbox, the part of a request that reads the store.
type reader struct{ store *persistence.Store }

type mesh struct {
	self  *actors.Self
	env   actors.Env
	teams map[string]*team
	// secret signs tokens. None leaves before secretStored.
	secret       string
	secretStored bool
	// unreadVersion starts at the clock, so that it also grows across a rebuild.
	unreadVersion uint64
}

// team is one tenant's part of the mesh.
type team struct {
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

	machines map[string]*machine
}

func (m *mesh) team(tenant string) *team {
	t := m.teams[tenant]
	if t == nil {
		t = &team{
			mesh: m, tenant: tenant, directory: newDirectory(), followers: map[actors.Call[messages.Done]]uint64{},
			boxes: map[string]*mailbox{}, bindings: map[string]*binding{}, machines: map[string]*machine{},
		}
		m.teams[tenant] = t
	}
	return t
}

func start(self *actors.Self, env actors.Env) (*mesh, error) {
	m := &mesh{self: self, env: env, teams: map[string]*team{}, unreadVersion: uint64(time.Now().UnixMicro())}
	self.Later(m.begin)
	return m, env.Store.View(func(snap persistence.Snapshot) (err error) {
		m.secret, m.secretStored, err = persistence.MeshSecret.In(persistence.HubTenant).Get(snap)
		err = errors.Join(err,
			persistence.MeshSequence.All(snap, func(tenant string, last uint64) { m.team(tenant).last, m.team(tenant).stored = last, last }),
			persistence.Peers.All(snap, func(tenant string, p messages.PeerRecord) { m.team(tenant).peers[p.Agent] = p }),
			persistence.Sessions.All(snap, func(tenant string, s messages.SessionRecord) { m.team(tenant).enter(s) }),
			persistence.Locks.All(snap, func(tenant string, l messages.LockRecord) {
				m.team(tenant).machine(l.Machine).locks.held[l.FilePath] = l
			}),
			persistence.Mailboxes.All(snap, func(tenant string, r messages.MailboxRecord) { m.team(tenant).box(r.Agent).MailboxRecord = r }),
			persistence.Representatives.All(snap, func(tenant string, r messages.RepresentativeRecord) {
				m.team(tenant).bindings[r.Name] = &binding{RepresentativeRecord: r}
			}),
		)
		for _, t := range m.teams {
			err = errors.Join(err, t.loadMail(snap), t.loadBindings(snap))
		}
		return err
	})
}

// begin does the part of a start that needs commits and timers.
func (m *mesh) begin() {
	for _, t := range m.teams {
		for _, machine := range t.machines {
			machine.resumeLocks()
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
	for _, t := range m.teams {
		t.forgetPeers(now)
		t.enrolAll()
		t.sweepMail(now)
	}
	m.self.After(sweepInterval, m.sweep)
}

func (t *team) sessionChanged(n messages.SessionChanged) {
	t.peers[n.Peer.Agent] = n.Peer
	t.enter(n.Session)
	if n.Event != "" {
		t.log(messages.MeshEvent{Kind: n.Event, PeerID: n.Session.Agent})
	}
}

func (t *team) sessionEnded(n messages.SessionEnded) {
	t.leave(n.Caller, time.Now())
	if n.Left {
		t.log(messages.MeshEvent{Kind: messages.EventLeft, PeerID: n.Caller.Agent})
	}
	t.machine(n.Caller.Key).freeLocksOf(n.Caller.Session, n.CutOff)
	if t.bindings[n.Caller.Agent] != nil {
		t.box(n.Caller.Agent).wake()
	}
}
