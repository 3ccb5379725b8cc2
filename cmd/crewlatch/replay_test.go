package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// replayedRun is a shell_run's result with the path's note.
type replayedRun struct {
	messages.ShellResult
	Replayed bool `json:"replayed"`
}

// heldCommand counts its executions, and ends only once the test has let it.
const heldCommand = `echo x >> runs; echo begun; until [ -e go ]; do sleep 0.01; done; echo "over $$"; touch ended`

func beginKeyed(s *rig.Session, run messages.ShellRun) *rig.Pending {
	return s.Begin("shell_run", run, rig.Meta{IdempotencyKey: "k"})
}

func keyedResult(t *testing.T, p *rig.Pending) replayedRun {
	t.Helper()
	result, err := rig.Result[replayedRun](p)
	require.NoError(t, err)
	return result
}

func keyedFailure(t *testing.T, p *rig.Pending, code messages.Code) {
	t.Helper()
	_, err := rig.Result[replayedRun](p)
	require.Equal(t, code, messages.CodeOf(err), err)
}

func countedRuns(w *rig.World) int {
	data, _ := os.ReadFile(filepath.Join(w.Dir, "runs"))
	return strings.Count(string(data), "\n")
}

func saveInProject(t *testing.T, w *rig.World, name, content string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(w.Dir, name), []byte(content), 0o600))
}

func awaitFirstRun(t *testing.T, w *rig.World) {
	t.Helper()
	require.NoError(t, rig.Eventually(func() bool { return countedRuns(w) == 1 }))
}

// serveAgain starts the agent's next session once its name is free.
func serveAgain(t *testing.T, w *rig.World) *rig.Session {
	t.Helper()
	watcher := serve(t, w, "watcher")
	require.NoError(t, rig.Eventually(func() bool {
		status, err := rig.Call[messages.MeshStatus](watcher, "mesh_status", nil)
		return err == nil && status.PeerCount == 1
	}))
	return serve(t, w, "a")
}

func TestFiftyDuplicatesRunOnce(t *testing.T) {
	w := newWorld(t)
	s, run := serve(t, w, "a"), messages.ShellRun{Command: heldCommand}
	var pending []*rig.Pending
	for range 50 {
		pending = append(pending, beginKeyed(s, run))
	}
	awaitFirstRun(t, w)
	beside := make(chan rig.Output)
	go func() {
		beside <- w.Run("", "call", "--agent", "a", "shell_run", fmt.Sprintf(`{"idempotency_key":"k","command":%q}`, heldCommand))
	}()
	keyedFailure(t, beginKeyed(s, messages.ShellRun{Command: "echo x >> runs"}), messages.KeyConflict)
	saveInProject(t, w, "go", "")

	outputs, fresh := map[string]bool{}, 0
	for _, p := range pending {
		result := keyedResult(t, p)
		if outputs[result.Output] = true; !result.Replayed {
			fresh++
		}
	}
	require.Len(t, outputs, 1)
	require.Equal(t, 1, fresh)
	require.Contains(t, (<-beside).Stdout, `"replayed":true`)
	require.Equal(t, 1, countedRuns(w))

	require.False(t, keyedResult(t, beginKeyed(serve(t, w, "b"), run)).Replayed, "a key belongs to one agent")
	require.Equal(t, 2, countedRuns(w))
}

