package memory

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	// confidentScore is reached by about a third of a query's weight.
	confidentScore = 0.35

	// A briefing has up to maxPinnedNotes and maxTaskNotes, each cut to maxExcerpt, within these budgets in bytes.
	maxPinnedNotes, pinnedNoteBytes = 10, 1200
	maxTaskNotes, taskNoteBytes     = 3, 600
	// fittingScore is lower than confidentScore, since a task says much that no memory does.
	fittingScore = 0.2
)

func recollection(record messages.MemoryRecord, score float64, project string) messages.Recollection {
	r := messages.Recollection{
		ID: record.ID, Content: record.Content, Score: rounded(score), Author: record.Author, Tags: append([]string{}, record.Tags...),
		CreatedAt: record.CreatedAt, Pinned: record.Pinned, Supersedes: record.Supersedes, SupersededBy: record.SupersededBy, Files: record.Files,
	}
	if record.Project == "" {
		r.Scope = messages.ScopeGlobal
	}
	if record.FilesIn == project {
		r.FileSums = record.FileSums
	}
	return r
}

// recall never cuts a memory. A page ends early once it passes its byte budget,
// which is messages.PageBytes at the default limit and grows with a higher one.
func (r requests) recall(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.Recall) (messages.Recalled, error) {
	limit := messages.Limit(req.Limit, messages.DefaultRecallLimit, messages.MaxRecallLimit)
	budget := messages.PageBytes * max(limit, messages.DefaultRecallLimit) / messages.DefaultRecallLimit
	page := messages.Recalled{Results: []messages.Recollection{}}
	take := func(record messages.MemoryRecord, score float64) bool {
		budget -= len(record.Content)
		if page.HasMore = page.Count == limit || budget < 0 && page.Count > 0; page.HasMore {
			return false
		}
		page.Count++
		page.Results = append(page.Results, recollection(record, score, from.Project))
		return true
	}
	if req.ID != 0 {
		err := r.history(from, req.ID, req.Offset, take)
		return page, err
	}
	since, _ := req.Since.Time(time.Now())
	f, most, query := filter{from.Project, req.Tags, since}, req.Offset+limit+1, fulltext.Words(req.Query)
	hits, err := actors.Ask(ctx, ref, from, look{at: func(c *catalog) []fulltext.Hit {
		if req.Query == "" {
			return passesLast(f, most, c.newest)
		}
		return c.search(query, f, most)
	}})
	if err != nil {
		return messages.Recalled{}, err
	}
	page.NoConfidentMatch = !slices.ContainsFunc(hits, func(hit fulltext.Hit) bool { return req.Query == "" || hit.Score >= confidentScore })
	err = r.read(ref, from.Tenant, hits[min(req.Offset, len(hits)):], take)
	return page, err
}

// history visits, newest first, what replaced a memory in the end and all that this has replaced. What was forgotten ends a line.
func (r requests) history(from actors.Origin, id uint64, skip int, visit func(messages.MemoryRecord, float64) bool) error {
	return r.store.View(func(snap persistence.Snapshot) error {
		latest, err := find(snap, from, id)
		if err != nil {
			return err
		}
		// A copy is in the history, but no other memory names it.
		pending := []uint64{id}
		for latest.SupersededBy != 0 {
			pending = append(pending, latest.SupersededBy)
			if latest, err = find(snap, from, latest.SupersededBy); err != nil {
				break
			}
		}
		for len(pending) > 0 {
			slices.SortFunc(pending, func(a, b uint64) int { return cmp.Compare(b, a) })
			pending = slices.Compact(pending)
			record, err := find(snap, from, pending[0])
			switch pending = pending[1:]; {
			case err == nil:
				if skip--; skip < 0 && !visit(record, 0) {
					return nil
				}
				pending = append(pending, record.Supersedes...)
			case messages.AsError(err).Code != messages.NotFound:
				return err
			}
		}
		return nil
	})
}

func (r requests) recallNotes(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.RecallNotes) (notes messages.Notes, err error) {
	within := func(most, room int, more *bool) func(messages.MemoryRecord, float64) bool {
		return func(record messages.MemoryRecord, score float64) bool {
			if slices.ContainsFunc(notes.Notes, func(n messages.Recollection) bool { return n.ID == record.ID }) {
				return true
			}
			record.Content = messages.Clip(record.Content, maxExcerpt)
			if most, room = most-1, room-len(record.Content); most < 0 || room < 0 {
				*more = true
				return false
			}
			notes.Notes = append(notes.Notes, recollection(record, score, from.Project))
			return true
		}
	}
	err = r.visit(ctx, ref, from, func(c *catalog) []fulltext.Hit { return c.pinned(from.Project, maxPinnedNotes+1) },
		within(maxPinnedNotes, pinnedNoteBytes, &notes.MorePinned))
	query := fulltext.Words(messages.Clip(req.Task, messages.MaxQueryLength))
	if err != nil || len(query) == 0 {
		return notes, err
	}
	err = r.visit(ctx, ref, from, func(c *catalog) []fulltext.Hit {
		return slices.DeleteFunc(c.search(query, filter{project: from.Project}, maxTaskNotes), func(hit fulltext.Hit) bool {
			return hit.Score < fittingScore || c.entry(hit.Doc).labels.Value().Pass
		})
	}, within(maxTaskNotes, taskNoteBytes, new(bool)))
	return notes, err
}
