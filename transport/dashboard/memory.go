package dashboard

import (
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/files"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/person"
)

// memoryEdit names a memory as a project sees it, and for a correction has its new content.
type memoryEdit struct {
	Project string `json:"project"`
	ID      uint64 `json:"id"`
	Content string `json:"content"`
}

// treeOf returns a project's files. Its Root is empty if they are not on this machine.
func (c caller) treeOf(ctx context.Context, project string) (tree files.Tree, err error) {
	s := c.registry.Session()
	if tree.Root, err = person.RootOf(ctx, s, project); err == nil {
		tree.Policy, err = person.PolicyAt(s, tree.Root)
	}
	return tree, err
}

func (c caller) recall(ctx context.Context, req messages.RecallIn) (messages.Recalled, error) {
	page, err := actors.AskHub(ctx, c.registry.Session(), req)
	tree, unreadable := c.treeOf(ctx, req.Project)
	if unreadable != nil {
		tree.Root = "" // Nothing is then marked.
	}
	tree.MarkStale(page.Results)
	return page, err
}

// memory returns a memory with those that it has replaced, or that have replaced it.
func (c caller) memory(ctx context.Context, of memoryEdit) (messages.Recalled, error) {
	return actors.AskHub(ctx, c.in(of.Project), messages.Recall{ID: of.ID, Limit: messages.MaxRecallLimit})
}

// correct supersedes a memory by one with the same tags, scope and pin. Its files count as they are now.
func (c caller) correct(ctx context.Context, edit memoryEdit) (any, error) {
	history, err := c.memory(ctx, edit)
	if err != nil {
		return nil, err
	}
	tree, err := c.treeOf(ctx, edit.Project)
	if err != nil {
		return nil, err
	}
	req := messages.Remember{Content: edit.Content, Supersedes: []uint64{edit.ID}}
	for _, old := range history.Results {
		if old.ID != edit.ID {
			continue
		}
		if req.Tags, req.Scope, req.Pinned = old.Tags, old.Scope, old.Pinned; tree.Root == "" {
			req.Files, req.FileSums = old.Files[:len(old.FileSums)], old.FileSums
			break
		}
		for _, name := range old.Files {
			if path, sum, err := tree.Sum(name); err == nil {
				req.Files, req.FileSums = append(req.Files, path), append(req.FileSums, sum)
			}
		}
	}
	return c.in(edit.Project).Ask(ctx, req)
}

func (c caller) forget(ctx context.Context, edit memoryEdit) (any, error) {
	return c.in(edit.Project).Ask(ctx, messages.Forget{ID: edit.ID})
}
