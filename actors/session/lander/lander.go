// Package lander is a session's part in a merge queue. It queues commits, and its
// actor takes rounds from the hub: it merges, runs the gate and moves the target.
package lander

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// roundWait is how long the actor waits for a round before it rests. The hub calls on it when there is one again.
	roundWait = 20 * time.Second
	// progressEvery is the longest time between reports of a call that waits.
	progressEvery = 10 * time.Second
)

// Options configure New.
type Options struct {
	Hub        actors.Hub
	Supervisor *actors.Supervisor
	Shell      *shell.Shell
	Gates      *loop.Gates
	// Root is the project's, and Dir the session's directory.
	Root, Dir string
	// Home returns the data directory, which holds the queue's work trees.
	Home func() (string, error)
	// Mask hides the secrets in what commands print.
	Mask func(string) string
	// Reporter gives pull requests what their tasks have cost.
	Reporter Reporter
}

// Lander is safe for concurrent use.
type Lander struct {
	Options
	ref   *actors.Ref
	sites sites
}

// serve asks the actor to take a queue's rounds. Without a target it finds that by the queue's name.
type serve struct {
	queue  messages.QueueID
	target *Target
}

// server is the actor. It keeps one goroutine for each queue that it serves.
type server struct {
	*Lander
	self *actors.Self
	// asked has each queue that is being served, and the newest request for it that came meanwhile.
	asked map[messages.QueueID]*serve
}

// New starts the actor. Close must be called before the shell closes.
func New(opts Options) (*Lander, error) {
	l := &Lander{Options: opts}
	var err error
	l.ref, err = opts.Supervisor.Start(actors.Spec{
		Name: "lander", Restarts: actors.StandardBudget, Routes: []actors.Route{actors.On((*server).serve)},
		Start: func(self *actors.Self) (any, error) {
			return &server{Lander: l, self: self, asked: map[messages.QueueID]*serve{}}, nil
		},
	})
	return l, err
}

// Close gives up the round that is under way. A move of the target that has begun is finished first.
func (l *Lander) Close() { l.ref.Stop() }

// Serve has the session take a queue's rounds for as long as there are any, if it is this repository's queue. It does not block.
func (l *Lander) Serve(queue messages.QueueID) { l.ref.Tell(serve{queue: queue}) }

func (s *server) serve(req serve) {
	if _, serving := s.asked[req.queue]; serving {
		s.asked[req.queue] = &req
		return
	}
	s.asked[req.queue] = nil
	s.self.Go(func(ctx context.Context) func() {
		if err := s.takeRounds(ctx, req); err != nil && ctx.Err() == nil {
			s.self.Log().Warn("the merge queue is left to other sessions", "error", err)
		}
		return func() {
			again := s.asked[req.queue]
			if delete(s.asked, req.queue); again != nil {
				s.serve(*again)
			}
		}
	})
}

func (l *Lander) takeRounds(ctx context.Context, req serve) (err error) {
	if req.target == nil {
		if req.target, err = FindTarget(ctx, l.Root, req.queue.Target); err != nil || req.target.Queue() != req.queue {
			return err
		}
	}
	for {
		taken, err := actors.AskHub(ctx, l.Hub, messages.TakeRound{Queue: req.queue, Singly: req.target.ViaPulls, Wait: roundWait})
		if err != nil || taken.Kind == "" {
			return err
		}
		if err := PlayRound(ctx, l.Hub, repository{req.target, l}, taken, l.Mask); err != nil && messages.CodeOf(err) != messages.Denied {
			return err
		}
	}
}

// Land queues a branch's commit, and waits for as long as the request says while the queue can go on by itself.
// dir is in the work tree that the request's Cwd names.
func (l *Lander) Land(ctx context.Context, dir string, req messages.Land, progress func(string)) (messages.Landing, error) {
	at, err := locate(ctx, dir)
	if err != nil {
		return messages.Landing{}, err
	}
	target, err := FindTarget(ctx, l.Root, req.Target)
	if err != nil {
		return messages.Landing{}, err
	}
	if at.Common != target.Common {
		return messages.Landing{}, invalid("%s is not a work tree of this project's repository, %s", dir, target.Repo.Dir)
	}
	offer, checkout, err := target.branch(ctx, at.Top, req.Branch)
	if err != nil {
		return messages.Landing{}, err
	}
	if err := l.checkNotUnfinished(ctx, target, offer.Branch, offer.Head); err != nil {
		return messages.Landing{}, err
	}
	var steps errgroup.Group
	var uncommitted []string
	if checkout != "" {
		steps.Go(func() (err error) {
			uncommitted, err = git.Repo{Dir: checkout}.Uncommitted(ctx)
			return err
		})
	}
	steps.Go(func() error { return l.Prepare(ctx, target, &offer, nil) })
	if err := steps.Wait(); err != nil {
		return messages.Landing{}, err
	}
	if err := l.withdrawRewritten(ctx, target, offer); err != nil {
		return messages.Landing{}, err
	}
	if offer.Pull, err = l.openPull(ctx, target, offer); err != nil {
		return messages.Landing{}, err
	}
	offer.Uncommitted = Named(uncommitted)
	landing, err := actors.AskHub(ctx, l.Hub, messages.QueueLanding{Submission: offer})
	if messages.CodeOf(err) == messages.InvalidInput && len(uncommitted) > 0 {
		return landing, invalid("%s. Commit these first: %s", messages.AsError(err).Message, strings.Join(offer.Uncommitted, ", "))
	}
	if err == nil {
		landing, err = l.Await(ctx, target, landing, messages.WaitFor(req.WaitS), progress)
	}
	landing.Uncommitted = offer.Uncommitted
	landing.Next = Next(landing)
	return landing, err
}

