package tools

import "github.com/crewlatch/crewlatch/messages"

var memoryTools = []*Tool{
	forward[messages.Remember](Info{
		Name:        "remember",
		Description: "Store a fact for all agents of this project, or of every project with scope global.",
	}).with(writesHubAtOnce),
	forward[messages.Recall](Info{
		Name: "recall", ReadOnly: true,
		Description: "Search stored facts by their words. score is 0..1.",
	}).with(readsHub),
	forward[messages.Forget](Info{
		Name: "forget", Destructive: true, Idempotent: true,
		Description: "Delete a stored fact.",
	}).with(writesHubAtOnce),
}
