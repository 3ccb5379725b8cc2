package main

import (
	"testing"
	"time"

	"github.com/crewlatch/crewlatch/bench/load"
	"github.com/crewlatch/crewlatch/messages"
)

// oneTaskDone is a sound history, in which a task's first landing fails and its second lands, after a change to it.
func oneTaskDone(change func(*load.History)) evidence {
	failed := messages.Landing{ID: "land-1", Status: messages.LandingFailed, Head: "first", Task: "task-1"}
	landed := messages.Landing{ID: "land-2", Status: messages.LandingLanded, Head: "second", Task: "task-1", Commit: "merge"}
	merge := load.Commit{ID: "merge", Tree: "merged", Landing: "land-2"}
	h := load.History{
		Tasks:     []messages.Task{{ID: "task-1", State: messages.TaskDone, Landing: "land-2", Commit: "merge"}},
		Landings:  []messages.Landing{failed, landed},
		TaskCalls: []load.TaskCall{{Call: fine, ID: "task-1", Commit: "merge"}},
		Lands:     []load.LandCall{{Call: fine, Landing: messages.Landing{ID: "land-2", Status: messages.LandingQueued, Head: "second"}}, {Call: fine, Landing: landed}},
		Target:    load.Target{Moves: []load.Commit{merge}, Commits: []load.Commit{merge}, Lines: map[string]bool{"landed": true}},
		Marks:     []load.Mark{{What: load.MarkTree, Token: "merged"}, {What: load.MarkEdit, Token: "landed"}},
		Edits:     []string{"kept", "withdrawn"},
		Withdrawn: []string{"withdrawn"},
		Kept:      map[string]bool{"kept": true},
	}
	change(&h)
	return evidence{History: h}
}

var sound = histories{"one task done": oneTaskDone(func(*load.History) {})}

func TestAnUntestedTargetIsCaught(t *testing.T) {
	judge(t, "target", sound, histories{
		"only the branch passed": oneTaskDone(func(h *load.History) { h.Marks[0].Token = "the branch's" }),
		"moved there and back":   oneTaskDone(func(h *load.History) { h.Target.Moves = append(h.Target.Moves, load.Commit{ID: "x", Tree: "untested"}) }),
	})
}

func TestLostAndDoubledLandingsAreCaught(t *testing.T) {
	again := func(head, task string) evidence {
		return oneTaskDone(func(h *load.History) {
			h.Landings = append(h.Landings, messages.Landing{ID: "land-3", Status: messages.LandingLanded, Head: head, Task: task, Commit: "merge"})
		})
	}
	merged := func(landing string) evidence {
		return oneTaskDone(func(h *load.History) {
			h.Target.Commits = append(h.Target.Commits, load.Commit{ID: "x", Landing: landing})
		})
	}
	judge(t, "landings", sound, histories{
		"not on the target":      oneTaskDone(func(h *load.History) { h.Target.Commits = nil }),
		"one commit twice":       again("second", ""),
		"one task twice":         again("third", "task-1"),
		"merged twice":           merged("land-2"),
		"failed and merged":      merged("land-1"),
		"a commit from nowhere":  merged(""),
		"queued and forgotten":   oneTaskDone(func(h *load.History) { h.Lands[0].Landing.ID = "land-3" }),
		"cancelled and landed":   oneTaskDone(func(h *load.History) { h.Lands[0].Landing.Status = messages.LandingCancelled }),
		"told of another commit": oneTaskDone(func(h *load.History) { h.Lands[1].Landing.Commit = "x" }),
	})
}

func TestATaskThatIsDoneWithoutItsLandingIsCaught(t *testing.T) {
	judge(t, "tasks", sound, histories{
		"with no landing":        oneTaskDone(func(h *load.History) { h.Tasks[0].Landing = "" }),
		"by a failed landing":    oneTaskDone(func(h *load.History) { h.Tasks[0].Landing = "land-1" }),
		"by another's landing":   oneTaskDone(func(h *load.History) { h.Landings[1].Task = "" }),
		"landed and ready again": oneTaskDone(func(h *load.History) { h.Tasks[0].State = messages.TaskReady }),
		"told of another commit": oneTaskDone(func(h *load.History) { h.TaskCalls[0].Commit = "x" }),
	})
}

