package replica

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// What a member keeps in its store beside the hub's records.
var (
	identityKey   = persistence.MemberRecords.Str("identity")
	membershipKey = persistence.MemberRecords.Str("membership")
	positionKey   = persistence.MemberRecords.Str("position")
	// logKey is followed by an entry's index.
	logKey = persistence.MemberRecords.Str("log")
)

// Identity is what a member alone knows.
type Identity struct {
	ID      uint64 `json:"id"`
	Address string `json:"address"`
	// Credentials are the transport's, which needs them before there is any leader.
	Credentials json.RawMessage `json:"credentials"`
}

// position is how far a member has come. Every transaction stores it, so it always matches the log and the records.
type position struct {
	// Term, Vote and Commit are raft's hard state.
	Term, Vote, Commit uint64
	// The log holds the entries after Cut, up to Last. A key past Last is left over from a suffix that was replaced.
	Cut, CutTerm, Last uint64
	// Applied is the last entry whose operations are in the records.
	Applied, AppliedTerm uint64
}

// startingAt is the position of a store that holds the records up to an entry, and no log.
func startingAt(index, term uint64) position {
	return position{Term: term, Commit: index, Cut: index, CutTerm: term, Last: index, Applied: index, AppliedTerm: term}
}

func (p position) put() persistence.Op {
	data, _ := binary.Append(nil, binary.BigEndian, p) // Its size is fixed.
	return positionKey.Put(data)
}

// stored is all of a member's own records but the log.
type stored struct {
	identity   Identity
	membership *Membership
	position   position
}

func (s stored) puts() []persistence.Op {
	return []persistence.Op{identityKey.Put(messages.MustJSON(s.identity)), membershipKey.Put(messages.MustJSON(s.membership)), s.position.put()}
}

func readStored(snap persistence.Snapshot) (s stored, err error) {
	identity, _, identityErr := identityKey.Get(snap)
	membership, _, membershipErr := membershipKey.Get(snap)
	at, _, positionErr := positionKey.Get(snap)
	if err := cmp.Or(identityErr, membershipErr, positionErr); err != nil {
		return s, err
	}
	_, err = binary.Decode(at, binary.BigEndian, &s.position)
	if err := errors.Join(err, json.Unmarshal(identity, &s.identity), json.Unmarshal(membership, &s.membership)); err != nil {
		return s, fmt.Errorf("the member's own records are damaged: %w", err)
	}
	return s, nil
}

// disk is a member's log and records, and raft's view of them. The log is kept in memory too.
//
// Changes gather in a batch, which is written when it is full or at flush. Each leaves a state that a restart can go on from.
type disk struct {
	*raft.MemoryStorage
	stored
	store *persistence.Store
	// logBytes is the size of the entries' data.
	logBytes int

	batch []persistence.Op
	cost  int
	// written is the position on disk.
	written position
}

func loadDisk(store *persistence.Store) (*disk, error) {
	d := &disk{MemoryStorage: raft.NewMemoryStorage(), store: store}
	return d, store.View(func(snap persistence.Snapshot) (err error) {
		if d.stored, err = readStored(snap); err != nil {
			return err
		}
		p := d.position
		if d.written = p; p.Cut > 0 {
			if err := d.ApplySnapshot(&raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: new(p.Cut), Term: new(p.CutTerm)}}); err != nil {
				return err
			}
		}
		var entries []*raftpb.Entry
		for index := p.Cut + 1; index <= p.Last; index++ {
			data, _, err := logKey.Num(index).Get(snap)
			entry := &raftpb.Entry{}
			if err = cmp.Or(err, proto.Unmarshal(data, entry)); err != nil || entry.GetIndex() != index {
				return fmt.Errorf("entry %d of the cluster's log is missing or damaged: %w", index, cmp.Or(err, errEntry))
			}
			entries, d.logBytes = append(entries, entry), d.logBytes+len(entry.GetData())
		}
		return d.Append(entries)
	})
}

// InitialState implements raft.Storage. Raft panics on a commit index outside what is applied and what is stored.
func (d *disk) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	p := d.position
	return &raftpb.HardState{Term: new(p.Term), Vote: new(p.Vote), Commit: new(max(min(p.Commit, p.Last), p.Applied))}, d.membership.confState(), nil
}

// Snapshot implements raft.Storage. It only names the place: Snapshot.Write reads the records, at that entry or a later one.
func (d *disk) Snapshot() (*raftpb.Snapshot, error) { return d.snapshot(), nil }

