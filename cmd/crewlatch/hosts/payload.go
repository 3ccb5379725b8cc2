package hosts

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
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
	// Subagent is the host's id for the subagent that the event is about, if any.
	Subagent string
	// NoSubagents says that the host has none running for the conversation.
	NoSubagents bool
	// Compacted says that a start only follows a compaction, which may come in the middle of a turn.
	Compacted bool
	// Woken says that a prompt is the host's news of background work, and no person's.
	Woken bool
	// Paths are the absolute paths that an edit changes.
	Paths []string
	// RunID is the run in the result of a loop_run or loop_lap call.
	RunID string
	// Fingerprint is the same for two firings of one stop.
	Fingerprint string

	// name is the host's name for the event.
	name string
	// callInput is the input of a call that Claude Code is about to make to one of crewlatch's tools.
	callInput json.RawMessage
	// viaPlugin says that the call goes to the plugin's server.
	viaPlugin bool
}

// payload has the fields of all hosts that matter here.
type payload struct {
	Event           string           `json:"hook_event_name"`
	SessionID       string           `json:"session_id"`
	ConversationID  string           `json:"conversation_id"`
	TurnID          string           `json:"turn_id"`
	GenerationID    string           `json:"generation_id"`
	Timestamp       json.RawMessage  `json:"timestamp"`
	Cwd             string           `json:"cwd"`
	WorkspaceRoots  []string         `json:"workspace_roots"`
	Transcript      string           `json:"transcript_path"`
	Tool            string           `json:"tool_name"`
	ToolInput       json.RawMessage  `json:"tool_input"`
	ToolResponse    json.RawMessage  `json:"tool_response"`
	ToolOutput      json.RawMessage  `json:"tool_output"`
	Status          string           `json:"status"`
	LoopCount       int              `json:"loop_count"`
	StopActive      bool             `json:"stop_hook_active"`
	LastMessage     string           `json:"last_assistant_message"`
	Response        string           `json:"prompt_response"`
	Source          string           `json:"source"`
	Prompt          json.RawMessage  `json:"prompt"`
	Model           json.RawMessage  `json:"model"`
	AgentID         string           `json:"agent_id"`
	AgentTranscript string           `json:"agent_transcript_path"`
	BackgroundTasks []backgroundTask `json:"background_tasks"`

	// Some versions of VS Code spell these two their own way.
	CamelEvent     string `json:"hookEventName"`
	CamelSessionID string `json:"sessionId"`
}

// backgroundTask is work that Claude Code has under way, and will wake the agent for.
type backgroundTask struct{ Type, Status string }

func (t backgroundTask) runsAgents() bool {
	return (t.Type == "subagent" || t.Type == "workflow") && (t.Status == "running" || t.Status == "pending")
}

func kindOf(event string) messages.HookKind {
	switch strings.ToLower(event) {
	case "sessionstart", "subagentstart":
		return messages.HookStart
	case "userpromptsubmit", "beforeagent", "beforesubmitprompt":
		return messages.HookPrompt
	case "pretooluse", "beforetool":
		return messages.HookEdit
	case "posttooluse", "aftertool":
		return messages.HookTool
	case "stop", "subagentstop", "afteragent":
		return messages.HookStop
	case "sessionend":
		return messages.HookEnd
	default:
		return ""
	}
}

// host tells the hosts apart. Cursor and VS Code also run the hooks in Claude Code's settings, and want other answers.
func (p payload) host() string {
	switch {
	case p.ConversationID != "":
		return "cursor"
	case strings.HasPrefix(p.Event, "Before") || strings.HasPrefix(p.Event, "After"):
		return "gemini"
	case p.Timestamp != nil || p.CamelEvent != "":
		// Only the events of a session have the same name in both.
		if p.CamelEvent == "" && (slices.Contains([]string{"startup", "resume", "clear"}, p.Source) || p.Event == "SessionEnd") {
			return "gemini"
		}
		return "vscode"
	case p.TurnID != "" || p.Tool == "apply_patch" || strings.HasPrefix(filepath.Base(p.Transcript), "rollout-") || p.Transcript == "" && p.Model != nil:
		return "codex"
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
	p.Event = cmp.Or(p.Event, p.CamelEvent)
	e := Event{
		Host: p.host(), Kind: kindOf(p.Event), Conversation: cmp.Or(p.ConversationID, p.SessionID, p.CamelSessionID),
		Subagent: p.AgentID, Dir: p.Cwd, Compacted: p.Source == "compact", name: p.Event,
	}
	if strings.HasPrefix(strings.ToLower(p.Event), "subagent") && e.Subagent == "" {
		return e, false // It is not the conversation's own start or stop.
	}
	if e.Dir == "" && len(p.WorkspaceRoots) > 0 {
		e.Dir = p.WorkspaceRoots[0]
	}
	e.Dir, _ = filepath.Abs(e.Dir)
	switch e.Kind {
	case messages.HookPrompt:
		var text string
		_ = json.Unmarshal(p.Prompt, &text) // A prompt of another shape is a person's.
		e.Woken = e.Host == "claude" && strings.Contains(text, "<task-notification>")
	case messages.HookEdit:
		e.viaPlugin = strings.HasPrefix(p.Tool, pluginServer+"__")
		if e.Host == "claude" && (e.viaPlugin || strings.HasPrefix(p.Tool, claudeServer+"__")) {
			e.callInput = p.ToolInput
		}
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
		if e.Subagent == "" && slices.ContainsFunc(p.BackgroundTasks, backgroundTask.runsAgents) {
			e.Kind = messages.HookTurnEnd // The agent only waits, and stops again once it has their results.
		}
		e.NoSubagents = e.Subagent == "" && p.BackgroundTasks != nil && !slices.ContainsFunc(p.BackgroundTasks, func(t backgroundTask) bool { return t.Type != "shell" })
	default:
	}
	return e, e.Kind != "" && e.Conversation != ""
}

func (p payload) editedPaths() (paths []string) {
	type file struct {
		CamelPath string `json:"filePath"`
	}
	var input struct {
		FilePath     string          `json:"file_path"`
		NotebookPath string          `json:"notebook_path"`
		Path         string          `json:"path"`
		Command      json.RawMessage `json:"command"`
		// VS Code's.
		file
		Files        []string `json:"files"`
		Replacements []file   `json:"replacements"`
		Patch        string   `json:"input"`
	}
	_ = json.Unmarshal(p.ToolInput, &input) // Input of another shape names no file.
	switch p.Tool {
	case "Edit", "Write", "MultiEdit", "NotebookEdit", "Delete", "StrReplace", "write_file", "replace":
		if path := cmp.Or(input.FilePath, input.NotebookPath, input.Path); path != "" {
			return []string{path}
		}
	case "editFiles", "createFile", "create_file", "replace_string_in_file", "multi_replace_string_in_file", "insert_edit_into_file", "edit_notebook_file":
		paths = append([]string{input.CamelPath, input.FilePath}, input.Files...)
		for _, replacement := range input.Replacements {
			paths = append(paths, replacement.CamelPath)
		}
		return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
	case "apply_patch":
		var words []string
		if json.Unmarshal(input.Command, &words) != nil {
			words = []string{input.Patch}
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
	if info, err := os.Stat(cmp.Or(p.AgentTranscript, p.Transcript)); err == nil {
		written = info.Size()
	}
	return digest(fmt.Appendln(nil, p.TurnID, p.GenerationID, p.LoopCount, p.StopActive, written, p.LastMessage, p.Response))
}
