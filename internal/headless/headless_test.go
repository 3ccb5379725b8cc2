package headless

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The lines have the shapes that the hosts print. `make e2e` checks those against the hosts themselves.
func TestUsageAddsUpOverAResumedConversation(t *testing.T) {
	for host, c := range map[string]struct {
		first, second, resumed string
		cost                   float64
	}{
		"claude": {
			`{"type":"assistant","session_id":"s","message":{"id":"m","usage":{"input_tokens":6},"content":[{"name":"Write"}]}}
{"type":"assistant","message":{"id":"m","usage":{"input_tokens":6},"content":[{"text":"One."}]}}
{"type":"result","result":"One.","total_cost_usd":1,"usage":{"input_tokens":6,"cache_creation_input_tokens":3,"cache_read_input_tokens":900,"output_tokens":1}}`,
			`{"type":"result","result":"Two.","total_cost_usd":3,"usage":{"input_tokens":20}}`, "--permission-mode acceptEdits --resume s", 3,
		},
		"codex": {
			`{"type":"thread.started","thread_id":"s"}
{"type":"turn.completed","usage":{"input_tokens":909,"cached_input_tokens":900,"output_tokens":1}}`,
			`{"type":"item.completed","item":{"type":"agent_message","text":"Two."}}
{"type":"turn.completed","usage":{"input_tokens":928,"cached_input_tokens":900,"output_tokens":2}}`, "--sandbox workspace-write resume s -", 0,
		},
		"gemini": {
			`{"type":"init","session_id":"s"}
{"type":"result","stats":{"total_tokens":910,"input_tokens":905,"output_tokens":1,"cached":900}}`,
			`{"type":"message","role":"assistant","content":"Tw"}
{"type":"message","role":"assistant","content":"o."}
{"type":"result","stats":{"total_tokens":20}}`, "--approval-mode auto_edit --resume s", 0,
		},
		"opencode": {
			`{"type":"step_finish","sessionID":"s","part":{"cost":1,"tokens":{"input":5,"output":1,"reasoning":1,"cache":{"read":900,"write":3}}}}`,
			`{"type":"text","part":{"text":"Two."}}
{"type":"step_finish","part":{"cost":2,"tokens":{"input":20}}}`, "--format json --session s", 3,
		},
	} {
		conversation, command := Start(host), ""
		for _, run := range []string{c.first, c.second} {
			command = strings.Join(conversation.Command(nil), " ")
			for line := range strings.SplitSeq(run, "\n") {
				conversation.Read(line)
			}
		}
		assert.True(t, strings.HasSuffix(command, c.resumed), command)
		assert.Equal(t, []any{int64(30), c.cost, "Two."}, []any{conversation.Tokens, conversation.CostUSD, conversation.Answer}, host)
	}
}

func TestTheUsersOwnFlagReplacesThePresets(t *testing.T) {
	assert.Equal(t, []string{"codex", "exec", "--json", "-s", "read-only", "-"}, Start("codex").Command([]string{"-s", "read-only"}))
}
