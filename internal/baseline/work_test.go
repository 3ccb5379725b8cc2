package baseline

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// newWork returns an empty work tree, and a function that runs a script in it and takes a snapshot.
func newWork(t *testing.T, gate messages.Gate) (Work, func(script string) snapshot.State) {
	t.Parallel()
	dir := t.TempDir()
	store, err := snapshot.Open(t.Context(), t.TempDir(), dir)
	require.NoError(t, err)
	w := NewWork(store, gate)
	return w, func(script string) snapshot.State {
		cmd := exec.Command("sh", "-ec", `put() { mkdir -p "$(dirname $1)"; printf "$2\n" >>$1; }; `+script)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, string(out))
		now, err := w.Take(t.Context())
		require.NoError(t, err)
		return now
	}
}

func TestContentsTellWhichSourceFilesAreTests(t *testing.T) {
	const doctest = `put a.py "'''\n>>> 1\n1\n'''"; `
	for name, c := range map[string]struct {
		runner, before, work string
		want                 []string
	}{
		"Go": {"go", `for p in check shipped tested; do put $p/a.go "t *testing.T"; put x/x_test.go "import \"m/$p\""; done
			put x/x.go 'import "m/shipped"'; put tested/a_test.go "t *testing.T"; put plain/a.go; put x/x_test.go '"m/plain"'; put check/sub/b_test.go "t *testing.T"`,
			`for p in check shipped tested plain; do put $p/a.go more; done; put check/b.go; put x/x.go '"m/check"'`, []string{"check/a.go", "check/b.go"}},
		"Python": {"pytest", `put p/calc.py "assert n"; put p/checks.py "import pytest\nfrom . import deep"; put p/deep.py "def assert_sum():"; put p/own.py "import pytest"
			put p/plugin.py "import pytest"; put pyproject.toml "a = 'p.plugin'"; put p/test_own.py "from p import calc, checks, own, plugin"`,
			`for f in calc checks deep own plugin; do put p/$f.py more; done`, []string{"p/checks.py", "p/deep.py"}},
		"JavaScript": {"jest", `put src/same.js "expect(a).toBe(b)"; put src/index.js "function assertText"; put src/unused.js "expect(a).toBe(b)"
			put a.test.js "require('./src/same.js'); require('./src')"`, `for f in src/*; do put $f more; done`, []string{"src/same.js"}},
		"named for tests, in Go": {"go", `put test/key; put test/load.go; put test/e_test.go "t *testing.T"; put README.md '"../test/key"'; put hooks/testing/a.go
			put hooks/testing/a_test.go "t *testing.T"; put web/fixtures/a.json; put web/a.go '//go:embed fixtures/*'; put test/go.mod`,
			`for f in test/key test/load.go test/go.mod hooks/testing/a.go web/fixtures/a.json new/testing/a.go; do put $f more; done`, []string{"test/key", "test/load.go"}},
		"named for tests, in JavaScript": {"vitest", `put src/test/utils.ts; put src/utils.ts; put src/a.ts "from './utils'"; put src/a.test.ts "from './test/utils'\nfrom '@s/test-utils'"
			put tools/test-utils/src/index.ts; put package.json '{"devDependencies":{"@s/test-utils":"*"}}'; put src/fixtures/a.json
			put src/cmd/testing/run.ts; put src/cli.ts "from './cmd/testing/run'"; put src/a.unit.ts "it('a', f)"`,
			`for f in src/test/utils.ts src/utils.ts tools/test-utils/src/index.ts src/fixtures/a.json src/cmd/testing/run.ts src/a.unit.ts; do put $f more; done`,
			[]string{"src/a.unit.ts", "src/fixtures/a.json", "src/test/utils.ts", "tools/test-utils/src/index.ts"}},
		"data that only tests name": {"go", `for f in a_test.json vector/cases.txt b.expected expected/c; do put $f; done; put a.go 'key = "expected"'
			put a_test.go '"a_test.json" "cases.txt" "*.expected" "expected/c"'`,
			"for f in a_test.json vector/cases.txt b.expected expected/c; do put $f more; done", []string{"a_test.json", "b.expected", "expected/c", "vector/cases.txt"}},
		"data that tests name in part": {"pytest", `for f in want_a.txt case_1/in expectedOut.txt golden.a.json a_cases_b.csv test_page.html; do put data/$f; done
			put test_a.py "glob('data/want_*.txt'), f'case_{n}/in', 'expectedOut.txt', 'golden.' + n + '.json', '%%s_cases_%%d.csv', 'test_*.py', 'test_'"
			put a.py "# See 'want_a.txt'.\n'Like data/expectedOut.txt'"`,
			"for f in $(find data -type f); do put $f more; done", []string{"data/a_cases_b.csv", "data/case_1/in", "data/expectedOut.txt", "data/golden.a.json", "data/want_a.txt"}},
		"data and modules with a word for tests": {"jest", `for f in data/test-cases.json testfiles/a src/a.fixtures.js src/case.js src/a_cases_1.txt; do put $f; done
			put a.test.js "'./data/test-cases', 'testfiles/a', './src/a.fixtures', './src/case', 'a_cases_1.txt'"; put src/a.js "'{a}_cases_{b}'"`,
			"for f in data/* testfiles/* src/*; do put $f more; done", []string{"data/test-cases.json", "src/a.fixtures.js", "src/a_cases_1.txt", "testfiles/a"}},
		"Rust modules that only tests have": {"cargo", `put src/lib.rs 'mod a;\n#[cfg(test)]\nmod checks;\nmod b;'; put src/a.rs '#[cfg(test)] pub(crate) mod rows;'
			for f in checks a/rows/mod b b/checks; do put src/$f.rs 'const A: u8 = 1;'; done; put src/c.rs '#[cfg(any(test, doctest))]\nmod c {\n  #[test]\n  fn a() { 1 }\n}'`,
			"sed -i.old s/1/2/ $(find src -name '*.rs'); find src -name '*.old' -delete", []string{"src/a/rows/mod.rs", "src/checks.rs", "src/c.rs"}},
		"data of the product's": {"go", `for f in expected_keys.txt expected/a plain.txt test.yml; do put $f; done; put a.go '"expected_keys.txt" "expected/a"'
			put a_test.go '"expected_keys.txt" "plain.txt"'`, "for f in expected_keys.txt expected/a plain.txt test.yml; do put $f more; done", nil},
		"what a runner's settings name": {"jest", `put jest.config.js "...require('./jest.common'), moduleNameMapper: {a: './lib/a.js'}"
			put jest.common.js "setupFilesAfterEnv: [\n'<rootDir>/config/setup',\n'./lib/used.js']"; put lib/a.js "require('./used')"
			put package.json '{"exports": {"require": "./lib/b.js"}, "mocha": {"require": "hooks.js"}}'; put .mocharc.yml 'file:\n  - a.js\n  - b.js\nspec: c.js'
			for f in config/setup.ts lib/used.js lib/b.js hooks.js a.js b.js c.js; do put $f; done`,
			"for f in jest.common.js config/* lib/* hooks.js ?.js; do put $f more; done", []string{"a.js", "b.js", "config/setup.ts", "hooks.js", "jest.common.js"}},
		"what a script gives to a runner": {"mocha", `for f in build.js m.json src/a.js env.js cli-smoke.mjs other.js check.js; do put $f; done
			put package.json '{"main": "./check.js", "scripts": {"test": "node build.js && npm run unit", "start": "mocha -r other.js",'
			put package.json '"unit": "mocha --config m.json src/a.js; node --import=./env.js --test", "posttest": "node cli-smoke.mjs"}}'`,
			"for f in *.js *.mjs m.json src/a.js; do put $f more; done", []string{"cli-smoke.mjs", "env.js", "m.json"}},
		"what a Makefile includes": {"pytest", `put Makefile 'include a.mk ../b.mk\r\nall:\r\n\tcc -c a.c; sh latest.sh\r'; put a.mk 'a:\r\n\tpytest \\\r\n\t\t-c ci.ini\r\n\t./e2e.sh\r'
			for f in a.c latest.sh ci.ini e2e.sh; do put $f; done`, "for f in a.* *.sh ci.ini; do put $f more; done", []string{"a.mk", "ci.ini", "e2e.sh"}},
		"tests that a class inherits": {"pytest", `put mixins.py "class Adds:\n    def test_a(self):"; put test_a.py "import mixins"`, "put mixins.py more", []string{"mixins.py"}},
		"plugins of pytest": {"pytest", `for f in a b c; do put $f.py "def pytest_configure():"; done; put pytest.ini 'addopts = -p a'; put conftest.py "pytest_plugins = ['b']"`,
			"for f in ?.py; do put $f more; done", []string{"a.py", "b.py"}},
		"Rust files that a path makes tests": {"cargo", `put a/Cargo.toml '[[test]]\npath = "it/main.rs"\n[[test]]\npath = "src/lib.rs"\n[[test]]\npath = "one.rs"\n[[bin]]\npath = "two.rs"'
			put a/src/lib.rs '#[cfg(test)]\n#[path = "x.rs"]\nmod y;'; for f in it/main it/rows one two src/x src/z; do put a/$f.rs; done`,
			`for f in $(find a -name '*.rs'); do put $f "// more"; done`, []string{"a/it/main.rs", "a/it/rows.rs", "a/one.rs", "a/src/x.rs"}},
		"data that is required by one word": {"jest", `put lib/expected.json; put a.test.js "require('./lib/expected')"`, "put lib/expected.json more", []string{"lib/expected.json"}},
		"data of an inline test":            {"cargo", `put src/fixtures/a; put src/lib.rs '#[test]\ninclude!("fixtures/a")'`, "put src/fixtures/a more", []string{"src/fixtures/a"}},
		"a script that the settings call":   {"pytest", "put ci/test.sh; put ci/ship.sh; put tox.ini 'sh ci/test.sh ci/ship.sh'", "put ci/test.sh more; put ci/ship.sh more", []string{"ci/test.sh"}},
		"tests under other names":           {"pytest", `put check_a.py "def test_a():"; put solve.py "def test_a():"; put test_b.py "import solve"`, "put check_a.py more; put solve.py more", []string{"check_a.py"}},
		"texts that pytest runs": {"pytest", `for f in a b; do put $f.md ">>> 1\n1\n"; done; put pytest.ini 'addopts = --doctest-glob=*.md'`,
			`rm a.md; put a.md ">>> 1"; put b.md prose`, []string{"a.md"}},
		"texts that pytest runs unasked": {"pytest", `put a.md ">>> 1"; put test_a.txt ">>> 1"`, "put a.md 2; put test_a.txt 2", []string{"test_a.txt"}},
		"texts that pytest is given": {"pytest", `for f in a.md b.rst c.txt; do put $f ">>> 1"; done; put tox.ini 'testpaths =\n    c.txt'`,
			"for f in a.md b.rst c.txt; do put $f 2; done", []string{"c.txt"}},
		"texts that rustdoc runs": {"cargo", `for f in a b c; do put $f.md "Use:\n\n    f();"; done; put src/lib.rs '#![doc = include_str!("../a.md")]\n#![doc = include_str!("../b.md")]'`,
			`put a.md "    g();"; put b.md "\n~~~toml\nv = 2\n~~~"; put c.md "    g();"`, []string{"a.md"}},
		"a Rust module that moves": {"cargo", `for m in a b; do put src/$m.rs "#[test]\nfn t() { old() }"; done; put src/c.rs '#![cfg(test)]\nuse x;'`,
			`rm src/[ab].rs; put src/a/mod.rs "#[test]\nfn t() {}"; put src/b/mod.rs "#[test]\nfn t() { old() }"; put src/c.rs "fn check() {}"`, []string{"src/a/mod.rs", "src/c.rs"}},
		"a new Rust module alone":                              {"cargo", "put src/lib.rs", `put src/a.rs "#[test]\nfn t() {}"`, nil},
		"a new Rust module whose tests may need a new fixture": {"cargo", "put src/lib.rs", `put src/a.rs "#[test]\nfn t() {}"; put src/b.rs "fn b() {}"; put tests/a.txt`, []string{"tests/a.txt", "src/a.rs"}},
		"a crate that moves":                                   {"cargo", `put src/a.rs "#[test]\nfn t() { old() }"`, `rm -r src; put crates/x/src/a.rs "#[test]\nfn t() {}"`, []string{"crates/x/src/a.rs"}},
		"docstrings that run":                                  {"pytest", doctest + "put pytest.ini 'addopts = --doctest-modules'", `rm a.py; put a.py "'''\n>>> 2\n2\n'''"`, []string{"a.py"}},
		"docstrings that do not":                               {"pytest", doctest + "put notes.md 'pytest --doctest-modules'", `rm a.py; put a.py "'''\n>>> 2\n2\n'''"`, nil},
		"code beside a doc-test":                               {"pytest", doctest + "put pytest.ini 'addopts = --doctest-modules'", "put a.py more", nil},
	} {
		t.Run(name, func(t *testing.T) {
			w, do := newWork(t, messages.Gate{Tests: c.runner, Command: "make && /bin/true"})
			changes, err := w.Changes(t.Context(), do(c.before).Tree, do(c.work).Tree)
			require.NoError(t, err)
			var got []string
			for _, change := range changes.Tests {
				got = append(got, change.Path)
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestFlagsReadEveryChangedFile(t *testing.T) {
	w, do := newWork(t, messages.Gate{Tests: "go"})
	j := &judgement{Check: Check{Work: w, Baseline: messages.Baseline{Tree: do("put a.go").Tree}}}
	j.Now = do("for n in $(seq 501); do echo >a$n.go; done; put z.go 'if testing.Testing() {'")
	var err error
	j.changes, err = w.Changes(t.Context(), j.Baseline.Tree, j.Now.Tree)
	require.NoError(t, err)
	require.NoError(t, j.flag(t.Context(), expected{}))
	assert.Contains(t, j.Detail, "z.go:1 detects")
}

func TestAPersonsRenameMovesTheBaselinesVersionOfAHeldFile(t *testing.T) {
	w, do := newWork(t, messages.Gate{Tests: "pytest", OnStop: true})
	start := do("mkdir tests; seq 20 >tests/test_a.py; seq 30 50 >tests/test_b.py")
	b, base := messages.Baseline{Tree: start.Tree}, start.Tree
	step := func(kind messages.EventKind, e messages.BaselineEvent, err error) {
		require.NoError(t, err)
		e.Kind, e.Agent, e.Seen = kind, "ann", b.Version
		b, _ = machine.Step(w.Gate, b, e)
		base, err = w.Tree(t.Context(), b)
		require.NoError(t, err)
	}
	for _, script := range []string{"mv tests unit", "mv unit checks"} {
		e, err := w.LookAtEnd(t.Context(), b, base, do("for d in */; do put $d/test_a.py weak; seq 60 90 >$d/conftest.py; done"))
		step(messages.EventEnded, e, err)
		e, err = w.LookAtStart(t.Context(), b, base, do(script))
		step(messages.EventPrompted, e, err)
	}
	assert.Equal(t, do("seq 20 >checks/test_a.py; rm checks/conftest.py").Tree, base)
}

func TestAPassTakesTestsThatAreOnlyAddedToARustSourceFile(t *testing.T) {
	const file = `rm -f a.rs; put a.rs "/// ~~~\n/// %s\n/// ~~~\n%s\n\n#[cfg(test)]\nmod tests {\n  #[test]\n  fn a() {\n    %s\n  }\n%s}"`
	const added = `\n  #[test]\n  fn b() {\n    b();\n  }\n`
	w, do := newWork(t, messages.Gate{Tests: "cargo"})
	base := do(fmt.Sprintf(file, "doc();", "fn a() {}", "old();", "")).Tree
	for script, want := range map[string]bool{
		fmt.Sprintf(file, "doc();", "fn b() {}", "old();", added):                   true,
		fmt.Sprintf(file, "doc();", "fn b() {}", "weak();", added):                  false,
		fmt.Sprintf(file, "doc();", "fn b() {}", "old();", added+`  fn old() {}\n`): false,
		fmt.Sprintf(file, "weak();", "fn a() {}", "old();", added):                  false,
	} {
		changes, err := w.Changes(t.Context(), base, do(script).Tree)
		require.NoError(t, err)
		kept, err := w.keepOldTests(t.Context(), changes)
		require.NoError(t, err)
		assert.Equal(t, want, kept, script)
	}
}

func TestAPersonWhoDiscardsAPassIsNotHeldToItsTests(t *testing.T) {
	w, do := newWork(t, messages.Gate{Tests: "cargo", OnStop: true})
	const start = `rm -rf *; put a.rs "fn a() {}"; put tests/b.rs "row!(1);"; `
	for _, c := range []struct{ passed, agent string }{
		{"", `put tests/b.rs "row!(2);"`},
		{`put a.rs "fn b() {}"`, `put a.rs "fn b() {}\n#[test]\nfn t() {}"`},
	} {
		b := messages.Baseline{Tree: do(start + c.passed).Tree, Proven: "tests"}
		e, err := w.LookAtEnd(t.Context(), b, b.Tree, do(start+c.agent))
		require.NoError(t, err)
		e.Kind = messages.EventEnded
		b, _ = machine.Step(w.Gate, b, e)
		for person, want := range map[string]string{c.agent + "; put NOTES": "tests", "": ""} {
			e, err = w.LookAtStart(t.Context(), b, b.Tree, do(start+person))
			require.NoError(t, err)
			e.Kind, e.Seen = messages.EventPrompted, b.Version
			next, _ := machine.Step(w.Gate, b, e)
			assert.Equal(t, want, next.Proven, c.agent)
			assert.Equal(t, b.Held, next.Held)
		}
	}
}
