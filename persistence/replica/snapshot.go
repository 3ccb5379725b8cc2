package replica

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/crewlatch/crewlatch/persistence"
)

// Snapshot is all the records, on their way to a member that the log cannot bring up to date.
// On the wire it is raft's message with its length, and then a backup.
type Snapshot struct {
	node    *Node
	store   *persistence.Store
	message *raftpb.Message
}

// Write reads the records, their expiries and their place in the log in one transaction, while commits go on.
func (s *Snapshot) Write(w io.Writer) error {
	return s.store.View(func(snap persistence.Snapshot) error {
		now, err := readStored(snap)
		if err != nil {
			return err
		}
		if now.position.AppliedTerm > s.message.GetTerm() {
			return errors.New("this member leads no more")
		}
		s.message.Snapshot = now.snapshot()
		if _, err := protodelim.MarshalTo(w, s.message); err != nil {
			return err
		}
		return snap.Backup(w)
	})
}

// Done tells the node how the transfer went.
func (s *Snapshot) Done(err error) {
	n, outcome := s.node, raft.SnapshotFinish
	if err != nil {
		outcome = raft.SnapshotFailure
		n.opts.Log.Warn("a snapshot did not reach its member", "member", s.message.GetTo(), "error", err)
	}
	_ = n.post(n.alive, func() { n.raft.ReportSnapshot(s.message.GetTo(), outcome) }) // A node that has stopped need not know.
}

// ReceiveSnapshot stages a peer's snapshot beside the store, and swaps the two if raft still wants it.
func (n *Node) ReceiveSnapshot(ctx context.Context, from uint64, r io.Reader) error {
	if !n.receiving.TryLock() {
		return errors.New("another snapshot is being received")
	}
	defer n.receiving.Unlock()
	buffered, message := bufio.NewReader(r), &raftpb.Message{}
	if err := protodelim.UnmarshalFrom(buffered, message); err != nil {
		return err
	}
	if message.GetType() != raftpb.MsgSnap || message.GetFrom() != from || message.GetTo() != n.identity.ID {
		return fmt.Errorf("member %d sent a %s from %d to %d", from, message.GetType(), message.GetFrom(), message.GetTo())
	}
	staged, err := persistence.Stage(n.opts.Dir, buffered, n.opts.Log)
	if err != nil {
		return err
	}
	// Whoever takes the store from here disposes of it: the node's goroutine, unless that has stopped.
	offer, handled := make(chan *persistence.Staged, 1), make(chan struct{})
	offer <- staged
	close(offer)
	err = n.post(ctx, func() {
		defer close(handled)
		if n.incoming = <-offer; n.incoming == nil {
			return
		}
		_ = n.raft.Step(message) // It only refuses kinds of message that this is not.
		if err := n.advance(); err != nil {
			n.halt(err)
		}
		if n.incoming != nil {
			n.incoming.Discard()
			n.incoming = nil
		}
	})
	if err == nil {
		select {
		case <-handled:
		case <-n.alive.Done():
		}
	}
	if left := <-offer; left != nil {
		left.Discard()
	}
	return errors.Join(err, n.Err())
}

// install makes the incoming store this member's own. Its vote goes into it first.
func (n *Node) install(snapshot *raftpb.Snapshot) error {
	d, staged := n.disk, n.incoming
	next := stored{identity: d.identity, position: startingAt(snapshot.GetMetadata().GetIndex(), snapshot.GetMetadata().GetTerm())}
	next.position.Term, next.position.Vote = d.position.Term, d.position.Vote
	if err := json.Unmarshal(snapshot.GetData(), &next.membership); err != nil {
		return err
	}
	if err := staged.Write(next.puts()); err != nil {
		return err
	}
	old := d.store
	n.incoming, d.store = nil, nil
	_ = old.Close() // Its files are about to go.
	if err := staged.Install(); err != nil {
		return err
	}
	store, err := persistence.OpenMember(n.opts.Dir, n.opts.Log)
	if err != nil {
		return err
	}
	*d = disk{MemoryStorage: d.MemoryStorage, stored: next, store: store, written: next.position}
	n.opts.Log.Info("a snapshot has been installed", "index", next.position.Applied)
	return d.ApplySnapshot(snapshot)
}
