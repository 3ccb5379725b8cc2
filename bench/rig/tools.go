package rig

import (
	"encoding/json"

	"github.com/crewlatch/crewlatch/messages"
)

// ToolCall is the parameters of tools/call.
type ToolCall struct {
	Name      string `json:"name"`
	Arguments any    `json:"arguments,omitempty"`
	Meta      Meta   `json:"_meta,omitzero"`
}

// Meta is a call's _meta.
type Meta struct {
	ProgressToken  string `json:"progressToken,omitempty"`
	IdempotencyKey string `json:"idempotencyKey,omitempty"`
}

// Begin starts a tool call. Arguments given as a string are JSON already.
func (s *Session) Begin(tool string, args any, meta Meta) *Pending {
	if text, ok := args.(string); ok {
		args = json.RawMessage(text)
	}
	return s.Request("tools/call", ToolCall{tool, args, meta})
}

// Call calls a tool and waits. See Result.
func Call[R any](s *Session, tool string, args any) (R, error) {
	return Result[R](s.Begin(tool, args, Meta{}))
}

// Result waits for a tool's result. A tool's failure is a *messages.Error whose Details hold the whole result.
func Result[R any](p *Pending) (result R, err error) {
	raw, err := p.Wait()
	if err != nil {
		return result, err
	}
	var reply struct {
		StructuredContent json.RawMessage
		IsError           bool
	}
	if err := json.Unmarshal(raw, &reply); err != nil {
		return result, err
	}
	if reply.IsError {
		failure := &messages.Error{Details: reply.StructuredContent}
		if err := json.Unmarshal(reply.StructuredContent, failure); err != nil {
			return result, err
		}
		return result, failure
	}
	return result, json.Unmarshal(reply.StructuredContent, &result)
}
