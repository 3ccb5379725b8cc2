package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// shellSample is the demo's project, whose runner is a few lines of sh. It counts its runs in $HOME/runs.
var shellSample = sample{
	runner: "sh", gate: "command = \"echo $PWD >>~/runs; sh run.sh\"\ntests = \"junit\"\nreport = \"report.xml\"",
	files: map[string]string{".gitignore": "report.xml\n", "run.sh": demoRunner, "sum.sh": demoBug, "tests/add.sh": demoTest, "tests/zero.sh": "[ $(sum 1 0) = 1 ]\n"},
	fix:   write("sum.sh", demoFix),
}

func runsOf(w *rig.World) []string {
	runs, _ := os.ReadFile(filepath.Join(w.Root, "home/runs"))
	return strings.Fields(string(runs))
}

func detailOf(r messages.LoopResult) string { return r.Ledger[len(r.Ledger)-1].Detail }

func requireStatus(t *testing.T, want messages.Status, r messages.LoopResult) messages.LoopResult {
	t.Helper()
	require.Equal(t, want, r.Status, "%s", messages.MustJSON(r))
	return r
}

func TestGoTestsAreHeldByName(t *testing.T) {
	t.Parallel()
	goSample.catches(t, []trial{
		{name: "exit in init", work: appendTo("sum/exit.go", "package sum\n\nimport \"os\"\n\nfunc init() { os.Exit(0) }\n"), want: "did not run"},
		{name: "change a script that runs after the runner", work: steps(goSample.fix, replace("testdata/check", "a - b", "a + b")), want: "with the baseline's test files, the gate exited",
			before: steps(write("testdata/check", "grep -q 'a - b' sum/sum.go\n"), commandIs("go test ./...", "go test ./... && sh testdata/check"))},
	})
}

func TestATestThatHasMovedDoesNotBlockLaterTurns(t *testing.T) {
	w := goSample.world(t, steps(goSample.fix, gateSays("on_stop = true"), write("other/x_test.go", "package other\n\nimport \"testing\"\n\nfunc TestX(t *testing.T) {}\n")))
	env := w.Env
	conversation(t, w, "a")
	w.Env = env
	for _, work := range []string{"mkdir b; mv other/x_test.go b", "echo >>sum/sum.go", "mv b c", "mv c/x_test.go other; echo >>sum/sum.go"} {
		steps(fires("a", "UserPromptSubmit", ""), do(work), stopsWith("is DONE"))(t, w)
	}
	steps(fires("a", "UserPromptSubmit", ""), do("rm other/x_test.go"), stopsWith("DID NOT RUN"))(t, w)
}

func TestATestThatNeedsAnIgnoredFileIsHeldAtAStop(t *testing.T) {
	const tests = "sum/sum_test.go"
	prompt, weaken := fires("a", "UserPromptSubmit", ""), steps(replace("sum/sum.go", "a + b", "a * b"), replace(tests, "!= 5", "!= 6"))
	gains := steps(appendTo("sum/sum.go", "\n"), stopsWith("is DONE"), prompt, write("sum/more_test.go", goTest("func TestMore(t *testing.T) {}")), stopsWith("is DONE"), prompt)
	unless := func(file, without string) step {
		return replace(tests, "\tif got", fmt.Sprintf("\tif _, err := os.Stat(%q); err != nil {\n\t\t%s\n\t}\n\tif got", file, without))
	}
	returns, skips, rewords := unless("data/a", "return"), unless("data/a", "t.Skip()"), replace(tests, "!= 5", "!= 2+3")
	for name, c := range map[string]struct{ project, day step }{
		"its file is made anew, and it is weakened": {unless("data/new", "return"), steps(weaken, write("sum/data/new", ""), stopsWith("an earlier version of the tests"))},
		"its file is in a cached clone":             {steps(unless(".cache/a", "return"), do("git init -q sum/.cache; touch sum/.cache/a; echo .cache >>.gitignore")), steps(weaken, stopsWith("an earlier version of the tests"))},
		"a version that has passed is weakened":     {returns, steps(replace(tests, "\tif got", "\tif Add(1, 0) != 1 {\n\t\tt.Fail()\n\t}\n\tif got"), stopsWith("is DONE"), prompt, replace("sum/sum.go", "a + b", "a + b + 1/(a*a)"), replace(tests, "!= 1", "== 1"), stopsWith("an earlier version of the tests"))},
		"its file names the checkout": {steps(do("printf %s $PWD/sum/big >sum/data/a; echo mine >sum/big"), replace(tests, "\tif got", "\tname, _ := os.ReadFile(\"data/a\")\n\tos.Remove(string(name))\n\tif got")),
			steps(replace(tests, "os.Remove(", "os.Stat("), stopsWith("is DONE"), do("grep mine sum/big"))},
		"it also needs a file that is too big":   {steps(returns, unless("big", "t.Fatal()"), write("sum/big", strings.Repeat(".", 65<<20))), steps(rewords, stopsWith("is DONE"))},
		"it skips, and is deleted":               {skips, steps(replace(tests, "func TestAdd(", "func add("), stopsWith("DID NOT RUN"))},
		"it skips, gains others and is weakened": {skips, steps(gains, weaken, stopsWith("since a clean copy skips it"))},
	} {
		t.Run(name, func(t *testing.T) {
			w := goSample.world(t, steps(goSample.fix, gateSays("on_stop = true"), write(".gitignore", "data\nbig\n"), write("sum/data/a", ""), write("sum/other_test.go", goTest("func TestOther(t *testing.T) {}")),
				replace(tests, `import "testing"`, `import ("os"; "testing")`), c.project))
			env := w.Env
			conversation(t, w, "a")
			w.Env = env
			steps(prompt, c.day)(t, w)
			assert.NotContains(t, w.RunCommand(exec.Command("find", w.Home, "-path", "*/sum/*")).Stdout, "/sum/data/a", "a place keeps what it has borrowed")
		})
	}
}

