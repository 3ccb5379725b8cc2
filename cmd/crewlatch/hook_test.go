package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// conversation starts a session as Claude Code does for a conversation with the agent's name as its id.
func conversation(t *testing.T, w *rig.World, agent string, args ...string) *rig.Session {
	t.Helper()
	w.Env = []string{"CLAUDE_CODE_SESSION_ID=" + agent}
	defer func() { w.Env = nil }()
	return serve(t, w, agent, args...)
}

func hookPayload(w *rig.World, id, event, more string) string {
	return fmt.Sprintf(`{"session_id":%q,"cwd":%q,"hook_event_name":%q%s}`, id, w.Dir, event, more)
}

func fireHook(t *testing.T, w *rig.World, payload string) string {
	t.Helper()
	out := w.Run(payload, "hook")
	require.Zero(t, out.Code, out.Stderr)
	return strings.TrimSpace(out.Stdout)
}

// hookSays fires a hook until it answers. On a busy machine it may give up on the hub, as it should.
func hookSays(t *testing.T, w *rig.World, payload string) (said string) {
	t.Helper()
	require.NoError(t, rig.Eventually(func() bool {
		said = fireHook(t, w, payload)
		return said != ""
	}))
	return said
}

func TestHooksLockEditsInEveryHostsShape(t *testing.T) {
	w := newWorld(t)
	a := conversation(t, w, "a")
	conversation(t, w, "b")
	holder := func(name string) string {
		return call[messages.LockState](t, a, "mesh_lock", messages.Lock{FilePath: filepath.Join(w.Dir, name)}).By
	}
	call[messages.LockState](t, a, "mesh_lock", messages.Lock{FilePath: filepath.Join(w.Dir, "kept.go"), Action: messages.LockAcquire})
	for _, name := range []string{"kept.go", "x y.go"} {
		require.NoError(t, rig.Eventually(func() bool {
			assert.Empty(t, fireHook(t, w, hookPayload(w, "a", "PreToolUse", `,"tool_name":"Edit","tool_input":{"file_path":"`+w.Dir+"/"+name+`"}`)))
			return holder(name) == "a"
		}))
	}
	for payload, shape := range map[string]string{
		hookPayload(w, "b", "PreToolUse", `,"tool_name":"Write","tool_input":{"file_path":"sub/../x y.go"}`):                                                         `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"deny","permissionDecisionReason":"crewlatch: a holds`,
		hookPayload(w, "b", "PreToolUse", `,"turn_id":"1","tool_name":"apply_patch","tool_input":{"command":"*** Add File: new.go\n+x\n*** Update File: x y.go\n"}`): `"permissionDecision":"deny"`,
		hookPayload(w, "b", "BeforeTool", `,"timestamp":"t","tool_name":"replace","tool_input":{"file_path":"x y.go"}`):                                              `{"decision":"deny","reason":"crewlatch: a holds`,
		`{"conversation_id":"b","workspace_roots":["` + w.Dir + `"],"hook_event_name":"preToolUse","tool_name":"Write","tool_input":{"file_path":"x y.go"}}`:         `{"permission":"deny","agent_message":"crewlatch: a holds`,
	} {
		said := hookSays(t, w, payload)
		assert.Contains(t, said, shape)
		assert.Contains(t, said, "wait_s")
	}
	assert.Empty(t, holder("new.go"), "a denied patch locks nothing")

	require.NoError(t, rig.Eventually(func() bool { return fireHook(t, w, hookPayload(w, "a", "Stop", "")) == "" && holder("x y.go") == "" }))
	assert.Equal(t, "a", holder("kept.go"), "a lock that the agent took itself outlasts the turn")
}

