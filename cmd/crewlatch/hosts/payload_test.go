package hosts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachHostsStartIsToldApart(t *testing.T) {
	for payload, host := range map[string]string{
		`{"hook_event_name":"SessionStart","session_id":"s","source":"startup","transcript_path":"/h/s.jsonl","model":"m"}`: "claude",
		`{"hook_event_name":"SessionStart","session_id":"s","source":"startup","transcript_path":"/h/rollout-s.jsonl"}`:     "codex",
		`{"hook_event_name":"SessionStart","session_id":"s","source":"startup","timestamp":"t"}`:                            "gemini",
		`{"hook_event_name":"SessionStart","session_id":"s","source":"new","timestamp":"t"}`:                                "vscode",
		`{"hookEventName":"SessionStart","sessionId":"s","timestamp":"t"}`:                                                  "vscode",
	} {
		e, ok := ParseEvent([]byte(payload))
		assert.True(t, ok, payload)
		assert.Equal(t, host, e.Host, payload)
	}
}

func TestVSCodesEditsAndStops(t *testing.T) {
	for tool, input := range map[string]string{
		"editFiles": `{"files":["a"]}`, "create_file": `{"filePath":"/p/a"}`, "multi_replace_string_in_file": `{"replacements":[{"filePath":"/p/a"}]}`,
		"apply_patch": `{"input":"*** Update File: /p/a\n"}`,
	} {
		e, ok := ParseEvent([]byte(`{"hookEventName":"PreToolUse","sessionId":"s","timestamp":"t","cwd":"/p","tool_name":"` + tool + `","tool_input":` + input + `}`))
		require.True(t, ok, tool)
		assert.Equal(t, []string{"/p/a"}, e.Paths, tool)
		assert.Contains(t, string(e.Refuse("no")), `"permissionDecision":"deny"`)
	}
	e, _ := ParseEvent([]byte(`{"hook_event_name":"Stop","session_id":"s","timestamp":"t"}`))
	assert.JSONEq(t, `{"hookSpecificOutput":{"hookEventName":"Stop","decision":"block","reason":"go on"}}`, string(e.Refuse("go on")))
}
