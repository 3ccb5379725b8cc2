// Package presence is the hub's actor for who is connected. It gives sessions
// their names, carries events to them, and announces when one is gone.
package presence

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// handoverWait is how long a conversation that restarts its server waits for the old one to give up the name.
const handoverWait = 100 * time.Millisecond

// open is a watch stream. The call stays parked for as long as the stream lasts.
type open struct {
	messages.Local[messages.Done]
	join   messages.Join
	events chan<- messages.Event
}

// Watch joins a session and delivers its events, a messages.Welcome first, until ctx ends or the hub cuts the stream.
func Watch(ctx context.Context, ref *actors.Ref, join messages.Join, deliver func(messages.Event)) error {
	events := make(chan messages.Event, messages.MaxQueuedEvents)
	ended := make(chan error, 1)
	go func() {
		_, err := actors.Ask(ctx, ref, actors.Origin{Caller: join.Caller}, open{join: join, events: events})
		ended <- err
	}()
	for {
		select {
		case event := <-events:
			deliver(event)
		case err := <-ended:
			return err
		}
	}
}

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	return actors.Spec{
		Name:     "presence",
		Restarts: actors.StandardBudget,
		Start:    func(self *actors.Self) (any, error) { return start(self, env) },
		Routes: []actors.Route{
			actors.Handle((*presence).open), actors.Handle((*presence).releaseName), actors.Handle((*presence).list),
			actors.Handle((*presence).listPeers), actors.Handle((*presence).setSummary), actors.Handle((*presence).leave), actors.Handle((*presence).removePeer),
			actors.On((*presence).notify), actors.On((*presence).enrol), actors.On((*presence).keyRevoked),
		},
	}
}

type presence struct {
	self    *actors.Self
	env     actors.Env
	tenants map[string]*roster
	// revoked has the ids of keys, since a stream may have been let in just before its key's end.
	revoked map[string]bool
}

// roster is one tenant's sessions and peers.
type roster struct {
	tenant   string
	sessions map[string]*session
	// holders maps a name to the session that holds it.
	holders map[string]*session
	peers   map[string]messages.PeerRecord
	// paths has the path under which each project of each machine was last noted.
	paths map[[2]string]string
	// swept is when the peers past their retention were last forgotten.
	swept time.Time
}

type session struct {
	messages.SessionRecord
	// stream is nil while the session is expected to join again.
	stream *stream
	// vacated run when the session gives up its name.
	vacated []func()
	// stopWaiting cancels the wait for a session that has no stream.
	stopWaiting func()
}

type stream struct {
	call     actors.Call[messages.Done]
	events   chan<- messages.Event
	welcomed bool
}

func start(self *actors.Self, env actors.Env) (*presence, error) {
	p := &presence{self: self, env: env, tenants: map[string]*roster{}, revoked: map[string]bool{}}
	return p, env.Store.View(func(snap persistence.Snapshot) error {
		return errors.Join(
			persistence.Peers.All(snap, func(tenant string, peer messages.PeerRecord) { p.roster(tenant).peers[peer.Agent] = peer }),
			persistence.Projects.All(snap, func(tenant string, known messages.KnownProject) {
				p.roster(tenant).paths[[2]string{known.ID, known.Machine}] = known.Path
			}),
			persistence.Sessions.All(snap, func(tenant string, record messages.SessionRecord) {
				r, s := p.roster(tenant), &session{SessionRecord: record}
				r.enter(s)
				// After a restart of this actor alone, the open streams are handed back before the timer fires.
				self.Later(func() { self.After(0, func() { p.expect(r, s) }) })
			}),
			persistence.AccessKeys.All(snap, func(_ string, key messages.AccessKeyRecord) {
				if !key.RevokedAt.IsZero() { // The hub may have died before this actor heard of it.
					self.Ref().Tell(messages.KeyRevoked{Tenant: key.Tenant, ID: key.ID})
				}
			}),
		)
	})
}

func (p *presence) roster(tenant string) *roster {
	r := p.tenants[tenant]
	if r == nil {
		r = &roster{tenant: tenant, sessions: map[string]*session{}, holders: map[string]*session{}, peers: map[string]messages.PeerRecord{}, paths: map[[2]string]string{}}
		p.tenants[tenant] = r
	}
	return r
}

func (r *roster) enter(s *session) {
	r.sessions[s.ID], s.stopWaiting = s, func() {}
	if !s.Beside {
		r.holders[s.Agent] = s
	}
}

func (p *presence) open(call actors.Call[messages.Done], req open) {
	r := p.roster(call.Tenant)
	holder := r.holders[req.join.Caller.Agent]
	if holder == nil || r.yields(holder, req.join) || req.join.Beside || r.sessions[call.Session] != nil || r.peers[holder.Agent].Conversation != req.join.Conversation {
		p.admit(r, call, req)
		return
	}
	// A host that gives no id for its conversation, and restarts its server, may start the new one before the old one's EOF has got here.
	admitted := false
	admit := func() {
		if !admitted {
			admitted = true
			p.admit(r, call, req)
		}
	}
	holder.vacated = append(holder.vacated, admit)
	p.self.After(handoverWait, admit)
}

