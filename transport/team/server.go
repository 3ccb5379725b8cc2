package team

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// strangerWait is how long a connection may stay without having shown a key.
	strangerWait = 10 * time.Second
	// idleConnection exceeds a client's own limit, so that the client closes first.
	idleConnection = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// maxStreams leaves room on one connection for all the calls of a session. A client opens another for more.
	maxStreams = 2 * messages.MaxCallsInFlight
	// minTiming is the least heartbeat and grace.
	minTiming = 100 * time.Millisecond
)

// Options are the TCP side of a hub.
type Options struct {
	// Listen is HOST:PORT. Empty has the hub serve its own machine alone.
	Listen string
	// Advertise is the HOST or HOST:PORT that invitations hold. Empty is Listen, with the machine's name where that has no host.
	Advertise string
	// CertFile, a chain that ends with its CA, and KeyFile are PEM. Empty uses the hub's own CA.
	CertFile, KeyFile string
	// Heartbeat, Grace and RateLimit are messages.DefaultHeartbeat, DefaultGrace and DefaultRateLimit unless set.
	Heartbeat, Grace time.Duration
	RateLimit        int
}

// Validate checks what can be checked without listening.
func (o Options) Validate() error {
	_, _, err := net.SplitHostPort(o.Listen)
	switch {
	case o == Options{}:
		return nil
	case o.Listen == "":
		return messages.Errorf(messages.InvalidInput, "the settings of a team hub need an address to listen on")
	case err != nil:
		return messages.Errorf(messages.InvalidInput, "the address to listen on must be HOST:PORT or :PORT, not %q", o.Listen)
	case (o.CertFile == "") != (o.KeyFile == ""):
		return messages.Errorf(messages.InvalidInput, "a certificate and its key go together")
	case cmp.Or(o.Heartbeat, minTiming) < minTiming || cmp.Or(o.Grace, minTiming) < minTiming:
		return messages.Errorf(messages.InvalidInput, "the heartbeat and the grace must be at least %s", minTiming)
	}
	return messages.CheckNotNegative("the rate limit", o.RateLimit)
}

// Server is the listener of a team hub.
type Server struct {
	opts     Options
	log      *slog.Logger
	listener net.Listener
	address  string
	// These are set by Identify.
	identity *identity
	info     messages.TeamInfo
	ownCA    []byte
}

// Listen takes the port. Connections wait until Serve.
func Listen(ctx context.Context, opts Options, log *slog.Logger) (*Server, error) {
	opts.Heartbeat, opts.Grace = cmp.Or(opts.Heartbeat, messages.DefaultHeartbeat), cmp.Or(opts.Grace, messages.DefaultGrace)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", opts.Listen)
	if err != nil {
		return nil, err
	}
	s := &Server{opts: opts, log: log, listener: listener}
	if s.address, err = advertised(opts, listener.Addr().(*net.TCPAddr)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return s, nil
}

func advertised(opts Options, bound *net.TCPAddr) (address string, err error) {
	host := opts.Advertise
	if _, _, err := net.SplitHostPort(host); err == nil {
		return host, CheckAddress(host)
	}
	if host == "" {
		if host, _, _ = net.SplitHostPort(opts.Listen); bound.IP.IsUnspecified() {
			host, err = os.Hostname()
		}
	}
	address = net.JoinHostPort(host, fmt.Sprint(bound.Port))
	return address, cmp.Or(err, CheckAddress(address))
}

// HubOptions returns what the hub must be opened with. revoked must tell the Authenticator, and must not block.
func (s *Server) HubOptions(meter hub.Meter, revoked func(keyID string)) *hub.TeamOptions {
	return &hub.TeamOptions{Grace: s.opts.Grace, Meter: meter, Revoked: revoked}
}

// Keep makes the address under which a hub has joined its cluster the advertised one.
func (s *Server) Keep(address string) error {
	host, _, _ := net.SplitHostPort(address)
	if given := s.opts.Advertise; given != "" && given != address && given != host {
		return fmt.Errorf("this hub is in its cluster as %s, not %s; to move it, remove it and join again", address, given)
	}
	s.address = address
	return nil
}

// Again returns the options under which a later Listen gets the same port and address.
func (s *Server) Again() Options {
	opts := s.opts
	host, _, _ := net.SplitHostPort(opts.Listen)
	opts.Listen, opts.Advertise = net.JoinHostPort(host, fmt.Sprint(s.listener.Addr().(*net.TCPAddr).Port)), s.address
	return opts
}

// Origin returns the start of the hub's URLs, as a browser writes it.
func (s *Server) Origin() string { return "https://" + strings.TrimSuffix(s.address, ":443") }

// Close gives up the port, if the server that HTTP has returned has not.
func (s *Server) Close() { _ = s.listener.Close() }

// Identify makes the hub's certificate. ownCA returns the hub's own CA with its key, and is not called if the operator has theirs.
func (s *Server) Identify(ownCA func() ([]byte, error)) (info messages.TeamInfo, err error) {
	if s.opts.CertFile == "" {
		if s.ownCA, err = ownCA(); err != nil {
			return info, fmt.Errorf("making the hub's CA: %w", err)
		}
	}
	host, _, _ := net.SplitHostPort(s.address)
	if s.identity, err = newIdentity(s.ownCA, s.opts, host, s.log); err != nil {
		return info, err
	}
	ca := s.identity.ca
	s.info = messages.TeamInfo{Address: s.address, Pin: pinOf(ca), CA: string(certificatePEM(ca)), Heartbeat: s.opts.Heartbeat, Grace: s.opts.Grace}
	s.log.Info("the hub listens", "listen", s.listener.Addr(), "address", s.info.Address, "pin", s.info.Pin)
	return s.info, nil
}

// Info returns what Identify did.
func (s *Server) Info() messages.TeamInfo { return s.info }

// OwnCA returns what Identify was given, or nil.
func (s *Server) OwnCA() []byte { return s.ownCA }

// HTTP follows Identify. It returns the server of a handler, and the listener to serve it on.
// special, which may be nil, picks other TLS settings for some connections.
func (s *Server) HTTP(handler http.Handler, special func(*tls.ClientHelloInfo) (*tls.Config, error)) (*http.Server, net.Listener) {
	config := &tls.Config{MinVersion: tls.VersionTLS13, GetCertificate: s.identity.certificate, GetConfigForClient: special, NextProtos: []string{"h2", "http/1.1"}}
	open := newConnections(maxStrangers, maxKeyConnections)
	server := &http.Server{
		Handler: handler, TLSConfig: config, ReadHeaderTimeout: strangerWait, IdleTimeout: idleConnection, MaxHeaderBytes: maxHeaderBytes,
		// Strangers' failed handshakes must not fill the log.
		ErrorLog:    slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		HTTP2:       &http.HTTP2Config{MaxConcurrentStreams: maxStreams, SendPingTimeout: s.opts.Heartbeat, PingTimeout: s.opts.Heartbeat, WriteByteTimeout: stallWait},
		ConnContext: open.accept, ConnState: open.follow,
	}
	return server, tls.NewListener(s.listener, config)
}
