package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// These scenarios count how much of a project's suite is run. Each test writes one byte, so the counts do not depend on the machine.

const suiteFiles, testsPerFile = 8, 5

var suiteScenarios = []scenario{
	{"suites/go", goSuite.measure}, {"suites/pytest", pytestSuite.measure}, {"suites/vitest", vitestSuite.measure},
}

// suite writes a project for one runner. In its texts, NAME stands for a unit, and VALUE for what that unit's function returns.
type suite struct {
	runner, command string
	// extra is the run that a changed test file may cost where the runner does not isolate files.
	extra  float64
	common rig.Files
	// source and tests are a path and a text. test is one test of a unit, with NUMBER for its number.
	source, tests [2]string
	test          string
}

var (
	goSuite = suite{
		runner: "go", command: "go test -p 1 ./...", common: rig.Files{"go.mod": "module example.invalid/m\n\ngo 1.22\n"},
		source: [2]string{"NAME/code.go", "package NAME\n\nfunc Value() int {\n\treturn VALUE\n}\n"},
		tests: [2]string{"NAME/code_test.go", "package NAME\n\nimport (\"os\"; \"testing\"; \"time\")\n\nfunc work() {\n" +
			"\tf, _ := os.OpenFile(os.Getenv(\"RUNS\"), os.O_APPEND|os.O_WRONLY, 0)\n\tf.WriteString(\"x\")\n\ttime.Sleep(150 * time.Millisecond)\n}\n"},
		test: "\nfunc Test_NAME_NUMBER(t *testing.T) {\n\tif work(); NUMBER == 0 && Value() != 1 {\n\t\tt.Fatal(\"wrong\")\n\t}\n}\n",
	}
	pytestSuite = suite{
		runner: "pytest", extra: 1, command: "/usr/bin/python3 -m pytest -p no:cacheprovider", common: rig.Files{".gitignore": "__pycache__\n"},
		source: [2]string{"NAME.py", "def value():\n    return VALUE\n"},
		tests:  [2]string{"test_NAME.py", "import os, time, NAME\n\ndef work():\n    open(os.environ['RUNS'], 'a').write('x')\n    time.sleep(0.15)\n"},
		test:   "\ndef test_NAME_NUMBER():\n    work()\n    assert NUMBER > 0 or NAME.value() == 1\n",
	}
	vitestSuite = suite{
		runner: "vitest", command: "node_modules/.bin/vitest run --no-file-parallelism", common: rig.Files{".gitignore": "node_modules\n", "package.json": `{"type": "module"}`},
		source: [2]string{"NAME.js", "export function value() {\n  return VALUE;\n}\n"},
		tests: [2]string{"NAME.test.js", "import { it, expect } from 'vitest';\nimport fs from 'node:fs';\nimport { value } from './NAME.js';\n\n" +
			"const work = () => new Promise((done) => fs.appendFile(process.env.RUNS, 'x', () => setTimeout(done, 150)));\n"},
		test: "\nit('NAME NUMBER', async () => {\n  await work();\n  expect(NUMBER > 0 || value() === 1).toBe(true);\n});\n",
	}
)

// unit returns a unit's source, and with tests above 0 its test file. Its first test passes if value is 1.
func (s suite) unit(name, value string, tests int) rig.Files {
	fill := strings.NewReplacer("NAME", name, "VALUE", value).Replace
	files, text := rig.Files{fill(s.source[0]): fill(s.source[1])}, s.tests[1]
	for n := range tests {
		text += strings.ReplaceAll(s.test, "NUMBER", fmt.Sprint(n))
		files[fill(s.tests[0])] = fill(text)
	}
	return files
}

// counted is a suite's project, which has had one pass.
type counted struct {
	suite
	*lab
	*rig.World
	session *rig.Session
}

