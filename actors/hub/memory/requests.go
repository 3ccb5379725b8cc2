package memory

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	// maxExcerpt is in bytes.
	maxExcerpt = 300
	// One commit replaces at most maxReplaced memories, and keeps copies in the history until they hold maxCopyBytes.
	maxReplaced  = 1000
	maxCopyBytes = 128 << 10

	// A similar memory shares similarShare of the shorter one's words. maxSimilar are shown, of twice as many that are read.
	similarShare = 0.5
	maxSimilar   = 3
	// maxComparedWords bounds the words of a new memory by which similar ones are sought.
	maxComparedWords = 64
)

// requests serves the link's memory requests beside the actor's mailbox.
type requests struct{ store *persistence.Store }

func analyse(record messages.MemoryRecord) analysed {
	return analysed{record, fulltext.Terms(record.Content)}
}

func (r requests) remember(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.Remember) (messages.Remembered, error) {
	record := messages.MemoryRecord{
		Content: req.Content, Author: from.Agent, Tags: slices.Clone(req.Tags), Pinned: req.Pinned,
		Supersedes: slices.Compact(slices.Sorted(slices.Values(req.Supersedes))),
	}
	if req.Scope != messages.ScopeGlobal {
		record.Project = from.Project
	}
	if len(req.FileSums) != len(req.Files) {
		return messages.Remembered{}, messages.Errorf(messages.InvalidInput, "files needs a session that can read the work tree")
	}
	if len(req.Files) > 0 {
		record.Files, record.FileSums, record.FilesIn = slices.Clone(req.Files), slices.Clone(req.FileSums), from.Project
	}
	added := add{analysed: analyse(record)}
	var err error
	if added.replaced, err = r.superseded(ctx, ref, from, record); err == nil {
		added.similar, err = r.similar(ctx, ref, from, added)
	}
	if err != nil {
		return messages.Remembered{}, err
	}
	return actors.Ask(ctx, ref, from, added)
}

// find reads a memory that the caller can see, from the history too.
func find(snap persistence.Snapshot, from actors.Origin, id uint64) (messages.MemoryRecord, error) {
	record, found, err := persistence.Memories.In(from.Tenant).Num(id).Get(snap)
	if err == nil && !found {
		record, found, err = persistence.SupersededMemories.In(from.Tenant).Num(id).Get(snap)
	}
	if err == nil && (!found || record.Project != "" && record.Project != from.Project) {
		err = messages.Errorf(messages.NotFound, "there is no memory %d in this project; recall shows the ids", id)
	}
	return record, err
}

func (r requests) find(from actors.Origin, id uint64) (record messages.MemoryRecord, err error) {
	err = r.store.View(func(snap persistence.Snapshot) (err error) {
		record, err = find(snap, from, id)
		return err
	})
	return record, err
}

