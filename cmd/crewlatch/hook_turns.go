package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/datadir"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// home returns the project as it is checked out where the agent's session started, else where the agent is now. It may be nil.
func (h hookRun) home(a messages.HookAnswer) *project.Project {
	if a.Root == "" {
		return h.project
	}
	home, _ := project.Find(a.Root)
	return cmp.Or(home, h.project)
}

// editedTrees returns the project's work trees in which the agent has edited files in this turn.
// A task's work tree is left out, since its finish judges that, and an agent may give a task up.
func (h hookRun) editedTrees(ctx context.Context, a messages.HookAnswer) (trees []*project.Project) {
	home := h.home(a)
	if home == nil {
		return nil
	}
	for _, dir := range a.Edited {
		there, _ := home.At(dir)
		if there != nil && there != home {
			if branch, _ := (git.Repo{Dir: dir}).Line(ctx, "branch", "--show-current"); strings.HasPrefix(branch, messages.TaskBranchPrefix) {
				continue
			}
		}
		trees = withTree(trees, there)
	}
	return trees
}

func withTree(trees []*project.Project, tree *project.Project) []*project.Project {
	if tree == nil || slices.ContainsFunc(trees, func(p *project.Project) bool { return p.Root == tree.Root }) {
		return trees
	}
	return append(trees, tree)
}

// turnTrees returns the work trees that the agent's turn belongs to: the one that it is in, and those that it has edited. A repository
// inside a work tree is part of that tree. An agent that is outside the project, and has edited nothing, is where its session started.
func (h hookRun) turnTrees(ctx context.Context, a messages.HookAnswer) []*project.Project {
	trees := h.editedTrees(ctx, a)
	if home := h.home(a); home != nil {
		there, _ := home.At(h.event.Dir)
		if there == nil && len(trees) == 0 {
			there = home
		}
		trees = withTree(trees, there)
	}
	return withTree(trees, h.project)
}

// elsewhereText warns an agent whose run checks a work tree in which it has edited nothing, while it has edited another.
func (h hookRun) elsewhereText(ctx context.Context, a messages.HookAnswer) string {
	if len(a.Edited) == 0 {
		return ""
	}
	var roots []string
	for _, tree := range h.editedTrees(ctx, a) {
		roots = append(roots, tree.Root)
	}
	if len(roots) == 0 || slices.Contains(roots, a.RunDir) {
		return ""
	}
	return fmt.Sprintf("crewlatch: this run checks %s, but your edits are in %s, so it says nothing about them. Call loop_run with that directory as cwd.\n", quoted(a.RunDir), listed(roots))
}

// needsHub reports whether the hook must not give up on the hub at once. Without it a stop would go unchecked, and after a prompt
// the agent's edits could not be told from the person's.
func (h hookRun) needsHub(quickly error) bool {
	if h.event.Kind == messages.HookPrompt && h.project != nil {
		declared, err := h.project.Settings()
		return err == nil && declared.NeedBaselines()
	}
	if h.request.Kind != messages.HookStop || h.project == nil {
		return false
	}
	// The hub may hold a gate that the agent has taken out of the settings, or has deleted with them.
	_, absent := os.Stat(h.project.SettingsPath())
	home, _ := datadir.Find("")
	return checksEveryStop(h.project) || quickly != nil && absent == nil || snapshot.Exists(home, h.project.Root)
}

// askPatiently reaches the hub as a command does, and so starts one or waits for a busy one, and then asks it again.
func (h hookRun) askPatiently(ctx context.Context) (messages.HookAnswer, error) {
	opts := crewlatch.SessionOptions{Beside: true, Dir: h.project.Root, Toolsets: []string{}}
	if err := withSession(opts, nil, func(s *crewlatch.Session) error { return s.Join(ctx) }); err != nil {
		return messages.HookAnswer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, messages.ReachTimeout)
	defer cancel()
	return h.sys.Hook(ctx, h.request)
}

// baselineSession returns a session in a work tree if gates there have baselines, or may need them. Otherwise it returns nil, and the
// hook stays quick. The hub's word on the agent's own directory counts too, since the agent may have taken a gate out of the settings.
func (h hookRun) baselineSession(a messages.HookAnswer, tree *project.Project) (*crewlatch.Session, error) {
	declared, err := tree.Settings()
	mayHold := a.Baselines || tree.Root != h.request.Origin.Root
	mayNeed := h.event.Kind == messages.HookStop && (err != nil || project.IsLinkedWorkTree(tree.Tree.Dir))
	if !mayHold && !mayNeed && (err != nil || !declared.NeedBaselines()) {
		return nil, nil //nolint:nilerr // settings that cannot be read are the stop's to tell of
	}
	// Where the hub cannot tell the agent, the conversation still has turns of its own.
	agent := cmp.Or(a.Agent, fmt.Sprintf("%s-%.4x", h.event.Host, sha256.Sum256([]byte(h.event.Conversation+h.event.Subagent))))
	return h.sys.NewSession(crewlatch.SessionOptions{Agent: agent, Beside: true, AgentType: h.event.Host, Dir: tree.Root, Toolsets: []string{}})
}

// markTurn tells the baselines in a work tree that a conversation or a turn begins or ends.
func (h hookRun) markTurn(ctx context.Context, a messages.HookAnswer, tree *project.Project) error {
	s, err := h.baselineSession(a, tree)
	if s == nil {
		return err
	}
	defer s.Close()
	gates, err := s.Checks()
	switch {
	case err != nil:
		return err
	case h.event.Kind == messages.HookEnd || h.event.Kind == messages.HookStop:
		return gates.EndTurn(ctx, s.Agent(), h.event.Kind == messages.HookEnd)
	case h.event.Kind == messages.HookStart && h.event.Subagent == "":
		return gates.BeginConversation(ctx, s.Agent())
	default:
		return gates.BeginTurn(ctx, s.Agent())
	}
}
