// Package headless knows how to run each host's agent without a terminal, and how to read what it prints.
package headless

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Host is a coding agent's command-line program.
type Host struct {
	// start lets the agent edit files in its directory, and do whatever else the user's own settings allow.
	// It switches no sandbox and no permission check off. The prompt is its standard input.
	start []string
	// resume comes before the id of a conversation that is to go on, and last after it.
	resume string
	last   []string
	read   func(*Conversation, event) (shown string)
}

var hosts = map[string]Host{
	"claude":   {[]string{"claude", "-p", "--output-format", "stream-json", "--verbose", "--permission-mode", "acceptEdits"}, "--resume", nil, readClaude},
	"codex":    {[]string{"codex", "exec", "--json", "--sandbox", "workspace-write"}, "resume", []string{"-"}, readCodex},
	"gemini":   {[]string{"gemini", "--output-format", "stream-json", "--approval-mode", "auto_edit"}, "--resume", nil, readGemini},
	"opencode": {[]string{"opencode", "run", "--format", "json"}, "--session", nil, readOpenCode},
}

// Names returns the names of the hosts, in order.
func Names() []string { return slices.Sorted(maps.Keys(hosts)) }

// Conversation is one conversation with a host, over any number of runs.
type Conversation struct {
	host Host
	// ID is empty until the host has given one.
	ID string
	// Tokens and CostUSD are totals. Input that the host read from its cache is not counted, and not every host gives a cost.
	Tokens  int64
	CostUSD float64
	// Answer is the agent's last message, and Failure what the host said of an error. Command clears both.
	Answer, Failure string

	// settled are the tokens of the runs that have reported theirs, and messages those of the present run, by id.
	settled  int64
	messages map[string]int64
	// answering says that the last event was a piece of the answer.
	answering bool
}

// Start returns a new conversation, or nil if there is no such host.
func Start(name string) *Conversation {
	if host, known := hosts[name]; known {
		return &Conversation{host: host}
	}
	return nil
}

// Command returns the command line of the next run. The user's own arguments take the place of the preset's flags of the same name.
func (c *Conversation) Command(own []string) []string {
	c.Answer, c.Failure, c.settled, c.messages = "", "", c.Tokens, map[string]int64{}
	args := slices.Clone(c.host.start)
	for _, arg := range own {
		name, _, _ := strings.Cut(arg, "=")
		if i := slices.Index(args, cmp.Or(sameFlag[name], name)); i == len(args)-2 {
			args = args[:i]
		}
	}
	if args = append(args, own...); c.ID != "" {
		args = append(args, c.host.resume, c.ID)
	}
	return append(args, c.host.last...)
}

// sameFlag has the flags that a host refuses beside the preset's.
var sameFlag = map[string]string{
	"-s": "--sandbox", "--dangerously-bypass-approvals-and-sandbox": "--sandbox", "--yolo": "--approval-mode", "-y": "--approval-mode",
}

// Read takes one line of a run's output, and returns what a person should see of it, if anything.
func (c *Conversation) Read(line string) (shown string) {
	var e event
	if !strings.HasPrefix(line, "{") {
		return line
	}
	// A field of another type than expected leaves the others read.
	if _ = json.Unmarshal([]byte(line), &e); e.Type == "" {
		return ""
	}
	if id := cmp.Or(e.SessionID, e.ThreadID, e.OpenCodeSession); id != "" && !strings.HasPrefix(id, "-") {
		c.ID = id
	}
	return c.host.read(c, e)
}

// event has the fields that are read of any host's line.
type event struct {
	Type            string          `json:"type"`
	SessionID       string          `json:"session_id"`
	ThreadID        string          `json:"thread_id"`
	OpenCodeSession string          `json:"sessionID"`
	Message         json.RawMessage `json:"message"`
	Usage           usage           `json:"usage"`
	Stats           usage           `json:"stats"`
	CostUSD         float64         `json:"total_cost_usd"`
	IsError         bool            `json:"is_error"`
	Result          string          `json:"result"`
	Role            string          `json:"role"`
	Content         string          `json:"content"`
	ToolName        string          `json:"tool_name"`
	Error           struct {
		Message string `json:"message"`
		Data    struct {
			Message string `json:"message"`
		} `json:"data"`
	} `json:"error"`
	Item part `json:"item"`
	Part part `json:"part"`
}

