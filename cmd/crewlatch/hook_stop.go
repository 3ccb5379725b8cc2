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

// maxGateText keeps the reason within what hosts pass on.
const maxGateText = 6000

// maxEndingDetail bounds what the person is told of a run's last lap, in bytes.
const maxEndingDetail = 300

// stop runs a lap of each run that holds the conversation, then holds it to a claimed task, and then runs a lap of each on_stop gate that has to check the turn.
// The first that fails sends the agent back to work. Otherwise the turn ends, and the person is told how each run did.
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
	for _, tree := range h.turnTrees(ctx, a) {
		refusal, more := h.checkTurn(ctx, a, tree)
		if endings = append(endings, more...); refusal != nil {
			return refusal
		}
	}
	if len(endings) == 0 {
		return nil
	}
	quick, cancel := context.WithTimeout(ctx, hookPatience)
	defer cancel()
	h.request.Kind = messages.HookTurnEnd
	_, _ = h.sys.Hook(quick, h.request) // Otherwise the turn's locks end when they have been idle.
	return h.event.Notice("crewlatch: " + strings.Join(endings, "; "))
}

// checkTurn runs a lap of each on_stop gate that has to check the turn in one work tree.
func (h hookRun) checkTurn(ctx context.Context, a messages.HookAnswer, tree *project.Project) (refusal []byte, endings []string) {
	s := h.baselineSession(a, tree)
	if s == nil {
		if _, err := tree.Settings(); err != nil {
			endings = append(endings, notChecked(err))
		}
		return nil, endings
	}
	defer s.Close()
	var judged []string
	for _, open := range a.Runs {
		if open.Run.Gate.Dir() == tree.Root {
			judged = append(judged, open.Run.Gate.Name)
		}
	}
	opened, err := s.OpenStopRuns(ctx, judged...)
	if err != nil {
		endings = append(endings, notChecked(err))
	}
	for _, gate := range opened.GivenUp {
		endings = append(endings, fmt.Sprintf("the work is NOT done: the gate %s has not passed, and its runs were ended", quoted(gate)))
	}
	for _, id := range opened.Paused {
		endings = append(endings, "the latest changes were NOT checked, since run "+id+" still waits for you")
	}
	var runs []messages.HookRun
	for _, run := range opened.Runs {
		runs = append(runs, messages.HookRun{Run: run, After: run.Last.Lap})
	}
	refusal, more := h.runLaps(ctx, s.Agent(), runs)
	if refusal != nil {
		return refusal, nil
	}
	if endings = append(endings, more...); len(endings)+len(judged) == 0 && lacksSettings(tree) {
		endings = append(endings, fmt.Sprintf("the work in %s was NOT checked, since that worktree has no %s; commit the file, so that worktrees get it", quoted(tree.Root), settings.ProjectFile))
	}
	_ = s.EndTurn(ctx, false) // Otherwise a person's next changes count as the agent's.
	return nil, endings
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

// runLaps runs a lap of each run, up to the first that sends the agent back to work.
func (h hookRun) runLaps(ctx context.Context, agent string, runs []messages.HookRun) (refusal []byte, endings []string) {
	for _, open := range runs {
		result, err := h.lap(ctx, agent, open)
		ending := fmt.Sprintf("loop %s is %s (%s) at lap %d", quoted(open.Run.Name), result.Status, result.Reason, result.Laps)
		switch {
		case err != nil:
			ending = fmt.Sprintf("the gate of loop %s could not be run: %v", quoted(open.Run.Name), err)
		case result.Status == messages.StatusRunning:
			return h.event.Refuse(backToWork(open.Run, result)), nil
		case result.Status != messages.StatusDone && result.Status != messages.StatusPause && len(result.Ledger) > 0:
			ending += ", and the work is NOT done: " + messages.Clip(result.Ledger[len(result.Ledger)-1].Detail, maxEndingDetail)
		case result.Tests != nil && len(result.Tests.Known) > 0:
			ending += ", with known failures: " + messages.Clip(listed(result.Tests.Known), maxEndingDetail)
		}
		endings = append(endings, ending)
	}
	return nil, endings
}

func (h hookRun) lap(ctx context.Context, agent string, open messages.HookRun) (result messages.LoopResult, err error) {
	s, err := h.sys.NewSession(crewlatch.SessionOptions{Agent: agent, Beside: true, AgentType: h.event.Host, Dir: open.Run.Gate.Dir()})
	if err != nil {
		return result, err
	}
	defer s.Close()
	// Ending its turn is the agent's claim to be done.
	lap := messages.LoopLap{RunID: open.Run.ID, ClaimedDone: true, After: &open.After}
	for result.LapPending = true; result.LapPending && err == nil; {
		result, err = s.LoopLap(ctx, lap)
	}
	return result, err
}

func backToWork(run messages.RunRecord, result messages.LoopResult) string {
	text := fmt.Sprintf("crewlatch: loop %s is not done: its gate failed on lap %d of %d.", quoted(run.Name), result.Laps, run.Bounds.MaxIterations)
	if len(result.Tampered) > 0 {
		text += "\nRestore these protected files: " + listed(result.Tampered)
	}
	return fmt.Sprintf("%s\n%s\nFix the cause, then end your turn again or call loop_lap(run_id=%q).%s",
		text, messages.Clip(loop.Explain(result.GateOutput, result.Tests), maxGateText), run.ID, loop.WayOut)
}
