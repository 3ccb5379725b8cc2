package claims

import (
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// Hear returns what others have written on a claimed task since its agent was last told, or "". The caller must pass that on.
func (c *Claims) Hear(ctx context.Context, id string) (string, error) {
	news, err := actors.AskHub(ctx, c.hub, messages.ReadNews{ID: id})
	if err != nil || len(news) == 0 {
		return "", err
	}
	_, err = actors.AskHub(ctx, c.hub, news[0].Heard)
	return news[0].Text(), err
}

// HearOrFinish is Finish for an agent that reads the result itself. News comes in place of a verdict.
func (c *Claims) HearOrFinish(ctx context.Context, req messages.TaskFinish, progress func(string)) (messages.Finish, error) {
	for {
		news, err := c.Hear(ctx, req.ID)
		if err != nil {
			return messages.Finish{}, err
		}
		if news != "" {
			next := "Nothing has landed, since there is news on the task. Act on it, and call task_finish again."
			return messages.Finish{ID: messages.TaskID(messages.TaskNumber(req.ID)), State: messages.TaskClaimed, News: news, Next: next}, nil
		}
		if result, err := c.Finish(ctx, req, progress); messages.CodeOf(err) != messages.Steered {
			return result, err
		}
	}
}
