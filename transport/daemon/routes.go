package daemon

import (
	"context"
	"log/slog"
	"net"
	"net/http"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/hosted"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/metrics"
	"github.com/crewlatch/crewlatch/transport/retriever"
	"github.com/crewlatch/crewlatch/transport/team"
)

// front is all that a hub serves over HTTP.
type front struct {
	traffic
	servers map[*http.Server]net.Listener
	// tcp and meter are nil unless the hub serves a team, and so is mcp.
	tcp   *team.Server
	meter *metrics.Metrics
	mcp   *hosted.Handler
}

// listen prepares the server of the socket, and that of the team.
func (f *front) listen(ctx context.Context, opts Options, settings hub.Options, h *hub.Hub) error {
	mux := http.NewServeMux()
	link.Mount(mux, h)
	retriever.Mount(mux, h)
	mux.Handle("GET /healthz", health(h))
	shared := retriever.Witnessed(h, mux)
	f.servers = map[*http.Server]net.Listener{}
	if f.tcp != nil {
		f.mcp = hosted.New(hosted.Options{Hub: h, System: settings.System, Log: opts.Log, Version: opts.Version, Origin: f.tcp.Origin()})
		mux.Handle(hosted.Path, f.mcp)
		mux.Handle("GET /metrics", f.meter.Handler(h))
		server, listener, err := f.tcp.Prepare(ctx, h, f.count(shared), f.meter.Refused)
		if err != nil {
			return err
		}
		f.servers[server] = listener
	}
	socket, err := opts.Home.listen(ctx)
	f.servers[&http.Server{
		Handler: f.count(withDumps(h, shared)), ReadHeaderTimeout: headerWait, ErrorLog: slog.NewLogLogger(opts.Log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return link.WithPeer(ctx, link.Peer{Tenant: messages.LocalTenant, PID: peerPID(conn)})
		},
	}] = socket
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
