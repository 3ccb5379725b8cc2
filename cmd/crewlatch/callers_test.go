package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// unnamed starts a session whose user has given it no name, as Claude Code does for a conversation.
func unnamed(t *testing.T, w *rig.World, id string) *rig.Session {
	t.Helper()
	w.Env = []string{"CLAUDE_CODE_SESSION_ID=" + id}
	defer func() { w.Env = nil }()
	s, err := w.Start(w.Command("serve"))
	require.NoError(t, err)
	require.NoError(t, s.Initialize("claude-code"))
	call[messages.PeerList](t, s, "mesh_peers", `{}`)
	return s
}

func nameOf(t *testing.T, s *rig.Session) string {
	t.Helper()
	return call[messages.PeerList](t, s, "mesh_peers", `{}`).MyPeerID
}

func hangUp(t *testing.T, s *rig.Session) {
	t.Helper()
	require.NoError(t, s.Stdin.Close())
	<-s.Exited
}

func toAcquire(path string) string { return fmt.Sprintf(`{"file_path":%q,"action":"acquire"}`, path) }

func editing(path string) string {
	return fmt.Sprintf(`,"tool_name":"Edit","tool_input":{"file_path":%q}`, path)
}

// throughHook returns a call's arguments as Claude Code sends them once its hook has run in dir, for a subagent or none.
func throughHook(t *testing.T, w *rig.World, dir, subagent, args string) string {
	t.Helper()
	out := w.Run(fmt.Sprintf(`{"session_id":"x","agent_id":%q,"cwd":%q,"hook_event_name":"PreToolUse","tool_name":"mcp__crewlatch__any","tool_input":%s}`, subagent, dir, args), "hook", "--add-caller")
	var answer struct {
		HookSpecificOutput struct{ UpdatedInput json.RawMessage }
	}
	require.NoError(t, json.Unmarshal([]byte(out.Stdout), &answer), out.Stderr)
	require.NotContains(t, out.Stdout, "permissionDecision")
	return string(answer.HookSpecificOutput.UpdatedInput)
}

func TestOneConversationIsOneAgentWhileTwoServersOverlap(t *testing.T) {
	w := newWorld(t)
	const once = `{"command":"echo ran >>runs","idempotency_key":"k"}`
	first, other := unnamed(t, w, "c"), serve(t, w, "other")
	name := nameOf(t, first)
	call[messages.ShellResult](t, first, "shell_run", once)
	call[messages.LockState](t, first, "mesh_lock", toAcquire(w.Dir+"/f"))
	call[messages.Sent](t, other, "mesh_send", messages.Send{To: name, Message: "hello"})

	second := unnamed(t, w, "c")
	assert.Equal(t, name, nameOf(t, second))
	hangUp(t, first)
	hangUp(t, unnamed(t, w, "c")) // One that only looks in gives the name back.
	call[messages.ShellResult](t, second, "shell_run", once)
	runs, _ := os.ReadFile(w.Dir + "/runs")
	assert.Equal(t, "ran\n", string(runs))
	assert.Equal(t, 1, call[messages.Inbox](t, second, "mesh_inbox", `{}`).Count)
	assert.Contains(t, hookSays(t, w, hookPayload(w, "c", "SessionStart", "")), "you are "+name+".")
	_ = fails(t, other, "mesh_lock", toAcquire(w.Dir+"/f"), messages.Locked)

	assert.Equal(t, "other-2", nameOf(t, serve(t, w, "other")))
	hangUp(t, second)
	call[messages.LockState](t, other, "mesh_lock", toAcquire(w.Dir+"/f"))
}

func TestADefaultNameBelongsToItsConversation(t *testing.T) {
	w := newWorld(t)
	const a, b = "5eda92d8-64ac-4db9-9707-107e855c3844", "4227de21-3023-480c-8bd3-f5e06bc15385"
	first := unnamed(t, w, a)
	name := nameOf(t, first)
	hangUp(t, first)
	cli(t, w, 0, "send", name, "for the first")
	killHub(t, w)
	for range 2 {
		second := unnamed(t, w, b)
		assert.Equal(t, name+"-2", nameOf(t, second))
		assert.Zero(t, call[messages.Inbox](t, second, "mesh_inbox", `{}`).Count)
		hangUp(t, second)
	}
	assert.Equal(t, 1, call[messages.Inbox](t, unnamed(t, w, a), "mesh_inbox", `{}`).Count)
}

func TestATeamHubKeepsANameForASessionThatHasNotComeBackYet(t *testing.T) {
	hub := newWorld(t)
	cli(t, hub, 0, "tenant", "create", "acme")
	address := listening(t, hub, "127.0.0.1:0")
	w := joinedThrough(t, hub, address, address)
	slow := serve(t, w, "a")
	require.NoError(t, rig.Freeze(slow.Cmd.Process.Pid))
	killHub(t, hub)
	listening(t, hub, address)
	assert.Equal(t, "a-2", nameOf(t, serve(t, w, "a")))
	require.NoError(t, slow.Cmd.Process.Signal(syscall.SIGCONT))
	assert.Equal(t, "a", nameOf(t, slow))
}

