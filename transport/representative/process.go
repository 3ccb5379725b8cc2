// Package representative is a restricted session's side of its binding: the
// fingerprint that it has pinned, its lease, and the sends that got no answer.
package representative

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

const (
	// statusWait is how long a status gives the hub.
	statusWait = 3 * time.Second
	// listenPause is the time between a listener's attempts to reach the hub.
	listenPause = time.Second

	ambiguousAdvice = "The hub has not answered, so the message may or may not have been sent. Send it again with this request_id: it arrives once."
)

// Process speaks for one session. It is safe for concurrent use.
//
// It is no actor, because a restart must not make it forget its pin. The rules are the hub's.
type Process struct {
	session *session.Session
	alive   context.Context //nolint:containedctx // it is the session's lifetime
	beating sync.WaitGroup

	mu    sync.Mutex
	fence messages.Fence
	// unanswered maps the id of each send that got no answer to its digest.
	unanswered map[string]string
}

// Of returns a session's Process.
func Of(s *session.Session) *Process {
	p, _ := session.Part(s, func(s *session.Session) (*Process, error) {
		alive, cancel := context.WithCancel(context.Background())
		p := &Process{session: s, alive: alive, unanswered: map[string]string{}}
		s.OnClose(func() {
			p.mu.Lock()
			cancel()
			p.mu.Unlock()
			p.beating.Wait()
		})
		return p, nil
	})
	return p
}

func (p *Process) current() messages.Fence {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fence
}

