package entities

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	// exportPageBytes is the size past which a page of an export ends.
	exportPageBytes = 1 << 20
	// searchAttempts bounds how often a search is repeated because the entity changed under it.
	searchAttempts = 3
)

// requests serves what can be read from a snapshot.
type requests struct{ store *persistence.Store }

// refusal is a failure with its status and code in the retriever API.
func refusal(status int, reason, format string, args ...any) error {
	code := messages.InvalidInput
	if status == http.StatusNotFound {
		code = messages.NotFound
	}
	return messages.Errorf(code, format, args...).With(messages.RetrieveFailure{Status: status, Reason: reason})
}

func invalidParams(err error) error {
	return refusal(http.StatusBadRequest, "invalid_params", "%s", messages.AsError(err).Message)
}

func listed(names []string) string { return cmp.Or(strings.Join(names, ", "), "none") }

func declared(snap persistence.Snapshot, tenant string, visit func(shape)) error {
	return persistence.Entities.In(tenant).Scan(snap, persistence.Range[messages.EntityRecord]{}, func(record messages.EntityRecord) bool {
		if s := shapeOf(tenant, record); s.exists() {
			visit(s)
		}
		return true
	})
}

func unknownEntity(snap persistence.Snapshot, tenant, name string) error {
	var names []string
	if err := declared(snap, tenant, func(s shape) { names = append(names, s.Name) }); err != nil {
		return err
	}
	return refusal(http.StatusNotFound, "unknown_entity", "there is no entity %q; the declared ones are: %s", messages.Clip(name, 80), listed(names))
}

// view runs read on one version of an entity.
func (r requests) view(tenant, name string, read func(persistence.Snapshot, shape) error) error {
	return r.store.View(func(snap persistence.Snapshot) error {
		record, _, err := persistence.Entities.In(tenant).Str(messages.Clip(name, 2*messages.MaxFieldName)).Get(snap)
		if err != nil {
			return err
		}
		if s := shapeOf(tenant, record); s.exists() {
			return read(snap, s)
		}
		return unknownEntity(snap, tenant, name)
	})
}

func (r requests) specs(_ context.Context, _ *actors.Ref, from actors.Origin, _ messages.ListToolSpecs) (messages.ToolSpecs, error) {
	specs := []messages.ToolSpec{}
	err := r.store.View(func(snap persistence.Snapshot) error {
		return declared(snap, from.Tenant, func(s shape) { specs = append(specs, entity.Specs(s.Name, s.Fields)...) })
	})
	return messages.ToolSpecs{Data: specs}, err
}

func (r requests) list(_ context.Context, _ *actors.Ref, from actors.Origin, _ messages.ListEntities) (messages.EntityList, error) {
	all := []messages.EntityInfo{}
	err := r.store.View(func(snap persistence.Snapshot) error {
		return declared(snap, from.Tenant, func(s shape) {
			info := s.info()
			info.Tools = nil // They follow from the fields, and would double the list.
			all = append(all, info)
		})
	})
	return messages.EntityList{Entities: all}, err
}

func (r requests) export(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.ExportRecords) (page messages.RecordPage, err error) {
	err = r.view(from.Tenant, req.Entity, func(snap persistence.Snapshot, s shape) error {
		page.Fields = s.Fields
		columns, size := entity.Columns(s.Fields), 0
		return s.eachRow(snap, req.After, func(r row) (bool, error) {
			if r.id == req.After {
				return true, nil
			}
			object := r.object(columns)
			page.Records = append(page.Records, object)
			if size += len(object); size > exportPageBytes {
				page.Next = r.id
			}
			return page.Next == "", nil
		})
	})
	return page, err
}