func TestAKillBetweenClaimAndReplyNeverRunsACommandTwice(t *testing.T) {
	run := messages.ShellRun{Command: heldCommand, Slot: "one"}
	unknown := func(t *testing.T, w *rig.World, runs int) {
		saveInProject(t, w, "go", "")
		keyedFailure(t, beginKeyed(serveAgain(t, w), run), messages.OutcomeUnknown)
		require.Equal(t, runs, countedRuns(w))
	}
	t.Run("the session, after the claim and before the start", func(t *testing.T) {
		w := newWorld(t)
		s := serve(t, w, "a")
		call[messages.ShellResult](t, s, "shell_run", messages.ShellRun{Command: "touch holding; sleep 600", Slot: "one", RunInBackground: true})
		require.NoError(t, rig.Eventually(func() bool { _, err := os.Stat(filepath.Join(w.Dir, "holding")); return err == nil }))
		beginKeyed(s, run)
		require.NoError(t, rig.Eventually(func() bool { return call[messages.ShellJobs](t, s, "shell_job", `{"action":"list"}`).Count == 2 }))
		s.Kill()
		unknown(t, w, 0)
	})
	t.Run("the session, while it runs", func(t *testing.T) {
		w := newWorld(t)
		s := serve(t, w, "a")
		beginKeyed(s, run)
		awaitFirstRun(t, w)
		s.Kill()
		unknown(t, w, 1)
	})
	t.Run("both, after it ended and before the result is stored", func(t *testing.T) {
		w := newWorld(t)
		s := serve(t, w, "a")
		beginKeyed(s, run)
		awaitFirstRun(t, w)
		hub := w.HubPID()
		require.NoError(t, rig.Freeze(hub))
		saveInProject(t, w, "go", "")
		ended := rig.Eventually(func() bool { _, err := os.Stat(filepath.Join(w.Dir, "ended")); return err == nil })
		s.Kill()
		require.NoError(t, syscall.Kill(hub, syscall.SIGKILL))
		require.NoError(t, ended)
		unknown(t, w, 1)
	})
	t.Run("the hub while it runs, and both after the result is stored", func(t *testing.T) {
		w := newWorld(t)
		s := serve(t, w, "a")
		pending := beginKeyed(s, run)
		awaitFirstRun(t, w)
		killHub(t, w)
		saveInProject(t, w, "go", "")
		first := keyedResult(t, pending)
		require.Contains(t, cli(t, w, 0, "call", "--agent", "a", "shell_run", fmt.Sprintf(`{"slot":"one","idempotency_key":"k","command":%q}`, heldCommand)).Stdout, "replayed")
		s.Kill()
		killHub(t, w)
		require.Equal(t, replayedRun{first.ShellResult, true}, keyedResult(t, beginKeyed(serveAgain(t, w), run)))
		require.Equal(t, 1, countedRuns(w))
	})
}

func TestAKeyedJobReplaysAsItStands(t *testing.T) {
	w := newWorld(t)
	s, run := serve(t, w, "a"), messages.ShellRun{Command: heldCommand, RunInBackground: true}
	first := keyedResult(t, beginKeyed(s, run))
	require.NoError(t, rig.Eventually(func() bool { return keyedResult(t, beginKeyed(s, run)).Output == "begun\n" }))
	saveInProject(t, w, "go", "")
	final := call[messages.ShellResult](t, s, "shell_job", messages.ShellJob{JobID: first.JobID, WaitS: 60})
	require.Equal(t, messages.ShellCompleted, final.State)
	require.Equal(t, replayedRun{final, true}, keyedResult(t, beginKeyed(s, run)))

	cancelled := `{"command":"sleep 600","run_in_background":true,"idempotency_key":"other"}`
	call[replayedRun](t, s, "shell_run", cancelled)
	s.Close()
	s = serveAgain(t, w)
	require.Equal(t, replayedRun{final, true}, keyedResult(t, beginKeyed(s, run)))
	require.Equal(t, messages.ShellCancelled, call[replayedRun](t, s, "shell_run", cancelled).State)
	require.Equal(t, 1, countedRuns(w))

	orphaned := `{"command":"sleep 600","run_in_background":true,"idempotency_key":"third"}`
	call[replayedRun](t, s, "shell_run", orphaned)
	s.Kill()
	require.NoError(t, rig.Eventually(func() bool {
		return strings.Contains(w.Run("", "call", "--agent", "a", "shell_run", orphaned).Stdout, string(messages.OutcomeUnknown))
	}))
}

func TestARefusedCommandLeavesItsKeyFree(t *testing.T) {
	w := newWorld(t)
	w.Env = []string{"CREWLATCH_AUTOSTART=0"}
	counted := `{"command":"echo x >> runs","idempotency_key":"k"}`
	require.Contains(t, cli(t, w, 1, "call", "--agent", "a", "shell_run", counted).Stdout, string(messages.HubUnreachable))

	w.Env = nil
	s := serve(t, w, "a")
	keyedFailure(t, beginKeyed(s, messages.ShellRun{Command: "echo x >> runs", Cwd: "missing"}), messages.InvalidInput)
	saveInProject(t, w, "crewlatch.toml", "[policy]\ndeny_tools = ['shell_*']\n")
	require.NotContains(t, fails(t, s, "shell_run", counted, messages.Denied).Message, "has run")
	require.Zero(t, countedRuns(w))
	saveInProject(t, w, "crewlatch.toml", "")
	require.False(t, call[replayedRun](t, s, "shell_run", counted).Replayed)
	require.Equal(t, 1, countedRuns(w))
}

