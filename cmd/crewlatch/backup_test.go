package main

import (
	"bytes"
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

func TestBackupRestoreAndExport(t *testing.T) {
	w := newWorld(t)
	a := serve(t, w, "a")
	serve(t, w, "b")
	call[messages.Remembered](t, a, "remember", messages.Remember{Content: strings.Repeat("kept ", 13_000)})
	call[messages.Sent](t, a, "mesh_send", `{"to":"b","message":"in the backup"}`)
	file := filepath.Join(w.Root, "saved")
	cli(t, w, 0, "backup", file)
	assert.Contains(t, cli(t, w, 1, "backup", file).Stderr, "--force")
	call[messages.Remembered](t, a, "remember", `{"content":"kept too late"}`)

	tables := map[string]int{}
	for line := range strings.Lines(cli(t, w, 0, "export").Stdout) {
		var record struct{ Table string }
		require.NoError(t, json.Unmarshal([]byte(line), &record))
		tables[record.Table]++
	}
	assert.Equal(t, 2, tables["memory"])
	assert.Zero(t, tables["mesh-secret"])
	assert.Contains(t, cli(t, w, 1, "restore", file).Stderr, "already running")

	fresh, err := rig.NewWorld(binary)
	require.NoError(t, err)
	defer func() { assert.NoError(t, fresh.Close()) }()
	fresh.Dir = w.Dir
	whole, err := os.ReadFile(file)
	require.NoError(t, err)
	flipped := bytes.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	for _, damaged := range [][]byte{nil, []byte("text"), whole[:len(whole)/2], whole[:len(whole)-1], flipped} {
		require.NoError(t, os.WriteFile(file+".bad", damaged, 0o600))
		assert.Contains(t, cli(t, fresh, 1, "restore", file+".bad").Stderr, "not a whole crewlatch backup")
		assert.NoDirExists(t, filepath.Join(fresh.Home, "store"))
	}
	cli(t, fresh, 0, "restore", file)
	assert.Contains(t, cli(t, fresh, 1, "restore", file).Stderr, "already has a store")
	assert.Contains(t, cli(t, fresh, 0, "call", "recall", `{"query":"kept","limit":100}`).Stdout, `"count":1,`)
	assert.Contains(t, cli(t, fresh, 0, "inbox", "--agent", "b").Stdout, "in the backup")
}