func (p *presence) admit(r *roster, call actors.Call[messages.Done], req open) {
	if err := p.refuse(r, req.join); err != nil {
		call.Fail(err)
		return
	}
	s, event := r.sessions[call.Session], ""
	arrives := s == nil || s.Away
	var ops []persistence.Op
	if s == nil {
		s = &session{SessionRecord: messages.SessionRecord{
			ID: call.Session, Agent: r.nameFor(req.join), Project: call.Project, Key: call.Key, Beside: req.join.Beside,
			Restricted: req.join.Restricted, Conversation: req.join.Conversation, Host: req.join.Host,
			Shared: req.join.Shared, Root: req.join.ProjectPath,
		}}
		switch holder := r.holders[s.Agent]; {
		case holder == nil || s.Beside:
		case holder.Away: // It has most likely died, since its conversation has started another.
			p.end(r, holder, true)
		default:
			holder.Beside, holder.Standby, arrives = true, true, false
			ops = append(ops, r.sessionKey(holder).Put(holder.SessionRecord))
		}
		r.enter(s)
	}
	if arrives && !s.Beside {
		event = messages.EventJoined
	}
	s.cut(messages.Errorf(messages.Cancelled, "the session has opened another stream"))
	s.stopWaiting()
	opened := &stream{call: call, events: req.events}
	s.PID, s.stream, s.Away = req.join.PID, opened, false

	peer, known := r.peers[s.Agent]
	if !known || !s.Beside {
		if peer.Conversation != "" && peer.Conversation != req.join.Conversation {
			peer.Summary = ""
		}
		peer.Agent, peer.AgentType, peer.Conversation = s.Agent, req.join.AgentType, req.join.Conversation
		peer.Project, peer.ProjectPath = s.Project, req.join.ProjectPath
		peer.Tied = req.join.DefaultName && req.join.HasConversation()
	}
	peer.Owner = cmp.Or(peer.Owner, s.Key)
	r.peers[s.Agent] = peer
	call.Park(func() { p.streamLost(r, s) })
	ops = append(ops, r.sessionKey(s).Put(s.SessionRecord), r.touch(s.Agent))
	if call.Role != messages.RoleReader {
		ops = append(ops, r.noteProject(s)...)
	}
	changed := r.changed(s, event)
	call.Prepare(ops, func() {
		p.env.Announce(changed)
		if s.stream == opened {
			opened.welcomed = true
			p.push(r, s, messages.NewEvent(messages.Welcome{Agent: s.Agent, HubVersion: p.env.Version, Team: p.env.Team() != nil}))
		}
	})
}

func (r *roster) changed(s *session, event string) messages.SessionChanged {
	return messages.SessionChanged{Tenant: r.tenant, Session: s.SessionRecord, Peer: r.peers[s.Agent], Event: event}
}

func (r *roster) sessionKey(s *session) persistence.Key[messages.SessionRecord] {
	return persistence.Sessions.In(r.tenant).Str(s.ID)
}

// touch marks a peer as seen now and returns the operation that stores it.
func (r *roster) touch(agent string) persistence.Op {
	peer := r.peers[agent]
	peer.Agent, peer.LastSeen = agent, messages.Stamp(time.Now())
	r.peers[agent] = peer
	return r.store(peer)
}

func (r *roster) store(peer messages.PeerRecord) persistence.Op {
	return persistence.Peers.In(r.tenant).Str(peer.Agent).Put(peer).Until(peer.LastSeen.Add(peer.Retention()))
}

// vacate frees a session's name, or gives it back to a session that stands by for it.
func (p *presence) vacate(r *roster, s *session) {
	if r.holders[s.Agent] == s {
		delete(r.holders, s.Agent)
		if next := r.standby(s); next != nil {
			next.Beside, next.Standby, r.holders[s.Agent] = false, false, next
			changed := r.changed(next, "")
			p.self.Commit([]persistence.Op{r.sessionKey(next).Put(next.SessionRecord)}, func() { p.env.Announce(changed) })
		}
	}
	s.Beside = true
	s.wakeSuccessors()
}

func (s *session) wakeSuccessors() {
	vacated := s.vacated
	s.vacated = nil
	for _, fn := range vacated {
		fn()
	}
}

func (p *presence) releaseName(call actors.Call[messages.Done], _ messages.ReleaseName) {
	r := p.roster(call.Tenant)
	s := r.sessions[call.Session]
	if s == nil {
		call.Reply(messages.Done{})
		return
	}
	event := messages.EventLeft
	if s.Beside || s.Away || r.standby(s) != nil {
		event = ""
	}
	s.Beside, s.Standby = true, false
	changed := r.changed(s, event)
	call.Commit(messages.Done{}, []persistence.Op{r.sessionKey(s).Put(s.SessionRecord)}, func() { p.env.Announce(changed) })
	// After the commit, so that this session is seen to leave before the next one joins.
	p.vacate(r, s)
}

func (p *presence) list(call actors.Call[messages.SessionList], _ messages.ListSessions) {
	agents := []string{}
	for name, holder := range p.roster(call.Tenant).holders {
		if !holder.Away {
			agents = append(agents, name)
		}
	}
	slices.Sort(agents)
	call.ReplySettled(messages.SessionList{Agents: agents})
}

func (p *presence) notify(n messages.Notify) {
	r := p.roster(n.Tenant)
	if s := r.sessions[n.Session]; s != nil {
		p.push(r, s, n.Event)
	} else if n.Session == "" {
		for _, s := range r.sessions {
			p.push(r, s, n.Event)
		}
	}
}

// push never waits: a session that has fallen behind loses its stream and joins again.
func (p *presence) push(r *roster, s *session, event messages.Event) {
	if s.stream == nil || !s.stream.welcomed {
		return
	}
	select {
	case s.stream.events <- event:
	default:
		s.cut(messages.Errorf(messages.Overloaded, "the session has fallen %d events behind", messages.MaxQueuedEvents))
		if s.Key != "" {
			p.streamLost(r, s)
			return
		}
		s.stopWaiting = p.self.After(messages.RejoinGrace, func() { p.end(r, s, false) })
	}
}
