package toolcache

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// fetchTime is how long the source takes over a listing.
const fetchTime = time.Second

// source is where a cache fetches its listing from. It is down while it has no specs.
type source struct {
	t                *testing.T
	cache            Cache
	log              bytes.Buffer
	specs            atomic.Pointer[[]string]
	fetches, changes atomic.Int64
}

func (s *source) fetch(context.Context) (specs []messages.ToolSpec, err error) {
	s.fetches.Add(1)
	listed := s.specs.Load()
	if listed == nil {
		return nil, errors.New("the source is down")
	}
	time.Sleep(fetchTime)
	return specs, json.Unmarshal([]byte("["+strings.Join(*listed, ",")+"]"), &specs)
}

func spec(name, schema string) string {
	return fmt.Sprintf(`{"name":%q,"input_schema":%s,"metadata":{"entity":"e","operation":"search"}}`, name, schema)
}

func (s *source) offer(names ...string) {
	for i, name := range names {
		names[i] = spec(name, "null")
	}
	s.specs.Store(&names)
}

func (s *source) listed() (names []string) {
	for _, spec := range s.cache.List(s.t.Context()) {
		names = append(names, spec.Name)
	}
	return names
}

func (s *source) fetched() int {
	synctest.Wait()
	return int(s.fetches.Load())
}

func onFakeTime(t *testing.T, test func(*testing.T, *source)) {
	synctest.Test(t, func(t *testing.T) {
		s := &source{t: t}
		log := slog.New(slog.NewTextHandler(&s.log, nil))
		supervisor := actors.NewSupervisor(actors.NewSystem(log), "test", log, context.Canceled)
		var err error
		s.cache, err = Start(supervisor, Options{
			Fetch: s.fetch, Changed: func() { s.changes.Add(1) },
			Taken: func(name string) bool { return name == "recall" || name == "cr_mine" },
		})
		require.NoError(t, err)
		defer time.Sleep(time.Minute) // protoactor lets a timer run after a dead letter.
		defer supervisor.Stop()
		test(t, s)
	})
}

func TestAFailureIsKeptFiveSeconds(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *source) {
		require.Empty(t, s.listed())
		_, err := s.cache.Find(t.Context(), "cr_a")
		require.ErrorContains(t, err, "the source is down")
		failure := messages.AsError(err)
		require.Equal(t, messages.Unavailable, failure.Code)
		require.True(t, failure.Retryable)
		require.JSONEq(t, `{"status":503}`, string(failure.Details))

		s.offer("cr_a")
		time.Sleep(5*time.Second - 1)
		require.Empty(t, s.listed())
		time.Sleep(time.Nanosecond)
		require.Equal(t, []string{"cr_a"}, s.listed())
		require.EqualValues(t, 1, s.changes.Load(), "the host holds an empty list")
	})
}

func TestAFailureNeverReplacesAListing(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *source) {
		s.offer("cr_a")
		s.listed()
		s.specs.Store(nil)
		for range 3 {
			time.Sleep(time.Minute)
			began := time.Now()
			require.Equal(t, []string{"cr_a"}, s.listed())
			require.Zero(t, time.Since(began))
		}
		require.Equal(t, 4, s.fetched())
		require.Zero(t, s.changes.Load())
	})
}

func TestAListingIsSharedKeptAndRefreshedBehind(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *source) {
		s.offer("cr_a")
		lists := make(chan []string)
		for range 10 {
			go func() { lists <- s.listed() }()
		}
		for range 10 {
			require.Equal(t, []string{"cr_a"}, <-lists)
		}
		time.Sleep(30*time.Second - 1)
		s.listed()
		require.Equal(t, 1, s.fetched())

		time.Sleep(time.Nanosecond)
		s.listed()
		require.Equal(t, 2, s.fetched())
		time.Sleep(time.Minute)
		require.Zero(t, s.changes.Load(), "the same list is no change")

		s.offer("cr_b")
		require.Equal(t, []string{"cr_a"}, s.listed())
		time.Sleep(2 * fetchTime)
		require.Equal(t, []string{"cr_b"}, s.listed())
		require.EqualValues(t, 1, s.changes.Load())
	})
}

func TestAnUnknownNameForcesOneFetchThatBeginsAfterIt(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *source) {
		s.offer("cr_a")
		go s.listed()
		synctest.Wait()
		s.offer("cr_a", "cr_new")
		_, err := s.cache.Find(t.Context(), "cr_new")
		require.NoError(t, err)
		_, err = s.cache.Find(t.Context(), "cr_none")
		require.Equal(t, messages.NotFound, messages.CodeOf(err))
		require.JSONEq(t, `{"status":404}`, string(messages.AsError(err).Details))
		require.Equal(t, 3, s.fetched())
	})
}

func TestBadSpecsAreDroppedAndLogged(t *testing.T) {
	onFakeTime(t, func(t *testing.T, s *source) {
		bad := []string{
			`{}`, spec("recall", "null"), spec("cr_mine", "null"), spec("shell", "null"), spec("cr_a b", "null"), spec("cr_first", "null"),
			spec("cr_ "+strings.Repeat("x", 46), "null"), `{"name":"cr_lost","metadata":{"entity":"e","operation":"filter"}}`,
			spec("cr_1", `"text"`), spec("cr_2", `{"type":"array"}`), spec("cr_3", `{"type":"object","anyOf":[{}]}`),
			spec("cr_4", `{"type":"object","properties":{"a":{"type":["string","null"]}}}`),
			spec("cr_5", `{"type":"object","properties":{"a":{"type":"array"}}}`),
			spec("cr_6", `{"type":"object","properties":{"a b":{"type":"string"}}}`),
		}
		all := append([]string{spec("cr_first", "null")}, bad...)
		for i := range 70 {
			all = append(all, spec(fmt.Sprint("cr_good", i), `{"type":"object"}`))
		}
		s.specs.Store(&all)
		specs := s.cache.List(t.Context())
		require.Len(t, specs, 64)
		require.JSONEq(t, `{"type":"object","properties":{}}`, string(specs[0].InputSchema))
		require.Equal(t, "cr_good0", specs[1].Name)
		require.Equal(t, len(bad), strings.Count(s.log.String(), "is dropped"))
		_, err := s.cache.Find(t.Context(), "cr_good69")
		require.NoError(t, err)
	})
}
