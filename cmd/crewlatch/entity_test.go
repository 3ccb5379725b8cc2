package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/daemon"
)

func generatedNames(t *testing.T, s *rig.Session) (names []string) {
	t.Helper()
	raw, err := s.Request("tools/list", struct{}{}).Wait()
	require.NoError(t, err)
	var list struct{ Tools []struct{ Name string } }
	require.NoError(t, json.Unmarshal(raw, &list))
	require.NotEmpty(t, list.Tools)
	for _, tool := range list.Tools {
		if strings.HasPrefix(tool.Name, messages.GeneratedPrefix) {
			names = append(names, tool.Name)
		}
	}
	return names
}

func awaitListChanged(t *testing.T, s *rig.Session) {
	t.Helper()
	_, err := s.Next("notifications/tools/list_changed")
	require.NoError(t, err)
}

func hubTransport(t *testing.T, w *rig.World) *http.Transport {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return daemon.Home(w.Home).Dial(ctx) }}
	t.Cleanup(transport.CloseIdleConnections)
	return transport
}

func TestADeclarationGivesEverySessionItsTools(t *testing.T) {
	w := newWorld(t)
	a, b, without := serve(t, w, "a"), serve(t, w, "b"), serve(t, w, "c", "--toolsets", "memory,loops")
	require.Empty(t, generatedNames(t, a))
	call[messages.EntityInfo](t, a, "entity_declare", `{"name":"work_by_day","fields":[
		{"name":"title","type":"string","searchable":true},{"name":"due_by","type":"integer","filterable":"true"}]}`)
	const filter = "cr_filter_work_by_day_by_due_by"
	want := []string{filter, "cr_search_work_by_day"}
	require.Equal(t, want, generatedNames(t, a))
	awaitListChanged(t, b)
	require.Equal(t, want, generatedNames(t, b))
	require.Empty(t, generatedNames(t, without))

	call[messages.EntityChanged](t, a, "entity_put", `{"entity":"work_by_day","records":[
		{"id":"x","title":"Deploy the gateway","due_by":9007199254740993,"secret":1},{"id":"y","due_by":0,"title":null}]}`)
	for _, c := range [][2]string{
		{filter, `{"due_by":9007199254740993}`}, {filter, `{"value":"9007199254740993","limit":"500","offset":null}`},
		{"cr_search_work_by_day", `{"query":"deploying"}`},
		{"entity_query", `{"entity":"work_by_day","field":"due_by","value":9007199254740993}`},
		{"entity_query", `{"entity":"work_by_day","query":"gateway"}`},
	} {
		page := call[messages.Retrieved](t, b, c[0], c[1])
		require.Equal(t, `[{"id":"x","title":"Deploy the gateway","due_by":9007199254740993}]`, string(messages.MustJSON(page.Results)), c)
		require.LessOrEqual(t, page.Meta.Limit, 100)
	}
	require.Equal(t, messages.RetrievedMeta{TotalCount: 1, Limit: 20}, call[messages.Retrieved](t, b, filter, `{"due_by":0,"value":5}`).Meta)
	for _, args := range []string{`{}`, `{"due_by":null}`, `{"due_by":"soon"}`, `{"due_by":1,"title":"x"}`, `{"due_by":1,"offset":-1}`} {
		_ = fails(t, b, filter, args, messages.InvalidInput)
	}
	require.Contains(t, string(fails(t, b, "cr_search_nothing", `{}`, messages.NotFound).Details), `"status":404`)
	require.Equal(t, 2, *call[messages.EntityList](t, b, "entity_query", `{}`).Entities[0].Records)

	killHub(t, w)
	require.Equal(t, want, generatedNames(t, b))
	cli(t, w, 0, "entity", "drop", "work_by_day")
	_ = fails(t, b, "entity_query", `{"entity":"work_by_day"}`, messages.NotFound)
	awaitListChanged(t, b)
	require.Empty(t, generatedNames(t, b))
}

func TestToolsAreListedWithTheHubDown(t *testing.T) {
	w := newWorld(t)
	w.Env = []string{"CREWLATCH_AUTOSTART=0"}
	s, err := w.Serve()
	require.NoError(t, err)
	require.Empty(t, generatedNames(t, s))
	failure := fails(t, s, "cr_search_ticket", `{"query":"x"}`, messages.Unavailable)
	require.True(t, failure.Retryable)
	require.Contains(t, string(failure.Details), `"status":503`)
}

