package ledger

import (
	"context"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// settle takes a person's answer to a paused run. A pass ends with it, and a disputed run goes on either way.
func (l *ledger) settle(call actors.Call[*messages.RunRecord], s settle) {
	run, req := l.open[runRef{call.Tenant, s.req.RunID}], s.req
	if run == nil || run.Status != messages.StatusPause || run.Gate == nil || run.Gate.Last.Pass == nil && run.Gate.Last.Dispute == "" {
		call.FailSettled(messages.Errorf(messages.InvalidInput, "run %s is not awaiting approval", req.RunID))
		return
	}
	gate := *run.Gate
	if req.Approve && req.Tree != gate.Last.Tree {
		call.Fail(messages.Errorf(messages.Denied, "the work tree has changed since the pass; restore it, or reject run %s and run the gate again", run.ID))
		return
	}
	by := call.Agent
	if req.InConversation {
		by = "the user of " + by
	}
	gate.Answer = &messages.Answer{Approved: req.Approve, By: by, Reason: req.Reason, Lap: run.Last.Lap, Dispute: gate.Last.Dispute != ""}
	detail, status, reason := "rejected by "+by, messages.StatusHalt, messages.ReasonRejected
	if req.Approve {
		detail = "approved by " + by
	}
	detail = strings.TrimSuffix(detail+": "+req.Reason, ": ")
	var ops []persistence.Op
	if req.Approve && req.Event != nil {
		key := pinRef{call.Tenant, gate.PinKey}
		held := l.pins[key]
		hasEarlier := held != nil && held.Pin.Baseline != nil && len(held.Pin.Baseline.Earlier) > 0
		gate.Answer.AcceptsNothing = gate.Answer.Dispute && len(req.Event.Files) == 0 && !hasEarlier
		_, ops = l.step(key, *req.Event)
		ops = append(ops, accept(call.Tenant, run.Project, *req.Event)...)
	}
	switch {
	case gate.Answer.Dispute:
		// The wait for the person is not the agent's to pay for.
		run.Bounds.MaxWallclock += time.Since(run.Last.TS)
		status, reason, gate.Unchanged = messages.StatusRunning, "", 0
	case req.Approve:
		pass := *gate.Last.Pass
		pass.ApprovedBy, gate.Last.Pass = by, &pass
		status, reason = messages.StatusDone, messages.ReasonGatePassed
	default:
		gate.Last.Pass = nil
	}
	run.Gate = &gate
	ops = append(ops, l.amend(call.Tenant, run, detail, status, reason)...)
	call.Commit(new(*run), ops, nil)
}

// accept records the guarded contents that a person has approved, so that a landing need not ask for them again.
func accept(tenant, project string, e messages.BaselineEvent) (ops []persistence.Op) {
	for _, f := range e.Files {
		if v := (messages.FileVersion{Path: strings.ToValidUTF8(string(f.Path), "\uFFFD"), Blob: f.New.Blob}); f.Guarded && len(ops) < messages.MaxAccepted {
			ops = append(ops, persistence.Accepted.In(tenant).Str(project).Str(v.Path).Str(v.Blob).
				Put(messages.Approval{FileVersion: v, Head: e.Head}).Until(time.Now().Add(messages.AcceptedRetention)))
		}
	}
	return ops
}

func (r requests) listAccepted(_ context.Context, _ *actors.Ref, from actors.Origin, _ messages.ListAccepted) (versions []messages.Approval, err error) {
	err = r.store.View(func(snap persistence.Snapshot) error {
		return persistence.Accepted.In(from.Tenant).Str(from.Project).Scan(snap, persistence.Range[messages.Approval]{}, func(v messages.Approval) bool {
			versions = append(versions, v)
			return true
		})
	})
	return versions, err
}
