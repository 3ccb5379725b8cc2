package main

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
	"github.com/crewlatch/crewlatch/transport/daemon"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/retriever"
)

var makeStore = flag.Bool("make-store", false, "make the archive of this version's store, if there is none")

const (
	storedSettings     = "name = \"shop\"\n[gates.ok]\ncommand = \"true\"\n[gates.red]\ncommand = \"false\"\nprotect = [\"*_test.sh\"]\n"
	storedLandSettings = "name = \"work\"\n[gates.tests]\ncommand = \"sh check.sh\"\nprotect = [\"check.sh\"]\non_stop = true\n[land]\ngate = \"tests\"\n"
	storedCrewSettings = "name = \"night\"\n[gates.tests]\ncommand = \"true\"\n[land]\ngate = \"tests\"\n"
	keyedCommand       = `{"command":"echo once","cwd":"/","idempotency_key":"once"}`
)

// largeValue is stored in parts.
var largeValue = strings.Repeat("large ", 100_000)

// TestMakeStore has the binary fill a store until it has a record in every table.
func TestMakeStore(t *testing.T) {
	if !*makeStore {
		t.Skip("it is run by hand, once for each release")
	}
	w := newWorld(t)
	w.Env = []string{"CREWLATCH_AUTOSTART=0"}
	for name, text := range map[string]string{"crewlatch.toml": storedSettings, "sum_test.sh": "true\n", ".gitignore": "*.log\n"} {
		require.NoError(t, os.WriteFile(filepath.Join(w.Dir, name), []byte(text), 0o600))
	}
	address := listening(t, w, "127.0.0.1:0", "--grace", "100ms")
	sys := value[*crewlatch.System](t)(crewlatch.Connect(crewlatch.ConnectOptions{Home: w.Home}))
	defer sys.Close()
	fillLocally(t, w, sys)
	fillMemories(t, w)
	fillTasks(t, w)
	fillCrew(t, w)
	fillTeam(t, w, sys, address)

	// Some records live only between two commits, so the backup is taken under load until it has them too.
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	for _, work := range fleetingWork(w) {
		load.Go(func() {
			for ctx.Err() == nil {
				work(ctx)
			}
		})
	}
	var backup bytes.Buffer
	var missing []string
	err := rig.Eventually(func() bool {
		backup.Reset()
		require.NoError(t, sys.Backup(t.Context(), &backup))
		missing = emptyTables(t, backup.Bytes())
		return len(missing) == 0
	})
	made := time.Now()
	stop()
	load.Wait()
	require.NoError(t, err, "%v", missing)

	packed := machine(t, w)
	require.NoError(t, os.Mkdir(packed.Home, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(packed.Home, backupFile), backup.Bytes(), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(packed.Home, madeFile), []byte(made.UTC().Format(time.RFC3339Nano)), 0o600))
	cli(t, packed, 0, "restore", filepath.Join(packed.Home, backupFile))
	for _, bulk := range []string{"hub.lock", "store/BALLAST"} {
		require.NoError(t, os.RemoveAll(filepath.Join(packed.Home, bulk)))
	}
	file := value[*os.File](t)(os.OpenFile(filepath.Join(releaseDir, "store-"+crewlatch.Version()+".zip"), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644))
	archive := zip.NewWriter(file)
	require.NoError(t, archive.AddFS(os.DirFS(packed.Home)))
	require.NoError(t, archive.Close())
	require.NoError(t, file.Close())
}

