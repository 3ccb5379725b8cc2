package hooks

import (
	"context"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// maxEditedTrees bounds the work trees that are remembered for one turn.
const maxEditedTrees = 64

// noteEdits adds work trees to those that a caller has edited in its turn, and is answered with all of them.
type noteEdits struct {
	messages.Local[[]string]
	caller  string
	trees   []messages.LockTree
	newTurn bool
}

type turn struct {
	edited []string
	at     time.Time
}

func (t turn) touched() time.Time { return t.at }

func (h *hooks) noteEdits(call actors.Call[[]string], req noteEdits) {
	k := scopedID{machine{call.Tenant, call.Key}, req.caller}
	var edited []string
	if !req.newTurn {
		edited = slices.Clone(h.turns.get(k).edited)
	}
	for _, tree := range req.trees {
		if tree.Dir != "" && len(edited) < maxEditedTrees && !slices.Contains(edited, tree.Dir) {
			edited = append(edited, tree.Dir)
		}
	}
	h.turns.put(k, turn{edited, time.Now()})
	call.Reply(edited)
}

// trackEdits keeps the work trees that the conversation or subagent has edited since its last prompt, and answers with them where a hook needs them.
func (f *hookCall) trackEdits(ctx context.Context) (err error) {
	req := noteEdits{caller: f.Origin.Conversation + "/" + f.Origin.Subagent, newTurn: f.Kind == messages.HookPrompt}
	switch {
	case f.Kind == messages.HookEdit && len(f.answer.Conflicts) == 0, req.newTurn:
		req.trees = f.Trees
		_, err = actors.Ask(ctx, f.ref, f.from, req)
	case f.Kind == messages.HookStop, f.answer.RunDir != "":
		f.answer.Edited, err = actors.Ask(ctx, f.ref, f.from, req)
	}
	return err
}
