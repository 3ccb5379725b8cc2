package tools

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/session"
)

// replayWorld is a hub in memory, on fake time.
type replayWorld struct {
	t    *testing.T
	hub  *hub.Hub
	opts session.Options
}

func inReplayWorld(t *testing.T, test func(*testing.T, *replayWorld)) {
	found, err := project.Find(t.TempDir())
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		log := slog.New(slog.DiscardHandler)
		w := &replayWorld{t: t, opts: session.Options{System: actors.NewSystem(log), Log: log, Agent: "a", Beside: true, Dir: found.Root, Project: found}}
		w.hub, err = hub.Open(hub.Options{System: w.opts.System, Log: log})
		require.NoError(t, err)
		t.Cleanup(func() {
			require.NoError(t, w.hub.Close())
			time.Sleep(time.Minute) // Fake time, in which protoactor's dead-letter timer runs out.
		})
		test(t, w)
	})
}

// failingLink loses what crosses it after a number of crossings. A request and its reply are one each.
type failingLink struct {
	link.Link
	left atomic.Int64
}

func (l *failingLink) Ask(ctx context.Context, envelope messages.Envelope, request messages.Message) (any, error) {
	if l.left.Add(-1) >= 0 {
		if reply, err := l.Link.Ask(ctx, envelope, request); l.left.Add(-1) >= 0 {
			return reply, err
		}
	}
	return nil, messages.Errorf(messages.HubUnreachable, "cut")
}

const neverCut = 1 << 40

func (w *replayWorld) open(tenant string, extra ...*Tool) (*Registry, *failingLink) {
	l, opts := &failingLink{Link: link.InProcess{Hub: w.hub, Peer: link.Peer{Tenant: tenant}}}, w.opts
	l.left.Store(neverCut)
	opts.Link = l
	s, err := session.New(opts)
	require.NoError(w.t, err)
	w.t.Cleanup(s.Close)
	registry, err := NewRegistry(s, nil, extra)
	require.NoError(w.t, err)
	return registry, l
}

func callKeyed(ctx context.Context, registry *Registry, key, tool, args string) Result {
	return registry.Call(ctx, Request{Tool: tool, Args: messages.RawJSON(args), Key: key})
}

func valueOf[R any](t *testing.T, result Result) R {
	t.Helper()
	require.Nil(t, result.Err)
	value, err := messages.As[R](result.Value)
	require.NoError(t, err)
	return value
}

func countingTool(runs *atomic.Int64, work func(context.Context) error) *Tool {
	return NewForeign(Info{Name: "deploy"}, func(ctx context.Context, _ *Call, _ struct{}) (int64, error) { return runs.Add(1), work(ctx) })
}

func TestAHubEffectHappensOnceWhereverItsSessionIsCutOff(t *testing.T) {
	for tool, c := range map[string]struct {
		args    string
		effects func(*testing.T, *Registry) int
	}{
		"remember": {`{"content":"a fact"}`, func(t *testing.T, b *Registry) int {
			return valueOf[messages.Recalled](t, callKeyed(t.Context(), b, "", "recall", `{"query":"fact"}`)).Count
		}},
		"mesh_send": {`{"to":"a","message":"hi"}`, func(t *testing.T, b *Registry) int {
			return valueOf[messages.Inbox](t, callKeyed(t.Context(), b, "", "mesh_inbox", `{}`)).Count
		}},
		"mesh_state": {`{"action":"set","key":"x","value":1,"expected_revision":0}`, func(t *testing.T, b *Registry) int {
			return int(valueOf[messages.StateResult](t, callKeyed(t.Context(), b, "", "mesh_state", `{"key":"x"}`)).Revision)
		}},
		"compress": {`{"content":"\u001b[1mbold\u001b[0m"}`, func(t *testing.T, b *Registry) int {
			return int(valueOf[messages.CacheCounts](t, callKeyed(t.Context(), b, "", "cache_stats", `{}`)).CompressRuns)
		}},
	} {
		for crossings := range int64(7) {
			t.Run(fmt.Sprint(tool, crossings), func(t *testing.T) {
				inReplayWorld(t, func(t *testing.T, w *replayWorld) {
					w.opts.Beside = false
					first, l := w.open("t")
					l.left.Store(crossings)
					answer := callKeyed(t.Context(), first, "k", tool, c.args)
					first.session.Close()
					synctest.Wait()
					next, _ := w.open("t")
					again := callKeyed(t.Context(), next, "k", tool, c.args)
					require.Nil(t, again.Err)
					if answer.Err == nil {
						require.True(t, again.Notes.Replayed)
						require.JSONEq(t, string(messages.MustJSON(answer.Value)), string(messages.MustJSON(again.Value)))
					}
					require.Equal(t, 1, c.effects(t, next))
				})
			})
		}
	}
}

func TestACommandRunsAtMostOnceWhereverItsSessionIsCutOff(t *testing.T) {
	// The crossings are the claim, its reply, the result and its reply.
	for crossings, want := range []struct {
		code     messages.Code
		runs     int64
		replayed bool
	}{{"", 1, false}, {messages.OutcomeUnknown, 0, false}, {messages.OutcomeUnknown, 1, false}, {"", 1, true}, {"", 1, true}} {
		for _, survives := range []bool{false, true} {
			inReplayWorld(t, func(t *testing.T, w *replayWorld) {
				var runs atomic.Int64
				tool := countingTool(&runs, func(context.Context) error { return nil })
				first, l := w.open("t", tool)
				l.left.Store(int64(crossings))
				callKeyed(t.Context(), first, "k", "deploy", `{}`)
				want := want
				if survives {
					l.left.Store(neverCut)
					want.code, want.runs, want.replayed = "", 1, crossings >= 2
				} else {
					first.session.Close()
				}
				next, _ := w.open("t", tool)
				again := callKeyed(t.Context(), next, "k", "deploy", `{}`)
				if want.code == "" {
					require.Nil(t, again.Err)
				} else {
					require.Equal(t, want.code, again.Err.Code)
				}
				require.Equal(t, want.replayed, again.Notes.Replayed)
				require.Equal(t, want.runs, runs.Load())
			})
		}
	}
}

