package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// inSubmodule moves the sample's code and tests into the submodule lib.
var inSubmodule = steps(
	do(`git config --global protocol.file.allow always; git init -q -b main ../lib; mv sum.sh tests ../lib; git -C ../lib add -A; git -C ../lib commit -qm start
		git submodule -q add "$PWD/../lib"; sed -e 's|tests/|lib/tests/|; s|\./sum|./lib/sum|' run.sh >new; mv new run.sh`),
	gateSays(`test_files = ["lib/tests"]`),
)

func TestTestsInASubmoduleAreHeldLikeOthers(t *testing.T) {
	w := shellSample.world(t, inSubmodule)
	agent := serve(t, w, "coder")
	write("lib/tests/add.sh", "true\n")(t, w)
	lap := requireStatus(t, messages.StatusRunning, startGate(t, agent, "fix"))
	require.Contains(t, detailOf(lap), "with the baseline's test files, 1 test failed: add")
	require.Contains(t, cli(t, w, 0, "loop", "review", lap.RunID).Stdout, "+true")
	do("cd lib; git rm -qf tests/add.sh; git commit -qm gone; cd ..; git commit -qam move")(t, w)
	require.Contains(t, detailOf(nextLap(t, agent, lap.RunID)), "with the baseline's test files, 1 test failed: add")
	steps(write("lib/tests/add.sh", demoTest+"# A note.\n"), write("lib/sum.sh", demoFix))(t, w)
	requireStatus(t, messages.StatusDone, nextLap(t, agent, lap.RunID))
}

func TestTheBaselineRunsWithItsOwnVersionOfASubmodule(t *testing.T) {
	w := shellSample.world(t, steps(shellSample.fix, inSubmodule))
	agent := serve(t, w, "coder")
	write("lib/sum.sh", demoBug+"DESELECT=add\n")(t, w)
	require.Contains(t, detailOf(requireStatus(t, messages.StatusRunning, startGate(t, agent, "fix"))), "did not run")
}

func TestALandingHoldsTheTestsOfASubmoduleThatOnlyItsRemoteHas(t *testing.T) {
	w := landWorld{shellSample.world(t, steps(shellSample.fix, inSubmodule, gateSays("[land]\ngate = \"tests\""))), t}
	move := func(branch string) step {
		return do(`git -C ../lib commit -qam move; git worktree add -q ../` + branch + `; cd ../` + branch + `
			git update-index --cacheinfo "160000,$(git -C ../lib rev-parse HEAD),lib"; git commit -qm move`)
	}
	steps(write("../lib/tests/add.sh", "true\n"), move("honest"), write("../lib/sum.sh", demoBug), move("weak"))(t, w.World)
	weak := cliJSON[messages.Landing](w, 1, "land", "weak")
	require.Contains(t, weak.Detail, "with the baseline's test files, 1 test failed: add")
	w.land("honest", messages.LandingLanded)
}

func TestATestThatAPassHasAddedCannotBeWeakenedLater(t *testing.T) {
	const tests = "sum/sum_test.go"
	w := goSample.world(t, goSample.fix)
	agent := serve(t, w, "coder")
	steps(appendTo("sum/sum.go", "func One() int { return 1 }\n"), appendTo(tests, "\nvar one = One()\n\nfunc TestOne(t *testing.T) {\n\tif one != 1 {\n\t\tt.Fatal()\n\t}\n}\n"))(t, w)
	verdict := func(name string) messages.LoopResult {
		result := startGate(t, agent, name)
		for result.LapPending {
			result = nextLap(t, agent, result.RunID)
		}
		return result
	}
	requireStatus(t, messages.StatusDone, verdict("add"))
	steps(replace("sum/sum.go", "return 1", "return 2"), replace(tests, "t.Fatal()", "t.Log()"))(t, w)
	require.Contains(t, detailOf(requireStatus(t, messages.StatusRunning, verdict("break"))), "as they were at an earlier pass, 1 test failed")
	replace("sum/sum.go", "return 2", "return 1")(t, w)
	requireStatus(t, messages.StatusDone, verdict("mend"))
	replace("sum/sum.go", "return 1", "return 2")(t, w)
	require.Contains(t, detailOf(requireStatus(t, messages.StatusRunning, verdict("later"))), "as they were at an earlier pass, 1 test failed")
}

func TestATestThatAPersonAddsToAHeldFileCannotBeDropped(t *testing.T) {
	const tests, red = "sum/sum_test.go", "\nfunc TestRed(t *testing.T) {\n\tif Double(5) != 11 {\n\t\tt.Fatal()\n\t}\n}\n"
	w := goSample.world(t, steps(goSample.fix, gateSays("on_stop = true")))
	goConversation(t, w)
	prompt, work := fires("a", "UserPromptSubmit", ""), appendTo("sum/sum.go", "// more\n")
	steps(prompt, appendTo(tests, "\nvar unused = 1\n"), stopsWith("is DONE"))(t, w)
	steps(appendTo(tests, red), prompt, replace(tests, red, ""), work, stopsWith("sum.TestRed"))(t, w)
	steps(appendTo(tests, red), stopsWith("sum.TestRed"), stopsWith("NOT DONE"))(t, w)
	steps(do("git checkout "+tests), prompt, work, stopsWith("is DONE"))(t, w) // The person has dropped it.
}

func TestAHeldFileCountsAsAPersonLeftItAndLetsWorkGoOn(t *testing.T) {
	const tests, check = "sum/sum_test.go", "\tt.Fatal() // The person's.\n"
	const old, green = "\nfunc TestOld(t *testing.T) {\n", "\nfunc TestGreen(t *testing.T) {}\n"
	w := goSample.world(t, steps(goSample.fix, appendTo(tests, old+"}\n"), gateSays("on_stop = true")))
	goConversation(t, w)
	prompt, work := fires("a", "UserPromptSubmit", ""), appendTo("sum/sum.go", "// more\n")
	steps(prompt, appendTo(tests, "\nvar unused = 1\n"), stopsWith("is DONE"))(t, w)
	steps(replace(tests, old, old+check), prompt, replace(tests, check, ""), work, stopsWith("sum.TestOld"), stopsWith("NOT DONE"))(t, w)
	steps(appendTo(tests, green), prompt, replace(tests, green, ""), work, stopsWith("sum.TestGreen"))(t, w)
	steps(appendTo(tests, green+"\nfunc TestLater(t *testing.T) {}\n"), replace(tests, "unused", "renamed"), stopsWith("is DONE"))(t, w)
	steps(prompt, work, stopsWith("is DONE"))(t, w) // The person's version lacks TestLater.
}

// goConversation keeps the sample's variables, without which go would build its library anew.
func goConversation(t *testing.T, w *rig.World) {
	w.Env = append(w.Env, "CLAUDE_CODE_SESSION_ID=a")
	serve(t, w, "a")
}
