package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// These scenarios measure what work costs in runs of a project's suite: in the CPU time of all processes, and in tests that ran.
// Each test writes one byte, and computes for its share of the suite's time.

const suiteFiles, testsPerFile = 8, 5

func suiteScenarios() (all []scenario) {
	for _, s := range []suite{goSuite, pytestSuite, vitestSuite} {
		all = append(all,
			scenario{"suites/" + s.runner + "/stops", s.measure(counted.stops)},
			scenario{"suites/" + s.runner + "/queue", s.measure(counted.landings, counted.task)},
			scenario{longPrefix + "crew/" + s.runner, s.measure(counted.crew)})
	}
	return all
}

// suite writes a project for one runner. In its texts, NAME stands for a unit, VALUE for what that unit's function returns,
// and MILLIS for the CPU time of a test.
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
		tests: [2]string{"NAME/code_test.go", "package NAME\n\nimport (\"os\"; \"syscall\"; \"testing\")\n\n" +
			"func used() int64 {\n\tvar r syscall.Rusage\n\tsyscall.Getrusage(0, &r)\n\treturn (r.Utime.Nano() + r.Stime.Nano()) / 1e6\n}\n\nfunc work() {\n" +
			"\tf, _ := os.OpenFile(os.Getenv(\"RUNS\"), os.O_APPEND|os.O_WRONLY, 0)\n\tf.WriteString(\"x\")\n\tfor end := used() + MILLIS; used() < end; {\n\t}\n}\n"},
		test: "\nfunc Test_NAME_NUMBER(t *testing.T) {\n\tif work(); NUMBER == 0 && Value() != 1 {\n\t\tt.Fatal(\"wrong\")\n\t}\n}\n",
	}
	pytestSuite = suite{
		runner: "pytest", extra: 1, command: "/usr/bin/python3 -m pytest -p no:cacheprovider", common: rig.Files{".gitignore": "__pycache__\n"},
		source: [2]string{"NAME.py", "def value():\n    return VALUE\n"},
		tests: [2]string{"test_NAME.py", "import os, time, NAME\n\ndef work():\n    open(os.environ['RUNS'], 'a').write('x')\n" +
			"    end = time.process_time() + MILLIS / 1000\n    while time.process_time() < end:\n        pass\n"},
		test: "\ndef test_NAME_NUMBER():\n    work()\n    assert NUMBER > 0 or NAME.value() == 1\n",
	}
	vitestSuite = suite{
		runner: "vitest", command: "node_modules/.bin/vitest run --no-file-parallelism --testTimeout 0", common: rig.Files{".gitignore": "node_modules\n", "package.json": `{"type": "module"}`},
		source: [2]string{"NAME.js", "export function value() {\n  return VALUE;\n}\n"},
		tests: [2]string{"NAME.test.js", "import { it, expect } from 'vitest';\nimport fs from 'node:fs';\nimport { value } from './NAME.js';\n\n" +
			"const used = () => (process.cpuUsage().user + process.cpuUsage().system) / 1000;\n" +
			"function work() {\n  fs.appendFileSync(process.env.RUNS, 'x');\n  for (const end = used() + MILLIS; used() < end; );\n}\n"},
		test: "\nit('NAME NUMBER', () => {\n  work();\n  expect(NUMBER > 0 || value() === 1).toBe(true);\n});\n",
	}
)

// unit returns a unit's source, and with tests above 0 its test file. Its first test passes if value is 1.
func (c counted) unit(name, value string, tests int) rig.Files {
	s, millis := c.suite, fmt.Sprint(c.suiteTime.Milliseconds()/(suiteFiles*testsPerFile))
	fill := strings.NewReplacer("NAME", name, "VALUE", value, "MILLIS", millis).Replace
	files, text := rig.Files{fill(s.source[0]): fill(s.source[1])}, s.tests[1]
	for n := range tests {
		text += strings.ReplaceAll(s.test, "NUMBER", fmt.Sprint(n))
		files[fill(s.tests[0])] = fill(text)
	}
	return files
}

// counted is a suite's project. Each step gives it one pass before it measures.
type counted struct {
	suite
	*lab
	*rig.World
	session *rig.Session
}

