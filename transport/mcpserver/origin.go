package mcpserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

const (
	// rootsWait is how long a client has to list its roots. After that they count as none until it announces a change.
	rootsWait = 2 * time.Second
	// rootsRequest names the question for the roots in a call that a client has to repeat with the answer.
	rootsRequest = "roots"
)

// origins works out who makes each call of one connection, and where. In order of precedence the evidence is what a hook
// has added to the arguments, the call's _meta, and the client's roots.
type origins struct {
	registry *tools.Registry
	callers  *tools.Callers
	// listed has the roots as the client last listed them, or nil.
	listed atomic.Pointer[[]string]
}

// codexMeta is what Codex puts in each call's _meta. A subagent is a thread of its own in its parent's session.
type codexMeta struct {
	Thread  string `json:"threadId"`
	Session string `json:"sessionId"`
	Turn    struct {
		Thread     string              `json:"thread_id"`
		Session    string              `json:"session_id"`
		Workspaces map[string]struct{} `json:"workspaces"`
	} `json:"x-codex-turn-metadata"`
}

// of returns a call's origin, and its arguments without what a hook has added. known is false if the
// client must first be asked for its roots, in the way of the protocol's stateless revisions.
func (o *origins) of(ctx context.Context, req *mcp.CallToolRequest, tool string) (from messages.CallOrigin, args json.RawMessage, known bool, err error) {
	args = req.Params.Arguments
	if req.Params.Meta["threadId"] != nil || req.Params.Meta["x-codex-turn-metadata"] != nil {
		from = o.ofCodex(req.Params.Meta)
	}
	var members map[string]json.RawMessage
	if bytes.Contains(args, []byte(messages.CallerArgument)) && json.Unmarshal(args, &members) == nil && members[messages.CallerArgument] != nil {
		if err := json.Unmarshal(members[messages.CallerArgument], &from); err != nil {
			return from, nil, true, messages.Errorf(messages.InvalidInput, "%s is for crewlatch's hook to fill in; leave it out", messages.CallerArgument)
		}
		delete(members, messages.CallerArgument)
		args = messages.MustJSON(members)
	}
	s := o.registry.Session()
	if s.Hosted() || s.Restricted {
		return messages.CallOrigin{}, args, true, nil
	}
	if known = true; from.Dir == "" && (o.registry.UsesWorkTree(tool) || !o.callers.Placed()) {
		var roots []string
		roots, known = o.roots(ctx, req)
		from.Dir = o.choose(roots)
	}
	return from, args, known, from.Validate()
}

func (o *origins) ofCodex(meta mcp.Meta) (from messages.CallOrigin) {
	var m codexMeta
	_ = json.Unmarshal(messages.MustJSON(meta), &m) // A member of another shape says nothing.
	thread := cmp.Or(m.Thread, m.Turn.Thread)
	if from.Conversation = cmp.Or(m.Session, m.Turn.Session, thread); thread != from.Conversation {
		from.Subagent = thread
	}
	from.Dir = o.choose(slices.Sorted(maps.Keys(m.Turn.Workspaces)))
	return from
}

// choose picks among the folders that a client has open: one in the tree where the server started, else in the project, else the first.
func (o *origins) choose(dirs []string) string {
	if len(dirs) < 2 {
		return cmp.Or(dirs...)
	}
	var inProject string
	own := o.registry.Session().Project
	for _, dir := range dirs {
		found, _ := own.At(dir)
		if found == own && o.callers.Placed() {
			return dir
		}
		if found != nil {
			inProject = cmp.Or(inProject, dir)
		}
	}
	return cmp.Or(inProject, dirs[0])
}

//nolint:staticcheck // roots are deprecated, and still all that some hosts tell
func (o *origins) roots(ctx context.Context, req *mcp.CallToolRequest) (dirs []string, known bool) {
	switch offered := req.ClientCapabilities(); {
	case offered == nil || offered.RootsV2 == nil:
		return nil, true
	case req.ProtocolVersion() < firstStateless:
		return o.listRoots(ctx, req.Session), true
	default:
		answer, _ := req.Params.InputResponses[rootsRequest].(*mcp.ListRootsResult)
		return directories(answer), req.Params.RequestState == rootsRequest
	}
}

//nolint:staticcheck // as above
func (o *origins) listRoots(ctx context.Context, client *mcp.ServerSession) []string {
	last := o.listed.Load()
	if last != nil && *last != nil {
		return *last
	}
	bounded, cancel := context.WithTimeout(ctx, rootsWait)
	defer cancel()
	answer, _ := client.ListRoots(bounded, nil)
	dirs := directories(answer)
	if ctx.Err() == nil {
		o.listed.CompareAndSwap(last, &dirs) // It fails if they have changed meanwhile.
	}
	return dirs
}

// directories is never nil.
//
//nolint:staticcheck // as above
func directories(answer *mcp.ListRootsResult) []string {
	dirs := []string{}
	for _, root := range cmp.Or(answer, &mcp.ListRootsResult{}).Roots {
		if place, err := url.Parse(cmp.Or(root, &mcp.Root{}).URI); err == nil && place.Scheme == "file" {
			dirs = append(dirs, place.Path)
		}
	}
	return dirs
}

// watchRoots has a server that has no project ask for the roots at once, so that its agent is in the right one before any call.
//
//nolint:staticcheck // as above
func (o *origins) watchRoots(options *mcp.ServerOptions) {
	place := func(ctx context.Context, client *mcp.ServerSession) {
		o.listed.Store(new([]string))
		if hello := client.InitializeParams(); !o.callers.Placed() && hello != nil && hello.Capabilities != nil && hello.Capabilities.RootsV2 != nil {
			_, _ = o.callers.For(ctx, messages.CallOrigin{Dir: o.choose(o.listRoots(ctx, client))}) // The first call reports a failure.
		}
	}
	options.InitializedHandler = func(ctx context.Context, req *mcp.InitializedRequest) { place(ctx, req.Session) }
	options.RootsListChangedHandler = func(ctx context.Context, req *mcp.RootsListChangedRequest) { place(ctx, req.Session) }
}

// askForRoots is the result that has a client repeat its call with its roots.
//
//nolint:staticcheck // as above
func askForRoots() *mcp.CallToolResult {
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{rootsRequest: &mcp.ListRootsParams{}}, RequestState: rootsRequest}
}
