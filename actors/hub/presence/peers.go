package presence

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// peerFraming is about what a peer's keys and times take in a result.
const peerFraming = 120

func (p *presence) listPeers(call actors.Call[messages.PeerList], req messages.ListPeers) {
	r := p.roster(call.Tenant)
	peers := r.shown(messages.Stamp(time.Now()))
	if req.Project != "" {
		peers = slices.DeleteFunc(peers, func(peer messages.Peer) bool { return r.peers[peer.PeerID].Project != req.Project })
	}
	peers = peers[min(req.Offset, len(peers)):]
	n := 0
	for size := 0; n < len(peers) && size < messages.PageBytes; n++ {
		size += peerFraming + len(peers[n].PeerID) + len(peers[n].AgentType) + len(peers[n].Summary) + len(peers[n].ProjectPath)
	}
	call.ReplySettled(messages.PeerList{Peers: peers[:n], Count: n, HasMore: n < len(peers), MyPeerID: call.Agent})
}

// shown returns the peers in the order of ListPeers, and forgets those past their retention.
func (r *roster) shown(now time.Time) []messages.Peer {
	peers := make([]messages.Peer, 0, len(r.peers))
	represented := map[string]bool{}
	for _, s := range r.sessions {
		represented[s.Agent] = represented[s.Agent] || s.ShowsOnline()
	}
	for name, record := range r.peers {
		peer := messages.Peer{
			PeerID: name, AgentType: record.AgentType, Summary: record.Summary, ProjectPath: record.ProjectPath,
			Status: messages.PeerOffline, LastSeen: record.LastSeen,
		}
		if holder := r.holders[name]; holder != nil && !holder.Away || represented[name] {
			peer.Status, peer.LastSeen = messages.PeerOnline, now
		}
		if now.Sub(peer.LastSeen) > record.Retention() {
			delete(r.peers, name)
			continue
		}
		if !record.IsCommandLine() {
			peers = append(peers, peer)
		}
	}
	slices.SortFunc(peers, func(a, b messages.Peer) int {
		// "online" sorts after "offline".
		return cmp.Or(cmp.Compare(b.Status, a.Status), b.LastSeen.Compare(a.LastSeen), cmp.Compare(a.PeerID, b.PeerID))
	})
	return peers
}

func (p *presence) enrol(n messages.PeerEnrolled) {
	r := p.roster(n.Tenant)
	if n.Peer.Owner = r.peers[n.Peer.Agent].Owner; n.Anew {
		n.Peer.Owner = ""
	}
	if n.Peer.LastSeen = r.peers[n.Peer.Agent].LastSeen; n.Peer != r.peers[n.Peer.Agent] {
		r.peers[n.Peer.Agent] = n.Peer
		p.self.Commit([]persistence.Op{r.touch(n.Peer.Agent)}, nil)
	}
}

func (p *presence) setSummary(call actors.Call[messages.SummarySet], req messages.SetSummary) {
	r := p.roster(call.Tenant)
	peer := r.peers[call.Agent]
	peer.Summary = strings.TrimSpace(req.Summary)
	r.peers[call.Agent] = peer
	call.Commit(messages.SummarySet{PeerID: call.Agent, Summary: peer.Summary}, []persistence.Op{r.touch(call.Agent)}, nil)
}

func (p *presence) removePeer(call actors.Call[messages.PeerRemoved], req messages.RemovePeer) {
	r := p.roster(call.Tenant)
	peer, known := r.peers[req.Name]
	inUse := false
	for _, s := range r.sessions {
		inUse = inUse || s.Agent == req.Name
	}
	switch {
	case !known:
		call.FailSettled(messages.Errorf(messages.NotFound, "there is no peer %q; `crewlatch peers` lists them", messages.Clip(req.Name, 80)))
	case call.Key != "" && peer.Owner != call.Key:
		call.FailSettled(messages.Errorf(messages.Denied, "the name %s is not this key's; remove it on that agent's machine", req.Name))
	case inUse:
		call.FailSettled(messages.Errorf(messages.InvalidInput, "%s has a session; a name can be removed once its agent is offline", req.Name))
	default:
		delete(r.peers, req.Name)
		removed := messages.PeerRemoved{Tenant: call.Tenant, Agent: req.Name}
		call.Commit(removed, []persistence.Op{persistence.Peers.In(call.Tenant).Str(req.Name).Delete()}, func() { p.env.Announce(removed) })
	}
}

// noteProject keeps a session's project known after its agents have left. The path of a work tree
// that is longer than the one noted is passed over, since it is mostly one that will be removed.
func (r *roster) noteProject(s *session) []persistence.Op {
	if s.Restricted || s.Project == "" {
		return nil
	}
	at := [2]string{s.Project, s.Key}
	if r.paths[at] == "" || s.Root != "" && len(s.Root) <= len(r.paths[at]) {
		r.paths[at] = s.Root
	}
	known := messages.KnownProject{ID: s.Project, Path: r.paths[at], Machine: s.Key}
	return []persistence.Op{persistence.Projects.In(r.tenant).Str(s.Project).Str(s.Key).Put(known).Until(time.Now().Add(messages.ProjectRetention))}
}
