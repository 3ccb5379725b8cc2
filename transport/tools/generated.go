package tools

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/toolcache"
	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/retriever"
	"github.com/crewlatch/crewlatch/transport/session"
)

// toolSource is where a session's generated tools come from.
type toolSource struct {
	session *session.Session
	// outside is nil where the hub is the source.
	outside *retriever.Client
	cache   toolcache.Cache
	// registry has the names that no generated tool may take.
	registry atomic.Pointer[Registry]
	// listeners has a *func() for each OnListChanged.
	listeners sync.Map
}

func sourceOf(s *session.Session) (*toolSource, error) { return session.Part(s, newToolSource) }

func newToolSource(s *session.Session) (t *toolSource, err error) {
	t = &toolSource{session: s}
	opts := toolcache.Options{
		Fetch: t.fetchFromHub,
		Taken: func(name string) bool { b := t.registry.Load(); return b != nil && b.Has(name) },
		Changed: func() {
			for fn := range t.listeners.Range {
				(*fn.(*func()))()
			}
		},
	}
	if s.Generated.URL != "" {
		client := retriever.ClientOptions{GeneratedOptions: s.Generated, Home: s.Home, Log: s.Log}
		if t.outside, err = retriever.NewClient(client); err != nil {
			return nil, err
		}
		opts.Fetch = t.outside.Specs
		s.OnClose(t.outside.Close)
	}
	if t.cache, err = toolcache.Start(s.Supervisor(), opts); err != nil {
		return nil, err
	}
	if t.outside == nil {
		session.On(s, func(messages.Welcome) { t.cache.Reconnected() })
		session.On(s, func(messages.ToolSpecsChanged) { t.cache.SourceChanged() })
	}
	return t, nil
}

func (t *toolSource) fetchFromHub(ctx context.Context) ([]messages.ToolSpec, error) {
	bounded, cancel := context.WithTimeout(ctx, messages.ListingTimeout)
	defer cancel()
	// A host waits for its first listing, which need not wait until the hub has stored the session's arrival.
	if !t.session.Joined() && !t.session.Remote() {
		if reply, err := t.session.AskOnce(bounded, messages.ListToolSpecs{}); err == nil {
			specs, err := messages.As[messages.ToolSpecs](reply)
			return specs.Data, err
		}
	}
	specs, err := actors.AskHub(bounded, t.session, messages.ListToolSpecs{})
	if messages.CodeOf(err) == messages.Cancelled && ctx.Err() == nil {
		err = messages.Errorf(messages.HubUnreachable, "the hub has not answered in %s; see `crewlatch status`", messages.ListingTimeout)
	}
	return specs.Data, err
}

// checkWitness returns a divergence that a fetch in the background has met.
func (t *toolSource) checkWitness(ctx context.Context) error {
	if t.outside == nil && !t.session.Remote() {
		return nil
	}
	return t.cache.CheckWitness(ctx)
}

// askWitnessed checks again after a team hub's answer. A fetch, such as the one that follows each reconnection,
// may have met a divergence meanwhile, and so have sent this request off with the hub's new head.
func askWitnessed[R any](ctx context.Context, t *toolSource, request messages.Request[R]) (none R, err error) {
	reply, err := actors.AskHub(ctx, t.session, request)
	if err == nil && t.session.Remote() {
		if err := t.cache.AwaitWitness(ctx); err != nil {
			return none, err
		}
	}
	return reply, err
}

func (t *toolSource) retrieve(ctx context.Context, req messages.Retrieve) (messages.Retrieved, error) {
	if err := t.checkWitness(ctx); err != nil {
		return messages.Retrieved{}, err
	}
	if t.outside == nil {
		return askWitnessed(ctx, t, req)
	}
	return t.outside.Retrieve(ctx, req)
}

func (t *toolSource) entities(ctx context.Context) (messages.EntityList, error) {
	if err := t.checkWitness(ctx); err != nil {
		return messages.EntityList{}, err
	}
	if t.outside == nil {
		return askWitnessed(ctx, t, messages.ListEntities{})
	}
	specs, err := t.cache.Fetch(ctx)
	return entitiesOf(specs), err
}

