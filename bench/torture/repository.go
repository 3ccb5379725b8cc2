package main

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/bench/load"
	"github.com/crewlatch/crewlatch/messages"
)

// checkTarget wants each commit in the target's reflog to have a tree that the gate itself found on disk and passed.
// With pull requests the person moves the target, and checkRemote wants the same of each push.
func checkTarget(e evidence, f *finding) {
	if e.Pulls {
		return
	}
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
		if l := final[c.Landing]; !e.Pulls && (l.Status != messages.LandingLanded || l.Commit != c.ID) { // A person's merge names none.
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
// Such a call of unknown outcome may take effect at any later time. The person ends a claim too, by closing its pull request.
func heldUntil(claim load.TaskCall, calls []load.TaskCall) time.Duration {
	until := time.Duration(math.MaxInt64)
	for _, c := range calls {
		unsure := c.Outcome == load.Unknown && c.Tool != "task_finish"
		givesUp := c.Tool == "task_update" && c.Outcome == load.OK || c.Tool == "task_claim" && c.Code == messages.StorageFull
		if own := c.Agent == claim.Agent; own && unsure || (own && givesUp || c.Tool == load.ClosePull) && c.End > claim.Begin {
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

// checkRemote lets no secret out of its work tree, and no tree be pushed for review that has not passed.
func checkRemote(e evidence, f *finding) {
	marks := countMarks(e)
	for mark := range marks {
		if mark.What == load.MarkSecret || mark.What == load.MarkPushed {
			f.Examined++
		}
		if mark.What == load.MarkPushed && marks[load.Mark{What: load.MarkTree, Token: mark.Token}] == 0 {
			f.violated("the tree %.12s was pushed for review, and never passed the gate", mark.Token)
		}
	}
	for _, secret := range e.Target.Secrets {
		f.violated("the secret %s was published", secret)
	}
}

// checkPlaces lets no run in a place meet a process of an earlier one, and none of them be left at the end.
func checkPlaces(e evidence, f *finding) {
	for _, mark := range e.Marks {
		switch mark.What {
		case load.MarkServed:
			f.Examined++
		case load.MarkStale:
			f.violated("a run in %s found the server of an earlier one", mark.Token)
		}
	}
	for _, left := range e.Left {
		if left.Server {
			f.violated("%q is left of a run in a place", left.Args)
		}
	}
}

// checkProof lets a task be verified only by the one gate that can show a change, and wants its commit to say the same.
func checkProof(e evidence, f *finding) {
	commits := groupBy(e.Target.Commits, func(c load.Commit) string { return c.ID })
	for _, task := range e.Tasks {
		// One whose merge on the remote could not be tested, as on a full disk, is unverified whatever its proof.
		if task.State != messages.TaskDone || task.Unverified && strings.Contains(task.Reason, "after the merge of") {
			continue
		}
		proven := task.Gate == load.ProvingGate && task.Proof != nil && task.Proof.Kind == messages.ProofTested
		if f.Examined++; task.Unverified == proven {
			f.violated("%s, with the gate %q and the proof %q, has unverified = %t", task.ID, task.Gate, task.Proof, task.Unverified)
		}
		if c := commits[task.Commit]; c != nil && c[0].Landing == task.Landing && c[0].Unverified != task.Unverified {
			f.violated("%s has unverified = %t, and its commit %.12s says otherwise", task.ID, task.Unverified, task.Commit)
		}
	}
}

// checkNews lets no task be done before an agent has been shown each note that was written while it was claimed.
func checkNews(e evidence, f *finding) {
	marks, tasks := countMarks(e), groupBy(e.Tasks, func(t messages.Task) string { return t.ID })
	for _, note := range e.Notes {
		if task := tasks[note.Task]; task == nil || task[0].State != messages.TaskDone {
			continue
		}
		if f.Examined++; marks[load.Mark{What: load.MarkHeard, Token: note.Text}] == 0 {
			f.violated("%s is done, and no agent was shown its note %s", note.Task, note.Text)
		}
	}
}
