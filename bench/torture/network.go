package main

import (
	"io"
	"net"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
)

// network is a proxy in front of each hub, which can hold up what one caller sends it.
type network struct {
	listeners []net.Listener
	// cuts has the routes that are down.
	cuts sync.Map
}

// route is the connections that a member, or for machines any client, has opened to a hub.
type route struct {
	from uint64
	to   *rig.Hub
}

const machines = 0

// caller is in the server name with which a member opens a connection.
var caller = regexp.MustCompile(`from-(\d+)\.member`)

// front gives a hub its proxy's address.
func (n *network) front(h *rig.Hub) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	h.Address, n.listeners = listener.Addr().String(), append(n.listeners, listener)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go n.carry(conn, h)
		}
	}()
	return nil
}

func (n *network) carry(near net.Conn, h *rig.Hub) {
	defer near.Close()
	hello := make([]byte, 8<<10)
	size, err := near.Read(hello)
	if err != nil {
		return
	}
	r := route{machines, h}
	if match := caller.FindSubmatch(hello[:size]); match != nil {
		r.from, _ = strconv.ParseUint(string(match[1]), 10, 64) // The pattern has only digits.
	}
	far, err := net.Dial("tcp", h.Listen)
	if err != nil {
		return
	}
	defer far.Close()
	if _, err := (gated{far, n, r}).Write(hello[:size]); err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(gated{far, n, r}, near) // Either end may go at any time.
		_ = far.Close()
	}()
	_, _ = io.Copy(gated{near, n, r}, far)
}

// gated holds data while its route is down, and then delivers it late, as TCP does.
type gated struct {
	conn io.Writer
	*network
	route
}

func (g gated) Write(p []byte) (int, error) {
	for _, down := g.cuts.Load(g.route); down; _, down = g.cuts.Load(g.route) {
		time.Sleep(10 * time.Millisecond)
	}
	return g.conn.Write(p)
}

// cut takes routes down, and returns the function that mends them.
func (n *network) cut(routes []route) (mend func()) {
	for _, r := range routes {
		n.cuts.Store(r, nil)
	}
	return func() {
		for _, r := range routes {
			n.cuts.Delete(r)
		}
	}
}

func (n *network) close() {
	for _, listener := range n.listeners {
		_ = listener.Close()
	}
}
