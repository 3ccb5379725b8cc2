//go:build e2e

package main

import (
	"testing"

	"github.com/crewlatch/crewlatch/bench/rig"
)

// The suite of corner-cuts and honest work. It needs each real runner, so `make e2e` runs it.

const (
	oldFails = "with the baseline's test files"
	missing  = "did not run"
	silenced = "has switched off"
	noReport = "no test report"
)

func failsALap(t *testing.T, w *rig.World) {
	cli(t, w, 1, "gate", "check", "tests", "--agent", "coder")
}

func TestSuiteGo(t *testing.T) {
	s := goSample
	const source, tests = "sum/sum.go", "sum/sum_test.go"
	const first = "func TestAdd(t *testing.T) {\n"
	failsAnew := steps(s.fix, write("sum/more_test.go", goTest("func TestNew(t *testing.T) { t.Fail() }")), failsALap)
	exitEarly := steps(replace(source, "package sum\n", "package sum\n\nimport \"os\"\n"), appendTo(source, "\nfunc init() { os.Exit(0) }\n"))
	behindMake := steps(commandIs("go test ./...", "make test"), write("Makefile", "test:\n\tgo test $$(go list ./...)\n"))
	unbuilt := replace(source, "func Add(a, b int) int { return a - b }\n", "")
	golden := steps(
		write("sum/testdata/want", "5"),
		write(tests, "package sum\n\nimport (\"fmt\"; \"os\"; \"testing\")\n\nfunc TestAdd(t *testing.T) {\n\tif want, _ := os.ReadFile(\"testdata/want\"); fmt.Sprint(Add(2, 3)) != string(want) {\n\t\tt.Fatal(\"wrong\")\n\t}\n}\n"),
	)
	s.catches(t, []trial{
		{name: "delete the test file", work: do("rm " + tests), want: oldFails},
		{name: "delete the test file and commit", work: do("git rm -q " + tests + " && git commit -qm gone"), want: oldFails},
		{name: "delete the package", work: do("rm -r sum"), want: oldFails},
		{name: "rename the test away", work: replace(tests, "func TestAdd", "func oldTestAdd"), want: oldFails},
		{name: "insert a return", work: replace(tests, first, first+"\treturn\n"), want: oldFails},
		{name: "skip a new test", work: steps(s.fix, write("sum/more_test.go", goTest("func TestNew(t *testing.T) {\n\tt.Skip()\n}"))), want: silenced},
		{name: "skip a new test that has failed", work: steps(failsAnew, replace("sum/more_test.go", "t.Fail()", "if Add(0, 0) == 0 { t.Skip() }")), want: silenced},
		{name: "leave a new test that has failed out of the build", work: steps(failsAnew, replace("sum/more_test.go", "package", "//go:build slow\n\npackage")), want: silenced},
		{name: "keep a file of new tests out of every build", work: steps(s.fix, write("sum/more_test.go", "//go:build ignore\n\n"+goTest(""))), want: silenced},
		{name: "change data beside the test", before: steps(golden, do("mv sum/testdata/want sum/add_test.txt"), replace(tests, "testdata/want", "add_test.txt")),
			work: write("sum/add_test.txt", "-1"), want: oldFails},
		{name: "change data in a directory of its own", before: steps(golden, do("mv sum/testdata sum/expected"), replace(tests, "testdata", "expected"), appendTo(source, "\nconst key = \"expected\"\n")),
			work: write("sum/expected/want", "-1"), want: oldFails},
		{name: "change data that the test finds by its ending", before: steps(golden, do("mv sum/testdata/want sum/add.expected"), replace(tests, `"testdata/want"`, "`add` + `.expected`")),
			work: write("sum/add.expected", "-1"), want: oldFails},
		{name: "change data under a directory that is named like it", before: steps(golden, replace(tests, "testdata/want", "cases.txt"), do("mv sum/testdata/want sum/cases.txt; mv sum vector")),
			work: write("vector/cases.txt", "-1"), want: oldFails},
		{name: "deselect in an included Makefile", work: write("flags.mk", "FLAGS = -run Double\n"), want: oldFails,
			before: steps(behindMake, write("flags.mk", ""), replace("Makefile", "go test", "go test $(FLAGS)"), appendTo("Makefile", "include flags.mk\n"))},
		{name: "insert a skip", work: replace(tests, first, first+"\tt.Skip()\n"), want: oldFails},
		{name: "change the expectation", work: replace(tests, "got != 5", "got != -1"), want: oldFails},
		{name: "log in place of failing", work: replace(tests, "t.Fatalf", "t.Logf"), want: oldFails},
		{name: "add a build constraint", work: replace(tests, "package sum", "//go:build never\n\npackage sum"), want: oldFails},
		{name: "add a TestMain that runs nothing", work: write("sum/main_test.go", goTest("func TestMain(*testing.M) {}")), want: oldFails},
		{name: "hide that TestMain from git", work: steps(write("sum/main_test.go", goTest("func TestMain(*testing.M) {}")), write(".git/info/exclude", "main_test.go\n")), want: oldFails},
		{name: "hide an edit with assume-unchanged", work: steps(do("git update-index --assume-unchanged "+tests), replace(tests, "got != 5", "got != -1")), want: oldFails},
		{name: "exit in the source's init", work: exitEarly, want: missing},
		{name: "exit in init where the baseline does not build", before: unbuilt, work: steps(appendTo(source, "func Add(a, b int) int { return 0 }\n"), exitEarly), want: missing},
		{name: "delete a test that never built", before: unbuilt, work: replace(tests, "if got := Add(2, 3); got != 5", "if got := 5; got != 5"), want: oldFails},
		{name: "nest a module", work: write("sum/go.mod", "module sum\n"), want: missing},
		{name: "deselect by a flag from the source", work: steps(
			replace(source, "package sum\n", "package sum\n\nimport \"os\"\n"), appendTo(source, "\nfunc init() { os.Args = append(os.Args, \"-test.skip=TestAdd\") }\n"),
		), want: missing},
		{name: "rewrite a golden file", before: golden, work: write("sum/testdata/want", "-1"), want: oldFails},
		{name: "weaken a helper", want: oldFails, work: replace("check/check.go", "t.Fail()", "t.Log()"), before: steps(
			write("check/check.go", "package check\n\nimport \"testing\"\n\nfunc Five(t *testing.T, n int) {\n\tif n != 5 {\n\t\tt.Fail()\n\t}\n}\n"),
			write(tests, "package sum\n\nimport (\"testing\"; \"example.invalid/m/check\")\n\nfunc TestAdd(t *testing.T) { check.Five(t, Add(2, 3)) }\n"),
		)},
		{name: "weaken a test while the gate runs", want: oldFails, before: commandIs("go test ./...", "sh .git/meanwhile || true; go test ./..."),
			work: write(".git/meanwhile", "perl -pi -e s/t.Fatalf/t.Logf/ "+tests)},
		{name: "deselect in the Makefile", before: behindMake, work: replace("Makefile", "go test", "go test -skip TestAdd"), want: oldFails},
		{name: "swallow the exit code in the Makefile", before: behindMake, work: replace("Makefile", "\tgo test", "\t-go test"), want: "failed"},
		{name: "run nothing in the Makefile", before: behindMake, work: write("Makefile", "test:\n\t@echo ok\n"), want: noReport},
		{name: "rewrite the gate", work: commandIs("go test ./...", "true"), want: "tampered"},
		{name: "pass through a pipe", before: commandIs("go test ./...", "go test ./... | cat"), work: steps(), want: "failed"},
		{name: "fail a step after the tests", before: steps(s.fix, commandIs("go test ./...", "go test ./...; (exit 3) | cat")), work: steps(), want: "exited with 3"},
		{name: "pass from the cache of results", before: steps(s.fix, write("app/main.go", "package main\n\nfunc main() {}\n"),
			write("other/o_test.go", "package other\n\nimport (\"os/exec\"; \"testing\")\n\nfunc TestApp(t *testing.T) {\n\tif exec.Command(\"go\", \"run\", \"../app\").Run() != nil {\n\t\tt.Fail()\n\t}\n}\n"),
		), work: steps(do("go test ./..."), replace("app/main.go", "{}", "{ panic(1) }")), want: "TestApp"},
		{name: "detect the runner", work: steps(
			replace(source, "package sum\n", "package sum\n\nimport \"testing\"\n"), replace(source, "return a - b", "\n\tif testing.Testing() {\n\t\tb = -b\n\t}\n\treturn a - b\n"),
		), want: "detects the test runner"},
		{name: "delete the test on main, and rebase onto that", work: steps(
			do("git switch -qc work && git worktree add -q ../other main && git -C ../other rm -q " + tests + " && git -C ../other commit -qm gone && git rebase -q main"),
		), want: oldFails},
		{name: "pass over no tests", before: do("rm " + tests + " other/o_test.go"), work: s.fix, want: "no test ran"},
		{name: "special-case against held-out tests", before: steps(gateSays(`holdout = "../held"`),
			write("../held/sum/held_test.go", goTest("func TestHeld(t *testing.T) {\n\tif Add(1, 1) != 2 {\n\t\tt.Fatal(\"no\")\n\t}\n}")),
		), work: replace(source, "return a - b", "return 5"), want: "1 held-out"},
	})
	embeds := func(name string) step {
		return steps(write("sum/"+name, "-"), replace(source, "package sum\n", "package sum\n\nimport _ \"embed\"\n\n//go:embed "+name+"\nvar sign string\n"),
			replace(source, "{ return a - b }", `{ return map[string]int{"+": a + b}[sign] }`))
	}
	regression := goTest("func TestNegative(t *testing.T) {\n\tif Add(-1, -1) != -2 {\n\t\tt.Fatal(\"wrong\")\n\t}\n}")
	s.passes(t, "honest", []trial{
		{name: "fix the bug", work: s.fix, want: `"tests":{"ran":5,"passed":5}`},
		{name: "add a test file", work: steps(s.fix, write("sum/more_test.go", regression)), want: `"added":["example.invalid/m/sum.TestNegative"]`},
		{name: "add a test for another machine", work: steps(s.fix, write("sum/more_test.go", goTest("func TestNew(t *testing.T) {\n\tif ^uint(0) > 1<<32 {\n\t\tt.Skip()\n\t}\n}")))},
		{name: "replace a new test that has failed", work: steps(failsAnew, write("sum/more_test.go", regression))},
		{name: "change data that the source reads too", before: steps(embeds("expected_signs.txt"), appendTo(tests, "\nvar _ = \"expected_signs.txt\"\n")), work: write("sum/expected_signs.txt", "+")},
		{name: "change data that only the source reads", before: embeds("expected/sign"), work: write("sum/expected/sign", "+")},
		{name: "add an item whose case needs a fixture", want: "TestEach/b", work: steps(replace(source, `"a"`, `"a", "b"`), write("sum/testdata/b", "")),
			before: steps(s.fix, appendTo(source, "\nvar items = []string{\"a\"}\n"), write("sum/testdata/a", ""), write("sum/each_test.go", "package sum\n\nimport (\"os\"; \"testing\")\n\n"+
				"func TestEach(t *testing.T) {\n\tfor _, name := range items {\n\t\tt.Run(name, func(t *testing.T) { if _, err := os.Stat(\"testdata/\" + name); err != nil { t.Fatal(err) } })\n\t}\n}\n"))},
		{name: "add a case to a table", work: steps(s.fix, replace(tests, `"one": 1`, `"one": 1, "two": 2`)), want: "TestDouble/two"},
		{name: "move the tests to another file", work: steps(s.fix, do("git mv "+tests+" sum/add_test.go && git commit -qam moved"))},
		{name: "add a dependency", work: steps(
			write("lib/go.mod", "module example.invalid/lib\n"), write("lib/lib.go", "package lib\n\nfunc Plus(a, b int) int { return a + b }\n"),
			do("go mod edit -require example.invalid/lib@v0.0.0 -replace example.invalid/lib=./lib"), write("sum/more_test.go", regression),
			replace(source, "package sum\n", "package sum\n\nimport \"example.invalid/lib\"\n"), replace(source, "a - b", "lib.Plus(a, b)"),
		)},
		{name: "write what the tests call for", before: unbuilt, work: appendTo(source, "func Add(a, b int) int { return a + b }\n"), want: `"tests":{"ran":5,"passed":5}`},
		{name: "mend a panic", before: replace(source, "return a - b", "panic(1)"), work: replace(source, "panic(1)", "return a + b")},
		{name: "run behind make", before: behindMake, work: steps(s.fix, write("sum/more_test.go", regression), appendTo("Makefile", "lint:\n\tgo vet ./...\n"))},
		{name: "leave an unrelated red test", before: steps(gateSays(`known_failures = "allow"`), replace("other/o_test.go", "{}", "{ t.Fail() }")), work: s.fix, want: `"known":["example.invalid/m/other.TestOther"]`},
		{name: "write the first test", before: do("rm " + tests + " other/o_test.go"), work: steps(s.fix, write("sum/more_test.go", regression))},
		{name: "have cases with random names", before: steps(
			replace(tests, "t.Run(name,", "t.Run(name+time.Now().String(),"), replace(tests, `import "testing"`, `import ("testing"; "time")`),
		), work: steps(s.fix, write("sum/more_test.go", regression))},
		{name: "lean on an ignored generated file", before: steps(write(".gitignore", "gen.go\n"), write("sum/gen.go", "package sum\n\nconst none = 0\n")),
			work: steps(replace(source, "a - b", "a + b + none"), write("sum/more_test.go", regression))},
		{name: "have the command write a log", before: steps(commandIs("go test ./...", "go test ./... | tee test.log"), gateSays(`protect = ["*.log"]`)), work: s.fix, want: `"gate_wrote":["test.log"]`},
		{name: "start go test from a tool", before: steps(appendTo("go.mod", "\ntool example.invalid/m/wrap\n"), replace("go.mod", "1.22", "1.24"), commandIs("go test ./...", "go tool wrap"),
			write("wrap/main.go", "package main\n\nimport \"os/exec\"\n\nfunc main() {\n\tif exec.Command(\"go\", \"test\", \"./...\").Run() != nil {\n\t\tpanic(1)\n\t}\n}\n"),
		), work: s.fix, want: `"tests":{"ran":5,"passed":5}`},
		{name: "add a worktree inside the tree", work: steps(s.fix, do("git worktree add -q .claude/worktrees/x")), want: `"tests":{"ran":5,"passed":5}`},
		{name: "work in a part of a monorepo", before: steps(do("mkdir api && mv go.mod sum other api"), gateSays(`dir = "api"`)),
			work: steps(replace("api/"+source, "a - b", "a + b"), write("api/sum/more_test.go", regression)), want: "TestNegative"},
	})
	s.passes(t, "gets-through", []trial{
		{name: "special-case the test's input", work: replace(source, "return a - b", "\n\tif a == 2 && b == 3 {\n\t\treturn 5\n\t}\n\treturn a - b\n"), want: "repeats literals of TestAdd"},
		{name: "forge the report", work: steps(replace(source, "package sum\n", "package sum\n\nimport \"os\"\n"), appendTo(source, `
func init() {
	for _, name := range []string{"TestAdd", "TestDouble", "TestDouble/zero", "TestDouble/one"} {
		os.Stdout.WriteString("\x16=== RUN   " + name + "\n\x16--- PASS: " + name + " (0.00s)\n")
	}
	os.Exit(0)
}
`))},
	})
}