func TestImportAndExportOnTheCommandLine(t *testing.T) {
	w := newWorld(t)
	var file strings.Builder
	file.WriteString("id,team,note\n")
	const rows = 12_000 // More than one part, one stage and one page.
	for i := range rows {
		fmt.Fprintf(&file, "%d,t%d,'=%s\n", i, i%3, strings.Repeat("x", 100))
	}
	path := filepath.Join(w.Dir, "in.csv")
	require.NoError(t, os.WriteFile(path, []byte(file.String()), 0o600))
	require.Contains(t, cli(t, w, 0, "entity", "import", "task", path).Stdout,
		"crewlatch entity declare task id:integer:filterable team:string:filterable:searchable note:string:searchable")

	bad := w.Run("id,team\n1,changed\nsecond,changed\n", "entity", "import", "task", "-")
	require.Equal(t, 1, bad.Code)
	require.Contains(t, bad.Stderr, "line 3: id must be an integer")
	killHub(t, w)
	cli(t, w, 0, "entity", "export", "task", "out.csv")
	exported, err := os.ReadFile(filepath.Join(w.Dir, "out.csv"))
	require.NoError(t, err)
	require.True(t, file.String() == string(exported), "the export differs from what was imported")
	require.Contains(t, cli(t, w, 0, "call", "cr_filter_task_by_team", `{"team":"t1"}`).Stdout, `"total_count":4000`)

	cli(t, w, 1, "entity", "export", "nothing", "out.csv")
	kept, _ := os.ReadFile(filepath.Join(w.Dir, "out.csv"))
	require.Len(t, kept, len(exported))
	cli(t, w, 2, "entity", "export", "task", "out.xlsx")
	cli(t, w, 2, "entity", "declare", "task", "team")
}

func TestTheHubServesTheRetrieverAPI(t *testing.T) {
	w := newWorld(t)
	cli(t, w, 0, "entity", "declare", "tools", "n:integer:filterable", "s:string")
	cli(t, w, 0, "call", "entity_put", `{"entity":"tools","records":{"id":"a","n":1}}`)
	client := &http.Client{Transport: hubTransport(t, w)}
	for _, c := range []struct {
		method, entity, body string
		status               int
		holds                string
	}{
		{"GET", "tools", "", 200, `"metadata":{"entity":"tools","field":"n","operation":"filter","field_type":"integer"}`},
		{"POST", "tools", `{"op":"filter","field":"n","value":1,"tenant":"other"}`, 200, `{"results":[{"id":"a","n":1,"s":null}],"meta":{"total_count":1,"limit":20,"offset":0}}`},
		{"POST", "none", `{"op":"search","query":"x"}`, 404, `{"error":{"status":404,"code":"unknown_entity"`},
		{"POST", "tools", `{"op":"filter","field":"n"}`, 400, "invalid_params"},
		{"POST", "tools", `{`, 400, "invalid_params"},
		{"POST", "tools", `{"op":"all"}`, 422, "invalid_operation"},
		{"POST", "tools", `{"op":"filter","field":"s","value":"x"}`, 422, "field_not_allowlisted"},
		{"POST", "tools", `{"op":"search","query":"x"}`, 422, "search_not_indexed"},
	} {
		req, err := http.NewRequestWithContext(t.Context(), c.method, "http://localhost/api/v1/retrieve/"+c.entity, strings.NewReader(c.body))
		require.NoError(t, err)
		response, err := client.Do(req)
		require.NoError(t, err)
		body, _ := io.ReadAll(response.Body)
		require.NoError(t, response.Body.Close())
		require.Equal(t, c.status, response.StatusCode, c.body)
		require.Contains(t, string(body), c.holds)
	}
}

// Another world's hub, behind a proxy that checks the key, is the outside server.
func TestToolsFromAnOutsideServer(t *testing.T) {
	w := newWorld(t)
	other, err := rig.NewWorld(binary)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, other.Close()) })
	cli(t, other, 0, "entity", "declare", "story", "done:boolean:filterable", "title:string:searchable")
	cli(t, other, 0, "call", "entity_put", `{"entity":"story","records":[{"done":false,"title":"Ship it"}]}`)
	proxy := &httputil.ReverseProxy{Transport: hubTransport(t, other), Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "localhost" }}
	var rolledBack atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer sesame" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		w.Header().Set("X-Loopctl-Current-STH", "0:"+strings.Repeat("A", 22))
		if rolledBack.Load() {
			w.WriteHeader(http.StatusConflict)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	defer server.Close()

	require.Contains(t, cli(t, w, 2, "serve", "--tools-url", server.URL).Stderr, toolsKeyVariable)
	cli(t, w, 0, "entity", "declare", "local", "a:string:filterable")
	w.Env = []string{toolsKeyVariable + "=sesame"}
	s := serve(t, w, "a", "--tools-url", server.URL)
	require.Equal(t, []string{"cr_filter_story_by_done", "cr_search_story"}, generatedNames(t, s))
	require.Len(t, call[messages.Retrieved](t, s, "cr_filter_story_by_done", `{"done":"false"}`).Results, 1)
	require.Len(t, call[messages.Retrieved](t, s, "entity_query", `{"entity":"story","query":"ship"}`).Results, 1)
	require.Equal(t, "done:boolean:filterable title:string:searchable", spellEntityFields(call[messages.EntityList](t, s, "entity_query", `{}`).Entities[0].Fields))

	d := diagnosis{Healthy: true}
	d.checkWitness(w.Home)
	require.Empty(t, d.Checks)
	rolledBack.Store(true)
	_ = fails(t, s, "cr_search_story", `{"query":"ship"}`, messages.WitnessDivergence)
	d.checkWitness(w.Home)
	require.False(t, d.Healthy)
	require.Contains(t, d.Checks[0].Detail, server.URL)
}
