package tools

import (
	"context"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/nearest"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// toolName leaves room for the prefix that hosts add.
var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// Registry is the tools of one session.
type Registry struct {
	session *session.Session
	tools   []*Tool
	unread  func() int
	// source is nil in a session without generated tools.
	source *toolSource
	// noProject says that the session was started where there is none.
	noProject bool
}

// Request is a call by name.
type Request struct {
	Tool string
	// Args is messages.RawJSON, the tool's own argument type, or anything else that encodes as its JSON.
	Args any
	// Key is the idempotency key of the call's _meta, or empty.
	Key string
	// Dir is where the caller's host says that it is, or empty.
	Dir string
	// Progress may be nil.
	Progress func(text string)
}

// NewRegistry gives a session the named toolsets, or all for nil, and the extra tools.
func NewRegistry(s *session.Session, toolsets []string, extra []*Tool) (*Registry, error) {
	r := &Registry{session: s, unread: watchMail(s), noProject: s.Host != "" && s.Project.IsNone()}
	var known []string
	for _, set := range Toolsets {
		known = append(known, set.Name)
		if toolsets == nil || slices.Contains(toolsets, set.Name) {
			r.tools = append(r.tools, set.Tools...)
		}
	}
	for _, name := range toolsets {
		if !slices.Contains(known, name) {
			return nil, messages.Errorf(messages.InvalidInput, "there is no toolset %q; the toolsets are %s", name, strings.Join(known, ", "))
		}
	}
	for _, tool := range extra {
		switch {
		case !toolName.MatchString(tool.Name) || len(tool.Name) > 48:
			return nil, messages.Errorf(messages.InvalidInput, "the tool name %q must be 1 to 48 letters, digits, _ or -", tool.Name)
		case r.find(tool.Name) != nil:
			return nil, messages.Errorf(messages.InvalidInput, "there is already a tool named %q", tool.Name)
		case tool.arguments.Kind() != reflect.Struct:
			return nil, messages.Errorf(messages.InvalidInput, "the arguments of %q must be a struct, not %s", tool.Name, tool.arguments)
		}
		r.tools = append(r.tools, tool)
	}
	r.serveIdleQueues()
	return r, r.startGenerated()
}

// forSession returns the same tools for another session.
func (r *Registry) forSession(s *session.Session) (*Registry, error) {
	other := &Registry{session: s, tools: r.tools, unread: watchMail(s), noProject: r.noProject && s.Project.IsNone()}
	other.serveIdleQueues()
	return other, other.startGenerated()
}

// UsesWorkTree reports whether it matters to a tool in which work tree it is called.
func (r *Registry) UsesWorkTree(name string) bool {
	tool := r.find(name)
	return tool != nil && tool.usesWorkTree()
}

// Session returns the session that the tools act as.
func (r *Registry) Session() *session.Session { return r.session }

// List returns the static tools and then the generated ones.
func (r *Registry) List(ctx context.Context) []*Tool { return slices.Concat(r.tools, r.generated(ctx)) }

// Has reports whether the session has a static tool of this name.
func (r *Registry) Has(name string) bool { return r.find(name) != nil }

func (r *Registry) find(name string) *Tool {
	if i := slices.IndexFunc(r.tools, func(t *Tool) bool { return t.Name == name }); i >= 0 {
		return r.tools[i]
	}
	return nil
}

// Call runs a tool.
func (r *Registry) Call(ctx context.Context, req Request) (result Result) {
	defer func() {
		// A call that was cancelled gets no reply, and must not use up the news.
		if result.Notes.UnreadMail = r.unread(); ctx.Err() == nil {
			result.Notes.LostLocks = r.session.TakeLostLocks()
		}
		if r.noProject {
			result.Notes.NoProject = "this server runs in " + r.session.Project.Root + ", which is no project: it has no gates, and its memories are shared with every " +
				"workspace that starts it there. Have the host start `crewlatch serve --dir PROJECT`"
		}
	}()
	tool := r.find(req.Tool)
	if tool == nil {
		var err error
		if tool, err = r.findGenerated(ctx, req.Tool); err != nil {
			return Failure(err)
		}
	}
	if tool == nil {
		return Failure(r.unknown(req.Tool))
	}
	call := &Call{Session: r.session, Tool: tool, Args: req.Args, Key: req.Key, Progress: req.Progress, dir: req.Dir}
	if call.Progress == nil {
		call.Progress = func(string) {}
	}
	defer recoverInto(&result, call)
	return path(ctx, call)
}

func (r *Registry) unknown(name string) error {
	if r.session.Restricted {
		return messages.Errorf(messages.InvalidInput, "there is no tool %q; this session has only the tools that it lists", messages.Clip(name, 80))
	}
	for _, set := range Toolsets {
		if slices.ContainsFunc(set.Tools, func(t *Tool) bool { return t.Name == name }) {
			return messages.Errorf(messages.NotFound, "%s is in the %s toolset, which this session was started without", name, set.Name)
		}
	}
	names := make([]string, len(r.tools))
	for i, tool := range r.tools {
		names[i] = tool.Name
	}
	return messages.Errorf(messages.NotFound, "there is no tool %q; the nearest are %s", messages.Clip(name, 80), strings.Join(nearest.Names(name, names, 3), ", "))
}
