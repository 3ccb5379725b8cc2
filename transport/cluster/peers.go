package cluster

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
)

// The routes between members. They exist only on connections with mutual TLS.
const (
	// messagesPath is upgraded to a stream of frames: the sender's clock in Unix microseconds, a length, and a
	// message of raft's, which may be empty. Each empty one is answered with a byte.
	messagesPath = "/peer/v1/messages"
	snapshotPath = "/peer/v1/snapshot"
	// addressHeader is where the sender listens, for a member that does not know it yet.
	addressHeader = "Crewlatch-Address"
	frameHeader   = 12
)

const (
	pingInterval = 250 * time.Millisecond
	// peerWait is how long a peer may take to connect, or say nothing, before its connection is given up.
	peerWait = 2 * time.Second
	redial   = 100 * time.Millisecond
	// maxQueued bounds the messages that wait for one peer. Raft sends again what is dropped.
	maxQueued = 1024
	// snapshotStall is how long either side of a snapshot may make no progress. Its sender first checks every table.
	snapshotStall = 5 * time.Minute
)

// peers is a node's transport. Each peer has a goroutine and a queue of its own, so a dead one holds up nobody.
type peers struct {
	node        *hub.Node
	credentials credentials
	alive       context.Context //nolint:containedctx // it is the transport's lifetime
	workers     sync.WaitGroup

	mu   sync.Mutex
	byID map[uint64]*peer
}

type peer struct {
	id      uint64
	address string
	queue   chan []byte
	stop    context.CancelFunc
	// requests carries all but raft's messages.
	requests *http.Transport
}

// meet starts talking to a member, unless that has begun.
func (ps *peers) meet(id uint64, address string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byID[id] != nil || id == ps.node.Identity().ID || ps.alive.Err() != nil {
		return
	}
	p := &peer{id: id, address: address, queue: make(chan []byte, maxQueued)}
	p.requests = &http.Transport{
		DialTLSContext:    func(ctx context.Context, _, _ string) (net.Conn, error) { return ps.dial(ctx, p, "h2") },
		ForceAttemptHTTP2: true, DisableCompression: true, IdleConnTimeout: time.Minute,
		HTTP2: &http.HTTP2Config{SendPingTimeout: peerWait, PingTimeout: peerWait},
	}
	var ctx context.Context
	ctx, p.stop = context.WithCancel(ps.alive)
	ps.byID[id] = p
	ps.workers.Go(func() { ps.talk(ctx, p) })
}

// follow keeps a peer for each member until the transport ends.
func (ps *peers) follow() {
	for ps.alive.Err() == nil && ps.node.Err() == nil {
		view := ps.node.View()
		for _, member := range view.Membership.Members {
			ps.meet(member.ID, member.Address)
		}
		ps.mu.Lock()
		for id, p := range ps.byID {
			if view.Membership.Removed(id) {
				p.stop()
				delete(ps.byID, id)
			}
		}
		ps.mu.Unlock()
		select {
		case <-view.Replaced.Done():
		case <-ps.alive.Done():
		}
	}
}

// wait follows the end of alive.
func (ps *peers) wait() {
	ps.find(0) // A meet that is under way ends first.
	ps.workers.Wait()
}

func (ps *peers) find(id uint64) *peer {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.byID[id]
}

// Send implements replica.Transport.
func (ps *peers) Send(to uint64, message []byte) {
	if p := ps.find(to); p != nil {
		select {
		case p.queue <- message:
		default:
		}
	}
}

func (ps *peers) dial(ctx context.Context, p *peer, protocol string) (net.Conn, error) {
	config := ps.credentials.config(p.id, protocol)
	config.ServerName = fmt.Sprint("from-", ps.node.Identity().ID, peerDomain)
	return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: peerWait}, Config: config}).DialContext(ctx, "tcp", p.address)
}

var errRemoved = errors.New("it says that this hub has been removed")

// talk keeps a stream open to a peer.
func (ps *peers) talk(ctx context.Context, p *peer) {
	defer p.requests.CloseIdleConnections()
	for ctx.Err() == nil {
		if errors.Is(ps.stream(ctx, p), errRemoved) {
			ps.node.Removed()
			return
		}
		ps.node.Unreachable(p.id)
		_ = pause.For(ctx, redial)
		for range len(p.queue) {
			<-p.queue
		}
	}
}

