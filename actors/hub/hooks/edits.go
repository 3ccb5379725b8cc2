package hooks

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// maxEditedTrees bounds the work trees that are remembered for one turn.
const maxEditedTrees = 64

// trackEdits keeps the work trees that the conversation or subagent has edited since its last prompt, and answers with them where a hook needs them.
func (f *hookCall) trackEdits(ctx context.Context) error {
	editing, asking := f.Kind == messages.HookEdit && len(f.answer.Conflicts) == 0, f.Kind == messages.HookStop || f.answer.RunDir != ""
	if !editing && !asking && (f.Kind != messages.HookPrompt || f.Woken && len(f.answer.TurnRoots) > 0) {
		return nil
	}
	turn := persistence.EditedTrees.In(f.from.Tenant).Str(f.from.Key).Str(f.Origin.Conversation).Str(f.Origin.Subagent)
	var edited []string
	if err := f.env.Store.View(func(snap persistence.Snapshot) (err error) {
		edited, _, err = turn.Page(snap, persistence.Range[string]{}, 0, maxEditedTrees)
		return err
	}); err != nil {
		return err
	}
	var ops []persistence.Op
	switch {
	case asking:
		f.answer.Edited = edited
	case editing:
		for _, tree := range f.Trees {
			if tree.Dir != "" && len(edited) < maxEditedTrees && !slices.Contains(edited, tree.Dir) {
				edited, ops = append(edited, tree.Dir), append(ops, turn.Str(tree.Dir).Put(tree.Dir).Until(time.Now().Add(messages.MaxTurnAge)))
			}
		}
	default:
		for _, dir := range edited {
			ops = append(ops, turn.Str(dir).Delete())
		}
	}
	return f.store(ctx, ops...)
}

// resumeTurn begins a turn for an agent that edits its work tree without a prompt, as after a wake. Otherwise its edits would count as a person's.
// It also has the agent's session learn the baseline's tests.
func (f *hookCall) resumeTurn(ctx context.Context) error {
	root := f.Origin.Root
	if !slices.ContainsFunc(f.Paths, func(path string) bool {
		return strings.HasPrefix(path, root+"/") && len(f.treeOf(path).Dir) <= len(root)
	}) {
		return nil
	}
	held, err := ask(ctx, f, messages.ReadBaselines{Root: root})
	if slices.ContainsFunc(held.Pins, func(p messages.Pin) bool { return p.Gate.Tests != "" }) {
		f.tell(messages.EditBegun{Root: root}, func(c candidate) bool { return c.Agent == topOf(f.who.agent) })
	}
	for _, pin := range held.Pins {
		if err == nil && pin.Gate.HasBaseline() && !slices.ContainsFunc(pin.Baseline.Turns, messages.AgentTurn.ByHook) {
			worked := messages.BaselineEvent{Kind: messages.EventWorked, Agent: f.who.agent, At: messages.Stamp(time.Now())}
			_, err = ask(ctx, f, messages.ReportBaseline{PinName: messages.PinName{Root: root, Gate: pin.Gate.Name}, Event: worked})
		}
	}
	return err
}

func (f *hookCall) store(ctx context.Context, ops ...persistence.Op) (err error) {
	if len(ops) > 0 {
		_, err = actors.Ask(ctx, f.ref, f.from, commit{ops: ops})
	}
	return err
}