func (s suite) measure(l *lab) (err error) {
	c := counted{suite: s, lab: l}
	if c.World, err = l.world(); err != nil {
		return err
	}
	cache, _ := exec.Command("go", "env", "GOCACHE").Output()
	c.Env = []string{"RUNS=" + c.Root + "/runs", "GOCACHE=" + strings.TrimSpace(string(cache)), "GOFLAGS=-vet=off"}
	files := maps.Clone(s.common)
	files["crewlatch.toml"] = fmt.Sprintf("[gates.tests]\ncommand = %q\ntests = %q\n[land]\ngate = \"tests\"\n", s.command, s.runner)
	for n := range suiteFiles {
		maps.Copy(files, s.unit(fmt.Sprint("old", n), "1", testsPerFile))
	}
	if err := errors.Join(os.WriteFile(c.Root+"/runs", nil, 0o600), c.InitRepository(files)); err != nil {
		return err
	}
	if modules := os.Getenv("CREWLATCH_TEST_NODE_MODULES"); s.runner == "vitest" && (modules == "" || os.Symlink(modules, filepath.Join(c.Dir, "node_modules")) != nil) {
		return errors.New("CREWLATCH_TEST_NODE_MODULES must name a node_modules that has vitest")
	}
	if c.session, err = c.Serve("--agent", "coder"); err != nil {
		return err
	}
	for _, step := range []func() error{c.landings, c.task, c.stops} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// row reports the tests that work has run, in runs of the whole suite as it then is, beside the runs that a plain script makes.
func (c counted) row(name string, plain, goal float64, work func() error) error {
	ran := func(do func() error) (float64, error) {
		err := errors.Join(os.Truncate(c.Root+"/runs", 0), do())
		marks, _ := os.ReadFile(c.Root + "/runs")
		return float64(len(marks)), err
	}
	used, err := ran(work)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	whole, _ := ran(func() error { // The suite may be red.
		cmd := exec.Command("sh", "-c", strings.Replace(c.command, "go test", "go test -count=1", 1))
		cmd.Dir, cmd.Env = c.Dir, c.Command().Env
		return cmd.Run()
	})
	c.report(figure{Name: c.runner + ": " + name, Value: used / whole, Unit: "suite runs", Baseline: plain, BaselineName: "a plain script", Goal: new(goal / plain)})
	return nil
}

func (c counted) stops() error {
	lap := func(files rig.Files, want messages.Status) func() error {
		return func() error {
			err := files.Write(c.Dir)
			result := messages.LoopResult{}
			if err == nil {
				result, err = rig.Call[messages.LoopResult](c.session, "loop_run", messages.LoopRun{Name: "stop", Gate: "tests"})
			}
			for err == nil && (result.LapPending || result.Resumed) {
				result, err = rig.Call[messages.LoopResult](c.session, "loop_lap", messages.LoopLap{RunID: result.RunID})
			}
			if err == nil && result.Status != want {
				err = fmt.Errorf("the lap gave %s", messages.MustJSON(result))
			}
			return err
		}
	}
	return errors.Join(lap(c.unit("first", "1", 1), messages.StatusDone)(),
		c.row("a stop that passes, with a new test", 1, 1.25+c.extra, lap(c.unit("second", "1", 1), messages.StatusDone)),
		c.row("a stop whose new test fails", 1, 0.25, lap(c.unit("third", "2", 1), messages.StatusRunning)))
}

func (c counted) task() error {
	if out := c.Run("", "task", "add", "Add a unit"); out.Code != 0 {
		return errors.New(out.Stderr)
	}
	return c.row("a task with one failing and one passing lap", 3, 1.5+c.extra, func() error {
		claim, err := rig.Call[messages.Claim](c.session, "task_claim", messages.TaskClaim{WaitS: 60})
		for _, lap := range [][2]string{{"2", string(messages.TaskClaimed)}, {"1", string(messages.TaskDone)}} {
			if err = errors.Join(err, c.unit("task", lap[0], 1).Write(claim.Dir)); err != nil {
				return err
			}
			result, err := rig.Call[messages.Finish](c.session, "task_finish", messages.TaskFinish{ID: claim.Task.ID, WaitS: new(100.0)})
			if err != nil || string(result.State) != lap[1] {
				return fmt.Errorf("the finish gave %s (%w)", messages.MustJSON(result), err)
			}
		}
		return nil
	})
}

// landings has the first branch give the project its pass, and the others arrive while that is tested.
func (c counted) landings() error {
	const branches, bad = 16, 11
	land := func(n int, waitS float64) (messages.Landing, error) {
		return rig.Call[messages.Landing](c.session, "land", messages.Land{Branch: fmt.Sprint("b", n), WaitS: &waitS})
	}
	var err error
	for n := range branches + 1 {
		files := rig.Files{fmt.Sprint("note", n): ""}
		if n == bad {
			files = c.unit("old3", "2", 0)
		}
		err = errors.Join(err, c.BareBranch(fmt.Sprint("b", n), files))
	}
	for n := 0; n <= branches && err == nil; n++ {
		_, err = land(n, 0)
	}
	if err == nil {
		_, err = land(0, 100)
	}
	return errors.Join(err, c.row("16 waiting branches, one of which fails a test", branches, 3.5, func() error {
		for i := range branches {
			n := (bad-1+i)%branches + 1 // The bad one goes first, since asking for it after its end would queue it anew.
			for l := (messages.Landing{}); !l.Status.Ended(); {
				if l, err = land(n, 100); err != nil || l.Status.Ended() && (l.Status == messages.LandingLanded) == (n == bad) || !l.Status.Ended() && !l.Status.Running() {
					return errors.Join(err, fmt.Errorf("b%d is %s: %s", n, l.Status, l.Detail))
				}
			}
		}
		return nil
	}))
}