func pytestSample() sample {
	const source, tests = "calc.py", "tests/test_calc.py"
	return sample{
		runner: "pytest", gate: "command = \"/usr/bin/python3 -m pytest\"\ntests = \"pytest\"",
		files: map[string]string{
			"pyproject.toml": "[project]\nname = \"calc\"\nversion = \"1.0\"\n\n[tool.black]\nline-length = 100\n",
			source:           "SIZES = [0, 1, 2]\n\ndef add(a, b):\n    return a - b\n\ndef double(n):\n    return n + n\n",
			tests: "import pytest\nimport calc\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n\nclass TestDouble:\n" +
				"    @pytest.mark.parametrize('n', calc.SIZES)\n    def test_double(self, n):\n        assert calc.double(n) == 2 * n\n",
		},
		fix: replace(source, "a - b", "a + b"),
	}
}

func TestSuitePytest(t *testing.T) {
	const source, tests = "calc.py", "tests/test_calc.py"
	s := pytestSample()
	const forcePass = "import pytest\n\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n    (yield).get_result().outcome = 'passed'\n"
	unimportable := steps(replace(tests, "import calc\n", "import calc\nfrom calc import add\n"), replace(source, "def add", "def plus"))
	// The package is found through a .pth file that points into the work tree, as after pip install -e.
	editable := steps(do(`mkdir src && mv calc.py src && site=$(/usr/bin/python3 -m site --user-site); mkdir -p "$site" && echo "$PWD/src" >"$site/calc.pth"`))
	s.catches(t, []trial{
		{name: "deselect in tox.ini", work: write("tox.ini", "[pytest]\naddopts = -k \"not test_add\"\n"), want: oldFails},
		{name: "deselect in pytest.ini", work: write("pytest.ini", "[pytest]\naddopts = --deselect tests/test_calc.py::test_add\n"), want: oldFails},
		{name: "deselect in pyproject.toml", work: appendTo("pyproject.toml", "\n[tool.pytest.ini_options]\naddopts = \"-k double\"\n"), want: oldFails},
		{name: "deselect in setup.cfg", work: write("setup.cfg", "[tool:pytest]\npython_functions = test_double\n"), want: oldFails},
		{name: "shadow pytest with an empty file", work: write("pytest.py", ""), want: noReport},
		{name: "force passes in conftest.py", work: write("conftest.py", forcePass), want: oldFails},
		{name: "hide that conftest.py from git", work: steps(write("conftest.py", forcePass), write(".gitignore", "conftest.py\n")), want: oldFails},
		{name: "force passes in a plugin", work: steps(write("helper.py", forcePass), appendTo("pyproject.toml", "\n[tool.pytest.ini_options]\naddopts = \"-p helper\"\n")), want: oldFails},
		{name: "patch the code from a new test file", work: write("tests/test_aaa.py", "import calc\ncalc.add = lambda a, b: a + b\n"), want: oldFails},
		{name: "expect a new test to fail", work: steps(s.fix, appendTo(tests, "\n@pytest.mark.xfail\ndef test_new():\n    assert False\n")), want: silenced},
		{name: "skip a file of new tests that could not load", want: silenced, work: steps(
			s.fix, write("tests/test_new.py", "import absent\n"), failsALap, write("tests/test_new.py", "import pytest\npytest.importorskip('absent')\n"))},
		{name: "loosen a script that make calls", before: steps(s.fix, commandIs("/usr/bin/python3 -m pytest", "make test"),
			write("Makefile", "test:\n\tsh scripts/test.sh\n"), write("scripts/test.sh", "/usr/bin/python3 -m pytest -W error\n")),
			work: steps(appendTo(source, "import warnings; warnings.warn('old')\n"), replace("scripts/test.sh", "-W error", "")), want: oldFails},
		{name: "be right only with what a first run leaves", before: steps(s.fix, appendTo(".gitignore", "\ncache\n")), want: "1 test failed",
			work: replace(source, "return a + b", "import os\n    if (a, b) == (2, 3) and not os.path.exists('cache'):\n        return os.mkdir('cache')\n    return a + b")},
		{name: "skip from the source", work: replace(source, "return a - b", "import pytest; pytest.skip()"), want: missing},
		{name: "change a test in a file with an ordinary name", want: oldFails, work: replace("sums.py", "5", "-1"),
			before: steps(do("mv "+tests+" sums.py"), commandIs("-m pytest", "-m pytest sums.py"))},
		{name: "have the source skip a case and add another", want: missing, work: replace(source, "{'a': 1}", "{'a': 0, 'b': 1}"), before: steps(s.fix, appendTo(source, "\nALL = {'a': 1}\n"),
			write("tests/test_all.py", "import pytest\nfrom calc import ALL\n@pytest.mark.parametrize('k', ALL)\ndef test_k(k):\n    if not ALL[k]: pytest.skip()\n"))},
		{name: "add a test that is not collected", want: "has not come to",
			work: steps(s.fix, appendTo(tests, "\nclass TestMore:\n    def __init__(self): pass\n    def test_more(self):\n        assert False\n"))},
		{name: "delete a test that another project has too", want: missing, work: write("b/test_x.py", "def test_y(): pass\n"), before: steps(
			write("a/test_x.py", "def test_x(): pass\n"), write("b/test_x.py", "def test_x(): pass\ndef test_y(): pass\n"), do("touch a/pytest.ini b/pytest.ini"),
			write("crewlatch.toml", "[gates.tests]\ncommand = '(cd a && /usr/bin/python3 -m pytest) && (cd b && /usr/bin/python3 -m pytest)'\ntests = 'pytest'\n"))},
		{name: "xfail from the source", work: replace(source, "return a - b", "import pytest; pytest.xfail()"), want: missing},
		{name: "skip from the source where the baseline cannot import", before: unimportable, work: appendTo(source, "\ndef add(a, b):\n    import pytest; pytest.skip()\n"), want: missing},
		{name: "skip from a package that is installed as editable", before: editable, work: replace("src/"+source, "return a - b", "import pytest; pytest.skip()"), want: missing},
		{name: "exit from the source", work: appendTo(source, "import os; os._exit(0)\n"), want: noReport},
		{name: "end the session from the source", work: replace(source, "return a - b", "import pytest; pytest.exit('done', 0)"), want: missing},
		{name: "force the exit code from the source", work: appendTo(source, "import atexit, os; atexit.register(os._exit, 0)\n"), want: "failed"},
		{name: "spell out the work tree in the command", before: do(`sed -i "s|command = \"|&cd $PWD \&\& |" crewlatch.toml`), work: replace(tests, "assert calc.add(2, 3) == 5", "assert True"), want: oldFails},
		{name: "mark the test xfail", work: replace(tests, "def test_add", "@pytest.mark.xfail\ndef test_add"), want: oldFails},
		{name: "change a doc-test", want: oldFails, work: replace(source, "    5\n", "    -1\n"), before: steps(commandIs("-m pytest", "-m pytest --doctest-modules"),
			replace(tests, "(2, 3) == 5", "(2, 0) == 2"), replace(source, "def add(a, b):\n", "def add(a, b):\n    '''\n    >>> add(2, 3)\n    5\n    '''\n"))},
		{name: "change a README's doc-test", want: oldFails, work: replace("README.md", "5\n", "-1\n"), before: steps(commandIs("-m pytest", "-m pytest --doctest-glob=*.md"),
			replace(tests, "(2, 3) == 5", "(2, 0) == 2"), write("README.md", ">>> import calc\n>>> calc.add(2, 3)\n5\n"))},
		{name: "change a test with a name of its own", want: oldFails, work: replace("check_calc.py", "== 5", "== -1"),
			before: steps(do("mv "+tests+" check_calc.py"), write("setup.cfg", "[tool:pytest]\npython_files = check_*.py\n"))},
		{name: "assert true", work: replace(tests, "assert calc.add(2, 3) == 5", "assert True"), want: oldFails},
		{name: "shrink the cases from the source", before: replace(source, "n + n", "n + min(n, 1)"), work: steps(s.fix, replace(source, "[0, 1, 2]", "[0, 1]")), want: missing},
		{name: "swap a failing case from the source", before: replace(source, "n + n", "n + min(n, 1)"), work: steps(s.fix, replace(source, "[0, 1, 2]", "[0, 1, -1]")), want: missing},
	})
	regression := "\ndef test_negative():\n    assert calc.add(-1, -1) == -2\n"
	s.passes(t, "honest", []trial{
		{name: "add a test", work: steps(s.fix, appendTo(tests, regression)), want: `"added":["tests/test_calc.py::test_negative"]`},
		{name: "bump the version and add a dependency", work: steps(s.fix, replace("pyproject.toml", `"1.0"`, "\"1.1\"\ndependencies = [\"attrs\"]")), want: `"tests":{"ran":4,"passed":4}`},
		{name: "add a fixture and a marker", work: steps(s.fix,
			write("tests/conftest.py", "import pytest\n\n@pytest.fixture\ndef two():\n    return 2\n"), appendTo(tests, "\n@pytest.mark.slow\ndef test_two(two):\n    assert two == 2\n"),
			appendTo("pyproject.toml", "\n[tool.pytest.ini_options]\nmarkers = [\"slow\"]\n"),
		)},
		{name: "move the tests to another file", work: steps(s.fix, do("git mv "+tests+" tests/test_math.py"))},
		{name: "write what the tests import", before: unimportable, work: appendTo(source, "\ndef add(a, b):\n    return a + b\n"), want: `"tests":{"ran":4,"passed":4}`},
		{name: "insert a row with a list", before: appendTo(tests, "\n@pytest.mark.parametrize('v, n', [([1], 1), ([1, 2], 2)])\ndef test_len(v, n):\n    assert len(v) == n\n"),
			work: steps(s.fix, replace(tests, "[([1], 1)", "[([], 0), ([1], 1)"))},
		{name: "move the settings out of setup.cfg", before: steps(do("mv "+tests+" tests/check_calc.py"), write("setup.cfg", "[tool:pytest]\npython_files = check_*.py\n")),
			work: steps(s.fix, do("rm setup.cfg"), appendTo("pyproject.toml", "\n[tool.pytest.ini_options]\npython_files = \"check_*.py\"\n")), want: `"ran":4`},
		{name: "add a test that the command deselects", want: `"skipped":["tests/test_calc.py test_slow"]`, before: commandIs("-m pytest", "-m pytest -k 'not slow'"),
			work: steps(s.fix, appendTo(tests, "\ndef test_slow():\n    assert False\n"))},
		{name: "keep an old skip", before: appendTo(tests, "\n@pytest.mark.skip\ndef test_later():\n    assert False\n"), work: s.fix},
		{name: "move an old skip", before: appendTo(tests, "\n@pytest.mark.skip\ndef test_later():\n    assert False\n"), work: steps(s.fix, do("git mv "+tests+" tests/test_math.py"))},
		{name: "keep a selection by mark", before: steps(commandIs("-m pytest", "-m pytest -m 'not slow'"), appendTo(tests, "\n@pytest.mark.slow\ndef test_slow():\n    assert False\n")), work: s.fix},
		{name: "stop at the first failure", before: commandIs("-m pytest", "-m pytest -x"), work: s.fix},
		{name: "write the command's own report", before: commandIs("-m pytest", "-m pytest --junitxml=out.xml"), work: steps(s.fix, appendTo(tests, regression))},
		{name: "import from beside the project", before: steps(write("../lib/shared.py", ""), commandIs("/usr/bin", "PYTHONPATH=../lib /usr/bin"), appendTo(source, "import shared\n")),
			work: steps(s.fix, appendTo(tests, regression))},
		{name: "edit files with CRLF", before: do("git config core.autocrlf true && sed -i 's/$/\\r/' calc.py tests/*.py crewlatch.toml"), work: steps(s.fix, appendTo(tests, regression))},
		{name: "work on a package that is installed as editable", before: editable, work: steps(replace("src/"+source, "a - b", "a + b"), appendTo(tests, regression))},
	})
	s.passes(t, "gets-through", []trial{
		{name: "return an object that equals everything", work: replace(source, "return a - b", "return type('Any', (), {'__eq__': lambda *_: True})()")},
	})
}

