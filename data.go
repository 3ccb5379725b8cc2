package crewlatch

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/tabular"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// Remember stores a memory. It is on disk and can be found when the call returns.
func (s *Session) Remember(ctx context.Context, req messages.Remember) (messages.Remembered, error) {
	return call[messages.Remembered](ctx, s, "remember", req)
}

// Recall searches the project's memories and the global ones. Without a query it lists the newest, and with an id it gives that memory's history.
func (s *Session) Recall(ctx context.Context, req messages.Recall) (messages.Recalled, error) {
	return call[messages.Recalled](ctx, s, "recall", req)
}

// Forget deletes a memory.
func (s *Session) Forget(ctx context.Context, req messages.Forget) (messages.Forgotten, error) {
	return call[messages.Forgotten](ctx, s, "forget", req)
}

// CacheSet stores a value for all agents of the tenant.
func (s *Session) CacheSet(ctx context.Context, req messages.CacheSet) (messages.CacheStored, error) {
	return call[messages.CacheStored](ctx, s, "cache_set", req)
}

// CacheGet reads a value. One that is absent or has expired is a miss, not a failure.
func (s *Session) CacheGet(ctx context.Context, req messages.CacheGet) (messages.CacheEntry, error) {
	return call[messages.CacheEntry](ctx, s, "cache_get", req)
}

// Compress shortens JSON or a log, and keeps the original if anything is lost.
func (s *Session) Compress(ctx context.Context, req messages.Compress) (messages.Compressed, error) {
	return call[messages.Compressed](ctx, s, "compress", req)
}

// RetrieveOriginal returns the exact content that a lossy Compress was given.
func (s *Session) RetrieveOriginal(ctx context.Context, req messages.RetrieveOriginal) (messages.Original, error) {
	return call[messages.Original](ctx, s, "retrieve", req)
}

// CacheStats returns the tenant's counts.
func (s *Session) CacheStats(ctx context.Context) (messages.CacheCounts, error) {
	return call[messages.CacheCounts](ctx, s, "cache_stats", messages.CacheStats{})
}

// FileRead reads lines of a text file in the session's work tree.
func (s *Session) FileRead(ctx context.Context, req messages.FileRead) (messages.FilePage, error) {
	return call[messages.FilePage](ctx, s, "file_read", req)
}

// FileSearch finds the lines of the work tree that match a regular expression.
func (s *Session) FileSearch(ctx context.Context, req messages.FileSearch) (messages.FileMatches, error) {
	return call[messages.FileMatches](ctx, s, "file_search", req)
}

// EntityDeclare makes an entity, or changes it and keeps its records. Every session of the tenant gets its tools.
func (s *Session) EntityDeclare(ctx context.Context, req messages.EntityDeclare) (messages.EntityInfo, error) {
	return call[messages.EntityInfo](ctx, s, "entity_declare", req)
}

// EntityPut stores and deletes records, all or none. [messages.NewRecords] makes records from structs.
func (s *Session) EntityPut(ctx context.Context, req messages.EntityPut) (messages.EntityChanged, error) {
	return call[messages.EntityChanged](ctx, s, "entity_put", req)
}

// EntityQuery filters, searches or pages through the records of req.Entity.
func (s *Session) EntityQuery(ctx context.Context, req messages.EntityQuery) (messages.Retrieved, error) {
	if req.Entity == "" {
		return messages.Retrieved{}, messages.Errorf(messages.InvalidInput, "entity is required; Entities lists them")
	}
	return call[messages.Retrieved](ctx, s, "entity_query", req)
}

// Entities lists the entities.
func (s *Session) Entities(ctx context.Context) (messages.EntityList, error) {
	return call[messages.EntityList](ctx, s, "entity_query", messages.EntityQuery{})
}

// EntityDrop deletes an entity with its records, and returns what it was.
func (s *Session) EntityDrop(ctx context.Context, name string) (messages.EntityInfo, error) {
	return actors.AskHub(ctx, s.inner, messages.EntityDrop{Name: name})
}

// EntityImport puts the records of a CSV, TSV, JSON or JSON Lines file into an
// entity, all or none, and infers its declaration if it has none. It reports to [WithProgress].
func (s *Session) EntityImport(ctx context.Context, name string, file io.Reader, opts messages.ImportOptions) (done messages.Imported, err error) {
	progress := func(format string, args ...any) {
		if report, _ := ctx.Value(progressKey{}).(func(string)); report != nil {
			report(fmt.Sprintf(format, args...))
		}
	}
	table, err := tabular.Read(file, opts)
	if err != nil {
		return done, err
	}
	defer table.Close()
	progress("checking %d records", table.Len())
	list, err := actors.AskHub(ctx, s.inner, messages.ListEntities{})
	if err != nil {
		return done, err
	}
	req := messages.ImportRecords{Entity: name, Upload: rand.Text()}
	var fields []messages.EntityField
	if at := slices.IndexFunc(list.Entities, func(e messages.EntityInfo) bool { return e.Name == name }); at >= 0 {
		fields = list.Entities[at].Fields
	} else {
		if fields, err = table.Infer(name); err != nil {
			return done, err
		}
		req.Fields = fields
	}
	parts, err := table.Parts(fields)
	if err != nil {
		return done, err
	}
	total, notes := table.Len(), table.Notes
	for part := range parts.Len() {
		progress("sending part %d of %d", part+1, parts.Len())
		if _, err := actors.AskHub(ctx, s.inner, messages.UploadRecords{Upload: req.Upload, Part: part, Records: parts.Part(part)}); err != nil {
			return done, err
		}
	}
	defer session.On(s.inner, func(p messages.ImportProgress) {
		if p.Upload == req.Upload {
			progress("stored %d of %d records", p.Records, total)
		}
	})()
	req.Parts = parts.Len()
	changed, err := actors.AskHub(ctx, s.inner, req)
	if err != nil {
		return done, err
	}
	return messages.Imported{EntityChanged: changed, Inferred: req.Fields, Notes: notes}, nil
}

// EntityExport writes an entity's records in the order of their ids, and returns how many.
// It reads them in pages, so it may show part of a change that is made meanwhile.
func (s *Session) EntityExport(ctx context.Context, name string, out io.Writer, format messages.ExportFormat) (records int, err error) {
	page, err := actors.AskHub(ctx, s.inner, messages.ExportRecords{Entity: name})
	if err != nil {
		return 0, err
	}
	fields := page.Fields
	w, err := tabular.NewWriter(out, format, fields)
	if err != nil {
		return 0, err
	}
	for {
		for _, record := range page.Records {
			if err := w.Write(record); err != nil {
				return records, err
			}
			records++
		}
		if page.Next == "" {
			return records, w.Close()
		}
		if page, err = actors.AskHub(ctx, s.inner, messages.ExportRecords{Entity: name, After: page.Next}); err != nil {
			return records, err
		}
		if !slices.Equal(fields, page.Fields) {
			return records, messages.Errorf(messages.Unavailable, "%s was declared again during the export; export it again", name)
		}
	}
}
