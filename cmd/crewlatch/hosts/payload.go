package hosts

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// MaxPayloadBytes bounds a hook's input, which can hold a whole file.
const MaxPayloadBytes = 64 << 20

// Event is a hook's input, in the terms that all hosts share.
type Event struct {
	Host string
	Kind messages.HookKind
	// Conversation is the host's id for it, and Dir its working directory.
	Conversation, Dir string
	// Paths are the absolute paths that an edit changes.
	Paths []string
	// RunID is the run in the result of a loop_run or loop_lap call.
	RunID string
	// Fingerprint is the same for two firings of one stop.
	Fingerprint string

	// name is the host's name for the event.
	name string
}

// payload has the fields of all hosts that matter here.
type payload struct {
	Event          string          `json:"hook_event_name"`
	SessionID      string          `json:"session_id"`
	ConversationID string          `json:"conversation_id"`
	TurnID         string          `json:"turn_id"`
	GenerationID   string          `json:"generation_id"`
	Timestamp      json.RawMessage `json:"timestamp"`
	Cwd            string          `json:"cwd"`
	WorkspaceRoots []string        `json:"workspace_roots"`
	Transcript     string          `json:"transcript_path"`
	Tool           string          `json:"tool_name"`
	ToolInput      json.RawMessage `json:"tool_input"`
	ToolResponse   json.RawMessage `json:"tool_response"`
	ToolOutput     json.RawMessage `json:"tool_output"`
	Status         string          `json:"status"`
	LoopCount      int             `json:"loop_count"`
	StopActive     bool            `json:"stop_hook_active"`
	LastMessage    string          `json:"last_assistant_message"`
	Response       string          `json:"prompt_response"`
}

func kindOf(event string) messages.HookKind {
	switch strings.ToLower(event) {
	case "sessionstart":
		return messages.HookStart
	case "pretooluse", "beforetool":
		return messages.HookEdit
	case "posttooluse", "aftertool":
		return messages.HookTool
	case "stop", "afteragent":
		return messages.HookStop
	case "sessionend":
		return messages.HookTurnEnd
	default:
		return ""
	}
}

// host tells the hosts apart. It is "" for VS Code, which runs Claude Code's hooks but wants other answers.
func (p payload) host() string {
	switch {
	case p.ConversationID != "":
		return "cursor"
	case strings.HasPrefix(p.Event, "Before") || strings.HasPrefix(p.Event, "After") || p.Timestamp != nil && strings.HasPrefix(p.Event, "Session"):
		return "gemini"
	case p.TurnID != "" || p.Tool == "apply_patch" || strings.Contains(p.Transcript, "/.codex/"):
		return "codex"
	case p.Timestamp != nil:
		return ""
	default:
		return "claude"
	}
}

// ParseEvent reads a hook's input. It reports false for input that calls for nothing, or that it does not know.
func ParseEvent(data []byte) (Event, bool) {
	var p payload
	if json.Unmarshal(bytes.TrimPrefix(data, []byte(bom)), &p) != nil {
		return Event{}, false
	}
	e := Event{Host: p.host(), Kind: kindOf(p.Event), Conversation: cmp.Or(p.ConversationID, p.SessionID), Dir: p.Cwd, name: p.Event}
	if e.Dir == "" && len(p.WorkspaceRoots) > 0 {
		e.Dir = p.WorkspaceRoots[0]
	}
	e.Dir, _ = filepath.Abs(e.Dir)
	switch e.Kind {
	case messages.HookEdit:
		for _, path := range p.editedPaths() {
			if !filepath.IsAbs(path) {
				path = e.Dir + "/" + path // Not joined: ".." must follow links.
			}
			e.Paths = append(e.Paths, path)
		}
		if len(e.Paths) == 0 {
			return e, false
		}
	case messages.HookTool:
		if strings.HasSuffix(p.Tool, "loop_run") || strings.HasSuffix(p.Tool, "loop_lap") {
			if id := regexp.MustCompile(`run_id\\*"\s*:\s*\\*"(run-\w+)`).FindSubmatch(append(p.ToolResponse, p.ToolOutput...)); id != nil {
				e.RunID = string(id[1])
			}
		}
	case messages.HookStop:
		if e.Fingerprint = p.fingerprint(); p.Status == "aborted" || p.Status == "error" {
			e.Kind = messages.HookTurnEnd // The user has stopped the agent, and no gate overrules that.
		}
	default:
	}
	return e, e.Host != "" && e.Kind != "" && e.Conversation != ""
}

func (p payload) editedPaths() (paths []string) {
	var input struct {
		FilePath     string          `json:"file_path"`
		NotebookPath string          `json:"notebook_path"`
		Path         string          `json:"path"`
		Command      json.RawMessage `json:"command"`
	}
	_ = json.Unmarshal(p.ToolInput, &input) // Input of another shape names no file.
	switch p.Tool {
	case "Edit", "Write", "MultiEdit", "NotebookEdit", "Delete", "StrReplace", "write_file", "replace":
		if path := cmp.Or(input.FilePath, input.NotebookPath, input.Path); path != "" {
			return []string{path}
		}
	case "apply_patch":
		var words []string
		if json.Unmarshal(input.Command, &words) != nil {
			words = make([]string, 1)
			_ = json.Unmarshal(input.Command, &words[0])
		}
		for line := range strings.Lines(strings.Join(words, "\n")) {
			for _, header := range []string{"*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "} {
				if path, ok := strings.CutPrefix(line, header); ok && strings.TrimSpace(path) != "" {
					paths = append(paths, strings.TrimSpace(path))
				}
			}
		}
	}
	return paths
}

// fingerprint includes the transcript's length, which grows between two stops that are otherwise alike.
func (p payload) fingerprint() string {
	var written int64
	if info, err := os.Stat(p.Transcript); err == nil {
		written = info.Size()
	}
	return digest(fmt.Appendln(nil, p.TurnID, p.GenerationID, p.LoopCount, p.StopActive, written, p.LastMessage, p.Response))
}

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
	Event    string `json:"hookEventName"`
	Decision string `json:"permissionDecision,omitempty"`
	Reason   string `json:"permissionDecisionReason,omitempty"`
	Context  string `json:"additionalContext,omitempty"`
}

// Reply returns the host's form of what a hook has to say to the agent: the
// reason to deny an edit, the reason to go on at a stop, or else added context.
func (e Event) Reply(text string) []byte {
	var r reply
	switch cursor, gemini := e.Host == "cursor", e.Host == "gemini"; {
	case e.Kind == messages.HookEdit && cursor:
		r = reply{Permission: "deny", AgentMessage: text, UserMessage: text}
	case e.Kind == messages.HookStop && cursor:
		r = reply{Followup: text}
	case cursor:
		r = reply{Context: text}
	case gemini && (e.Kind == messages.HookEdit || e.Kind == messages.HookStop):
		r = reply{Decision: "deny", Reason: text}
	case e.Kind == messages.HookEdit:
		r = reply{Specific: &specific{Event: e.name, Decision: "deny", Reason: text}}
	case e.Kind == messages.HookStop:
		r = reply{Decision: "block", Reason: text}
	default:
		r = reply{Specific: &specific{Event: e.name, Context: text}}
	}
	return messages.MustJSON(r)
}

// Notice returns the host's form of a line for the user that holds nobody back, or nil where it has none.
func (e Event) Notice(text string) []byte {
	if e.Host == "cursor" {
		return nil
	}
	return messages.MustJSON(reply{SystemMessage: text})
}
