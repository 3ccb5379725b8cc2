package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// inCrew reports whether the hook's agent works for a crew, which is then its only judge.
func inCrew() bool { return os.Getenv("CREWLATCH_TASK_ID") != "" }

// stop runs a lap of each run that holds the conversation, then holds it to a claimed task, and then puts the stop to the
// on_stop gates. The first that fails sends the agent back to work. Otherwise the turn ends, and the person is told how it did.
func (h hookRun) stop(ctx context.Context, a messages.HookAnswer) []byte {
	refusal, endings := h.runLaps(ctx, a.Agent, a.Runs)
	if refusal != nil {
		return refusal
	}
	for _, task := range a.Tasks {
		if task.State == messages.TaskClaimed {
			return h.event.Refuse(backToTask(task))
		}
		endings = append(endings, fmt.Sprintf("%s is NOT done, and is blocked: %s", task.ID, task.Reason))
	}
	var ending []*crewlatch.Session
	trees := h.turnTrees(ctx, a)
	for _, tree := range trees {
		s, err := h.baselineSession(a, tree)
		if s == nil {
			if err != nil {
				endings = append(endings, notChecked(err))
			}
			continue
		}
		defer s.Close()
		refusal, more, repeated := h.checkTurn(ctx, a, s, tree)
		if refusal != nil || repeated {
			return refusal
		}
		endings, ending = append(endings, more...), append(ending, s)
	}
	for _, s := range ending {
		_ = s.EndTurn(ctx, false) // Otherwise the turn counts as lost, and a person's next changes as the agent's.
	}
	for _, root := range a.TurnRoots {
		stays := slices.ContainsFunc(trees, func(p *project.Project) bool { return p.Root == root })
		if !stays && h.leave(ctx, a, root) && h.event.Subagent == "" { // A subagent leaves its parent's tree.
			endings = append(endings, fmt.Sprintf("the agent has left %s, and this turn's changes there were NOT checked", quoted(root)))
		}
	}
	if len(endings) == 0 {
		return nil
	}
	quick, cancel := context.WithTimeout(ctx, hookPatience)
	defer cancel()
	h.request.Kind = messages.HookTurnEnd
	_, _ = h.sys.Hook(quick, h.request) // Otherwise the turn's locks end when they have been idle.
	return h.event.Notice("crewlatch: " + printable(strings.Join(endings, "; ")))
}

// leave ends the turn in a work tree that the agent has left, and reports whether that has changes that no stop has checked.
// The agent is not sent back for them, since it has used no edit tool there, and they may well be a person's.
func (h hookRun) leave(ctx context.Context, a messages.HookAnswer, root string) (unchecked bool) {
	tree, _ := project.Find(root)
	if tree == nil || tree.Root != root {
		return false // It has been removed.
	}
	s, err := h.baselineSession(a, tree)
	if s == nil {
		return err != nil
	}
	defer s.Close()
	gates, err := s.Checks()
	if err == nil {
		unchecked, err = gates.LeaveTurn(ctx, s.Agent())
	}
	return unchecked || err != nil
}

// checkTurn puts the stop to the on_stop gates of one work tree, and runs the laps that they call for.
func (h hookRun) checkTurn(ctx context.Context, a messages.HookAnswer, s *crewlatch.Session, tree *project.Project) (refusal []byte, endings []string, repeated bool) {
	stop := loop.Stop{Agent: s.Agent(), GoesOn: true}
	if h.event.MayFireTwice() {
		stop.ID = h.event.Fingerprint
	}
	for _, open := range a.Runs {
		if open.Run.Gate.Dir() == tree.Root {
			stop.Judged = append(stop.Judged, open.Run.Gate.Name)
		}
	}
	gates, err := s.Checks()
	if err != nil {
		return nil, []string{notChecked(err)}, false
	}
	opened, err := gates.OpenStopRuns(ctx, stop)
	if endings = opened.Notices; err != nil {
		endings = append(endings, gates.Unchecked(ctx, "", err))
	}
	// Every gate has its lap, so that one state of the tree sends the agent back once.
	var back string
	for _, run := range opened.Runs {
		result, err := gates.LapAtStop(ctx, run.ID, run.Last.Lap)
		switch {
		case err != nil:
			endings = append(endings, gates.Unchecked(ctx, run.Gate.Name, err))
		case result.Status != messages.StatusRunning:
			endings = append(endings, describeEnding(run, result))
		case back == "":
			back = backToWork(run, result)
		default:
			back += alsoFails(run, result, len(back))
		}
	}
	if back != "" {
		return h.event.Refuse(back), nil, false
	}
	if len(endings)+len(stop.Judged) == 0 && lacksSettings(tree) {
		cause := fmt.Errorf("the worktree %s has no %s; commit the file, so that worktrees get it", quoted(tree.Root), settings.ProjectFile)
		endings = append(endings, gates.Unchecked(ctx, "", cause))
	}
	return nil, endings, opened.Repeated
}

// lacksSettings reports whether a worktree has no settings, although those of the main checkout ask for a check at every stop.
func lacksSettings(tree *project.Project) bool {
	if _, err := os.Stat(tree.SettingsPath()); err == nil || tree.Tree.Main == tree.Tree.Dir {
		return false
	}
	main, _ := tree.At(tree.Tree.Main)
	return checksEveryStop(main)
}

// checksEveryStop reports whether a work tree, which may be nil, declares an on_stop gate. Settings that cannot be read may.
func checksEveryStop(tree *project.Project) bool {
	if tree == nil {
		return false
	}
	declared, err := tree.Settings()
	return err != nil || slices.ContainsFunc(slices.Collect(maps.Values(declared.Gates)), func(g settings.Gate) bool { return g.OnStop })
}

func notChecked(cause error) string {
	return "the work was NOT checked: " + messages.AsError(cause).Message
}

// runLaps runs a lap of each of the agent's own loops, up to the first that sends it back to work.
func (h hookRun) runLaps(ctx context.Context, agent string, runs []messages.HookRun) (refusal []byte, endings []string) {
	for _, open := range runs {
		switch result, err := h.lap(ctx, agent, open); {
		case err != nil:
			endings = append(endings, notChecked(fmt.Errorf("the gate of loop %s could not be run: %w", quoted(open.Run.Name), err)))
		case result.Status == messages.StatusRunning:
			return h.event.Refuse(backToWork(open.Run, result)), nil
		default:
			endings = append(endings, describeEnding(open.Run, result))
		}
	}
	return nil, endings
}

func (h hookRun) lap(ctx context.Context, agent string, open messages.HookRun) (result messages.LoopResult, err error) {
	s, err := h.sys.NewSession(crewlatch.SessionOptions{Agent: agent, Beside: true, AgentType: h.event.Host, Dir: open.Run.Gate.Dir(), Toolsets: []string{}})
	if err != nil {
		return result, err
	}
	defer s.Close()
	gates, err := s.Checks()
	if err != nil {
		return result, err
	}
	return gates.LapAtStop(ctx, open.Run.ID, open.After)
}
