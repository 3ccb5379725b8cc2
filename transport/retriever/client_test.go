package retriever

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/toolcache"
	"github.com/crewlatch/crewlatch/messages"
)

const testKey = "key-that-must-not-leak"

// scripted is an HTTP server on pipes, so that it runs on fake time, with a client and the cache in front of it.
type scripted struct {
	t     *testing.T
	conns chan net.Conn
	dir   string
	log   bytes.Buffer

	mu       sync.Mutex
	handler  http.HandlerFunc // nil is down
	requests []*http.Request

	transport *http.Transport
	client    *Client
	cache     toolcache.Cache
}

func (s *scripted) Accept() (net.Conn, error) {
	if conn, open := <-s.conns; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (s *scripted) Close() error   { close(s.conns); return nil }
func (s *scripted) Addr() net.Addr { return &net.UnixAddr{} }

func (s *scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	s.mu.Lock()
	s.requests = append(s.requests, r)
	handler := s.handler
	s.mu.Unlock()
	handler(w, r)
}

func (s *scripted) dial(context.Context, string, string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handler == nil {
		return nil, errors.New("connection refused")
	}
	near, far := net.Pipe()
	s.conns <- far
	return near, nil
}

func (s *scripted) answer(handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handler = handler
}

// seen returns the requests once everything has come to rest.
func (s *scripted) seen() []*http.Request {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

func (s *scripted) newClient(key string) *Client {
	c, err := NewClient(ClientOptions{
		GeneratedOptions: messages.GeneratedOptions{URL: "http://localhost/base/", Key: key},
		Home:             s.dir, Log: slog.New(slog.DiscardHandler), Transport: s.transport,
	})
	require.NoError(s.t, err)
	return c
}

func (s *scripted) listed() (names []string) {
	for _, spec := range s.cache.List(s.t.Context()) {
		names = append(names, spec.Name)
	}
	return names
}

func onFakeTime(t *testing.T, test func(*testing.T, *scripted)) {
	synctest.Test(t, func(t *testing.T) {
		s := &scripted{t: t, conns: make(chan net.Conn), dir: t.TempDir()}
		server := &http.Server{Handler: s}
		go func() { _ = server.Serve(s) }()
		s.transport = &http.Transport{DialContext: s.dial, DisableKeepAlives: true}
		s.client = s.newClient(testKey)
		log := slog.New(slog.NewTextHandler(&s.log, nil))
		supervisor := actors.NewSupervisor(actors.NewSystem(log), "test", log, context.Canceled)
		var err error
		s.cache, err = toolcache.Start(supervisor, toolcache.Options{
			Fetch: s.client.Specs, Changed: func() {},
			Taken: func(string) bool { return false },
		})
		require.NoError(t, err)
		defer time.Sleep(time.Minute) // protoactor lets a timer run after a dead letter.
		defer server.Close()
		defer supervisor.Stop()
		test(t, s)
		synctest.Wait()
		require.NotContains(t, s.log.String(), testKey)
	})
}

func reply(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if header != nil {
			w.Header().Set(header[0], header[1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func after(d time.Duration, next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(d):
			next(w, r)
		case <-r.Context().Done():
		}
	}
}

func spec(name, schema string) string {
	return fmt.Sprintf(`{"name":%q,"input_schema":%s,"metadata":{"entity":"e","operation":"search"}}`, name, schema)
}

func listing(names ...string) http.HandlerFunc {
	specs := make([]string, len(names))
	for i, name := range names {
		specs[i] = spec(name, "null")
	}
	return reply(200, `{"data":[`+strings.Join(specs, ",")+`]}`)
}

var faults = map[string]http.HandlerFunc{
	"cannot be reached":      nil,
	"has not answered in 5s": after(time.Minute, listing("cr_late")),
	"answered 500":           reply(500, `{"error":{"message":"no luck with `+testKey+`"}}`),
	"<html>":                 reply(200, "<html>Sign in</html>"),
	"not answer with":        reply(200, `{"tools":[]}`),
	"answered 412":           reply(412, `{"error":{"code":"witness_header_malformed"}}`),
	"larger than":            reply(200, strings.Repeat(" ", maxListingBytes+1)),
}

func TestEachFaultOfAServerIsNamed(t *testing.T) {
	for cause, fault := range faults {
		onFakeTime(t, func(t *testing.T, s *scripted) {
			s.answer(fault)
			began := time.Now()
			_, err := s.cache.Find(t.Context(), "cr_a")
			require.LessOrEqual(t, time.Since(began), 5*time.Second)
			require.ErrorContains(t, err, cause)
			require.Equal(t, messages.Unavailable, messages.CodeOf(err))
		})
	}
}

func TestAListingIsFetchedWithTheKeyAndOutlastsAMalformedSpec(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *scripted) {
		s.answer(reply(200, `{"data":[7,{},`+spec("cr_a", "null")+`]}`))
		require.Equal(t, []string{"cr_a"}, s.listed())
		require.Equal(t, "/base/api/v1/retrieve/tools", s.seen()[0].URL.Path)
		require.Equal(t, "Bearer "+testKey, s.seen()[0].Header.Get("Authorization"))
	})
}

const (
	headOne = "1:AAAAAAAAAAAAAAAAAAAAAQ"
	headTwo = "2:BBBBBBBBBBBBBBBBBBBBBQ"
	noRows  = `{"results":[],"meta":{}}`
)

var someSearch = messages.Retrieve{Entity: "a/b", Op: messages.RetrieveSearch, Query: "x"}

func (s *scripted) retrieve(c *Client) error {
	_, err := c.Retrieve(s.t.Context(), someSearch)
	return err
}

// headsSent has "bootstrap" or the head of each request.
func (s *scripted) headsSent() (heads []string) {
	for _, r := range s.seen() {
		heads = append(heads, strings.Replace(r.Header.Get(bootstrapHeader), "true", "bootstrap", 1)+r.Header.Get(lastKnownHeader))
	}
	return heads
}

func TestFirstCallsShareOneBootstrap(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *scripted) {
		s.answer(after(time.Second, reply(200, noRows, currentHeader, headOne)))
		errs := make(chan error)
		for range 3 {
			go func() { errs <- s.retrieve(s.client) }()
		}
		require.NoError(t, errors.Join(<-errs, <-errs, <-errs))
		s.answer(reply(200, noRows, currentHeader, "3:short"))
		require.NoError(t, errors.Join(s.retrieve(s.client), s.retrieve(s.newClient(testKey)), s.retrieve(s.newClient("another"))))
		require.Equal(t, []string{"bootstrap", headOne, headOne, headOne, headOne, "bootstrap"}, s.headsSent())

		body, _ := io.ReadAll(s.seen()[0].Body)
		require.JSONEq(t, `{"op":"search","query":"x"}`, string(body))
		require.Equal(t, "/base/api/v1/retrieve/a%2Fb", s.seen()[0].URL.EscapedPath())
	})
}

