package memory

import (
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/text"
	"github.com/crewlatch/crewlatch/messages"
)

// maxPassesInEvent keeps an event well within a line of the link.
const maxPassesInEvent = 1000

type watchKey struct {
	session string
	id      uint64
}

// watch is a gate that waits for a memory. It holds no request and no goroutine, only this record and a timer.
type watch struct {
	*question
	key   watchKey
	agent string
	// terms are those that it is filed under.
	terms       []string
	cancelTimer func()
}

// passed ends the watch of a gate that has its evidence.
type passed struct {
	tenant string
	key    watchKey
}

func (m *memory) passed(p passed) {
	m.with(p.tenant, func(t *tenant) { t.release(t.watches[p.key]) })
}

// hold files a gate under the word that the fewest memories and other gates share.
func (m *memory) hold(t *tenant, from actors.Origin, q *question) error {
	key := watchKey{from.Session, q.Watch}
	if t.release(t.watches[key]); q.For <= 0 {
		return nil
	}
	if len(t.watches) >= messages.MaxWatches {
		return messages.Errorf(messages.Overloaded, "%d loops are waiting for a memory; try again when some have ended", len(t.watches))
	}
	crowd := func(terms []string) (n int) {
		for _, term := range terms {
			n += t.shelf.index.Count(term) + len(t.filed[term])
		}
		return n
	}
	w := &watch{question: q, key: key, agent: from.Agent, terms: slices.MinFunc(q.groups, func(a, b []string) int { return crowd(a) - crowd(b) })}
	w.cancelTimer = m.self.After(min(q.For, messages.MaxBlockingWait), func() { t.release(w) })
	t.watches[key] = w
	for _, term := range w.terms {
		if t.filed[term] == nil {
			t.filed[term] = map[*watch]struct{}{}
		}
		t.filed[term][w] = struct{}{}
	}
	m.watched.Store(from.Tenant, true)
	return nil
}

// release does nothing for nil, or for a watch that has ended.
func (t *tenant) release(w *watch) {
	if w == nil || t.watches[w.key] != w {
		return
	}
	w.cancelTimer()
	delete(t.watches, w.key)
	for _, term := range w.terms {
		if delete(t.filed[term], w); len(t.filed[term]) == 0 {
			delete(t.filed, term)
		}
	}
}

// wake judges a new memory, beside the mailbox, for the gates that it is a candidate for, and tells the sessions of those that pass.
func (m *memory) wake(tenantName string, t *tenant, added analysed) {
	doc, scores := uint32(added.record.ID), map[*watch]float64{}
	for _, term := range added.terms {
		for w := range t.filed[term] {
			if _, seen := scores[w]; !seen && t.shelf.passes(doc, w.filter) && t.shelf.index.Holds(doc, w.groups) {
				scores[w] = rounded(t.shelf.index.Score(w.query, doc))
			}
		}
	}
	if len(scores) == 0 {
		return
	}
	m.self.Go(func(context.Context) func() {
		var ended []*watch
		passes := map[string][]messages.WatchPass{}
		for w, score := range scores {
			var verdict messages.GateVerdict
			if judge(&verdict, w.CheckGate, text.NewPhrase(w.Query), w.agent, added.record, score); verdict.Evidence != nil {
				ended = append(ended, w)
				passes[w.key.session] = append(passes[w.key.session], messages.WatchPass{Watch: w.key.id, Evidence: verdict.Evidence})
			}
		}
		for session, all := range passes {
			for some := range slices.Chunk(all, maxPassesInEvent) {
				m.announce(messages.Notify{Tenant: tenantName, Session: session, Event: messages.NewEvent(messages.WatchNews{Passes: some})})
			}
		}
		return func() {
			for _, w := range ended {
				t.release(w)
			}
		}
	})
}

// announceLoss has the sessions ask again for the watches that earlier incarnations held.
func (m *memory) announceLoss() {
	for tenant := range m.watched.Range {
		m.announce(messages.Notify{Tenant: tenant.(string), Event: messages.NewEvent(messages.WatchNews{Lost: true})})
	}
}