func (ps *peers) stream(ctx context.Context, p *peer) error {
	conn, err := ps.dial(ctx, p, "http/1.1")
	if err != nil {
		return err
	}
	raw := conn.(*tls.Conn).NetConn() // Closing TLS would first write to it.
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(peerWait))
	in, out := bufio.NewReader(conn), bufio.NewWriterSize(conn, 64<<10)
	fmt.Fprintf(out, "GET %s HTTP/1.1\r\nHost: hub\r\nConnection: Upgrade\r\nUpgrade: crewlatch-raft\r\n%s: %s\r\n\r\n", messagesPath, addressHeader, ps.node.Identity().Address)
	if err := out.Flush(); err != nil {
		return err
	}
	response, err := http.ReadResponse(in, nil) //nolint:bodyclose // closing the connection does
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusGone:
		return errRemoved
	case response.StatusCode != http.StatusSwitchingProtocols:
		return fmt.Errorf("it answered %s", response.Status)
	}
	silent := make(chan error, 1)
	go func() {
		var err error
		for err == nil {
			_ = conn.SetReadDeadline(time.Now().Add(peerWait))
			_, err = in.ReadByte()
		}
		_ = raw.Close()
		silent <- err
	}()
	ping := time.NewTicker(pingInterval)
	defer ping.Stop()
	for message := []byte(nil); ; {
		var header [frameHeader]byte
		binary.BigEndian.PutUint64(header[:], uint64(ps.node.Now().UnixMicro()))
		binary.BigEndian.PutUint32(header[8:], uint32(len(message)))
		_, _ = out.Write(header[:])
		if _, _ = out.Write(message); len(p.queue) == 0 {
			_ = out.Flush() // A failed write ends the reader too.
		}
		select {
		case message = <-p.queue:
		case <-ping.C:
			message = nil
		case err := <-silent:
			return err
		}
	}
}

// receive serves messagesPath for a member.
func (ps *peers) receive(w http.ResponseWriter, r *http.Request, from uint64) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		link.WriteError(w, messages.Errorf(messages.InvalidInput, "this route needs HTTP/1.1"))
		return
	}
	raw := conn.(*tls.Conn).NetConn()
	defer raw.Close()
	defer context.AfterFunc(ps.alive, func() { _ = raw.Close() })()
	ps.meet(from, r.Header.Get(addressHeader))
	_, err = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: crewlatch-raft\r\n\r\n")
	_ = conn.SetDeadline(time.Now().Add(peerWait))
	var header [frameHeader]byte
	for err == nil && !ps.node.View().Membership.Removed(from) {
		if _, err = io.ReadFull(buffered, header[:]); err != nil {
			return
		}
		length := binary.BigEndian.Uint32(header[8:])
		if length > hub.MaxMessageBytes {
			return
		}
		message := make([]byte, length)
		if length == 0 {
			_ = conn.SetDeadline(time.Now().Add(peerWait))
			_, err = conn.Write([]byte{0})
		} else {
			_, err = io.ReadFull(buffered, message)
		}
		if err == nil {
			err = ps.node.Deliver(ps.alive, from, time.UnixMicro(int64(binary.BigEndian.Uint64(header[:]))), message)
		}
	}
}

// SendSnapshot implements replica.Transport.
func (ps *peers) SendSnapshot(to uint64, snapshot *hub.Snapshot) {
	p, leading := ps.find(to), ps.node.View().LeaderGone
	ps.workers.Go(func() {
		if p == nil {
			snapshot.Done(errors.New("its address is not known yet"))
			return
		}
		ctx, cancel := context.WithCancel(leading)
		defer cancel()
		stalled := time.AfterFunc(snapshotStall, cancel)
		defer stalled.Stop()
		body, records := io.Pipe()
		var writing sync.WaitGroup
		writing.Go(func() { records.CloseWithError(snapshot.Write(progress{records, stalled})) })
		err := p.post(ctx, body)
		_ = body.Close()
		if writing.Wait(); err != nil {
			_ = pause.For(ctx, time.Second) // Raft would try again at once.
		}
		snapshot.Done(err)
	})
}

// progress puts off a timer at each write.
type progress struct {
	io.Writer
	stalled *time.Timer
}

func (p progress) Write(data []byte) (int, error) {
	p.stalled.Reset(snapshotStall)
	return p.Writer.Write(data)
}

func (p *peer) post(ctx context.Context, snapshot io.Reader) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+p.address+snapshotPath, snapshot)
	if err != nil {
		return err
	}
	response, err := p.requests.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(io.LimitReader(response.Body, 1000))
		return fmt.Errorf("it answered %s", text)
	}
	return nil
}

func (ps *peers) receiveSnapshot(w http.ResponseWriter, r *http.Request, from uint64) {
	defer context.AfterFunc(ps.alive, func() { _ = r.Body.Close() })()
	if err := ps.node.ReceiveSnapshot(r.Context(), from, r.Body); err != nil {
		link.WriteError(w, err)
	}
}
