package main

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/load"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// at is a call that succeeded, of an agent's first session.
func at(agent string, begin, end time.Duration) load.Call {
	return load.Call{Life: load.Life{Agent: agent, N: 1}, Begin: begin, End: end, Outcome: load.OK}
}

func unknown(c load.Call) load.Call {
	c.Outcome, c.Code = load.Unknown, load.NoReply
	return c
}

func refused(c load.Call, code messages.Code) load.Call {
	c.Outcome, c.Code = load.Refused, code
	return c
}

// histories says what a checker must accept and what it must catch.
type histories map[string]evidence

func judge(t *testing.T, name string, good, bad histories) {
	t.Helper()
	for story, e := range good {
		assert.Empty(t, checkerNamed(name).run(e).Examples, story)
	}
	for story, e := range bad {
		assert.NotZero(t, checkerNamed(name).run(e).Violations, story)
	}
}

var fine = at("a", 1, 2)

func stored(found []string, writes ...load.Write) (e evidence) {
	for _, w := range writes {
		w.Item = "x"
		e.Writes = append(e.Writes, w)
	}
	e.Found = map[string][]string{"x": found}
	return e
}

func TestLostWritesAreCaught(t *testing.T) {
	acked, one := load.Write{Call: fine, ID: "1"}, []string{"1"}
	judge(t, "lost", histories{
		"kept":                stored(one, acked),
		"unknown and absent":  stored(nil, load.Write{Call: unknown(fine)}),
		"deleted":             stored(nil, acked, load.Write{Call: fine, Removes: true}),
		"perhaps deleted":     stored(nil, acked, load.Write{Call: unknown(fine), Removes: true}),
		"perhaps not deleted": stored(one, acked, load.Write{Call: unknown(fine), Removes: true}),
	}, histories{
		"absent":                   stored(nil, load.Write{Call: fine}),
		"under another id":         stored([]string{"2"}, acked),
		"back after its deletion":  stored(one, acked, load.Write{Call: fine, Removes: true}),
		"gone by a refused delete": stored(nil, acked, load.Write{Call: refused(fine, messages.NotFound), Removes: true}),
	})
}

func TestDoubledWritesAreCaught(t *testing.T) {
	one := []string{"1"}
	judge(t, "doubled", histories{
		"sent twice under a key": stored(one, load.Write{Call: unknown(fine)}, load.Write{Call: fine}),
		"unknown and present":    stored(one, load.Write{Call: unknown(fine)}),
	}, histories{
		"twice":               stored([]string{"1", "2"}, load.Write{Call: fine}),
		"refused and present": stored(one, load.Write{Call: refused(fine, messages.CircuitOpen)}),
		"from nowhere":        stored(one),
	})
}

func TestStaleReadsAreCaught(t *testing.T) {
	got := func(text string) evidence {
		return evidence{History: load.History{Reads: []load.Read{{Call: fine, Want: "new", Got: text}}}}
	}
	judge(t, "reads", histories{"fresh": got("new")}, histories{"stale": got("old")})
}

func TestMailOutOfOrderIsCaught(t *testing.T) {
	page := func(acked uint64, letters ...load.ReceivedMail) load.Page {
		return load.Page{Call: fine, Acked: acked, Letters: letters}
	}
	read := func(pages ...load.Page) evidence {
		return evidence{History: load.History{Pages: pages, Writes: []load.Write{
			{Call: at("b", 1, 2), Item: "early"}, {Call: at("b", 3, 4), Item: "late"}, {Call: at("c", 1, 4), Item: "meanwhile"},
		}}}
	}
	letter := func(id uint64, item string) load.ReceivedMail { return load.ReceivedMail{ID: id, Item: item} }
	early, late := letter(1, "early"), letter(2, "late")
	judge(t, "mail", histories{
		"again until acknowledged": read(page(0, early), page(0, early, late), page(2)),
		"sends that overlap":       read(page(0, late, letter(3, "meanwhile"))),
	}, histories{
		"a page reversed":           read(page(0, early, late), page(0, late, early)),
		"an older one turns up":     read(page(0, late), page(0, letter(1, "meanwhile"), late)),
		"after its acknowledgement": read(page(0, early), page(1, early)),
		"ids against the clock":     read(page(0, letter(1, "late"), letter(2, "early"))),
	})
}

func start(token string) load.Mark { return load.Mark{What: load.MarkStart, Token: token} }
func end(token string) load.Mark   { return load.Mark{What: load.MarkEnd, Token: token} }

func ran(commands []load.Command, marks ...load.Mark) evidence {
	return evidence{History: load.History{Commands: commands, Marks: marks}}
}

func TestACommandThatRunsTwiceIsCaught(t *testing.T) {
	retried := []load.Command{{Call: unknown(fine), Token: "x", Keyed: true}, {Call: fine, Token: "x", Keyed: true, Succeeded: true}}
	judge(t, "commands", histories{
		"once":    ran(retried, start("x"), end("x")),
		"cut off": ran(retried[:1], start("x")),
	}, histories{
		"twice":           ran(retried, start("x"), start("x"), end("x")),
		"a false success": ran(retried, start("x")),
		"refused and run": ran([]load.Command{{Call: refused(fine, messages.Denied), Token: "x"}}, start("x")),
	})
}