func TestAConsumedBootstrapIsRetriedOnceWithAFreshTimeout(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *scripted) {
		s.answer(after(20*time.Second, reply(412, `{"error":{"code":"`+bootstrapConsumed+`"}}`, currentHeader, headOne)))
		require.ErrorContains(t, s.retrieve(s.client), "answered 412")
		require.Equal(t, []string{"bootstrap", headOne}, s.headsSent())

		s.answer(after(time.Hour, nil))
		began := time.Now()
		require.ErrorContains(t, s.retrieve(s.client), "has not answered in 30s")
		require.Equal(t, 30*time.Second, time.Since(began))
	})
}

func TestADivergenceMetBehindGoesToTheNextCall(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *scripted) {
		s.answer(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set(currentHeader, headTwo)
			listing("cr_a")(w, r)
		})
		s.listed()
		s.answer(reply(409, "", currentHeader, headOne))
		time.Sleep(time.Minute)
		require.Equal(t, []string{"cr_a"}, s.listed())
		require.Len(t, s.seen(), 2, "a 409 is not retried")
		s.answer(listing("cr_a"))
		time.Sleep(time.Minute)
		s.listed()
		require.Equal(t, []string{"bootstrap", headTwo, headOne}, s.headsSent())

		_, err := s.cache.Find(t.Context(), "cr_a")
		require.Equal(t, messages.WitnessDivergence, messages.CodeOf(err))
		require.False(t, messages.AsError(err).Retryable)
		_, err = s.cache.Find(t.Context(), "cr_a")
		require.NoError(t, err)
		require.Equal(t, headTwo, s.client.witness.read().Divergence.Head)
	})
}