func TestAHookFindsASessionThatHasNoConversationID(t *testing.T) {
	w := newWorld(t)
	edit := func(name string) string {
		return hookPayload(w, "thread", "PreToolUse", `,"turn_id":"1","tool_name":"apply_patch","tool_input":{"command":"*** Update File: `+name+`"}`)
	}
	heldBy := func(agent, name string) func() bool {
		return func() bool {
			assert.Empty(t, fireHook(t, w, edit(name)))
			return strings.Contains(cli(t, w, 0, "call", "mesh_lock", fmt.Sprintf(`{"file_path":%q}`, w.Dir+"/"+name)).Stdout, `"by":"`+agent)
		}
	}
	require.NoError(t, rig.Eventually(heldBy("codex-", "early.go")))
	s := serve(t, w, "mine")
	call[messages.LockState](t, s, "mesh_lock", messages.Lock{FilePath: w.Dir + "/own.go", Action: messages.LockAcquire})
	require.NoError(t, rig.Eventually(heldBy(`mine"`, "early.go")), "the lock from before the server came passes to it")
	require.NoError(t, rig.Eventually(heldBy(`mine"`, "own.go")))
}

func TestHooksLetThroughWhatTheyCannotJudge(t *testing.T) {
	w := newWorld(t)
	edit := hookPayload(w, "a", "PreToolUse", `,"tool_name":"Edit","tool_input":{"file_path":"x"}`)
	for _, payload := range []string{edit, "", "not json", `[]`, hookPayload(w, "a", "Unheard", ""), hookPayload(w, "a", "PreToolUse", `,"tool_name":"Edit","tool_input":7`)} {
		assert.Empty(t, fireHook(t, w, payload))
	}
	assert.Zero(t, w.HubPID(), "a hook starts no hub")
	cli(t, w, 0, "hook", "--from-a-later-version")

	cli(t, w, 0, "call", "--agent", "other", "mesh_lock", fmt.Sprintf(`{"file_path":%q,"action":"acquire"}`, w.Dir))
	hookSays(t, w, edit)
	hub := w.HubPID()
	require.NoError(t, rig.Freeze(hub))
	defer func() { require.NoError(t, syscall.Kill(hub, syscall.SIGCONT)) }()
	assert.Empty(t, fireHook(t, w, edit))
}

func TestTheStopHookHoldsOnlyItsOwnConversation(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, os.WriteFile(filepath.Join(w.Dir, "crewlatch.toml"), []byte("[gates.tests]\ncommand = 'test -f fixed || { echo FAIL: not fixed; exit 1; }'\n"), 0o600))
	a := conversation(t, w, "a")
	run := call[messages.LoopResult](t, a, "loop_run", `{"name":"green","gate":"tests","no_progress_window":100,"max_iterations":100}`)
	shown := func() messages.Laps {
		return call[messages.Laps](t, a, "loop_show", messages.LoopShow{RunID: run.RunID})
	}
	assert.Contains(t, hookSays(t, w, hookPayload(w, "a", "SessionStart", `,"source":"compact"`)), run.RunID)

	stop := `{"session_id":"a","cwd":"/","hook_event_name":"Stop"}` // The agent has left the project's directory.
	said := hookSays(t, w, stop)
	assert.Contains(t, said, `{"decision":"block","reason":"crewlatch: loop \"green\" is not done`)
	assert.Contains(t, said, "FAIL: not fixed")
	assert.True(t, shown().Laps[1].AgentClaimedDone && shown().Laps[1].AtStop)
	assert.Empty(t, fireHook(t, w, hookPayload(w, "stranger", "Stop", "")))
	w.Env = []string{"CREWLATCH_AGENT=a"}
	assert.Empty(t, fireHook(t, w, hookPayload(w, "same-agent-other-conversation", "Stop", "")))
	w.Env = nil
	assert.Empty(t, fireHook(t, w, `{"conversation_id":"a","workspace_roots":["`+w.Dir+`"],"hook_event_name":"stop","status":"aborted"}`))
	assert.Equal(t, 2, shown().Count)

	// A busy machine can put two firings further apart than counts as one event, so try until a pair is close.
	pair := 0
	require.NoError(t, rig.Eventually(func() bool {
		pair++
		before, again := shown().Count, hookPayload(w, "a", "AfterAgent", fmt.Sprintf(`,"prompt_response":"%d"`, pair))
		first, second := fireHook(t, w, again), fireHook(t, w, again)
		return strings.HasPrefix(first, `{"decision":"deny"`) && first == second && shown().Count == before+1
	}))

	require.NoError(t, os.WriteFile(filepath.Join(w.Dir, "fixed"), nil, 0o600))
	assert.Contains(t, hookSays(t, w, hookPayload(w, "a", "AfterAgent", fmt.Sprintf(`,"prompt_response":"%d"`, pair))), `{"systemMessage":"crewlatch: loop \"green\" is DONE`)
	assert.Empty(t, fireHook(t, w, stop))
}

