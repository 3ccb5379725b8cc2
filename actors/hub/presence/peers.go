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
	peers := p.roster(call.Tenant).shown(messages.Stamp(time.Now()))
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
		represented[s.Agent] = represented[s.Agent] || s.Restricted && !s.Away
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
		peers = append(peers, peer)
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
