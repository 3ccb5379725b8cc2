package hooks

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// maxConflicts bounds those that one answer names.
const maxConflicts = 20

// hookCall is one Hook, served on its caller's goroutine.
type hookCall struct {
	messages.Hook
	env  actors.Env
	ref  *actors.Ref
	from actors.Origin

	who    identity
	claims []messages.RunClaim
	answer messages.HookAnswer
}

func ask[R any](ctx context.Context, f *hookCall, request messages.Request[R]) (reply R, err error) {
	answer, err := f.env.Ask(ctx, f.from, request)
	if err != nil {
		return reply, err
	}
	return messages.As[R](answer)
}

func (f *hookCall) serve(ctx context.Context) (messages.HookAnswer, error) {
	err := f.env.Store.View(f.identify)
	if err != nil {
		return f.answer, err
	}
	f.from.Agent, f.from.Project, f.from.Session = f.who.agent, cmp.Or(f.who.project, f.Origin.Project), ""
	f.answer.Agent, f.answer.Connected = f.who.agent, f.who.connected
	switch {
	case f.Kind == messages.HookCommit:
		err = f.checkPaths(ctx)
	case f.Kind == messages.HookTool:
		err = f.afterTool(ctx)
	case f.who.agent == "":
	case f.Kind == messages.HookStart:
		err = f.brief(ctx)
	case f.Kind == messages.HookEdit:
		err = f.lockPaths(ctx)
	case f.Kind == messages.HookStop:
		err = f.stop(ctx)
	case f.Kind == messages.HookTurnEnd:
		err = f.endTurn(ctx)
	case f.Kind == messages.HookIdle:
		err = f.awaitMail(ctx)
	}
	return f.answer, err
}

func (f *hookCall) identify(snap persistence.Snapshot) error {
	var sessions []candidate
	var driven string
	var peerErr error
	tenant := f.from.Tenant
	err := errors.Join(
		persistence.Sessions.In(tenant).Scan(snap, persistence.Range[messages.SessionRecord]{}, func(s messages.SessionRecord) bool {
			if !s.Beside && s.Key == f.from.Key {
				var peer messages.PeerRecord
				peer, _, peerErr = persistence.Peers.In(tenant).Str(s.Agent).Get(snap)
				if s.Conversation == s.Host { // It stands in for the id where a host gives none.
					s.Conversation = ""
				}
				sessions = append(sessions, candidate{s, peer.AgentType})
			}
			return peerErr == nil
		}),
		persistence.RunClaims.In(tenant).Scan(snap, persistence.Range[messages.RunClaim]{}, func(c messages.RunClaim) bool {
			if f.claims = append(f.claims, c); c.Conversation == f.Origin.Conversation {
				driven = c.Agent
			}
			return true
		}),
	)
	f.who = identify(f.Origin, sessions, driven)
	if err = errors.Join(err, peerErr); err != nil || f.from.Key == "" || f.who.connected {
		return err
	}
	switch name, err := f.ownName(snap, f.who.agent); {
	case err != nil || name == f.who.agent:
		return err
	case f.Origin.Agent == "":
		f.who = identity{}
	default:
		origin := f.Origin
		origin.Agent = name
		f.who = identify(origin, sessions, driven)
	}
	return nil
}

// ownName returns a name with the suffix that the caller's key needs, as its sessions and commands get it: the first
// that the key owns, else the first that nobody has used.
func (f *hookCall) ownName(snap persistence.Snapshot, wanted string) (string, error) {
	for n, name := 2, wanted; ; n++ {
		peer, known, err := persistence.Peers.In(f.from.Tenant).Str(name).Get(snap)
		if err != nil || !known || peer.Owner == f.from.Key {
			return name, err
		}
		name = wanted + "-" + strconv.Itoa(n)
	}
}

func (f *hookCall) checkPaths(ctx context.Context) error {
	for _, path := range f.Paths {
		state, err := ask(ctx, f, messages.QueryLock{LockPath: messages.LockPath{Path: path}})
		if err != nil {
			return err
		}
		if state.Locked && state.By != f.who.agent {
			if strings.HasSuffix(state.By, standInSuffix(f.Origin.Conversation)) {
				// The conversation took this lock itself, before it had a session.
				if err := f.endTurnOf(ctx, state.By); err != nil {
					return err
				}
				continue
			}
			if f.answer.Conflicts = append(f.answer.Conflicts, state); len(f.answer.Conflicts) == maxConflicts {
				break
			}
		}
	}
	return nil
}