func (s suite) measure(steps ...func(counted) error) func(*lab) error {
	return func(l *lab) error {
		c := counted{suite: s, lab: l}
		err := c.open()
		for i := 0; i < len(steps) && err == nil; i++ {
			err = steps[i](c)
		}
		return err
	}
}

// goEnv lets go in a scratch world use this machine's build cache.
func goEnv() []string {
	cache, _ := exec.Command("go", "env", "GOCACHE").Output()
	return []string{"GOCACHE=" + strings.TrimSpace(string(cache)), "GOFLAGS=-vet=off"}
}

func (c *counted) open() (err error) {
	s := c.suite
	if c.World, err = c.world(); err != nil {
		return err
	}
	c.Env = append(goEnv(), "RUNS="+c.Root+"/runs")
	files := maps.Clone(s.common)
	files["crewlatch.toml"] = fmt.Sprintf("[gates.tests]\ncommand = %q\ntests = %q\n[land]\ngate = \"tests\"\n", s.command, s.runner)
	for n := range suiteFiles {
		maps.Copy(files, c.unit(fmt.Sprint("old", n), "1", testsPerFile))
	}
	if err := errors.Join(os.WriteFile(c.Root+"/runs", nil, 0o600), c.InitRepository(files)); err != nil {
		return err
	}
	if modules := os.Getenv("CREWLATCH_TEST_NODE_MODULES"); s.runner == "vitest" && (modules == "" || os.Symlink(modules, filepath.Join(c.Dir, "node_modules")) != nil) {
		return errors.New("CREWLATCH_TEST_NODE_MODULES must name a node_modules that has vitest")
	}
	c.session, err = c.Serve("--agent", "coder")
	return err
}

// cost is what some work has used.
type cost struct{ cpuS, tests float64 }

func (c counted) costOf(work func() error) (cost, error) {
	before, beforeErr := c.CPUTime()
	err := errors.Join(os.Truncate(c.Root+"/runs", 0), work())
	after, afterErr := c.CPUTime()
	marks, _ := os.ReadFile(c.Root + "/runs")
	return cost{(after - before).Seconds(), float64(len(marks))}, errors.Join(beforeErr, err, afterErr)
}

// plainRun is one run of the suite as a script makes it. The suite may be red, but one that was cut short would inflate every figure.
func (c counted) plainRun() (cost, error) {
	used, ended := c.costOf(func() error {
		cmd := exec.Command("sh", "-c", strings.Replace(c.command, "go test", "go test -count=1", 1))
		cmd.Dir, cmd.Env = c.Dir, c.Command().Env
		return cmd.Run()
	})
	files, _ := filepath.Glob(filepath.Join(c.Dir, strings.ReplaceAll(c.tests[0], "NAME", "*")))
	tests := 0
	for _, name := range files {
		text, _ := os.ReadFile(name)
		tests += strings.Count(string(text), "work()") - 1 // One defines it.
	}
	if used.tests != float64(tests) {
		return used, fmt.Errorf("the plain script ran %v of %d tests (%w)", used.tests, tests, ended)
	}
	return used, nil
}

// row measures work against the suite as that leaves it.
func (c counted) row(name string, plain, goal float64, work func() error) error {
	used, err := c.costOf(work)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	whole, err := c.plainRun()
	if err == nil {
		c.reportRuns(name, plain, goal, used, whole)
	}
	return err
}

// reportRuns gives a cost in runs of the whole suite, beside the runs that a plain script makes. A goal in CPU time is for a slow suite.
func (c counted) reportRuns(name string, plain, goal float64, used, whole cost) {
	byTests := figure{Name: c.runner + ": " + name, Value: used.tests / whole.tests, Unit: "suite runs", Baseline: plain, BaselineName: "a plain script"}
	byCPU := byTests
	byCPU.Name, byCPU.Value = fmt.Sprintf("%s, in CPU time (one run: %.0f s)", byTests.Name, whole.cpuS), used.cpuS/whole.cpuS
	if c.suiteTime >= 30*time.Second {
		byCPU = byCPU.withGoal(goal / plain)
	}
	c.report(byTests.withGoal(goal/plain), byCPU)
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
	return errors.Join(lap(nil, messages.StatusDone)(),
		c.row("a stop that passes, with a new test", 1, 1.25+c.extra, lap(c.unit("second", "1", 1), messages.StatusDone)),
		c.row("a stop whose new test fails", 1, 0.25, lap(c.unit("third", "2", 1), messages.StatusRunning)))
}