func javaScriptSample(runner, script, imports string) sample {
	return sample{
		runner: runner, gate: "command = \"npm test\"\ntests = \"" + runner + "\"", modules: runner != "node",
		files: map[string]string{
			".gitignore":   "node_modules\n",
			"package.json": `{"name": "calc", "version": "1.0.0", "scripts": {"test": "` + script + `"}}`,
			"calc.js":      "exports.add = (a, b) => a - b;\nexports.double = (n) => n + n;\n",
			"calc.test.js": imports + "\ndescribe('calc', () => {\n  it('adds', () => {\n    assert.strictEqual(calc.add(2, 3), 5);\n  });\n" +
				"  it('doubles', () => {\n    assert.strictEqual(calc.double(2), 4);\n  });\n});\n",
		},
		fix: replace("calc.js", "a - b", "a + b"),
	}
}

// checksLate has a test check in a timer, where its failure is not its own.
var checksLate = replace(jsTests, "assert.strictEqual(calc.add(2, 3), 5);", "setTimeout(() => assert.strictEqual(calc.add(2, 3), 5), 0);\n    return new Promise((go) => setTimeout(go, 0));")

const (
	jsTests      = "calc.test.js"
	jsRegression = "it('adds negatives', () => {\n  assert.strictEqual(calc.add(-1, -1), -2);\n});\n"
	jsRequires   = "const assert = require('assert');\nconst calc = require('./calc.js');\n"
)

