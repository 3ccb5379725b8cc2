package main

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// fault is what a proxy does to a connection from some moment on.
type fault int32

const (
	none fault = iota
	// stall passes nothing on and closes nothing, as a network does that has gone silent.
	stall
	// dropReplies passes on what the client sends, and loses what the hub answers.
	dropReplies
	// cutAtReply closes the connection in place of the hub's next answer.
	cutAtReply
)

// proxy stands between sessions and a hub, on loopback.
type proxy struct {
	address string
	// fresh is the fault of the connections that are yet to come.
	fresh atomic.Int32

	mu    sync.Mutex
	pipes []*pipe
}

type pipe struct {
	client, hub net.Conn
	fault       atomic.Int32
}

func (p *pipe) close() {
	_ = p.client.Close()
	_ = p.hub.Close()
}

func newProxy(t *testing.T, hub string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &proxy{address: listener.Addr().String()}
	var accepting, copying sync.WaitGroup
	accepting.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			onward, err := net.Dial("tcp", hub)
			if err != nil {
				_ = client.Close()
				continue
			}
			c := &pipe{client: client, hub: onward}
			p.mu.Lock()
			c.fault.Store(p.fresh.Load())
			p.pipes = append(p.pipes, c)
			p.mu.Unlock()
			copying.Go(func() { c.copy(c.hub, c.client) })
			copying.Go(func() { c.copy(c.client, c.hub) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		p.cut()
		copying.Wait()
	})
	return p
}

func (p *pipe) copy(to, from net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		switch now, reply := fault(p.fault.Load()), from == p.hub; {
		case now == stall && err != nil:
			return
		case err != nil, now == cutAtReply && reply:
			p.close()
			return
		case now == stall, now == dropReplies && reply:
		default:
			_, _ = to.Write(buffer[:n]) // The other direction's read sees a failure.
		}
	}
}

// afflict gives the open connections a fault.
func (p *proxy) afflict(f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.pipes {
		c.fault.CompareAndSwap(int32(none), int32(f))
	}
}

// cut closes the open connections.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.pipes {
		c.close()
	}
	p.pipes = nil
}
