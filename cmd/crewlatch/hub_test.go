package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func statusOf(t *testing.T, w *rig.World) (s status) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(cli(t, w, 0, "status", "--json").Stdout), &s))
	return s
}

func TestTwentySessionsAtOnceStartOneHubInAnOddHome(t *testing.T) {
	w := newWorld(t)
	w.Home = filepath.Join(w.Root, strings.Repeat("long name ", 20), "é & #")
	var starting sync.WaitGroup
	for range 20 {
		starting.Go(func() {
			s, err := w.Serve("--agent", "twin")
			if assert.NoError(t, err) {
				_, err = rig.Call[messages.Remembered](s, "remember", `{"content":"here"}`)
				assert.NoError(t, err)
			}
		})
	}
	starting.Wait()
	agents := statusOf(t, w).Agents
	assert.Len(t, agents, 20)
	assert.Subset(t, agents, []string{"twin", "twin-2", "twin-20"})
	log, err := os.ReadFile(filepath.Join(w.Home, "hub.log"))
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(string(log), "the hub is running"))
	for path, mode := range map[string]os.FileMode{w.Home: 0o700, filepath.Join(w.Home, "hub.sock"): 0o600} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode().Perm(), path)
	}
	assert.Contains(t, cli(t, w, 1, "hub").Stderr, "already running")
}

func TestWritesAcrossAKilledHubHappenOnce(t *testing.T) {
	w := newWorld(t)
	s := serve(t, w, "writer")
	var writes []*rig.Pending
	for range 2 {
		call[messages.Recalled](t, s, "recall", `{"query":"is the hub up"}`)
		hub, err := os.FindProcess(w.HubPID())
		require.NoError(t, err)
		for i := range 150 {
			writes = append(writes, s.Begin("remember", messages.Remember{Content: fmt.Sprint("note ", i)}, rig.Meta{}))
		}
		_, err = writes[len(writes)-150].Wait()
		require.NoError(t, err)
		writes = slices.Delete(writes, len(writes)-150, len(writes)-149)
		require.NoError(t, hub.Kill())
	}
	for _, write := range writes {
		_, err := rig.Result[messages.Remembered](write)
		require.NoError(t, err)
	}
	assert.EqualValues(t, 301, call[messages.Remembered](t, s, "remember", `{"content":"last"}`).ID, "ids count the memories that were stored")
}

func TestWithoutAutostartCallersAreToldAndCarryOn(t *testing.T) {
	w := newWorld(t)
	w.Env = []string{"CREWLATCH_AUTOSTART=0"}
	s := serve(t, w, "a")
	failure := fails(t, s, "recall", `{"query":"x"}`, messages.HubUnreachable)
	assert.True(t, failure.Retryable)
	assert.Contains(t, failure.Message, "crewlatch hub")
	assert.False(t, statusOf(t, w).Hub.Running)

	hub := w.Command("hub")
	require.NoError(t, hub.Start())
	require.NoError(t, rig.Eventually(func() bool { return w.HubPID() == hub.Process.Pid }))
	call[messages.Remembered](t, s, "remember", `{"content":"x"}`)
	cli(t, w, 0, "hub", "stop")
	assert.NoError(t, hub.Wait())
}

func TestAHubThatCannotStartSaysWhyAndBacksOff(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, os.MkdirAll(filepath.Join(w.Home, "store"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(w.Home, "store", "FORMAT"), []byte("99\n"), 0o600))
	assert.Contains(t, cli(t, w, 1, "call", "recall", `{"query":"x"}`).Stdout, "has format 99")

	require.NoError(t, os.WriteFile(filepath.Join(w.Home, "starts.json"), []byte(`{"failures":20}`), 0o600))
	cli(t, w, 1, "call", "recall", `{"query":"x"}`)
	assert.Regexp(t, `failed 2\d times in a row.*has format 99.*"retry_after_s":`, cli(t, w, 1, "call", "recall", `{"query":"x"}`).Stdout)
}

func TestANewerSessionReplacesAnOlderHub(t *testing.T) {
	w := newWorld(t)
	newer := filepath.Join(w.Root, "newer")
	require.NoError(t, rig.Build("cmd/crewlatch", newer, "-ldflags=-X github.com/crewlatch/crewlatch.version=99.0.0"))
	old := serve(t, w, "old")
	run, _ := waitForBuild(t, old)

	w.Binary = newer
	call[messages.Remembered](t, serve(t, w, "new"), "remember", `{"content":"build passed"}`)
	assert.Equal(t, messages.StatusDone, loopEnd(t, run).Status)
	w.Binary = binary
	serve(t, w, "late")
	assert.Equal(t, "99.0.0", statusOf(t, w).Hub.Version)
}