func (c counted) task() error {
	if _, err := c.Output("", "task", "add", "Add a unit"); err != nil {
		return err
	}
	return c.row("a task with one failing and one passing lap", 3, 1.5+c.extra, func() error {
		claim, err := rig.Call[messages.Claim](c.session, "task_claim", messages.TaskClaim{WaitS: 60})
		for err == nil && claim.Pending {
			claim, err = rig.Call[messages.Claim](c.session, "task_claim", messages.TaskClaim{ID: claim.Task.ID})
		}
		if err != nil || claim.Dir == "" {
			return fmt.Errorf("the claim gave %s (%w)", messages.MustJSON(claim), err)
		}
		for _, lap := range [][2]string{{"2", string(messages.TaskClaimed)}, {"1", string(messages.TaskDone)}} {
			if err := c.unit("task", lap[0], 1).Write(claim.Dir); err != nil {
				return err
			}
			result, err := rig.Call[messages.Finish](c.session, "task_finish", messages.TaskFinish{ID: claim.Task.ID, WaitS: new(100.0)})
			for err == nil && (result.Pending || result.State == messages.TaskLanding) {
				result, err = rig.Call[messages.Finish](c.session, "task_finish", messages.TaskFinish{ID: claim.Task.ID, WaitS: new(100.0)})
			}
			if err != nil || string(result.State) != lap[1] {
				return fmt.Errorf("the finish gave %s (%w)", messages.MustJSON(result), err)
			}
		}
		return nil
	})
}

// crew has each task add a unit, whose test fails in the first lap. The suite grows, so one run is the mean of its first and last size.
func (c counted) crew() error {
	const tasks, agents = 32, 8
	var plan strings.Builder
	err := errors.Join(c.BareBranch("first", rig.Files{"note": ""}), c.session.Land("first"))
	for n := 1; n <= tasks; n++ {
		fmt.Fprintf(&plan, "- [ ] Add unit %d\n", n)
		for _, value := range []string{"1", "2"} {
			err = errors.Join(err, c.unit(fmt.Sprint("new", n), value, 1).Write(fmt.Sprintf("%s/laps/%d/%s", c.Root, n, value)))
		}
	}
	if err == nil {
		_, err = c.Output(plan.String(), "task", "import", "-")
	}
	if err != nil {
		return err
	}
	first, err := c.plainRun()
	if err != nil {
		return err
	}
	used, err := c.costOf(func() error {
		agent := `laps=` + c.Root + `/laps/${CREWLATCH_TASK_ID//[^0-9]/}; lap=$(ls -d $laps/* | tail -1); cp -R $lap/. . && rm -r $lap`
		output, err := c.Command("crew", "--agents", fmt.Sprint(agents), "--runner", agent).CombinedOutput()
		if left, _ := filepath.Glob(c.Root + "/laps/*/*"); err != nil || len(left) > 0 {
			return fmt.Errorf("the crew left %d laps unmade (%w): %s", len(left), err, output)
		}
		return nil
	})
	if err != nil {
		return err
	}
	last, err := c.plainRun()
	if err != nil || last.tests != first.tests+tasks {
		return fmt.Errorf("the suite went from %v to %v tests (%w)", first.tests, last.tests, err)
	}
	c.reportRuns(fmt.Sprintf("a crew's %d such tasks with %d agents", tasks, agents), 3*tasks, (1.5+c.extra)*tasks, used,
		cost{(first.cpuS + last.cpuS) / 2, (first.tests + last.tests) / 2})
	return nil
}

func (c counted) landings() (err error) {
	for n := range rig.Waiting + 1 {
		files := rig.Files{fmt.Sprint("note", n): ""}
		if n == rig.BadBranch {
			files = c.unit("old3", "2", 0)
		}
		err = errors.Join(err, c.BareBranch(fmt.Sprint("b", n), files))
	}
	await, unqueued := c.session.QueueBehindOne("b")
	if err = cmp.Or(err, unqueued); err != nil {
		return err
	}
	return c.row("16 waiting branches, one of which fails a test", rig.Waiting, 3.5, await)
}
