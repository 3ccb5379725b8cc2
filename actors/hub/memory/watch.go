package memory

import (
	"context"
	"slices"
	"sync"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/fulltext"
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
	caller messages.Caller
	// terms are those that it is filed under.
	terms       []string
	cancelTimer func()
}

func (w *watch) key() watchKey { return watchKey{w.caller.Session, w.Watch} }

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
			n += t.catalog.index.Count(term) + len(t.filed[term])
		}
		return n
	}
	w := &watch{question: q, caller: from.Caller, terms: slices.MinFunc(q.groups, func(a, b []string) int { return crowd(a) - crowd(b) })}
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
	if w == nil || t.watches[w.key()] != w {
		return
	}
	w.cancelTimer()
	delete(t.watches, w.key())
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
			if _, seen := scores[w]; !seen && t.catalog.passes(doc, w.filter) && t.catalog.index.Holds(doc, w.groups) {
				scores[w] = rounded(t.catalog.index.Score(w.query, doc))
			}
		}
	}
	if len(scores) == 0 {
		return
	}
	m.self.Go(func(ctx context.Context) func() {
		passes := map[*watch]*messages.WatchPass{}
		var recording sync.WaitGroup
		for w, score := range scores {
			var verdict messages.GateVerdict
			if judge(&verdict, w.CheckGate, fulltext.NewPhrase(w.Query), w.caller.Agent, added.record, score); verdict.Evidence != nil {
				pass := &messages.WatchPass{Watch: w.Watch, Evidence: verdict.Evidence}
				passes[w] = pass
				recording.Go(func() { m.record(ctx, w, pass) })
			}
		}
		recording.Wait()
		m.tell(tenantName, passes)
		return func() {
			for w := range passes {
				t.release(w)
			}
		}
	})
}

// record ends the watch's run as done. The ledger takes only the next lap of a run that is open and the
// session's own. In any other case the session makes the lap itself.
func (m *memory) record(ctx context.Context, w *watch, pass *messages.WatchPass) {
	if w.RunID == "" {
		return
	}
	reply, _ := m.env.Ask(ctx, actors.Origin{Caller: w.caller, Receipt: &actors.Receipt{}}, messages.RecordLap{
		RunID: w.RunID, Lap: messages.Lap{Lap: w.NextLap, Passed: true, Detail: pass.Evidence.Detail()},
		Status: messages.StatusDone, Reason: messages.ReasonGatePassed, Evidence: pass.Evidence,
	})
	if run, ok := reply.(messages.RunRecord); ok && run.Evidence == pass.Evidence {
		pass.Recorded = run.Last.Lap
	}
}

func (m *memory) tell(tenant string, passes map[*watch]*messages.WatchPass) {
	bySession := map[string][]messages.WatchPass{}
	for w, pass := range passes {
		bySession[w.caller.Session] = append(bySession[w.caller.Session], *pass)
	}
	for session, all := range bySession {
		for some := range slices.Chunk(all, maxPassesInEvent) {
			m.env.Announce(messages.Notify{Tenant: tenant, Session: session, Event: messages.NewEvent(messages.WatchNews{Passes: some})})
		}
	}
}

// announceLoss has the sessions ask again for the watches that earlier incarnations held.
func (m *memory) announceLoss() {
	for tenant := range m.watched.Range {
		m.env.Announce(messages.Notify{Tenant: tenant.(string), Event: messages.NewEvent(messages.WatchNews{Lost: true})})
	}
}