func TestAWitnessFileThatIsALinkOrCorruptIsIgnored(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *scripted) {
		s.answer(reply(200, noRows, currentHeader, headOne))
		path, elsewhere := s.client.witness.path, s.dir+"/elsewhere"
		planted := []byte(`{"head":"` + headTwo + `"}`)
		require.NoError(t, errors.Join(os.Mkdir(s.dir+"/"+witnessDir, 0o700), os.WriteFile(elsewhere, planted, 0o644), os.Symlink(elsewhere, path), s.retrieve(s.client)))
		require.NoError(t, errors.Join(os.WriteFile(path, []byte("{"), 0), os.Chmod(path, 0o644), s.retrieve(s.newClient(testKey))))
		require.Equal(t, []string{"bootstrap", "bootstrap"}, s.headsSent())
		info, err := os.Lstat(path)
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode())
		kept, _ := os.ReadFile(elsewhere)
		require.Equal(t, planted, kept)
	})
}

func TestTheKeyStaysWithItsServer(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *scripted) {
		s.answer(reply(307, "", "Location", "http://localhost:81/"))
		require.ErrorContains(t, s.retrieve(s.client), "the key does not follow")
		require.Len(t, s.seen(), 1)
	})
	for _, url := range []string{"http://tools.example", "tools.example", "https://user:" + testKey + "@tools.example"} {
		_, err := NewClient(ClientOptions{GeneratedOptions: messages.GeneratedOptions{URL: url, Key: testKey}})
		require.Equal(t, messages.InvalidInput, messages.CodeOf(err))
		require.NotContains(t, err.Error(), testKey)
	}
}

func TestRefusalsKeepTheirMeaning(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *scripted) {
		for status, code := range map[int]messages.Code{401: messages.Denied, 404: messages.NotFound, 422: messages.InvalidInput, 502: messages.Unavailable} {
			s.answer(reply(status, `{"error":{"message":"the cause"}}`))
			err := s.retrieve(s.client)
			require.ErrorContains(t, err, "the cause")
			require.Equal(t, code, messages.CodeOf(err))
		}
		s.answer(reply(429, `{"error":{"retry_after_seconds":7}}`))
		require.InDelta(t, 7, messages.AsError(s.retrieve(s.client)).RetryAfterS, 0)
	})
}

func TestTheHeadOfAnEmptyChainIsNoDivergence(t *testing.T) {
	for offered, next := range map[string]string{headOne: headOne, "": "bootstrap"} {
		onFakeTime(t, func(t *testing.T, s *scripted) {
			s.answer(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get(lastKnownHeader) == messages.ZeroHead {
					reply(409, "", currentHeader, offered)(w, r)
				} else {
					reply(200, `{"results":[]}`, currentHeader, cmp.Or(r.Header.Get(lastKnownHeader), messages.ZeroHead))(w, r)
				}
			})
			require.NoError(t, errors.Join(s.retrieve(s.client), s.retrieve(s.client)))
			require.Equal(t, []string{"bootstrap", messages.ZeroHead, next}, s.headsSent())
			require.Empty(t, Divergences(s.dir))
		})
	}
}

func TestALongToolNameGetsAStableShortOne(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *scripted) {
		long := "cr_filter_" + strings.Repeat("entity", 16)
		s.answer(listing(long+"_by_a", long+"_by_b"))
		names := s.listed()
		require.Regexp(t, `^cr_filter_entity.*_by_a_[0-9a-f]{8}$`, names[0])
		require.True(t, len(names) == 2 && names[0] != names[1] && len(names[0]) == messages.MaxGeneratedName)
		s.answer(listing(long + "_by_b"))
		time.Sleep(time.Minute)
		s.listed()
		synctest.Wait()
		require.Equal(t, names[1:], s.listed())
	})
}
