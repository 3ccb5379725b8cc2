package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// A tree has this many files to a directory, and every testEvery-th is a protected test.
const filesPerDir, testEvery = 20, 10

const (
	pinnedGate = "[gates.tests]\ncommand = \"false\"\nprotect = [\"**/*_test.go\", \"Makefile\"]\n"
	// testsGate reports one test, which passes if the file "passes" is beside the work tree.
	testsGate = `[gates.tests]
command = """[ -e ~/passes ] || f='<failure/>'; echo "<testsuite><testcase name='a'>$f</testcase></testsuite>" >~/report.xml"""
tests = "junit"
report = "%s/home/report.xml"
`
)

func plantTree(w *rig.World, files int, settings string) error {
	for i := range files {
		dir, name := filepath.Join(w.Dir, fmt.Sprintf("p%d/q%d", i/1000, i/filesPerDir)), fmt.Sprintf("f%d.go", i)
		if i%testEvery == 0 {
			name = fmt.Sprintf("f%d_test.go", i)
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, name), fmt.Appendf(nil, "package q // %d\n", i%100), 0o600); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(w.Dir, "crewlatch.toml"), []byte(settings), 0o600); err != nil {
		return err
	}
	// The pause lets git's index trust the files' times, as it does in a tree that was not made this second.
	return inTree(w, "sh", "-c", "sleep 1; git init -q . && git add -A && git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.invalid commit -qm tree")
}

func inTree(w *rig.World, args ...string) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = w.Dir, w.Command().Env
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w: %s", args, err, out)
	}
	return nil
}

// gateLap times whole laps of a gate that fails at once, each after an edit.
func gateLap(l *lab) error {
	w, err := l.world()
	if err != nil {
		return err
	}
	files := l.size(50_000)
	if err := plantTree(w, files, pinnedGate); err != nil {
		return err
	}
	s, err := w.Serve("--agent", "coder")
	if err != nil {
		return err
	}
	run, err := rig.Call[messages.LoopResult](s, "loop_run", `{"name":"bench","gate":"tests","max_iterations":200}`)
	if err != nil {
		return err
	}
	edits := 0
	lap := func(ask func() error) operation {
		return func(int) error {
			edits++
			if err := os.WriteFile(filepath.Join(w.Dir, "p0/q0/f1.go"), fmt.Append(nil, edits), 0o600); err != nil {
				return err
			}
			return ask()
		}
	}
	times, err := l.timeEach(l.size(30),
		func(int) error { return inTree(w, "git", "status") },
		lap(func() error {
			r, err := rig.Call[messages.LoopResult](s, "loop_lap", messages.LoopLap{RunID: run.RunID})
			if err == nil && (r.Status != messages.StatusRunning || r.ExitCode == nil) {
				err = fmt.Errorf("the lap did not run its gate: %+v", r)
			}
			return err
		}),
		lap(func() error {
			if out := w.Run("", "loop", "lap", run.RunID, "--agent", "coder"); !strings.Contains(out.Stdout, "RUNNING") {
				return fmt.Errorf("the lap failed: %+v", out)
			}
			return nil
		}),
	)
	if err == nil {
		name := fmt.Sprintf("a lap on %d files", files)
		l.report(latency(name, times[1], "git status", times[0].median(), 2), latency(name+", by a new process", times[2], "git status", times[0].median(), 0).withGoal(1.5))
	}
	return err
}

// testsGateLap times laps of a gate that knows its tests and whose command costs next to nothing, each after an edit.
func testsGateLap(l *lab) error {
	w, err := l.world()
	if err != nil {
		return err
	}
	files := l.size(50_000)
	if err := plantTree(w, files, fmt.Sprintf(testsGate, w.Root)); err != nil {
		return err
	}
	s, err := w.Serve("--agent", "coder")
	if err != nil {
		return err
	}
	text, runID := "", ""
	lap := func(file string, want messages.Status) operation {
		return func(int) (err error) {
			text += fmt.Sprintln(len(text)) // A test that is rewritten at each pass would soon need an approval.
			if err := os.WriteFile(filepath.Join(w.Dir, file), []byte(text), 0o600); err != nil {
				return err
			}
			var r messages.LoopResult
			if runID == "" {
				r, err = rig.Call[messages.LoopResult](s, "loop_run", `{"name":"bench","gate":"tests","max_iterations":200}`)
			} else {
				r, err = rig.Call[messages.LoopResult](s, "loop_lap", messages.LoopLap{RunID: runID})
			}
			if runID = r.RunID; r.Status != messages.StatusRunning {
				runID = ""
			}
			if err == nil && (r.Status != want || r.Tests == nil || r.Tests.Ran != 1) {
				err = fmt.Errorf("the lap did not run its gate: %s", messages.MustJSON(r))
			}
			return err
		}
	}
	for _, c := range []struct {
		name   string
		lap    operation
		target float64
	}{
		{"a failing lap", lap("p0/q0/f1.go", messages.StatusRunning), 2},
		{"a passing run", lap("p0/q0/f1.go", messages.StatusDone), 2},
		{"a passing run with a test changed", lap("p0/q0/f0_test.go", messages.StatusDone), 0},
	} {
		if err := c.lap(0); err != nil { // The first lays out the scratch copy.
			return err
		}
		times, err := l.timeEach(l.size(20), func(int) error { return inTree(w, "git", "status") }, c.lap)
		if err == nil {
			l.report(latency(fmt.Sprintf("%s, by name, on %d files", c.name, files), times[1], "git status", times[0].median(), c.target))
			err = os.WriteFile(filepath.Join(w.Root, "home/passes"), nil, 0o600)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
