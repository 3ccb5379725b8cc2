package daemon

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/cluster"
	"github.com/crewlatch/crewlatch/transport/hosted"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/metrics"
	"github.com/crewlatch/crewlatch/transport/retriever"
	"github.com/crewlatch/crewlatch/transport/team"
)

// front is all that a hub's process serves over HTTP, as a single hub or as a member of a cluster.
type front struct {
	traffic
	servers map[*http.Server]net.Listener
	// local is the server of the socket. socket and store are those entries of the home as the
	// hub has them. store is nil for a member of a cluster, which replaces its own.
	local         *http.Server
	socket, store os.FileInfo
	// tcp is nil unless the hub serves a team.
	tcp *team.Server
	// failed delivers why the hub cannot go on, and close stops it while its connections are still open.
	failed <-chan error
	close  func() error
}

// routes returns what every hub serves. mux takes more, behind the same check of the witness header.
func routes(h *hub.Hub) (shared http.Handler, mux *http.ServeMux) {
	mux = http.NewServeMux()
	link.Mount(mux, h)
	retriever.Mount(mux, h)
	mux.Handle("GET /healthz", health(h))
	return retriever.Witnessed(h, mux), mux
}

// openSingle starts a single hub, and returns what its socket serves. found is as in cluster.Single.
func (f *front) openSingle(ctx context.Context, settings hub.Options, found func() error) (http.Handler, error) {
	var mcp *hosted.Handler
	var keys *team.Authenticator
	var meter *metrics.Metrics
	if f.tcp != nil {
		meter = metrics.New()
		keys = f.tcp.NewAuthenticator(meter.Refused)
		settings.Team = f.tcp.HubOptions(meter, func(key string) {
			keys.Revoke(key)
			mcp.Revoke(key) // It is set before any request is served.
		})
	}
	h, err := hub.Open(settings)
	if err != nil {
		return nil, err
	}
	f.failed, f.close = h.Failed(), h.Close
	f.store, _ = os.Stat(settings.Dir)
	shared, mux := routes(h)
	if f.tcp == nil {
		return cluster.Single(nil, found, withDumps(h, shared)), nil
	}
	info, err := f.tcp.Identify(func() ([]byte, error) { return team.KeepCA(ctx, h) })
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	h.Advertise(info)
	mcp = hosted.New(hosted.Options{Hub: h, System: settings.System, Log: settings.Log, Version: settings.Version, Origin: f.tcp.Origin()})
	f.close = func() error {
		mcp.Close()
		return h.Close()
	}
	mux.Handle(hosted.Path, mcp)
	mux.Handle("GET /metrics", meter.Handler(h.Loads))
	server, listener := f.tcp.HTTP(keys.Guard(h, info, f.count(shared)), nil)
	f.servers[server] = listener
	return cluster.Single(&info, found, withDumps(h, shared)), nil
}

// openMember starts a member of a cluster, and returns what its socket serves.
func (f *front) openMember(settings hub.Options) (http.Handler, error) {
	m, err := cluster.Open(cluster.Options{Hub: settings, Server: f.tcp, Meter: metrics.New(), Routes: func(h *hub.Hub) (keyed, operator http.Handler) {
		shared, _ := routes(h)
		return shared, withDumps(h, shared)
	}})
	if err != nil {
		return nil, err
	}
	f.failed, f.close = m.Failed(), m.Close
	server, listener := f.tcp.HTTP(f.count(m.Remote()), m.TLS)
	f.servers[server] = listener
	return m.Local(dumpPath+string(messages.DumpCheck), serveDump), nil
}

// listen adds the server of the socket.
func (f *front) listen(ctx context.Context, opts Options, handler http.Handler) error {
	f.local = &http.Server{
		Handler: f.count(handler), ReadHeaderTimeout: headerWait, ErrorLog: slog.NewLogLogger(opts.Log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return link.WithPeer(ctx, link.Peer{Tenant: messages.LocalTenant, PID: peerPID(conn)})
		},
	}
	return f.bind(ctx, opts.Home)
}

// bind makes the socket.
func (f *front) bind(ctx context.Context, home Home) error {
	listener, err := home.listen(ctx)
	if err == nil {
		f.servers[f.local] = listener
		f.socket, _ = os.Stat(home.Path(socketFile))
	}
	return err
}

func health(h *hub.Hub) http.Handler {
	type verdict struct {
		OK bool `json:"ok"`
		*messages.Error
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), messages.ReachTimeout)
		defer cancel()
		if err := h.CheckHealth(ctx); err != nil {
			link.WriteJSON(w, http.StatusServiceUnavailable, verdict{Error: messages.AsError(err)})
			return
		}
		link.WriteJSON(w, http.StatusOK, verdict{OK: true})
	})
}
