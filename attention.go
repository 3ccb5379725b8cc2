package crewlatch

import (
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/person"
)

// Attention lists what needs a person, in all of the hub's projects. It starts no hub, and fails with hub_unreachable if none runs.
func (sys *System) Attention(ctx context.Context) (messages.Attention, error) {
	return askDirect(ctx, sys.link, messages.ReachTimeout, messages.ListAttention{})
}

// Attention is System.Attention, and starts a hub as any call does.
func (s *Session) Attention(ctx context.Context) (messages.Attention, error) {
	return actors.AskHub(ctx, s.inner, messages.ListAttention{})
}

// ReviewItem returns an item of that list with its diff, evidence or notes. Offer it to people only.
func (s *Session) ReviewItem(ctx context.Context, id string) (messages.ItemReview, error) {
	return person.Review(ctx, s.inner, id)
}

// AnswerItem deals with an item. It fails with not_found if that has changed since it was listed. Offer it to people only.
func (s *Session) AnswerItem(ctx context.Context, answer messages.ItemAnswer) error {
	return person.Answer(ctx, s.inner, answer)
}

// RunNotify has the session pass each new item to the notify command in the machine's
// settings.toml, if there is one, until stop is called. Call stop before Close.
func (s *Session) RunNotify() (stop func()) { return person.Notify(s.inner) }

// Runs lists runs of any name: the open ones, and then the newest.
func (s *Session) Runs(ctx context.Context, req messages.ListRuns) (messages.RunList, error) {
	list, err := actors.AskHub(ctx, s.inner, req)
	person.MaskRuns(s.inner, list.Runs)
	return list, err
}

// AgentJobs lists the unfinished commands of all MCP sessions on this machine.
func (s *Session) AgentJobs(ctx context.Context) (messages.AgentJobs, error) {
	return actors.AskHub(ctx, s.inner, messages.ListJobs{})
}

// TailJob reads the output of such a command, also after its end.
func (s *Session) TailJob(ctx context.Context, req messages.TailJob) (messages.JobTail, error) {
	return actors.AskHub(ctx, s.inner, req)
}

// CancelJob ends such a command, and returns when its processes are gone.
func (s *Session) CancelJob(ctx context.Context, id string) (messages.JobTail, error) {
	return actors.AskHub(ctx, s.inner, messages.CancelJob{JobID: id})
}