// Status always answers. The first binding that it sees is pinned.
func (p *Process) Status(ctx context.Context) messages.RepresentativeStatus {
	ctx, cancel := context.WithTimeout(ctx, statusWait)
	defer cancel()
	status, err := actors.AskHub(ctx, p.session, messages.DescribeRepresentative{Fence: p.current()})
	if err != nil {
		if ctx.Err() != nil {
			err = messages.Errorf(messages.HubUnreachable, "the hub has not answered in %s", statusWait)
		}
		status.Problem, status.Ownership.State = messages.AsError(err), messages.OwnershipUnknown
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fence.Fingerprint = cmp.Or(p.fence.Fingerprint, status.BindingFingerprint)
	status.PinnedBindingFingerprint = p.fence.Fingerprint
	unresolved := slices.AppendSeq(append([]string{}, status.UnresolvedRequests...), maps.Keys(p.unanswered))
	slices.Sort(unresolved)
	status.UnresolvedRequests = slices.Compact(unresolved)
	return status
}

// pinned returns the fence, and pins the binding if there was none to pin before.
func (p *Process) pinned(ctx context.Context) (messages.Fence, error) {
	if p.current().Fingerprint == "" {
		if status := p.Status(ctx); status.PinnedBindingFingerprint == "" {
			return messages.Fence{}, status.Problem
		}
	}
	return p.current(), nil
}

// lease returns the fence with an epoch, and claims the binding if the process has none.
func (p *Process) lease(ctx context.Context) (messages.Fence, error) {
	fence, err := p.pinned(ctx)
	if err != nil || fence.Epoch != 0 {
		return fence, err
	}
	host, _ := os.Hostname() // Without it the process id still names the owner.
	lease, err := actors.AskHub(ctx, p.session, messages.ClaimBinding{Fence: fence, Owner: fmt.Sprintf("process %d on %s", os.Getpid(), cmp.Or(host, "its machine"))})
	if err != nil {
		return fence, err
	}
	fence.Epoch = lease.Epoch
	p.mu.Lock()
	defer p.mu.Unlock()
	if fence.Epoch > p.fence.Epoch && p.alive.Err() == nil {
		p.fence = fence
		p.beating.Go(func() { p.beat(fence, lease.Heartbeat) })
	}
	return fence, nil
}

// beat renews a lease until it is lost. It never claims one.
func (p *Process) beat(fence messages.Fence, every time.Duration) {
	for pause.For(p.alive, every) == nil {
		_, err := p.session.Ask(p.alive, messages.RenewBinding{Fence: fence})
		if code := messages.CodeOf(err); code == messages.OwnershipRequired || code == messages.BindingMismatch {
			return
		}
	}
}

// asOwner runs ask under the lease. A call that finds the lease lost fails, and only a later one claims it again.
func asOwner[R any](ctx context.Context, p *Process, ask func(messages.Fence) (R, error)) (reply R, err error) {
	fence, err := p.lease(ctx)
	if err != nil {
		return reply, err
	}
	if reply, err = ask(fence); messages.CodeOf(err) == messages.OwnershipRequired {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.fence == fence {
			p.fence.Epoch = 0
		}
	}
	return reply, err
}

// Read returns the oldest replies after the checkpoint.
func (p *Process) Read(ctx context.Context, req messages.RepresentativeRead) (messages.ReplyPage, error) {
	return asOwner(ctx, p, func(fence messages.Fence) (messages.ReplyPage, error) {
		return actors.AskHub(ctx, p.session, messages.ReadReplies{Fence: fence, RepresentativeRead: req})
	})
}

// Deliver moves the checkpoint.
func (p *Process) Deliver(ctx context.Context, req messages.RepresentativeDeliver) (messages.RepliesDelivered, error) {
	return asOwner(ctx, p, func(fence messages.Fence) (messages.RepliesDelivered, error) {
		return actors.AskHub(ctx, p.session, messages.DeliverReplies{Fence: fence, RepresentativeDeliver: req})
	})
}

// Ack tells the coordinator that a reply has arrived.
func (p *Process) Ack(ctx context.Context, req messages.RepresentativeAck) (messages.ReplyAcked, error) {
	return asOwner(ctx, p, func(fence messages.Fence) (messages.ReplyAcked, error) {
		return actors.AskHub(ctx, p.session, messages.AckReply{Fence: fence, RepresentativeAck: req})
	})
}

// Send sends to the coordinator. An error means that this call has sent nothing.
func (p *Process) Send(ctx context.Context, req messages.RepresentativeSend) (messages.Relayed, error) {
	req.RequestID = cmp.Or(req.RequestID, "req-"+strings.ToLower(rand.Text()[:16]))
	if err := p.checkUnanswered(req); err != nil {
		return messages.Relayed{}, err
	}
	guard, err := p.session.Breaker()
	if err != nil {
		return messages.Relayed{}, err
	}
	return asOwner(ctx, p, func(fence messages.Fence) (relayed messages.Relayed, err error) {
		left := false
		err = guard.Do(ctx, func(ctx context.Context) (err error) {
			if err = p.session.Join(ctx); err == nil {
				left = true
				relayed, err = actors.AskHub(ctx, p.session, messages.PostRelay{Fence: fence, RepresentativeSend: req})
			}
			return err
		})
		switch code := messages.CodeOf(err); {
		case left && (code == messages.HubUnreachable || code == messages.Cancelled):
			p.noteAnswer(req, false)
			return messages.Relayed{Outcome: messages.RelayAmbiguous, RequestID: req.RequestID, Advice: ambiguousAdvice}, nil
		case code == messages.RequestIDConflict:
			p.noteAnswer(req, true)
		case err == nil:
			p.noteAnswer(req, true)
			ctx, cancel := context.WithTimeout(ctx, statusWait)
			defer cancel()
			// If this is lost the hub goes on listing the id, and a retry is a duplicate.
			_, _ = p.session.Ask(ctx, messages.SettleRelay{Fence: fence, RequestID: req.RequestID})
		}
		return relayed, err
	})
}

func (p *Process) checkUnanswered(req messages.RepresentativeSend) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch digest, retry := p.unanswered[req.RequestID]; {
	case retry && digest != req.Digest():
		return messages.ErrRelayConflict
	case !retry && len(p.unanswered) >= messages.UnresolvedRelays:
		return messages.Errorf(messages.Overloaded, "%d requests are unresolved; send those again first", len(p.unanswered))
	default:
		return nil
	}
}

func (p *Process) noteAnswer(req messages.RepresentativeSend, answered bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answered {
		delete(p.unanswered, req.RequestID)
	} else {
		p.unanswered[req.RequestID] = req.Digest()
	}
}

// Listen passes each undelivered direct reply to fn once, without its text. It takes no lease and
// outlasts the hub's restarts. It ends when ctx or fn does, or when the binding can no longer be used.
func (p *Process) Listen(ctx context.Context, fn func(messages.Reply) error) error {
	for after := uint64(0); ; {
		var replies []messages.Reply
		fence, err := p.pinned(ctx)
		if err == nil {
			replies, err = actors.AskHub(ctx, p.session, messages.AwaitReplies{Fence: fence, After: after})
		}
		if err != nil && messages.AsError(err).Retryable {
			if err = pause.For(ctx, listenPause); err != nil {
				err = messages.AsError(err)
			}
		}
		if err != nil {
			return err
		}
		for _, reply := range replies {
			if err := fn(reply); err != nil {
				return err
			}
			after = reply.EntryID
		}
	}
}
