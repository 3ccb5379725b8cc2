package headless

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// Shown is something of a run that a person should see.
type Shown struct {
	Kind messages.LineKind
	Text string
}

// Read takes one line of a run's output.
func (c *Conversation) Read(line string) []Shown {
	var e event
	if !strings.HasPrefix(line, "{") {
		e.log = line
	} else if _ = json.Unmarshal([]byte(line), &e); e.Type == "" { // A field of another type than expected leaves the others read.
		return nil
	}
	if id := cmp.Or(e.SessionID, e.ThreadID, e.OpenCodeSession); id != "" && !strings.HasPrefix(id, "-") {
		c.ID = id
	}
	shown := hosts[c.Host].read(c, e)
	if strings.TrimSpace(e.log) != "" {
		shown = append(shown, Shown{messages.LineHost, e.log})
	}
	return shown
}

// event has the fields that are read of any host's line.
type event struct {
	// log is a line that is no JSON.
	log string

	Type            string `json:"type"`
	Subtype         string `json:"subtype"`
	SessionID       string `json:"session_id"`
	ThreadID        string `json:"thread_id"`
	OpenCodeSession string `json:"sessionID"`
	// Message is an object from Claude Code, and a text from Codex.
	Message json.RawMessage `json:"message"`
	// Error is an object, or from Claude Code a word.
	Error json.RawMessage `json:"error"`

	Usage      usage `json:"usage"`
	Stats      usage `json:"stats"`
	ModelUsage map[string]struct {
		InputTokens, OutputTokens, CacheCreationInputTokens int64
	} `json:"modelUsage"`
	CostUSD float64 `json:"total_cost_usd"`

	IsError     bool     `json:"is_error"`
	Errors      []string `json:"errors"`
	Status      int      `json:"api_error_status"`
	RetryStatus int      `json:"error_status"`
	Limit       struct {
		Status   string
		ResetsAt int64
	} `json:"rate_limit_info"`

	Result     string    `json:"result"`
	Role       string    `json:"role"`
	Content    string    `json:"content"`
	ToolName   string    `json:"tool_name"`
	Parameters toolInput `json:"parameters"`
	Item       part      `json:"item"`
	Part       part      `json:"part"`
}

// part is a block of Claude Code's, an item of Codex's or a part of OpenCode's.
type part struct {
	Type, Text, Name, Tool, Command, Reason string

	Input   toolInput
	State   struct{ Input toolInput }
	Changes []struct{ Path string }
	Cost    float64
	Tokens  struct {
		Input, Output, Reasoning int64
		Cache                    struct{ Write int64 }
	}
}

// toolInput has the arguments that say what a tool works on. What it writes is not kept.
type toolInput struct {
	Command, FilePath, Pattern, Path, URL, Description string

	File string `json:"file_path"`
}

