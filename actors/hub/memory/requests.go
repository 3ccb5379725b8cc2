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
	// confidentScore is reached by about a third of a query's weight.
	confidentScore = 0.35
	// maxExcerpt is in bytes.
	maxExcerpt = 300
)

// requests serves the link's memory requests beside the actor's mailbox.
type requests struct{ store *persistence.Store }

func (requests) remember(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.Remember) (messages.Remembered, error) {
	record := messages.MemoryRecord{Content: req.Content, Author: from.Agent, Tags: slices.Clone(req.Tags)}
	if req.Scope != messages.ScopeGlobal {
		record.Project = from.Project
	}
	return actors.Ask(ctx, ref, from, add{analysed: analysed{record, fulltext.Terms(req.Content)}})
}

// rememberPass says "passed" in a second clause too, which no word of a gate's name can negate.
func (requests) rememberPass(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.RememberPass) (messages.Remembered, error) {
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
	return actors.Ask(ctx, ref, from, add{analysed: analysed{record, fulltext.Terms(record.Content)}, also: []persistence.Op{told}})
}

func (r requests) forget(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.Forget) (messages.Forgotten, error) {
	record, found, err := persistence.Memories.In(from.Tenant).Num(req.ID).Load(r.store)
	if err != nil {
		return messages.Forgotten{}, err
	}
	if !found || record.Project != "" && record.Project != from.Project {
		return messages.Forgotten{}, messages.Errorf(messages.NotFound, "there is no memory %d in this project; recall shows the ids", req.ID)
	}
	return actors.Ask(ctx, ref, from, remove{analysed: analysed{record, fulltext.Terms(record.Content)}})
}

// recall never cuts a memory. A page ends early once it passes its byte budget,
// which is messages.PageBytes at the default limit and grows with a higher one.
func (r requests) recall(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.Recall) (messages.Recalled, error) {
	limit := messages.Limit(req.Limit, messages.DefaultRecallLimit, messages.MaxRecallLimit)
	since, _ := req.Since.Time(time.Now())
	hits, err := actors.Ask(ctx, ref, from, search{
		query: fulltext.Query(req.Query), filter: filter{from.Project, req.Tags, since}, most: req.Offset + limit + 1,
	})
	if err != nil {
		return messages.Recalled{}, err
	}
	page := messages.Recalled{Results: []messages.Recollection{}, NoConfidentMatch: len(hits) == 0 || hits[0].Score < confidentScore}
	budget := messages.PageBytes * max(limit, messages.DefaultRecallLimit) / messages.DefaultRecallLimit
	err = r.read(from.Tenant, hits[min(req.Offset, len(hits)):], func(record messages.MemoryRecord, score float64) bool {
		budget -= len(record.Content)
		if page.HasMore = page.Count == limit || budget < 0 && page.Count > 0; page.HasMore {
			return false
		}
		page.Count++
		page.Results = append(page.Results, messages.Recollection{
			ID: record.ID, Content: record.Content, Score: rounded(score), Author: record.Author,
			Tags: append([]string{}, record.Tags...), CreatedAt: record.CreatedAt,
		})
		return true
	})
	return page, err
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
	err = r.read(from.Tenant, found.hits, func(record messages.MemoryRecord, score float64) bool {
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

// read visits the hits' records until visit returns false. It skips any that was forgotten meanwhile.
func (r requests) read(tenant string, hits []fulltext.Hit, visit func(messages.MemoryRecord, float64) bool) error {
	if len(hits) == 0 {
		return nil
	}
	return r.store.View(func(snap persistence.Snapshot) error {
		for _, hit := range hits {
			record, found, err := persistence.Memories.In(tenant).Num(uint64(hit.Doc)).Get(snap)
			if err != nil || found && !visit(record, hit.Score) {
				return err
			}
		}
		return nil
	})
}

func rounded(score float64) float64 { return math.Round(score*1000) / 1000 }