func TestCodexThreadsOnOneConnectionAreAgentsOfTheirOwn(t *testing.T) {
	w := newWorld(t)
	s, err := w.Serve()
	require.NoError(t, err)
	nameOf(t, s)
	lock := func(conversation, thread, name string) (messages.LockState, error) {
		return rig.Result[messages.LockState](s.Request("tools/call", json.RawMessage(fmt.Sprintf(
			`{"name":"mesh_lock","arguments":%s,"_meta":{"sessionId":%q,"threadId":%q}}`, toAcquire(w.Dir+"/"+name), conversation, thread))))
	}
	patch := func(thread, name string) string {
		return hookPayload(w, thread, "PreToolUse", `,"turn_id":"1","tool_name":"apply_patch","tool_input":{"command":"*** Update File: `+name+`"}`)
	}
	w.Env = []string{"CREWLATCH_AGENT=coder"} // It has not reached the server.
	assert.Contains(t, hookSays(t, w, hookPayload(w, "one", "SessionStart", `,"model":"m"`)), "you are coder.")
	mine, err := lock("one", "one", "a")
	require.NoError(t, err)
	assert.Equal(t, "coder", mine.By)
	assert.Empty(t, fireHook(t, w, patch("one", "a")))
	assert.Contains(t, hookSays(t, w, patch("two", "a")), "coder holds")
	w.Env = nil

	_, err = lock("three", "three", "a")
	assert.Equal(t, messages.Locked, messages.CodeOf(err))
	child, err := lock("one", "child", "a")
	require.NoError(t, err)
	assert.Equal(t, "coder", messages.ParentOf(child.By))

	require.NoError(t, rig.Eventually(func() bool {
		fireHook(t, w, hookPayload(w, "one", "SessionEnd", `,"model":"m"`))
		_, err := lock("three", "three", "a")
		return err == nil
	}), "a closed terminal's locks end")
}

func TestAHookThatCannotTellWhoItIsRefusesOnlyWhatIsCertain(t *testing.T) {
	w := newWorld(t)
	twin, _ := serve(t, w, "x"), serve(t, w, "y")
	call[messages.LockState](t, twin, "mesh_lock", toAcquire(w.Dir+"/perhaps-mine"))
	cli(t, w, 0, "call", "--agent", "stranger", "mesh_lock", toAcquire(w.Dir+"/theirs"))
	assert.Contains(t, hookSays(t, w, hookPayload(w, "c", "PreToolUse", editing("theirs"))), "stranger holds")
	assert.Empty(t, fireHook(t, w, hookPayload(w, "c", "PreToolUse", editing("perhaps-mine"))))
}

func TestSubagentsHaveTheirOwnLocksMailAndLoops(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, os.WriteFile(filepath.Join(w.Dir, "crewlatch.toml"), []byte("[gates.tests]\ncommand = 'test -f fixed'\n"), 0o600))
	s, file := conversation(t, w, "p"), w.Dir+"/f"
	as := func(subagent, args string) string { return throughHook(t, w, w.Dir, subagent, args) }
	hook := func(subagent, event, more string) string {
		return hookPayload(w, "p", event, `,"agent_id":"`+subagent+`"`+more)
	}
	cli(t, w, 0, "send", "p", "for the parent")
	call[messages.LockState](t, s, "mesh_lock", toAcquire(file))
	assert.Equal(t, messages.SubagentName("p", "one"), call[messages.LockState](t, s, "mesh_lock", as("one", toAcquire(file))).By)
	killHub(t, w)
	_ = fails(t, s, "mesh_lock", as("two", toAcquire(file)), messages.Locked)
	assert.Contains(t, hookSays(t, w, hook("two", "PreToolUse", editing(file))), messages.SubagentName("p", "one")+" holds")
	assert.Empty(t, fireHook(t, w, hook("one", "PreToolUse", editing(file))))
	assert.Empty(t, fireHook(t, w, hook("one", "PostToolUse", "")))
	assert.Zero(t, call[messages.Inbox](t, s, "mesh_inbox", as("one", `{}`)).Count)

	const green = `{"name":"green","gate":"tests","no_progress_window":100}`
	own, childs := call[messages.LoopResult](t, s, "loop_run", green), call[messages.LoopResult](t, s, "loop_run", as("one", green))
	assert.NotEqual(t, own.RunID, childs.RunID)
	assert.Contains(t, hookSays(t, w, hook("one", "SubagentStop", "")), childs.RunID)
	assert.Empty(t, fireHook(t, w, hookPayload(w, "p", "Stop", `,"background_tasks":[{"id":"one","type":"subagent","status":"running"}]`)))
	assert.Equal(t, 1, call[messages.Laps](t, s, "loop_show", messages.LoopShow{RunID: own.RunID}).Count)

	require.NoError(t, os.WriteFile(filepath.Join(w.Dir, "fixed"), nil, 0o600))
	assert.Contains(t, hookSays(t, w, hook("one", "SubagentStop", `,"stop_hook_active":true`)), "is DONE")
	require.NoError(t, rig.Eventually(func() bool {
		fireHook(t, w, hook("one", "SubagentStop", ""))
		return call[messages.LockState](t, s, "mesh_lock", messages.Lock{FilePath: file}).By == "p"
	}), "the lock is the parent's again")
	assert.True(t, strings.Contains(hookSays(t, w, hookPayload(w, "p", "PostToolUse", "")), "for the parent"))
}
