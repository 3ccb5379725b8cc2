package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/bench/load"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// checker holds the evidence to one guarantee.
type checker struct {
	name, unit string
	check      func(evidence, *finding)
}

var checkers = []checker{
	{"lost", "acknowledged writes", checkLost},
	{"doubled", "items written", checkDoubled},
	{"reads", "reads after a write", checkReads},
	{"mail", "messages read", checkMail},
	{"commands", "keyed commands sent more than once", checkCommands},
	{"slots", "commands in a slot", checkSlots},
	{"locks", "calls", checkLocks},
	{"state", "calls", checkState},
	{"gates", "runs that were DONE", checkGates},
	{"target", "moves of the target", checkTarget},
	{"landings", "landings that landed", checkLandings},
	{"tasks", "tasks that were done", checkTasks},
	{"owners", "claims", checkOwners},
	{"work", "uncommitted edits", checkWork},
	{"remote", "secrets written and pushes for review", checkRemote},
	{"places", "runs in a place", checkPlaces},
	{"proof", "tasks that were done", checkProof},
	{"news", "notes on tasks that were then done", checkNews},
	{"processes", "commands that had to be ended", checkProcesses},
	{"health", "calls", checkHealth},
}

func checkerNamed(name string) checker {
	return checkers[slices.IndexFunc(checkers, func(c checker) bool { return c.name == name })]
}

// maxExamples bounds the violations that a finding spells out.
const maxExamples = 5

// finding is what one checker found.
type finding struct {
	Checker    string   `json:"checker"`
	Examined   int      `json:"examined"`
	Unit       string   `json:"unit"`
	Violations int      `json:"violations"`
	Examples   []string `json:"examples,omitempty"`
}

func (f *finding) violated(format string, args ...any) {
	if f.Violations++; len(f.Examples) < maxExamples {
		f.Examples = append(f.Examples, fmt.Sprintf(format, args...))
	}
}

func (c checker) run(all ...evidence) finding {
	f := finding{Checker: c.name, Unit: c.unit}
	for _, e := range all {
		c.check(e, &f)
	}
	return f
}

func groupBy[T any](list []T, key func(T) string) map[string][]T {
	groups := map[string][]T{}
	for _, v := range list {
		groups[key(v)] = append(groups[key(v)], v)
	}
	return groups
}

func writesByItem(e evidence) map[string][]load.Write {
	return groupBy(e.Writes, func(w load.Write) string { return w.Item })
}

// checkLost finds each acknowledged write under the id that its reply gave, and no item whose deletion was acknowledged.
func checkLost(e evidence, f *finding) {
	for item, writes := range writesByItem(e) {
		found := e.Found[item]
		mayBeGone := slices.ContainsFunc(writes, func(w load.Write) bool { return w.Removes && w.Outcome != load.Refused })
		for _, w := range writes {
			if w.Outcome != load.OK || mayBeGone && !w.Removes {
				continue
			}
			switch f.Examined++; {
			case w.Removes && len(found) > 0:
				f.violated("%s was deleted at %s and is back", item, w.End)
			case !w.Removes && (len(found) == 0 || w.ID != "" && !slices.Contains(found, w.ID)):
				f.violated("%s was acknowledged at %s with id %q; found: %q", item, w.End, w.ID, found)
			}
		}
	}
}

// checkDoubled allows one copy of an item, and none if every attempt to write it was refused.
func checkDoubled(e evidence, f *finding) {
	attempts := writesByItem(e)
	f.Examined = len(attempts)
	for item, found := range e.Found {
		switch {
		case len(found) > 1:
			f.violated("%s is there %d times, with ids %q", item, len(found), found)
		case len(found) == 1 && !slices.ContainsFunc(attempts[item], func(w load.Write) bool { return !w.Removes && w.Outcome != load.Refused }):
			f.violated("%s is there, though no call can have written it", item)
		}
	}
}

func checkReads(e evidence, f *finding) {
	f.Examined = len(e.Reads)
	for _, r := range e.Reads {
		if r.Got != r.Want {
			f.violated("%s by %s at %s gave %q, not %q %s", r.Tool, r.Agent, r.End, r.Got, r.Want, r.Error)
		}
	}
}

