// Package replica makes a store one of several copies, kept equal by etcd's raft.
//
// A Node owns one member's store. While it leads, it hands out a Term, which is the Replicator
// that the hub's actors commit through. The package has no network: a Transport carries its messages.
package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	// A leader sends a heartbeat at every tick. After electionTicks without one, or up to twice that, a follower stands.
	tick          = 50 * time.Millisecond
	electionTicks = 10
	// Silence is how long a member may send nothing before it counts as down.
	Silence = 3 * electionTicks * tick

	// MaxMessageBytes bounds a message between members: a batch of entries, and one largest entry on top.
	MaxMessageBytes  = 16 << 20
	maxBatchBytes    = 1 << 20
	maxInflight      = 256
	maxInflightBytes = 32 << 20
	// maxQueued bounds the work that waits for the node's goroutine. Past it, callers wait.
	maxQueued = 1024

	// The log grows up to these for a member that is catching up.
	maxLogBytes   = 512 << 20
	maxLogEntries = 1 << 20
	// cutTicks is the time between cuts of the log, and sweepInterval that between looks for expired records.
	cutTicks      = 4
	sweepInterval = messages.ReceiptRetention / 6
)

// LogLimits is how much of its log a member keeps. One that lacks an earlier entry gets a snapshot.
type LogLimits struct {
	Entries uint64
	Bytes   int
}

var defaultLimits = LogLimits{Entries: 10_000, Bytes: 32 << 20}

// ErrRemoved stops a member that no longer belongs to its cluster.
var ErrRemoved = errors.New("this hub has been removed from its cluster")

// Transport carries a node's messages. No method may block: a message that cannot be sent at once is dropped.
type Transport interface {
	// Send has the member call Deliver with the message.
	Send(to uint64, message []byte)
	// SendSnapshot has the member call ReceiveSnapshot with what Snapshot.Write writes, and then calls Snapshot.Done.
	SendSnapshot(to uint64, snapshot *Snapshot)
}

// Options configure Open.
type Options struct {
	Dir string
	Log *slog.Logger
	// The rest has defaults.
	SweepInterval time.Duration
	Limits        LogLimits
	Now           func() time.Time
}

// Node is one member. It is safe for concurrent use.
type Node struct {
	opts      Options
	identity  Identity
	transport Transport
	// inbox has the work for the node's goroutine.
	inbox chan func()
	terms chan *Term
	view  atomic.Pointer[View]
	// receiving is held while a snapshot is staged.
	receiving sync.Mutex

	// alive ends when the node has stopped, with the reason as its cause.
	alive   context.Context //nolint:containedctx // it is the node's lifetime
	halt    context.CancelCauseFunc
	workers sync.WaitGroup

	// The rest belongs to the node's goroutine.
	raft   *raft.RawNode
	disk   *disk
	clocks clocks
	// term is nil unless this member leads and may serve.
	term *Term
	// leaving says that the member is about to stop, and must not lead again.
	leaving bool
	// incoming is the snapshot that is being offered to raft.
	incoming *persistence.Staged
	ticks    uint64
	// lastRound numbers the confirmations across Terms, since one of an earlier Term may still be under way.
	lastRound uint64
	// lastCommit is the commit index at the tick before.
	lastCommit uint64
}

