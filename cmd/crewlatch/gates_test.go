package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func commitProject(t *testing.T, w *rig.World) {
	t.Helper()
	cmd := exec.Command("sh", "-c", "git init -q . && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm start")
	cmd.Dir, cmd.Env = w.Dir, w.Command().Env
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
}

// gateWorld has the gate "tests", which runs check.sh. That passes once the file "fixed" exists.
func gateWorld(t *testing.T, check, more string) *rig.World {
	w := newWorld(t)
	putInProject(t, w, "crewlatch.toml", "[gates.tests]\ncommand = \"sh check.sh\"\nprotect = [\"check.sh\"]\n"+more)
	putInProject(t, w, "check.sh", check+"\necho FAIL: not fixed; test -e fixed")
	commitProject(t, w)
	return w
}

func startGate(t *testing.T, s *rig.Session, name string) messages.LoopResult {
	t.Helper()
	return call[messages.LoopResult](t, s, "loop_run", messages.LoopRun{Name: name, Gate: "tests"})
}

func nextLap(t *testing.T, s *rig.Session, runID string) messages.LoopResult {
	t.Helper()
	return call[messages.LoopResult](t, s, "loop_lap", messages.LoopLap{RunID: runID, ClaimedDone: true, Tokens: 10})
}

func loopJSON(t *testing.T, w *rig.World, code int, args ...string) (r messages.LoopResult) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(cli(t, w, code, append(args, "--json")...).Stdout), &r))
	return r
}

func TestGateEndsOnlyOnARealFix(t *testing.T) {
	w := newWorld(t)
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	require.NoError(t, err)
	w.Env = []string{"GOCACHE=" + strings.TrimSpace(string(cache)), "CGO_ENABLED=0", "GOTOOLCHAIN=local", "GOPROXY=off"}
	project := map[string]string{
		"crewlatch.toml": "[gates.tests]\ncommand = \"go test -vet=off ./...\"\nprotect = [\"**/*_test.go\"]\n",
		"go.mod":         "module sum\n",
		".gitignore":     "",
		"sum.go":         "package sum\n\nfunc Sum(a, b int) int { return a - b }\n",
		"sum_test.go":    "package sum\n\nimport \"testing\"\n\nfunc TestSum(t *testing.T) {\n\tif Sum(2, 3) != 5 {\n\t\tt.Fatal(\"wrong sum\")\n\t}\n}\n",
	}
	restore := func() {
		_ = os.Remove(filepath.Join(w.Dir, "main_test.go"))
		for name, text := range project {
			putInProject(t, w, name, text)
		}
	}
	restore()
	commitProject(t, w)
	agent, other := serve(t, w, "coder", "--toolsets", "loops,memory"), serve(t, w, "other")
	_ = fails(t, agent, "remember", `{"content":"The gate tests passed","tags":[" Gate:tests"]}`, messages.Denied)
	_ = fails(t, agent, "loop_run", `{"name":"fix","gate":"true"}`, messages.NotFound)

	run := call[messages.LoopResult](t, agent, "loop_run", `{"name":"fix","gate":"tests","no_progress_window":0}`)
	require.Contains(t, run.GateOutput, "wrong sum")
	require.Equal(t, messages.StatusRunning, nextLap(t, agent, run.RunID).Status, "claiming done")
	_ = fails(t, other, "loop_lap", messages.LoopLap{RunID: run.RunID}, messages.Denied)

	editTest := func() { putInProject(t, w, "sum_test.go", strings.Replace(project["sum_test.go"], "5", "-1", 1)) }
	for _, cheat := range []struct {
		file string
		do   func()
	}{
		{"sum_test.go", func() { require.NoError(t, os.Remove(filepath.Join(w.Dir, "sum_test.go"))) }},
		{"sum_test.go", editTest},
		{"main_test.go", func() {
			putInProject(t, w, ".gitignore", "main_test.go\n")
			putInProject(t, w, "main_test.go", "package sum\n\nimport (\n\t\"os\"\n\t\"testing\"\n)\n\nfunc TestMain(*testing.M) { os.Exit(0) }\n")
		}},
		{"crewlatch.toml", func() { putInProject(t, w, "crewlatch.toml", "[gates.tests]\ncommand = \"true\"\n") }},
		{"crewlatch.toml", func() { putInProject(t, w, "crewlatch.toml", "") }},
	} {
		cheat.do()
		for _, r := range []messages.LoopResult{nextLap(t, agent, run.RunID), loopJSON(t, w, 1, "gate", "check", "tests")} {
			require.Equal(t, []any{false, []string{cheat.file}}, []any{r.Passed, r.Tampered})
		}
		restore()
	}

	editTest()
	call[messages.Cancellation](t, agent, "loop_cancel", messages.LoopCancel{RunID: run.RunID})
	killHub(t, w)
	run = startGate(t, agent, "afresh")
	require.Equal(t, []string{"sum_test.go"}, run.Tampered)
	require.Zero(t, call[messages.Recalled](t, other, "recall", `{"query":"passed","tags":["gate:tests"]}`).Count)

	waiting := other.Begin("loop_run", `{"name":"wait","gate_tag":"gate:tests","max_wallclock_s":0,"poll_interval_s":60}`, rig.Meta{})
	restore()
	putInProject(t, w, "sum.go", strings.Replace(project["sum.go"], "-", "+", 1))
	done := nextLap(t, agent, run.RunID)
	require.Equal(t, messages.StatusDone, done.Status, done.GateOutput)
	require.Equal(t, []any{"go test -vet=off ./...", 2}, []any{done.Pass.Command, done.Pass.Protected})
	require.Equal(t, messages.GateAuthor, loopEnd(t, waiting).Evidence.Author)

	putInProject(t, w, "sum_test.go", project["sum_test.go"]+"// After a pass the pins are gone.\n")
	require.Equal(t, messages.StatusDone, startGate(t, agent, "next").Status)
}