func TestAProtectedSessionWithholdsACommandsResult(t *testing.T) {
	w := newWorld(t)
	s := serve(t, w, "a", "--governed")
	refusal := func(key, command string) string {
		args := fmt.Sprintf(`{"command":%q,"idempotency_key":%q}`, command, key)
		call[replayedRun](t, s, "shell_run", args)
		return string(fails(t, s, "shell_run", args, messages.ResultNotReleased).Details)
	}
	passed := refusal("1", "echo x >> runs; echo fine")
	require.Equal(t, passed, refusal("2", "echo x >> runs; seq 1000; exit 3"), "a refusal tells nothing of the result")
	require.Contains(t, passed, `"reasons":["store.no_source_authority"]`)
	require.Contains(t, passed, "has run, and must not be retried under a new key")
	require.Equal(t, 2, countedRuns(w))
}

func TestPolicyEditsApplyToTheNextCall(t *testing.T) {
	w := newWorld(t)
	all, reviewer := serve(t, w, "a"), serve(t, w, "b", "--role", "reviewer")
	token := "ghp_" + strings.Repeat("a1B2", 9)
	saveInProject(t, w, "notes.txt", "ticket ACME-1234 "+token+"\n")
	read, cat := `{"path":"notes.txt"}`, messages.ShellRun{Command: "cat notes.txt"}
	require.Equal(t, "ticket ACME-1234 [redacted]\n", keyedResult(t, beginKeyed(all, cat)).Output)
	keyedRead := func() *rig.Pending { return all.Begin("file_read", read, rig.Meta{IdempotencyKey: "read"}) }
	keyedResult(t, keyedRead())

	saveInProject(t, w, "crewlatch.toml", "[policy]\nredact = ['ACME-(?P<secret>\\d+)']\n[policy.roles.reviewer]\ndeny_tools = ['shell_run']\ndeny_paths = ['*.txt']\n")
	page, err := rig.Result[messages.RawJSON](keyedRead())
	require.NoError(t, err)
	require.Contains(t, string(page), `"content":"ticket ACME-[redacted] [redacted]\n"`)
	require.Contains(t, string(page), `"replayed":true`)
	require.Equal(t, "ticket ACME-[redacted] [redacted]\n", call[replayedRun](t, all, "shell_run", cat).Output)
	_ = fails(t, reviewer, "shell_run", cat, messages.Denied)
	_ = fails(t, reviewer, "file_read", read, messages.Denied)

	for _, broken := range []string{"deny_paths = ['[']", "redact = ['(']", "deny_tool = []", "deny_paths = ["} {
		saveInProject(t, w, "crewlatch.toml", "[policy]\n"+broken)
		require.Contains(t, fails(t, all, "recall", `{"query":"x"}`, messages.Denied).Message, "crewlatch.toml:2: ")
	}
	require.True(t, call[messages.MeshStatus](t, all, "mesh_status", nil).BrokerUp)
}

func TestTheAgentsCacheOutlivesTheHub(t *testing.T) {
	w := newWorld(t)
	s := serve(t, w, "a")
	large, log := strings.Repeat("\"é\n", messages.MaxCacheValue/4), strings.Repeat("\x1b[32mcompiling\x1b[0m\r\n", 100_000)
	call[messages.CacheStored](t, s, "cache_set", messages.CacheSet{Key: "large", Value: messages.MustJSON(large)})
	_ = fails(t, s, "cache_set", messages.CacheSet{Key: "large", Value: messages.MustJSON(large + "x")}, messages.TooLarge)
	call[messages.CacheStored](t, s, "cache_set", `{"key":"n","value":{"n":9007199254740993}}`)
	short := call[messages.Compressed](t, s, "compress", messages.Compress{Content: log})
	require.Equal(t, "compiling [×100000]\n", short.Compressed)
	require.Regexp(t, `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`, short.CCRID)
	require.False(t, call[messages.CacheEntry](t, s, "cache_get", `{"key":"none"}`).Hit)
	for range 2 {
		call[messages.FileMatches](t, s, "file_search", `{"pattern":"x"}`)
		call[messages.Remembered](t, s, "remember", `{"content":"once","idempotency_key":"k"}`)
	}
	s.Close()
	cli(t, w, 0, "hub", "stop")

	s = serve(t, w, "b")
	require.JSONEq(t, string(messages.MustJSON(large)), string(call[messages.CacheEntry](t, s, "cache_get", `{"key":"large"}`).Value))
	require.Equal(t, `{"n":9007199254740993}`, string(call[messages.CacheEntry](t, s, "cache_get", `{"key":"n"}`).Value))
	require.True(t, log == call[messages.Original](t, s, "retrieve", messages.RetrieveOriginal{CCRID: short.CCRID}).Content)
	require.Equal(t, messages.CacheCounts{KVHits: 2, KVMisses: 1, CompressRuns: 1, BytesSaved: uint64(len(log) - len(short.Compressed)), Replays: 1, ResponseHits: 1},
		call[messages.CacheCounts](t, s, "cache_stats", nil))
}
