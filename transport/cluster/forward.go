package cluster

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/retriever"
	"github.com/crewlatch/crewlatch/transport/team"
)

const (
	// A request that a member passes on has one of these before its path. A client's still bears its key, which the leader checks.
	clientPrefix   = "/peer/v1/client"
	operatorPrefix = "/peer/v1/operator"
	// notLeaderHeader marks the answer of a member that did nothing with such a request.
	notLeaderHeader = "Crewlatch-Not-Leader"

	// leaderWait is how long a request waits for a leader: some elections' worth. A member that has had none for that long refuses at once.
	leaderWait  = 3 * time.Second
	leaderRetry = 20 * time.Millisecond
)

func (l *leadership) serve(w http.ResponseWriter, r *http.Request, prefix string) {
	if prefix == operatorPrefix {
		l.operator.ServeHTTP(w, r.WithContext(link.WithPeer(r.Context(), link.Local)))
	} else {
		l.keyed.ServeHTTP(w, r)
	}
}

func (m *Member) serveForwarded(w http.ResponseWriter, r *http.Request) {
	l, prefix := m.current(), clientPrefix
	if strings.HasPrefix(r.URL.Path, operatorPrefix+"/") {
		prefix = operatorPrefix
	}
	if l == nil {
		w.Header().Set(notLeaderHeader, "true")
		link.WriteError(w, messages.ErrLeaderChanged)
		return
	}
	http.StripPrefix(prefix, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { l.serve(w, r, prefix) })).ServeHTTP(w, r)
}

// toLeader has the leader answer a request, whichever member that is or is about to be. The caller has bounded the body.
// A request may reach two leaders in turn, which is safe for the reason that a client's own retry is.
func (m *Member) toLeader(w http.ResponseWriter, r *http.Request, prefix string) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		retriever.Refuse(w, r, messages.Errorf(messages.InvalidInput, "the request is too large or did not arrive whole: %v", err))
		return
	}
	for began := time.Now(); ; {
		view := m.node.View()
		if l := m.current(); l != nil {
			r.Body = io.NopCloser(bytes.NewReader(body))
			l.serve(w, r, prefix)
			return
		}
		if leader := m.peers.find(view.Leader); leader != nil && leader.forward(view.LeaderGone, w, r, prefix, body) {
			return
		}
		hopeless := view.Leader == 0 && time.Since(view.LeaderlessSince) > leaderWait
		if hopeless || time.Since(began) > leaderWait || m.node.Err() != nil || pause.For(r.Context(), leaderRetry) != nil {
			w.Header().Set(team.NoLeaderHeader, "true")
			retriever.Refuse(w, r, m.whyNoLeader())
			return
		}
	}
}

// forward reports false if it has written nothing to w. It gives up when the member is no longer taken for the leader.
func (p *peer) forward(leads context.Context, w http.ResponseWriter, r *http.Request, prefix string, body []byte) bool {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(leads, cancel)()
	request, err := http.NewRequestWithContext(ctx, r.Method, "https://"+p.address+prefix+r.URL.RequestURI(), bytes.NewReader(body))
	if err != nil {
		return false
	}
	for name, values := range r.Header {
		if name == "Authorization" || name == "Content-Type" || strings.HasPrefix(name, "X-") { // The last are the retriever API's.
			request.Header[name] = values
		}
	}
	response, err := p.requests.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	if response.Header.Get(notLeaderHeader) != "" {
		return false
	}
	maps.Copy(w.Header(), response.Header)
	for name := range response.Trailer { // It needs a chunked body.
		w.Header().Add("Trailer", name)
		w.Header().Del("Content-Length")
	}
	w.WriteHeader(response.StatusCode)
	to := io.Writer(w)
	if response.ContentLength < 0 {
		to = flushing{w}
	}
	if _, err := io.Copy(to, response.Body); err != nil {
		panic(http.ErrAbortHandler) // The client must not take a part for the whole.
	}
	maps.Copy(w.Header(), response.Trailer)
	return true
}

// flushing passes on each event of a stream at once.
type flushing struct{ http.ResponseWriter }

func (f flushing) Write(p []byte) (int, error) {
	n, err := f.ResponseWriter.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(f.ResponseWriter).Flush()
}

func (m *Member) whyNoLeader() error {
	status, err := m.node.Status()
	if err != nil {
		return messages.ErrHubStopped
	}
	voters, up, skewed := 0, 0, false
	for _, member := range status.Members {
		if member.Role != messages.MemberLearner {
			if voters++; member.Up {
				up++
			}
			skewed = skewed || max(member.ClockOffsetS, -member.ClockOffsetS) > messages.MaxClockSkew.Seconds()
		}
	}
	const remedy = "calls work again by themselves once a majority is back. The operator runs `crewlatch cluster status`"
	switch {
	case voters == 0:
		return messages.Errorf(messages.HubUnreachable, "the hub at %s has not heard from its cluster yet", m.info.Address)
	case up > voters/2 && skewed:
		return messages.Errorf(messages.HubUnreachable, "the cluster has no leader: no majority of its hubs' clocks agree to within %s; "+remedy, messages.MaxClockSkew)
	default:
		return messages.Errorf(messages.HubUnreachable, "the cluster has no leader with a majority: the hub at %s hears %d of its %d voting members, itself included; "+remedy,
			m.info.Address, up, voters)
	}
}

// askLeader puts one of this member's own requests to an operator's route of the leader.
func askLeader[R any](ctx context.Context, m *Member, path string, value any) (reply R, err error) {
	raw, err := link.NewClientOn("http://hub", viaLeader{m}).Post(ctx, path, value)
	if err != nil {
		return reply, err
	}
	return messages.As[R](raw)
}

// viaLeader is toLeader as a transport, for short answers.
type viaLeader struct{ *Member }

func (viaLeader) CloseIdleConnections() {}

func (v viaLeader) RoundTrip(r *http.Request) (response *http.Response, err error) {
	defer func() {
		if p := recover(); p == http.ErrAbortHandler { //nolint:errorlint // it is a panic's value
			response, err = nil, messages.ErrLeaderChanged
		} else if p != nil {
			panic(p)
		}
	}()
	w := &recorded{header: http.Header{}}
	v.toLeader(w, r, operatorPrefix)
	return &http.Response{StatusCode: w.status, Body: io.NopCloser(&w.Buffer)}, nil
}

type recorded struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorded) Header() http.Header    { return r.header }
func (r *recorded) WriteHeader(status int) { r.status = status }
func (r *recorded) Flush()                 {}