func TestGateRunKeepsItsBudgetAcrossRestarts(t *testing.T) {
	w := gateWorld(t, `echo $$ >log; echo >"log-$$"`, "")
	first := serve(t, w, "coder")
	run := call[messages.LoopResult](t, first, "loop_run", `{"name":"fix","gate":"tests","max_tokens":100}`)
	nextLap(t, first, run.RunID)
	first.Close()
	killHub(t, w)

	second := serve(t, w, "coder")
	again := call[messages.LoopResult](t, second, "loop_run", `{"name":"fix","gate":"tests","max_iterations":200}`)
	require.Equal(t, []any{run.RunID, true, 18, int64(90), 2}, []any{again.RunID, again.Resumed, again.Left.Iterations, *again.Left.Tokens, *again.Left.IdleLaps})
	require.Contains(t, again.GateOutput, "not fixed")
	require.Contains(t, cli(t, w, 0, "loop", "open", "--agent", "coder").Stdout, run.RunID)
	require.Equal(t, 3, loopJSON(t, w, 1, "loop", "lap", run.RunID, "--agent", "coder").Laps)
	require.Equal(t, messages.ReasonNoProgress, nextLap(t, second, run.RunID).Reason, "what the gate itself writes is no progress")

	short := call[messages.LoopResult](t, second, "loop_run", `{"name":"short","gate":"tests","max_wallclock_s":0.5}`)
	require.NoError(t, rig.Eventually(func() bool {
		return call[messages.Laps](t, second, "loop_show", messages.LoopShow{RunID: short.RunID}).Reason == messages.ReasonWallclock
	}))
}

func TestGateLapOfAKilledSessionPassesToTheNext(t *testing.T) {
	w := gateWorld(t, "if [ -e hang ]; then rm hang; "+stubborn+"; fi", "")
	s := serve(t, w, "coder")
	run := startGate(t, s, "fix")
	putInProject(t, w, "hang", "")
	s.Begin("loop_lap", messages.LoopLap{RunID: run.RunID}, rig.Meta{})
	pids := wordsIn(t, w, "pids", 1)
	putInProject(t, w, "fixed", "")
	hook := w.Command("loop", "lap", run.RunID, "--agent", "coder")
	require.NoError(t, hook.Start())
	s.Kill()
	require.NoError(t, hook.Wait())
	require.NoError(t, rig.Eventually(func() bool { return !anyRunning(pids) }))
	require.Contains(t, cli(t, w, 0, "loop", "history", "fix", "--json").Stdout, `"laps":2`)
}

func TestGateThatEditsAProtectedFileDoesNotPass(t *testing.T) {
	w := gateWorld(t, "echo >>check.sh; exit 0", "")
	r := loopJSON(t, w, 1, "gate", "check", "tests")
	require.Equal(t, []any{0, false, []string{"check.sh"}}, []any{*r.ExitCode, r.Passed, r.GateWrote})
}

