package session

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/mod/semver"

	"github.com/crewlatch/crewlatch/messages"
)

// backoff is how the pause between attempts to join grows.
type backoff struct{ first, most time.Duration }

var (
	localBackoff  = backoff{5 * time.Millisecond, time.Second}
	remoteBackoff = backoff{100 * time.Millisecond, 5 * time.Second}
)

// jitter keeps the sessions that lost a hub together from coming back together.
func jitter(d time.Duration) time.Duration { return d/2 + rand.N(d/2+1) }

// final holds for a refusal that no waiting mends. Only a call makes another attempt after it.
func final(err error) bool {
	code := messages.CodeOf(err)
	return code == messages.TrustChanged || code == messages.Denied
}

// joinState is the session's place in the hub at one moment. It is replaced, never changed.
type joinState struct {
	agent      string
	introduced bool
	joined     bool
	// failure is why the last attempt to join failed, and attempted when it began.
	failure   error
	attempted time.Time
	// replaced is closed when there is a newer joinState.
	replaced chan struct{}
}

// presence keeps the session's watch stream open, and starts a hub when there is none.
type presence struct {
	session *Session
	now     atomic.Pointer[joinState]
	// needed has a token while a call waits for the hub.
	needed chan struct{}
	// released says that the session has given up its name.
	released atomic.Bool

	once   sync.Once
	alive  context.Context //nolint:containedctx // it is the session's lifetime
	cancel context.CancelFunc
	keeper sync.WaitGroup
}

func (p *presence) init(s *Session) {
	p.session, p.needed = s, make(chan struct{}, 1)
	p.alive, p.cancel = context.WithCancel(context.Background())
	p.now.Store(&joinState{agent: s.Options.Agent, replaced: make(chan struct{})})
}

func (p *presence) current() *joinState { return p.now.Load() }

func (p *presence) set(next joinState) {
	next.introduced, next.replaced = true, make(chan struct{})
	close(p.now.Swap(&next).replaced)
}

func (p *presence) start(describe func() messages.Join) {
	p.once.Do(func() {
		join := describe()
		p.set(joinState{agent: join.Caller.Agent})
		p.keeper.Go(func() { p.keep(join) })
	})
}

func (p *presence) leave() {
	p.once.Do(func() {})
	p.cancel()
	p.keeper.Wait()
}

// errOlderHub ends a stream to a hub that this session will replace.
var errOlderHub = errors.New("the hub is older than this session")

func (p *presence) keep(join messages.Join) {
	s := p.session
	mayStart, mayReplace := true, s.Starter != nil
	pauses := localBackoff
	if s.Remote() {
		pauses = remoteBackoff
	}
	for pause := time.Duration(0); p.alive.Err() == nil; {
		again := time.After(jitter(pause))
		if final(p.current().failure) {
			again = nil
		}
		select {
		case <-p.needed:
			mayStart = true
		case <-p.alive.Done():
			return
		case <-again:
		}
		attempted := time.Now()
		welcomed, hubVersion, err := p.watch(&join, mayReplace)
		// A hub that was no older has shown that the binary on disk is new enough, so a later old one is worth replacing too.
		mayReplace = mayReplace || welcomed && s.Starter != nil && !p.newerThan(hubVersion)
		switch {
		case errors.Is(err, errOlderHub):
			// Not twice in a row: the binary on disk may be older than this process.
			mayReplace = false
			err = s.Starter.Replace(p.alive, p.retireOlderHub)
		case !welcomed && mayStart && s.Starter != nil && messages.CodeOf(err) == messages.HubUnreachable:
			err = s.Starter.Start(p.alive)
		}
		if err == nil {
			pause = time.Millisecond
			continue
		}
		pause = min(max(2*pause, pauses.first), pauses.most)
		next := joinState{agent: join.Caller.Agent, failure: err, attempted: attempted}
		if !mayStart && s.Starter != nil {
			next.attempted = time.Time{} // It is no answer to a call, which may start a hub.
		}
		if welcomed {
			// A hub that was stopped on purpose stays stopped until a call needs it.
			mayStart, pause = !messages.IsHubStopped(err), pauses.first
			next.attempted = time.Time{}
		}
		p.set(next)
	}
}

// watch holds one stream until it ends. It leaves the name that was given in join, for the next.
func (p *presence) watch(join *messages.Join, mayReplace bool) (welcomed bool, hubVersion string, err error) {
	ctx, cut := context.WithCancelCause(p.alive)
	defer cut(nil)
	join.Beside = join.Beside || p.released.Load()
	err = p.session.Link.Watch(ctx, *join, func(event messages.Event) {
		if event.Topic == messages.Name(messages.Welcome{}) {
			welcome, err := messages.As[messages.Welcome](event.Body)
			if err == nil && mayReplace && !welcome.Team && p.newerThan(welcome.HubVersion) {
				err = errOlderHub
			}
			if err != nil {
				cut(err)
				return
			}
			select {
			case <-p.needed:
			default:
			}
			welcomed, hubVersion, join.Caller.Agent = true, welcome.HubVersion, welcome.Agent
			defer p.set(joinState{agent: welcome.Agent, joined: true})
		}
		p.session.events.publish(event)
	})
	if ctx.Err() != nil {
		return welcomed, hubVersion, context.Cause(ctx)
	}
	return welcomed, hubVersion, err
}

func (p *presence) newerThan(version string) bool {
	return semver.Compare("v"+p.session.Version, "v"+version) > 0
}

// retireOlderHub asks again, since another session may have replaced the hub meanwhile.
func (p *presence) retireOlderHub(ctx context.Context) bool {
	reply, err := p.session.Link.Ask(ctx, messages.Envelope{}, messages.DescribeHub{})
	if err != nil {
		return false
	}
	if info, err := messages.As[messages.HubInfo](reply); err != nil || info.Team != nil || !p.newerThan(info.Version) {
		return false
	}
	_, err = p.session.Link.Ask(ctx, messages.Envelope{}, messages.StopHub{})
	return err == nil || messages.CodeOf(err) == messages.HubUnreachable
}

// await returns when the session has joined, or when an attempt that began after this call has failed.
func (p *presence) await(ctx context.Context, deadline time.Time) (*joinState, error) {
	now := p.current()
	if now.joined {
		return now, nil
	}
	asked := time.Now()
	timeout := time.NewTimer(deadline.Sub(asked))
	defer timeout.Stop()
	for ; !now.joined; now = p.current() {
		if now.attempted.After(asked) {
			return now, now.failure
		}
		select {
		case p.needed <- struct{}{}:
		default:
		}
		select {
		case <-now.replaced:
		case <-p.alive.Done():
			return now, ErrClosed
		case <-ctx.Done():
			return now, messages.AsError(ctx.Err())
		case <-timeout.C:
			if now.failure != nil {
				return now, now.failure
			}
			return now, messages.Errorf(messages.HubUnreachable, "the hub has not answered in %s; see `crewlatch status`", messages.ReachTimeout)
		}
	}
	return now, nil
}
