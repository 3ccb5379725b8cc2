package tools

import (
	"context"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

var memoryTools = []*Tool{
	rememberTool(),
	New(Info{
		Name: "recall", ReadOnly: true,
		Description: "Search stored facts by their words. score is 0..1. No query lists the newest.",
	}, recall).with(readsHub),
	forward[messages.Forget](Info{
		Name: "forget", Destructive: true, Idempotent: true,
		Description: "Delete a stored fact.",
	}).with(writesHubAtOnce),
}

func rememberTool() *Tool {
	tool := New(Info{
		Name:        "remember",
		Description: "Store a fact for all agents of this project, or of every project with scope global.",
	}, remember).with(writesHubAtOnce)
	// A retry must find its key although a file has gone since, so the key is looked up first.
	tool.unlisted, tool.writesFirst = []string{"file_sums"}, false
	return tool
}

// remember takes the files' checksums, since the hub reads no files.
func remember(ctx context.Context, call *Call, req messages.Remember) (messages.Remembered, error) {
	names := req.Files
	req.Files, req.FileSums = nil, nil
	for _, name := range names {
		if call.Files().Root == "" {
			return messages.Remembered{}, messages.Errorf(messages.InvalidInput, "this session has no work tree, so it cannot watch files; leave files out")
		}
		path, sum, err := call.Files().Sum(name)
		if err != nil {
			return messages.Remembered{}, err
		}
		if !slices.Contains(req.Files, path) {
			req.Files, req.FileSums = append(req.Files, path), append(req.FileSums, sum)
		}
	}
	return actors.AskHub(ctx, call.Session, req)
}

func recall(ctx context.Context, call *Call, req messages.Recall) (messages.Recalled, error) {
	page, err := actors.AskHub(ctx, call.Session, req)
	call.Files().MarkStale(page.Results)
	return page, err
}
