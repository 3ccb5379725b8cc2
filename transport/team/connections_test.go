package team

import (
	"crypto/tls"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/messages"
)

type fakeConn struct {
	net.Conn
	from   byte
	closed bool
}

func (c *fakeConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, c.from)} }

func (c *fakeConn) Close() error {
	c.closed = true
	return nil
}

func TestNeitherStrangersNorOneKeyUseUpTheConnections(t *testing.T) {
	all := newConnections(4, 2)
	var opened []*tls.Conn
	open := func(host byte) (*fakeConn, *http.Request) {
		raw := &fakeConn{from: host}
		opened = append(opened, tls.Server(raw, nil))
		return raw, new(http.Request).WithContext(all.accept(t.Context(), opened[len(opened)-1]))
	}
	slow, slowRequest := open(1)
	oldest, _ := open(2)
	for range 10 {
		open(2)
	}
	assert.True(t, oldest.closed && !slow.closed)
	assert.Equal(t, 4, all.strangerCount)

	assert.NoError(t, keepOpenFor(slowRequest, "a"))
	assert.NoError(t, keepOpenFor(slowRequest, "a"))
	_, second := open(1)
	_, third := open(1)
	assert.NoError(t, keepOpenFor(second, "a"))
	assert.Equal(t, messages.Overloaded, messages.CodeOf(keepOpenFor(third, "a")))
	assert.NoError(t, keepOpenFor(third, "b"))
	for _, conn := range opened {
		all.follow(conn, http.StateClosed)
	}
	assert.Zero(t, len(all.open)+len(all.strangers)+len(all.perKey)+all.strangerCount)
}