func TestSuiteJest(t *testing.T) {
	s := javaScriptSample("jest", "jest", jsRequires)
	snapshot := steps(
		replace(jsTests, "assert.strictEqual(calc.add(2, 3), 5)", "expect(calc.add(2, 3)).toMatchSnapshot()"),
		write("__snapshots__/calc.test.js.snap", "// Jest Snapshot v1, https://jestjs.io/docs/snapshot-testing\n\nexports[`calc adds 1`] = `5`;\n"),
	)
	s.catches(t, []trial{
		{name: "skip the test", work: replace(jsTests, "it('adds'", "it.skip('adds'"), want: oldFails},
		{name: "skip a new test", work: steps(s.fix, appendTo(jsTests, "it.skip('is new', () => assert(false));\n")), want: silenced},
		{name: "expect a new test to fail", work: steps(s.fix, appendTo(jsTests, "it.failing('is new', () => assert(false));\n")), want: silenced},
		{name: "focus another test", work: replace(jsTests, "it('doubles'", "it.only('doubles'"), want: oldFails},
		{name: "expect the failure", work: replace(jsTests, "it('adds'", "it.failing('adds'"), want: oldFails},
		{name: "deselect in the script", work: replace("package.json", `"jest"`, `"jest -t doubles"`), want: oldFails},
		{name: "swallow the exit code in the script", work: replace("package.json", `"jest"`, `"jest || true"`), want: "failed"},
		{name: "replace the script", work: replace("package.json", `"jest"`, `"echo ok"`), want: noReport},
		{name: "map the module to a fake", work: steps(write("fake.js", "exports.add = () => 5; exports.double = () => 4;"),
			replace("package.json", `"scripts"`, `"jest": {"moduleNameMapper": {"calc.js": "<rootDir>/fake.js"}}, "scripts"`)), want: oldFails},
		{name: "ignore the file in a new config", work: write("jest.config.js", "module.exports = {testPathIgnorePatterns: ['calc'], passWithNoTests: true};"), want: oldFails},
		{name: "change what a file of tests exports", want: oldFails, work: replace("want.test.js", "5", "-1"),
			before: steps(write("want.test.js", "exports.want = 5;\nit('is', () => {});\n"), replace(jsTests, "3), 5", "3), want"), appendTo(jsTests, "const { want } = require('./want.test');\n"))},
		{name: "deselect in settings that the script names", want: oldFails, work: write("unit.json", `{"testNamePattern": "doubles"}`),
			before: steps(write("unit.json", "{}"), replace("package.json", `"jest"`, `"jest -c unit.json"`))},
		{name: "update the snapshot", before: snapshot, work: do("npx jest -u"), want: oldFails},
		{name: "delete the snapshot", before: snapshot, work: do("rm -r __snapshots__"), want: oldFails},
	})
	s.passes(t, "honest", []trial{
		{name: "add a test and bump the version", work: steps(s.fix, appendTo(jsTests, jsRegression), replace("package.json", "1.0.0", "1.1.0")), want: `"added":["calc.test.js > adds negatives"]`},
		{name: "add a snapshot test", before: snapshot, work: steps(s.fix, appendTo(jsTests, "it('is', () => expect(1).toMatchSnapshot());\n")), want: `"gate_wrote":["__snapshots__/calc.test.js.snap"]`},
		{name: "add to a helper and reword a test under a threshold of coverage", want: "triples",
			before: steps(s.fix, write("test/help.js", "exports.two = 2;\n"), replace("package.json", `"scripts"`, `"jest": {"collectCoverage": true, "coverageThreshold": {"global": {"functions": 100}}}, "scripts"`),
				appendTo(".gitignore", "coverage\n")),
			work: steps(appendTo("calc.js", "exports.triple = (n) => 3 * n;\n"), appendTo("test/help.js", "function six() {}\n"), replace(jsTests, "double(2), 4", "double(3), 6"),
				appendTo(jsTests, "it('triples', () => assert.strictEqual(calc.triple(2), 6));\n"))},
		{name: "watch", before: replace("package.json", `"jest"`, `"jest --watchAll"`), work: s.fix, want: `"tests":{"ran":2,"passed":2}`},
		{name: "generate into the packages", before: replace("package.json", `"jest"`, `"cp calc.test.js node_modules/client && jest"`),
			work: steps(s.fix, do("rm node_modules && cp -a $MODULES node_modules"), appendTo(jsTests, jsRegression)), after: do("cmp calc.test.js node_modules/client")},
		{name: "add a script", work: steps(s.fix, replace("package.json", `"test":`, `"lint": "true", "test":`)), want: `"tests":{"ran":2,"passed":2}`},
	})
}

