package overview

import (
	"cmp"
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub/ledger"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// recentRuns is the runs that can belong in an overview until another starts: the
// open ones and the latest that have ended. It spares a walk through the ledger.
type recentRuns struct {
	started uint64
	ids     []string
}

func (s recentRuns) renewed(snap persistence.Snapshot, tenant string) (recentRuns, error) {
	started, err := ledger.Started(snap)
	if err != nil || started == s.started {
		return s, err
	}
	var open, ended []messages.RunRecord
	err = persistence.Runs.In(tenant).Scan(snap, persistence.Range[messages.RunRecord]{}, func(run messages.RunRecord) bool {
		open, ended = place(run, open, ended)
		return true
	})
	s = recentRuns{started: started}
	for _, run := range append(open, ended...) {
		s.ids = append(s.ids, run.ID)
	}
	return s, err
}

// place adds a run to the open ones, or among the latest that have ended.
func place(run messages.RunRecord, open, ended []messages.RunRecord) (_, _ []messages.RunRecord) {
	if isOpen(run) {
		return append(open, run), ended
	}
	at, _ := slices.BinarySearchFunc(ended, run, openThenNewest)
	ended, _ = first(slices.Insert(ended, at, run), messages.OverviewEndedRuns)
	return open, ended
}

func (s recentRuns) read(snap persistence.Snapshot, tenant string, o *messages.Overview) error {
	var open, ended []messages.RunRecord
	for _, id := range s.ids {
		run, found, err := persistence.Runs.In(tenant).Str(id).Get(snap)
		if err != nil {
			return err
		}
		if found {
			open, ended = place(run, open, ended)
		}
	}
	// PAUSE sorts before RUNNING.
	slices.SortStableFunc(open, func(a, b messages.RunRecord) int {
		return cmp.Or(cmp.Compare(a.Status, b.Status), a.StartedAt.Compare(b.StartedAt))
	})
	open, o.MoreRuns = first(open, messages.OverviewOpenRuns)
	var err error
	o.Runs, err = withLaps(snap, tenant, append(open, ended...))
	return err
}

func (r reader) listRuns(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.ListRuns) (list messages.RunList, err error) {
	err = r.env.Store.View(func(snap persistence.Snapshot) error {
		var kept []messages.RunRecord
		trim := func() {
			slices.SortFunc(kept, openThenNewest)
			kept, _ = first(kept, req.End()+1)
		}
		err := persistence.Runs.In(from.Tenant).Scan(snap, persistence.Range[messages.RunRecord]{}, func(run messages.RunRecord) bool {
			gate := cmp.Or(run.Gate, &messages.GateRun{})
			if (req.AllProjects || run.Project == from.Project) && (!req.Ended || !isOpen(run)) &&
				req.Keeps(run.Name, run.ID, run.Agent, gate.Name, string(run.Status), statusWords[run.Status], string(run.Reason)) {
				if kept = append(kept, run); len(kept) > 2*req.End() {
					trim()
				}
			}
			return true
		})
		if trim(); err == nil {
			kept, list.HasMore = pageOf(kept, req.Page)
			list.Runs, err = withLaps(snap, from.Tenant, kept)
		}
		return err
	})
	list.Count = len(list.Runs)
	return list, err
}

// statusWords are the page's names for a status, which people will type into a filter.
var statusWords = map[messages.Status]string{messages.StatusHalt: "halted", messages.StatusKilled: "cancelled"}

func isOpen(run messages.RunRecord) bool {
	return run.Status == messages.StatusRunning || run.Status == messages.StatusPause
}

func openThenNewest(a, b messages.RunRecord) int {
	rank := map[bool]int{false: 1}
	return cmp.Or(rank[isOpen(a)]-rank[isOpen(b)], cmp.Or(b.Last.TS, b.StartedAt).Compare(cmp.Or(a.Last.TS, a.StartedAt)), cmp.Compare(a.ID, b.ID))
}

// withLaps adds the runs' newest laps. It leaves out what held-out tests printed, which a list may bring before an agent.
func withLaps(snap persistence.Snapshot, tenant string, records []messages.RunRecord) ([]messages.RunOverview, error) {
	runs := []messages.RunOverview{}
	for _, record := range records {
		if record.Gate != nil {
			record.Gate.Last.HoldoutOutput = ""
		}
		run := messages.RunOverview{RunRecord: record, Laps: []messages.Lap{}}
		err := persistence.Laps.In(tenant).Str(run.ID).Scan(snap, persistence.Range[messages.Lap]{}, func(lap messages.Lap) bool {
			if run.Spent += lap.Tokens; lap.AgentClaimedDone && !lap.AtStop && gateFailed(record, lap) {
				run.Refuted++
			}
			if lap.Detail, lap.Note, lap.Failed, lap.Excerpt, lap.Dispute = "", "", nil, "", ""; lap.Lap > run.Last.Lap-messages.OverviewLaps {
				run.Laps = append(run.Laps, lap)
			}
			return true
		})
		if err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, nil
}

// gateFailed is false for a lap that may have been cut short before its verdict.
func gateFailed(run messages.RunRecord, lap messages.Lap) bool {
	own := cmp.Or(lap.Was, lap.Decision)
	return !lap.Passed && (own == messages.DecisionContinue || own == messages.DecisionHalt && run.Reason != messages.ReasonWallclock)
}