func fillLocally(t *testing.T, w *rig.World, sys *crewlatch.System) {
	a, b := serve(t, w, "a"), serve(t, w, "b")
	do := func(s *rig.Session, tool string, args any) { call[messages.RawJSON](t, s, tool, args) }
	do(b, "remember", `{"content":"The parser is merged","tags":["parser"]}`)
	do(a, "loop_run", `{"name":"wait","gate_query":"parser merged"}`)
	do(a, "loop_run", `{"name":"green","gate":"ok"}`)
	open := call[messages.LoopResult](t, a, "loop_run", `{"name":"red","gate":"red"}`)
	value[messages.HookAnswer](t)(sys.Hook(t.Context(), messages.Hook{Kind: messages.HookTool, RunID: open.RunID, Origin: messages.HookOrigin{Conversation: "c"}}))
	value[messages.HookAnswer](t)(sys.Hook(t.Context(), messages.Hook{Kind: messages.HookEdit, Trees: []messages.LockTree{{Dir: "/edited"}}, Origin: messages.HookOrigin{Conversation: "c"}}))
	do(b, "mesh_summary", `{"summary":"reviewing"}`)
	do(b, "mesh_send", `{"to":"a","message":"direct"}`)
	do(b, "mesh_send", `{"to":"broadcast","message":"to all"}`)
	do(b, "mesh_lock", `{"file_path":"/held","action":"acquire"}`)
	cli(t, w, 0, "call", "mesh_lock", `{"file_path":"/leased","action":"acquire"}`)
	for _, args := range []string{`{"action":"set","key":"phase","value":"review"}`, `{"action":"set","key":"gone","value":1}`, `{"action":"delete","key":"gone"}`} {
		do(b, "mesh_state", args)
	}
	do(a, "cache_set", messages.CacheSet{Key: "large", Value: messages.MustJSON(largeValue)})
	do(a, "compress", messages.Compress{Content: strings.Repeat("step 1 ok\nstep 2 ok\n", 40_000), MaxBytes: 1000})
	value[messages.RawJSON](t)(rig.Result[messages.RawJSON](a.Begin("cache_get", `{"key":"large"}`, rig.Meta{IdempotencyKey: "large"})))
	do(a, "shell_run", keyedCommand)
	do(a, "entity_declare", `{"name":"bug","fields":[{"name":"title","type":"string","searchable":true},{"name":"severity","type":"integer","filterable":true}]}`)
	do(a, "entity_put", `{"entity":"bug","records":[{"title":"crash on start","severity":9007199254740993}]}`)
	do(a, "entity_declare", `{"name":"busy","fields":[{"name":"n","type":"integer"}]}`)
	cli(t, w, 0, "representative", "bind", "--coordinator", "b")
	representative := value[*crewlatch.Representative](t)(sys.NewRepresentative(t.Context(), ""))
	value[messages.Relayed](t)(representative.Send(t.Context(), messages.RepresentativeSend{Kind: "question", Authorization: "model_advice", Message: "ready?"}))
	do(b, "mesh_send", `{"to":"representative","message":"not yet"}`)
	require.NoError(t, rig.Eventually(func() bool { return strings.Contains(cli(t, w, 0, "export").Stdout, `"cache-counts"`) }))
	a.Close()
}

func fillMemories(t *testing.T, w *rig.World) {
	s := serve(t, w, "c")
	old := call[messages.Remembered](t, s, "remember", `{"content":"The port is 5432"}`)
	call[messages.Remembered](t, s, "remember", fmt.Sprintf(`{"content":"The port is 6543","supersedes":[%d]}`, old.ID))
	for i := range 8 { // Enough words for a stored segment of the index.
		var words strings.Builder
		for j := range 5000 {
			fmt.Fprintf(&words, "w%dx%d ", i, j)
		}
		call[messages.Remembered](t, s, "remember", messages.Remember{Content: words.String()})
	}
	call[messages.RawJSON](t, s, "recall", `{"query":"port"}`)
	call[messages.RawJSON](t, s, "mesh_state", `{"action":"set","key":"stage","value":"ours","scope":"project"}`)
	call[messages.Sent](t, s, "mesh_send", `{"to":"dashboard","message":"which port?"}`)
	call[messages.LoopResult](t, s, "loop_run", `{"name":"halts","gate":"red","max_iterations":1}`)
}

// fillTasks leaves a task that has landed, and one whose landing awaits approval.
func fillTasks(t *testing.T, w *rig.World) {
	work := machine(t, w)
	work.Home, work.Env, work.Dir = w.Home, w.Env, filepath.Join(work.Root, "work")
	require.NoError(t, os.Mkdir(work.Dir, 0o700))
	require.NoError(t, work.InitRepository(rig.Files{"crewlatch.toml": storedLandSettings, "check.sh": "true\n"}))
	s := serve(t, work, "d")
	for _, file := range []string{"feature", "check.sh"} {
		id := call[messages.TaskAdded](t, s, "task_add", messages.TaskAdd{Title: "Write " + file, Body: "in full"}).ID
		require.NoError(t, rig.Files{file: "exit 0\n"}.Write(call[messages.Claim](t, s, "task_claim", messages.TaskClaim{ID: id}).Dir))
		finish := messages.TaskFinish{ID: id, Note: "written"}
		if file == "check.sh" {
			finish.Dispute = "it has to change"
		}
		call[messages.Finish](t, s, "task_finish", finish)
	}
	require.NoError(t, rig.Files{"check.sh": "test -e feature\n"}.Write(work.Dir))
	run := call[messages.LoopResult](t, s, "loop_run", `{"name":"disputed","gate":"tests"}`)
	call[messages.LoopResult](t, s, "loop_lap", fmt.Sprintf(`{"run_id":%q,"dispute":"it checks nothing"}`, run.RunID))
	sys := value[*crewlatch.System](t)(crewlatch.Connect(crewlatch.ConnectOptions{Home: w.Home}))
	defer sys.Close()
	person := value[*crewlatch.Session](t)(sys.NewSession(crewlatch.SessionOptions{Agent: "person", Dir: work.Dir}))
	value[messages.LoopResult](t)(person.Settle(t.Context(), run.RunID, true, ""))
}