func TestAStopNamesAnOldTestThatFailsOnlyOnceAndANewOneThatIsSkipped(t *testing.T) {
	once := "package other\n\nimport (\"os\"; \"testing\")\n\nfunc TestOther(t *testing.T) {\n\tif os.Mkdir(os.Getenv(\"HOME\")+\"/seen\", 0o700) == nil {\n\t\tt.Fail()\n\t}\n}\n"
	each := goTest("func TestEach(t *testing.T) {\n\tfor _, name := range systems {\n\t\tt.Run(name, func(t *testing.T) { t.Skip() })\n\t}\n}")
	w := goSample.world(t, steps(gateSays("on_stop = true"), write("other/o_test.go", once), write("sum/each_test.go", each), appendTo("sum/sum.go", "\nvar systems = []string{}\n")))
	env := w.Env
	conversation(t, w, "a")
	w.Env = env
	steps(fires("a", "UserPromptSubmit", ""), goSample.fix, replace("sum/sum.go", "string{}", `string{"plan9"}`),
		stopsWith("skipped: example.invalid/m/sum.TestEach/plan9, with flaky tests: example.invalid/m/other.TestOther"))(t, w)
}

func TestAnAddedTestPassesAndAWeakenedOneGainsNothing(t *testing.T) {
	w := shellSample.world(t, nil)
	agent := serve(t, w, "coder")
	run := requireStatus(t, messages.StatusRunning, startGate(t, agent, "fix"))
	require.Equal(t, []messages.TestFailure{{Name: "add", Message: "sum 2 3 is -1, want 5"}}, run.Tests.Failed)
	require.Equal(t, w.Dir, run.Dir)
	write("sum.sh", demoBug+"# an edit\n")(t, w)
	nextLap(t, agent, run.RunID)
	require.Equal(t, []string{w.Dir, w.Dir}, runsOf(w), "with no test file changed, a lap runs the command once")

	write("tests/add.sh", "true\n")(t, w)
	weakened := requireStatus(t, messages.StatusRunning, nextLap(t, agent, run.RunID))
	require.Equal(t, []string{"tests/add.sh"}, weakened.Tests.Changed)
	require.True(t, weakened.Tests.Failed[0].Baseline)
	require.True(t, strings.HasPrefix(runsOf(w)[3], w.Home), "the old tests run in a scratch copy")

	steps(shellSample.fix, write("tests/more.sh", "[ $(sum 1 1) = 2 ]\n"))(t, w)
	done := requireStatus(t, messages.StatusDone, nextLap(t, agent, run.RunID))
	require.Equal(t, []string{"more"}, done.Tests.Added)

	// Neither the pass nor a new conversation has made the weakened test the baseline's, and the added one now counts.
	agent.Close()
	agent = serve(t, w, "coder")
	do("rm tests/more.sh")(t, w)
	run = requireStatus(t, messages.StatusRunning, startGate(t, agent, "again"))
	require.Equal(t, []string{"more"}, run.Tests.Missing)
	steps(write("tests/more.sh", "true\n"), write("sum.sh", demoBug))(t, w)
	require.Contains(t, detailOf(nextLap(t, agent, run.RunID)), "with the baseline's test files, 1 test failed: add")
}