// lockPaths takes no lock for an edit that it can see will be denied.
func (f *hookCall) lockPaths(ctx context.Context) error {
	if err := f.checkPaths(ctx); err != nil || len(f.answer.Conflicts) > 0 {
		return err
	}
	for _, path := range f.Paths {
		_, err := ask(ctx, f, messages.AcquireLock{LockPath: messages.LockPath{Path: path}, Turn: f.Origin.Conversation})
		if messages.CodeOf(err) == messages.Locked {
			state, err := messages.As[messages.LockState](messages.AsError(err).Details)
			f.answer.Conflicts = append(f.answer.Conflicts, state)
			return err
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *hookCall) endTurn(ctx context.Context) error { return f.endTurnOf(ctx, f.who.agent) }

func (f *hookCall) endTurnOf(ctx context.Context, agent string) error {
	from := f.from
	from.Agent = agent
	_, err := f.env.Ask(ctx, from, messages.EndTurn{Turn: f.Origin.Conversation})
	return err
}

func (f *hookCall) afterTool(ctx context.Context) (err error) {
	if f.RunID != "" {
		if run, err := ask(ctx, f, messages.GetRun{RunID: f.RunID}); err == nil && run.Status == messages.StatusRunning {
			if err := f.claim(ctx, run); err != nil {
				return err
			}
		}
	}
	if f.who.agent != "" {
		f.answer.Mail, err = ask(ctx, f, messages.TakeNewMail{})
	}
	return err
}

func (f *hookCall) claim(ctx context.Context, run messages.RunRecord) error {
	wanted := messages.RunClaim{Conversation: f.Origin.Conversation, RunID: run.ID, Agent: run.Agent}
	if slices.Contains(f.claims, wanted) {
		return nil
	}
	_, err := actors.Ask(ctx, f.ref, f.from, claim{RunClaim: wanted})
	return err
}

func (f *hookCall) brief(ctx context.Context) error {
	peers, peersErr := ask(ctx, f, messages.ListPeers{})
	locks, locksErr := ask(ctx, f, messages.ListLocks{})
	runs, runsErr := ask(ctx, f, messages.ListOpenRuns{})
	unread, unreadErr := ask(ctx, f, messages.AwaitUnread{})
	f.answer.Peers, f.answer.Locks, f.answer.Unread = peers.Peers, locks.Locks, unread
	for _, run := range runs {
		f.answer.Runs = append(f.answer.Runs, messages.HookRun{Run: run})
	}
	return errors.Join(peersErr, locksErr, runsErr, unreadErr)
}

// stop returns the runs that hold this conversation, and ends its turn if there are none.
// A run that no conversation was seen to drive goes to the first of its agent that stops.
func (f *hookCall) stop(ctx context.Context) error {
	runs, err := ask(ctx, f, messages.ListOpenRuns{})
	if err != nil {
		return err
	}
	for _, run := range runs {
		at := slices.IndexFunc(f.claims, func(c messages.RunClaim) bool { return c.RunID == run.ID })
		if run.Status != messages.StatusRunning || at < 0 && f.who.guessed || at >= 0 && f.claims[at].Conversation != f.Origin.Conversation {
			continue
		}
		after, err := actors.Ask(ctx, f.ref, f.from, noteStop{runID: run.ID, event: f.Event, laps: run.Last.Lap})
		if err = errors.Join(err, f.claim(ctx, run)); err != nil {
			return err
		}
		f.answer.Runs = append(f.answer.Runs, messages.HookRun{Run: run, After: after})
	}
	if len(f.answer.Runs) == 0 {
		return f.endTurn(ctx)
	}
	return nil
}

// awaitMail reports mail that has not woken this conversation before.
func (f *hookCall) awaitMail(ctx context.Context) error {
	watching, replace := context.WithCancel(ctx)
	defer replace()
	woken, err := actors.Ask(ctx, f.ref, f.from, takeWatch{conversation: f.Origin.Conversation, replace: replace})
	if err != nil {
		return err
	}
	f.from.WaitUntil = time.Now().Add(min(f.Wait, messages.MaxMeshWait))
	news, err := ask(watching, f, messages.AwaitUnread{After: woken})
	if f.answer.Replaced = watching.Err() != nil; f.answer.Replaced {
		return nil
	}
	if news.Newest > woken {
		f.answer.Unread = news
		f.ref.Tell(woke{scopedID{f.from.Tenant, f.from.Key, f.Origin.Conversation}, news.Newest})
	}
	return err
}
