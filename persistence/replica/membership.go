package replica

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/crewlatch/crewlatch/messages"
)

// Member is one hub of a cluster.
type Member struct {
	ID      uint64 `json:"id"`
	Address string `json:"address"`
	// Learner is set until the member has caught up. A learner gets the log and has no vote.
	Learner bool `json:"learner,omitempty"`
	// JoinedWith stands for the invitation and the key that it joined with, so that a lost answer can be asked for again.
	JoinedWith messages.SecretHash `json:"joined_with,omitempty"`
}

// Invitation lets one hub join.
type Invitation struct {
	Hash      messages.SecretHash `json:"hash"`
	ExpiresAt time.Time           `json:"expires_at"`
}

// Membership is who belongs to a cluster. Each change is an entry of the log that holds all of it.
type Membership struct {
	// Cluster tells this cluster from any other, also from one that was founded on the same records.
	Cluster string `json:"cluster"`
	// Version counts the changes.
	Version uint64   `json:"version"`
	Members []Member `json:"members"`
	// LastID is the highest id that a member has had. None is given twice.
	LastID      uint64       `json:"last_id"`
	Invitations []Invitation `json:"invitations,omitempty"`
	// Authority is what the leader issues members' certificates with.
	Authority []byte `json:"authority"`
}

// Find returns the member with an id.
func (m *Membership) Find(id uint64) (Member, bool) {
	if i := slices.IndexFunc(m.Members, func(member Member) bool { return member.ID == id }); i >= 0 {
		return m.Members[i], true
	}
	return Member{}, false
}

// Removed reports whether an id was a member's and is no more.
func (m *Membership) Removed(id uint64) bool {
	_, found := m.Find(id)
	return !found && id <= m.LastID
}

func (m *Membership) clone() *Membership {
	c := *m
	c.Members, c.Invitations = slices.Clone(m.Members), slices.Clone(m.Invitations)
	return &c
}

func (m *Membership) confState() *raftpb.ConfState {
	state := &raftpb.ConfState{}
	for _, member := range m.Members {
		if member.Learner {
			state.Learners = append(state.Learners, member.ID)
		} else {
			state.Voters = append(state.Voters, member.ID)
		}
	}
	return raftpb.EnsureConfState(state)
}

// voters returns how many members have a vote, and how many of those pass a test.
func (m *Membership) voters(test func(id uint64) bool) (all, passing int) {
	for _, member := range m.Members {
		if !member.Learner {
			if all++; test(member.ID) {
				passing++
			}
		}
	}
	return all, passing
}

// changeTo returns raft's form of the step to next, which adds, promotes or removes at most one member.
func (m *Membership) changeTo(next *Membership) *raftpb.ConfChange {
	change := &raftpb.ConfChange{Type: raftpb.ConfChangeUpdateNode.Enum(), Context: messages.MustJSON(next)}
	for _, member := range m.Members {
		if now, stays := next.Find(member.ID); !stays {
			change.Type, change.NodeId = raftpb.ConfChangeRemoveNode.Enum(), new(member.ID)
		} else if member.Learner && !now.Learner {
			change.Type, change.NodeId = raftpb.ConfChangeAddNode.Enum(), new(member.ID)
		}
	}
	if next.LastID > m.LastID {
		change.Type, change.NodeId = raftpb.ConfChangeAddLearnerNode.Enum(), new(next.LastID)
	}
	return change
}
