package entities

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// fixture is the actor on a store in memory, which outlives a restart.
type fixture struct {
	t          require.TestingT
	store      *persistence.Store
	supervisor *actors.Supervisor
	ref        *actors.Ref
	from       actors.Origin
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	log := slog.New(slog.DiscardHandler)
	store, err := persistence.Open("", log)
	require.NoError(t, err)
	f := &fixture{t: t, store: store, supervisor: actors.NewSupervisor(actors.NewSystem(log), "test", log, messages.ErrHubStopped)}
	f.from.Tenant = "a"
	f.supervisor.StartStore(store)
	f.restart()
	t.Cleanup(func() {
		f.supervisor.Stop()
		require.NoError(t, store.Close())
	})
	return f
}

func (f *fixture) restart() {
	if f.ref != nil {
		f.ref.Stop()
	}
	var err error
	f.ref, err = f.supervisor.Start(Spec(actors.Env{Store: f.store, Announce: func(any) {}}))
	require.NoError(f.t, err)
}

func ask[R any](f *fixture, request messages.Request[R]) R {
	reply, err := actors.Ask(context.Background(), f.ref, f.from, request)
	require.NoError(f.t, err)
	return reply
}

func (f *fixture) refused(request messages.Message, code messages.Code, cause string) {
	_, err := f.ref.Ask(context.Background(), f.from, request)
	require.ErrorContains(f.t, err, cause)
	require.Equal(f.t, code, messages.CodeOf(err))
}

// declaration reads fields written as "name:type:f:s".
func declaration(name string, fields ...string) messages.EntityDeclare {
	req := messages.EntityDeclare{Name: name}
	for _, text := range fields {
		words := strings.Split(text, ":")
		req.Fields = append(req.Fields, messages.EntityField{
			Name: words[0], Type: messages.FieldType(words[1]), Filterable: slices.Contains(words[2:], "f"), Searchable: slices.Contains(words[2:], "s"),
		})
	}
	return req
}

func putting(objects ...string) messages.EntityPut {
	req := messages.EntityPut{Entity: "e"}
	if err := json.Unmarshal([]byte("["+strings.Join(objects, ",")+"]"), &req.Records); err != nil {
		panic(err)
	}
	return req
}

func filter(field, value string) messages.Retrieve {
	return messages.Retrieve{Entity: "e", Op: messages.RetrieveFilter, Field: field, Value: messages.RawJSON(value), Limit: new(100)}
}

func searching(query string) messages.Retrieve {
	return messages.Retrieve{Entity: "e", Op: messages.RetrieveSearch, Query: query, Limit: new(100)}
}

func (f *fixture) results(req messages.Retrieve) string {
	return string(messages.MustJSON(ask(f, req).Results))
}

// cells counts what the entity holds in the store, once it has been tidied.
func (f *fixture) cells() (n int) {
	_, _ = f.ref.Ask(context.Background(), f.from, putting()) // A change waits for the tidying.
	require.NoError(f.t, f.store.View(func(snap persistence.Snapshot) error {
		return persistence.EntityCells(f.from.Tenant, "e").Root.Scan(snap, persistence.Range[[]byte]{}, func([]byte) bool { n++; return true })
	}))
	return n
}

func TestDeclarationsAreRefusedWithTheirCause(t *testing.T) {
	f := newFixture(t)
	ask(f, declaration("work", "day_by_due:string:f"))
	for cause, req := range map[string]messages.EntityDeclare{
		`entity name "Work"`:       declaration("Work", "a:string"),
		`field name "1a"`:          declaration("e", "1a:string"),
		"1 to 50 fields, not 0":    declaration("e"),
		"1 to 50 fields, not 51":   declaration("e", slices.Repeat([]string{"a:string"}, 51)...),
		"a is declared twice":      declaration("e", "a:string", "a:float"),
		`not "text"`:               declaration("e", "a:text"),
		"limit cannot be filtera":  declaration("e", "limit:integer:f"),
		"offset cannot be filtera": declaration("e", "offset:integer:f"),
		"only a string can be":     declaration("e", "a:integer:s"),
		"would have 49 characters": declaration("e", strings.Repeat("a", 34)+":string:f"),
		"tool of the entity work":  declaration("work_by_day", "due:string:f"),
	} {
		f.refused(req, messages.InvalidInput, cause)
	}
	for i := 1; i < messages.MaxEntities; i++ {
		ask(f, declaration(fmt.Sprint("e", i), "limit:integer"))
	}
	f.refused(declaration("more", "a:string"), messages.InvalidInput, "50 entities already")
	ask(f, declaration("work", "a:string"))
}

