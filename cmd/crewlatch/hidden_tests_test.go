package main

import (
	"testing"

	"github.com/stretchr/testify/require"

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

func TestTestsThatTheBaselineCannotTakeCountAsOldToo(t *testing.T) {
	const tests, check = "sum/sum_test.go", "\tif One() != 1 {\n\t\tt.Fatal()\n\t}\n"
	const old, green = "\nfunc TestOld(t *testing.T) {\n", "\nfunc TestGreen(t *testing.T) {}\n"
	w := goSample.world(t, steps(goSample.fix, appendTo(tests, old+"}\n"), commandIs("go test", "echo $PWD >>~/runs; go test"), gateSays("on_stop = true")))
	w.Env = append(w.Env, "CLAUDE_CODE_SESSION_ID=a") // conversation would drop the variables that keep Go's cache.
	serve(t, w, "a")
	prompt, done := fires("a", "UserPromptSubmit", ""), stopsWith("is DONE")
	steps(prompt, appendTo("sum/sum.go", "func One() int { return 1 }\n"), replace(tests, old, old+check), done)(t, w)

	before := len(runsOf(w))
	steps(prompt, appendTo(tests, green), done)(t, w)
	require.Len(t, runsOf(w)[before:], 2, "a test that is only added costs no run of an earlier version")

	for _, row := range []string{"\tt.Log(1)\n", "\tt.Log(2)\n"} {
		before = len(runsOf(w))
		steps(prompt, replace(tests, old, old+row), done)(t, w)
		require.Len(t, runsOf(w)[before:], 3, "added lines leave only the last version to run")
	}

	steps(prompt, replace(tests, check, ""), done)(t, w)
	steps(prompt, replace("sum/sum.go", "return 1", "return 2"), stopsWith("FAILED example.invalid/m/sum.TestOld"))(t, w)
	steps(replace("sum/sum.go", "return 2", "return 1"), replace(tests, green, ""), stopsWith("sum.TestGreen"))(t, w)
}
