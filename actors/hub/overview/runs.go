package overview

import (
	"cmp"
	"slices"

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
	if run.Status == messages.StatusRunning || run.Status == messages.StatusPause {
		return append(open, run), ended
	}
	at, _ := slices.BinarySearchFunc(ended, run, func(a, b messages.RunRecord) int {
		return cmp.Or(b.Last.TS.Compare(a.Last.TS), cmp.Compare(a.ID, b.ID))
	})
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
	o.Runs = []messages.RunOverview{}
	for _, record := range append(open, ended...) {
		run := messages.RunOverview{RunRecord: record, Laps: []messages.Lap{}}
		err := persistence.Laps.In(tenant).Str(run.ID).Scan(snap, persistence.Range[messages.Lap]{}, func(lap messages.Lap) bool {
			if run.Spent += lap.Tokens; lap.AgentClaimedDone && gateFailed(record, lap) {
				run.Refuted++
			}
			if lap.Detail, lap.Note = "", ""; lap.Lap > run.Last.Lap-messages.OverviewLaps {
				run.Laps = append(run.Laps, lap)
			}
			return true
		})
		if err != nil {
			return err
		}
		o.Runs = append(o.Runs, run)
	}
	return nil
}

// gateFailed is false for a lap that may have been cut short before its verdict.
func gateFailed(run messages.RunRecord, lap messages.Lap) bool {
	return lap.Decision == messages.DecisionContinue && !lap.Passed ||
		lap.Decision == messages.DecisionHalt && !lap.Passed && run.Reason != messages.ReasonWallclock
}
