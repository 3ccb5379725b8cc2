package hooks

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/messages"
)

func TestWhoAHookActsAs(t *testing.T) {
	session := func(agent, conversation, host, agentType string) candidate {
		return candidate{messages.SessionRecord{Agent: agent, Conversation: conversation, Host: host, Project: "p"}, agentType}
	}
	sessions := []candidate{
		session("dev", "c1", "pid:1", "claude-code"), session("dev-2", "c2", "pid:2", "claude-code"), session("nested", "c2", "pid:3", "gemini-cli"),
		session("thread-a", "", "pid:4", "codex"), session("thread-b", "", "pid:4", "codex"), session("ide", "", "pid:5", "cursor-vscode"),
	}
	for name, c := range map[string]struct {
		origin messages.HookOrigin
		driven string
		want   identity
	}{
		"by conversation":         {origin: messages.HookOrigin{Conversation: "c1"}, want: identity{"dev", true, "p", false}},
		"an inherited id":         {origin: messages.HookOrigin{Conversation: "c2", Processes: []string{"pid:9", "pid:2"}}, want: identity{"dev-2", true, "p", false}},
		"after /clear":            {origin: messages.HookOrigin{Conversation: "new", Processes: []string{"pid:1"}, Sole: true}, want: identity{"dev", true, "p", false}},
		"by process":              {origin: messages.HookOrigin{Conversation: "x", Processes: []string{"pid:5"}}, want: identity{"ide", true, "p", false}},
		"a name with a suffix":    {origin: messages.HookOrigin{Agent: "dev", Conversation: "c2"}, want: identity{"dev-2", true, "p", false}},
		"a name beats the id":     {origin: messages.HookOrigin{Agent: "named", Conversation: "c1"}, want: identity{agent: "named"}},
		"a name, and another id":  {origin: messages.HookOrigin{Agent: "dev", Conversation: "x"}, want: identity{"dev", true, "p", true}},
		"two in one process":      {origin: messages.HookOrigin{Host: "codex", Conversation: "x", Processes: []string{"pid:4"}}},
		"two, and a run was seen": {origin: messages.HookOrigin{Host: "codex", Conversation: "x", Processes: []string{"pid:4"}}, driven: "thread-b", want: identity{"thread-b", true, "p", false}},
		"by kind of host":         {origin: messages.HookOrigin{Host: "cursor", Conversation: "x", Project: "p"}, want: identity{"ide", true, "p", true}},
		"another conversation":    {origin: messages.HookOrigin{Host: "claude", Conversation: "x", Processes: []string{"pid:1"}, Project: "p"}, want: identity{agent: "claude-2d7116"}},
		"a person":                {origin: messages.HookOrigin{Processes: []string{"pid:9"}, Sole: true}},
	} {
		assert.Equal(t, c.want, identify(c.origin, sessions, c.driven), name)
	}
}
