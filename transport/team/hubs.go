package team

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/internal/private"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// HubsHeader has a HubList, on each answer of a cluster's leader to a key.
	HubsHeader = "Crewlatch-Hubs"
	// NoLeaderHeader marks the answer of a member that found no leader to pass the request to.
	NoLeaderHeader = "Crewlatch-No-Leader"
	// HubsPath answers with the member's HubList once that has a leader, and a higher term or version than the query's.
	HubsPath = "/team/v1/hubs"

	// followAfter is how long requests may be open before the client asks the members to tell it of a new leader.
	// A leader that is frozen or cut off says nothing, and pings take ten seconds to show it.
	followAfter = 250 * time.Millisecond
	// avoidFor is how long a hub that has failed is tried last.
	avoidFor = 30 * time.Second
	// memberDial bounds a connection's set-up where there are other hubs to try.
	memberDial = 2 * time.Second
	// resendWithin is how long a request may have been open and still go to another hub as it is. After that its sender decides.
	resendWithin = 4 * time.Second
	maxListBytes = 8 << 10
)

// HubList is a cluster as its clients know it.
type HubList struct {
	Cluster string `json:"cluster"`
	// Term orders what is known of Leader, and Version what is known of Hubs.
	Term    uint64   `json:"term"`
	Leader  string   `json:"leader"`
	Version uint64   `json:"version"`
	Hubs    []string `json:"hubs"`
}

func parseHubList(data []byte) (list HubList, ok bool) {
	ok = json.Unmarshal(data, &list) == nil && list.Cluster != "" && len(list.Hubs) <= messages.MaxMembers &&
		!slices.ContainsFunc(append([]string{list.Leader}, list.Hubs...), func(address string) bool { return CheckAddress(address) != nil })
	return list, ok
}

var errNewLeader = messages.Errorf(messages.HubUnreachable, "the cluster has a new leader")

// router sends each request to a cluster's leader, or to a member that can pass it on. For a single hub it changes nothing.
type router struct {
	next http.RoundTripper
	// joined is the address in the membership, and path the file that keeps the list, or empty.
	joined, key, path string

	mu   sync.Mutex
	list HubList
	// header is the last HubsHeader, which need not be read again.
	header string
	failed map[string]time.Time
	open   map[*attempt]struct{}
	// overdue runs out, and late is set, once requests have been open for followAfter.
	overdue *time.Timer
	late    bool
	// following ends the request for news that each member has.
	following map[string]context.CancelFunc
}

// attempt is a request at one hub, until the end of its answer.
type attempt struct {
	address string
	cancel  context.CancelCauseFunc
}

func newRouter(next http.RoundTripper, member Membership, path string) *router {
	r := &router{
		next: next, joined: member.Address, key: member.Key, path: path,
		failed: map[string]time.Time{}, open: map[*attempt]struct{}{}, following: map[string]context.CancelFunc{},
	}
	data, _ := os.ReadFile(path) // Without the file, the first answer brings the list.
	if list, ok := parseHubList(data); ok {
		r.list = list
	}
	return r
}

func (r *router) clustered() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.list.Cluster != ""
}

// RoundTrip may send a request to several hubs in turn. That is safe for all that the link sends: a write has its request id.
func (r *router) RoundTrip(request *http.Request) (*http.Response, error) {
	var tried []string
	var failure error
	var leaderless *http.Response
	for began := time.Now(); len(tried) == 0 || time.Since(began) < resendWithin && request.Context().Err() == nil; {
		ctx, a := r.begin(request.Context(), tried)
		if a == nil {
			break
		}
		response, err := r.next.RoundTrip(addressed(ctx, request, a.address, len(tried) > 0))
		if tried = append(tried, a.address); err == nil {
			response.Body = body{response.Body, ctx, func() { r.end(a) }}
			if leaderless != nil {
				_ = leaderless.Body.Close()
			}
			if response.Header.Get(NoLeaderHeader) == "" {
				r.answered(a, response)
				return response, nil
			}
			leaderless = response
		} else {
			if errors.Is(context.Cause(ctx), errNewLeader) {
				err, tried = errNewLeader, []string{a.address}
			}
			r.end(a)
			// Another server at one old address is no reason to distrust the cluster.
			if failure == nil || messages.CodeOf(failure) == messages.TrustChanged {
				failure = err
			}
		}
		if request.Context().Err() == nil {
			r.avoid(a.address)
		}
	}
	if leaderless != nil { // It says more than a refused connection.
		return leaderless, nil
	}
	return nil, failure
}

