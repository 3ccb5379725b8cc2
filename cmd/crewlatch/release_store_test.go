package main

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// The archive of a release holds a data directory's store, a backup with the same records, and when both were made.
const (
	backupFile = "backup"
	madeFile   = "made"
)

func value[T any](t *testing.T) func(T, error) T {
	return func(v T, err error) T {
		t.Helper()
		require.NoError(t, err)
		return v
	}
}

func unzipped(t *testing.T, backup []byte) []byte {
	return value[[]byte](t)(io.ReadAll(value[*gzip.Reader](t)(gzip.NewReader(bytes.NewReader(backup)))))
}

// storedCall is a call in a project with these settings, and a part of its result.
type storedCall struct{ settings, tool, args, want string }

func TestReleasedStoreOfFormatOneOpensWhole(t *testing.T) { opensWhole(t, "format-1.zip") }

func TestReleasedStoreWithTasksOpensWhole(t *testing.T) { opensWithTasks(t, "store-0.2.0.zip") }

func TestReleasedStoreWithACrewOpensWhole(t *testing.T) {
	opensWithTasks(t, "store-0.3.0.zip", storedCall{storedCrewSettings, "task_list", `{"id":"task-1"}`, "Keep it short."})
}

func opensWithTasks(t *testing.T, name string, more ...storedCall) {
	opensWhole(t, name, append(more,
		storedCall{storedSettings, "recall", `{"query":"port"}`, `"content":"The port is 6543"`},
		storedCall{storedSettings, "recall", `{"query":"w3x77"}`, `w3x0 w3x1`},
		storedCall{storedSettings, "mesh_state", `{"key":"stage","scope":"project"}`, `"value":"ours"`},
		storedCall{storedLandSettings, "task_list", `{}`, `"states":{"done":1,"landing":1}`},
		storedCall{storedLandSettings, "task_list", `{"id":"task-1"}`, `"body":"in full"`},
		storedCall{storedLandSettings, "task_list", `{"id":"task-1"}`, `"text":"written"`},
		storedCall{storedLandSettings, "task_list", `{"id":"task-1"}`, `"status":"landed"`},
		storedCall{storedLandSettings, "task_list", `{"id":"task-2"}`, `"status":"awaiting-approval"`},
	)...)
}

func opensWhole(t *testing.T, name string, more ...storedCall) {
	t.Parallel()
	quiet := slog.New(slog.DiscardHandler)
	system, dir := actors.NewSystem(quiet), t.TempDir()
	archive := value[*zip.ReadCloser](t)(zip.OpenReader(filepath.Join(releaseDir, name)))
	defer archive.Close()
	require.NoError(t, os.CopyFS(dir, archive))
	read := func(name string) []byte { return value[[]byte](t)(os.ReadFile(filepath.Join(dir, name))) }
	backup, made := read(backupFile), value[time.Time](t)(time.Parse(time.RFC3339Nano, string(read(madeFile))))

	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // A timer of protoactor's must end inside the bubble.
		time.Sleep(time.Until(made))                  // Fake time starts long before, and by now real records would have expired.
		ctx, restored := t.Context(), filepath.Join(dir, "restored")
		value[int](t)(persistence.Restore(restored, bytes.NewReader(backup), quiet))
		for _, path := range []string{filepath.Join(dir, "store"), restored} {
			store := value[*persistence.Store](t)(persistence.Open(path, quiet))
			var again bytes.Buffer
			require.NoError(t, store.Backup(&again))
			require.NoError(t, store.Close())
			require.True(t, bytes.Equal(unzipped(t, backup), unzipped(t, again.Bytes())), "every record of %s is there", path)
		}

		sys := value[*crewlatch.System](t)(crewlatch.Open(crewlatch.Options{Dir: filepath.Join(dir, "store"), ActorSystem: system}))
		defer sys.Close()
		project := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(project, "crewlatch.toml"), []byte(storedSettings), 0o600))
		a := value[*crewlatch.Session](t)(sys.NewSession(crewlatch.SessionOptions{Agent: "a", Dir: project}))
		call := func(tool, args string) string {
			return string(value[json.RawMessage](t)(a.Call(ctx, tool, json.RawMessage(args))))
		}
		for _, c := range []struct{ tool, args, want string }{
			{"recall", `{"query":"parser"}`, `"content":"The parser is merged"`},
			{"recall", `{"query":"passed","tags":["gate:ok"]}`, `"gate:ok"`},
			{"loop_history", `{"name":"wait"}`, `"status":"DONE"`},
			{"mesh_inbox", `{}`, `"content":"direct"`},
			{"mesh_inbox", `{}`, `"content":"to all"`},
			{"mesh_peers", `{}`, `"summary":"reviewing"`},
			{"mesh_events", `{"after":0}`, `"kind":"joined"`},
			{"mesh_state", `{"key":"phase"}`, `"value":"review"`},
			{"mesh_lock", `{"file_path":"/leased"}`, `"by":"cli"`},
			{"cache_get", `{"key":"large"}`, largeValue},
			{"cache_stats", `{}`, `"bytes_saved":`},
			{"shell_run", keyedCommand, `"replayed":true`},
			{"cr_filter_bug_by_severity", `{"severity":9007199254740993}`, `"title":"crash on start"`},
			{"cr_search_bug", `{"query":"crash"}`, `"total_count":1`},
		} {
			assert.True(t, strings.Contains(call(c.tool, c.args), c.want), "%s %s", c.tool, c.args)
		}
		for _, c := range more {
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, "crewlatch.toml"), []byte(c.settings), 0o600))
			reader := value[*crewlatch.Session](t)(sys.NewSession(crewlatch.SessionOptions{Agent: "reader", Dir: dir}))
			assert.Contains(t, string(value[json.RawMessage](t)(reader.Call(ctx, c.tool, json.RawMessage(c.args)))), c.want)
		}
		assert.Equal(t, "red", value[messages.OpenLoops](t)(a.OpenLoops(ctx)).Runs[0].Name)
		representative := value[*crewlatch.Representative](t)(sys.NewRepresentative(ctx, ""))
		assert.Equal(t, "b", representative.Status(ctx).Coordinator)
		assert.Len(t, value[messages.KeyList](t)(sys.Keys(ctx, "acme")).Keys, 3)
		for _, tenant := range []string{"acme", messages.LocalTenant} {
			assert.Positive(t, value[messages.AuditVerified](t)(sys.VerifyAudit(ctx, tenant)).Entries)
		}
	})
}
