package hosts

import (
	"encoding/json"

	"github.com/crewlatch/crewlatch/messages"
)

// reply has the fields of all hosts' answers.
type reply struct {
	Specific      *specific `json:"hookSpecificOutput,omitempty"`
	Decision      string    `json:"decision,omitempty"`
	Reason        string    `json:"reason,omitempty"`
	SystemMessage string    `json:"systemMessage,omitempty"`

	// Cursor's.
	Permission   string `json:"permission,omitempty"`
	AgentMessage string `json:"agent_message,omitempty"`
	UserMessage  string `json:"user_message,omitempty"`
	Context      string `json:"additional_context,omitempty"`
	Followup     string `json:"followup_message,omitempty"`
}

type specific struct {
	Event            string                     `json:"hookEventName"`
	Permission       string                     `json:"permissionDecision,omitempty"`
	PermissionReason string                     `json:"permissionDecisionReason,omitempty"`
	Context          string                     `json:"additionalContext,omitempty"`
	Input            map[string]json.RawMessage `json:"updatedInput,omitempty"`

	// VS Code's, at a stop.
	Decision string `json:"decision,omitempty"`
	Reason   string `json:"reason,omitempty"`
}

// Refuse returns the host's form of the reason to deny an edit, or to go on at a stop.
func (e Event) Refuse(text string) []byte {
	var r reply
	switch edit := e.Kind == messages.HookEdit; {
	case e.Host == "cursor" && edit:
		r = reply{Permission: "deny", AgentMessage: text, UserMessage: text}
	case e.Host == "cursor":
		r = reply{Followup: text}
	case e.Host == "gemini":
		r = reply{Decision: "deny", Reason: text}
	case edit:
		r = reply{Specific: &specific{Event: e.name, Permission: "deny", PermissionReason: text}}
	case e.Host == "vscode" && e.Subagent == "":
		r = reply{Specific: &specific{Event: e.name, Decision: "block", Reason: text}}
	default:
		r = reply{Decision: "block", Reason: text}
	}
	return messages.MustJSON(r)
}

// CanTell reports whether the host passes on to the agent what Tell returns.
func (e Event) CanTell() bool {
	return e.Kind != messages.HookEdit || e.Host != "cursor" && e.Host != "gemini"
}

// MayFireTwice holds for the hosts that run Claude Code's hooks beside their own.
func (e Event) MayFireTwice() bool { return e.Host == "cursor" || e.Host == "vscode" }

// Tell returns the host's form of a text for the agent that holds nothing back.
func (e Event) Tell(text string) []byte {
	if e.Host == "cursor" {
		return messages.MustJSON(reply{Context: text})
	}
	return messages.MustJSON(reply{Specific: &specific{Event: e.name, Context: text}})
}

// Notice returns the host's form of a line for the user that holds nobody back, or nil where it has none.
func (e Event) Notice(text string) []byte {
	if e.Host == "cursor" {
		return nil
	}
	return messages.MustJSON(reply{SystemMessage: text})
}

// WithCaller returns the answer that adds the subagent and the working directory to a call of one of crewlatch's
// tools, which Claude Code tells only its hooks. It is nil for any other event. It decides nothing about permission.
func (e Event) WithCaller() []byte {
	input := map[string]json.RawMessage{}
	if e.callInput == nil || json.Unmarshal(e.callInput, &input) != nil || input == nil {
		return nil
	}
	input[messages.CallerArgument] = messages.MustJSON(messages.CallOrigin{Subagent: e.Subagent, Dir: e.Dir})
	return messages.MustJSON(reply{Specific: &specific{Event: e.name, Input: input}})
}