// Open opens a member's store. The node does nothing before Start.
func Open(opts Options) (*Node, error) {
	if opts.Limits = cmp.Or(opts.Limits, defaultLimits); opts.Now == nil {
		opts.Now = failpoint.Now
	}
	n := &Node{opts: opts, inbox: make(chan func(), maxQueued), terms: make(chan *Term, 1), clocks: clocks{now: opts.Now, readings: map[uint64]reading{}}}
	store, err := persistence.OpenMember(opts.Dir, opts.Log)
	if err != nil {
		return nil, err
	}
	if n.disk, err = loadDisk(store); err == nil {
		n.identity, n.clocks.self = n.disk.identity, n.disk.identity.ID
		n.raft, err = raft.NewRawNode(&raft.Config{
			ID: n.identity.ID, Storage: n.disk, Applied: n.disk.position.Applied, Logger: raftLog{opts.Log},
			HeartbeatTick: 1, ElectionTick: electionTicks, PreVote: true, CheckQuorum: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
			MaxSizePerMsg: maxBatchBytes, MaxInflightMsgs: maxInflight, MaxInflightBytes: maxInflightBytes,
		})
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	n.alive, n.halt = context.WithCancelCause(context.Background())
	n.publish()
	return n, nil
}

// Identity returns who this member is.
func (n *Node) Identity() Identity { return n.identity }

// Start has the node take part in its cluster.
func (n *Node) Start(transport Transport) {
	n.transport = transport
	n.workers.Go(func() {
		n.halt(n.run())
		n.endTerm()
	})
	n.workers.Go(n.sweep)
}

// Done is closed when the node has stopped, by Close or for the reason that Err gives.
func (n *Node) Done() <-chan struct{} { return n.alive.Done() }

// Err returns why the node has stopped.
func (n *Node) Err() error { return context.Cause(n.alive) }

// Removed stops a node whose peer says that it no longer belongs.
func (n *Node) Removed() { n.halt(ErrRemoved) }

// Close stops the node and closes its store.
func (n *Node) Close() error {
	n.halt(messages.ErrHubStopped)
	n.workers.Wait()
	if n.disk.store == nil {
		return nil
	}
	return n.disk.store.Close()
}

// post queues work for the node's goroutine.
func (n *Node) post(ctx context.Context, work func()) error {
	select {
	case n.inbox <- work:
		return nil
	case <-ctx.Done():
		return messages.AsError(ctx.Err())
	case <-n.alive.Done():
		return messages.ErrLeaderChanged
	}
}

// do runs work on the node's goroutine, and returns its error.
func (n *Node) do(work func() error) error {
	result := make(chan error, 1)
	if err := n.post(context.Background(), func() { result <- work() }); err != nil {
		return err
	}
	select {
	case err := <-result:
		return err
	case <-n.alive.Done():
		return messages.ErrLeaderChanged
	}
}

// Deliver takes a message from a peer, with the peer's clock as it sent it. An empty message only says that.
func (n *Node) Deliver(ctx context.Context, from uint64, clock time.Time, data []byte) error {
	message := &raftpb.Message{}
	if err := proto.Unmarshal(data, message); err != nil {
		return err
	}
	if len(data) > 0 && (message.GetFrom() != from || message.GetTo() != n.identity.ID || message.GetType() == raftpb.MsgSnap) {
		return fmt.Errorf("member %d sent a %s from %d to %d", from, message.GetType(), message.GetFrom(), message.GetTo())
	}
	heard := reading{clock, time.Now()}
	return n.post(ctx, func() {
		n.clocks.readings[from] = heard
		if len(message.GetEntries()) > 0 {
			n.clocks.written = clock
		}
		if len(data) > 0 && (message.GetType() != raftpb.MsgTimeoutNow || n.mayLead()) {
			_ = n.raft.Step(message) // It refuses the answers of a member that it no longer knows.
		}
	})
}

// Now is the clock that a transport sends with each message.
func (n *Node) Now() time.Time { return n.opts.Now() }

// Unreachable tells the node that messages to a member were lost.
func (n *Node) Unreachable(id uint64) {
	_ = n.post(n.alive, func() { n.raft.ReportUnreachable(id) }) // A node that has stopped need not know.
}

func (n *Node) mayLead() bool { return !n.leaving && !n.clocks.skewed(n.disk.membership) }

func (n *Node) run() error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	if n.disk.membership.Removed(n.identity.ID) {
		return ErrRemoved
	}
	if n.soleVoter() {
		_ = n.raft.Campaign() // It only spares the wait for an election.
	}
	for n.alive.Err() == nil {
		if err := n.advance(); err != nil {
			return err
		}
		select {
		case <-n.alive.Done():
		case work := <-n.inbox:
			// All that waits shares one sync.
			work()
			for left := len(n.inbox); left > 0 && n.alive.Err() == nil; left-- {
				(<-n.inbox)()
			}
		case <-ticker.C:
			if err := n.onTick(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *Node) soleVoter() bool {
	all, own := n.disk.membership.voters(func(id uint64) bool { return id == n.identity.ID })
	return all == 1 && own == 1
}

func (n *Node) onTick() error {
	// With no peer to leave the work to, a member goes on as a single hub does.
	if err := n.disk.store.Fault(); err != nil && !n.soleVoter() {
		return err
	}
	n.raft.Tick()
	status, needed := n.raft.BasicStatus(), uint64(math.MaxUint64)
	if status.RaftState == raft.StateLeader {
		n.raft.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
			if n.clocks.heardWithin(id, Silence) && id != n.identity.ID {
				needed = min(needed, max(p.Match, p.PendingSnapshot, p.Next-1))
			}
		})
		if !n.mayLead() {
			n.handOver()
		}
		n.promote()
	}
	n.lastCommit = status.GetCommit()
	if n.ticks++; n.ticks%cutTicks == 0 {
		if err := n.disk.cut(n.opts.Limits, needed); err != nil {
			return err
		}
	}
	return n.disk.flush()
}

// advance carries out all that raft has ready. Any error stops the member: it never skips an entry.
func (n *Node) advance() error {
	for {
		if n.term != nil {
			n.term.startConfirmation()
		}
		if !n.raft.HasReady() {
			n.beginTerm()
			n.publish()
			return nil
		}
		status := n.raft.BasicStatus()
		leads := status.RaftState == raft.StateLeader
		if n.term != nil && (!leads || status.GetTerm() != n.term.number) {
			n.endTerm() // Before another leader's entries take the places of its proposals.
		}
		ready := n.raft.Ready()
		late := n.sendEarly(ready)
		if n.term != nil {
			n.term.confirmed(ready.ReadStates)
		}
		if err := n.store(ready, leads); err != nil {
			return err
		}
		for _, message := range late {
			n.send(message)
		}
		if n.term != nil {
			n.term.applied(n.disk.written.Applied)
		}
		if n.disk.membership.Removed(n.identity.ID) {
			return ErrRemoved
		}
		n.raft.Advance(ready)
	}
}

// store writes what a Ready holds. A follower leaves committed entries in the batch, to share the next sync or tick.
func (n *Node) store(ready raft.Ready, leads bool) error {
	n.disk.setHardState(ready.HardState)
	if !raft.IsEmptySnap(ready.Snapshot) {
		if err := n.install(ready.Snapshot); err != nil {
			return fmt.Errorf("installing a snapshot: %w", err)
		}
	}
	if err := n.disk.append(ready.Entries); err != nil {
		return err
	}
	now := ready.MustSync || leads
	for _, entry := range ready.CommittedEntries {
		change, err := n.disk.apply(entry)
		if err != nil {
			return err
		}
		if change != nil {
			n.raft.ApplyConfChange(change)
			now = true
		}
	}
	if now {
		return n.disk.flush()
	}
	return nil
}

// sendEarly sends the messages that promise nothing about this member's disk, so that
// the leader's sync and its followers' overlap. It returns those that must wait for the sync.
func (n *Node) sendEarly(ready raft.Ready) (late []*raftpb.Message) {
	// Raft follows each commit with an empty append, which doubles the traffic of a lone writer.
	// Unless the membership changes, the followers can wait for the next entry or heartbeat to hear of it.
	quiet := len(ready.CommittedEntries) > 0 && !slices.ContainsFunc(ready.CommittedEntries, func(e *raftpb.Entry) bool { return len(e.GetData()) == 0 || e.GetType() != raftpb.EntryNormal })
	for _, message := range ready.Messages {
		if quiet && message.GetType() == raftpb.MsgApp && len(message.GetEntries()) == 0 {
			continue
		}
		switch message.GetType() {
		case raftpb.MsgApp, raftpb.MsgHeartbeat, raftpb.MsgHeartbeatResp:
			n.send(message)
		default:
			late = append(late, message)
		}
	}
	return late
}

func (n *Node) send(message *raftpb.Message) {
	switch kind := message.GetType(); {
	case kind == raftpb.MsgSnap:
		n.transport.SendSnapshot(message.GetTo(), &Snapshot{node: n, store: n.disk.store, message: message})
	case kind == raftpb.MsgPreVote && !n.mayLead():
	default:
		data, _ := proto.Marshal(message) // Raft's own messages are well formed.
		n.transport.Send(message.GetTo(), data)
	}
}

// sweep deletes expired records, by a time that a majority's clocks vouch for.
func (n *Node) sweep() {
	ticker := time.NewTicker(cmp.Or(n.opts.SweepInterval, sweepInterval))
	defer ticker.Stop()
	for {
		select {
		case <-n.alive.Done():
			return
		case <-ticker.C:
		}
		var before time.Time
		var store *persistence.Store
		err := n.do(func() error {
			before, store = n.Now().Add(-2*messages.MaxClockSkew), n.disk.store
			if all, agreeing := n.disk.membership.voters(func(id uint64) bool { return n.isUp(id) && n.clocks.agrees(id) }); agreeing <= all/2 {
				return errors.New("no majority vouches for this machine's clock")
			}
			return nil
		})
		if err == nil {
			err = store.Sweep(n.alive, before, func(drop func() error) error {
				return n.do(func() error {
					if n.disk.store != store {
						return errors.New("a snapshot has replaced the store")
					}
					return drop()
				})
			})
		}
		if err != nil && n.alive.Err() == nil {
			n.opts.Log.Warn("expired records stay for now", "error", err)
		}
	}
}

func (n *Node) isUp(id uint64) bool { return id == n.identity.ID || n.clocks.heardWithin(id, Silence) }
