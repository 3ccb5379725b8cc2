// Package cluster is a hub as one of three or five. It carries raft's messages between the members
// over mutual TLS, runs the hub's actors while this member leads, and otherwise passes requests to the leader.
package cluster

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/hosted"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/metrics"
	"github.com/crewlatch/crewlatch/transport/team"
)

// handOverWait is how long a leader that stops in order waits for the next.
const handOverWait = 2 * time.Second

// Options configure Open.
type Options struct {
	// Hub is how the actors are started in each term. Its Dir is the member's store.
	Hub    hub.Options
	Server *team.Server
	Meter  *metrics.Metrics
	// Routes returns what a hub serves to keys, and what to its operator.
	Routes func(*hub.Hub) (keyed, operator http.Handler)
}

// Member is a running member of a cluster.
type Member struct {
	opts        Options
	started     time.Time
	node        *hub.Node
	credentials credentials
	info        messages.TeamInfo
	peers       *peers
	mcp         *hosted.Handler
	// leading is nil unless this member's actors run.
	leading atomic.Pointer[leadership]
	list    atomic.Pointer[encodedList]

	failed    chan error
	stopping  chan struct{}
	leader    sync.WaitGroup
	stopPeers context.CancelFunc
}

// leadership is the hub of one term. Its cache of keys goes with it, so no revocation in another term can be missed.
type leadership struct {
	term            *hub.Term
	hub             *hub.Hub
	keyed, operator http.Handler
}

// Open starts a member on its store.
func Open(opts Options) (*Member, error) {
	node, err := hub.OpenNode(hub.NodeOptions{Dir: opts.Hub.Dir, Log: opts.Hub.Log})
	if err != nil {
		return nil, err
	}
	m := &Member{opts: opts, started: time.Now(), node: node, failed: make(chan error, 1), stopping: make(chan struct{})}
	if err := m.identify(); err != nil {
		return nil, errors.Join(err, node.Close())
	}
	m.mcp = hosted.New(hosted.Options{
		System: opts.Hub.System, Log: opts.Hub.Log, Version: opts.Hub.Version, Origin: opts.Server.Origin(),
		// The sessions live here and reach the leader as a machine's do, so they outlast a change of leader.
		Link: func(r *http.Request) link.Link {
			return team.NewHostedClient(r, m.info, m.hubList(m.node.View()), opts.Hub.Log)
		},
	})
	m.peers = &peers{node: node, credentials: m.credentials, byID: map[uint64]*peer{}}
	m.peers.alive, m.stopPeers = context.WithCancel(context.Background())
	m.peers.workers.Go(m.peers.follow)
	node.Start(m.peers)
	m.leader.Go(func() { m.failed <- m.lead() })
	return m, nil
}

func (m *Member) identify() (err error) {
	self := m.node.Identity()
	if err := json.Unmarshal(self.Credentials, &m.credentials); err != nil {
		return fmt.Errorf("the member's credentials are damaged: %w", err)
	}
	if err := m.opts.Server.Keep(self.Address); err != nil {
		return err
	}
	m.info, err = m.opts.Server.Identify(func() ([]byte, error) {
		if m.credentials.HubCA == nil {
			return nil, errors.New("this cluster was founded with --tls-cert, so each of its hubs needs a certificate of that CA")
		}
		return m.credentials.HubCA, nil
	})
	if err == nil && m.info.Pin != m.credentials.Pin {
		err = errors.New("the certificate of --tls-cert is from another CA than the one that the cluster's machines have pinned")
	}
	return err
}

// lead runs the actors in each term that this member leads.
func (m *Member) lead() error {
	for {
		select {
		case <-m.stopping:
			return nil
		case <-m.node.Done():
			return m.node.Err()
		case term := <-m.node.Terms():
			if err := m.serveTerm(term); err != nil {
				return err
			}
		}
	}
}

func (m *Member) serveTerm(term *hub.Term) error {
	settings, keys := m.opts.Hub, m.opts.Server.NewAuthenticator(m.opts.Meter.Refused)
	settings.Term, settings.Team = term, m.opts.Server.HubOptions(m.opts.Meter, keys.Revoke)
	h, err := hub.Open(settings)
	if err != nil {
		return err
	}
	h.Advertise(m.info)
	l := &leadership{term: term, hub: h}
	keyed, operator := m.opts.Routes(h)
	l.keyed, l.operator = m.withHubJoin(l, keys.Guard(h, m.info, m.withList(keyed))), m.withAdmin(l, operator)
	m.leading.Store(l)
	select {
	case <-term.Done():
	case <-m.stopping:
	case err = <-h.Failed():
	}
	m.leading.Store(nil)
	return errors.Join(err, h.Close())
}

// current returns the hub that answers on this member, or nil.
func (m *Member) current() *leadership {
	l := m.leading.Load()
	if l != nil {
		select {
		case <-l.term.Done():
			return nil
		default:
		}
	}
	return l
}

// Failed delivers why the member cannot go on. It should then be closed.
func (m *Member) Failed() <-chan error { return m.failed }

// Close stops the actors, hands the lead to another member if this one has it, and closes the store.
func (m *Member) Close() error {
	m.mcp.Close()
	close(m.stopping)
	m.leader.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), handOverWait)
	defer cancel()
	m.node.Leave(ctx)
	m.stopPeers()
	err := m.node.Close()
	m.peers.wait()
	return err
}

// TLS returns the settings for a connection from another member, and nil for any other.
func (m *Member) TLS(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	if isPeer(hello.ServerName) {
		return m.credentials.config(0, "h2", "http/1.1"), nil
	}
	return nil, nil
}

func (m *Member) loads() []actors.Load {
	if l := m.current(); l != nil {
		return l.hub.Loads()
	}
	return nil
}
