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
	live := func(agent string) identity { return identity{agent: agent, connected: true, project: "p"} }
	guessed := func(agent string) identity {
		return identity{agent: agent, connected: true, project: "p", guessed: true}
	}
	sessions := []candidate{
		session("dev", "c1", "pid:1", "claude-code"), session("dev-2", "c2", "pid:2", "claude-code"), session("nested", "c2", "pid:3", "gemini-cli"),
		session("thread-a", "", "pid:4", "codex"), session("thread-b", "", "pid:4", "codex"), session("ide", "", "pid:5", "cursor-vscode"),
		session("dev+0a0b0c", "s1", "pid:1", "claude-code"), session("editor", "", "pid:6", "Visual Studio Code"),
	}
	for name, c := range map[string]struct {
		origin messages.HookOrigin
		driven string
		want   identity
	}{
		"by conversation":               {origin: messages.HookOrigin{Conversation: "c1"}, want: live("dev")},
		"an inherited id":               {origin: messages.HookOrigin{Conversation: "c2", Processes: []string{"pid:9", "pid:2"}}, want: live("dev-2")},
		"after /clear":                  {origin: messages.HookOrigin{Conversation: "new", Processes: []string{"pid:1"}, Sole: true}, want: live("dev")},
		"by process":                    {origin: messages.HookOrigin{Conversation: "x", Processes: []string{"pid:5"}}, want: live("ide")},
		"a name with a suffix":          {origin: messages.HookOrigin{Agent: "dev", Conversation: "c2"}, want: live("dev-2")},
		"a name beats the id":           {origin: messages.HookOrigin{Agent: "named", Conversation: "c1"}, want: identity{agent: "named"}},
		"a name, and another id":        {origin: messages.HookOrigin{Agent: "dev", Conversation: "x"}, want: guessed("dev")},
		"two in one process":            {origin: messages.HookOrigin{Host: "codex", Conversation: "x", Processes: []string{"pid:4"}}, want: identity{oneOf: []string{"thread-a", "thread-b"}}},
		"two, and a run was seen":       {origin: messages.HookOrigin{Host: "codex", Conversation: "x", Processes: []string{"pid:4"}}, driven: "thread-b", want: live("thread-b")},
		"by kind of host":               {origin: messages.HookOrigin{Host: "cursor", Conversation: "x", Project: "p"}, want: guessed("ide")},
		"another conversation":          {origin: messages.HookOrigin{Host: "claude", Conversation: "x", Processes: []string{"pid:1"}, Project: "p"}, want: identity{agent: "claude-2d7116"}},
		"a name that only the hook got": {origin: messages.HookOrigin{Host: "codex", Agent: "coder", Conversation: "c1"}, want: live("dev")},
		"VS Code":                       {origin: messages.HookOrigin{Host: "vscode", Conversation: "x", Project: "p"}, want: guessed("editor")},
		"a person":                      {origin: messages.HookOrigin{Processes: []string{"pid:9"}, Sole: true}},
	} {
		assert.Equal(t, c.want, identify(c.origin, sessions, c.driven), name)
	}
}
