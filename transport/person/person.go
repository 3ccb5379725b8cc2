// Package person is the person's side of the list of what needs them: reading it, looking
// into an item, answering one, and being notified. The page and the terminal both use it.
package person

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
	"github.com/crewlatch/crewlatch/transport/tools"
)

func findItem(ctx context.Context, s *session.Session, id string) (messages.AttentionItem, error) {
	list, err := actors.AskHub(ctx, s, messages.ListAttention{})
	if at := slices.IndexFunc(list.Items, func(item messages.AttentionItem) bool { return item.ID == id }); at >= 0 {
		return list.Items[at], nil
	}
	if err == nil {
		err = messages.Errorf(messages.NotFound, "that has been dealt with, or has changed since it was shown; nothing was done")
	}
	return messages.AttentionItem{}, err
}

// Review returns an item with what there is to see of it. That includes what held-out tests printed.
func Review(ctx context.Context, s *session.Session, id string) (review messages.ItemReview, err error) {
	if review.Item, err = findItem(ctx, s, id); err != nil {
		return review, err
	}
	item := review.Item
	switch item.Kind {
	case messages.ItemApproval, messages.ItemDispute, messages.ItemHaltedRun:
		review.Review, err = reviewRun(ctx, s, item)
	case messages.ItemLandingApproval, messages.ItemBlockedLanding, messages.ItemPullRequest:
		review.Landing, review.Review, err = ReviewLanding(ctx, s, item.Project, item.Subject)
	case messages.ItemBlockedTask:
		var found messages.Tasks
		if found, err = actors.AskHub(ctx, s, messages.ListTasks{TaskList: messages.TaskList{ID: item.Subject}, Project: item.Project}); err == nil {
			review.Task = &found.Tasks[0]
		}
	case messages.ItemMail:
	}
	return review, err
}

func reviewRun(ctx context.Context, s *session.Session, item messages.AttentionItem) (*messages.Review, error) {
	gates, err := tools.GatesOf(s)
	if err != nil {
		return nil, err
	}
	review, err := gates.Review(ctx, item.Subject)
	if err != nil {
		return nil, err
	}
	mask := MaskAt(s, review.Dir) // The run may be another project's, with secrets of its own.
	review.Diff, review.HoldoutOutput = mask(review.Diff), mask(review.HoldoutOutput)
	MaskPass(review.Run.Pass, mask)
	return &review, nil
}

// ReviewLanding returns a landing's evidence, and its diff if this machine has the repository.
func ReviewLanding(ctx context.Context, s *session.Session, project, id string) (*messages.Landing, *messages.Review, error) {
	landing, err := actors.AskHub(ctx, s, messages.GetLanding{ID: id, Project: project})
	if err != nil {
		return nil, nil, err
	}
	review := &messages.Review{Files: []messages.FileChange{}, Dispute: landing.Dispute}
	if review.Dir, err = RootOf(ctx, s, project); err != nil {
		return nil, nil, err
	}
	mask := MaskAt(s, review.Dir)
	if landing.Command = mask(landing.Command); review.Dir == "" {
		review.NoDiff = "There is no diff here: the repository is on another machine."
	} else if review.Diff, err = lander.DiffIn(ctx, review.Dir, mask, landing); err != nil {
		review.NoDiff = "There is no diff here: " + messages.AsError(err).Message + "."
	}
	return &landing, review, nil
}

// Answer deals with an item, if that is still as it was shown.
func Answer(ctx context.Context, s *session.Session, answer messages.ItemAnswer) error {
	if err := answer.Validate(); err != nil {
		return err
	}
	item, err := findItem(ctx, s, answer.ID)
	if err != nil {
		return err
	}
	if !slices.Contains(item.Actions, answer.Action) {
		return messages.Errorf(messages.InvalidInput, "the action must be one of %v, not %q", item.Actions, messages.Clip(string(answer.Action), 40))
	}
	approve := answer.Action == messages.ItemApprove
	switch item.Kind {
	case messages.ItemApproval, messages.ItemDispute:
		return Settle(ctx, s, item.Subject, approve, answer.Text)
	case messages.ItemLandingApproval:
		var landing messages.Landing
		if landing, err = actors.AskHub(ctx, s, messages.GetLanding{ID: item.Subject, Project: item.Project}); err == nil {
			_, err = findItem(ctx, s, answer.ID) // The id stands for the tested commit, so this one is the one that was shown.
		}
		if err == nil {
			_, err = s.Ask(ctx, messages.SettleLanding{ID: item.Subject, Project: item.Project, Approve: approve, Tested: landing.Tested, Reason: answer.Text})
		}
		serveQueues(ctx, s)
	case messages.ItemBlockedLanding, messages.ItemPullRequest:
		_, err = s.Ask(ctx, messages.CancelLanding{ID: item.Subject, Project: item.Project})
	case messages.ItemBlockedTask:
		update := messages.TaskUpdate{ID: item.Subject, Action: string(answer.Action), Note: answer.Text}
		_, err = s.Ask(ctx, messages.UpdateTask{TaskUpdate: update, Project: item.Project, Person: true})
	case messages.ItemMail:
		err = answerMail(ctx, s, item, answer)
	case messages.ItemHaltedRun:
		_, err = s.Ask(ctx, messages.DismissItem{RunID: item.Subject})
	}
	if answer.Action == messages.ItemReject || answer.Action == messages.ItemCancel {
		Sweep(ctx, s, item.Project)
	}
	return err
}

// Settle approves or rejects a paused run.
func Settle(ctx context.Context, s *session.Session, runID string, approve bool, reason string) error {
	gates, err := tools.GatesOf(s)
	if err == nil {
		_, err = gates.Settle(ctx, runID, approve, reason)
	}
	return err
}

func answerMail(ctx context.Context, s *session.Session, item messages.AttentionItem, answer messages.ItemAnswer) error {
	id, err := strconv.ParseUint(item.Subject, 10, 64)
	if err != nil {
		return fmt.Errorf("reading the message's id: %w", err)
	}
	if answer.Action == messages.ItemReply {
		if _, err := s.Ask(ctx, messages.PostMail{Send: messages.Send{To: item.Agent, Message: answer.Text, ReplyTo: id}}); err != nil {
			return err
		}
	}
	_, err = s.Ask(ctx, messages.DismissItem{MailID: id})
	return err
}
