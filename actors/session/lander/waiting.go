package lander

import (
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// Resume has the target's blocked landings try again, and the session serve its queue. It does not wait for that.
func (l *Lander) Resume(ctx context.Context, t *Target) error {
	_, err := actors.AskHub(ctx, l.Hub, messages.RetryLandings{Queue: t.Queue()})
	l.ref.Tell(serve{t.Queue(), t})
	return err
}

// Open returns the project's open landings in brief, oldest first.
func (l *Lander) Open(ctx context.Context) (open []messages.Landing, err error) {
	for more := true; more && err == nil; {
		var page messages.LandingList
		page, err = actors.AskHub(ctx, l.Hub, messages.ListLandings{Open: true, Limit: messages.MaxLandingLimit, Offset: len(open)})
		open, more = append(open, page.Landings...), page.HasMore
	}
	slices.Reverse(open)
	return open, err
}

// WorkOff serves this repository's queues until none of the open landings can go on by itself, and returns how each
// stands then, oldest first. The blocked ones try again.
func (l *Lander) WorkOff(ctx context.Context, progress func(string)) ([]messages.Landing, error) {
	list, err := actors.AskHub(ctx, l.Hub, messages.ListLandings{Open: true, Limit: 1})
	if err != nil {
		return nil, err
	}
	open, err := l.Open(ctx)
	var landings []messages.Landing
	for _, q := range list.Queues {
		var t *Target
		if err == nil {
			t, err = FindTarget(ctx, l.Root, q.Target)
		}
		if err != nil || t.Queue() != q.QueueID { // It may be another clone's.
			continue
		}
		err = l.Resume(ctx, t)
		for i := 0; i < len(open) && err == nil; i++ {
			if landing := open[i]; landing.Target == t.Name {
				landing, err = l.Follow(ctx, landing.ID, messages.MaxGateWallclock, progress)
				landings = append(landings, landing)
			}
		}
	}
	return landings, err
}