type part struct {
	Type   string  `json:"type"`
	Text   string  `json:"text"`
	Name   string  `json:"name"`
	Tool   string  `json:"tool"`
	Cost   float64 `json:"cost"`
	Tokens struct {
		Input, Output, Reasoning int64
		Cache                    struct{ Write int64 }
	} `json:"tokens"`
}

// usage has Claude Code's count of input that was written to the cache, which its input leaves out,
// and Codex's and Gemini's counts of input that was read from it, which theirs includes.
type usage struct {
	Input        int64 `json:"input_tokens"`
	Output       int64 `json:"output_tokens"`
	CacheWritten int64 `json:"cache_creation_input_tokens"`
	CodexCached  int64 `json:"cached_input_tokens"`
	GeminiCached int64 `json:"cached"`
	Total        int64 `json:"total_tokens"`
}

func (u usage) tokens() int64 {
	return max(max(u.Total, u.Input+u.Output+u.CacheWritten)-u.CodexCached-u.GeminiCached, 0)
}

func readClaude(c *Conversation, e event) (shown string) {
	switch e.Type {
	case "assistant":
		var message struct {
			ID      string
			Usage   usage
			Content []part
		}
		_ = json.Unmarshal(e.Message, &message)
		// Each block of a message comes with the whole message's usage.
		c.Tokens += message.Usage.tokens() - c.messages[message.ID]
		c.messages[message.ID] = message.Usage.tokens()
		for _, block := range message.Content {
			shown += block.Text + used(block.Name)
		}
	case "result":
		// The usage is this run's, and the cost the whole conversation's.
		c.Tokens, c.CostUSD, c.Answer = max(c.Tokens, c.settled+e.Usage.tokens()), max(c.CostUSD, e.CostUSD), e.Result
		if e.IsError {
			c.Failure = e.Result
		}
	}
	return shown
}

func readCodex(c *Conversation, e event) (shown string) {
	switch {
	case e.Type == "item.completed" && e.Item.Type == "agent_message":
		c.Answer = e.Item.Text
		return c.Answer
	case e.Type == "item.completed" && e.Item.Type != "reasoning":
		return used(cmp.Or(e.Item.Tool, e.Item.Type))
	case e.Type == "turn.completed":
		c.Tokens = max(c.Tokens, e.Usage.tokens()) // It is the whole conversation's.
	case e.Type == "turn.failed":
		c.Failure = e.Error.Message
	}
	return ""
}

func readGemini(c *Conversation, e event) (shown string) {
	piece := e.Type == "message" && e.Role == "assistant"
	switch {
	case piece && !c.answering:
		c.Answer = e.Content
	case piece:
		c.Answer += e.Content
	case c.answering:
		shown = c.Answer
	}
	if c.answering = piece; e.Type == "result" {
		c.Tokens, c.Failure = c.settled+e.Stats.tokens(), e.Error.Message
	}
	return shown + used(e.ToolName)
}

func readOpenCode(c *Conversation, e event) (shown string) {
	switch e.Type {
	case "text":
		c.Answer = e.Part.Text
		return c.Answer
	case "step_finish":
		spent := e.Part.Tokens
		c.Tokens, c.CostUSD = c.Tokens+spent.Input+spent.Output+spent.Reasoning+spent.Cache.Write, c.CostUSD+e.Part.Cost
	case "error":
		c.Failure = cmp.Or(e.Error.Data.Message, "it reported an error")
	}
	return used(e.Part.Tool)
}

func used(tool string) string {
	if tool == "" {
		return ""
	}
	return "[" + tool + "]"
}
