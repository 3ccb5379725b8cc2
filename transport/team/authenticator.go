package team

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/retriever"
)

const (
	// keyBudget bounds the bytes of one key's requests in flight. Each counts at least minWeight, so there are at most 8,192.
	keyBudget = 256 << 20
	minWeight = 32 << 10
	// stallWait is how long a client may take over a request's body, or hold up a write.
	stallWait = 30 * time.Second
	// nowHeader is the hub's clock, in Unix microseconds, as it answers.
	nowHeader = "Crewlatch-Now"
)

// Authenticator lets in the requests that bear a key, within that key's limits.
type Authenticator struct {
	perSecond int
	refused   func(messages.Code)

	mu sync.Mutex
	// passes are by key id. That of a revoked key stays, so that a request which has just been authenticated finds it.
	passes map[string]*keyLimiter
}

// keyLimiter is one key at the gate.
type keyLimiter struct {
	// hash and info are set once the key has been authenticated. The authenticator's mutex guards them.
	hash messages.SecretHash
	info messages.KeyInfo

	valid  context.Context //nolint:containedctx // it is the key's lifetime
	revoke context.CancelFunc
	rate   *rate.Limiter
	budget *semaphore.Weighted
}

// NewAuthenticator returns one that knows no key yet. refused is told of each request that it turns away.
func (s *Server) NewAuthenticator(refused func(messages.Code)) *Authenticator {
	return &Authenticator{perSecond: cmp.Or(s.opts.RateLimit, messages.DefaultRateLimit), refused: refused, passes: map[string]*keyLimiter{}}
}

// keyLimiter needs the mutex.
func (g *Authenticator) keyLimiter(id string) *keyLimiter {
	p := g.passes[id]
	if p == nil {
		p = &keyLimiter{rate: rate.NewLimiter(rate.Limit(g.perSecond), 2*g.perSecond), budget: semaphore.NewWeighted(keyBudget)}
		p.valid, p.revoke = context.WithCancel(context.Background())
		g.passes[id] = p
	}
	return p
}

// Revoke shuts a key out, and ends its requests.
func (g *Authenticator) Revoke(id string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.keyLimiter(id).revoke()
}

// Bearer returns the hash of the secret that a request bears.
func Bearer(r *http.Request) (messages.SecretHash, error) {
	secret, err := bearerSecret(r)
	return messages.HashSecret(secret), err
}

func bearerSecret(r *http.Request) (string, error) {
	kind, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if secret = strings.TrimSpace(secret); !strings.EqualFold(kind, "Bearer") || secret == "" {
		return "", messages.Errorf(messages.Denied, "the hub serves nothing without a key; send it as Authorization: Bearer KEY")
	}
	return secret, nil
}

// FindKey returns the key with a hash, or why it opens nothing.
type FindKey func(context.Context, messages.SecretHash) (messages.KeyInfo, error)

// Guard serves routes to the keys of h, and lets machines join. It remembers each key, so Revoke must hear of all that h revokes.
func (g *Authenticator) Guard(h *hub.Hub, info messages.TeamInfo, routes http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST "+JoinPath, serveJoin(h, info))
	mux.Handle("/", g.Admit(func(ctx context.Context, hash messages.SecretHash) (key messages.KeyInfo, err error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		if p := g.passes[hash.KeyID()]; p != nil && p.hash == hash {
			return p.info, nil
		}
		g.mu.Unlock()
		key, err = hub.AskOwn(ctx, h, messages.Caller{}, messages.Authenticate{Hash: hash})
		if g.mu.Lock(); err == nil {
			p := g.keyLimiter(key.ID)
			p.hash, p.info = hash, key
		}
		return key, err
	}, routes))
	return mux
}

func (g *Authenticator) authenticate(r *http.Request, find FindKey) (*keyLimiter, link.Peer, error) {
	hash, err := Bearer(r)
	if err != nil {
		return nil, link.Peer{}, err
	}
	key, err := find(r.Context(), hash)
	if err != nil {
		return nil, link.Peer{}, err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	p := g.keyLimiter(key.ID)
	if p.valid.Err() != nil {
		return nil, link.Peer{}, messages.ErrRevoked
	}
	return p, link.Peer{Tenant: key.Tenant, Key: key.ID, Role: key.Role}, nil
}

// enter takes a request's share of the key's limits, without waiting.
func (p *keyLimiter) enter(bytes int64) (leave func(), err error) {
	if bytes > messages.MaxLineBytes {
		return nil, errTooLarge
	}
	if !p.rate.Allow() {
		wait := time.Duration((1 - p.rate.Tokens()) / float64(p.rate.Limit()) * float64(time.Second))
		return nil, messages.Errorf(messages.Overloaded, "this key has made more than %.0f requests a second", float64(p.rate.Limit())).RetryAfter(wait)
	}
	if bytes < 0 {
		bytes = messages.MaxLineBytes
	}
	weight := max(bytes, minWeight)
	if !p.budget.TryAcquire(weight) {
		return nil, messages.Errorf(messages.Overloaded, "this key has %d requests or %d MiB in flight", keyBudget/minWeight, keyBudget>>20).RetryAfter(time.Second)
	}
	return func() { p.budget.Release(weight) }, nil
}

var errTooLarge = messages.Errorf(messages.TooLarge, "the request is larger than %d bytes", messages.MaxLineBytes)

// Admit passes on the requests whose key find knows.
func (g *Authenticator) Admit(find FindKey, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p, peer, err := g.authenticate(r, find)
		if err == nil {
			err = keepOpenFor(r, peer.Key)
		}
		if err != nil {
			g.refused(messages.CodeOf(err))
			turnAway(w, r, err)
			return
		}
		header := w.Header()
		w = link.BeforeHeader(link.Impatient(w, stallWait), func() {
			if header.Get(nowHeader) == "" { // A cluster's leader has set it on an answer that is passed on.
				header.Set(nowHeader, strconv.FormatInt(time.Now().UnixMicro(), 10))
			}
		})
		leave, err := p.enter(r.ContentLength)
		if err == nil {
			defer leave()
			err = readBody(w, r)
		}
		if err != nil {
			g.refused(messages.CodeOf(err))
			retriever.Refuse(w, r, err)
			return
		}
		ctx, cut := context.WithCancelCause(link.WithPeer(r.Context(), peer))
		defer cut(nil)
		defer context.AfterFunc(p.valid, func() { cut(messages.ErrRevoked) })()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// turnAway answers a caller that has no key, and closes its connection.
func turnAway(w http.ResponseWriter, r *http.Request, err error) {
	if messages.CodeOf(err) == messages.HubUnreachable {
		w.Header().Set(NoLeaderHeader, "true") // The key could not be checked here.
	}
	w.Header().Set("Connection", "close")
	if failure := *messages.AsError(err); failure.Code == messages.Denied {
		w.Header().Set("WWW-Authenticate", "Bearer")
		err = failure.With(messages.RetrieveFailure{Status: http.StatusUnauthorized})
	}
	retriever.Refuse(w, r, err)
}

// readBody takes in the whole body, so that no handler waits for a slow sender.
func readBody(w http.ResponseWriter, r *http.Request) error {
	control := http.NewResponseController(w)
	if err := control.SetReadDeadline(time.Now().Add(stallWait)); err != nil {
		return err
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, messages.MaxLineBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge
	}
	if err != nil {
		return messages.Errorf(messages.HubUnreachable, "the request did not arrive whole: %v", err)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return control.SetReadDeadline(time.Time{})
}
