package crewlatch

import (
	"context"
	"encoding/json"
	"io/fs"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// ToolInfo is a tool's name, description, hints and declarations.
type ToolInfo struct {
	Name        string
	Description string
	// ReadOnly says that the tool changes nothing.
	ReadOnly bool
	// Destructive says that it may delete or overwrite.
	Destructive bool
	// Idempotent says that a repeated call has no further effect.
	Idempotent bool
	// OpenWorld says that it reaches beyond crewlatch's own data.
	OpenWorld bool

	// ReadsOnlyFiles says that the tool reads everything through its ToolCall, so
	// that its results are reused only while those files are unchanged and allowed.
	ReadsOnlyFiles bool
	// Cacheable says that a repeated call may be served from memory, if all that it has read is known and unchanged.
	Cacheable bool
	// Masked has secrets masked in every string of the results. Those of a call that has read a file always are.
	Masked bool
}

// Tool is a tool of your own, for SessionOptions.Tools.
type Tool struct{ inner *tools.Tool }

// ToolCall is what a tool of your own knows about its call.
type ToolCall struct{ inner *tools.Call }

// Agent returns the caller's name.
func (c ToolCall) Agent() string { return c.inner.Session.Agent() }

// Progress tells the caller what a long call is doing. It never blocks.
func (c ToolCall) Progress(text string) { c.inner.Progress(text) }

// ReadFile returns the bytes of a file in the work tree, if the policy allows it, and notes it as a source of the result.
func (c ToolCall) ReadFile(path string) ([]byte, error) { return c.inner.Files().ReadFile(path) }

// ReadText is ReadFile for text, which it returns as UTF-8 with LF line ends however it was saved.
func (c ToolCall) ReadText(path string) (string, error) { return c.inner.Files().ReadText(path) }

// DirEntry is a name in a directory, with its type.
type DirEntry struct {
	Name string
	// Type has the type bits only, so it is 0 for a regular file.
	Type fs.FileMode
}

// ReadDir is ReadFile for a directory. It leaves out what the policy denies.
func (c ToolCall) ReadDir(path string) ([]DirEntry, error) {
	found, err := c.inner.Files().ReadDir(path)
	if err != nil {
		return nil, err
	}
	entries := make([]DirEntry, len(found))
	for i, entry := range found {
		entries[i] = DirEntry(entry)
	}
	return entries, nil
}

// AttestNoReads says that this call's result is derived from its arguments
// alone, so that it can always be reused. A read that is seen overrules it.
func (c ToolCall) AttestNoReads() { c.inner.AttestNoReads() }

// Refuse marks err, which it returns, as a failure before any effect. That
// leaves the call's idempotency key free; any other failure is replayed.
func (c ToolCall) Refuse(err error) error { return c.inner.Refuse(err) }

// NewTool defines a tool that takes the same path as the built-in ones.
//
// A is a struct whose fields are the arguments. They are named by their json
// tags, and may have required:"true", enum:"a,b", default:"10" (only shown) and
// desc:"…". A Validate() error method on A runs first. The fields of R are the
// result's keys. Return a *messages.Error to choose a failure's code.
// Two calls are the same, for replay and the response cache, if their A encode as the same JSON.
func NewTool[A, R any](info ToolInfo, run func(context.Context, ToolCall, A) (R, error)) Tool {
	return Tool{tools.NewForeign(tools.Info(info), func(ctx context.Context, call *tools.Call, args A) (R, error) {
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

type idempotencyKey struct{}

// WithIdempotencyKey has a call made with the returned context run once: made
// again with the same key and arguments, it returns the first result. An empty key is none.
func WithIdempotencyKey(ctx context.Context, key string) context.Context {
	return context.WithValue(ctx, idempotencyKey{}, key)
}

func (s *Session) run(ctx context.Context, tool string, args any) tools.Result {
	progress, _ := ctx.Value(progressKey{}).(func(string))
	key, _ := ctx.Value(idempotencyKey{}).(string)
	if key != "" {
		ctx = WithIdempotencyKey(ctx, "") // It is not for the calls that the tool makes.
	}
	return s.registry.Call(ctx, tools.Request{Tool: tool, Args: args, Key: key, Progress: progress})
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
