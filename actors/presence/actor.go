// Package presence is the hub's actor for who is connected. It gives sessions
// their names, carries events to them, and announces when one is gone.
package presence

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	// handoverWait is how long a conversation that restarts its server waits for the old one to give up the name.
	handoverWait = 100 * time.Millisecond
	// absenceCheck is the time between looks at the process of a session that has not rejoined.
	absenceCheck = 100 * time.Millisecond
)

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
			actors.Handle((*presence).listPeers), actors.Handle((*presence).setSummary),
			actors.On((*presence).notify), actors.On((*presence).enrol),
		},
	}
}

type presence struct {
	self    *actors.Self
	env     actors.Env
	tenants map[string]*roster
}

// roster is one tenant's sessions and peers.
type roster struct {
	tenant   string
	sessions map[string]*session
	// holders maps a name to the session that holds it.
	holders map[string]*session
	peers   map[string]messages.PeerRecord
}

type session struct {
	messages.SessionRecord
	// stream is nil while the session is expected to join again.
	stream *stream
	// vacated run when the session gives up its name.
	vacated []func()
}

type stream struct {
	call     actors.Call[messages.Done]
	events   chan<- messages.Event
	welcomed bool
}

func start(self *actors.Self, env actors.Env) (*presence, error) {
	p := &presence{self: self, env: env, tenants: map[string]*roster{}}
	return p, env.Store.View(func(snap persistence.Snapshot) error {
		return errors.Join(
			persistence.Peers.All(snap, func(tenant string, peer messages.PeerRecord) { p.roster(tenant).peers[peer.Agent] = peer }),
			persistence.Sessions.All(snap, func(tenant string, record messages.SessionRecord) {
				r, s := p.roster(tenant), &session{SessionRecord: record}
				r.enter(s)
				// After a restart of this actor alone, the open streams are handed back before the timer fires.
				self.Later(func() { self.After(0, func() { p.expect(r, s, time.Now().Add(messages.RejoinGrace)) }) })
			}),
		)
	})
}

func (p *presence) roster(tenant string) *roster {
	r := p.tenants[tenant]
	if r == nil {
		r = &roster{tenant: tenant, sessions: map[string]*session{}, holders: map[string]*session{}, peers: map[string]messages.PeerRecord{}}
		p.tenants[tenant] = r
	}
	return r
}

func (r *roster) enter(s *session) {
	r.sessions[s.ID] = s
	if !s.Beside {
		r.holders[s.Agent] = s
	}
}

// nameFor returns the name asked for if it is free, else the first free one
// with a suffix. A free name that the same conversation had before comes first.
func (r *roster) nameFor(join messages.Join) string {
	var firstFree string
	for n := 1; ; n++ {
		name := join.Caller.Agent
		if n > 1 {
			name += "-" + strconv.Itoa(n)
		}
		peer, known := r.peers[name]
		if r.holders[name] == nil {
			if known && join.Conversation != "" && peer.Conversation == join.Conversation {
				return name
			}
			if firstFree == "" {
				firstFree = name
			}
			if !known || join.Conversation == "" {
				return firstFree
			}
		}
	}
}

func (p *presence) open(call actors.Call[messages.Done], req open) {
	r := p.roster(call.Tenant)
	holder := r.holders[req.join.Caller.Agent]
	if holder == nil || req.join.Beside || r.sessions[call.Session] != nil || r.peers[holder.Agent].Conversation != req.join.Conversation {
		p.admit(r, call, req)
		return
	}
	// A host that restarts its server may start the new one before the old one's EOF has got here.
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
	s, event := r.sessions[call.Session], ""
	if s == nil {
		s = &session{SessionRecord: messages.SessionRecord{ID: call.Session, Agent: call.Agent, Project: call.Project, Beside: req.join.Beside}}
		s.Restricted, s.Conversation, s.Host = req.join.Restricted, req.join.Conversation, req.join.Host
		if !s.Beside {
			s.Agent, event = r.nameFor(req.join), messages.EventJoined
		}
		r.enter(s)
	}
	if s.stream != nil {
		s.stream.call.Fail(messages.Errorf(messages.Cancelled, "the session has opened another stream"))
	}
	opened := &stream{call: call, events: req.events}
	s.PID, s.stream = req.join.PID, opened

	peer, known := r.peers[s.Agent]
	if !known || !s.Beside {
		if peer.Conversation != "" && peer.Conversation != req.join.Conversation {
			peer.Summary = ""
		}
		peer.Agent, peer.AgentType, peer.Conversation = s.Agent, req.join.AgentType, req.join.Conversation
		peer.Project, peer.ProjectPath = s.Project, req.join.ProjectPath
		r.peers[s.Agent] = peer
	}
	call.Park(func() { p.end(r, s) })
	ops := []persistence.Op{r.sessionKey(s).Put(s.SessionRecord), r.touch(s.Agent)}
	changed := r.changed(s, event)
	call.Prepare(ops, func() {
		p.env.Announce(changed)
		if s.stream == opened {
			opened.welcomed = true
			p.push(r, s, messages.NewEvent(messages.Welcome{Agent: s.Agent, HubVersion: p.env.Version}))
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
	return persistence.Peers.In(r.tenant).Str(agent).Put(peer).Until(peer.LastSeen.Add(messages.PeerRetention))
}

// expect ends a session that has no stream, once its process is gone or the deadline has passed.
func (p *presence) expect(r *roster, s *session, deadline time.Time) {
	switch {
	case s.stream != nil || r.sessions[s.ID] != s:
	case s.PID == 0 || dead(s.PID) || time.Now().After(deadline):
		p.end(r, s)
	default:
		p.self.After(absenceCheck, func() { p.expect(r, s, deadline) })
	}
}

func (p *presence) end(r *roster, s *session) {
	s.stream = nil
	delete(r.sessions, s.ID)
	left := !s.Beside
	p.self.Commit([]persistence.Op{r.sessionKey(s).Delete(), r.touch(s.Agent)}, func() {
		p.env.Announce(messages.SessionEnded{Caller: messages.Caller{Tenant: r.tenant, Agent: s.Agent, Session: s.ID, Project: s.Project}, Left: left})
	})
	r.vacate(s)
}

func (r *roster) vacate(s *session) {
	if r.holders[s.Agent] == s {
		delete(r.holders, s.Agent)
	}
	vacated := s.vacated
	s.Beside, s.vacated = true, nil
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
	if s.Beside {
		event = ""
	}
	s.Beside = true
	changed := r.changed(s, event)
	call.Commit(messages.Done{}, []persistence.Op{r.sessionKey(s).Put(s.SessionRecord)}, func() { p.env.Announce(changed) })
	// After the commit, so that this session is seen to leave before the next one joins.
	r.vacate(s)
}

func (p *presence) list(call actors.Call[messages.SessionList], _ messages.ListSessions) {
	agents := slices.AppendSeq([]string{}, maps.Keys(p.roster(call.Tenant).holders))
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
		s.stream.call.Fail(messages.Errorf(messages.Overloaded, "the session has fallen %d events behind", messages.MaxQueuedEvents))
		s.stream = nil
		p.self.After(messages.RejoinGrace, func() { p.expect(r, s, time.Time{}) })
	}
}
