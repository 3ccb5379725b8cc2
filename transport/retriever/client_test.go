package retriever

import (
	"bytes"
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
	"sync/atomic"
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
	changes   atomic.Int64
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
			Fetch: s.client.Specs, Changed: func() { s.changes.Add(1) },
			Taken: func(name string) bool { return name == "recall" || name == "cr_mine" },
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

func TestAFailureIsKeptFiveSeconds(t *testing.T) {
	for cause, fault := range faults {
		onFakeTime(t, func(t *testing.T, s *scripted) {
			s.answer(fault)
			began := time.Now()
			require.Empty(t, s.listed())
			require.LessOrEqual(t, time.Since(began), 5*time.Second)
			_, err := s.cache.Find(t.Context(), "cr_a")
			require.ErrorContains(t, err, cause)
			failure := messages.AsError(err)
			require.Equal(t, messages.Unavailable, failure.Code)
			require.True(t, failure.Retryable)
			require.JSONEq(t, `{"status":503}`, string(failure.Details))

			s.answer(listing("cr_a"))
			time.Sleep(5*time.Second - 1)
			require.Empty(t, s.listed())
			time.Sleep(time.Nanosecond)
			require.Equal(t, []string{"cr_a"}, s.listed())
			require.EqualValues(t, 1, s.changes.Load(), "the host holds an empty list")
		})
	}
}

func TestAFailureNeverReplacesAListing(t *testing.T) {
	for _, fault := range faults {
		onFakeTime(t, func(t *testing.T, s *scripted) {
			s.answer(listing("cr_a"))
			s.listed()
			s.answer(fault)
			for range 3 {
				time.Sleep(time.Minute)
				began := time.Now()
				require.Equal(t, []string{"cr_a"}, s.listed())
				require.Zero(t, time.Since(began))
			}
			require.Zero(t, s.changes.Load())
		})
	}
}

func TestAListingIsSharedKeptAndRefreshedBehind(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *scripted) {
		s.answer(after(time.Second, listing("cr_a")))
		lists := make(chan []string)
		for range 10 {
			go func() { lists <- s.listed() }()
		}
		for range 10 {
			require.Equal(t, []string{"cr_a"}, <-lists)
		}
		time.Sleep(30*time.Second - 1)
		s.listed()
		require.Len(t, s.seen(), 1)
		require.Equal(t, "/base/api/v1/retrieve/tools", s.seen()[0].URL.Path)
		require.Equal(t, "Bearer "+testKey, s.seen()[0].Header.Get("Authorization"))

		time.Sleep(time.Nanosecond)
		s.listed()
		require.Len(t, s.seen(), 2)
		time.Sleep(time.Minute)
		require.Zero(t, s.changes.Load(), "the same list is no change")

		s.answer(listing("cr_b"))
		require.Equal(t, []string{"cr_a"}, s.listed())
		synctest.Wait()
		require.Equal(t, []string{"cr_b"}, s.listed())
		require.EqualValues(t, 1, s.changes.Load())
	})
}

func TestAnUnknownNameForcesOneFetchThatBeginsAfterIt(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *scripted) {
		s.answer(after(time.Second, listing("cr_a")))
		go s.listed()
		synctest.Wait()
		s.answer(listing("cr_a", "cr_new"))
		_, err := s.cache.Find(t.Context(), "cr_new")
		require.NoError(t, err)
		_, err = s.cache.Find(t.Context(), "cr_none")
		require.Equal(t, messages.NotFound, messages.CodeOf(err))
		require.JSONEq(t, `{"status":404}`, string(messages.AsError(err).Details))
		require.Len(t, s.seen(), 3)
	})
}

func TestBadSpecsAreDroppedAndLogged(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *scripted) {
		bad := []string{
			`7`, `{}`, spec("recall", "null"), spec("cr_mine", "null"), spec("shell", "null"), spec("cr_a b", "null"), spec("cr_first", "null"),
			spec("cr_"+strings.Repeat("x", 46), "null"), `{"name":"cr_lost","metadata":{"entity":"e","operation":"filter"}}`,
			spec("cr_1", `"text"`), spec("cr_2", `{"type":"array"}`), spec("cr_3", `{"type":"object","anyOf":[{}]}`),
			spec("cr_4", `{"type":"object","properties":{"a":{"type":["string","null"]}}}`),
			spec("cr_5", `{"type":"object","properties":{"a":{"type":"array"}}}`),
			spec("cr_6", `{"type":"object","properties":{"a b":{"type":"string"}}}`),
		}
		all := append([]string{spec("cr_first", "null")}, bad...)
		for i := range 70 {
			all = append(all, spec(fmt.Sprint("cr_good", i), `{"type":"object"}`))
		}
		s.answer(reply(200, `{"data":[`+strings.Join(all, ",")+`]}`))
		specs := s.cache.List(t.Context())
		require.Len(t, specs, 64)
		require.JSONEq(t, `{"type":"object","properties":{}}`, string(specs[0].InputSchema))
		require.Equal(t, "cr_good0", specs[1].Name)
		require.Equal(t, len(bad), strings.Count(s.log.String(), "is dropped"))
		_, err := s.cache.Find(t.Context(), "cr_good69")
		require.NoError(t, err)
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
