package ledger

import (
	"cmp"
	"context"
	"fmt"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// requests serves what can be read from a snapshot, which includes every run that has ended.
type requests struct {
	store *persistence.Store
	ask   func(context.Context, actors.Origin, messages.Message) (any, error)
}

func findRun(snap persistence.Snapshot, tenant, id string) (messages.RunRecord, error) {
	run, found, err := persistence.Runs.In(tenant).Str(id).Get(snap)
	if err == nil && !found {
		err = messages.Errorf(messages.NotFound, "there is no run %q; loop_history lists the runs of a name", id)
	}
	return run, err
}

func (r requests) stored(tenant, id string) (run messages.RunRecord, err error) {
	err = r.store.View(func(snap persistence.Snapshot) (err error) {
		run, err = findRun(snap, tenant, id)
		return err
	})
	return run, err
}

func (r requests) recordLap(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.RecordLap) (messages.RunRecord, error) {
	req.Lap = withFinding(req.Lap, req.Finding)
	return r.change(ctx, ref, from, req.RunID, appendLap{lap: req})
}

// change puts a request to the actor, and returns the run as it then stands, open or not.
func (r requests) change(ctx context.Context, ref *actors.Ref, from actors.Origin, id string, req messages.Request[*messages.RunRecord]) (messages.RunRecord, error) {
	run, err := actors.Ask(ctx, ref, from, req)
	switch {
	case err != nil:
		return messages.RunRecord{}, err
	case run == nil:
		return r.stored(from.Tenant, id)
	case worthAMemory(run):
		r.rememberPass(context.WithoutCancel(ctx), from.Tenant, *run)
	}
	return *run, nil
}

func (r requests) cancel(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.LoopCancel) (messages.Cancellation, error) {
	was, err := actors.Ask(ctx, ref, from, cancel{runID: req.RunID})
	if err != nil {
		return messages.Cancellation{}, err
	}
	if was != nil {
		if was.Status == messages.StatusPause && was.Agent != from.Agent { // Its agent waits for an answer by mail.
			text := fmt.Sprintf("Run %s (%s) was cancelled by %s while it waited. Nothing was approved.", was.ID, was.Name, from.Agent)
			mail := messages.PostMail{Send: messages.Send{To: was.Agent, Message: text}}
			_, _ = r.ask(context.WithoutCancel(ctx), actors.Origin{Caller: from.Caller}, mail) // The run itself says so too.
		}
		return messages.Cancellation{RunID: was.ID, Cancelled: true, Status: messages.StatusKilled, Reason: messages.ReasonKilled}, nil
	}
	run, err := r.stored(from.Tenant, req.RunID)
	return messages.Cancellation{RunID: run.ID, Status: run.Status, Reason: run.Reason}, err
}

func (r requests) history(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.LoopHistory) (messages.History, error) {
	limit := messages.Limit(req.Limit, messages.DefaultHistoryLimit, messages.MaxHistoryLimit)
	page := messages.History{Runs: []messages.RunSummary{}}
	err := r.store.View(func(snap persistence.Snapshot) error {
		var ids []string
		var err error
		ids, page.HasMore, err = persistence.RunsByName.In(from.Tenant).Str(from.Project).Str(req.Name).
			Page(snap, persistence.Range[string]{Reverse: true}, req.Offset, limit)
		if err != nil {
			return err
		}
		for _, id := range ids {
			run, err := findRun(snap, from.Tenant, id)
			if err != nil {
				return err
			}
			page.Runs = append(page.Runs, messages.RunSummary{
				RunID: run.ID, Laps: run.Last.Lap, Final: run.Status.Decision(), TS: cmp.Or(run.Last.TS, run.StartedAt),
				Status: run.Status, Reason: run.Reason, Agent: run.Agent,
			})
		}
		return nil
	})
	page.Count = len(page.Runs)
	return page, err
}

func (r requests) show(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.LoopShow) (page messages.Laps, err error) {
	limit := messages.Limit(req.Limit, messages.DefaultShowLimit, messages.MaxShowLimit)
	err = r.store.View(func(snap persistence.Snapshot) error {
		run, err := findRun(snap, from.Tenant, req.RunID)
		if err != nil {
			return err
		}
		page = messages.Laps{RunID: run.ID, Name: run.Name, Status: run.Status, Reason: run.Reason, Evidence: run.Evidence}
		if run.Gate != nil {
			page.Pass = run.Gate.Last.Pass
		}
		page.Laps, page.HasMore, err = persistence.Laps.In(from.Tenant).Str(run.ID).Page(snap, persistence.Range[messages.Lap]{}, req.Offset, limit)
		if page.Count = len(page.Laps); req.Limit == 0 {
			dropOldExcerpts(page.Laps)
		}
		return err
	})
	return page, err
}
