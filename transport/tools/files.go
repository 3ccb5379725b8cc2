package tools

import (
	"context"

	"github.com/crewlatch/crewlatch/internal/search"
	"github.com/crewlatch/crewlatch/messages"
)

var fileTools = []*Tool{
	New(Info{
		Name: "file_read", ReadOnly: true, ReadsOnlyFiles: true,
		Description: "Read a text file. path is relative to the work tree.",
	}, func(_ context.Context, call *Call, req messages.FileRead) (messages.FilePage, error) {
		return call.Files().Read(req)
	}).with(traits{effect: noEffect, cwd: func(args any) string { return args.(messages.FileRead).Cwd }, maskOnly: []string{"content"}}),
	New(Info{
		Name: "file_search", ReadOnly: true, ReadsOnlyFiles: true, Cacheable: true,
		Description: "Find lines in the work tree by regular expression. Honours .gitignore.",
	}, func(ctx context.Context, call *Call, req messages.FileSearch) (messages.FileMatches, error) {
		return search.Search(ctx, call.Files(), req)
	}).with(traits{effect: noEffect, cwd: func(args any) string { return args.(messages.FileSearch).Cwd }, maskOnly: []string{"text"}}),
}
