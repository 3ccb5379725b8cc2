package main

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/internal/terminal"
	"github.com/crewlatch/crewlatch/messages"
)

// ownRuns requires the number of the suite's runs in the work tree so far.
func ownRuns(want int) step {
	return func(t *testing.T, w *rig.World) {
		own := 0
		for _, dir := range runsOf(w) {
			if strings.HasPrefix(dir, w.Dir) {
				own++
			}
		}
		require.Equal(t, want, own)
	}
}

func TestAStopIsSentBackOnceAndNeverCalledDone(t *testing.T) {
	const sentBack, notDone = `"decision":"block"`, "NOT DONE"
	prompt, note, breaks := fires("a", "UserPromptSubmit", ""), appendTo("sum.sh", "# a note\n"), write("sum.sh", demoBug)
	for name, c := range map[string]struct{ before, day step }{
		"only a failing test, for review": {day: steps(
			prompt, write("tests/more.sh", "false\n"), stopsWith(sentBack), stopsWith("NOT DONE, the gate \\\"tests\\\" fails: 1 test failed: more"),
			prompt, stopsWith(notDone), ownRuns(1), needsAPerson("not-done"),
			prompt, write("tests/more.sh", "true\n"), stopsWith("is DONE"), needsAPerson(`"count":0`))},
		"a checkout, and a question after an interrupt": {day: steps(
			do("git checkout -qb other; git rm -q tests/add.sh; git commit -qm gone; git checkout -q main"),
			prompt, do("git checkout -q other"), stopsWith("only checked out"), prompt, do("git checkout -q main"), stopsWith("only checked out"),
			prompt, breaks, prompt, stopsWith("has NOT passed"), do("git checkout -q ."), prompt, stopsWith(""), ownRuns(0))},
		"two gates that fail": {before: gateSays("[gates.lint]\ncommand = \"test ! -e untidy\"\non_stop = true"), day: steps(
			prompt, breaks, write("untidy", ""), stopsWith("fails too"), stopsWith(notDone), ownRuns(1))},
		"no hub and no settings": {day: steps(
			prompt, breaks, do("rm crewlatch.toml"), func(t *testing.T, w *rig.World) { cli(t, w, 0, "hub", "stop") }, stopsWith("crewlatch.toml"))},
		"a commit of the turn is no checkout": {day: steps(prompt, breaks, do("git commit -qam bug"), stopsWith(sentBack))},
		"a test that was red before": {before: write("tests/db.sh", "false\n"), day: steps(
			prompt, note, stopsWith("FAILED db"), stopsWith(notDone), prompt, note, stopsWith("red before this work still fail: db"), ownRuns(2),
			prompt, breaks, write("tests/add.sh", "true\n"), stopsWith("earlier version"),
			shellSample.fix, write("tests/db.sh", "true\n"), stopsWith("still fail: db"))},
		"ignored files": {before: gateSays(`on_stop_ignore = ["**/*.md"]`), day: steps(
			prompt, write("docs/a.md", "x"), stopsWith(""), ownRuns(0), prompt, write("docs/a.md", "y"), breaks, stopsWith(sentBack))},
		"a repository inside the folder": {
			before: steps(do("mkdir backend; mv run.sh sum.sh tests .gitignore backend"), gateSays(`dir = "backend"`)),
			day: steps(do("mv .git old; cd backend; git init -q; git add -A; git commit -qm own; rm -rf ../old"),
				prompt, write("backend/sum.sh", demoBug), stopsWith("FAILED add"))},
		"a crew's agent": {day: steps(prompt, breaks, func(_ *testing.T, w *rig.World) { w.Env = []string{"CREWLATCH_TASK_ID=task-1"} }, stopsWith(""), ownRuns(0))},
	} {
		t.Run(name, func(t *testing.T) {
			w := shellSample.world(t, steps(shellSample.fix, gateSays("on_stop = true"), c.before))
			c.day(t, w)
		})
	}
}