func TestNames(t *testing.T) {
	w := newWorld(t)
	nameOf := func(s *rig.Session) string {
		id := call[messages.Remembered](t, s, "remember", `{"content":"who"}`).ID
		word := fmt.Sprint("sign", id)
		call[messages.Remembered](t, s, "remember", messages.Remember{Content: word})
		return call[messages.Recalled](t, s, "recall", messages.Recall{Query: word}).Results[0].Author
	}
	first := serve(t, w, "a")
	assert.Equal(t, "a-2", nameOf(serve(t, w, "a")))
	cli(t, w, 0, "call", "--agent", "a", "remember", `{"content":"beside"}`)
	assert.Equal(t, "a", call[messages.Recalled](t, first, "recall", `{"query":"beside"}`).Results[0].Author)

	// At EOF the name is given up, though a call is still in flight.
	waitForBuild(t, first)
	require.NoError(t, first.Stdin.Close())
	require.NoError(t, rig.Eventually(func() bool { return !slices.Contains(statusOf(t, w).Agents, "a") }))
	restarted := serve(t, w, "a")
	assert.Equal(t, "a", nameOf(restarted))
	restarted.Kill()
	assert.Equal(t, "a", nameOf(serve(t, w, "a")))

	inConversation := func(id string) string {
		w.Env = []string{"CLAUDE_CODE_SESSION_ID=" + id}
		s, err := w.Start(w.Command("serve"))
		require.NoError(t, err)
		defer s.Close()
		require.NoError(t, s.Initialize("claude-code"))
		return nameOf(s)
	}
	name := inConversation("one")
	assert.Regexp(t, `^claude-[a-z]+\d\d$`, name)
	assert.NotEqual(t, name, inConversation("two"))
	assert.Equal(t, name, inConversation("one"))
}

func TestExitCodes(t *testing.T) {
	w := newWorld(t)
	for _, args := range [][]string{
		{"nonsense"}, {"loop"}, {"loop", "nonsense"}, {"hub", "nonsense"}, {"call"}, {"call", "recall", "{"},
		{"serve", "--toolsets", "nonsense"}, {"serve", "--agent", "two words"}, {"status", "--nonsense"}, {"loop", "run", "x"},
	} {
		assert.NotEmpty(t, cli(t, w, exitUsage, args...).Stderr)
	}
	assert.Contains(t, cli(t, w, exitFailure, "call", "recal").Stdout, "the nearest are recall")
	assert.Contains(t, cli(t, w, 0, "hub", "stop").Stdout, "No hub")
	assert.Contains(t, cli(t, w, 0, "version", "--json").Stdout, `"version"`)
}

func TestDemo(t *testing.T) {
	assert.Contains(t, cli(t, newWorld(t), 0, "demo").Stdout, "gets DONE")
}

func TestAHubWhoseHomeIsRemovedLeavesItsSuccessorAlone(t *testing.T) {
	w := newWorld(t)
	old := w.Command("hub")
	require.NoError(t, old.Start())
	require.NoError(t, rig.Eventually(func() bool { return w.HubPID() == old.Process.Pid }))
	cli(t, w, 0, "call", "remember", `{"content":"old note"}`)
	require.NoError(t, os.Rename(w.Home, w.Home+".gone"))
	cli(t, w, 0, "call", "remember", `{"content":"new note"}`)
	successor := w.HubPID()
	assert.Error(t, old.Wait())
	assert.Equal(t, successor, w.HubPID())
	killHub(t, w)
	assert.Regexp(t, `"new note".*"count":1`, cli(t, w, 0, "call", "recall", `{"query":"note"}`).Stdout)
}

func TestAHubOutlivesItsSocketAndNotItsStore(t *testing.T) {
	w := newWorld(t)
	cli(t, w, 0, "call", "remember", `{"content":"old note"}`)
	first := w.HubPID()
	require.NoError(t, os.Remove(filepath.Join(w.Home, "hub.sock")))
	assert.Contains(t, cli(t, w, 0, "call", "recall", `{"query":"note"}`).Stdout, "old note")
	assert.Equal(t, first, w.HubPID())

	require.NoError(t, os.RemoveAll(filepath.Join(w.Home, "store")))
	cli(t, w, 0, "call", "remember", `{"content":"new note"}`)
	assert.NotEqual(t, first, w.HubPID())
	assert.Regexp(t, `"new note".*"count":1`, cli(t, w, 0, "call", "recall", `{"query":"note"}`).Stdout)

	require.NoError(t, os.Remove(filepath.Join(w.Home, "hub.sock")))
	assert.Contains(t, cli(t, w, 0, "hub", "stop").Stdout, "has stopped")
}