func (r requests) retrieve(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.Retrieve) (messages.Retrieved, error) {
	limit, offset := *cmp.Or(req.Limit, new(0)), *cmp.Or(req.Offset, new(0))
	if err := cmp.Or(messages.CheckNotNegative("limit", limit), messages.CheckNotNegative("offset", offset)); err != nil {
		return messages.Retrieved{}, invalidParams(err)
	}
	p := &page{Results: []messages.RawJSON{}, Meta: messages.RetrievedMeta{
		Limit: messages.Limit(limit, messages.DefaultRetrieveLimit, messages.MaxRetrieveLimit), Offset: offset,
	}}
	var err error
	switch req.Op {
	case messages.RetrieveFilter:
		err = r.view(from.Tenant, req.Entity, func(snap persistence.Snapshot, s shape) error { return p.filter(snap, s, req) })
	case messages.RetrieveAll:
		err = r.view(from.Tenant, req.Entity, p.all)
	case messages.RetrieveSearch:
		err = r.search(ctx, ref, from, req, p)
	default:
		err = refusal(http.StatusUnprocessableEntity, "invalid_operation", "op must be filter or search, not %q", messages.Clip(string(req.Op), 80))
	}
	return messages.Retrieved(*p), err
}

// page is an answer that is being filled.
type page messages.Retrieved

// count notes one more match, and reports whether it belongs on the page.
func (p *page) count() bool {
	p.Meta.TotalCount++
	return p.Meta.TotalCount > p.Meta.Offset && p.Meta.TotalCount-p.Meta.Offset <= p.Meta.Limit
}

func (p *page) fill(snap persistence.Snapshot, s shape, ids []string) error {
	columns := entity.Columns(s.Fields)
	for _, id := range ids {
		r, err := s.row(snap, id)
		if err != nil {
			return err
		}
		if r.id != "" {
			p.Results = append(p.Results, r.object(columns))
		}
	}
	return nil
}

func (p *page) filter(snap persistence.Snapshot, s shape, req messages.Retrieve) error {
	f, _ := entity.Field(s.Fields, req.Field)
	switch {
	case req.Field == "":
		return refusal(http.StatusBadRequest, "invalid_params", "field is required; the filterable fields of %s are: %s", s.Name, listed(entity.Filterable(s.Fields)))
	case !f.Filterable:
		return refusal(http.StatusUnprocessableEntity, "field_not_allowlisted", "%s cannot be filtered by %q; its filterable fields are: %s",
			s.Name, messages.Clip(req.Field, 80), listed(entity.Filterable(s.Fields)))
	case entity.Absent(req.Value):
		return refusal(http.StatusBadRequest, "invalid_params", "a value for %s is required", f.Name)
	}
	value, err := entity.Convert(f, req.Value)
	if err != nil {
		return invalidParams(err)
	}
	var ids []string
	err = s.matches(f.Name, value).Scan(snap, persistence.Range[[]byte]{}, func(cell []byte) bool {
		if id := persistence.CellValue(cell, s.Version); len(id) > 0 && p.count() {
			ids = append(ids, string(id))
		}
		return true
	})
	if err != nil {
		return err
	}
	return p.fill(snap, s, ids)
}

func (p *page) all(snap persistence.Snapshot, s shape) error {
	columns := entity.Columns(s.Fields)
	err := s.eachRow(snap, "", func(r row) (bool, error) {
		if p.count() {
			p.Results = append(p.Results, r.object(columns))
		}
		return len(p.Results) < p.Meta.Limit, nil
	})
	p.Meta.TotalCount = s.Records
	return err
}

// search takes its snapshot before it asks the index, and tries again if the two are of different versions.
func (r requests) search(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.Retrieve, p *page) error {
	for attempt, done := 1, false; !done; attempt++ {
		err := r.view(from.Tenant, req.Entity, func(snap persistence.Snapshot, s shape) error {
			if entity.Searchable(s.Fields) == nil {
				return refusal(http.StatusUnprocessableEntity, "search_not_indexed", "%s has no searchable field", s.Name)
			}
			if err := messages.CheckText("query", req.Query, messages.MaxQueryLength); err != nil {
				return invalidParams(err)
			}
			query := fulltext.Query(req.Query)
			if len(query) == 0 {
				return refusal(http.StatusBadRequest, "invalid_params", "query has only stop words and punctuation, which are not indexed")
			}
			hits, err := actors.Ask(ctx, ref, from, search{entity: s.Name, query: query, limit: p.Meta.Limit, offset: p.Meta.Offset})
			if done = hits.version == s.Version || attempt == searchAttempts; err != nil || !done {
				return err
			}
			p.Meta.TotalCount = hits.total
			return p.fill(snap, s, hits.ids)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
