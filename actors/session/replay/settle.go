package replay

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// maxHolds bounds the outcomes that wait for the hub or for their job.
	maxHolds = 4 * messages.MaxShellJobs
	// retryPause is the time between attempts to store one.
	retryPause = 250 * time.Millisecond
	// lastAttempt bounds what a session's end waits for the hub.
	lastAttempt = 2 * time.Second
)

// Job is a command that goes on after its call.
type Job interface {
	// Done is closed when Outcome is final.
	Done() <-chan struct{}
	// Outcome is how the job stands.
	Outcome() messages.Outcome
}

// hold is a change to a key's record that the hub does not have yet. Its fields do not change.
type hold struct {
	messages.Local[messages.Done]
	settle messages.SettleKey
	// job is nil unless the outcome is still to come.
	job Job
}

// Settle stores how a call ended, and later how its job, which may be nil, does.
// What the hub cannot take now is held and tried again for as long as the
// session lives. It reports false if another attempt has the key.
func (s *Store) Settle(ctx context.Context, req messages.SettleKey, job Job) (ours bool) {
	ctx = context.WithoutCancel(ctx)
	err := s.send(ctx, req)
	if messages.CodeOf(err) == messages.KeyTaken {
		return false
	}
	if err != nil || job != nil {
		s.keep(ctx, &hold{settle: req, job: job})
	}
	return true
}

// Free removes, in the background, a claim that may have reached the hub for a command that did not start.
func (s *Store) Free(ctx context.Context, use messages.KeyUse) {
	use.State = messages.KeyFree
	s.keep(context.WithoutCancel(ctx), &hold{settle: messages.SettleKey{Use: use}})
}

func (s *Store) keep(ctx context.Context, h *hold) {
	_, _ = actors.Ask(ctx, s.ref, actors.Origin{}, h) // It fails at the session's end, and a claim then answers that its outcome is unknown.
}

// send keeps of an outcome that is too large only that the call has run.
func (s *Store) send(ctx context.Context, req messages.SettleKey) error {
	if len(messages.MustJSON(req.Outcome)) > messages.MaxOutcomeBytes {
		req.Outcome = messages.Outcome{}
	}
	_, err := actors.AskHub(ctx, s.hub, req)
	return err
}

func (s *store) hold(call actors.Call[messages.Done], h *hold) {
	defer call.Reply(messages.Done{})
	if s.holds == maxHolds {
		s.self.Log().Warn("too many outcomes are waiting for the hub, and one is dropped")
		return
	}
	s.holds++
	key := h.settle.Use.Key
	if h.settle.Use.State != messages.KeyFree {
		s.held[key] = h
	}
	s.self.Go(func(ctx context.Context) func() {
		s.deliver(ctx, h)
		return func() {
			if s.holds--; s.held[key] == h {
				delete(s.held, key)
			}
		}
	})
}

// deliver makes one more attempt after ctx has ended: a closing session has just ended its jobs.
func (s *Store) deliver(ctx context.Context, h *hold) {
	req := h.settle
	if h.job != nil {
		select {
		case <-h.job.Done():
		case <-ctx.Done():
		}
		select {
		case <-h.job.Done():
		default:
			return
		}
		req.Use.State, req.Outcome = messages.KeyDone, h.job.Outcome()
	}
	for ctx.Err() == nil {
		if err := s.send(ctx, req); err == nil || !messages.AsError(err).Retryable && ctx.Err() == nil {
			return
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
		}
	}
	if s.hub.Joined() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastAttempt)
		defer cancel()
		_ = s.send(ctx, req) // Failing that, a claim answers that its outcome is unknown.
	}
}
