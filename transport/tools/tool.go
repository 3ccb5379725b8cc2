// Package tools defines the tools, and the one path that every call takes,
// whether it comes from MCP, the command line or Go.
package tools

import (
	"context"
	"reflect"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// Info is what a host is told about a tool.
type Info struct {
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
}

// Tool is a function over typed arguments. One value serves all sessions.
type Tool struct {
	Info
	// arguments is a struct type; see field for its tags.
	arguments reflect.Type
	// schema replaces the one derived from arguments, for a generated tool.
	schema messages.RawJSON
	run    func(context.Context, *Call) (any, error)
}

// Call is one use of a tool.
type Call struct {
	Session *session.Session
	Tool    *Tool
	// Args has the tool's argument type.
	Args any
	// Key is the call's idempotency key, or empty.
	Key string
	// Progress reports what a long call is doing. It never blocks, and is never nil.
	Progress func(text string)
}

// New defines a tool. A is a struct, checked by its Validate method if it has one, and R encodes as a JSON object.
func New[A, R any](info Info, run func(context.Context, *Call, A) (R, error)) *Tool {
	return &Tool{Info: info, arguments: reflect.TypeFor[A](), run: func(ctx context.Context, call *Call) (any, error) {
		return run(ctx, call, call.Args.(A))
	}}
}

// forward defines a tool whose arguments are a request to the hub, and whose result is the reply.
func forward[Q messages.Request[R], R any](info Info) *Tool {
	return New(info, func(ctx context.Context, call *Call, request Q) (R, error) {
		return actors.AskHub(ctx, call.Session, request)
	})
}

// Schema returns the JSON Schema of the arguments.
func (t *Tool) Schema() messages.RawJSON {
	if t.schema != nil {
		return t.schema
	}
	return messages.MustJSON(schemaOf(t.arguments, 0))
}

// decode reads arguments given as JSON, or takes those given as the tool's own type.
func (t *Tool) decode(args any) (any, error) {
	if reflect.TypeOf(args) == t.arguments {
		return args, nil
	}
	raw, ok := args.(messages.RawJSON)
	if !ok {
		var err error
		if raw, err = messages.JSON(args); err != nil {
			return nil, messages.Errorf(messages.InvalidInput, "the arguments cannot be written as JSON: %v", err)
		}
	}
	target := reflect.New(t.arguments)
	if err := decodeArguments(raw, target); err != nil {
		return nil, err
	}
	return target.Elem().Interface(), nil
}
