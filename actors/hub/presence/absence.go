package presence

import (
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// absenceCheck is the time between looks at the process of a session that has not rejoined.
const absenceCheck = 100 * time.Millisecond

// rejoinAtLeader is how long a session may take to find a cluster's new leader before it counts as offline. It is a session's longest pause between attempts.
const rejoinAtLeader = 5 * time.Second

// cut ends the session's stream, if it has one.
func (s *session) cut(why error) {
	if s.stream != nil {
		s.stream.call.Fail(why)
		s.stream = nil
	}
}

// streamLost ends a session of this machine, which has died. One on another is offline at once, and has the grace to come back.
func (p *presence) streamLost(r *roster, s *session) {
	if s.stream = nil; s.Key == "" {
		p.end(r, s, false)
		return
	}
	s.Away = true
	changed := r.changed(s, "")
	if !s.Beside {
		changed.Event = messages.EventLeft
	}
	p.self.Commit([]persistence.Op{r.sessionKey(s).Put(s.SessionRecord), r.touch(s.Agent)}, func() { p.env.Announce(changed) })
	p.expect(r, s)
	s.wakeSuccessors()
}

// expect waits for a session that has no stream to open one, and otherwise ends it.
func (p *presence) expect(r *roster, s *session) {
	switch {
	case s.stream != nil || r.sessions[s.ID] != s:
	case s.Key != "" && !s.Away && p.env.Clustered:
		// It may have died between two leaders. The grace starts anew under each, so without this its own restart might never get the name.
		s.stopWaiting = p.self.After(rejoinAtLeader, func() { p.streamLost(r, s) })
	case s.Key != "":
		s.stopWaiting = p.self.After(p.env.Grace, func() { p.end(r, s, true) })
	case p.env.Clustered: // It is from before the cluster, and its process id may be another machine's.
		p.end(r, s, false)
	default:
		p.expectProcess(r, s, time.Now().Add(messages.RejoinGrace))
	}
}

func (p *presence) expectProcess(r *roster, s *session, deadline time.Time) {
	if s.PID == 0 || dead(s.PID) || time.Now().After(deadline) {
		p.end(r, s, false)
		return
	}
	s.stopWaiting = p.self.After(absenceCheck, func() { p.expectProcess(r, s, deadline) })
}

func (p *presence) leave(call actors.Call[messages.Done], _ messages.Leave) {
	r := p.roster(call.Tenant)
	if s := r.sessions[call.Session]; s != nil {
		s.cut(messages.Errorf(messages.Cancelled, "the session has left"))
		p.end(r, s, false)
	}
	call.ReplySettled(messages.Done{})
}

func (p *presence) end(r *roster, s *session, cutOff bool) {
	s.stopWaiting()
	delete(r.sessions, s.ID)
	ended := messages.SessionEnded{
		Caller: messages.Caller{Tenant: r.tenant, Key: s.Key, Agent: s.Agent, Session: s.ID, Project: s.Project},
		Left:   !s.Beside && !s.Away, CutOff: cutOff,
	}
	if next := r.successor(s); next != nil {
		ended.Successor, ended.Left = next.ID, false
	}
	p.self.Commit([]persistence.Op{r.sessionKey(s).Delete(), r.touch(s.Agent)}, func() { p.env.Announce(ended) })
	p.vacate(r, s)
}