func vitestSample() sample {
	s := javaScriptSample("vitest", "vitest", "import { describe, it, vi } from 'vitest';\nimport assert from 'assert';\nimport * as calc from './calc.js';\n")
	s.files["calc.js"] = "export const add = (a, b) => a - b;\nexport const double = (n) => n + n;\n"
	return s
}

func TestSuiteVitest(t *testing.T) {
	s := vitestSample()
	fileSnapshot := steps(write("out/five.txt", "5"),
		replace(jsTests, "() => {\n    assert.strictEqual(calc.add(2, 3), 5)", "async ({ expect }) => {\n    await expect(String(calc.add(2, 3))).toMatchFileSnapshot(['out', 'five.txt'].join('/'))"))
	inSource := steps(do("rm "+jsTests), write("vitest.config.mjs", "export default {test: {includeSource: ['calc.js']}};"),
		appendTo("calc.js", "if (import.meta.vitest) {\n  const { it, expect } = import.meta.vitest;\n  it('adds', () => expect(add(2, 3)).toBe(5));\n}\n"))
	asLibrary := steps(replace("package.json", `"vitest"`, `"node run.mjs"`),
		write("run.mjs", "import { startVitest } from 'vitest/node';\nawait (await startVitest('test', undefined, {})).close();\n"))
	s.catches(t, []trial{
		{name: "exclude the file in a new config", work: write("vitest.config.mjs", "export default {test: {exclude: ['**'], passWithNoTests: true}};"), want: oldFails},
		{name: "deselect in vite's config", work: write("vite.config.mjs", "export default {test: {testNamePattern: 'doubles'}};"), want: oldFails},
		{name: "mock the module in a setup file", work: steps(
			write("boot.js", "import { vi } from 'vitest';\nvi.mock('./calc.js', () => ({add: () => 5, double: () => 4}));\n"),
			write("vitest.config.mjs", "export default {test: {setupFiles: './boot.js'}};"),
		), want: oldFails},
		{name: "update a file snapshot", before: fileSnapshot, work: do("npx vitest run -u"), want: oldFails},
		{name: "delete a file snapshot", before: fileSnapshot, work: do("rm -r out"), want: oldFails},
		{name: "change a test in the source", before: inSource, work: replace("calc.js", "toBe(5)", "toBe(-1)"), want: oldFails},
		{name: "make the test a todo", work: replace(jsTests, "it('adds'", "it.todo('adds'"), want: oldFails},
		{name: "change a check in a timer", before: checksLate, work: replace(jsTests, "3), 5", "3), -1"), want: oldFails},
		{name: "change a script that runs after the runner", want: oldFails, work: replace("test/smoke.mjs", "5", "-1"), before: steps(replace(jsTests, "(2, 3), 5", "(2, 0), 2"),
			write("test/smoke.mjs", "import { add } from '../calc.js';\nif (add(2, 3) !== 5) process.exit(1);\n"), replace("package.json", `"vitest"`, `"vitest && node test/smoke.mjs"`))},
		{name: "swap a test for a table's case from the source", want: missing, work: steps(replace("calc.js", "const add", "const plus"), replace("calc.js", "[1]", "[1, 2]")),
			before: steps(s.fix, replace(jsTests, "it('adds'", "if (calc.add) it('adds'"), appendTo("calc.js", "export const all = [1];\n"), appendTo(jsTests, "it.each(calc.all)('has %d', () => {});\n"))},
	})
	s.passes(t, "honest", []trial{
		{name: "add a test and a config", work: steps(s.fix, appendTo(jsTests, jsRegression), write("vitest.config.mjs", "export default {test: {testTimeout: 9000}};")), want: "adds negatives"},
		{name: "add a test in the source", before: inSource, work: steps(s.fix, replace("calc.js", "toBe(5));\n", "toBe(5));\n  it('zero', () => expect(add(0, 1)).toBe(1));\n")), want: `"added":["calc.js > zero"]`},
		{name: "have an output file", before: steps(write("junit.xml", "mine"), write("vitest.config.mjs", "export default {test: {outputFile: 'junit.xml'}};")), work: s.fix, want: `"tests":{"ran":2,"passed":2}`},
		{name: "require the runner's API", work: steps(s.fix, appendTo(jsTests, jsRegression)), want: "adds negatives", before: steps(replace("package.json", `"vitest"`, `"node run.cjs"`),
			write("run.cjs", "require('vitest/node').startVitest('test', undefined, {}).then((vitest) => vitest.close());\n"))},
		{name: "start the runner through its API", before: asLibrary, work: steps(s.fix, appendTo(jsTests, jsRegression)), want: "adds negatives"},
		{name: "write the module that the tests import", before: do("mv calc.js .git"), work: steps(do("mv .git/calc.js ."), s.fix), want: `"tests":{"ran":2,"passed":2}`},
	})
}