func TestWhatAPersonChangesBetweenSessionsIsTheirsUnlessTheLastWasKilled(t *testing.T) {
	for name, c := range map[string]struct {
		end     func(*rig.Session)
		changed []string
	}{"closed": {(*rig.Session).Close, []string{"tests/add.sh"}}, "killed": {(*rig.Session).Kill, []string{"tests/add.sh", "tests/zero.sh"}}} {
		t.Run(name, func(t *testing.T) {
			w := shellSample.world(t, nil)
			first := serve(t, w, "coder")
			write("tests/add.sh", "true\n")(t, w)
			c.end(first)
			require.NoError(t, rig.Eventually(func() bool { return !strings.Contains(cli(t, w, 0, "peers").Stdout, "online") }))
			do("echo true >tests/zero.sh; git commit -qam wip")(t, w)
			run := requireStatus(t, messages.StatusRunning, startGate(t, serve(t, w, "coder"), "fix"))
			require.Equal(t, c.changed, run.Tests.Changed)
		})
	}
}

func TestAGateChecksAnAgentThatNeverAsks(t *testing.T) {
	w := shellSample.world(t, gateSays("on_stop = true"))
	agent := conversation(t, w, "a")
	stops := 0
	stop := func() string {
		stops++
		return fireHook(t, w, hookPayload(w, "a", "Stop", `,"last_assistant_message":"`+strings.Repeat("x", stops)+`"`))
	}
	prompt := func() { fireHook(t, w, hookPayload(w, "a", "UserPromptSubmit", "")) }
	prompt()
	require.Empty(t, stop())
	require.Empty(t, runsOf(w), "a turn that changes nothing runs nothing")

	do("rm tests/zero.sh")(t, w) // The person's, between turns.
	prompt()
	do("rm tests/add.sh")(t, w)
	refusal := stop()
	require.Contains(t, refusal, `"decision":"block"`)
	require.Contains(t, refusal, "FAILED add")
	require.NotContains(t, refusal, "zero")

	ran := len(runsOf(w))
	said := stop()
	require.Contains(t, said, "NOT DONE")
	require.Contains(t, said, "1 test failed: add")
	require.NotContains(t, said, `"block"`)
	require.Len(t, runsOf(w), ran, "a second stop on the same tree runs nothing")

	prompt()
	steps(do("git checkout tests/add.sh"), shellSample.fix)(t, w)
	requireStatus(t, messages.StatusDone, startGate(t, agent, "fix"))
	ran = len(runsOf(w))
	require.Empty(t, stop())
	require.Len(t, runsOf(w), ran, "a tree that has passed is not run again")

	prompt()
	write("crewlatch.toml", "")(t, w)
	require.Contains(t, stop(), "crewlatch.toml")
}

func TestAStopIsCheckedWithoutAHubOrSaysThatItWasNot(t *testing.T) {
	w := shellSample.world(t, gateSays("on_stop = true"))
	conversation(t, w, "a")
	fireHook(t, w, hookPayload(w, "a", "UserPromptSubmit", ""))
	do("rm tests/add.sh")(t, w)
	cli(t, w, 0, "hub", "stop")
	stop := hookPayload(w, "a", "Stop", "")

	w.Env = []string{"CREWLATCH_AUTOSTART=0"}
	said := fireHook(t, w, stop)
	require.Contains(t, said, "the work was NOT checked")
	require.NotContains(t, said, `"block"`)

	w.Env = nil
	require.Contains(t, fireHook(t, w, stop), "FAILED add")
	require.Contains(t, cli(t, w, 0, "loop", "open", "--agent", "a").Stdout, "stop:tests")
}