func (t *toolSource) tool(spec messages.ToolSpec) *Tool {
	info := Info{Name: spec.Name, Description: spec.Description, ReadOnly: true, OpenWorld: t.outside != nil}
	tool := New(info, func(ctx context.Context, _ *Call, args messages.RawJSON) (messages.Retrieved, error) {
		req, err := retrieval(spec.Metadata, args)
		if err != nil {
			return messages.Retrieved{}, err
		}
		return t.retrieve(ctx, req)
	})
	tool.schema, tool.effect, tool.unmasked = spec.InputSchema, noEffect, true
	if t.outside == nil {
		tool.sourceFree = always
	}
	return tool
}

// retrieval reads the arguments of a generated tool. Its metadata says what they mean, and its name plays no part.
func retrieval(meta messages.ToolMetadata, raw messages.RawJSON) (messages.Retrieve, error) {
	req := messages.Retrieve{Entity: meta.Entity, Op: meta.Operation}
	var args map[string]messages.RawJSON
	if !isAbsent(raw) && json.Unmarshal(raw, &args) != nil {
		return req, wrongType("", "an object", raw)
	}
	maps.DeleteFunc(args, func(_ string, value messages.RawJSON) bool { return isAbsent(value) })
	main := messages.EntityField{Name: "query", Type: messages.FieldString}
	if meta.Operation == messages.RetrieveFilter {
		main = messages.EntityField{Name: *meta.Field, Type: meta.FieldType}
		if args[main.Name] == nil && args["value"] != nil {
			args[main.Name] = args["value"]
		}
		if main.Name != "value" {
			delete(args, "value")
		}
	}
	value := args[main.Name]
	delete(args, main.Name)
	for _, name := range slices.Sorted(maps.Keys(args)) {
		target := map[string]**int{"limit": &req.Limit, "offset": &req.Offset}[name]
		if target == nil {
			return req, unknownArgument(memberPath("", name), []field{{name: main.Name}, {name: "limit"}, {name: "offset"}})
		}
		if err := decodeValue(args[name], reflect.ValueOf(target).Elem(), name); err != nil {
			return req, err
		}
	}
	if value == nil {
		return req, messages.Errorf(messages.InvalidInput, "%s is required", main.Name)
	}
	if entity.Known(main.Type) {
		var err error
		if value, err = entity.Convert(main, value); err != nil {
			return req, err
		}
	}
	if meta.Operation == messages.RetrieveFilter {
		req.Field, req.Value = main.Name, value
		return req, nil
	}
	req.Query, _ = entity.Text(value)
	return req, messages.CheckText("query", req.Query, messages.MaxQueryLength)
}

// startGenerated gives a registry with the entities toolset its generated tools.
func (r *Registry) startGenerated() (err error) {
	switch wanted := r.Has(entityQueryName) && !r.session.Restricted; {
	case wanted:
		if r.source, err = sourceOf(r.session); err == nil {
			r.source.registry.Store(r)
		}
	case r.session.Generated.URL != "":
		err = messages.Errorf(messages.InvalidInput, "a tools URL needs the entities toolset")
	}
	return err
}

// generated returns the generated tools. It never fails.
func (r *Registry) generated(ctx context.Context) (tools []*Tool) {
	if r.source != nil {
		for _, spec := range r.source.cache.List(ctx) {
			tools = append(tools, r.source.tool(spec))
		}
	}
	return tools
}

// findGenerated returns a generated tool, or nil for a name that cannot be one.
func (r *Registry) findGenerated(ctx context.Context, name string) (*Tool, error) {
	if r.source == nil || !strings.HasPrefix(name, messages.GeneratedPrefix) {
		return nil, nil
	}
	spec, err := r.source.cache.Find(ctx, name)
	if err != nil {
		return nil, err
	}
	return r.source.tool(spec), nil
}

// OnListChanged calls fn, which must not block, whenever List has changed, until cancel is called.
func (r *Registry) OnListChanged(fn func()) (cancel func()) {
	if r.source == nil {
		return func() {}
	}
	r.source.listeners.Store(&fn, nil)
	return func() { r.source.listeners.Delete(&fn) }
}