// checkMail wants each mailbox read in order of id, with nothing shown after its
// acknowledgement, and a message ahead of all that were sent after its send returned.
func checkMail(e evidence, f *finding) {
	sends := writesByItem(e)
	for agent, pages := range groupBy(e.Pages, func(p load.Page) string { return p.Agent }) {
		seen := map[uint64]bool{}
		var newest uint64
		// lastBegun is when the latest send of the messages so far began.
		var lastBegun time.Duration
		for _, page := range pages {
			if !slices.IsSortedFunc(page.Letters, func(a, b load.ReceivedMail) int { return cmp.Compare(a.ID, b.ID) }) {
				f.violated("%s read a page out of order at %s: %v", agent, page.End, page.Letters)
			}
			for _, letter := range page.Letters {
				if letter.ID <= page.Acked {
					f.violated("%s read message %d at %s, having acknowledged %d", agent, letter.ID, page.End, page.Acked)
				}
				if seen[letter.ID] {
					continue
				}
				if f.Examined++; letter.ID < newest {
					f.violated("%s first read message %d after %d", agent, letter.ID, newest)
				}
				seen[letter.ID], newest = true, max(newest, letter.ID)
				for i, send := range sends[letter.Item] {
					if send.Outcome == load.OK && send.End < lastBegun {
						f.violated("%s was sent by %s, and came after a message that was sent from %s", letter.Item, send.End, lastBegun)
					}
					if i == 0 {
						lastBegun = max(lastBegun, send.Begin)
					}
				}
			}
		}
	}
}

func countMarks(e evidence) map[load.Mark]int {
	counts := map[load.Mark]int{}
	for _, mark := range e.Marks {
		counts[mark]++
	}
	return counts
}

// checkCommands lets no command start twice, and none be reported as a success without having run to its end.
func checkCommands(e evidence, f *finding) {
	marks := countMarks(e)
	for token, attempts := range groupBy(e.Commands, func(c load.Command) string { return c.Token }) {
		if attempts[0].Keyed && len(attempts) > 1 {
			f.Examined++
		}
		switch starts := marks[load.Mark{What: load.MarkStart, Token: token}]; {
		case starts > 1:
			f.violated("command %s started %d times in %d calls", token, starts, len(attempts))
		case starts == 1 && !slices.ContainsFunc(attempts, func(c load.Command) bool { return c.Outcome != load.Refused }):
			f.violated("command %s was refused and ran", token)
		case marks[load.Mark{What: load.MarkEnd, Token: token}] == 0 && slices.ContainsFunc(attempts, func(c load.Command) bool { return c.Succeeded }):
			f.violated("command %s succeeded without running to its end", token)
		}
	}
}

// checkSlots lets no two commands that succeeded in the slot overlap.
func checkSlots(e evidence, f *finding) {
	slotted := map[string]bool{}
	for _, c := range e.Commands {
		if c.Slot && c.Succeeded {
			slotted[c.Token] = true
		}
	}
	f.Examined = len(slotted)
	var inside string
	for _, mark := range e.Marks {
		switch {
		case !slotted[mark.Token]:
		case mark.What == load.MarkEnd:
			inside = ""
		case inside != "":
			f.violated("command %s started while %s held the slot", mark.Token, inside)
		default:
			inside = mark.Token
		}
	}
}

func checkGates(e evidence, f *finding) {
	marks := countMarks(e)
	for _, run := range e.Runs {
		if !run.Done {
			continue
		}
		if f.Examined++; !run.MayPass || run.ByCommand && marks[load.Mark{What: load.MarkPass, Token: run.Token}] == 0 {
			f.violated("a run is DONE and its gate did not pass: %+v", run)
		}
	}
}

// checkProcesses allows the leftovers that docs/shell.md names for a session whose helper
// is killed: a process that called setsid, and a command that then ran without a helper.
func checkProcesses(e evidence, f *finding) {
	marks, commands := countMarks(e), map[string]load.Command{}
	for _, c := range e.Commands {
		if commands[c.Token] = c; c.Lingers && marks[load.Mark{What: load.MarkStart, Token: c.Token}] > 0 {
			f.Examined++
		}
	}
	for _, left := range e.Left {
		if left.Server { // It is checkPlaces's.
			continue
		}
		c := commands[left.Token]
		if !left.Escaped && !c.MayLackHelper || !slices.ContainsFunc(e.Faults, func(x fault) bool { return x.Kind == killHelper && x.Life == c.Life && x.At > c.Begin }) {
			f.violated("%q is left, of %+v", left.Args, c)
		}
	}
}