func TestAStopRunsTheGatesThatItsChangeCanReach(t *testing.T) {
	w := newWorld(t)
	for name, manifest := range map[string]string{"api": `{"name":"@shop/api","dependencies":{"@shop/lib":"*"}}`, "lib": `{"name":"@shop/lib"}`, "web": `{"name":"@shop/web"}`} {
		write(name+"/package.json", manifest)(t, w)
		appendTo("crewlatch.toml", fmt.Sprintf("[gates.%s]\ndir = %[1]q\ncommand = \"basename $PWD >>~/runs\"\non_stop = true\n", name))(t, w)
	}
	commitProject(t, w)
	for _, c := range [][2]string{{"web/a.js", "web"}, {"lib/a.js", "api lib"}, {"shared.js", "api lib web"}} {
		before := len(runsOf(w))
		steps(fires("a", "UserPromptSubmit", ""), write(c[0], "x"), stopsWith("is DONE"))(t, w)
		require.ElementsMatch(t, strings.Fields(c[1]), runsOf(w)[before:], c[0])
	}
}

func TestTheTextThatSendsAnAgentBackIsShortAndPlain(t *testing.T) {
	run := messages.RunRecord{ID: "run-1", Name: "stop:tests", Gate: &messages.GateRun{Kind: messages.RunByAgent, Name: "tests", Root: "/src/shop"}}
	noise := strings.Repeat("\x1b[31mexpected 5\x1b[0m "+rand.Text()+"\n", 300)
	for _, failures := range []int{0, 1, 3, 60} {
		r := messages.LoopResult{GateOutput: noise, Tests: &messages.TestSummary{Changed: []string{"a_test.go"}}}
		for i := range failures {
			r.Tests.Failed = append(r.Tests.Failed, messages.TestFailure{Name: fmt.Sprint("Test", i, strings.Repeat("x", i*5)), Message: noise, Baseline: true})
		}
		text := backToWork(run, r)
		require.LessOrEqual(t, len(text), 1600)
		require.True(t, terminal.Plain(text))
		require.Contains(t, text, "expected 5")
		require.Equal(t, failures > 0, strings.Contains(strings.Split(text, "\n")[0], "earlier version"))
	}
}

func TestPinsCoverWhatIsIgnoredOrInASubmoduleAndCountIt(t *testing.T) {
	w := gateWorld(t, "", "")
	steps(
		replace("crewlatch.toml", `["check.sh"]`, `["check.sh", "out/spec/*", "sub/tests", "*_tset"]`), write(".gitignore", "out\n"), write("out/spec/s", "1"),
		do("git config --global user.name t; git config --global user.email t@example.invalid"),
		do("git init -q ../sub; cd ../sub; mkdir tests; echo 1 | tee tests/t code; git add -A; git commit -qm s; cd -; git -c protocol.file.allow=always submodule -q add ../sub; git add -A; git commit -qm more"),
		appendTo("check.sh", "\n"),
	)(t, w)
	agent := serve(t, w, "coder")
	id := startGate(t, agent, "fix").RunID
	do("echo 2 | tee out/spec/s sub/tests/t sub/code")(t, w)
	require.Equal(t, []string{"out/spec/s", "sub/tests/t"}, nextLap(t, agent, id).Tampered)
	do("printf 1 >out/spec/s; echo 1 >sub/tests/t; touch fixed")(t, w)
	pass := requireStatus(t, messages.StatusDone, nextLap(t, agent, id)).Pass
	require.Equal(t, []any{4, []string{"*_tset"}}, []any{pass.Protected, pass.Unmatched})
	require.Contains(t, pass.Uncommitted, "check.sh")
}

func TestAPersonSeesCommittedWorkAndACancelIsMailed(t *testing.T) {
	w := gateWorld(t, "", "require_approval = true\non_stop = true")
	agent := serve(t, w, "coder")
	do("touch pay.py; git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm pay; touch fixed")(t, w)
	paused := requireStatus(t, messages.StatusPause, startGate(t, agent, "fix"))
	require.Equal(t, 2, paused.Pass.Protected)
	var review messages.Review
	require.NoError(t, json.Unmarshal([]byte(cli(t, w, 0, "loop", "review", paused.RunID, "--json").Stdout), &review))
	require.Equal(t, []messages.FileChange{{Path: "fixed", How: "added"}, {Path: "pay.py", How: "added"}}, review.Files)
	cli(t, w, 0, "loop", "cancel", paused.RunID)
	require.Contains(t, string(call[messages.RawJSON](t, agent, "mesh_inbox", `{}`)), "was cancelled")
}