// fillCrew has a crew land the task of a plan.
func fillCrew(t *testing.T, w *rig.World) {
	night := landWorld{machine(t, w), t}
	night.Home, night.Env = w.Home, w.Env
	require.NoError(t, night.InitRepository(rig.Files{"crewlatch.toml": storedCrewSettings}))
	night.plan("# The plan\n\nKeep it short.\n\n- [ ] Greet\n")
	cli(t, night.World, 0, "crew", "--runner", "echo hello | tee greeting")
}

func fillTeam(t *testing.T, w *rig.World, sys *crewlatch.System, address string) {
	cli(t, w, 0, "tenant", "create", "acme")
	remote := serve(t, joinedThrough(t, w, address, address), "remote")
	call[messages.LockState](t, remote, "mesh_lock", `{"file_path":"/lost","action":"acquire"}`)
	remote.Kill()
	newKey := func() crewlatch.NewKey {
		return value[crewlatch.NewKey](t)(sys.CreateKey(t.Context(), messages.Grant{Tenant: "acme"}))
	}
	cli(t, w, 0, "key", "revoke", newKey().ID)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(cli(t, w, 0, "hub", "ca").Stdout))
	client := value[*retriever.Client](t)(retriever.NewClient(retriever.ClientOptions{
		GeneratedOptions: messages.GeneratedOptions{URL: "https://" + address, Key: newKey().Secret}, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}},
	}))
	defer client.Close()
	value[[]messages.ToolSpec](t)(client.Specs(t.Context()))
	require.NoError(t, rig.Eventually(func() bool { return strings.Contains(cli(t, w, 0, "export", "--tenant", "acme").Stdout, `"lock-lost"`) }))
}

// fleetingWork returns what leaves a staged import, an event without its entry, and a pass without its memory. Failures only make it take longer.
func fleetingWork(w *rig.World) (work []func(context.Context)) {
	hub := link.NewClient(daemon.Home(w.Home).Dial)
	ask := func(ctx context.Context, request messages.Message) any {
		reply, _ := hub.Ask(ctx, messages.Envelope{Caller: messages.Caller{Agent: "load", Session: "load", Project: "load"}, RequestID: rand.Text()}, request)
		return reply
	}
	rows := make([]messages.Record, 2*persistence.MaxEdits)
	for i := range rows {
		rows[i] = messages.Record{"id": messages.MustJSON(fmt.Sprint(i))}
	}
	work = append(work, func(ctx context.Context) {
		// The last record fails the import, whose stages are then cleared away.
		ask(ctx, messages.UploadRecords{Upload: "rows", Records: messages.MustJSON(append(rows, messages.Record{"n": messages.RawJSON(`"none"`)}))})
		ask(ctx, messages.ImportRecords{Entity: "staged", Fields: []messages.EntityField{{Name: "n", Type: messages.FieldInteger}}, Upload: "rows", Parts: 1})
	})
	for range 3 {
		work = append(work, func(ctx context.Context) {
			ask(ctx, messages.EntityPut{Entity: "busy", Records: rows[:1]})
		}, func(ctx context.Context) {
			started, _ := messages.As[messages.StartedRun](ask(ctx, messages.StartGateRun{
				Name: "load", Bounds: messages.Bounds{MaxIterations: 1, MaxWallclock: time.Hour}, Kind: messages.RunByCommand, Gate: "load", Root: "/load",
				Offer: &messages.Pinned{Pin: messages.Pin{Baseline: &messages.Baseline{Tree: strings.Repeat("a", 40)}}},
			}))
			ask(ctx, messages.RecordLap{RunID: started.Run.ID, Lap: messages.Lap{Lap: 1, Passed: true}, Status: messages.StatusDone, Finding: &messages.GateFinding{Pass: &messages.GatePass{}}})
		})
	}
	return work
}

// emptyTables returns those that the source declares and the backup has no record of.
func emptyTables(t *testing.T, backup []byte) (names []string) {
	for _, file := range value[[]string](t)(filepath.Glob("../../persistence/tables*.go")) {
		for _, match := range regexp.MustCompile(`newTable\[.*\]\("(.*)"\)`).FindAllSubmatch(value[[]byte](t)(os.ReadFile(file)), -1) {
			if name := string(match[1]); name != "pin-manifest" { // Only releases before 0.3.0 write that.
				names = append(names, name)
			}
		}
	}
	require.NotEmpty(t, names)
	for line := range bytes.Lines(unzipped(t, backup)) {
		var record struct{ K []byte }
		require.NoError(t, json.Unmarshal(line, &record))
		if parts := strings.Split(string(record.K), "\x00\x01"); len(parts) > 1 {
			names = slices.DeleteFunc(names, func(name string) bool { return name == parts[1] })
		}
	}
	return names
}
