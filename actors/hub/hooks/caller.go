package hooks

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// openingWait is how long a hook waits for a server to open its conversation's session. The hook itself gives up after 0.8 s.
const openingWait = 500 * time.Millisecond

// awaitSession has a server open the session of a conversation, and is answered when that has joined or the wait is over.
type awaitSession struct {
	messages.Local[messages.Done]
	server string
	caller messages.CallOrigin
}

// findCaller settles who the hook acts as.
func (f *hookCall) findCaller(ctx context.Context) error {
	err := f.env.Store.View(f.identify)
	if server, found := serverFor(f.Origin, f.servers); found && err == nil && f.Kind != messages.HookEnd {
		from := f.from
		from.WaitUntil = time.Now().Add(openingWait)
		caller := messages.CallOrigin{Conversation: f.Origin.Conversation, Agent: f.Origin.Agent}
		if _, err = actors.Ask(ctx, f.ref, from, awaitSession{server: server.ID, caller: caller}); err == nil {
			err = f.env.Store.View(f.identify)
		}
	}
	if f.Origin.Subagent != "" && f.who.agent != "" {
		f.who.agent = messages.SubagentName(topOf(f.who.agent), f.Origin.Subagent)
	}
	return err
}

func (h *hooks) awaitSession(call actors.Call[messages.Done], req awaitSession) {
	h.opening[call] = req.caller.Conversation
	call.Park(func() {
		delete(h.opening, call)
		call.Reply(messages.Done{})
	})
	h.env.Announce(messages.Notify{Tenant: call.Tenant, Session: req.server, Event: messages.NewEvent(messages.CallerStarted{CallOrigin: req.caller})})
}

func (h *hooks) sessionChanged(n messages.SessionChanged) {
	for call, conversation := range h.opening {
		if conversation == n.Session.Conversation && call.Tenant == n.Tenant {
			delete(h.opening, call)
			call.Reply(messages.Done{})
		}
	}
}

func (f *hookCall) identify(snap persistence.Snapshot) error {
	var driven string
	var peerErr error
	tenant := f.from.Tenant
	f.servers, f.claims = nil, nil
	err := errors.Join(
		persistence.Sessions.In(tenant).Scan(snap, persistence.Range[messages.SessionRecord]{}, func(s messages.SessionRecord) bool {
			if (!s.Beside || s.Shared) && s.Key == f.from.Key {
				var peer messages.PeerRecord
				peer, _, peerErr = persistence.Peers.In(tenant).Str(s.Agent).Get(snap)
				if s.Conversation == s.Host { // It stands in for the id where a host gives none.
					s.Conversation = ""
				}
				f.servers = append(f.servers, candidate{s, peer.AgentType})
			}
			return peerErr == nil
		}),
		persistence.RunClaims.In(tenant).Scan(snap, persistence.Range[messages.RunClaim]{}, func(c messages.RunClaim) bool {
			if f.claims = append(f.claims, c); c.Conversation == f.Origin.Conversation {
				driven = topOf(c.Agent)
			}
			return true
		}),
	)
	f.sessions = slices.DeleteFunc(slices.Clone(f.servers), func(c candidate) bool { return c.Beside })
	f.who = identify(f.Origin, f.sessions, driven)
	if err = errors.Join(err, peerErr); err != nil || f.from.Key == "" || f.who.connected {
		return err
	}
	switch name, err := f.ownName(snap, f.who.agent); {
	case err != nil || name == f.who.agent:
		return err
	case f.Origin.Agent == "":
		f.who = identity{}
	default:
		origin := f.Origin
		origin.Agent = name
		f.who = identify(origin, f.sessions, driven)
	}
	return nil
}

// ownName returns a name with the suffix that the caller's key needs, as its sessions and commands get it: the first
// that the key owns, else the first that nobody has used.
func (f *hookCall) ownName(snap persistence.Snapshot, wanted string) (string, error) {
	for n, name := 2, wanted; ; n++ {
		peer, known, err := persistence.Peers.In(f.from.Tenant).Str(name).Get(snap)
		if err != nil || !known || peer.Owner == f.from.Key {
			return name, err
		}
		name = wanted + "-" + strconv.Itoa(n)
	}
}
