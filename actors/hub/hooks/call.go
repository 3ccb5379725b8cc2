package hooks

import (
	"cmp"
	"context"
	"errors"
	"slices"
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

	who identity
	// sessions are those that hold a name, and servers also has those that only serve others.
	sessions, servers []candidate
	claims            []messages.RunClaim
	answer            messages.HookAnswer
}

func ask[R any](ctx context.Context, f *hookCall, request messages.Request[R]) (reply R, err error) {
	answer, err := f.env.Ask(ctx, f.from, request)
	if err != nil {
		return reply, err
	}
	return messages.As[R](answer)
}

func (f *hookCall) serve(ctx context.Context) (messages.HookAnswer, error) {
	if f.Kind == messages.HookStatus {
		return f.pause(ctx)
	}
	err := f.findCaller(ctx)
	if err != nil {
		return f.answer, err
	}
	f.from.Agent, f.from.Project, f.from.Session = f.who.agent, cmp.Or(f.who.project, f.Origin.Project), ""
	f.answer.Agent, f.answer.Connected, f.answer.Root = f.who.agent, f.who.connected, f.who.root
	if f.Kind.BoundsTurn() {
		held, err := ask(ctx, f, messages.ReadBaselines{Root: f.Origin.Root})
		f.answer.TurnRoots = held.TurnRoots
		if f.answer.Baselines = slices.ContainsFunc(held.Pins, func(p messages.Pin) bool { return p.Gate.HasBaseline() }); err != nil {
			return f.answer, err
		}
	}
	switch {
	case f.Kind == messages.HookCommit, f.Kind == messages.HookEdit && f.who.oneOf != nil:
		err = f.checkPaths(ctx)
	case f.Kind == messages.HookTool:
		err = f.afterTool(ctx)
	case f.who.agent == "":
	case f.Kind == messages.HookStart:
		err = f.brief(ctx)
	case f.Kind == messages.HookEdit:
		if err = f.lockPaths(ctx); err == nil && len(f.answer.Conflicts) == 0 {
			err = f.resumeTurn(ctx)
		}
	case f.Kind == messages.HookStop:
		err = f.stop(ctx)
	case f.Kind == messages.HookTurnEnd:
		err = f.endTurn(ctx)
	case f.Kind == messages.HookEnd:
		f.endSessions(func(c candidate) bool { return topOf(c.Agent) == f.who.agent })
		err = f.endTurn(ctx)
	case f.Kind == messages.HookHeard && f.Heard != nil:
		_, err = ask(ctx, f, *f.Heard)
	case f.Kind == messages.HookIdle:
		err = f.awaitMail(ctx)
	}
	if err == nil {
		err = f.trackEdits(ctx)
	}
	return f.answer, err
}

func (f *hookCall) pause(ctx context.Context) (messages.HookAnswer, error) {
	held, err := ask(ctx, f, messages.ReadBaselines{Root: f.Origin.Root})
	for _, pin := range held.Pins {
		if pause := pin.Baseline.Pause; pause.Lasts(time.Now()) {
			f.answer.Pause = &pause
		}
	}
	return f.answer, err
}

// treeOf returns the innermost of the hook's work trees that holds a path.
func (f *hookCall) treeOf(path string) (innermost messages.LockTree) {
	for _, tree := range f.Trees {
		if strings.HasPrefix(path+"/", tree.Dir+"/") && len(tree.Dir) > len(innermost.Dir) {
			innermost = tree
		}
	}
	return innermost
}