func (i toolInput) subject() string {
	return cmp.Or(i.Command, i.File, i.FilePath, i.Pattern, i.Path, i.URL, i.Description)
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

// failure returns the message and the HTTP status of an error that is an object.
func (e event) failure() (string, int) {
	var failure struct {
		Message string
		Data    struct {
			Message    string
			StatusCode int
		}
	}
	_ = json.Unmarshal(e.Error, &failure) // Any other has neither.
	return cmp.Or(failure.Message, failure.Data.Message), failure.Data.StatusCode
}

// step notes that the agent is at work, whatever was said before.
func (r *Run) step() {
	r.Steps++
	r.Over, r.Failure, r.Retrying, r.Retries, r.status, r.resetsAt = false, "", "", 0, 0, 0
}

func (r *Run) said(text string) []Shown {
	r.step()
	r.Answer = text
	return []Shown{{messages.LineSaid, text}}
}

func (r *Run) did(tool, subject string) []Shown {
	r.step()
	return []Shown{{messages.LineDid, strings.TrimSpace("[" + tool + "] " + subject)}}
}

func (r *Run) retrying(why string, status int) []Shown {
	r.Retrying, r.Retries, r.status = why, r.Retries+1, status
	return []Shown{{messages.LineHost, why}}
}

func (r *Run) end(failure string, status int) []Shown {
	if r.Over, r.Retrying = true, ""; !r.OutOfBudget && !outOfTurns().MatchString(failure) {
		r.Failure, r.status = failure, status
	}
	if failure == "" {
		return nil
	}
	return []Shown{{messages.LineHost, failure}}
}

func readClaude(c *Conversation, e event) (shown []Shown) {
	switch {
	case e.Type == "rate_limit_event" && e.Limit.Status == "rejected":
		c.resetsAt = e.Limit.ResetsAt
	case e.Subtype == "api_retry" && e.RetryStatus == 0:
		return c.retrying("it has no connection to its model", 0)
	case e.Subtype == "api_retry":
		return c.retrying("its model has answered with the status "+strconv.Itoa(e.RetryStatus), e.RetryStatus)
	case e.Type == "assistant" && e.Error == nil: // With an error, the host speaks in the agent's place.
		var message struct {
			ID      string
			Usage   usage
			Content []part
		}
		_ = json.Unmarshal(e.Message, &message) // As in Read.
		// Each block of a message comes with the whole message's usage.
		c.Tokens += message.Usage.tokens() - c.messages[message.ID]
		c.messages[message.ID] = message.Usage.tokens()
		c.step()
		for _, block := range message.Content {
			if block.Name != "" {
				shown = append(shown, c.did(block.Name, block.Input.subject())...)
			} else if block.Text != "" {
				shown = append(shown, c.said(block.Text)...)
			}
		}
	case e.Type == "result":
		// The usage is the main agent's in this run. That by model has the subagents', and like the cost is the whole conversation's.
		var all int64
		for _, model := range e.ModelUsage {
			all += model.InputTokens + model.OutputTokens + model.CacheCreationInputTokens
		}
		c.Tokens, c.CostUSD = max(c.Tokens, all, c.settled+e.Usage.tokens()), max(c.CostUSD, e.CostUSD)
		if c.OutOfBudget = e.Subtype == "error_max_budget_usd"; e.IsError {
			return c.end(cmp.Or(e.Result, strings.Join(e.Errors, "; "), e.Subtype), e.Status)
		}
		c.Answer = e.Result
		return c.end("", 0)
	}
	return shown
}

func readCodex(c *Conversation, e event) []Shown {
	switch item := e.Item; {
	case e.Type == "item.started" && item.Command != "":
		return c.did("shell", item.Command)
	case e.Type == "item.completed" && item.Type == "agent_message":
		return c.said(item.Text)
	case e.Type == "item.completed" && (item.Type == "reasoning" || item.Command != ""):
		c.step()
	case e.Type == "item.completed" && item.Type != "error":
		var paths []string
		for _, change := range item.Changes {
			paths = append(paths, change.Path)
		}
		return c.did(cmp.Or(item.Tool, item.Type), strings.Join(paths, ", "))
	case e.Type == "error":
		var why string
		if _ = json.Unmarshal(e.Message, &why); strings.HasPrefix(why, "Reconnecting") { // Any other comes again with the turn's end.
			return c.retrying(why, 0)
		}
	case e.Type == "turn.completed":
		c.Tokens = max(c.Tokens, e.Usage.tokens()) // It is the whole conversation's.
		return c.end("", 0)
	case e.Type == "turn.failed":
		return c.end(e.failure())
	}
	return nil
}

func readGemini(c *Conversation, e event) (shown []Shown) {
	piece := e.Type == "message" && e.Role == "assistant"
	switch {
	case e.Type == "" && geminiRetry().MatchString(e.log):
		c.retrying(e.log, 0)
		return nil
	case e.Type == "":
		return nil
	case piece && !c.answering:
		c.said(e.Content)
	case piece:
		c.said(c.Answer + e.Content)
	case c.answering:
		shown = c.said(c.Answer)
	}
	switch c.answering = piece; e.Type {
	case "tool_use":
		shown = append(shown, c.did(e.ToolName, e.Parameters.subject())...)
	case "result":
		c.Tokens = c.settled + e.Stats.tokens()
		shown = append(shown, c.end(e.failure())...)
	}
	return shown
}

func readOpenCode(c *Conversation, e event) []Shown {
	switch e.Type {
	case "":
		if match := openCodeFailure().FindStringSubmatch(e.log); match != nil {
			c.end(match[1], 0) // Unless it soon takes another step.
		}
	case "step_start":
		c.Over, c.Failure = false, ""
	case "text":
		return c.said(e.Part.Text)
	case "tool_use":
		return c.did(e.Part.Tool, e.Part.State.Input.subject())
	case "step_finish":
		spent := e.Part.Tokens
		c.Tokens, c.CostUSD = c.Tokens+spent.Input+spent.Output+spent.Reasoning+spent.Cache.Write, c.CostUSD+e.Part.Cost
		c.Over = e.Part.Reason == "stop"
	case "error":
		why, status := e.failure()
		return c.end(cmp.Or(why, "it reported an error"), status)
	}
	return nil
}
