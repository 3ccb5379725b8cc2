package tools

import (
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/messages"
)

const entityQueryName = "entity_query"

var entityTools = []*Tool{
	New(Info{
		Name: "entity_declare", Destructive: true, Idempotent: true,
		Description: "Declare or change a shared record type. Every agent gets cr_filter_* and cr_search_* tools for its filterable and searchable fields.",
	}, declareEntity).with(writesHub),
	forward[messages.EntityPut](Info{
		Name: "entity_put", Destructive: true,
		Description: "Store or delete records, all or none. A record replaces the one with its id; a missing id is made.",
	}).with(writesHubAtOnce),
	New(Info{
		Name: entityQueryName, ReadOnly: true,
		Description: "Filter an entity's records by field and value, or search them by query. With no arguments, list the entities.",
	}, queryEntity).with(readsHub),
}

func declareEntity(ctx context.Context, call *Call, req messages.EntityDeclare) (messages.EntityInfo, error) {
	info, err := actors.AskHub(ctx, call.Session, req)
	if source, unstarted := sourceOf(call.Session); err == nil && unstarted == nil && source.outside == nil {
		source.cache.CatchUp(ctx)
	}
	return info, err
}

// queryEntity returns a messages.EntityList or a messages.Retrieved.
func queryEntity(ctx context.Context, call *Call, q messages.EntityQuery) (any, error) {
	source, err := sourceOf(call.Session)
	if err != nil {
		return nil, err
	}
	req := messages.Retrieve{Entity: q.Entity, Op: messages.RetrieveAll, Field: q.Field, Value: q.Value, Query: q.Query, Limit: q.Limit, Offset: q.Offset}
	switch hasValue := !entity.Absent(q.Value); {
	case q.Field != "" && q.Query != "":
		return nil, messages.Errorf(messages.InvalidInput, "give field and value, or query, not both")
	case q.Field != "" && !hasValue:
		return nil, messages.Errorf(messages.InvalidInput, "value is required with field")
	case q.Field != "":
		req.Op = messages.RetrieveFilter
	case hasValue && string(q.Value) != `""`: // Some models fill every argument that they do not use with "".
		return nil, messages.Errorf(messages.InvalidInput, "field is required with value")
	case q.Query != "":
		req.Op, req.Value = messages.RetrieveSearch, nil
	case q.Entity == "":
		return source.entities(ctx)
	}
	if q.Entity == "" {
		return nil, messages.Errorf(messages.InvalidInput, "entity is required; with no arguments this tool lists the entities")
	}
	return source.retrieve(ctx, req)
}

// entitiesOf returns what an outside server's tools tell about its entities.
func entitiesOf(specs []messages.ToolSpec) messages.EntityList {
	all := []messages.EntityInfo{}
	for _, spec := range specs {
		meta := spec.Metadata
		at := slices.IndexFunc(all, func(e messages.EntityInfo) bool { return e.Name == meta.Entity })
		if at < 0 {
			at, all = len(all), append(all, messages.EntityInfo{Name: meta.Entity, Fields: []messages.EntityField{}})
		}
		field := func(name string) *messages.EntityField {
			fields := &all[at].Fields
			if i := slices.IndexFunc(*fields, func(f messages.EntityField) bool { return f.Name == name }); i >= 0 {
				return &(*fields)[i]
			}
			*fields = append(*fields, messages.EntityField{Name: name, Type: messages.FieldString})
			return &(*fields)[len(*fields)-1]
		}
		if meta.Operation == messages.RetrieveFilter {
			f := field(*meta.Field)
			f.Type, f.Filterable = meta.FieldType, true
		}
		for _, name := range meta.SearchableFields {
			field(name).Searchable = true
		}
	}
	return messages.EntityList{Entities: all}
}