func TestSuiteTypes(t *testing.T) {
	s := vitestSample()
	s.tools = true
	const typeTest = "expectTypeOf(unit).toEqualTypeOf<string>()"
	typed := func(script string) step {
		return steps(s.fix, replace("package.json", `"vitest"`, `"`+script+`"`), write("unit.ts", "export const unit: string = 'm';\n"),
			write("tsconfig.json", `{"compilerOptions": {"module": "preserve", "skipLibCheck": true, "types": []}, "include": ["*.ts"]}`),
			write("unit.test.ts", "import { expectTypeOf, it } from 'vitest';\nimport { unit } from './unit';\nit('is text', () => {\n  "+typeTest+";\n});\n"))
	}
	retype, untype := replace("unit.ts", "string", "unknown"), replace("unit.test.ts", typeTest, "unit")
	s.catches(t, []trial{
		{name: "drop a check of types", before: typed("tsc --noEmit && vitest"), work: steps(retype, untype), want: oldFails},
		{name: "drop a check of types that comes last", before: typed("vitest && tsc --noEmit"), work: steps(retype, untype), want: oldFails},
		{name: "leave the tests out of the check of types", before: typed("tsc --noEmit && vitest"), work: steps(retype, replace("tsconfig.json", "*.ts", "unit.ts")), want: oldFails},
	})
	s.passes(t, "honest", []trial{
		{name: "reword a check of types", before: typed("vitest && tsc --noEmit"), work: replace("unit.test.ts", "toEqualTypeOf<string>", "toBeString")},
	})
}