// withdrawRewritten cancels the open landings of commits that the branch once had here and has no longer, as after an amend.
// It also cancels those that wait for a person and that the offer includes, since that would ask the same.
// A pull request is updated by the newer commit, so there it cancels those of all earlier ones.
func (l *Lander) withdrawRewritten(ctx context.Context, t *Target, offer messages.Submission) error {
	open, err := l.Open(ctx)
	for _, old := range open {
		if old.Branch != offer.Branch || old.Target != t.Name || old.Head == offer.Head || old.Task != "" {
			continue
		}
		had, _ := t.Repo.Run(ctx, "rev-list", "--walk-reflogs", git.BranchPrefix+offer.Branch, "--") // It fails for what is no branch.
		if kept, err := t.Repo.Contains(ctx, offer.Head, old.Head); err == nil && (!kept || t.ViaPulls || old.Status == messages.LandingAwaitingApproval) && strings.Contains(had, old.Head) {
			if old, err = actors.AskHub(ctx, l.Hub, messages.CancelLanding{ID: old.ID}); err == nil { // Otherwise it has ended or is landing.
				repository{t, l}.Withdraw(ctx, []messages.Landing{old})
			}
		}
	}
	return err
}

// branch resolves what is to land, and returns the work tree that has it checked out, if any.
func (t *Target) branch(ctx context.Context, top, name string) (offer messages.Submission, checkout string, err error) {
	here, revision := git.Repo{Dir: top}, git.BranchPrefix+strings.TrimPrefix(name, git.BranchPrefix)
	if name == "" || name == "HEAD" {
		if name, err = here.SymbolicRef(ctx, "HEAD"); err != nil {
			return offer, "", err
		}
		revision, checkout = "HEAD", top
	}
	if offer.Head, err = here.ResolveCommit(ctx, revision); offer.Head == "" && err == nil && checkout == "" {
		offer.Head, err = here.ResolveCommit(ctx, name)
	}
	switch {
	case offer.Head == "" && checkout != "":
		return offer, "", invalid("%s has no commits yet; commit the work first", top)
	case offer.Head == "":
		return offer, "", messages.Errorf(messages.NotFound, "there is no branch %q; `git branch` lists them", messages.Clip(name, 200))
	case name == "":
		name = offer.Head[:12]
	}
	offer.Branch = strings.TrimPrefix(name, git.BranchPrefix)
	if checkout == "" {
		all, err := t.Repo.Checkouts(ctx)
		if err != nil {
			return offer, "", err
		}
		for _, c := range all {
			if c.Branch == revision && !c.Missing {
				checkout = c.Dir
			}
		}
	}
	return offer, checkout, err
}

// Await serves a landing's queue, and returns once the landing is no longer running or the time is up.
func (l *Lander) Await(ctx context.Context, t *Target, landing messages.Landing, wait time.Duration, progress func(string)) (messages.Landing, error) {
	return l.await(ctx, t, landing, wait, progress, messages.LandingStatus.Running)
}

func (l *Lander) await(ctx context.Context, t *Target, landing messages.Landing, wait time.Duration, progress func(string), while func(messages.LandingStatus) bool) (messages.Landing, error) {
	deadline := time.Now().Add(wait)
	for !landing.Status.Ended() {
		l.ref.Tell(serve{t.Queue(), t})
		left := time.Until(deadline)
		if !while(landing.Status) || left <= 0 {
			break
		}
		progress(strings.TrimSuffix(landing.ID+" is "+string(landing.Status)+": "+landing.Detail, ": "))
		next, err := actors.AskHub(ctx, l.Hub, messages.GetLanding{ID: landing.ID, Seen: landing.Status, SeenDetail: landing.Detail, Wait: min(left, progressEvery)})
		if err != nil {
			return landing, err
		}
		landing = next
	}
	return landing, nil
}

// Next says what a landing's author should do.
func Next(l messages.Landing) (next string) {
	switch l.Status {
	case messages.LandingQueued, messages.LandingTesting:
		next = "It has not landed yet. Land it again to wait; the outcome also comes as mail."
	case messages.LandingInReview:
		next = "It has passed, and is in review. Go on with other work; the outcome comes as mail."
	case messages.LandingFailed:
		next = "Merge " + l.Target + " into the branch, fix what fails, commit, and land again."
	case messages.LandingConflict:
		next = "Merge " + l.Target + " into the branch, mend the files that are named, commit, and land again."
	case messages.LandingAwaitingApproval:
		next = "A person decides, with `crewlatch land approve " + l.ID + "` or `land reject`. Tell the user."
	case messages.LandingBlocked:
		next = "Tell the user what is in the way, and do not clear it yourself. The landing goes on once it has cleared."
		switch l.Cause {
		case messages.BlockedByRateLimit:
			next = "It goes on when the limit has ended. Go on with other work; the outcome comes as mail."
		case messages.BlockedByTarget:
			next = "Land a branch that makes " + l.Target + " pass. This one goes on after that."
		}
	default:
	}
	if l.Pull.Is(messages.PullClosed) {
		next = "Tell the user. Landing it again would open another pull request."
	}
	if len(l.Uncommitted) > 0 {
		next = strings.TrimSpace(next + " The uncommitted files are not part of this landing.")
	}
	return next
}