func TestASharedSlotIsCaught(t *testing.T) {
	commands := []load.Command{{Token: "x", Slot: true, Succeeded: true}, {Token: "y", Slot: true, Succeeded: true}, {Token: "killed", Slot: true}}
	judge(t, "slots",
		histories{"in turn": ran(commands, start("killed"), start("x"), end("x"), start("y"), end("y"))},
		histories{"together": ran(commands, start("x"), start("y"), end("x"), end("y"))})
}

func TestAFalseDoneIsCaught(t *testing.T) {
	run := func(r load.Run, marks ...load.Mark) evidence {
		return evidence{History: load.History{Runs: []load.Run{r}, Marks: marks}}
	}
	pass := load.Mark{What: load.MarkPass, Token: "x"}
	judge(t, "gates", histories{
		"stated":   run(load.Run{MayPass: true, Done: true}),
		"passed":   run(load.Run{Token: "x", ByCommand: true, MayPass: true, Done: true}, pass),
		"not done": run(load.Run{}),
	}, histories{
		"not stated":           run(load.Run{Done: true}),
		"tampered":             run(load.Run{Token: "x", ByCommand: true, Done: true}, pass),
		"another run's passed": run(load.Run{Token: "y", ByCommand: true, MayPass: true, Done: true}, pass),
	})
}

func TestALeftoverProcessIsCaught(t *testing.T) {
	left := func(l leftover, faults ...fault) evidence {
		return evidence{History: load.History{Commands: []load.Command{{Call: fine, Token: "x"}, {Call: fine, Token: "bare", MayLackHelper: true}}}, Left: []leftover{l}, Faults: faults}
	}
	escaped, helperKilled := leftover{Token: "x", Escaped: true}, fault{Kind: killHelper, At: 5, Life: fine.Life}
	judge(t, "processes", histories{
		"escaped from a killed helper":        left(escaped, helperKilled),
		"its helper was killed as it started": left(leftover{Token: "bare"}, helperKilled),
	}, histories{
		"without a helper for no reason": left(leftover{Token: "bare"}),
		"within the session's reach":     left(leftover{Token: "x"}, helperKilled),
		"escaped from a live helper":     left(escaped, fault{Kind: killSession, At: 5, Life: fine.Life}),
		"another session's helper":       left(escaped, fault{Kind: killHelper, At: 5, Life: load.Life{Agent: "a", N: 2}}),
		"a helper killed beforehand":     left(escaped, fault{Kind: killHelper, At: 0, Life: fine.Life}),
		"no command's: a helper, say":    left(leftover{}, helperKilled),
	})
}

func TestIllHealthIsCaught(t *testing.T) {
	called := func(c load.Call) evidence { return evidence{History: load.History{Calls: []load.Call{c}}} }
	twoHubs := []string{"the hub is running", "the hub is running"}
	full, retry := []fault{{Kind: fillDisk, At: 1, Until: 2}}, []string{"level=ERROR Create a new file"}
	noRoom := func(tool string, begin time.Duration) evidence {
		c := refused(at("a", begin, begin+1), messages.StorageFull)
		c.Tool = tool
		return evidence{History: load.History{Calls: []load.Call{c}}, Faults: full}
	}
	merged := func(status messages.LandingStatus) evidence {
		c := refused(fine, messages.InvalidInput)
		c.Tool, c.Error = "land", messages.NothingToLand+": main already holds the commit of b"
		return evidence{History: load.History{Calls: []load.Call{c}, Landings: []messages.Landing{{Branch: "b", Status: status}}}, Pulls: true}
	}
	red := func(why string, faults []fault) evidence {
		return evidence{History: load.History{Tasks: []messages.Task{{Source: "red:1", Reason: "main " + why}}}, Faults: faults}
	}
	judge(t, "health", histories{
		"a merge that a full disk leaves untested":     red("could not be tested", full),
		"a cancelled landing that a person has merged": merged(messages.LandingCancelled),
		"a full disk": noRoom("remember", 1),
		"a finish that collects a full disk's failure": noRoom("task_finish", time.Hour),
		"a hub that died of a full disk":               {HubLog: append(retry, twoHubs...), Faults: full},
		"a hub that does not start on a full disk":     {HubLog: []string{"level=ERROR storage_full"}, Faults: full},
		"a dead session":                               called(unknown(fine)),
		"a killed hub":                                 {HubLog: twoHubs, Faults: []fault{{Kind: killHub}}},
	}, histories{
		"internal":               called(refused(fine, messages.Internal)),
		"no room long after":     noRoom("remember", time.Hour),
		"a merge that fails":     red("fails its gates", full),
		"an untested merge":      red("could not be tested", nil),
		"no room before":         noRoom("task_finish", 0),
		"a retry with room":      {HubLog: retry},
		"no start with room":     {HubLog: []string{"level=ERROR storage_full"}},
		"a forgotten landing":    merged(messages.LandingLanded),
		"a hang":                 called(unknown(at("a", 0, rig.Patience))),
		"a hub that crashed":     {HubLog: twoHubs},
		"an error in the log":    {HubLog: []string{"level=ERROR"}},
		"a panic in a session":   {History: load.History{Panics: []string{"msg=panic"}}},
		"a session that crashed": {History: load.History{Deaths: []load.Death{{Unplanned: "exit status 2"}}}},
	})
}

