package headless

import (
	"strings"
	"testing"
	"time"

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
			command = strings.Join(conversation.Command(Options{}), " ")
			for line := range strings.SplitSeq(run, "\n") {
				conversation.Read(line)
			}
		}
		assert.True(t, strings.HasSuffix(command, c.resumed), command)
		assert.Equal(t, []any{int64(30), c.cost, "Two."}, []any{conversation.Tokens, conversation.CostUSD, conversation.Answer}, host)
	}
}

func TestTheUsersOwnFlagReplacesThePresets(t *testing.T) {
	assert.Equal(t, []string{"codex", "exec", "--json", "-s", "read-only", "-"}, Start("codex").Command(Options{Args: []string{"-s", "read-only"}}))
}

func after(host, output string) *Conversation {
	c := Start(host)
	c.Command(Options{})
	for line := range strings.SplitSeq(output, "\n") {
		c.Read(line)
	}
	return c
}

func TestASubagentsTokensCount(t *testing.T) {
	c := after("claude", `{"type":"result","usage":{"input_tokens":200,"output_tokens":20},"modelUsage":{`+
		`"big":{"inputTokens":200,"outputTokens":20,"cacheReadInputTokens":7},"small":{"inputTokens":50000,"outputTokens":60,"cacheCreationInputTokens":40}}}`)
	assert.EqualValues(t, 50_320, c.Tokens)
}

func TestAHostsTroubleIsToldFromAFailureOfTheWork(t *testing.T) {
	now := time.Date(2027, 1, 2, 8, 53, 0, 0, time.FixedZone("east", 3600))
	codex := func(message string) string { return `{"type":"turn.failed","error":{"message":"` + message + `"}}` }
	gemini := func(message string) string {
		return `{"type":"result","error":{"message":"[API Error: ` + message + `]"}}`
	}
	const limit = `{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":1798887184}}` + "\n"
	for _, c := range []struct{ host, output, want string }{
		{"claude", limit + `{"type":"result","is_error":true,"api_error_status":429,"result":"You've hit your 5-hour limit"}`, "until Jan 2 11:53:04"},
		{"claude", limit + `{"type":"result","is_error":true,"result":"Anything."}`, "until Jan 2 11:53:04"},
		{"claude", limit + `{"type":"result","result":"It went on, as extra usage is allowed."}`, "none"},
		{"claude", `{"type":"result","is_error":true,"api_error_status":429,"result":"Request rejected"}`, "passes"},
		{"claude", `{"type":"result","is_error":true,"api_error_status":529,"result":"Busy"}`, "passes"},
		{"claude", `{"type":"result","is_error":true,"api_error_status":null,"result":"Not logged in · Please run /login"}`, "person"},
		{"claude", `{"type":"system","subtype":"api_retry","error_status":null,"error":"unknown"}`, "passes"},
		{"claude", `{"type":"system","subtype":"api_retry"}` + "\n" + `{"type":"assistant","message":{"content":[{"text":"Back."}]}}`, "none"},
		{"claude", `{"type":"result","is_error":true,"api_error_status":400,"result":"Prompt is too long"}`, "none"},
		{"claude", `{"type":"result","result":"I have added a rate limit, and fixed the login."}`, "none"},
		{"codex", codex("You’ve hit your usage limit. Buy credits or try again at 10:53 AM."), "until Jan 2 10:54:00"},
		{"codex", codex("You’ve hit your usage limit. Try again at Jan 5th, 2027 7:38 PM."), "until Jan 5 19:39:00"},
		{"codex", codex("You've hit your usage limit. Upgrade, or try again in 2 days 1 hour 14 minutes."), "until Jan 4 10:07:00"},
		{"codex", codex("unexpected status 401 Unauthorized"), "person"},
		{"codex", `{"type":"error","message":"Reconnecting... waiting for network (Connection failed)"}`, "passes"},
		{"codex", codex("Codex ran out of room in the model's context window."), "none"},
		{"gemini", gemini("You have exhausted your capacity on this model. Your quota will reset after 8h44m7s."), "until Jan 2 17:37:07"},
		{"gemini", gemini("OAuth token has expired."), "person"},
		{"gemini", gemini("exception TypeError: fetch failed sending request"), "passes"},
		{"opencode", `level=ERROR message="stream error" small=false agent=build mode=primary error.error="AI_APICallError: over your rate limit."`, "passes"},
		{"opencode", `level=ERROR message="stream error" small=true agent=title mode=primary error.error="AI_APICallError: over your rate limit."`, "none"},
		{"opencode", `{"type":"error","error":{"data":{"message":"No.","statusCode":401}}}`, "person"},
	} {
		got := "passes"
		switch trouble := after(c.host, c.output).Trouble(now); {
		case trouble == nil:
			got = "none"
		case trouble.NeedsPerson:
			got = "person"
		case !trouble.Until.IsZero():
			got = trouble.Until.In(now.Location()).Format("until Jan 2 15:04:05")
		}
		assert.Equal(t, c.want, got, c.output)
	}
}

func TestAHostAtItsOwnLimitOnTurnsHasNotFailed(t *testing.T) {
	for host, output := range map[string]string{
		"claude": `{"type":"result","is_error":true,"subtype":"error_max_turns","errors":["Reached maximum number of turns (2)"]}`,
		"gemini": `{"type":"result","status":"error","error":{"message":"Reached max session turns for this session."}}`,
	} {
		c := after(host, output)
		assert.Equal(t, []any{true, ""}, []any{c.Over, c.Failure}, host)
	}
}

func FuzzNoLineOfAHostGivesAFlagAsItsConversation(f *testing.F) {
	f.Add(`{"type":"result","session_id":"--x","is_error":true,"result":"limit reached, resets 3pm (Europe/Paris)"}`)
	f.Add(`{"type":"turn.failed","thread_id":"a","error":{"message":"usage limit, try again in 2 hours 5 minutes"}}`)
	f.Fuzz(func(t *testing.T, output string) {
		for _, host := range Names() {
			c := Start(host)
			for line := range strings.Lines(output) {
				c.Read(line)
			}
			assert.NotRegexp(t, "^-", c.ID)
			if trouble := c.Trouble(time.Unix(1e9, 0)); trouble != nil {
				assert.NotEmpty(t, trouble.Reason)
			}
		}
	})
}
