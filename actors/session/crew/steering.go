package crew

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
)

// maxMailRounds is enough to take all of a full mailbox, and ends the taking under a flood.
const maxMailRounds = messages.MaxMailbox

// isLost reports whether another has ended the claim. Only a task that a person has closed is done with a reason and no commit.
func (a *attempt) isLost(task messages.Task) bool {
	held := task.State == messages.TaskClaimed || task.State == messages.TaskLanding || task.State == messages.TaskDone && (task.Reason == "" || task.Commit != "")
	return !held || task.Claim != a.task.Claim
}

// watchClaim returns the task once another has ended the claim, or nil when ctx ends or the work has made the task done.
func (a *attempt) watchClaim(ctx context.Context) *messages.Task {
	seen := messages.AwaitTask{ID: a.task.ID, Claim: a.task.Claim, Seen: messages.TaskClaimed, Landing: a.task.Landing, Wait: messages.MaxMeshWait}
	for ctx.Err() == nil {
		task, err := actors.AskHub(ctx, a.Session, seen)
		switch {
		case err != nil:
			_ = pause.For(ctx, claimWait)
			continue
		case a.isLost(task):
			return &task
		case task.State == messages.TaskDone:
			return nil
		case task.State == messages.TaskLanding:
			a.log.ref.Tell(queued{a.fence()})
		}
		seen.Seen, seen.Landing = task.State, task.Landing
	}
	return nil
}

// relayMail makes news on the task of the mail that no hook has shown to the agent. The hub's own mail is for the worker, which knows.
// What agents send to many waits for the next lap, so that their chatter holds no work back.
func (a *attempt) relayMail(ctx context.Context) error {
	for round, more := 1, true; more; round++ {
		mail, err := actors.AskHub(ctx, a.Session, messages.TakeNewMail{Ack: len(a.mail) == 0})
		if err != nil {
			return err
		}
		more = len(mail.Messages) > 0 && round < maxMailRounds
		a.mail = slices.DeleteFunc(append(a.mail, mail.Messages...), func(m messages.Mail) bool {
			if messages.IsHub(m.FromPeer) {
				return true
			}
			if m.TargetType != messages.TargetPeer && !messages.IsPerson(m.FromPeer) {
				a.shared = append(a.shared[max(len(a.shared)+1-messages.MaxNewMail, 0):], m)
				return true
			}
			_, refused := actors.AskHub(ctx, a.Session, messages.RelayMail{ClaimFence: a.fence(), From: m.FromPeer, Text: m.Content})
			return refused == nil || messages.CodeOf(refused) == messages.InvalidInput // Any other is kept for the next lap or task.
		})
	}
	return nil
}

// relayMeanwhile relays mail as it comes, until stop is called.
func (a *attempt) relayMeanwhile(ctx context.Context) (stop func()) {
	waiting, cancel := context.WithCancel(ctx)
	var relaying sync.WaitGroup
	relaying.Go(func() {
		for waiting.Err() == nil {
			unread, err := actors.AskHub(waiting, a.Session, messages.AwaitUnread{Wait: messages.MaxMeshWait})
			if err != nil || unread.Count > 0 && a.relayMail(ctx) != nil {
				_ = pause.For(waiting, claimWait)
			}
		}
	})
	return func() {
		cancel()
		relaying.Wait()
	}
}

// hear returns the news that the agent is about to be given.
func (a *attempt) hear(ctx context.Context) (string, error) {
	if err := a.relayMail(ctx); err != nil {
		return "", err
	}
	news, err := a.Claims.Hear(ctx, a.task.ID)
	for _, m := range a.shared {
		news += "\n\nTo all agents, from " + messages.Attribution(m.FromPeer) + ": " + messages.TaskNote{Text: m.Content}.Quoted()
	}
	a.shared = nil
	for line := range strings.Lines(a.Claims.Lander.Mask(news)) {
		a.log.say(false, "%s", strings.TrimSpace(line))
	}
	return news, err
}

// checkHeard fails with messages.Steered if there is news. That spares the gate work that the hub would not take.
func (a *attempt) checkHeard(ctx context.Context) error {
	if err := a.relayMail(ctx); err != nil {
		return err
	}
	news, err := actors.AskHub(ctx, a.Session, messages.ReadNews{ID: a.task.ID})
	if len(news) > 0 {
		return messages.Errorf(messages.Steered, "there is news")
	}
	return err
}
