package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func handshake(version string) string {
	return `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"` + version + `","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}` + "\n" +
		`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n"
}

func TestEveryProtocolRevision(t *testing.T) {
	w := newWorld(t)
	const stateless = "2026-07-28"
	for _, version := range mcp.SupportedProtocolVersions() {
		input, meta, want := handshake(version), "", `"protocolVersion":"`+version+`"`
		if version >= stateless {
			input, want = "", `"resultType":"complete"`
			meta = `,"_meta":{"io.modelcontextprotocol/protocolVersion":"` + version + `","io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"test","version":"1"}}`
		}
		out := w.Run(input+`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"remember","arguments":{"content":"`+version+`"}`+meta+`}}`, "serve")
		assert.Zero(t, out.Code, out.Stderr)
		assert.Contains(t, out.Stdout, want)
		assert.Regexp(t, `"text":"\{\\"ok\\":true,\\"id\\":\d\}"\}\],"structuredContent":\{"ok":true,"id":\d\}`, out.Stdout, version)
	}
	assert.Contains(t, cli(t, w, 0, "call", "recall", `{"query":"2026","limit":1}`).Stdout, `"author":"test-`)
}

func TestBadLinesAreAnsweredAndTheSessionGoesOn(t *testing.T) {
	s := serve(t, newWorld(t), "a")
	for line, want := range map[string]string{
		`not json`:                                   "null -32700",
		`{"jsonrpc":"2.0"} {}`:                       "null -32700",
		`{"id":"x","method":"m"}`:                    `"x" -32600`,
		`{"jsonrpc":"2.0","id":9}`:                   "9 -32600",
		`{"jsonrpc":"2.0","id":1.5,"method":"ping"}`: "1.5 -32600",
		`42`: "null -32600",
		`[]`: "null -32600",
		`{"jsonrpc":"2.0","id":"m","method":"nonsense"}`:                     `"m" -32601`,
		`{"jsonrpc":"2.0","id":"p","method":"tools/call"}`:                   `"p" -32600`,
		`{"jsonrpc":"2.0","id":"q","method":"tools/call","params":[]}`:       `"q" -32602`,
		`{"padding":"` + strings.Repeat("x", messages.MaxLineBytes) + `"}  `: "null -32600",
	} {
		require.NoError(t, s.Send(line))
		reply, err := s.Next("")
		require.NoError(t, err)
		require.NotNil(t, reply.Error, messages.Clip(line, 80))
		assert.Equal(t, want, fmt.Sprint(string(reply.ID), " ", reply.Error.Code), messages.Clip(line, 80))
	}
	call[messages.Remembered](t, s, "remember", `{"content":"still here"}`)
}

func TestAFileOfRequestsAsPeopleSaveIt(t *testing.T) {
	const calls = 2 * messages.MaxCallsInFlight
	input := "\ufeff" + handshake("2025-03-26") + "\n  \n" +
		`[{"jsonrpc":"2.0","id":"b1","method":"ping"},7,{"jsonrpc":"2.0","id":"b2","method":"ping"}]` + "\n"
	for i := range calls {
		input += fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"recall","arguments":{"query":"x"}}}`+"\n", i+1)
	}
	w := newWorld(t)
	serve(t, w, "keeps-the-hub-up")
	out := w.Run(strings.TrimSpace(strings.ReplaceAll(input, "\n", " \r\n")), "serve")
	require.Zero(t, out.Code, out.Stderr)
	assert.Equal(t, calls, strings.Count(out.Stdout, `"structuredContent":{"ok":true`))
	assert.Regexp(t, `(?m)^\[\{"jsonrpc":"2.0","id":null,"error".*"id":"b\d".*"id":"b\d".*\]$`, out.Stdout)
}

func TestACallThatOutlastsEOFIsCancelledAndAnswered(t *testing.T) {
	s := serve(t, newWorld(t), "a")
	run, _ := waitForBuild(t, s)
	s.Close()
	assert.Equal(t, messages.StatusKilled, loopEnd(t, run).Status)
	assert.Zero(t, s.Cmd.ProcessState.ExitCode())
}

func TestTooManyBlockedCallsAreRefused(t *testing.T) {
	s := serve(t, newWorld(t), "a")
	var last *rig.Pending
	for range messages.MaxCallsInFlight {
		last = s.Begin("loop_run", `{"name":"crowd","gate_query":"never said","poll_interval_s":120,"max_wallclock_s":0}`, rig.Meta{})
	}
	assert.True(t, fails(t, s, "recall", `{"query":"x"}`, messages.Overloaded).Retryable)
	require.NoError(t, last.Cancel())
	require.NoError(t, rig.Eventually(func() bool {
		_, err := rig.Call[messages.Recalled](s, "recall", `{"query":"x"}`)
		return err == nil
	}))
}

// schemaNode has a string for its type, so a type array does not decode.
type schemaNode struct {
	Type                string
	Items               *schemaNode
	Properties          map[string]schemaNode
	OneOf, AnyOf, AllOf json.RawMessage
}

func (n schemaNode) check(t *testing.T, path string) {
	assert.NotEmpty(t, n.Type, path)
	assert.Empty(t, string(n.OneOf)+string(n.AnyOf)+string(n.AllOf), path)
	if n.Type == "array" && assert.NotNil(t, n.Items, path) {
		n.Items.check(t, path+"[]")
	}
	for name, property := range n.Properties {
		property.check(t, path+"."+name)
	}
}

func TestEveryToolKeepsTheSharedRules(t *testing.T) {
	w := newWorld(t)
	list := func(s *rig.Session) (raw json.RawMessage, names []string) {
		raw, err := s.Request("tools/list", struct{}{}).Wait()
		require.NoError(t, err)
		var listed struct {
			Tools []struct {
				Name, Description string
				InputSchema       schemaNode
			}
		}
		require.NoError(t, json.Unmarshal(raw, &listed))
		for _, tool := range listed.Tools {
			assert.Regexp(t, `^[a-z_]{1,30}$`, tool.Name)
			assert.NotEmpty(t, tool.Description, tool.Name)
			tool.InputSchema.check(t, tool.Name)
			assert.Contains(t, fails(t, s, tool.Name, `{"no_such_argument":1}`, messages.InvalidInput).Message, "no_such_argument")
			names = append(names, tool.Name)
		}
		return raw, names
	}
	raw, _ := list(serve(t, w, "all"))
	assert.Less(t, len(raw), 16_000)
	assert.Contains(t, string(raw), `"cacheScope":"private"`)

	some := serve(t, w, "some", "--toolsets", "memory")
	_, names := list(some)
	assert.Equal(t, []string{"remember", "recall", "forget"}, names)
	assert.Contains(t, fails(t, some, "loop_show", `{}`, messages.NotFound).Message, "loops toolset")
}
