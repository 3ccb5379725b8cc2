package session

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
)

const (
	// retryPause is the time between attempts at one request. Across a network it doubles up to maxRetryPause.
	retryPause    = 10 * time.Millisecond
	maxRetryPause = time.Second
	// releaseWait bounds each farewell, at EOF and at Close.
	releaseWait = time.Second
)

// Ask implements actors.Hub. When the hub goes away under a request, Ask sends
// it again for up to messages.ReachTimeout, a write under the same request id.
func (s *Session) Ask(ctx context.Context, request messages.Message) (any, error) {
	if key, _ := ctx.Value(writeKeyInContext{}).(*WriteKey); key != nil && request.RequestKind().Writes() {
		return key.ask(ctx, s, request)
	}
	return s.ask(ctx, messages.Envelope{}, request)
}

// AskIn is Ask as if the session were in another project. For "" it is in its own.
func (s *Session) AskIn(ctx context.Context, project string, request messages.Message) (any, error) {
	return s.ask(ctx, messages.Envelope{Caller: messages.Caller{Project: project}}, request)
}

type requestIDInContext struct{}

// Repeatable returns a context under which each kind of write is made once for this id, also by a later call that tries again.
func Repeatable(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, requestIDInContext{}, id)
}

// AskOnce is Ask for a read that is no reason to start a hub. It makes one attempt.
func (s *Session) AskOnce(ctx context.Context, request messages.Message) (any, error) {
	envelope := messages.Envelope{Caller: messages.Caller{Agent: s.Agent(), Session: s.id, Project: s.Project.ID}}
	if waiter, ok := request.(messages.Waiter); ok {
		envelope.Wait = waiter.MaxWait()
	}
	reply, _, err := s.attempt(ctx, envelope, request)
	return reply, err
}

func (s *Session) ask(ctx context.Context, envelope messages.Envelope, request messages.Message) (any, error) {
	s.Introduce("")
	began := time.Now()
	if _, envelope.Once = s.Link.(link.InProcess); !envelope.Once && request.RequestKind().Writes() {
		envelope.RequestID = rand.Text()
	}
	if id, _ := ctx.Value(requestIDInContext{}).(string); id != "" && request.RequestKind().Writes() {
		envelope.RequestID, envelope.Once = id+"."+messages.Name(request), false
	}
	var waitUntil time.Time
	if waiter, ok := request.(messages.Waiter); ok {
		waitUntil = began.Add(waiter.MaxWait())
	}
	reach, remote := s.reach(request), s.Remote()
	reachBy, sent := began.Add(reach), false
	for rest := retryPause; ; {
		// A network comes back by itself, so a caller that means to wait goes on trying.
		if remote && reachBy.Before(waitUntil) {
			reachBy = waitUntil
		}
		joinState, err := s.presence.await(ctx, reachBy)
		// A hub too full to note the session still serves reads, and refuses writes itself.
		if err == nil || messages.CodeOf(err) == messages.StorageFull {
			envelope.Caller = messages.Caller{Agent: joinState.agent, Session: s.id, Project: cmp.Or(envelope.Caller.Project, s.Project.ID)}
			envelope.Wait = max(time.Until(waitUntil), 0)
			attempted := time.Now()
			var reply any
			var timedOut bool
			switch reply, timedOut, err = s.attempt(ctx, envelope, request); {
			case messages.CodeOf(err) == messages.HubUnreachable && s.presence.alive.Err() != nil:
				return nil, ErrClosed
			case messages.CodeOf(err) != messages.HubUnreachable || envelope.Once:
				return reply, err
			}
			if !timedOut && (!sent || envelope.Wait > 0 && time.Since(attempted) > time.Second) {
				reachBy = time.Now().Add(reach)
			}
			sent = true
		} else if messages.CodeOf(err) != messages.HubUnreachable || !sent && !remote && !comesBackBy(err, reachBy) {
			return nil, err
		}
		if time.Now().Add(retryPause).After(reachBy) && (!remote || time.Now().After(waitUntil)) {
			return nil, unsettled(err, sent && request.RequestKind().Writes())
		}
		if err := pause.For(ctx, min(jitter(rest), time.Until(reachBy))); err != nil {
			return nil, messages.AsError(err)
		}
		if remote {
			rest = min(2*rest, maxRetryPause)
		}
	}
}

// comesBackBy reports whether err names a time for the hub's next start, before the deadline.
func comesBackBy(err error, deadline time.Time) bool {
	after := messages.AsError(err).RetryAfterS
	return after > 0 && after < time.Until(deadline).Seconds()
}

func unsettled(err error, mayHaveHappened bool) error {
	if !mayHaveHappened {
		return err
	}
	failure := *messages.AsError(err)
	failure.Message += ". The request was sent and may have taken effect"
	return &failure
}

func (s *Session) attempt(ctx context.Context, envelope messages.Envelope, request messages.Message) (reply any, timedOut bool, err error) {
	patience := messages.AskTimeout
	if patient, ok := request.(messages.Patient); ok {
		patience = patient.Patience()
	}
	bounded, cancel := context.WithTimeout(ctx, envelope.Wait+patience)
	defer cancel()
	reply, err = s.Link.Ask(bounded, envelope, request)
	if err != nil && ctx.Err() == nil && bounded.Err() != nil {
		return nil, true, messages.Errorf(messages.HubUnreachable, "the hub has not answered in %s; see `crewlatch status`", patience)
	}
	return reply, false, err
}

// Join returns once the session has its place in the hub, or with the reason why it has none.
func (s *Session) Join(ctx context.Context) error {
	s.Introduce("")
	_, err := s.presence.await(ctx, time.Now().Add(messages.ReachTimeout))
	return err
}

// Joined reports whether the session's stream is open.
func (s *Session) Joined() bool { return s.presence.current().joined }

// sayGoodbye waits until the hub has stored the session's end. Otherwise its name and locks would stay for a grace:
// always if it has a key, and on this machine if the hub restarts at once while this process lives on.
func (s *Session) sayGoodbye() {
	if direct, ok := s.Link.(link.InProcess); ok && direct.Key == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), releaseWait)
	defer cancel()
	if _, err := s.Link.Ask(ctx, messages.Envelope{Caller: messages.Caller{Session: s.id}, RequestID: rand.Text()}, messages.Leave{}); err != nil {
		s.Log.Debug("the hub has not confirmed the session's end", "error", err)
	}
}

// ReleaseName frees the agent's name for another session, while this one finishes its calls under it.
func (s *Session) ReleaseName(ctx context.Context) {
	s.presence.released.Store(true)
	if s.Joined() {
		ctx, cancel := context.WithTimeout(ctx, releaseWait)
		defer cancel()
		if _, err := s.Ask(ctx, messages.ReleaseName{}); err != nil {
			s.Log.Debug("the name stays taken until the session ends", "error", err)
		}
	}
}