func TestValuesMatchExactly(t *testing.T) {
	f := newFixture(t)
	ask(f, declaration("e", "n:integer:f", "b:boolean:f", "s:string:f", "x:float:f", "at:datetime:f"))
	long := strings.Repeat("é", 200)
	ask(f, putting(`{"id":1,"n":9007199254740993,"b":false,"s":"","x":-0.0,"at":"2025-01-31T01:00:00+01:00"}`,
		`{"id":2,"n":9007199254740992,"b":"true","s":"`+long+`"}`, `{"id":10,"n":0,"s":"`+long+`!"}`))
	require.Equal(t, `[{"id":"1","n":9007199254740993,"b":false,"s":"","x":0,"at":"2025-01-31T00:00:00Z"}]`, f.results(filter("n", "9007199254740993")))
	for _, c := range [][3]string{
		{"n", `"9007199254740992"`, "2"}, {"n", "0", "10"}, {"b", "false", "1"}, {"s", `""`, "1"}, {"x", "0", "1"},
		{"at", `"2025-01-31"`, "1"}, {"s", `"` + strings.Repeat("e\u0301", 200) + `"`, "2"},
	} {
		page := ask(f, filter(c[0], c[1]))
		require.Equal(t, 1, page.Meta.TotalCount, c)
		require.Contains(t, string(page.Results[0]), `"id":"`+c[2]+`"`)
	}
	for _, value := range []string{"null", "1.5", `"x"`, "[1]", "9223372036854775808"} {
		f.refused(filter("n", value), messages.InvalidInput, "n ")
	}
	f.from.Tenant = "b"
	f.refused(filter("n", "0"), messages.NotFound, "the declared ones are: none")
}

func TestTheDeclarationIsTheAllowList(t *testing.T) {
	f := newFixture(t)
	ask(f, declaration("e", "title:string:s", "rank:string"))
	require.Equal(t, []string{"secret"}, ask(f, putting(`{"id":"a","title":"public","secret":"hunter","rank":"7"}`)).Undeclared)
	require.Equal(t, `[{"id":"a","title":"public","rank":"7"}]`, f.results(searching("public")))
	require.Equal(t, `[]`, f.results(searching("hunter")))
	f.refused(filter("secret", `"hunter"`), messages.InvalidInput, "cannot be filtered")
	f.refused(filter("title", `"public"`), messages.InvalidInput, "cannot be filtered")

	f.refused(declaration("e", "title:integer"), messages.InvalidInput, `record "a" does not fit`)
	ask(f, declaration("e", "secret:string:s", "rank:integer:f"))
	require.Equal(t, `[{"id":"a","secret":"hunter","rank":7}]`, f.results(filter("rank", "7")))
	require.Equal(t, `[]`, f.results(searching("public")))
	require.Len(t, ask(f, searching("hunter")).Results, 1)
}

func TestMadeIDs(t *testing.T) {
	f := newFixture(t)
	ask(f, declaration("e", "id:integer", "a:string"))
	require.Equal(t, []string{"8", "9"}, ask(f, putting(`{"a":"x"}`, `{"id":7}`, `{"a":"y"}`)).NewIDs)
	ask(f, declaration("e", "a:string"))
	made := ask(f, putting(`{"a":"x"}`, `{"a":"y"}`)).NewIDs
	require.Less(t, made[0], made[1])
	f.refused(putting(`{"id":7}`, `{"id":"7"}`), messages.InvalidInput, `records[1]: the id "7" is given twice`)
}

// bulky returns records that need several stages.
func bulky(first, n int, tag string) (objects []string) {
	for id := first; id < first+n; id++ {
		objects = append(objects, fmt.Sprintf(`{"id":%d,"tag":%q,"pad":%q}`, id, tag, strings.Repeat(".", 50_000)))
	}
	return objects
}

func TestAFailedLargeChangeLeavesNothing(t *testing.T) {
	f := newFixture(t)
	ask(f, declaration("e", "tag:string:f"))
	ask(f, putting(bulky(0, 30, "old")...))
	f.refused(putting(append(bulky(15, 40, "new"), `{"tag":[]}`)...), messages.InvalidInput, "records[40]")
	require.Equal(t, 30, ask(f, filter("tag", `"old"`)).Meta.TotalCount)
	require.Equal(t, 60, f.cells())
	require.Zero(t, ask(f, filter("tag", `"new"`)).Meta.TotalCount, "the next version must not show what was abandoned")
	ask(f, messages.EntityDrop{Name: "e"})
	require.Zero(t, f.cells())
}

