package cluster

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/hosted"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/team"
)

// newsWait is how long a request for news of the cluster is held.
const newsWait = 10 * time.Minute

// Remote returns what the member serves on its port.
func (m *Member) Remote() http.Handler {
	keys := m.opts.Server.NewAuthenticator(m.opts.Meter.Refused)
	own := func(next http.Handler) http.Handler { return keys.Admit(m.findKey, next) }
	toLeader := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.toLeader(w, r, clientPrefix) })
	checked := own(toLeader)

	clients := http.NewServeMux()
	clients.Handle(hosted.Path, own(m.mcp))
	clients.Handle("GET /metrics", own(m.metrics()))
	clients.Handle("GET "+team.HubsPath, own(http.HandlerFunc(m.serveNews)))
	for _, path := range []string{team.JoinPath, joinPath} { // These bear an invitation, which only the leader can judge.
		clients.Handle("POST "+path, http.MaxBytesHandler(toLeader, maxAdminBytes))
	}
	clients.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if l := m.current(); l != nil {
			l.keyed.ServeHTTP(w, r)
		} else {
			checked.ServeHTTP(w, r)
		}
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isPeer(r.TLS.ServerName) {
			m.servePeer(w, r)
		} else {
			clients.ServeHTTP(w, r)
		}
	})
}

func (m *Member) servePeer(w http.ResponseWriter, r *http.Request) {
	from, err := m.credentials.peerID(r.TLS)
	if err != nil {
		link.WriteError(w, messages.Errorf(messages.Denied, "this connection is no member's: %v", err))
		return
	}
	if m.node.View().Membership.Removed(from) {
		w.Header().Set(notLeaderHeader, "true")
		link.WriteJSON(w, http.StatusGone, messages.Errorf(messages.HubUnreachable, "member %d has been removed from the cluster", from))
		return
	}
	team.KeepOpen(r)
	switch r.URL.Path {
	case messagesPath:
		m.peers.receive(w, r, from)
	case snapshotPath:
		m.peers.receiveSnapshot(w, r, from)
	default:
		m.serveForwarded(w, r)
	}
}

// Local returns what the member serves on its socket. It answers for its own process and disk, and leaves the rest to the leader.
// checkPath is the route that checks the store, and serveCheck serves it.
func (m *Member) Local(checkPath string, serveCheck func(http.ResponseWriter, func(io.Writer) error)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, messages.MaxLineBytes)
		m.toLeader(w, r, operatorPrefix)
	})
	describe := func(w http.ResponseWriter, _ *http.Request) {
		info := m.opts.Hub.Describe(m.started, m.node.View().Store.Room() != nil, &m.info)
		info.Clustered = true
		link.WriteJSON(w, http.StatusOK, info)
	}
	mux.HandleFunc("POST "+link.PathOf(messages.DescribeHub{}), describe)
	mux.HandleFunc("POST "+link.PathOf(messages.StopHub{}), func(w http.ResponseWriter, r *http.Request) {
		m.opts.Hub.Stop()
		describe(w, r)
	})
	mux.Handle("GET /metrics", m.metrics())
	mux.HandleFunc("GET "+checkPath, func(w http.ResponseWriter, _ *http.Request) {
		serveCheck(w, func(io.Writer) error { return m.node.View().Store.Verify() })
	})
	mux.Handle("POST "+statusPath, answer(func(r *http.Request, _ struct{}) (messages.ClusterStatus, error) {
		if status, err := askLeader[messages.ClusterStatus](r.Context(), m, statusPath, struct{}{}); err == nil {
			return status, nil
		}
		status, err := m.node.Status()
		status.Leader = "" // Whoever it takes for the leader does not answer as one.
		return status, err
	}))
	return mux
}

func (m *Member) metrics() http.Handler {
	return m.opts.Meter.ClusterHandler(m.loads, m.node.Identity().ID, m.node.Status)
}

// findKey goes by this member's copy, so that metrics and news need no majority. Whatever the key then asks of the hub, the leader checks again.
func (m *Member) findKey(ctx context.Context, hash messages.SecretHash) (key messages.KeyInfo, err error) {
	key, found := hub.FindKey(m.node.View(), hash)
	switch {
	case !found: // It may be newer than the copy.
		return askLeader[messages.KeyInfo](ctx, m, keyPath, hash)
	case !key.RevokedAt.IsZero():
		m.mcp.Revoke(key.ID)
		return key, messages.ErrRevoked
	default:
		return key, nil
	}
}

// encodedList is a view's list of hubs as a header has it.
type encodedList struct {
	view *hub.View
	text string
}

func (m *Member) hubList(view *hub.View) team.HubList {
	list := team.HubList{Cluster: view.Membership.Cluster, Version: view.Membership.Version}
	for _, member := range view.Membership.Members {
		if list.Hubs = append(list.Hubs, member.Address); member.ID == view.Leader {
			list.Term, list.Leader = view.Term, member.Address
		}
	}
	return list
}

// withList tells each client of the leader where the hubs are.
func (m *Member) withList(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		view, list := m.node.View(), m.list.Load()
		if list == nil || list.view != view {
			list = &encodedList{view, string(messages.MustJSON(m.hubList(view)))}
			m.list.Store(list)
		}
		w.Header().Set(team.HubsHeader, list.text)
		next.ServeHTTP(w, r)
	})
}

// serveNews serves team.HubsPath.
func (m *Member) serveNews(w http.ResponseWriter, r *http.Request) {
	term, _ := strconv.ParseUint(r.URL.Query().Get("term"), 10, 64) // With none, any list is news.
	version, _ := strconv.ParseUint(r.URL.Query().Get("version"), 10, 64)
	ctx, cancel := context.WithTimeout(r.Context(), newsWait)
	defer cancel()
	for {
		view := m.node.View()
		if list := m.hubList(view); list.Leader != "" && (list.Term > term || list.Version > version) || ctx.Err() != nil || m.node.Err() != nil {
			link.WriteJSON(w, http.StatusOK, list)
			return
		}
		select {
		case <-view.Replaced.Done():
		case <-ctx.Done():
		}
	}
}