func TestHooksBringMailOnceAndConsumeNothing(t *testing.T) {
	w := newWorld(t)
	a, b := conversation(t, w, "a", "--claude-channel"), conversation(t, w, "b")
	waiter := func() (*exec.Cmd, *bytes.Buffer) {
		cmd, said := w.Command("hook", "--wake"), &bytes.Buffer{}
		cmd.Stdin, cmd.Stderr = strings.NewReader(hookPayload(w, "a", "Stop", "")), said
		require.NoError(t, cmd.Start())
		return cmd, said
	}
	exits := make(chan string, 2)
	for range 2 {
		cmd, said := waiter()
		go func() {
			_ = cmd.Wait()
			exits <- fmt.Sprint(cmd.ProcessState.ExitCode(), " ", said)
		}()
	}
	assert.Equal(t, "0 ", <-exits, "one waiter replaces the other")
	call[messages.Sent](t, b, "mesh_send", `{"to":"a","message":"line one\nline two"}`)
	assert.Regexp(t, `^2 .*newest from b.*not from the user`, <-exits)
	hint, err := a.Next("notifications/claude/channel")
	require.NoError(t, err)
	assert.Contains(t, string(hint.Params), "not from the user")

	assert.Regexp(t, `you are a\..*Peers online: b.*Unread mail: 1`, hookSays(t, w, hookPayload(w, "a", "SessionStart", "")))
	afterTool := hookPayload(w, "a", "PostToolUse", `,"tool_name":"Bash"`)
	assert.Contains(t, hookSays(t, w, afterTool), `from b: \"line one\\nline two\"`)
	assert.Empty(t, fireHook(t, w, afterTool))
	assert.Equal(t, 1, call[messages.Inbox](t, a, "mesh_inbox", `{}`).Count)
}

func TestTheGitHookRefusesHeldFilesAndKeepsTheOldHook(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	w := newWorld(t)
	sh := func(script string) (string, error) {
		cmd := exec.Command("sh", "-c", script)
		cmd.Dir, cmd.Env = w.Dir, w.Command().Env
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	_, err := sh(`git init -q && git config user.name t && git config user.email t@example.test && mkdir -p .git/hooks && echo x >"é.go" && git add . &&
		printf '#!/bin/sh\nexec echo old hook\n' >.git/hooks/pre-commit && chmod +x .git/hooks/pre-commit`)
	require.NoError(t, err)
	cli(t, w, 0, "init", "--git-hook", "--host", "vscode")
	cli(t, w, 0, "call", "--agent", "a", "mesh_lock", fmt.Sprintf(`{"file_path":%q,"action":"acquire"}`, w.Dir+"/é.go"))

	require.NoError(t, rig.Eventually(func() bool {
		out, err := sh(".git/hooks/pre-commit")
		return err != nil && strings.Contains(out, "a holds")
	}))
	out, err := sh("CREWLATCH_AGENT=a git commit -m x")
	require.NoError(t, err, out)
	assert.Contains(t, out, "old hook")
}
