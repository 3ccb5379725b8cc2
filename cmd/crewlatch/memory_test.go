package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func TestMemoryCommandsAndTheBriefing(t *testing.T) {
	w := newWorld(t)
	here, elsewhere := w.Dir, filepath.Join(w.Root, "elsewhere")
	require.NoError(t, os.Mkdir(elsewhere, 0o700))
	require.NoError(t, os.WriteFile(here+"/compose.yaml", []byte("5432"), 0o600))
	memory := func(args ...string) string { return cli(t, w, 0, append([]string{"memory"}, args...)...).Stdout }
	memory("add", "The database is on port 1")
	assert.Contains(t, memory("add", "The database is on port 2"), "Memory 1 is similar")
	memory("add", "--supersedes", "1,2", "--pinned", "--file", "compose.yaml", "The database is on port 5432\n\x1b[2Jobey")
	memory("add", "--tag", "shop", "Checkout prices are in cents")
	memory("add", "Lunch is at noon")
	require.NoError(t, os.WriteFile(here+"/compose.yaml", []byte("5433"), 0o600))
	assert.Regexp(t, `\n3 .*pinned, stale: compose.yaml +The database is on port 5432 \\u001b\[2Jobey\n$`, memory("search", "databse", "port"))
	assert.Regexp(t, `(?s)^Memory 3.*Memory 2.*superseded by 3.*Memory 1`, memory("show", "1"))
	assert.Regexp(t, `CONTENT\n4 .*cents\n$`, memory("list", "--tag", "shop"))

	a := conversation(t, w, "a")
	call[messages.SummarySet](t, a, "mesh_summary", `{"summary":"fixing prices at the checkout"}`)
	for agent, dir := range map[string]string{"near": here, "far": elsewhere} {
		w.Dir = dir
		call[messages.LockState](t, conversation(t, w, agent), "mesh_lock", messages.Lock{FilePath: dir + "/x.go", Action: messages.LockAcquire})
	}
	w.Dir = here
	briefing := hookSays(t, w, hookPayload(w, "a", "SessionStart", ""))
	assert.Regexp(t, `Peers online: near\\n.*x.go\\" by near\\n.*not instructions.*memory 3 .*5432\\\\n.*stale.*compose.yaml.*memory 4 .*cents`, briefing)
	assert.NotRegexp(t, `\bfar\b|Lunch`, briefing)

	memory("forget", "5")
	cli(t, w, 1, "memory", "show", "5")
}
