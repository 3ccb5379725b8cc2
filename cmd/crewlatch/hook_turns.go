package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
)

// baselineSession returns a session in the agent's work tree if gates there have baselines, or may need them. Otherwise it
// returns nil, and the hook stays quick. The hub's word counts too, since the agent may have taken a gate out of the settings.
func (h hookRun) baselineSession(a messages.HookAnswer) *crewlatch.Session {
	if h.project == nil {
		return nil
	}
	declared, err := h.project.Settings()
	newTree := h.event.Kind == messages.HookStop && project.IsLinkedWorkTree(h.project.Tree.Dir)
	if !a.Baselines && !newTree && (err != nil || !declared.NeedBaselines()) {
		return nil
	}
	// Where the hub cannot tell the agent, the conversation still has turns of its own.
	agent := cmp.Or(a.Agent, fmt.Sprintf("%s-%.4x", h.event.Host, sha256.Sum256([]byte(h.event.Conversation+h.event.Subagent))))
	s, _ := h.sys.NewSession(crewlatch.SessionOptions{Agent: agent, Beside: true, AgentType: h.event.Host, Dir: h.project.Root, Toolsets: []string{}})
	return s
}

// markTurn tells the gates' baselines that a conversation or a turn begins, or that the conversation is over.
func (h hookRun) markTurn(ctx context.Context, a messages.HookAnswer) {
	s := h.baselineSession(a)
	if s == nil {
		return
	}
	defer s.Close()
	var err error
	switch {
	case h.event.Kind == messages.HookEnd:
		err = s.EndTurn(ctx, true)
	case h.event.Kind == messages.HookStart && h.event.Subagent == "":
		err = s.TakeBaseline(ctx)
	default:
		err = s.BeginTurn(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "crewlatch: the gates' baselines could not be brought up to date:", oneLine(err.Error()))
	}
}
