package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func TestReviewWalksTheListAndNotifyHearsOfEachItemOnce(t *testing.T) {
	w := gateWorld(t, "", "require_approval = true\n[policy]\nredact = [\"hunter[0-9]\"]")
	notified := filepath.Join(w.Root, "notified.jsonl")
	require.NoError(t, os.MkdirAll(w.Home, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(w.Home, "settings.toml"), []byte("notify = 'cat >> "+notified+"'\r\n"), 0o600))
	s := serve(t, w, "coder")
	serve(t, w, "other")
	id := startGate(t, s, "fix").RunID
	putInProject(t, w, "fixed", "key hunter2\n")
	require.Equal(t, messages.StatusPause, call[messages.LoopResult](t, s, "loop_lap", messages.LoopLap{RunID: id, Note: "used hunter3"}).Status)
	sendMail(t, s, "dashboard", "May I use hunter4?\x1b[2J")

	require.Regexp(t, `^2 things need you.*\n.*\napproval +`+id+`.*\nmail `, cli(t, w, 0, "status").Stdout)
	require.Contains(t, cli(t, w, 0, "inbox").Stderr, "crewlatch review")
	require.Contains(t, cli(t, w, 0, "loop", "list", "fix").Stdout, id)
	shown := cli(t, w, 0, "loop", "show", id).Stdout
	require.Regexp(t, `(?s)Lap 1\n +FAIL: not fixed.*Note: used \[redacted\]`, shown)
	listed := call[messages.ShellResult](t, s, "shell_run", messages.ShellRun{Command: "yes a | '" + binary + "' review"}).Output
	require.Contains(t, listed, "2 things need you", "with no terminal it only lists")
	require.NotContains(t, listed, "\x1b")
	heard := func() []string {
		text, _ := os.ReadFile(notified)
		return strings.Split(strings.TrimSpace(string(text)), "\n")
	}
	require.NoError(t, rig.Eventually(func() bool { return len(heard()) >= 2 }))

	require.Contains(t, atTerminal(t, w, "what\nr\nno keys in files\ns", "review"), "1 thing needs you")
	require.Contains(t, atTerminal(t, w, "reply\nNo.", "review"), "Nothing needs you")
	mail := call[messages.Inbox](t, s, "mesh_inbox", `{}`).Messages
	require.Len(t, mail, 2)
	assert.Contains(t, mail[0].Content, "no keys in files")
	assert.Equal(t, "No.", mail[1].Content)
	assert.Equal(t, 2, call[messages.History](t, s, "loop_history", `{"name":"fix"}`).Runs[0].Laps)

	require.Len(t, heard(), 2)
	var item messages.AttentionItem
	require.NoError(t, json.Unmarshal([]byte(heard()[1]), &item))
	assert.Equal(t, []any{messages.ItemMail, "coder", "May I use [redacted]?\x1b[2J"}, []any{item.Kind, item.Agent, item.Detail})

	require.NoError(t, os.WriteFile(filepath.Join(w.Home, "settings.toml"), []byte("notfy = 'true'"), 0o600))
	assert.Regexp(t, `no notify command runs.*settings.toml:1.*notfy`, cli(t, w, 0, "status").Stderr)
}