// The actor is stopped after each number of stages in turn, as a crash would stop it.
func TestACrashAfterAnyStageLeavesTheOldState(t *testing.T) {
	f := newFixture(t)
	ask(f, declaration("e", "tag:string:f"))
	ask(f, putting(bulky(0, 20, "old")...))
	before := f.results(filter("tag", `"old"`))
	for survive := 1; ; survive++ {
		record, _, err := persistence.Entities.In("a").Str("e").Load(f.store)
		require.NoError(t, err)
		f.cells()
		f.ref.Stop()
		var stages [][]persistence.Op
		c := &change{tenant: "a", from: shapeOf("a", record), to: shapeOf("a", record), touched: map[string]struct{}{}}
		c.to.Version += 2 // Counting the cells has taken one.
		c.store = func(ops []persistence.Op) error { stages = append(stages, ops); return nil }
		require.NoError(t, f.store.View(func(snap persistence.Snapshot) error {
			c.snap = snap
			return c.putAll(putting(bulky(10, 40, "new")...))
		}))
		if survive > len(stages) {
			require.Greater(t, survive, 3)
			return
		}
		f.commit(stages[:survive])
		page, err := requests{f.store}.retrieve(t.Context(), nil, f.from, filter("tag", `"old"`))
		require.NoError(t, err)
		require.Equal(t, before, string(messages.MustJSON(page.Results)), "before any tidying")

		f.restart()
		require.Equal(t, 40, f.cells())
		require.Equal(t, before, f.results(filter("tag", `"old"`)))
		require.Equal(t, "[]", f.results(filter("tag", `"new"`)))
	}
}

func (f *fixture) commit(commits [][]persistence.Op) {
	type store struct {
		messages.Local[messages.Done]
		ops []persistence.Op
	}
	ref, err := f.supervisor.Start(actors.Spec{
		Name: "writer", Start: func(*actors.Self) (any, error) { return 0, nil },
		Routes: []actors.Route{actors.Handle(func(_ int, call actors.Call[messages.Done], req store) { call.Commit(messages.Done{}, req.ops, nil) })},
	})
	require.NoError(f.t, err)
	defer ref.Stop()
	for _, ops := range commits {
		_, err := ref.Ask(context.Background(), f.from, store{ops: ops})
		require.NoError(f.t, err)
	}
}

func TestQueriesAgreeWithAScan(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	require.NoError(t, flag.Set("rapid.checks", "6"))
	f := newFixture(t)
	words := []string{"red", "green", "blue"}
	rapid.Check(t, func(t *rapid.T) {
		f.t = t
		_, _ = f.ref.Ask(context.Background(), f.from, messages.EntityDrop{Name: "e"})
		ask(f, declaration("e", "tag:string:f:s"))
		model := map[int]string{}
		t.Repeat(map[string]func(*rapid.T){
			"change": func(t *rapid.T) {
				pad := strings.Repeat(".", rapid.SampledFrom([]int{0, 0, 100_000}).Draw(t, "pad"))
				changes := rapid.MapOf(rapid.IntRange(0, 14), rapid.SampledFrom(append(words, ""))).Draw(t, "changes")
				req := putting()
				for id, tag := range changes {
					if model[id] = tag; tag == "" {
						delete(model, id)
						req.Delete = append(req.Delete, strconv.Itoa(id))
					} else {
						req.Records = append(req.Records, putting(fmt.Sprintf(`{"id":%d,"tag":%q,"pad":%q}`, id, tag, pad)).Records...)
					}
				}
				require.Equal(t, len(model), ask(f, req).Records)
			},
			"index again": func(*rapid.T) {
				ask(f, declaration("e", "tag:string"))
				ask(f, declaration("e", "tag:string:f:s"))
			},
			"restart": func(*rapid.T) { f.restart() },
			"": func(t *rapid.T) {
				word, want := rapid.SampledFrom(words).Draw(t, "word"), []string{}
				for _, id := range slices.Sorted(maps.Keys(model)) {
					if model[id] == word {
						want = append(want, fmt.Sprintf(`{"id":"%d","tag":%q}`, id, word))
					}
				}
				for _, req := range []messages.Retrieve{filter("tag", strconv.Quote(word)), searching(word)} {
					req.Offset, req.Limit = new(1), new(3)
					page := want[min(1, len(want)):min(4, len(want))]
					require.Equal(t, "["+strings.Join(page, ",")+"]", f.results(req))
					require.Equal(t, len(want), ask(f, req).Meta.TotalCount)
				}
			},
		})
		require.Equal(t, 2*len(model), f.cells())
	})
}

func TestDeclaringAgainRoundsNoInteger(t *testing.T) {
	f := newFixture(t)
	ask(f, declaration("e", "small:integer", "big:integer"))
	ask(f, putting(`{"id":"a","small":-9007199254740992,"big":9007199254740993}`))
	ask(f, declaration("e", "small:float", "big:integer"))
	f.refused(declaration("e", "big:float"), messages.InvalidInput, "big would change from 9007199254740993 to 9007199254740992")
}