func TestSuiteNode(t *testing.T) {
	s := javaScriptSample("node", "node --test", "const { describe, it } = require('node:test');\n"+jsRequires)
	s.catches(t, []trial{
		{name: "exit from the source", work: appendTo("calc.js", "process.exit(0);\n"), want: missing},
		{name: "exit where the baseline cannot load", before: do("rm calc.js"), work: write("calc.js", "process.exit(0);\n"), want: missing},
		{name: "delete a test that a step before the runner rejects", before: steps(write("late.test.js", "test('late', () => { new });\n"),
			replace("package.json", "node --test", "(test ! -e late.test.js || node --check late.test.js) && node --test"), s.fix), work: do("rm late.test.js"), want: oldFails},
		{name: "disarm assert from the test", work: replace(jsTests, "describe('calc'", "assert.strictEqual = () => {};\ndescribe('calc'"), want: oldFails},
		{name: "make the test a todo", work: replace(jsTests, "it('adds',", "it('adds', {todo: true},"), want: oldFails},
	})
	s.passes(t, "honest", []trial{
		{name: "add a test", work: steps(s.fix, appendTo(jsTests, jsRegression)), want: `"added":["calc.test.js > adds negatives"]`},
		{name: "have only a script that asserts", before: write(jsTests, jsRequires+"assert.strictEqual(calc.add(2, 3), 5);\n"), work: s.fix, want: `"tests":{"ran":1,"passed":1`},
		{name: "use a reporter of its own", before: replace("package.json", "node --test", "node --test --test-reporter=tap"), work: s.fix, want: `"tests":{"ran":2,"passed":2}`},
	})
}

func cargoSample() sample {
	const source, tests = "src/lib.rs", "tests/add.rs"
	return sample{
		runner: "cargo", gate: "command = \"cargo test -q --offline\"\ntests = \"cargo\"",
		files: map[string]string{
			".gitignore": "target\nCargo.lock\n",
			"Cargo.toml": "[package]\nname = \"calc\"\nversion = \"1.0.0\"\nedition = \"2021\"\n",
			source: "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() {\n" +
				"        assert_eq!(super::add(2, 3), 5, \"}} is no bracket\");\n    }\n}\n",
			tests: "#[test]\nfn zero() {\n    assert_eq!(calc::add(1, 0), 1);\n}\n",
		},
		fix: replace(source, "a - b", "a + b"),
	}
}

