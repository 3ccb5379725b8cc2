package presence

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// sweepInterval is the least time between two looks, by a session that joins, for names past their retention.
const sweepInterval = time.Hour

// mayUse reports whether a caller may act under a known name. One that no key
// owns may have mail waiting, so it is not for every role.
func mayUse(by messages.Caller, peer messages.PeerRecord) bool {
	if peer.Owner != "" || by.Key == "" {
		return peer.Owner == by.Key
	}
	return by.Role == messages.RoleAgent || by.Role == messages.RoleRepresentative && peer.AgentType == messages.DefaultRepresentative
}

// yields reports whether a holder gives its name to a session that joins. Only one of its own conversation gets it. Where
// the host gives no id for that, the same host process stands for it, and the holder must have lost its link as well.
func (r *roster) yields(holder *session, join messages.Join) bool {
	return holder.Key == join.Caller.Key && holder.Conversation == join.Conversation && (holder.Away || r.peers[holder.Agent].AgentType == join.AgentType && join.HasConversation())
}

// standby returns a session that waits to get back the name of s, or nil.
func (r *roster) standby(s *session) *session {
	for _, other := range r.sessions {
		if other != s && other.Standby && !other.Away && other.Agent == s.Agent {
			return other
		}
	}
	return nil
}

// successor returns the session in which the conversation of s goes on after its end, or nil.
func (r *roster) successor(s *session) *session {
	switch holder := r.holders[s.Agent]; {
	case holder == s:
		return r.standby(s)
	case holder != nil && holder.Conversation == s.Conversation && s.Conversation != "" && s.Conversation != s.Host:
		return holder
	default:
		return nil
	}
}

// tiedName returns the default name that a conversation has had, or "". A host that another
// has started may pass on the id that it inherited, so the kind of host must be the same too.
func (r *roster) tiedName(join messages.Join) string {
	if join.DefaultName && join.HasConversation() {
		for name, peer := range r.peers {
			if peer.Tied && peer.Conversation == join.Conversation && peer.AgentType == join.AgentType && peer.Owner == join.Caller.Key {
				return name
			}
		}
	}
	return ""
}

// nameFor returns the name asked for if it is free, else the first free one with a suffix.
// A name that the same conversation had before comes first, and then one that the key owns.
func (r *roster) nameFor(join messages.Join) string {
	if name := r.tiedName(join); name != "" {
		return name
	}
	var firstFree, firstOwn string
	for n := 1; ; n++ {
		name := join.Caller.Agent
		if n > 1 {
			name += "-" + strconv.Itoa(n)
		}
		peer, known := r.peers[name]
		switch holder := r.holders[name]; {
		case holder != nil && !join.Beside && !r.yields(holder, join):
		case !known:
			return cmp.Or(firstOwn, firstFree, name)
		case !mayUse(join.Caller, peer), peer.Tied && join.DefaultName:
		case peer.Owner != join.Caller.Key:
			firstFree = cmp.Or(firstFree, name)
		case join.Beside || join.Conversation == "" || peer.Conversation == join.Conversation:
			return name
		default:
			firstOwn = cmp.Or(firstOwn, name)
		}
	}
}

// refuse returns why a key may not open this stream, or nil. It first frees the names that have gone unused.
func (p *presence) refuse(r *roster, join messages.Join) error {
	if now := time.Now(); now.Sub(r.swept) > sweepInterval {
		r.swept = now
		r.shown(now)
	}
	by := join.Caller
	peer, known := r.peers[by.Agent]
	switch s := r.sessions[by.Session]; {
	case p.revoked[by.Key]:
		return messages.ErrRevoked
	case s != nil && s.Key != by.Key:
		return messages.Errorf(messages.Denied, "the session belongs to another key")
	case s == nil && join.Restricted && known && !mayUse(by, peer):
		return messages.Errorf(messages.Denied, "the name %s belongs to another key; `crewlatch representative bind --rebind` frees it", by.Agent)
	case s == nil && by.Key != "" && len(r.peers) >= messages.MaxTenantPeers && peer.Owner != by.Key:
		return messages.Errorf(messages.Overloaded, "the tenant has %d names; one is forgotten after 30 days without use", len(r.peers))
	}
	return nil
}

// keyRevoked ends the key's sessions and frees its names.
func (p *presence) keyRevoked(n messages.KeyRevoked) {
	p.revoked[n.ID] = true
	r := p.roster(n.Tenant)
	for _, s := range r.sessions {
		if s.Key == n.ID {
			s.cut(messages.ErrRevoked)
			p.end(r, s, false)
		}
	}
	var ops []persistence.Op
	for name, peer := range r.peers {
		if peer.Owner == n.ID {
			peer.Owner = ""
			r.peers[name] = peer
			ops = append(ops, r.store(peer))
		}
	}
	const peersPerCommit = 100
	for some := range slices.Chunk(ops, peersPerCommit) {
		p.self.Commit(some, nil)
	}
}