func (s stored) snapshot() *raftpb.Snapshot {
	return &raftpb.Snapshot{
		Data:     messages.MustJSON(s.membership),
		Metadata: &raftpb.SnapshotMetadata{Index: new(s.position.Applied), Term: new(s.position.AppliedTerm), ConfState: s.membership.confState()},
	}
}

// add puts ops into the batch, so that they go into one transaction. The caller then moves the position to match.
func (d *disk) add(ops ...persistence.Op) error {
	cost := 0
	for _, op := range ops {
		cost += op.Cost()
	}
	if len(d.batch) > 0 && (d.cost+cost > persistence.MaxCommitCost || len(d.batch)+len(ops) > persistence.MaxCommitOps) {
		if err := d.flush(); err != nil {
			return err
		}
	}
	d.batch, d.cost = append(d.batch, ops...), d.cost+cost
	return nil
}

// unwritten reports whether a flush would store more than a commit index, which raft can learn again.
func (d *disk) unwritten() bool {
	now := d.position
	now.Commit = d.written.Commit
	return len(d.batch) > 0 || now != d.written
}

func (d *disk) flush() error {
	if !d.unwritten() {
		return nil
	}
	if err := d.store.Write(append(d.batch, d.position.put())); err != nil {
		return err
	}
	clear(d.batch)
	d.batch, d.cost, d.written = d.batch[:0], 0, d.position
	return nil
}

func (d *disk) setHardState(state *raftpb.HardState) {
	if !raft.IsEmptyHardState(state) {
		d.position.Term, d.position.Vote, d.position.Commit = state.GetTerm(), state.GetVote(), state.GetCommit()
	}
}

// append adds entries to the log, in place of any with the same or a higher index.
func (d *disk) append(entries []*raftpb.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	for _, replaced := range d.between(entries[0].GetIndex(), d.position.Last) {
		d.logBytes -= len(replaced.GetData())
	}
	for _, entry := range entries {
		data, err := proto.Marshal(entry)
		if err == nil {
			err = d.add(logKey.Num(entry.GetIndex()).Put(data))
		}
		if err != nil {
			return err
		}
		d.position.Last, d.logBytes = entry.GetIndex(), d.logBytes+len(entry.GetData())
	}
	return d.Append(entries)
}

// between returns the log's entries from first to last.
func (d *disk) between(first, last uint64) []*raftpb.Entry {
	if first > last {
		return nil
	}
	entries, _ := d.Entries(first, last+1, 1<<62) // The callers stay within the log.
	return entries
}

// apply puts a committed entry into the records, and returns it if it changes the membership.
// It reads no record, so its outcome depends on no clock.
func (d *disk) apply(entry *raftpb.Entry) (change *raftpb.ConfChange, err error) {
	if entry.GetType() == raftpb.EntryNormal {
		var ops []persistence.Op
		if ops, err = decodeOps(entry.GetData()); err == nil {
			err = d.add(ops...)
		}
	} else {
		var next *Membership
		change = &raftpb.ConfChange{}
		if err = cmp.Or(proto.Unmarshal(entry.GetData(), change), json.Unmarshal(change.GetContext(), &next)); err == nil {
			err, d.membership = d.add(membershipKey.Put(change.GetContext())), next
		}
	}
	if err != nil {
		return nil, fmt.Errorf("applying entry %d: %w", entry.GetIndex(), err)
	}
	d.position.Applied, d.position.AppliedTerm = entry.GetIndex(), entry.GetTerm()
	return change, nil
}

// cut drops old entries that are applied, down to the limits. It keeps those after needed, unless the log has grown past maxLogBytes.
func (d *disk) cut(limits LogLimits, needed uint64) error {
	const entriesPerCut = 2000
	p := &d.position
	before := p.Cut
	for _, entry := range d.between(p.Cut+1, min(p.Applied, p.Cut+entriesPerCut)) {
		if p.Last-p.Cut <= limits.Entries && d.logBytes <= limits.Bytes || entry.GetIndex() > needed && d.logBytes <= maxLogBytes && p.Last-p.Cut <= maxLogEntries {
			break
		}
		if err := d.add(logKey.Num(entry.GetIndex()).Delete()); err != nil {
			return err
		}
		p.Cut, p.CutTerm, d.logBytes = entry.GetIndex(), entry.GetTerm(), d.logBytes-len(entry.GetData())
	}
	if p.Cut == before {
		return nil
	}
	return d.Compact(p.Cut)
}
