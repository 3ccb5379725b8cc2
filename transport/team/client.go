package team

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/retriever"
)

// Client is the link to a team hub. It is a link.Remote.
type Client struct {
	*link.Client
	member  Membership
	pinned  *http.Transport
	router  *router
	witness retriever.Witness
	clock   atomic.Pointer[reading]
}

// reading is the hub's clock at a moment of this machine's monotonic one.
type reading struct{ hub, here time.Time }

// NewClient returns the client of a membership. It keeps the audit log's head and a cluster's addresses in home, and dials when first used.
func NewClient(member Membership, home string, log *slog.Logger) *Client {
	heartbeat := cmp.Or(member.Heartbeat, messages.DefaultHeartbeat)
	origin := "https://" + member.Address
	var c *Client
	c = &Client{
		member: member,
		pinned: &http.Transport{
			DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
				dialer := &tls.Dialer{NetDialer: &net.Dialer{Timeout: 2 * heartbeat}, Config: pinnedConfig(address, member.Pin)}
				if c.router.clustered() {
					dialer.NetDialer.Timeout = memberDial
				}
				conn, err := dialer.DialContext(ctx, network, address)
				if _, explained := errors.AsType[*messages.Error](err); err != nil && !explained {
					err = messages.Errorf(messages.HubUnreachable, "the team hub at %s cannot be reached: %v", address, err)
				}
				return conn, err
			},
			ForceAttemptHTTP2: true, DisableCompression: true, IdleConnTimeout: idleConnection / 2,
			HTTP2: &http.HTTP2Config{SendPingTimeout: heartbeat, PingTimeout: heartbeat, WriteByteTimeout: 2 * heartbeat},
		},
		witness: retriever.NewWitness(retriever.ClientOptions{GeneratedOptions: messages.GeneratedOptions{URL: origin, Key: member.Key}, Home: home, Log: log}),
	}
	c.router = newRouter(c.pinned, member, hubsPath(home))
	c.Client = link.NewClientOn(origin, keyed{c})
	return c
}

// NewHostedClient returns the client with which a member of a cluster acts for the key of a request.
func NewHostedClient(r *http.Request, info messages.TeamInfo, list HubList, log *slog.Logger) *Client {
	key, _ := bearerSecret(r) // It has been admitted.
	c := NewClient(Membership{Member: messages.Member{Address: info.Address, Pin: info.Pin}, Key: key, Heartbeat: info.Heartbeat, Grace: info.Grace}, "", log)
	c.router.list = list
	return c
}

type witnessedKey struct{}

// Ask implements link.Link.
func (c *Client) Ask(ctx context.Context, envelope messages.Envelope, request messages.Message) (any, error) {
	if messages.IsWitnessed(request) {
		ctx = context.WithValue(ctx, witnessedKey{}, true)
	}
	return c.Client.Ask(ctx, envelope, request)
}

// Now implements link.Remote.
func (c *Client) Now() time.Time {
	if last := c.clock.Load(); last != nil {
		return last.hub.Add(time.Since(last.here))
	}
	return time.Now()
}

// Grace implements link.Remote.
func (c *Client) Grace() time.Duration {
	return cmp.Or(c.member.Grace, messages.DefaultGrace) + 2*cmp.Or(c.member.Heartbeat, messages.DefaultHeartbeat)
}

// keyed is a client as the transport of its own link.
type keyed struct{ *Client }

func (c keyed) RoundTrip(r *http.Request) (response *http.Response, err error) {
	r.Header.Set("Authorization", "Bearer "+c.member.Key)
	if r.Context().Value(witnessedKey{}) != nil {
		response, err = c.witness.Send(c.router, r)
	} else {
		response, err = c.router.RoundTrip(r)
	}
	if err != nil {
		return nil, err
	}
	if micros, err := strconv.ParseInt(response.Header.Get(nowHeader), 10, 64); err == nil && response.Header.Get(NoLeaderHeader) == "" {
		c.clock.Store(&reading{time.UnixMicro(micros), time.Now()})
	}
	return response, nil
}

func (c keyed) CloseIdleConnections() { c.pinned.CloseIdleConnections() }