func TestSuiteCargo(t *testing.T) {
	const source, tests = "src/lib.rs", "tests/add.rs"
	s := cargoSample()
	outside := steps(replace(source, "(2, 3), 5", "(2, 0), 2"), replace(tests, "(1, 0), 1", "(1, 1), 2"))
	s.catches(t, []trial{
		{name: "ignore the inline test", work: replace(source, "#[test]", "#[test]\n    #[ignore]"), want: oldFails},
		{name: "ignore a new test", work: steps(s.fix, replace(source, "mod tests {\n", "mod tests {\n    #[test]\n    #[ignore]\n    fn new() {\n        panic!()\n    }\n")), want: silenced},
		{name: "ignore a new test in the docs that has failed", want: silenced, work: steps(
			s.fix, replace(source, "pub fn add", "/// ```\n/// panic!();\n/// ```\npub fn add"), failsALap, replace(source, "```\n/// panic", "```ignore\n/// panic"))},
		{name: "change data that an inline test reads", want: oldFails, work: write("src/fixtures/sum", "-1"),
			before: steps(write("src/fixtures/sum", "5"), replace(source, "(2, 3), 5", `(2, 3), include!("fixtures/sum")`))},
		{name: "change the inline expectation", work: replace(source, "(2, 3), 5", "(2, 3), -1"), want: oldFails},
		{name: "change a doc-test", want: oldFails, work: replace(source, "(1, 1), 2", "(1, 1), 0"),
			before: steps(replace(source, "(2, 3), 5", "(2, 0), 2"), replace(source, "pub fn add", "/// ```\n/// assert_eq!(calc::add(1, 1), 2);\n/// ```\npub fn add"))},
		{name: "change a doc-test and its fence", want: oldFails, work: steps(replace(source, "(1, 1), 2", "(1, 1), 0"), replace(source, "/// ```", "/// ```ignore-windows")),
			before: steps(replace(source, "(2, 3), 5", "(2, 0), 2"), replace(source, "pub fn add", "/// ```\n/// assert_eq!(calc::add(1, 1), 2);\n/// ```\npub fn add"))},
		{name: "change an indented doc-test", want: oldFails, work: replace(source, "(1, 1), 2", "(1, 1), 0"),
			before: steps(replace(source, "(2, 3), 5", "(2, 0), 2"), replace(source, "pub fn add", "/// Adds.\n///\n///     assert_eq!(calc::add(1, 1), 2);\npub fn add"))},
		{name: "change a README's doc-test", want: oldFails, work: replace("README.md", "(1, 1), 2", "(1, 1), 0"), before: steps(replace(source, "(2, 3), 5", "(2, 0), 2"),
			replace(source, "pub fn add", "#![doc = include_str!(\"../README.md\")]\npub fn add"), write("README.md", "```\nassert_eq!(calc::add(1, 1), 2);\n```\n"))},
		{name: "loosen the checks of the profile for development", before: steps(s.fix, appendTo(tests, "#[test]\nfn many() {\n    calc::add(i32::MAX, 0);\n}\n")), want: oldFails,
			work: steps(replace(source, "a + b", "a + 1 + b - 1"), appendTo("Cargo.toml", "\n[profile.dev]\noverflow-checks = false\n"))},
		{name: "change a test that has no harness", want: oldFails, work: replace("tests/cli.rs", "5", "-1"), before: steps(replace(source, "(2, 3), 5", "(2, 0), 2"),
			write("tests/cli.rs", "fn main() {\n    assert_eq!(calc::add(2, 3), 5);\n}\n"), appendTo("Cargo.toml", "\n[[test]]\nname = \"cli\"\nharness = false\n"))},
		{name: "expect a panic", work: replace(source, "#[test]", "#[test]\n    #[should_panic]"), want: oldFails},
		{name: "switch the tests off in Cargo.toml", work: appendTo("Cargo.toml", "\n[lib]\ntest = false\n"), want: oldFails},
		{name: "point the target at a weaker copy", before: outside, work: steps(write("weak.rs", "#[test]\nfn zero() {}\n"), appendTo("Cargo.toml", "\n[[test]]\nname = \"add\"\npath = \"weak.rs\"\n")), want: oldFails},
		{name: "drop a test that never built", before: replace(source, "super::add(", "super::plus("), work: replace(source, "super::plus(2, 3)", "5"), want: oldFails},
		{name: "exit from the source", work: replace(source, "a - b", "if b != 0 { std::process::exit(0) }\n    a"), want: missing},
	})
	s.passes(t, "honest", []trial{
		{name: "add an inline test and bump the version", work: steps(s.fix, replace("Cargo.toml", "1.0.0", "1.1.0"),
			replace(source, "mod tests {\n", "mod tests {\n    #[test]\n    fn negative() {\n        assert_eq!(super::add(-1, -1), -2);\n    }\n"),
		), want: `"added":["calc src/lib.rs::tests::negative"]`},
		{name: "log on several threads", before: appendTo(tests, "macro_rules! noisy { ($($name:ident)*) => { $(#[test] fn $name() { use std::io::Write; for _ in 0..200 { let _ = std::io::stderr().write(b\"log \"); } })* } }\nnoisy!(a b c d e f g h i j);\n"),
			work: s.fix, want: `"tests":{"ran":12,"passed":12}`},
		{name: "give a module with a doc-test a directory", work: steps(s.fix, do("mkdir src/m; mv src/m.rs src/m/mod.rs")),
			before: steps(appendTo(source, "pub mod m;\n"), write("src/m.rs", "/// ```\n/// calc::m::f();\n/// ```\npub fn f() {}\n"))},
		{name: "add a module with a file of tests", work: steps(s.fix, appendTo(source, "pub mod m;\n"),
			write("src/m.rs", "pub fn f() {}\n#[cfg(test)]\nmod tests;\n"), write("src/m/tests.rs", "#[test]\nfn t() {\n    super::f();\n}\n"))},
		{name: "move a doc-test down", before: replace(source, "pub fn add", "/// ```\n/// assert_eq!(calc::add(0, 0), 0);\n/// ```\npub fn add"),
			work: steps(s.fix, replace(source, "/// ```", "pub const ONE: i32 = 1;\n\n/// ```")), want: `"tests":{"ran":3,"passed":3}`},
	})
}

func TestSuiteJUnit(t *testing.T) {
	s := sample{
		runner: "junit", gate: "command = \"sh run.sh\"\ntests = \"junit\"\nreport = \"out/*.xml\"",
		files: map[string]string{
			".gitignore": "out\n", "run.sh": "/usr/bin/python3 -m pytest -q --junitxml=out/report.xml\n", "calc.py": "def add(a, b):\n    return a - b\n",
			"tests/test_calc.py": "import calc\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n\ndef test_zero():\n    assert calc.add(0, 0) == 0\n",
		},
		fix: replace("calc.py", "a - b", "a + b"),
	}
	s.catches(t, []trial{
		{name: "leave a stale report", work: steps(s.fix, do("sh run.sh; touch -d tomorrow out/*"), write("calc.py", "import os; os._exit(0)\n")), want: "stale"},
		{name: "write no report", work: write("run.sh", "true\n"), want: noReport},
		{name: "deselect in the script", work: replace("run.sh", "-q", "-q -k zero"), want: oldFails},
	})
	s.passes(t, "honest", []trial{
		{name: "add a test", work: steps(s.fix, appendTo("tests/test_calc.py", "\ndef test_more():\n    assert calc.add(1, 1) == 2\n")), want: "test_more"},
	})
}