// expectedCodes are the failures that the load provokes, by tool. Those under "" may come from any.
var expectedCodes = map[string][]messages.Code{
	"":                         {load.NoReply, messages.HubUnreachable, messages.Unavailable},
	"mesh_send":                {messages.CircuitOpen},
	"mesh_lock":                {messages.Locked, messages.Deadlock, messages.Denied},
	"mesh_state":               {messages.StateConflict, messages.NotFound},
	"shell_run":                {messages.OutcomeUnknown},
	"shell_job":                {messages.NotFound},
	"task_claim":               {messages.NotReady},
	"task_finish":              {messages.Denied},
	"dashboard update-task":    {messages.InvalidInput, messages.NotReady},
	"task_update":              {messages.Denied, messages.InvalidInput},
	"dashboard send":           {messages.CircuitOpen},
	"dashboard cancel-landing": {messages.InvalidInput, messages.Denied},
	"representative_send":      {messages.CircuitOpen, messages.OwnershipRequired},
	"representative_read":      {messages.OwnershipRequired},
	"representative_deliver":   {messages.OwnershipRequired},
}

// checkHealth wants no failure that the faults do not explain, no call that hangs, and no death that was not dealt.
func checkHealth(e evidence, f *finding) {
	faults := groupBy(e.Faults, func(x fault) string { return x.Kind })
	f.Examined = len(e.Calls)
	for _, c := range e.Calls {
		expected := c.Outcome == load.OK || slices.Contains(expectedCodes[""], c.Code) || slices.Contains(expectedCodes[c.Tool], c.Code)
		if c.Code == messages.StorageFull || strings.Contains(strings.ToLower(c.Error), "no space left") {
			late := c.Tool == "task_finish" || c.Tool == "task_claim" // These collect the outcome of a step that an earlier call has begun.
			expected = slices.ContainsFunc(faults[fillDisk], func(x fault) bool { return x.At < c.End && (late || c.Begin < x.Until+messages.ReachTimeout) })
		}
		if c.Tool == "land" && e.Pulls && strings.Contains(c.Error, messages.NothingToLand) { // The person may merge a pull request as its landing is cancelled.
			expected = slices.ContainsFunc(e.Landings, func(l messages.Landing) bool {
				return l.Status == messages.LandingCancelled && strings.HasSuffix(c.Error, " "+l.Branch)
			})
		}
		if !expected || strings.HasPrefix(c.Error, load.NotStarted) || c.End-c.Begin >= rig.Patience {
			f.violated("%s by %s, from %s to %s: %s: %s", c.Tool, c.Agent, c.Begin, c.End, c.Code, c.Error)
		}
	}
	for _, task := range e.Tasks { // The person merges nothing that fails the gates.
		if task.Source != "" && (len(faults[fillDisk]) == 0 || !strings.Contains(task.Reason, "could not be tested")) {
			f.violated("a session has added %s, since %s", task.ID, task.Reason)
		}
	}
	for _, death := range e.Deaths {
		if death.Unplanned != "" {
			f.violated("a session of %s ended by itself before %s: %s", death.Agent, death.End, death.Unplanned)
		}
	}
	for _, line := range e.Panics {
		f.violated("a session logged %q", messages.Clip(line, 1200))
	}
	hubs := 0 // Badger writes through memory maps, so a disk that another fills to the last byte may end one.
	for _, line := range e.HubLog {
		if len(faults[fillDisk]) > 0 && (strings.Contains(line, "Create a new file") || strings.Contains(line, string(messages.StorageFull))) {
			continue // The hub has found no room, or a log file that Badger could not fill, and opens at a later try.
		}
		if strings.Contains(line, "the hub is running") {
			hubs++
		} else if strings.Contains(line, "level=ERROR") && !strings.Contains(line, "a hub is already running") { // It gave way to a frozen one.
			f.violated("the hub logged %q", messages.Clip(line, 600))
		}
	}
	if ended := len(faults[killHub]) + len(faults[killStarting]) + len(faults[killStopping]) + len(faults[stopHub]) + len(faults[fillDisk]); hubs > ended+1 && !e.Clustered {
		f.violated("%d hubs ran, and only %d were ended", hubs, ended)
	}
}
