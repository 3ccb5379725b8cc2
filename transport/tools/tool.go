// Package tools defines the tools, and the one path that every call takes,
// whether it comes from MCP, the command line or Go.
package tools

import (
	"context"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/files"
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

	// ReadsOnlyFiles says that the tool reads everything through its call's reader, so
	// that its results are reused only while those files are unchanged and allowed.
	ReadsOnlyFiles bool
	// Cacheable says that a repeated call may be served from the response cache, if its lineage is known.
	Cacheable bool
	// Masked has secrets masked in every string of the results. Those of a call that has read a file always are.
	Masked bool
}

// Tool is a function over typed arguments. One value serves all sessions.
type Tool struct {
	Info
	traits
	// arguments is a struct type; see field for its tags.
	arguments reflect.Type
	// schema replaces the one derived from arguments, for a generated tool.
	schema messages.RawJSON
	// unlisted are arguments that the schema leaves out.
	unlisted []string
	run      func(context.Context, *Call) (any, error)
	// forwards marks a tool whose result is the hub's reply, and foreign one of an embedding program.
	forwards, foreign bool
}

// Call is one use of a tool.
type Call struct {
	// Session is the caller's, in the work tree that the call is for.
	Session *session.Session
	Tool    *Tool
	// Args has the tool's argument type.
	Args any
	// Key is the call's idempotency key, or empty.
	Key string
	// Progress reports what a long call is doing. It never blocks, and is never nil.
	Progress func(text string)

	// dir is Request.Dir.
	dir string
	// files has the policy as it was when last read.
	files *files.Reader
	// denial is set if the policy denies the tool.
	denial                      *messages.Error
	attested, refused, panicked atomic.Bool
}

// Files returns the admitted reader of the session's work tree.
func (c *Call) Files() *files.Reader { return c.files }

// AttestNoReads says that this call's result is derived from its arguments alone. A read through Files overrules it.
func (c *Call) AttestNoReads() { c.attested.Store(true) }

// Refuse says that the call fails without having had an effect, which leaves its key free. It returns err.
func (c *Call) Refuse(err error) error {
	c.refused.Store(true)
	return err
}

// New defines a tool. A is a struct, checked by its Validate method if it has one, and R encodes as a JSON object.
func New[A, R any](info Info, run func(context.Context, *Call, A) (R, error)) *Tool {
	return &Tool{Info: info, arguments: reflect.TypeFor[A](), run: func(ctx context.Context, call *Call) (any, error) {
		return run(ctx, call, call.Args.(A))
	}}
}

// NewForeign is New for a tool of an embedding program, of which nothing is assumed beyond its Info.
func NewForeign[A, R any](info Info, run func(context.Context, *Call, A) (R, error)) *Tool {
	tool := New(info, run)
	tool.foreign, tool.unmasked = true, !info.Masked
	if info.ReadOnly {
		tool.effect = noEffect
	}
	return tool
}

// forward defines a tool whose arguments are a request to the hub, and whose result is the reply.
func forward[Q messages.Request[R], R any](info Info) *Tool {
	tool := New(info, func(ctx context.Context, call *Call, request Q) (R, error) {
		return actors.AskHub(ctx, call.Session, request)
	})
	tool.forwards = true
	return tool
}

// keyArgument is the argument that the path adds to a tool with effects.
var keyArgument = field{name: "idempotency_key", typ: reflect.TypeFor[string]()}

// added returns the arguments that the path adds to the tool's own.
func (t *Tool) added(restricted bool) []field {
	if restricted || t.ReadOnly || t.schema != nil || slices.ContainsFunc(fieldsOf(t.arguments), func(f field) bool { return f.name == keyArgument.name }) {
		return nil
	}
	return []field{keyArgument}
}

// Schema returns the JSON Schema of the arguments, as a session that is not restricted has them.
func (t *Tool) Schema() messages.RawJSON { return t.schemaWith(t.added(false)) }

// Schema returns the JSON Schema of a tool's arguments in this session.
func (r *Registry) Schema(t *Tool) messages.RawJSON {
	return t.schemaWith(t.added(r.session.Restricted))
}

func (t *Tool) schemaWith(added []field) messages.RawJSON {
	if t.schema != nil {
		return t.schema
	}
	fields := slices.DeleteFunc(slices.Concat(fieldsOf(t.arguments), added), func(f field) bool { return slices.Contains(t.unlisted, f.name) })
	return messages.MustJSON(objectSchema(fields, 0))
}

// decode reads arguments given as JSON, or takes those given as the tool's own type. The key is nil unless it is added and given.
func (t *Tool) decode(args any, added []field) (decoded any, key *string, err error) {
	if reflect.TypeOf(args) == t.arguments {
		return args, nil, nil
	}
	raw, ok := args.(messages.RawJSON)
	if !ok {
		if raw, err = messages.JSON(args); err != nil {
			return nil, nil, messages.Errorf(messages.InvalidInput, "the arguments cannot be written as JSON: %v", err)
		}
	}
	if added != nil {
		if raw, key, err = takeKey(raw); err != nil {
			return nil, nil, err
		}
	}
	target := reflect.New(t.arguments)
	err = decodeArguments(raw, target, added...)
	return target.Elem().Interface(), key, err
}
