package crewlatch

import (
	"context"
	"encoding/json"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// ToolInfo is a tool's name, description and hints.
type ToolInfo = tools.Info

// Tool is a tool of your own, for SessionOptions.Tools.
type Tool struct{ inner *tools.Tool }

// ToolCall is what a tool of your own knows about its call.
type ToolCall struct{ inner *tools.Call }

// Agent returns the caller's name.
func (c ToolCall) Agent() string { return c.inner.Session.Agent() }

// Progress tells the caller what a long call is doing. It never blocks.
func (c ToolCall) Progress(text string) { c.inner.Progress(text) }

// NewTool defines a tool that takes the same path as the built-in ones.
//
// A is a struct whose fields are the arguments. They are named by their json
// tags, and may have required:"true", enum:"a,b", default:"10" (only shown) and
// desc:"…". A Validate() error method on A runs first. The fields of R are the
// result's keys. Return a *messages.Error to choose a failure's code.
func NewTool[A, R any](info ToolInfo, run func(context.Context, ToolCall, A) (R, error)) Tool {
	return Tool{tools.New(info, func(ctx context.Context, call *tools.Call, args A) (R, error) {
		return run(ctx, ToolCall{call}, args)
	})}
}

// Call runs any tool by name, with arguments that are its own struct, a
// json.RawMessage, or any value that encodes as them. It returns the result as
// an MCP client would get it, for a failure too.
func (s *Session) Call(ctx context.Context, tool string, args any) (json.RawMessage, error) {
	result := s.run(ctx, tool, args)
	object, ok := result.JSON()
	switch {
	case ok:
		return object, nil
	case result.Err != nil:
		return object, result.Err
	default:
		return object, messages.Errorf(messages.Internal, "the result of %s cannot be written as JSON", tool)
	}
}

type progressKey struct{}

// WithProgress has the calls made with the returned context report their progress to fn, which must not block.
func WithProgress(ctx context.Context, fn func(text string)) context.Context {
	return context.WithValue(ctx, progressKey{}, fn)
}

func (s *Session) run(ctx context.Context, tool string, args any) tools.Result {
	progress, _ := ctx.Value(progressKey{}).(func(string))
	return s.box.Call(ctx, tools.Request{Tool: tool, Args: args, Progress: progress})
}

// call is the body of every typed call.
func call[R any](ctx context.Context, s *Session, tool string, args any) (R, error) {
	result := s.run(ctx, tool, args)
	if result.Err != nil {
		var none R
		return none, result.Err
	}
	return messages.As[R](result.Value)
}