func TestLocksThatNoOrderExplainsAreCaught(t *testing.T) {
	acquire := func(c load.Call, token uint64) load.LockCall {
		return load.LockCall{Call: c, Action: messages.LockAcquire, State: messages.LockState{FencingToken: token}}
	}
	release := func(c load.Call) load.LockCall {
		return load.LockCall{Call: c, Action: messages.LockRelease, State: messages.LockState{Released: new(true)}}
	}
	heldBy := func(c load.Call, holder string) load.LockCall {
		return load.LockCall{Call: c, Action: messages.LockQuery, State: messages.LockState{Locked: holder != "", By: holder}}
	}
	calls := func(calls ...load.LockCall) evidence { return evidence{History: load.History{Locks: calls}} }
	aDies := func(e evidence) evidence {
		e.Deaths = []load.Death{{Life: fine.Life, Begin: 10, End: 20}}
		return e
	}
	first := acquire(fine, 5)
	judge(t, "locks", histories{
		"in turn":               calls(first, acquire(at("a", 3, 4), 5), release(at("a", 5, 8)), acquire(at("b", 6, 7), 6)),
		"an unknown one, late":  calls(acquire(unknown(fine), 0), heldBy(at("b", 3, 4), ""), heldBy(at("b", 5, 6), "a")),
		"an unknown one, never": calls(acquire(unknown(fine), 0), acquire(at("b", 3, 4), 6)),
		"freed by a death":      aDies(calls(first, heldBy(at("b", 11, 12), "a"), acquire(at("b", 13, 14), 6))),
	}, histories{
		"two holders":            calls(first, acquire(at("b", 3, 4), 6)),
		"a token again":          calls(first, release(at("a", 3, 4)), acquire(at("b", 5, 6), 5)),
		"forgotten":              calls(first, heldBy(at("b", 3, 4), "")),
		"released by another":    calls(first, release(at("b", 3, 4))),
		"freed before the death": aDies(calls(first, acquire(at("b", 3, 4), 6))),
		"held by the dead":       aDies(calls(acquire(unknown(fine), 0), heldBy(at("b", 21, 22), "a"))),
	})
}

func TestStateThatNoOrderExplainsIsCaught(t *testing.T) {
	op := func(c load.Call, action, value string, revision uint64, expected *uint64) load.StateCall {
		call := load.StateCall{Call: c, Args: messages.State{Action: action, ExpectedRevision: expected}}
		call.Result.Value, call.Result.Revision, call.Result.Deleted = messages.RawJSON(value), revision, new(true)
		if action == messages.StateSet {
			call.Args.Value = messages.RawJSON(value)
		}
		return call
	}
	const get, set, remove = messages.StateGet, messages.StateSet, messages.StateDelete
	calls := func(calls ...load.StateCall) evidence {
		return evidence{History: load.History{States: append(calls, op(fine, set, "x", 1, nil))}}
	}
	next, last, one := at("b", 3, 4), at("b", 5, 6), new(uint64(1))
	judge(t, "state", histories{
		"read back":            calls(op(next, get, "x", 1, nil)),
		"one of two wins":      calls(op(next, set, "y", 2, one), op(refused(next, messages.StateConflict), set, "z", 2, one)),
		"an unknown one, late": calls(op(unknown(fine), set, "y", 0, nil), op(next, get, "x", 1, nil), op(last, get, "y", 2, nil)),
		"deleted":              calls(op(next, remove, "", 0, one), op(refused(last, messages.NotFound), get, "", 0, nil)),
	}, histories{
		"stale":                 calls(op(next, set, "y", 2, nil), op(last, get, "x", 1, nil)),
		"both win":              calls(op(next, set, "y", 2, one), op(next, set, "z", 3, one)),
		"a conflict with none":  calls(op(refused(next, messages.StateConflict), set, "y", 1, one)),
		"a revision used again": calls(op(next, remove, "", 0, nil), op(last, set, "y", 1, nil)),
		"vanished":              calls(op(refused(next, messages.NotFound), get, "", 0, nil)),
	})
}

func TestACheckerWithNothingToExamineFails(t *testing.T) {
	err := newReport(trial{}, []evidence{{}}).verdict()
	for _, c := range checkers {
		require.ErrorContains(t, err, `"`+c.name+`" had nothing to examine`)
	}
	require.NoError(t, report{Findings: []finding{{Examined: 1}}}.verdict())
	require.Error(t, report{Findings: []finding{{Examined: 1, Violations: 1}}}.verdict())
}

func TestEveryCheckerHasAPlant(t *testing.T) {
	for _, c := range checkers {
		assert.True(t, slices.ContainsFunc(plants, func(p plant) bool { return p.checker == c.name }), c.name)
	}
}
