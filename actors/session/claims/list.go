package claims

import (
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// ListAll returns all the pages of a list of tasks as one.
func ListAll(ctx context.Context, hub actors.Hub, req messages.ListTasks) (all messages.Tasks, err error) {
	for more := true; more; {
		req.Offset, req.Limit = all.Count, messages.MaxTaskLimit
		page, err := actors.AskHub(ctx, hub, req)
		if err != nil {
			return messages.Tasks{}, err
		}
		all.Tasks, all.Count, all.States, more = append(all.Tasks, page.Tasks...), all.Count+page.Count, page.States, page.HasMore
	}
	return all, nil
}