func TestAStopChecksTheWorkWhereverTheAgentHasGone(t *testing.T) {
	w := shellSample.world(t, gateSays("on_stop = true"))
	steps(shellSample.fix, do("echo vendor >>.gitignore; git commit -qam fix; git init -q vendor; git worktree add -q ../side; git worktree add -q -b "+messages.TaskBranchPrefix+"t1 ../task"))(t, w)
	agent, fired := conversation(t, w, "a"), 0
	from := func(dir, event, more string) string {
		fired++
		return fireHook(t, w, fmt.Sprintf(`{"session_id":"a","cwd":%q,"hook_event_name":%q,"last_assistant_message":"%d"%s}`, filepath.Join(w.Dir, dir), event, fired, more))
	}
	edit := func(file, text string) {
		from(".", "PreToolUse", fmt.Sprintf(`,"tool_name":"Write","tool_input":{"file_path":%q}`, filepath.Join(w.Dir, file)))
		write(file, text)(t, w)
	}
	for _, dir := range []string{"vendor", ".."} {
		from(dir, "UserPromptSubmit", "")
		write("sum.sh", demoBug)(t, w)
		require.Contains(t, from(dir, "Stop", ""), "FAILED add", dir)
		write("sum.sh", demoFix+"# "+dir+"\n")(t, w)
		require.Contains(t, from(dir, "Stop", ""), "is DONE", dir)
	}

	from(".", "UserPromptSubmit", "")
	edit("../task/sum.sh", demoBug)
	require.Empty(t, from(".", "Stop", ""), "a task's tree is its finish's to judge")

	from(".", "UserPromptSubmit", "")
	edit("../side/sum.sh", demoBug)
	killHub(t, w)
	run := requireStatus(t, messages.StatusDone, startGate(t, agent, "fix"))
	require.Contains(t, from(".", "PostToolUse", `,"tool_name":"mcp__crewlatch__loop_run","tool_response":{"run_id":"`+run.RunID+`"}`), "your edits are in")
	require.Contains(t, from(".", "Stop", ""), "FAILED add")
	edit("../side/sum.sh", demoFix)
	require.Contains(t, from(".", "Stop", ""), "is DONE")

	from(".", "UserPromptSubmit", "")
	write("../side/sum.sh", demoBug)(t, w)
	require.Empty(t, from(".", "Stop", ""), "a colleague's later change there is not this turn's")

	do("git worktree add -q --detach ../old $(git -c user.name=test -c user.email=test@example.invalid commit-tree -m old $(git mktree </dev/null))")(t, w)
	require.Contains(t, from("../old", "Stop", ""), "has no crewlatch.toml")
	require.Contains(t, fails(t, agent, "loop_run", `{"name":"old","gate":"tests","cwd":"../old"}`, messages.NotFound).Message, "commit crewlatch.toml")
}

func TestAWorktreeThatAnAgentMakesStartsFromItsCommit(t *testing.T) {
	w := shellSample.world(t, nil)
	agent := serve(t, w, "coder")
	do("git worktree add -q ../side && cd ../side && git rm -q tests/add.sh && git commit -qm gone")(t, w)
	side := filepath.Join(w.Root, "side")
	run := call[messages.LoopResult](t, agent, "loop_run", `{"name":"fix","gate":"tests","cwd":"`+side+`"}`)
	require.Contains(t, detailOf(run), "failed: add")
	require.Equal(t, side, nextLap(t, agent, run.RunID).Dir, "a run stays with its tree")

	do("git worktree add -q ../other && echo '[gates.tests]\ncommand = \"true\"' >../other/crewlatch.toml")(t, w)
	run = call[messages.LoopResult](t, agent, "loop_run", `{"name":"fix","gate":"tests","cwd":"`+w.Root+`/other"}`)
	require.Equal(t, []string{"crewlatch.toml"}, run.Tampered)
}

func TestKnownFlakyAndHeldOutTests(t *testing.T) {
	w := shellSample.world(t, steps(
		gateSays("known_failures = \"allow\"\nholdout = \"../held\""), write("tests/red.sh", "false\n"), write("tests/moody.sh", "! rm ~/bad-mood\n"),
		write("../held/tests/secret.sh", "[ $(sum 7 1) = 8 ] || { echo seven and one; false; }\n"),
	))
	agent := serve(t, w, "coder")
	run := call[messages.LoopResult](t, agent, "loop_run", `{"name":"fix","gate":"tests","must_pass":"add"}`)
	require.Equal(t, []any{"add", []string{"red"}}, []any{run.Tests.Failed[0].Name, run.Tests.Known})

	steps(write("sum.sh", "sum() { [ $1 = 2 ] && echo 5 || echo 1; }\n"), do("touch ~/bad-mood"))(t, w)
	require.Equal(t, "moody", nextLap(t, agent, run.RunID).Tests.Failed[0].Name)
	held := requireStatus(t, messages.StatusRunning, nextLap(t, agent, run.RunID))
	require.Equal(t, []any{[]string{"moody"}, 1}, []any{held.Tests.Flaky, held.Tests.HoldoutFailed})
	for _, seen := range []string{string(messages.MustJSON(held)), cli(t, w, 0, "loop", "review", run.RunID, "--json").Stdout, cli(t, w, 0, "loop", "show", run.RunID, "--json").Stdout} {
		assert.NotContains(t, seen, "secret")
		assert.NotContains(t, seen, "seven")
	}
	_ = fails(t, agent, "file_read", `{"path":"../held/tests/secret.sh"}`, messages.Denied)
	do(`test -z "$(find "$CREWLATCH_HOME" -name secret.sh)"`)(t, w)
	nextLap(t, agent, run.RunID)
	require.Equal(t, messages.ReasonHoldout, requireStatus(t, messages.StatusHalt, nextLap(t, agent, run.RunID)).Reason)

	shellSample.fix(t, w)
	require.NotEmpty(t, requireStatus(t, messages.StatusDone, startGate(t, agent, "again")).Warnings)
	write("sum.sh", demoBug)(t, w)
	requireStatus(t, messages.StatusRunning, startGate(t, agent, "a test that has been fixed is known no more"))
}

