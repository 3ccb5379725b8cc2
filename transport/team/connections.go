package team

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	// maxStrangers bounds the connections that have shown no key yet. Past it, the host with the most loses its oldest.
	maxStrangers = 4096
	// maxKeyConnections leaves room for all the sessions of a machine.
	maxKeyConnections = 2048
)

// connections counts a server's, so that neither strangers nor one key can use up its descriptors.
type connections struct {
	mostStrangers, mostPerKey int

	mu   sync.Mutex
	open map[net.Conn]*connection
	// strangers is by host, oldest first.
	strangers     map[string][]*connection
	strangerCount int
	perKey        map[string]int
}

type connection struct {
	all *connections
	// raw can be closed without waiting for the other side.
	raw  net.Conn
	host string
	// timer closes a stranger's connection, and is nil for any other. key is the first that it was counted for.
	timer *time.Timer
	key   string
	ended bool
}

type connectionKey struct{}

func newConnections(mostStrangers, mostPerKey int) *connections {
	return &connections{
		mostStrangers: mostStrangers, mostPerKey: mostPerKey,
		open: map[net.Conn]*connection{}, strangers: map[string][]*connection{}, perKey: map[string]int{},
	}
}

// accept is the server's ConnContext.
func (all *connections) accept(ctx context.Context, conn net.Conn) context.Context {
	c := &connection{all: all, raw: conn.(*tls.Conn).NetConn()}
	c.host, _, _ = net.SplitHostPort(conn.RemoteAddr().String())
	all.mu.Lock()
	defer all.mu.Unlock()
	c.timer = time.AfterFunc(strangerWait, func() { _ = c.raw.Close() })
	all.open[conn], all.strangers[c.host] = c, append(all.strangers[c.host], c)
	if all.strangerCount++; all.strangerCount > all.mostStrangers {
		var most []*connection
		for _, ofHost := range all.strangers {
			if len(ofHost) > len(most) {
				most = ofHost
			}
		}
		_ = most[0].raw.Close()
		most[0].dropStranger()
	}
	return context.WithValue(ctx, connectionKey{}, c)
}

// dropStranger needs the mutex.
func (c *connection) dropStranger() {
	if c.timer == nil {
		return
	}
	c.timer.Stop()
	c.timer = nil
	c.all.strangerCount--
	if c.all.strangers[c.host] = slices.DeleteFunc(c.all.strangers[c.host], func(other *connection) bool { return other == c }); len(c.all.strangers[c.host]) == 0 {
		delete(c.all.strangers, c.host)
	}
}

// follow is the server's ConnState.
func (all *connections) follow(conn net.Conn, state http.ConnState) {
	if state != http.StateClosed && state != http.StateHijacked {
		return
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	c := all.open[conn]
	if c == nil {
		return
	}
	delete(all.open, conn)
	if c.dropStranger(); c.key != "" {
		if all.perKey[c.key]--; all.perKey[c.key] == 0 {
			delete(all.perKey, c.key)
		}
	}
	c.ended = true
}

// KeepOpen spares the connection of a request, whose sender has proved who it is, the end that a stranger's meets.
func KeepOpen(r *http.Request) {
	c := r.Context().Value(connectionKey{}).(*connection)
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	c.dropStranger()
}

// keepOpenFor is KeepOpen within a key's limit. A connection that is already kept, as another hub's is, counts for no key.
func keepOpenFor(r *http.Request, key string) error {
	c := r.Context().Value(connectionKey{}).(*connection)
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if c.timer == nil || c.ended {
		return nil
	}
	if c.all.perKey[key] >= c.all.mostPerKey {
		return messages.Errorf(messages.Overloaded, "this key has %d connections open, which is the limit", c.all.mostPerKey).RetryAfter(time.Second)
	}
	c.dropStranger()
	c.key = key
	c.all.perKey[key]++
	return nil
}
