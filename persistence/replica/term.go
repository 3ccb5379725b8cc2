package replica

import (
	"context"
	"encoding/binary"
	"iter"
	"slices"
	"sync"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// Term is a time in which this member leads and serves. It begins once every entry of the log is applied, the first
// of its own raft term among them, so the records hold all that was ever acknowledged and nothing earlier can still commit.
//
// A proposal fails only by the end of its Term, and may then commit all the same. So nothing that was built
// on a Term outlives it: all its later calls fail too, with messages.ErrLeaderChanged.
type Term struct {
	node   *Node
	number uint64
	store  *persistence.Store
	ended  chan struct{}
	// changing is held across a change of the membership. There is one at a time.
	changing sync.Mutex

	// The rest belongs to the node's goroutine. last is the index of the last proposal.
	last      uint64
	proposals []proposal
	// lastChange is the index of the last change of the membership.
	lastChange uint64
	// unconfirmed wait for the next round of heartbeats to start, and rounds for theirs to end.
	unconfirmed []chan error
	rounds      map[uint64][]chan error
}

type proposal struct {
	index  uint64
	result chan error
}

// Terms delivers each Term as it begins.
func (n *Node) Terms() <-chan *Term { return n.terms }

func (n *Node) beginTerm() {
	if n.term != nil {
		return
	}
	status, p := n.raft.BasicStatus(), n.disk.written
	if status.RaftState != raft.StateLeader || status.LeadTransferee != raft.None || p.AppliedTerm != status.GetTerm() || p.Applied != p.Last {
		return
	}
	if !n.mayLead() || n.clocks.behindLog() {
		return
	}
	n.term = &Term{node: n, number: status.GetTerm(), store: n.disk.store, ended: make(chan struct{}), last: p.Last, rounds: map[uint64][]chan error{}}
	select {
	case <-n.terms: // It has ended unseen.
	default:
	}
	n.terms <- n.term
}

func (n *Node) endTerm() {
	if n.term != nil {
		close(n.term.ended)
		n.term = nil
	}
}

// Done is closed when the Term has ended.
func (t *Term) Done() <-chan struct{} { return t.ended }

// Store returns the records for the actors of this Term. The caller closes it.
func (t *Term) Store() *persistence.Store { return t.store.Through(t) }

// Restart ends the Term. If the member still leads, another begins.
func (t *Term) Restart() {
	_ = t.ask(context.Background(), func(chan error) { t.node.endTerm() }) // It can only say that the Term has ended.
}

// ask runs work on the node's goroutine if the Term lasts, and waits for what is then sent on result.
func (t *Term) ask(ctx context.Context, work func(result chan error)) error {
	n, result := t.node, make(chan error, 1)
	err := n.post(ctx, func() {
		if n.term == t && (!n.mayLead() || !n.soleVoter() && t.store.Fault() != nil) {
			n.endTerm() // What the actors have read by this clock, or from this disk, must not count.
		}
		if n.term == t {
			work(result)
		}
	})
	if err != nil {
		return err
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return messages.AsError(ctx.Err())
	case <-t.ended:
		if len(result) > 0 {
			return <-result
		}
		return messages.ErrLeaderChanged
	}
}

// Replicate implements persistence.Replicator. It returns once a majority has synced the entry and this member has applied it.
func (t *Term) Replicate(ops iter.Seq[persistence.Op]) error {
	data := encodeOps(ops)
	return t.ask(context.Background(), func(result chan error) {
		if failpoint.On(failpoint.EarlyAck) { // It looks later, since under load a write is already waiting when the followers fall silent.
			time.AfterFunc(2*tick, func() {
				_ = t.node.post(context.Background(), func() {
					if t.node.term == t && !t.node.soleVoter() && t.node.clocks.noneHeardWithin(tick) {
						t.applied(t.last)
					}
				})
			})
		}
		t.proposed(t.node.raft.Propose(data), result)
	})
}

func (t *Term) proposed(err error, result chan error) {
	if err != nil {
		t.node.endTerm()
		return
	}
	t.last++
	t.proposals = append(t.proposals, proposal{t.last, result})
}

func (t *Term) applied(index uint64) {
	for len(t.proposals) > 0 && t.proposals[0].index <= index {
		t.proposals[0].result <- nil
		t.proposals = t.proposals[1:]
	}
}

// Confirm implements persistence.Replicator, with raft's ReadIndex: a majority answers a heartbeat that is sent after the call.
// There is no index to wait for, since this member applies each write before it is acknowledged.
func (t *Term) Confirm(ctx context.Context) error {
	if failpoint.On(failpoint.UnconfirmedRead) {
		return nil
	}
	return t.ask(ctx, func(result chan error) { t.unconfirmed = append(t.unconfirmed, result) })
}

// startConfirmation starts one round for all who wait.
func (t *Term) startConfirmation() {
	if len(t.unconfirmed) > 0 {
		t.node.lastRound++
		t.rounds[t.node.lastRound], t.unconfirmed = t.unconfirmed, nil
		t.node.raft.ReadIndex(binary.BigEndian.AppendUint64(nil, t.node.lastRound))
	}
}

func (t *Term) confirmed(states []raft.ReadState) {
	for _, state := range states {
		round := binary.BigEndian.Uint64(state.RequestCtx)
		for _, result := range t.rounds[round] {
			result <- nil
		}
		delete(t.rounds, round)
	}
}

// Change has edit change a copy of the membership, and returns once the cluster has agreed on it. edit may add one learner
// with the next id, or remove one member. It must not block. isUp reports whether a member has been heard lately.
func (t *Term) Change(ctx context.Context, edit func(m *Membership, isUp func(id uint64) bool) error) error {
	t.changing.Lock()
	defer t.changing.Unlock()
	for {
		busy := false
		// A caller that left would let the next change overlap its own.
		err := t.ask(context.WithoutCancel(ctx), func(result chan error) {
			if busy = t.changePending(); busy { // A promotion is under way. This waits behind it.
				t.proposals = append(t.proposals, proposal{t.last, result})
				return
			}
			next := t.node.disk.membership.clone()
			if err := edit(next, t.node.isUp); err != nil {
				result <- err
				return
			}
			t.proposeChange(next, result)
		})
		if err != nil || !busy {
			return err
		}
	}
}

func (t *Term) changePending() bool { return t.lastChange > t.node.disk.written.Applied }

func (t *Term) proposeChange(next *Membership, result chan error) {
	n := t.node
	all, up := next.voters(n.isUp)
	switch _, stays := next.Find(n.identity.ID); {
	case all == 0:
		result <- messages.Errorf(messages.InvalidInput, "that is the cluster's only voting member")
	case up <= all/2 && len(next.Members) < len(n.disk.membership.Members):
		result <- messages.Errorf(messages.InvalidInput, "without that member %d of %d would be up, which is no majority; remove a member that is down first", up, all)
	case !stays: // The others could miss that this committed, and wait for a vote that never comes.
		n.handOver()
	default:
		next.Version++
		t.lastChange = t.last + 1
		t.proposed(n.raft.ProposeConfChange(n.disk.membership.changeTo(next)), result)
	}
}

// promote gives a vote to a learner that has caught up and whose clock is right.
func (n *Node) promote() {
	t, m := n.term, n.disk.membership
	if t == nil || t.changePending() || !slices.ContainsFunc(m.Members, func(m Member) bool { return m.Learner }) {
		return
	}
	progress := n.raft.Status().Progress
	for i, member := range m.Members {
		if match := progress[member.ID].Match; member.Learner && match > 0 && match >= n.lastCommit && n.isUp(member.ID) && n.clocks.agrees(member.ID) {
			next := m.clone()
			next.Members[i].Learner = false
			t.proposeChange(next, make(chan error, 1))
			return
		}
	}
}

// handOver ends the Term and offers the lead to the voter that is furthest along. It reports false if there is none.
func (n *Node) handOver() bool {
	n.endTerm()
	status := n.raft.Status()
	if status.LeadTransferee != raft.None {
		return true
	}
	var best uint64
	for id, p := range status.Progress {
		fit := id != n.identity.ID && !p.IsLearner && n.clocks.heardWithin(id, electionTicks*tick) && (n.clocks.agrees(id) || n.clocks.skewed(n.disk.membership))
		if fit && p.Match >= status.Progress[best].Match {
			best = id
		}
	}
	if best != raft.None {
		n.raft.TransferLeader(best)
	}
	return best != raft.None
}

// Leave prepares an orderly stop: the member leads no more, and if it did, it waits for another to take over, or for ctx.
func (n *Node) Leave(ctx context.Context) {
	waits := false
	err := n.do(func() error {
		n.leaving = true
		waits = n.raft.BasicStatus().RaftState == raft.StateLeader && n.handOver()
		return nil
	})
	for view := n.View(); err == nil && waits && (view.Leader == raft.None || view.Leader == n.identity.ID); view = n.View() {
		select {
		case <-view.Replaced.Done():
		case <-ctx.Done():
			return
		}
	}
}
