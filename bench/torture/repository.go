package main

import (
	"math"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/bench/load"
	"github.com/crewlatch/crewlatch/messages"
)

// checkTarget wants each commit in the target's reflog to have a tree that the gate itself found on disk and passed.
func checkTarget(e evidence, f *finding) {
	marks := countMarks(e)
	f.Examined = len(e.Target.Moves)
	for _, move := range e.Target.Moves {
		if marks[load.Mark{What: load.MarkTree, Token: move.Tree}] == 0 {
			f.violated("the target was moved to %.12s, whose tree %.12s never passed the gate", move.ID, move.Tree)
		}
	}
}

func landingsByID(e evidence) map[string]messages.Landing {
	byID := map[string]messages.Landing{}
	for _, l := range e.Landings {
		byID[l.ID] = l
	}
	return byID
}

// checkLandings wants the hub's records and the target's history to agree, each commit and each task to land once, and each answer to hold.
func checkLandings(e evidence, f *finding) {
	final, commits := landingsByID(e), groupBy(e.Target.Commits, func(c load.Commit) string { return c.ID })
	landedAs := map[string]string{}
	for _, l := range e.Landings {
		if l.Status != messages.LandingLanded {
			continue
		}
		if f.Examined++; commits[l.Commit] == nil {
			f.violated("%s has landed as %.12s, which the target does not have", l.ID, l.Commit)
		}
		for _, what := range []string{l.Head, l.Task} {
			if other := landedAs[what]; other != "" && what != "" {
				f.violated("%s has landed twice, as %s and %s", what, l.ID, other)
			}
			landedAs[what] = l.ID
		}
	}
	for _, c := range e.Target.Commits {
		if l := final[c.Landing]; l.Status != messages.LandingLanded || l.Commit != c.ID {
			f.violated("the target has %.12s of %q, which is recorded as %q with the commit %.12q", c.ID, c.Landing, l.Status, l.Commit)
		}
	}
	for _, c := range e.Lands {
		told, l := c.Landing, final[c.Landing.ID]
		if l.Head != told.Head || told.Status.Ended() && (l.Status != told.Status || l.Commit != told.Commit) {
			f.violated("%s was told at %s that %s of %.12s is %s, and it ended as %q of %.12q", c.Agent, c.End, told.ID, told.Head, told.Status, l.Status, l.Head)
		}
	}
}

// checkTasks wants a task to be done if and only if its landing has landed, and each answer that said so to hold.
func checkTasks(e evidence, f *finding) {
	landings, final := landingsByID(e), map[string]messages.Task{}
	for _, task := range e.Tasks {
		if final[task.ID] = task; task.State != messages.TaskDone {
			continue
		}
		l := landings[task.Landing]
		if f.Examined++; l.Status != messages.LandingLanded || l.Task != task.ID || l.Commit != task.Commit {
			f.violated("%s is done with the commit %.12q, and its landing %q is %q, of %q", task.ID, task.Commit, task.Landing, l.Status, l.Task)
		}
	}
	for _, l := range e.Landings {
		if l.Status == messages.LandingLanded && l.Task != "" && final[l.Task].State != messages.TaskDone {
			f.violated("%s has landed as %s, and is %q", l.Task, l.ID, final[l.Task].State)
		}
	}
	for _, c := range e.TaskCalls {
		if c.Commit != "" && final[c.ID].Commit != c.Commit {
			f.violated("%s was told at %s that %s is done as %.12s, and it has the commit %.12q", c.Agent, c.End, c.ID, c.Commit, final[c.ID].Commit)
		}
	}
}

// checkOwners lets no fence go to two sessions. While a session surely holds a task, no other may be granted it, and its own finish is not denied.
func checkOwners(e evidence, f *finding) {
	died := map[load.Life]time.Duration{}
	for _, death := range e.Deaths {
		died[death.Life] = death.Begin
	}
	for id, calls := range groupBy(e.TaskCalls, func(c load.TaskCall) string { return c.ID }) {
		for _, claim := range calls {
			if claim.Claim == 0 {
				continue
			}
			f.Examined++
			until := heldUntil(claim, calls)
			if death, ok := died[claim.Life]; ok {
				until = min(until, death)
			}
			for _, c := range calls {
				switch held, other := c.Begin > claim.End && c.End < until, c.Claim != 0 && c.Agent != claim.Agent; {
				case other && (held || c.Claim == claim.Claim):
					f.violated("%s got claim %d on %s at %s, while %s had claim %d from %s", c.Agent, c.Claim, id, c.End, claim.Agent, claim.Claim, claim.End)
				case held && c.Life == claim.Life && c.Code == messages.Denied:
					f.violated("%s claimed %s at %s, and had lost it at %s: %s", claim.Agent, id, claim.End, c.End, c.Error)
				}
			}
		}
	}
}

// heldUntil returns when a claim's agent first may have given the task up: by a release, or by a claim that failed halfway and is given back.
// Such a call of unknown outcome may take effect at any later time.
func heldUntil(claim load.TaskCall, calls []load.TaskCall) time.Duration {
	until := time.Duration(math.MaxInt64)
	for _, c := range calls {
		unsure := c.Outcome == load.Unknown && c.Tool != "task_finish"
		if c.Agent == claim.Agent && (unsure || c.Tool == "task_update" && c.Outcome == load.OK && c.End > claim.Begin) {
			until = min(until, c.Begin)
		}
	}
	return until
}

// checkWork finds each line that the user or an agent wrote, where it was written or on the target.
func checkWork(e evidence, f *finding) {
	edits := slices.Clone(e.Edits)
	for _, mark := range e.Marks {
		if mark.What == load.MarkEdit {
			edits = append(edits, mark.Token)
		}
	}
	f.Examined = len(edits)
	for _, line := range edits {
		if !e.Kept[line] && !e.Target.Lines[line] && !slices.Contains(e.Withdrawn, line) {
			f.violated("the edit %s is gone", line)
		}
	}
}