// superseded returns the memories that a new one names, and their copies, which recall would else show in their place.
func (r requests) superseded(ctx context.Context, ref *actors.Ref, from actors.Origin, by messages.MemoryRecord) (all []replaced, err error) {
	for _, id := range by.Supersedes {
		old, err := r.find(from, id)
		switch {
		case err != nil:
			return nil, err
		case old.SupersededBy != 0:
			return nil, messages.Errorf(messages.StateConflict, "memory %d is already superseded by %d, so nothing was stored; read that one and decide again", id, old.SupersededBy)
		case old.Project == "" && by.Project != "":
			return nil, messages.Errorf(messages.InvalidInput, `memory %d is global, and other projects would lose it; supersede it with scope "global"`, id)
		}
		all = append(all, replaced{analyse(old), true, true})
	}
	room := maxCopyBytes
	for _, old := range all {
		err = r.visit(ctx, ref, from, func(c *catalog) []fulltext.Hit { return c.copies(old.record.Content, filter{project: from.Project}) },
			func(twin messages.MemoryRecord, _ float64) bool {
				known := slices.ContainsFunc(all, func(r replaced) bool { return r.record.ID == twin.ID })
				if !known && (twin.Project != "" || by.Project == "") && trimmed(twin.Content) == trimmed(old.record.Content) {
					room -= len(messages.MustJSON(twin))
					all = append(all, replaced{analysed: analysed{twin, old.terms}, kept: room > 0})
				}
				return len(all) < maxReplaced
			})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (r requests) similar(ctx context.Context, ref *actors.Ref, from actors.Origin, added add) (found []messages.SimilarMemory, err error) {
	words := slices.Compact(slices.Clone(added.terms))
	stays := func(doc uint32) bool {
		return !slices.ContainsFunc(added.replaced, func(old replaced) bool { return old.record.ID == uint64(doc) })
	}
	err = r.visit(ctx, ref, from, func(c *catalog) []fulltext.Hit { return c.like(words, from.Project, stays) },
		func(other messages.MemoryRecord, _ float64) bool {
			if shareMost(words, slices.Compact(fulltext.Terms(other.Content))) {
				found = append(found, messages.SimilarMemory{ID: other.ID, Content: messages.Clip(other.Content, maxExcerpt)})
			}
			return len(found) < maxSimilar
		})
	return found, err
}

// shareMost compares two sorted sets. One shared word is enough only if it is all of both.
func shareMost(a, b []string) bool {
	shared := 0
	for _, word := range a {
		if _, found := slices.BinarySearch(b, word); found {
			shared++
		}
	}
	return shared >= min(2, max(len(a), len(b))) && float64(shared) >= similarShare*float64(min(len(a), len(b)))
}

// rememberPass drops the gate's oldest passes. It says "passed" in a second clause too, which no word of a gate's name can negate.
func (r requests) rememberPass(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.RememberPass) (messages.Remembered, error) {
	run := req.Run
	record := messages.MemoryRecord{
		Author: messages.GateAuthor, Project: run.Project, Tags: []string{messages.GateTagPrefix + run.Gate.Name},
		Content: fmt.Sprintf("The gate %s passed. The gate passed in %s. Agent: %s. Tree: %s. Directory: %s",
			run.Gate.Name, run.ID, run.Agent, run.Gate.Last.Tree, run.Gate.Root),
	}
	if pass := run.Gate.Last.Pass; pass != nil && len(pass.Uncommitted) > 0 {
		record.Content += "\nProtected files that differed from HEAD: " + messages.Clip(strings.Join(pass.Uncommitted, ", "), maxExcerpt)
	}
	told := persistence.UnannouncedPasses.In(from.Tenant).Str(run.ID).Delete()
	added := add{analysed: analyse(record), also: []persistence.Op{told}}
	err := r.visit(ctx, ref, from, func(c *catalog) []fulltext.Hit { return c.oldPasses(filter{project: run.Project, tags: record.Tags}) },
		func(old messages.MemoryRecord, _ float64) bool {
			added.replaced = append(added.replaced, replaced{analysed: analyse(old)})
			return true
		})
	if err != nil {
		return messages.Remembered{}, err
	}
	return actors.Ask(ctx, ref, from, added)
}

func (r requests) forget(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.Forget) (messages.Forgotten, error) {
	record, err := r.find(from, req.ID)
	if err != nil {
		return messages.Forgotten{}, err
	}
	return actors.Ask(ctx, ref, from, remove{analysed: analyse(record)})
}

// checkGate lets the actor propose memories that hold the query's words, and reads them here.
func (r requests) checkGate(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.CheckGate) (messages.GateVerdict, error) {
	phrase := fulltext.NewPhrase(req.Query)
	q := &question{CheckGate: req, query: fulltext.Query(req.Query), groups: phrase.Groups(), filter: filter{project: from.Project}}
	if len(q.groups) == 0 {
		return messages.GateVerdict{}, fulltext.ErrNoWords
	}
	q.filter.since, _ = req.Since.Time(time.Now())
	if req.Tag != "" {
		q.filter.tags = []string{req.Tag}
	}
	found, err := actors.Ask(ctx, ref, from, findCandidates{asked: q})
	if err != nil {
		return messages.GateVerdict{}, err
	}
	verdict := messages.GateVerdict{Checked: found.checked}
	err = r.read(ref, from.Tenant, found.hits, func(record messages.MemoryRecord, score float64) bool {
		judge(&verdict, req, phrase, from.Agent, record, rounded(score))
		return verdict.Evidence == nil && ctx.Err() == nil
	})
	if verdict.Evidence != nil {
		ref.Tell(passed{from.Tenant, watchKey{from.Session, req.Watch}})
	}
	return verdict, err
}

// judge enters one candidate in the verdict. Of the near misses, one that states the query says the most.
func judge(v *messages.GateVerdict, gate messages.CheckGate, phrase fulltext.Phrase, waiter string, m messages.MemoryRecord, score float64) {
	excerpt, stated := phrase.StatedIn(m.Content)
	switch {
	case !stated:
		if v.NearMiss == "" {
			v.NearMiss = fmt.Sprintf("memory %d has the words, but not as one affirmed clause", m.ID)
		}
	case m.Author == waiter && !gate.AllowSelf:
		v.NearMiss = fmt.Sprintf("memory %d states it, but is your own; that counts only with gate_allow_self", m.ID)
	case score < gate.MinScore:
		v.NearMiss = fmt.Sprintf("memory %d states it, but scores %v, below gate_min_score", m.ID, score)
	default:
		v.NearMiss = ""
		v.Evidence = &messages.Evidence{MemoryID: m.ID, Author: m.Author, CreatedAt: m.CreatedAt, Excerpt: messages.Clip(excerpt, maxExcerpt)}
	}
}

// visit has the actor pick memories, and reads them.
func (r requests) visit(ctx context.Context, ref *actors.Ref, from actors.Origin, pick func(*catalog) []fulltext.Hit, visit func(messages.MemoryRecord, float64) bool) error {
	hits, err := actors.Ask(ctx, ref, actors.Origin{Caller: from.Caller}, look{at: pick})
	if err != nil {
		return err
	}
	return r.read(ref, from.Tenant, hits, visit)
}

// read visits the hits' records until visit returns false. It skips any that was forgotten meanwhile.
func (r requests) read(ref *actors.Ref, tenant string, hits []fulltext.Hit, visit func(messages.MemoryRecord, float64) bool) error {
	if len(hits) == 0 {
		return nil
	}
	return r.store.View(func(snap persistence.Snapshot) error {
		for _, hit := range hits {
			record, found, err := persistence.Memories.In(tenant).Num(uint64(hit.Doc)).Get(snap)
			if persistence.AsUnreadable(err) != nil {
				continue // A segment has proposed what a scan would leave out.
			}
			if err != nil || found && !visit(record, hit.Score) {
				return err
			}
			if !found {
				ref.Tell(missing{tenant, uint64(hit.Doc)})
			}
		}
		return nil
	})
}

func rounded(score float64) float64 { return math.Round(score*1000) / 1000 }
