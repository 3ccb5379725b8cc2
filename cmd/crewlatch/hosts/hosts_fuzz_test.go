package hosts

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

// A payload that is acted on has all that the hub needs, and can be answered.
func FuzzAHookPayloadIsIgnoredOrComplete(f *testing.F) {
	for _, seed := range []string{
		`{"hook_event_name":"PreToolUse","session_id":"s","cwd":"/p","tool_name":"Edit","tool_input":{"file_path":"a.go"}}`,
		`{"hook_event_name":"PreToolUse","session_id":"s","turn_id":"t","tool_name":"apply_patch","tool_input":{"command":["x","*** Add File: a\r\n*** Move to: \n"]}}`,
		`{"hook_event_name":"postToolUse","conversation_id":"c","workspace_roots":["/p"],"tool_name":"loop_run","tool_output":"{\"run_id\":\"run-1\"}"}`,
		`{"hook_event_name":"AfterAgent","session_id":"s","timestamp":"t","status":"aborted"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		e, ok := ParseEvent(data)
		if !ok {
			return
		}
		require.Contains(t, []string{"claude", "codex", "cursor", "gemini", "vscode"}, e.Host)
		require.NotEmpty(t, e.Conversation)
		require.True(t, filepath.IsAbs(e.Dir))
		require.Equal(t, e.Kind == messages.HookEdit, len(e.Paths) > 0)
		for _, path := range e.Paths {
			require.True(t, filepath.IsAbs(path), path)
		}
		require.Regexp(t, `^(run-\w+)?$`, e.RunID)
		require.True(t, json.Valid(e.Refuse(string(data))) && json.Valid(e.Tell(string(data))))
	})
}

// An edit locks the files that it names, and no directory in the place of one that it leaves out.
func FuzzAnEditNamesItsFiles(f *testing.F) {
	f.Add("a b/c.go")
	f.Add("/abs")
	f.Add(" ")
	f.Fuzz(func(t *testing.T, path string) {
		if !utf8.ValidString(path) || strings.Contains(path, "\n") {
			return
		}
		path = strings.TrimSpace(path)
		for tool, input := range map[string]map[string]string{"Write": {"file_path": path}, "apply_patch": {"command": "*** Update File: " + path + "\n+x"}} {
			e, ok := ParseEvent(messages.MustJSON(payload{
				Event: "PreToolUse", ConversationID: "c", Cwd: "/p", Tool: tool, ToolInput: messages.MustJSON(input),
			}))
			switch {
			case path == "":
				require.False(t, ok, "%s would lock %v", tool, e.Paths)
			case path[0] == '/':
				require.Equal(t, []string{path}, e.Paths)
			default:
				require.Equal(t, []string{"/p/" + path}, e.Paths)
			}
		}
	})
}

// Adding a member to a host's settings and removing it again changes at most white space.
func FuzzASettingIsAddedAndRemovedWithoutATrace(f *testing.F) {
	for _, seed := range []string{`{"a":1}`, "{\r\n\t\"a\": [1,], // note\r\n}\r\n", "\ufeff{ /* c */ \"a\":{} }", "{\n  \"a\": 1 // last\n}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := parseDocument(data)
		if err != nil || d.find("crewlatch") != nil {
			return
		}
		before, members := string(d.bytes()), len(childrenOf(&d.root))
		require.NoError(t, d.add(nil, "crewlatch", []string{"serve"}))
		require.Equal(t, []string{"serve"}, decode[[]string](d.find("crewlatch")))
		require.Len(t, childrenOf(&d.root), members+1)
		require.NoError(t, d.removeMember("crewlatch"))
		require.Equal(t, strings.Join(strings.Fields(before), ""), strings.Join(strings.Fields(string(d.bytes())), ""))
	})
}