func (f *hookCall) checkPaths(ctx context.Context) error {
	for _, path := range f.Paths {
		state, err := ask(ctx, f, messages.QueryLock{LockPath: messages.LockPath{Path: path}, Tree: f.treeOf(path)})
		if err != nil {
			return err
		}
		if state.Locked && f.who.isOthers(state.By, f.Kind == messages.HookCommit) {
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
		_, err := ask(ctx, f, messages.AcquireLock{LockPath: messages.LockPath{Path: path}, Tree: f.treeOf(path), Turn: f.Origin.Conversation})
		if messages.CodeOf(err) == messages.Locked {
			state, err := messages.As[messages.LockState](messages.AsError(err).Details)
			f.answer.Conflicts = append(f.answer.Conflicts, state)
			return err
		}
		if err != nil {
			return err
		}
	}
	if f.Silent {
		return nil
	}
	return f.takeOverlaps(ctx)
}

func (f *hookCall) takeOverlaps(ctx context.Context) (err error) {
	f.answer.Overlaps, err = ask(ctx, f, messages.TakeOverlaps{})
	return err
}

// endTurn frees the turn's locks. A subagent has only the one turn, so its session ends with it.
func (f *hookCall) endTurn(ctx context.Context) error {
	f.endSessions(func(c candidate) bool {
		return f.Origin.Subagent != "" && c.Agent == f.who.agent || f.NoSubagents && messages.ParentOf(c.Agent) == f.who.agent
	})
	return f.endTurnOf(ctx, f.who.agent)
}

// endSessions tells sessions that their caller has gone. One that has its server to itself takes no notice.
func (f *hookCall) endSessions(ended func(candidate) bool) { f.tell(messages.CallerEnded{}, ended) }

func (f *hookCall) tell(event any, whom func(candidate) bool) {
	for _, c := range where(f.sessions, whom) {
		f.env.Announce(messages.Notify{Tenant: f.from.Tenant, Session: c.ID, Event: messages.NewEvent(event)})
	}
}

func (f *hookCall) endTurnOf(ctx context.Context, agent string) error {
	from := f.from
	from.Agent = agent
	_, err := f.env.Ask(ctx, from, messages.EndTurn{Turn: f.Origin.Conversation})
	return err
}

func (f *hookCall) afterTool(ctx context.Context) (err error) {
	if f.RunID != "" {
		run, err := ask(ctx, f, messages.GetRun{RunID: f.RunID})
		if err == nil && run.Gate != nil {
			f.answer.RunDir = run.Gate.Dir()
		}
		if err == nil && run.Status == messages.StatusRunning {
			if err := f.claim(ctx, run); err != nil {
				return err
			}
		}
	}
	if f.who.agent == "" {
		return nil
	}
	if !f.who.guessed && !f.Silent {
		if news, _ := ask(ctx, f, messages.ReadNews{ID: f.Task}); len(news) > 0 { // Otherwise the task's finish brings it.
			f.answer.News = &news[0]
		}
	}
	if f.answer.Mail, err = ask(ctx, f, messages.TakeNewMail{}); err != nil {
		return err
	}
	return f.takeOverlaps(ctx)
}

func (f *hookCall) claim(ctx context.Context, run messages.RunRecord) error {
	wanted := messages.RunClaim{Conversation: f.Origin.Conversation, RunID: run.ID, Agent: run.Agent}
	if slices.Contains(f.claims, wanted) {
		return nil
	}
	return f.store(ctx, persistence.RunClaims.In(f.from.Tenant).Str(run.ID).Put(wanted).Until(time.Now().Add(messages.MaxGateWallclock)))
}

// stop returns the runs and tasks that hold this conversation, and ends its turn if there are none.
// A run that no conversation was seen to drive goes to the first of its agent that stops. A stop's own run is the baseline's to decide on.
func (f *hookCall) stop(ctx context.Context) error {
	runs, err := ask(ctx, f, messages.ListOpenRuns{})
	if err != nil {
		return err
	}
	for _, run := range runs {
		at := slices.IndexFunc(f.claims, func(c messages.RunClaim) bool { return c.RunID == run.ID })
		if run.Status != messages.StatusRunning || run.AtStop() || at < 0 && f.who.guessed || at >= 0 && f.claims[at].Conversation != f.Origin.Conversation {
			continue
		}
		after, err := actors.Ask(ctx, f.ref, f.from, noteStop{runID: run.ID, event: f.Event, laps: run.Last.Lap})
		if err = errors.Join(err, f.claim(ctx, run)); err != nil {
			return err
		}
		f.answer.Runs = append(f.answer.Runs, messages.HookRun{Run: run, After: after})
	}
	if !f.who.guessed {
		if f.answer.Tasks, err = ask(ctx, f, messages.HoldToTasks{}); err != nil {
			return err
		}
	}
	if len(f.answer.Runs) == 0 && !slices.ContainsFunc(f.answer.Tasks, func(t messages.Task) bool { return t.State == messages.TaskClaimed }) {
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
		f.ref.Tell(woke{scopedID{machine{f.from.Tenant, f.from.Key}, f.Origin.Conversation}, news.Newest})
	}
	return err
}
