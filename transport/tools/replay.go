package tools

import (
	"bytes"
	"context"
	"crypto/rand"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/replay"
	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// keyedCall is a call with an idempotency key.
type keyedCall struct {
	*Call
	store *replay.Store
	use   messages.KeyUse
	// result is set if the call has been dispatched here.
	result *Result
}

// runOnce dispatches a keyed call, unless its key has a record: then it answers from that.
func runOnce(ctx context.Context, call *Call) Result {
	k := &keyedCall{Call: call, use: messages.KeyUse{Key: call.Key, Attempt: rand.Text()}}
	var err error
	if k.store, err = replayStoreOf(call.Session); err == nil {
		k.use.Fingerprint, err = fingerprint(call)
	}
	for err == nil {
		var own replay.Ending
		var ending *replay.Ending
		ending, err = k.store.Once(ctx, k.use, func(ctx context.Context) replay.Ending {
			own = k.lead(ctx)
			return own
		})
		led := ending == nil
		if led {
			ending = &own
		}
		switch {
		case err != nil:
		case k.result != nil:
			return *k.result
		case ending.Record != nil:
			record := *ending.Record
			if ending.Job != nil {
				record.Outcome = ending.Job.Outcome()
			}
			return k.replay(ctx, record)
		case led || ending.Refusal != nil && ending.Refusal.Code != messages.Cancelled:
			err = ending.Refusal
		default:
			err = readPolicy(call) // The first caller gave up before anything ran, so this one tries.
		}
	}
	if call.Tool.diagnoses && call.denial == nil && messages.CodeOf(err) == messages.HubUnreachable {
		result, _ := dispatch(ctx, call)
		return result
	}
	return Failure(err)
}

// lead does the session's work on the key. Its Ending has a Record or a Refusal.
func (k *keyedCall) lead(ctx context.Context) replay.Ending {
	// A claim, and a write that comes first, find out for themselves whether the key is free.
	look := k.denial != nil || k.Tool.effect != command && !k.Tool.writesFirst
	for ; ; look = true {
		if look {
			record, err := actors.AskHub(ctx, k.Session, messages.ReadKey{Key: k.Key, Fingerprint: k.use.Fingerprint})
			switch {
			case record.State == messages.KeyFree && k.denial != nil:
				return replay.Ending{Refusal: k.denial}
			case err != nil:
				return replay.Ending{Refusal: messages.AsError(err)}
			case record.State == messages.KeyClaimed && !record.Orphaned && record.Fingerprint == k.use.Fingerprint:
				k.Progress("waiting for the first call with this idempotency key")
				if err := readPolicy(k.Call); err != nil {
					return replay.Ending{Refusal: messages.AsError(err)}
				}
				continue
			case record.State != messages.KeyFree:
				return replay.Ending{Record: &record}
			}
		}
		if ending, ours := k.attempt(ctx); ours {
			return ending
		}
	}
}

// attempt dispatches the call. It reports false, with no effect had, if another attempt has the key.
func (k *keyedCall) attempt(ctx context.Context) (ending replay.Ending, ours bool) {
	settle, write := messages.SettleKey{Use: k.use}, &session.WriteKey{Use: k.use}
	running := ctx
	switch k.Tool.effect {
	case command:
		write.Use.State = messages.KeyClaimed
		if _, err := actors.AskHub(write.In(ctx), k.Session, messages.ClaimKey{}); err != nil {
			if !write.Taken() {
				k.store.Free(ctx, k.use)
			}
			return replay.Ending{Refusal: notStarted(err)}, !write.Taken()
		}
	case hubWrite:
		if write.Use.State = messages.KeyApplied; k.Tool.forwards {
			write.Use.State = messages.KeyDone
		}
		running = write.In(ctx)
	default:
	}
	result, lineage := dispatch(running, k.Call)
	if write.Taken() {
		return ending, false
	}
	if result.Err != nil && k.leavesKeyFree(result.Err) {
		if k.Tool.effect == command {
			k.store.Settle(ctx, settle, nil)
		}
		return replay.Ending{Refusal: result.Err}, true
	}
	settle.Use.State, settle.Outcome = messages.KeyDone, outcomeOf(result, lineage)
	settle.Outcome.ReadFiles = k.files.Seen() || len(lineage.Sources) > 0
	job := k.jobOf(result)
	if job != nil {
		settle.Use.State = messages.KeyJob
	}
	if !k.store.Settle(ctx, settle, job) && k.Tool.effect != command {
		return ending, false
	}
	k.result = &result
	return replay.Ending{Record: &messages.KeyRecord{KeyUse: settle.Use, Outcome: settle.Outcome}}, true
}

func notStarted(err error) *messages.Error {
	failure := *messages.AsError(err)
	failure.Message = "the call has not started, as its idempotency key could not be claimed: " + failure.Message
	return &failure
}

func outcomeOf(result Result, lineage messages.Lineage) messages.Outcome {
	outcome := messages.Outcome{Err: result.Err, Lineage: lineage}
	if result.Err == nil {
		var err error
		if outcome.Value, err = messages.JSON(result.Value); err != nil {
			outcome.Err = unwritable(err)
		}
	}
	return outcome
}

// keyedJob is the job that a keyed shell_run became.
type keyedJob struct {
	*shell.Job
	call *Call
}

// Outcome implements replay.Job.
func (j keyedJob) Outcome() messages.Outcome {
	now, err := j.Result(nil)
	if err != nil {
		return outcomeOf(Failure(err), messages.Lineage{})
	}
	return outcomeOf(release(j.call, Result{Value: now}, false), messages.Lineage{})
}

// jobOf returns the job that goes on after a result, or nil.
func (k *keyedCall) jobOf(result Result) replay.Job {
	if _, ok := k.Args.(messages.ShellRun); !ok || k.Tool.foreign || result.Err != nil {
		return nil
	}
	first, err := messages.As[messages.ShellResult](result.Value)
	if err != nil || first.State.Final() {
		return nil
	}
	job, err := findJob(k.Session, first.JobID)
	if err != nil {
		return nil
	}
	return keyedJob{job, k.Call}
}

// replay answers from a key's record, under today's policy.
func (k *keyedCall) replay(ctx context.Context, record messages.KeyRecord) Result {
	if record.Fingerprint != k.use.Fingerprint {
		return Failure(replay.ErrConflict)
	}
	if err := readPolicy(k.Call); err != nil {
		return Failure(err)
	}
	if record.Orphaned {
		return Failure(messages.Errorf(messages.OutcomeUnknown, "the session that began this call ended before its result was stored. "+
			"The call may have run, in whole or in part, and will not run again under this key; check its effects before you repeat it under a new one"))
	}
	if reasons := k.reasonsToWithhold(record.Outcome); reasons != nil {
		return Failure(messages.Errorf(messages.ResultNotReleased, "this operation has run, and must not be retried under a new key. "+
			"Its result is not released, because %s", whyWithheld[reasons[0]]).With(messages.Withheld{Reasons: reasons}))
	}
	result := Result{Value: messages.RawJSON(bytes.Clone(record.Outcome.Value)), Err: record.Outcome.Err}
	if record.State == messages.KeyApplied {
		if result = run((&session.WriteKey{Applied: &record}).In(ctx), k.Call); result.Err != nil {
			return result
		}
	}
	if k.Tool.resume != nil && result.Err == nil {
		if now, err := k.Tool.resume(ctx, k.Call, record.Outcome.Value); err != nil {
			return Failure(err)
		} else if now != nil {
			result.Value = now
		}
	}
	k.store.Count(messages.CountReuse{Replays: 1})
	result.Notes.Replayed = true
	return release(k.Call, result, record.Outcome.ReadFiles)
}

var whyWithheld = map[messages.WithholdReason]string{
	messages.ToolDenied:        "the policy now denies the tool",
	messages.SourceUnavailable: "something that it was derived from is gone, changed or no longer allowed",
	messages.NoSourceAuthority: "the project is protected and what the result was derived from is not known",
	messages.ResultNotKept:     "it was not kept",
}

func (k *keyedCall) reasonsToWithhold(outcome messages.Outcome) (reasons []messages.WithholdReason) {
	if k.denial != nil {
		reasons = append(reasons, messages.ToolDenied)
	}
	switch sources := outcome.Lineage.Sources; {
	case outcome.Lineage.State == messages.LineageSourceFree:
	case outcome.Lineage.State == messages.LineageSources:
		available := k.files.Allowed(sources)
		if available {
			available, _ = k.files.Unchanged(sources)
		}
		if !available {
			reasons = append(reasons, messages.SourceUnavailable)
		}
	case k.files.Policy.Protected:
		reasons = append(reasons, messages.NoSourceAuthority)
	}
	if reasons == nil && outcome.Value == nil && outcome.Err == nil {
		reasons = append(reasons, messages.ResultNotKept)
	}
	return reasons
}