func TestTwoOwnersAreCaught(t *testing.T) {
	on := func(tool string, c load.Call, fence uint64) load.TaskCall {
		c.Tool = tool
		return load.TaskCall{Call: c, ID: "task-1", Claim: fence}
	}
	first, second := on("task_claim", at("a", 3, 4), 1), on("task_claim", at("b", 7, 8), 2)
	calls := func(calls ...load.TaskCall) evidence { return evidence{History: load.History{TaskCalls: calls}} }
	died := func(when time.Duration, e evidence) evidence {
		e.Deaths = []load.Death{{Life: first.Life, Begin: when, End: when + 1}}
		return e
	}
	denied := on("task_finish", refused(at("a", 7, 8), messages.Denied), 0)
	judge(t, "owners", histories{
		"after a release":        calls(first, on("task_update", at("a", 5, 9), 0), second),
		"after a late release":   calls(on("task_update", unknown(at("a", 1, 2)), 0), first, second),
		"after a closed request": calls(first, on(load.ClosePull, at("", 5, 6), 0), second),
		"given back for no room": calls(first, on("task_claim", refused(at("a", 5, 6), messages.StorageFull), 0), second),
		"after a death":          died(5, calls(first, second)),
		"refused":                calls(first, on("task_claim", refused(at("b", 7, 8), messages.NotReady), 0)),
		"claimed again by it":    calls(first, on("task_claim", at("a", 7, 8), 1)),
		"denied after a release": calls(first, on("task_update", at("a", 5, 6), 0), denied),
	}, histories{
		"while it is held":        calls(first, second),
		"after an older release":  calls(on("task_update", at("a", 1, 2), 0), first, second),
		"after another's release": calls(first, on("task_update", at("c", 5, 6), 0), second),
		"after an older closing":  calls(on(load.ClosePull, at("", 1, 2), 0), first, second),
		"before the death":        died(9, calls(first, second)),
		"one fence twice":         died(5, calls(first, on("task_claim", at("b", 7, 8), 1))),
		"taken away":              calls(first, denied),
	})
}

func TestLostWorkIsCaught(t *testing.T) {
	judge(t, "work", histories{
		"landed, kept and withdrawn": oneTaskDone(func(*load.History) {}),
		"still in its tree":          oneTaskDone(func(h *load.History) { h.Target.Lines, h.Kept["landed"] = nil, true }),
	}, histories{
		"the user's": oneTaskDone(func(h *load.History) { h.Kept = nil }),
		"an agent's": oneTaskDone(func(h *load.History) { h.Target.Lines = nil }),
	})
}

func marked(what, token string) evidence {
	return oneTaskDone(func(h *load.History) { h.Marks = append(h.Marks, load.Mark{What: what, Token: token}) })
}

func TestRefusedContentOnARemoteIsCaught(t *testing.T) {
	judge(t, "remote", histories{"a tested push": marked(load.MarkPushed, "merged"), "a secret that stayed": marked(load.MarkSecret, "x")}, histories{
		"an untested push": marked(load.MarkPushed, "untested"),
		"a secret":         oneTaskDone(func(h *load.History) { h.Target.Secrets = []string{"x"} }),
	})
}

func TestAProcessThatOutlivesItsRunIsCaught(t *testing.T) {
	judge(t, "places", histories{"a fresh server": marked(load.MarkServed, "place")}, histories{
		"met by the next run": marked(load.MarkStale, "place"),
		"left at the end":     {Left: []leftover{{Server: true}}},
	})
}

func TestAVerifiedTaskWithoutItsProofIsCaught(t *testing.T) {
	done := func(gate string, proof messages.ProofKind, unverified, trailer bool) evidence {
		return oneTaskDone(func(h *load.History) {
			h.Tasks[0].Gate, h.Tasks[0].Proof, h.Tasks[0].Unverified = gate, &messages.Proof{Kind: proof}, unverified
			h.Target.Commits[0].Unverified = trailer
		})
	}
	judge(t, "proof", histories{
		"proven":     done(load.ProvingGate, messages.ProofTested, false, false),
		"unverified": done("", messages.ProofUntested, true, true),
	}, histories{
		"with no proof":             oneTaskDone(func(*load.History) {}),
		"untested":                  done(load.ProvingGate, messages.ProofUntested, false, false),
		"by a gate that shows none": done("idle", messages.ProofTested, false, false),
		"only its commit":           done("", messages.ProofUntested, true, false),
	})
}

func TestANoteThatNobodyWasShownIsCaught(t *testing.T) {
	noted := func(e evidence, state messages.TaskState) evidence {
		e.Notes, e.Tasks[0].State = []load.Note{{Task: "task-1", Text: "note"}}, state
		return e
	}
	judge(t, "news", histories{
		"heard":        noted(marked(load.MarkHeard, "note"), messages.TaskDone),
		"not yet done": noted(marked(load.MarkHeard, "other"), messages.TaskReady),
	}, histories{"done without it": noted(marked(load.MarkHeard, "other"), messages.TaskDone)})
}