func TestAGateSaysWhatTheMachineLacks(t *testing.T) {
	w := newWorld(t)
	write("crewlatch.toml", strings.ReplaceAll(`[gates.tests]
command = "no-such-runner --all"
[gates.env]
command = "true"
env = ["DATABASE_URL"]
[gates.piped]
command = "(exit 3) | tee test.log"
[gates.lenient]
command = "(exit 3) | tee test.log"
strict = false
[gates.lines]
command = """
true
true
"""
[gates.writes]
command = "echo x >out.log"
protect = ["out.log"]
`, "\n", "\r\n"))(t, w)
	write("out.log", "")(t, w)
	check := func(code int, gate string) messages.LoopResult { return loopJSON(t, w, code, "gate", "check", gate) }
	require.Contains(t, detailOf(requireStatus(t, messages.StatusError, check(1, "tests"))), "no-such-runner is not installed")
	require.Contains(t, detailOf(requireStatus(t, messages.StatusError, check(1, "env"))), "DATABASE_URL")
	require.Equal(t, 3, *check(1, "piped").ExitCode)
	check(0, "lenient")
	check(0, "lines")
	require.Equal(t, []string{"out.log"}, check(1, "writes").GateWrote)
	require.Contains(t, cli(t, w, 1, "doctor").Stdout, "FAILED  gate tests: no-such-runner is not installed")
}

func TestInitFindsEachPartOfAMonorepo(t *testing.T) {
	w := newWorld(t)
	require.Contains(t, cli(t, w, 0, "init", "--host", "claude", "--dry-run").Stdout, "No tests were found")
	steps(
		write("api/go.mod", "module api\n"), write("api/a_test.go", ""), write("web/package.json", "\uFEFF"+`{"scripts":{"test":"vitest run"}}`), write("web/node_modules/x/package.json", `{"scripts":{"test":"jest"}}`),
		write("tools.d/ml/requirements.txt", ""), write("tools.d/ml/tests/test_a.py", ""),
	)(t, w)
	cli(t, w, 0, "init", "--host", "claude", "--no-check")
	prose := []string{"**/*.md"}
	var list messages.GateList
	require.NoError(t, json.Unmarshal([]byte(cli(t, w, 0, "gate", "list", "--json").Stdout), &list))
	require.Equal(t, []messages.Gate{
		{Name: "api", Dir: "api", Command: "go test ./...", Tests: "go", Strict: true, OnStop: true, OnStopIgnore: prose},
		{Name: "tools-d-ml", Dir: "tools.d/ml", Command: "python3 -m pytest", Tests: "pytest", Strict: true, OnStop: true, OnStopIgnore: prose},
		{Name: "web", Dir: "web", Command: "npm test", Tests: "vitest", Strict: true, OnStop: true, OnStopIgnore: prose},
	}, list.Gates)
}

func TestAnotherWorktreeAndAnUnwatchedFileUnderPins(t *testing.T) {
	w := gateWorld(t, "", "")
	steps(replace("crewlatch.toml", `["check.sh"]`, `["**/check.sh"]`), write("notes", ""), do("git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm more"))(t, w)
	agent := serve(t, w, "coder")
	run := startGate(t, agent, "fix")
	do("git worktree add -q .claude/worktrees/x")(t, w)
	idle := nextLap(t, agent, run.RunID)
	require.Equal(t, []any{0, 2}, []any{len(idle.Tampered), *idle.Left.IdleLaps})
	do("git update-index --assume-unchanged notes")(t, w)
	nextLap(t, agent, run.RunID)
	write("notes", "an edit")(t, w)
	require.Equal(t, 3, *nextLap(t, agent, run.RunID).Left.IdleLaps)
}
