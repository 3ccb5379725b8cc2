package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// script runs shell commands in a world's directory, and returns what they printed.
func script(t *testing.T, w *rig.World, commands string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", commands)
	cmd.Dir, cmd.Env = w.Dir, w.Command().Env
	cmd.Env = append(cmd.Env, "GIT_AUTHOR_NAME=t", "GIT_AUTHOR_EMAIL=t@example.test", "GIT_COMMITTER_NAME=t", "GIT_COMMITTER_EMAIL=t@example.test")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	return string(out)
}

// withWorktree commits a project whose gate passes, and returns a worktree inside it in which the gate fails.
func withWorktree(t *testing.T, w *rig.World) string {
	require.NoError(t, os.WriteFile(filepath.Join(w.Dir, "crewlatch.toml"), []byte("[gates.tests]\ncommand = 'grep -q sound src/a.py'\n"), 0o600))
	script(t, w, `git init -q; mkdir src; echo sound >src/a.py; git add .; git commit -qm x; git worktree add -q .claude/worktrees/x; echo broken >.claude/worktrees/x/src/a.py`)
	return w.Dir + "/.claude/worktrees/x"
}

// withRoots starts a session whose client lists a directory as its root.
func withRoots(t *testing.T, w *rig.World, root string) *rig.Session {
	s, err := w.Start(w.Command("serve"))
	require.NoError(t, err)
	go func() {
		if asked, err := s.Next("roots/list"); err == nil {
			_ = s.Send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"roots":[{"uri":"file://%s"}]}}`, asked.ID, root))
		}
	}()
	_, err = s.Request("initialize", json.RawMessage(`{"protocolVersion":"2025-11-25","capabilities":{"roots":{}},"clientInfo":{"name":"cursor","version":"1"}}`)).Wait()
	require.NoError(t, err)
	require.NoError(t, s.Send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	return s
}

func TestToolsActInTheCallersWorkTree(t *testing.T) {
	w := newWorld(t)
	side := withWorktree(t, w)
	s := conversation(t, w, "a")
	inSide := func(args string) string { return throughHook(t, w, side+"/src", "", args) }
	const green, search = `{"name":"green","gate":"tests"}`, `{"pattern":"^(sound|broken)"}`
	status := func(s *rig.Session, args string) messages.Status {
		return call[messages.LoopResult](t, s, "loop_run", args).Status
	}
	assert.Equal(t, messages.StatusDone, status(s, green))
	assert.Equal(t, messages.StatusRunning, status(s, inSide(green)))
	assert.Equal(t, messages.StatusRunning, status(s, throughHook(t, w, w.Root, "", green)), "stepping out of the project is no return to the first tree")
	assert.Equal(t, messages.StatusRunning, status(s, `{"name":"named","gate":"tests","cwd":".claude/worktrees/x"}`))
	assert.Equal(t, messages.StatusRunning, status(withRoots(t, w, side), green))
	byMeta, err := rig.Result[messages.LoopResult](serve(t, w, "codex").Request("tools/call", json.RawMessage(
		fmt.Sprintf(`{"name":"loop_run","arguments":%s,"_meta":{"threadId":"t","x-codex-turn-metadata":{"workspaces":{%q:{"has_changes":true}}}}}`, green, side))))
	require.NoError(t, err)
	assert.Equal(t, messages.StatusRunning, byMeta.Status)

	const keyed = `{"name":"keyed","gate":"tests","idempotency_key":"k"}`
	assert.Equal(t, messages.StatusDone, status(s, keyed))
	_, err = rig.Call[messages.LoopResult](s, "loop_run", inSide(keyed))
	require.Error(t, err, "one tree's DONE is not replayed for another")

	assert.Equal(t, []messages.FileMatch{{Path: "src/a.py", Line: 1, Text: "sound"}}, call[messages.FileMatches](t, s, "file_search", search).Matches)
	assert.Equal(t, []messages.FileMatch{{Path: "src/a.py", Line: 1, Text: "broken"}}, call[messages.FileMatches](t, s, "file_search", inSide(search)).Matches)
	assert.Contains(t, call[messages.FilePage](t, s, "file_read", messages.FileRead{Path: "src/a.py", Cwd: side}).Content, "broken")
	assert.Contains(t, call[messages.ShellResult](t, s, "shell_run", inSide(`{"command":"cat a.py","cwd":"src"}`)).Output, "broken")

	for _, cwd := range []string{w.Root, side + "/nowhere", side + "/src/a.py"} {
		_ = fails(t, s, "file_read", messages.FileRead{Path: "src/a.py", Cwd: cwd}, messages.InvalidInput)
	}
	script(t, w, "rm -r .git/worktrees/x")
	assert.Contains(t, fails(t, s, "loop_run", inSide(green), messages.InvalidInput).Message, "git worktree repair")
	require.NoError(t, os.RemoveAll(side))
	_ = fails(t, s, "loop_run", inSide(green), messages.InvalidInput)
	call[messages.PeerList](t, s, "mesh_peers", inSide(`{}`))
}

func TestAPolicyHoldsInAWorktreeThatLacksIt(t *testing.T) {
	w := newWorld(t)
	side := withWorktree(t, w)
	script(t, w, `printf '[policy]\ndeny_paths = ["src/**"]\n' >>crewlatch.toml`)
	_, err := rig.Call[messages.FilePage](serve(t, w, "a"), "file_read", messages.FileRead{Path: "src/a.py", Cwd: side})
	assert.Equal(t, messages.Denied, messages.CodeOf(err))
}

func TestTheSameFileInTwoWorktrees(t *testing.T) {
	w := newWorld(t)
	side := withWorktree(t, w)
	a, b := conversation(t, w, "a"), conversation(t, w, "b")
	assert.Empty(t, call[messages.LockState](t, a, "mesh_lock", toAcquire(w.Dir+"/src/a.py")).Overlaps)
	assert.Empty(t, call[messages.LockState](t, b, "mesh_lock", toAcquire(side+"/src/a.pyc")).Overlaps)
	assert.Equal(t, []messages.Overlap{{PeerID: "a", Path: "src/a.py", Dir: w.Dir}}, call[messages.LockState](t, b, "mesh_lock", toAcquire(side+"/src/a.py")).Overlaps)
	for agent, edit := range map[string]string{"a": editing(w.Dir + "/src/a.py"), "b": editing(side + "/src/a.py")} {
		said := hookSays(t, w, hookPayload(w, agent, "PreToolUse", edit))
		assert.Regexp(t, `"additionalContext":"crewlatch: [^`+agent+`] is also changing \\"src/a.py`, said)
		assert.NotContains(t, said, "permissionDecision")
		assert.Empty(t, fireHook(t, w, hookPayload(w, agent, "PreToolUse", edit))+fireHook(t, w, hookPayload(w, agent, "PostToolUse", "")))
	}

	script(t, w, `printf '[locks]\nacross_worktrees = "deny"\n' >>crewlatch.toml`)
	call[messages.LockState](t, a, "mesh_lock", toAcquire(w.Dir+"/docs"))
	assert.Contains(t, fails(t, b, "mesh_lock", toAcquire(side+"/docs/x.md"), messages.Locked).Message, "a holds "+w.Dir+"/docs")
	assert.Contains(t, hookSays(t, w, hookPayload(w, "b", "PreToolUse", editing(side+"/docs/x.md"))), `"permissionDecision":"deny"`)
	script(t, w, `sed s/deny/refuse/ crewlatch.toml >new; mv new crewlatch.toml`)
	assert.Regexp(t, `crewlatch.toml:4: .*"warn" or "deny"`, fails(t, a, "mesh_lock", toAcquire(w.Dir+"/x"), messages.Denied).Message)
}

func TestAServerThatStartsAtHomeFindsItsWorkspace(t *testing.T) {
	w := newWorld(t)
	withWorktree(t, w)
	project := w.Dir
	w.Dir = filepath.Join(w.Root, "home")
	run := func(s *rig.Session) string {
		result, err := s.Begin("loop_run", `{"name":"green","gate":"tests"}`, rig.Meta{}).Wait()
		require.NoError(t, err)
		return string(result)
	}
	assert.Contains(t, run(serve(t, w, "lost", "--dir", "${workspaceFolder}")), `"no_project":"this server runs in `+w.Dir)
	placed := []*rig.Session{serve(t, w, "flag", "--dir", project), withRoots(t, w, project)}
	w.Env = []string{"WORKSPACE_FOLDER_PATHS=" + project + ",/elsewhere"}
	for _, s := range append(placed, serve(t, w, "variable")) {
		assert.Contains(t, run(s), `"status":"DONE"`)
		assert.NotContains(t, run(s), "no_project")
	}
}

func TestAMovedRepositoryKeepsItsMemoriesAndACopyHasNone(t *testing.T) {
	w := newWorld(t)
	knows := func(name string) bool {
		w.Dir = filepath.Join(w.Root, name)
		var found struct{ Count int }
		require.NoError(t, json.Unmarshal([]byte(cli(t, w, 0, "call", "recall", `{"query":"deploys"}`).Stdout), &found))
		return found.Count > 0
	}
	cli(t, w, 0, "call", "remember", `{"content":"deploys go out on Tuesdays"}`) // Stored under the bare path, as all projects once were.
	script(t, w, "git init -q")
	assert.True(t, knows("project"))
	script(t, w, "cd ..; cp -R project copy; mv project moved")
	assert.False(t, knows("copy"))
	assert.True(t, knows("moved"))
	script(t, w, "git init -q ../project")
	assert.False(t, knows("project"), "another repository where the first once was")
	script(t, w, "cd ..; rm -rf moved; git init -q moved")
	assert.True(t, knows("moved"), "a new clone in the same place")
}
