package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	m "github.com/crewlatch/crewlatch/messages"
)

// memoryCap is what each process may allocate. One that goes past it dies.
const memoryCap = 384 << 20

// capped puts a command, and the hub that it starts, under memoryCap.
func capped(cmd *exec.Cmd) *exec.Cmd {
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$0" "$@"`, memoryCap>>10)}, cmd.Args...)
	cmd.Env = append(cmd.Env, "GOMAXPROCS=2")
	return cmd
}

func hollowFile(t *testing.T, path string, size int64) string {
	require.NoError(t, os.WriteFile(path, []byte("a,b\n1,2\n"), 0o600))
	require.NoError(t, os.Truncate(path, size))
	return path
}

func TestEveryLimitOfAToolRefusesUnderAMemoryCap(t *testing.T) {
	w := newWorld(t)
	s, err := w.Start(capped(w.Command("serve", "--agent", "a")))
	require.NoError(t, err)
	require.NoError(t, s.Initialize("test"))
	call[m.EntityInfo](t, s, "entity_declare", `{"name":"e","fields":[{"name":"text","type":"string"}]}`)
	hub := w.HubPID()
	hollowFile(t, filepath.Join(w.Dir, "huge.txt"), 4<<30)

	text := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	list := func(item string) func(int) string {
		return func(n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	}
	distinct := func(item string) func(int) string {
		return func(n int) string {
			items := make([]string, n)
			for i := range items {
				items[i] = fmt.Sprintf(item, i)
			}
			return "[" + strings.Join(items, ",") + "]"
		}
	}
	number := func(n int) string { return fmt.Sprint(n) }
	// Each case goes one past its limit, and then as far as far, which is about what a line can hold.
	const longText, longList = m.MaxLineBytes - 1000, m.MaxLineBytes/3 - 1000
	for _, c := range []struct {
		tool, args string
		limit, far int
		value      func(int) string
	}{
		{"remember", `{"content":%s}`, m.MaxMemoryBytes, longText, text},
		{"remember", `{"content":"c","tags":%s}`, m.MaxTags, m.MaxLineBytes / 11, distinct(`"%d"`)},
		{"remember", `{"content":"c","tags":%s}`, m.MaxTagLength, 0, text},
		{"recall", `{"query":%s}`, m.MaxQueryLength, 0, text},
		{"recall", `{"query":"q","offset":%s}`, m.MaxRecallOffset, 1 << 62, number},
		{"loop_run", `{"name":%s,"gate_query":"work done"}`, m.MaxLoopName, 0, text},
		{"loop_run", `{"name":"n","gate_query":%s}`, m.MaxQueryLength, 0, text},
		{"mesh_summary", `{"summary":%s}`, m.MaxSummary, 0, text},
		{"mesh_send", `{"to":"a","message":%s}`, m.MaxMessageBytes, 0, text},
		{"mesh_lock", `{"action":"acquire","file_path":%s}`, m.MaxLockPath, longText, text},
		{"mesh_state", `{"action":"set","key":%s,"value":1}`, m.MaxStateKey, 0, text},
		{"mesh_state", `{"action":"set","key":"k","value":%s}`, m.MaxStateBytes, longList, list("{}")},
		{"cache_set", `{"key":%s,"value":1}`, m.MaxCacheKey, 0, text},
		{"cache_set", `{"key":"k","value":%s}`, m.MaxCacheValue, 0, text},
		{"cache_set", `{"key":"k","value":1,"idempotency_key":%s}`, m.MaxIdempotencyKey, 0, text},
		{"compress", `{"content":%s}`, m.MaxCompressBytes, 0, text},
		{"shell_run", `{"command":%s}`, m.MaxCommandBytes, 0, text},
		{"file_read", `{"path":%s}`, m.MaxFilePath, 0, text},
		{"file_read", `{"path":"huge.txt"%s}`, m.MaxFileBytes, 0, func(int) string { return "" }},
		{"file_search", `{"pattern":%s}`, m.MaxSearchPattern, 0, text},
		{"file_search", `{"pattern":"p","offset":%s}`, m.MaxSearchOffset, 1 << 62, number},
		{"entity_declare", `{"name":"f","fields":%s}`, m.MaxEntityFields, 0, distinct(`{"name":"f%d","type":"string"}`)},
		{"entity_declare", `{"name":"f","fields":[{"name":%s,"type":"string"}]}`, m.MaxFieldName, 0, text},
		{"entity_put", `{"entity":"e","records":%s}`, m.MaxPutRecords, longList, list("{}")},
		{"entity_put", `{"entity":"e","records":%s}`, m.MaxPutRecords, m.MaxValues - 2, list("{}")},
		{"entity_put", `{"entity":"e","records":"%s"}`, m.MaxPutRecords, longList, list("{}")},
		{"entity_put", `{"entity":"e","records":[{"text":%s}]}`, m.MaxRecordBytes, 0, text},
		{"entity_put", `{"entity":"e","records":[{"id":%s}]}`, m.MaxRecordID, 0, text},
	} {
		for _, n := range []int{c.limit + 1, c.far} {
			if n == 0 {
				continue
			}
			_, err := rig.Call[m.RawJSON](s, c.tool, fmt.Sprintf(c.args, c.value(n)))
			var refusal *m.Error
			require.ErrorAs(t, err, &refusal, "%s %s at %d", c.tool, c.args, n)
			assert.Contains(t, []m.Code{m.TooLarge, m.InvalidInput}, refusal.Code, "%s %s: %s", c.tool, c.args, m.Clip(refusal.Message, 200))
			if n == c.limit+1 {
				assert.Regexp(t, fmt.Sprintf(`\b(%d|%d KiB|%d MiB)\b`, c.limit, c.limit>>10, c.limit>>20), m.Clip(refusal.Message, 500), "%s %s names its limit", c.tool, c.args)
			}
			assert.Less(t, len(refusal.Message), 1000, "%s %s", c.tool, c.args)
		}
	}
	call[m.Remembered](t, s, "remember", `{"content":"still here"}`)
	assert.Equal(t, hub, w.HubPID())
}

// endless is a text with no end of line.
type endless struct{}

var endlessPiece = bytes.Repeat([]byte("x"), 1<<16)

func (endless) Read(p []byte) (int, error) { return copy(p, endlessPiece), nil }

func TestEveryLimitOfAnInputRefusesUnderAMemoryCap(t *testing.T) {
	w := newWorld(t)
	huge := hollowFile(t, filepath.Join(w.Dir, "huge.csv"), 4<<30)
	for _, c := range []struct {
		args  []string
		stdin io.Reader
		code  int
		says  string
	}{
		{[]string{"serve"}, io.MultiReader(io.LimitReader(endless{}, memoryCap), strings.NewReader("\n"+`{"jsonrpc":"2.0","id":7,"method":"ping"}`)), 0, `(?s)longer than 16777216 bytes.*"id":7`},
		{[]string{"serve"}, strings.NewReader("[" + strings.Repeat("1,", m.MaxLineBytes/2-2) + "1]"), 0, "a batch must hold 1 to 1024"},
		{[]string{"call", "remember", "-"}, endless{}, 2, "16777216"},
		{[]string{"send", "cli", "-"}, endless{}, 1, "4096|16777216|16 MiB"},
		{[]string{"hook"}, endless{}, 0, ""},
		{[]string{"entity", "import", "e", huge}, nil, 1, "512 MiB"},
		{[]string{"entity", "import", "e", "-"}, strings.NewReader(strings.Repeat("a,", 4<<20)), 1, "line 1 has 8388608 bytes"},
		{[]string{"entity", "import", "e", "-"}, strings.NewReader(strings.Repeat(",", 1000) + "a\n"), 1, "1000 columns"},
		{[]string{"restore", huge}, nil, 1, "already has a store|is running|not a whole crewlatch backup"},
	} {
		cmd := capped(w.Command(c.args...))
		cmd.Stdin = c.stdin
		output, _ := cmd.CombinedOutput() // The exit code says it.
		assert.Equal(t, c.code, cmd.ProcessState.ExitCode(), "%v: %s", c.args, m.Clip(string(output), 200))
		assert.Regexp(t, c.says, m.Clip(string(output), 1000), c.args)
	}
}
