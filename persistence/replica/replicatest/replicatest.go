// Package replicatest runs a cluster's members in one process, on real stores and a network that a test can cut. It is made for fake time.
package replicatest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/persistence/replica"
)

// Log discards everything.
var Log = slog.New(slog.DiscardHandler)

// Settle outlasts an election, and a member's catching up.
const Settle = 3 * time.Second

// Cluster is the members by id, from 1.
type Cluster struct {
	T       *testing.T
	Members [8]*Member
	// cuts has the routes on which messages are lost.
	cuts sync.Map
}

// Member is a node with its side of the network.
type Member struct {
	*replica.Node
	ID  uint64
	Dir string
	// Skew is added to its clock, and Snapshots counts those that it has been sent whole.
	Skew, Snapshots atomic.Int64
	// BeforeSnapshot, if set, runs after the first bytes of a snapshot for it have been read.
	BeforeSnapshot func()

	cluster *Cluster
	running atomic.Pointer[replica.Node]
	queue   chan delivery
	workers sync.WaitGroup
}

type delivery struct {
	from    uint64
	clock   time.Time
	message []byte
}

// SweepInterval is short, since every tick until then takes real time.
const SweepInterval = 20 * time.Second

// Limits make the log short.
var Limits = replica.LogLimits{Entries: 20, Bytes: 1 << 20}

// New returns a cluster of n voters whose first member leads, with its Term.
func New(t *testing.T, n int) (*Cluster, *replica.Term) {
	c := &Cluster{T: t}
	for id := range c.Members {
		c.Members[id] = &Member{ID: uint64(id), Dir: filepath.Join(t.TempDir(), "store"), cluster: c, queue: make(chan delivery, 1024)}
		t.Cleanup(c.Members[id].Stop)
	}
	first := c.Members[replica.FounderID]
	require.NoError(t, replica.Found(first.Dir, nil, first.identity(), nil, Log))
	require.NoError(t, first.Start())
	term := <-first.Terms()
	for range n - 1 {
		require.NoError(t, c.Add(term).Start())
	}
	time.Sleep(Settle)
	return c, term
}

func (m *Member) identity() replica.Identity {
	return replica.Identity{ID: m.ID, Address: fmt.Sprint("hub", m.ID, ":1"), Credentials: []byte("null")}
}

// Add makes a learner that has not started.
func (c *Cluster) Add(term *replica.Term) (m *Member) {
	require.NoError(c.T, term.Change(c.T.Context(), func(next *replica.Membership, _ func(uint64) bool) error {
		next.LastID++
		m = c.Members[next.LastID]
		next.Members = append(next.Members, replica.Member{ID: m.ID, Address: m.identity().Address, Learner: true})
		return nil
	}))
	require.NoError(c.T, replica.Prepare(m.Dir, m.identity(), Log))
	return m
}

// Start opens the member's store and has it take part.
func (m *Member) Start() error {
	now := func() time.Time { return time.Now().Add(time.Duration(m.Skew.Load())) }
	node, err := replica.Open(replica.Options{Dir: m.Dir, Log: Log, Limits: Limits, Now: now, SweepInterval: SweepInterval})
	if err != nil {
		return err
	}
	m.Node = node
	m.running.Store(node)
	node.Start(m)
	m.workers.Go(func() {
		ping := time.NewTicker(250 * time.Millisecond)
		defer ping.Stop()
		for {
			select {
			case d := <-m.queue:
				_ = node.Deliver(context.Background(), d.from, d.clock, d.message) // A node that has stopped takes none.
			case <-ping.C:
				for to := range m.cluster.Members {
					m.Send(uint64(to), nil)
				}
			case <-node.Done():
				return
			}
		}
	})
	return nil
}

// Stop closes the member without handing anything over.
func (m *Member) Stop() {
	if node := m.running.Swap(nil); node != nil {
		_ = node.Close() // A test may have broken its disk.
		m.workers.Wait()
	}
}

// reach returns the node at the end of a route that works, or nil.
func (m *Member) reach(to uint64) *replica.Node {
	if _, cut := m.cluster.cuts.Load([2]uint64{m.ID, to}); cut || to == m.ID {
		return nil
	}
	return m.cluster.Members[to].running.Load()
}

// Send implements replica.Transport.
func (m *Member) Send(to uint64, message []byte) {
	if m.reach(to) != nil {
		select {
		case m.cluster.Members[to].queue <- delivery{m.ID, time.Now().Add(time.Duration(m.Skew.Load())), message}:
		default:
		}
	}
}

// SendSnapshot implements replica.Transport.
func (m *Member) SendSnapshot(to uint64, snapshot *replica.Snapshot) {
	m.workers.Go(func() {
		node, receiver := m.reach(to), m.cluster.Members[to]
		if node == nil {
			snapshot.Done(errors.New("it cannot be reached"))
			return
		}
		r, w := io.Pipe()
		m.workers.Go(func() { w.CloseWithError(snapshot.Write(w)) })
		err := node.ReceiveSnapshot(context.Background(), m.ID, &pausing{Reader: r, between: receiver.BeforeSnapshot})
		if _ = r.Close(); err == nil {
			receiver.Snapshots.Add(1)
		}
		snapshot.Done(err)
	})
}

// pausing runs between after its first read.
type pausing struct {
	io.Reader
	between func()
}

func (p *pausing) Read(data []byte) (int, error) {
	n, err := p.Reader.Read(data)
	if between := p.between; between != nil {
		p.between = nil
		between()
	}
	return n, err
}

// Cut loses the messages from one member to others.
func (c *Cluster) Cut(from uint64, to ...uint64) {
	for _, id := range to {
		c.cuts.Store([2]uint64{from, id}, nil)
	}
}

// Isolate loses all messages from and to a member.
func (c *Cluster) Isolate(id uint64) {
	for other := range uint64(len(c.Members)) {
		c.Cut(id, other)
		c.Cut(other, id)
	}
}

// Mend ends all cuts.
func (c *Cluster) Mend() { c.cuts.Clear() }

// NextTerm lets the cluster settle, and returns the member that has begun a Term which still lasts, or nil.
func (c *Cluster) NextTerm() (*Member, *replica.Term) {
	time.Sleep(Settle)
	synctest.Wait()
	for _, m := range c.Members {
		if m.running.Load() != nil && len(m.Terms()) > 0 {
			if term := <-m.Terms(); !Ended(term) {
				return m, term
			}
		}
	}
	return nil, nil
}

// Ended reports whether a Term has.
func Ended(term *replica.Term) bool {
	select {
	case <-term.Done():
		return true
	default:
		return false
	}
}
