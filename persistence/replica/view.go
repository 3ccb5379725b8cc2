package replica

import (
	"context"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// View is what a member knows of its cluster at one moment. It is replaced, never changed.
type View struct {
	// Leader is 0 while none is known, and LeaderlessSince then says since when.
	Term, Leader    uint64
	LeaderlessSince time.Time
	Membership      *Membership
	// Store has this member's records, which may be behind the leader's.
	Store *persistence.Store
	// Replaced ends when there is a newer View, and LeaderGone when that has another leader or none.
	Replaced, LeaderGone context.Context //nolint:containedctx // they are lifetimes
	replace, endLeader   context.CancelFunc
}

// View returns the current View.
func (n *Node) View() *View { return n.view.Load() }

func (n *Node) publish() {
	status, old := n.raft.BasicStatus(), n.view.Load()
	if old != nil && old.Term == status.GetTerm() && old.Leader == status.Lead && old.Membership == n.disk.membership && old.Store == n.disk.store {
		return
	}
	v := &View{Term: status.GetTerm(), Leader: status.Lead, LeaderlessSince: time.Now(), Membership: n.disk.membership, Store: n.disk.store}
	v.Replaced, v.replace = context.WithCancel(n.alive)
	if old != nil && old.Leader == v.Leader {
		v.LeaderlessSince, v.LeaderGone, v.endLeader = old.LeaderlessSince, old.LeaderGone, old.endLeader
	} else {
		v.LeaderGone, v.endLeader = context.WithCancel(n.alive)
	}
	if n.view.Store(v); old == nil {
		return
	}
	if old.replace(); old.Leader != v.Leader {
		old.endLeader()
		n.opts.Log.Info("the cluster's leader has changed", "leader", v.Leader, "term", v.Term)
	}
}

// Status describes the cluster as this member sees it. Only the leader knows the others' lag.
func (n *Node) Status() (messages.ClusterStatus, error) {
	var s messages.ClusterStatus
	err := n.do(func() error {
		status, p := n.raft.Status(), n.disk.position
		s = messages.ClusterStatus{Term: status.GetTerm(), LogEntries: p.Last - p.Cut, Members: []messages.ClusterMember{}}
		for _, member := range n.disk.membership.Members {
			shown := messages.ClusterMember{
				ID: member.ID, Address: member.Address, Role: messages.MemberFollower, Up: n.isUp(member.ID),
				ClockOffsetS: n.clocks.offset(member.ID).Round(time.Second).Seconds(),
			}
			switch {
			case member.ID == status.Lead:
				shown.Role, s.Leader = messages.MemberLeader, member.Address
			case member.Learner:
				shown.Role = messages.MemberLearner
			}
			if status.RaftState == raft.StateLeader {
				shown.Lag = status.GetCommit() - min(status.Progress[member.ID].Match, status.GetCommit())
			} else if member.ID == n.identity.ID {
				shown.Lag = status.GetCommit() - p.Applied
			}
			s.Members = append(s.Members, shown)
		}
		return nil
	})
	if err != nil {
		return messages.ClusterStatus{}, err
	}
	return s, nil
}