func TestDuplicatesFromManySessionsHaveOneEffect(t *testing.T) {
	inReplayWorld(t, func(t *testing.T, w *replayWorld) {
		var runs, fresh atomic.Int64
		tool := countingTool(&runs, func(context.Context) error { time.Sleep(time.Minute); return nil })
		var all sync.WaitGroup
		for range 50 {
			registry, _ := w.open("t", tool)
			for name, args := range map[string]string{"deploy": `{}`, "remember": `{"content":"x"}`, "mesh_state": `{"action":"set","key":"x","value":1}`} {
				all.Go(func() {
					if result := callKeyed(t.Context(), registry, name, name, args); !result.Notes.Replayed {
						fresh.Add(1)
					}
				})
			}
		}
		all.Wait()
		require.EqualValues(t, 1, runs.Load())
		require.EqualValues(t, 3, fresh.Load())
	})
}

func TestACallGoesOnForAsLongAsADuplicateWaits(t *testing.T) {
	for _, duplicateStays := range []bool{true, false} {
		inReplayWorld(t, func(t *testing.T, w *replayWorld) {
			var runs atomic.Int64
			registry, _ := w.open("t", countingTool(&runs, func(ctx context.Context) error {
				select {
				case <-ctx.Done():
				case <-time.After(time.Minute):
				}
				return ctx.Err()
			}))
			var calls sync.WaitGroup
			for _, patience := range []time.Duration{time.Second, map[bool]time.Duration{true: time.Hour, false: 2 * time.Second}[duplicateStays]} {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				calls.Go(func() { callKeyed(ctx, registry, "k", "deploy", `{}`) })
				synctest.Wait()
			}
			calls.Wait()
			again := callKeyed(t.Context(), registry, "k", "deploy", `{}`)
			require.True(t, again.Notes.Replayed)
			require.Equal(t, duplicateStays, again.Err == nil)
			require.EqualValues(t, 1, runs.Load())
		})
	}
}

func TestKeysAndTheCacheBelongToATenantAndExpire(t *testing.T) {
	inReplayWorld(t, func(t *testing.T, w *replayWorld) {
		ctx := t.Context()
		ours, _ := w.open("ours")
		theirs, _ := w.open("theirs")
		hit := func(b *Registry) bool {
			return valueOf[messages.CacheEntry](t, callKeyed(ctx, b, "", "cache_get", `{"key":"x"}`)).Hit
		}
		require.Nil(t, callKeyed(ctx, ours, "k", "cache_set", `{"key":"x","value":{"a":1,"b":2},"ttl_seconds":1.5}`).Err)
		set := `{"ttl_seconds":"1.5","value":{"b":2,"a":1},"key":"x"}`
		require.True(t, callKeyed(ctx, ours, "k", "cache_set", set).Notes.Replayed)
		require.Equal(t, messages.KeyConflict, callKeyed(ctx, ours, "k", "cache_get", `{"key":"x"}`).Err.Code)
		require.False(t, hit(theirs))
		require.False(t, callKeyed(ctx, theirs, "k", "cache_set", set).Notes.Replayed)

		id := valueOf[messages.Compressed](t, callKeyed(ctx, ours, "", "compress", `{"content":"\u001b[1mbold"}`)).CCRID
		require.Equal(t, callKeyed(ctx, theirs, "", "retrieve", `{"ccr_id":"unknown"}`), callKeyed(ctx, theirs, "", "retrieve", `{"ccr_id":"`+id+`"}`))
		require.Equal(t, messages.CacheCounts{KVMisses: 1}, valueOf[messages.CacheCounts](t, callKeyed(ctx, theirs, "", "cache_stats", `{}`)))

		time.Sleep(1499 * time.Millisecond)
		require.True(t, hit(ours))
		time.Sleep(time.Millisecond)
		require.False(t, hit(ours))
	})
}

func TestTheKeyArgument(t *testing.T) {
	inReplayWorld(t, func(t *testing.T, w *replayWorld) {
		registry, _ := w.open("t")
		for _, tool := range registry.tools {
			require.Equal(t, !tool.ReadOnly, len(tool.added(false)) == 1, tool.Name)
		}
		for key, args := range map[string]string{
			"":                       `{"content":"x","idempotency_key":""}`,
			"other":                  `{"content":"x","idempotency_key":"k"}`,
			fmt.Sprintf("%0256d", 0): `{"content":"x"}`,
		} {
			require.Equal(t, messages.InvalidInput, callKeyed(t.Context(), registry, key, "remember", args).Err.Code, args)
		}
		require.Contains(t, string(registry.Schema(registry.find("remember"))), keyArgument.name)
		registry.session.Restricted = true
		require.NotContains(t, string(registry.Schema(registry.find("remember"))), keyArgument.name)
		require.Contains(t, callKeyed(t.Context(), registry, "", "remember", `{"content":"x","idempotency_key":"k"}`).Err.Message, "unknown argument")
		for range 2 {
			result := callKeyed(t.Context(), registry, "k", "file_search", `{"pattern":"x"}`)
			require.True(t, result.Err == nil && !result.Notes.Replayed)
		}
	})
}