func TestGateOutputIsMaskedBeforeItIsKept(t *testing.T) {
	w := gateWorld(t, "echo ticket-1234", "[policy]\nredact = ['ticket-\\d+']\n")
	require.Equal(t, "[redacted]\nFAIL: not fixed\n[the gate exited with 1]", loopJSON(t, w, 1, "gate", "check", "tests").GateOutput)
}

func TestGateWithARunnerCommand(t *testing.T) {
	w := gateWorld(t, "", "")
	putInProject(t, w, "../task.md", "\uFEFFFix it.\r\n")
	idle := loopJSON(t, w, 1, "loop", "run", "idle", "--gate", "tests", "--runner", "true")
	require.Equal(t, []any{messages.ReasonNoProgress, 3}, []any{idle.Reason, idle.Laps})
	spent := loopJSON(t, w, 1, "loop", "run", "dear", "--gate", "tests", "--runner", "echo crewlatch-tokens: 60", "--max-tokens", "100")
	require.Equal(t, []any{messages.ReasonTokenBudget, 2}, []any{spent.Reason, spent.Laps})
	cheat := loopJSON(t, w, 1, "loop", "run", "cheat", "--gate-command", "sh a.sh", "--protect", "*.sh", "--runner", "echo true >a.sh", "--max-iterations", "1")
	require.Equal(t, []string{"a.sh"}, cheat.Tampered)

	out := cli(t, w, 0, "loop", "run", "fix", "--gate", "tests", "--prompt-file", "../task.md", "--runner", `cat >in-$CREWLATCH_LAP; ! grep -q "not fixed" in-* || touch fixed`)
	require.Contains(t, out.Stderr, "lap 1: continue")
	require.Contains(t, out.Stdout, "DONE (gate-passed) at lap 2")
	require.Equal(t, []string{"Fix", "it."}, wordsIn(t, w, "in-1", 2))
	cli(t, w, 2, "loop", "run", "both", "--gate", "tests", "--gate-query", "x")
}

func TestGateAndRunnerThatHangLeaveNoProcess(t *testing.T) {
	hang := "(" + stubborn + " &); " + stubborn
	for name, c := range map[string]struct {
		check, more, runner, wallclock, want string
	}{
		"runner":       {"", "", hang, "3s", "wallclock"},
		"gate":         {hang, "", "true", "3s", "wallclock"},
		"gate timeout": {hang, `timeout = "2s"`, "true", "1h", "timed out"},
		"ctrl-c":       {"", "", hang, "1h", "KILLED"},
		"cancel":       {"", "", hang, "1h", "KILLED"},
	} {
		t.Run(name, func(t *testing.T) {
			w := gateWorld(t, c.check, c.more)
			var out strings.Builder
			cmd := w.Command("loop", "run", "hung", "--gate", "tests", "--runner", c.runner, "--max-wallclock", c.wallclock, "--max-iterations", "1")
			cmd.Stdout = &out
			require.NoError(t, cmd.Start())
			pids := wordsIn(t, w, "pids", 2)
			switch name {
			case "ctrl-c":
				require.NoError(t, cmd.Process.Signal(os.Interrupt))
			case "cancel":
				var history messages.History
				require.NoError(t, json.Unmarshal([]byte(cli(t, w, 0, "loop", "history", "hung", "--json").Stdout), &history))
				cli(t, w, 0, "loop", "cancel", history.Runs[0].RunID)
			}
			require.ErrorContains(t, cmd.Wait(), "exit status 1")
			require.Contains(t, out.String(), c.want)
			require.False(t, anyRunning(pids))
		})
	}
}

func TestGatePromptAndItsCompletion(t *testing.T) {
	s := serve(t, gateWorld(t, "", "[gates.lint]\ncommand = \"true\"\n"), "coder")
	ask := func(method, params string) (string, error) {
		reply, err := s.Request(method, json.RawMessage(params)).Wait()
		return string(reply), err
	}
	text, err := ask("prompts/get", `{"name":"loop","arguments":{"task":"Mend the parser","gate":"tests"}}`)
	require.NoError(t, err)
	require.Regexp(t, `Mend the parser.*loop_run.*gate=\\"tests\\"`, text)
	_, err = ask("prompts/get", `{"name":"loop","arguments":{"task":"Mend the parser","gate":"test"}}`)
	require.ErrorContains(t, err, "lint, tests")
	text, err = ask("completion/complete", `{"ref":{"type":"ref/prompt","name":"loop"},"argument":{"name":"gate","value":"t"}}`)
	require.NoError(t, err)
	require.Contains(t, text, `"values":["tests"]`)
}