func addressed(ctx context.Context, request *http.Request, address string, again bool) *http.Request {
	request = request.WithContext(ctx)
	target := *request.URL
	target.Host, request.Host, request.URL = address, address, &target
	if again && request.GetBody != nil {
		request.Body, _ = request.GetBody() // It reads from memory.
	}
	return request
}

// body ends its attempt when it is closed.
type body struct {
	io.ReadCloser
	ctx context.Context //nolint:containedctx // it is the attempt's
	end func()
}

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && errors.Is(context.Cause(b.ctx), errNewLeader) {
		err = errNewLeader
	}
	return n, err
}

func (b body) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}

// begin picks the first hub, the leader before the others, that has not failed lately, or else the one that failed longest ago.
func (r *router) begin(ctx context.Context, tried []string) (context.Context, *attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := &attempt{}
	for _, address := range slices.Concat([]string{r.list.Leader}, r.list.Hubs, []string{r.joined}) {
		if time.Since(r.failed[address]) > avoidFor {
			delete(r.failed, address)
		}
		if address != "" && !slices.Contains(tried, address) && (a.address == "" || r.failed[address].Before(r.failed[a.address])) {
			a.address = address
		}
	}
	if a.address == "" {
		return ctx, nil
	}
	ctx, a.cancel = context.WithCancelCause(ctx)
	if r.open[a] = struct{}{}; len(r.open) == 1 {
		r.overdue = time.AfterFunc(followAfter, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.late = len(r.open) > 0
			r.follow()
		})
	}
	return ctx, a
}

func (r *router) end(a *attempt) {
	a.cancel(nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.open, a); len(r.open) == 0 {
		r.overdue.Stop()
		r.late = false
		r.follow()
	}
}

func (r *router) avoid(address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed[address] = time.Now()
}

// answered takes the list from an answer. One without a list comes from a single hub, as after a cluster's recovery.
func (r *router) answered(a *attempt, response *http.Response) {
	header := response.Header.Get(HubsHeader)
	r.mu.Lock()
	defer r.mu.Unlock()
	if header == "" && r.list.Cluster != "" && response.StatusCode == http.StatusOK {
		r.list, r.header = HubList{Leader: a.address}, ""
		r.follow()
	}
	if header == r.header || header == "" {
		return
	}
	if list, ok := parseHubList([]byte(header)); ok {
		if r.header = header; list.Cluster != r.list.Cluster {
			r.list = HubList{Cluster: list.Cluster}
		}
		r.learn(list, a)
	}
}

// learn takes what is newer in a list. At a new leader, it ends the attempts at other hubs, except the one that brought the news. It needs the mutex.
func (r *router) learn(list HubList, bearer *attempt) {
	news := false
	if list.Term > r.list.Term {
		for a := range r.open {
			if a != bearer && a.address != list.Leader && r.list.Leader != "" && list.Leader != r.list.Leader {
				a.cancel(errNewLeader)
			}
		}
		delete(r.failed, list.Leader)
		r.list.Term, r.list.Leader, news = list.Term, list.Leader, true
	}
	if list.Version > r.list.Version {
		r.list.Version, r.list.Hubs, news = list.Version, list.Hubs, true
	}
	if r.follow(); news && r.path != "" {
		_ = private.Replace(r.path, messages.MustJSON(r.list)) // The next process then learns it from a hub.
	}
}

// follow keeps one request for news open at each member while requests are overdue, and otherwise none. It needs the mutex.
func (r *router) follow() {
	for address, stop := range r.following {
		if !r.late || !slices.Contains(r.list.Hubs, address) {
			stop()
			delete(r.following, address)
		}
	}
	for _, address := range r.list.Hubs {
		if r.late && r.following[address] == nil {
			ctx, stop := context.WithCancel(context.Background())
			r.following[address] = stop
			go func() {
				for rest := followAfter; ctx.Err() == nil; {
					if r.awaitNews(ctx, address) {
						rest = followAfter
					} else {
						_ = pause.For(ctx, rest)
						rest = min(2*rest, memberDial)
					}
				}
			}()
		}
	}
}

// awaitNews reports whether the member answered with something that was news when it was asked.
func (r *router) awaitNews(ctx context.Context, address string) bool {
	r.mu.Lock()
	known := r.list
	r.mu.Unlock()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://%s%s?term=%d&version=%d", address, HubsPath, known.Term, known.Version), nil)
	if err != nil {
		return false
	}
	request.Header.Set("Authorization", "Bearer "+r.key)
	response, err := r.next.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(io.LimitReader(response.Body, maxListBytes)) // A part of it does not parse.
	list, ok := parseHubList(data)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !ok || list.Cluster != r.list.Cluster {
		return false
	}
	r.learn(list, nil)
	return list.Term > known.Term || list.Version > known.Version
}
