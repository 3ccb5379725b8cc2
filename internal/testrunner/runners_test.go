package testrunner

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func suite(runner string) Suite {
	return SuiteOf(messages.Gate{Tests: runner, Command: "npm test"}, "")
}

func TestFilesAreTheRunnersOnlyWhereItLooks(t *testing.T) {
	s := SuiteOf(messages.Gate{Tests: "pytest", Dir: "api", Command: "make test && ./ci/check", TestFiles: []string{"data"}, SourceFiles: []string{"api/tests/server.py"}}, "sub/")
	for name, want := range map[string]Kind{
		"sub/api/a/test_x.py": Tests, "sub/api/tests/x.json": Support, "sub/data/x": Support, "conftest.py": Config, "sub/api/Makefile": Config, "sub/api/ci/check": Config,
		"sub/api/pyproject.toml": Manifest, "sub/api/x.py": Source, "sub/web/test_x.py": Source, "sub/web/conftest.py": Source, "sub/api/tests/server.py": Source,
	} {
		assert.Equal(t, want, s.KindOf(name), name)
	}
}

func TestOnlyTheTestPartOfAManifestIsRestored(t *testing.T) {
	for _, c := range []struct{ runner, name, was, now, has, lacks string }{
		{"jest", "package.json", `{"scripts":{"test":"npm run unit","unit":"jest"}}`, `{"exports":{"z":1,"a":2},"scripts":{"test":"npm run unit","unit":"true","pretest":"x"}}`, "\"z\": 1,\n", "pretest"},
		{"vitest", "tsconfig.json", `{"include": ["src"], "exclude": ["a"]}`, `{"include": ["src", "types"]}`, "types", "exclude"},
		{"vitest", "tsconfig.json", `{"include": ["src", "test"]}`, "{\"include\": [\"src\" // \"test\"\n]}", "test", "//"},
		{"vitest", "tsconfig.json", `{"references": [{"path": "test"}]}`, `{"references": []}`, "test", "[]"},
		{"vitest", "tsconfig.json", `{}`, `{"include": ["src"]}`, "{}", "src"},
		{"vitest", "tsconfig.test.json", `{"include": ["test"]}`, `{"include": ["test"], "exclude": ["test/a.ts"]}`, "test", "exclude"},
		{"pytest", "pyproject.toml", "[project]\nversion='1'\n", "[project]\nversion='2'\n[tool.pytest.ini_options]\naddopts='-k x'\n", "version = '2'", "addopts"},
		{"cargo", "Cargo.toml", "[profile.release]\noverflow-checks=true\n", "[profile.release]\nlto=true\n[profile.ci]\ndebug-assertions=false\n", "lto = true\noverflow-checks = true", "false"},
		{"pytest", "setup.cfg", "[tool:pytest]\nold=1\n", "[tool:pytest]\nnew=1\n[metadata]\n", "[metadata]\n\n[tool:pytest]\nold=1", "new"},
		{"cargo", "lib.rs", "fn a() {}\n#[cfg(test)]\nmod t { const OLD: char = '}'; }\n", "use x::{y};\n#[cfg(test)]\nmod t { fn new<'a>() {} }\nfn b() {}\n", "const OLD: char = '}'; }\n\nfn b() {}", "new"},
		{"cargo", "lib.rs", "/// ```\n/// old();\n/// ```\npub fn a() {}\n", "/// ```\n/// b();\n/// ```\nfn b() {}\n/// Text.\n/// ```no_run\n/// old();\n/// ```\n#[inline]\npub const fn a() { 1 }\n",
			"b();\n/// ```\nfn b() {}\n/// Text.\n/// ```\n/// old();\n/// ```\n#[inline]\npub const fn a() { 1 }", "no_run"},
		{"cargo", "lib.rs", "//! ```text\n//! old\n//! ```\n//! ```\n//! a();\n//! ```\n", "//! ```text\n//! prose\n//! ```\n//! ```\n//! new();\n//! ```\nmod m;\n", "prose\n//! ```\n//! ```\n//! a();", "new"},
		{"cargo", "lib.rs", "/// Text.\n///\n///     a();\n///\n///     old();\nfn a() {}\n", "/// Better.\n///\n///     a();\n///\n///     new();\nfn a() { 1 }\n", "Better.\n///\n///     a();\n///\n///     old();\nfn a() { 1 }", "new"},
		{"cargo", "lib.rs", "/*!\n```\nold();\n```\nText.\n*/\nmod m;\n", "/*!\n```\nnew();\n```\nBetter.\n*/\nmod m;\n", "old();\n```\nBetter", "new"},
		{"cargo", "lib.rs", "mod m {\n  #[cfg(test)]\n  mod t {\n    old!{}\n  }\n}\n", "mod m {\n  #[cfg(test)]\n  mod t {\n    new!{}\n  }\n  fn b() {}\n}\n", "old!{}\n  }\n  fn b", "new"},
		{"cargo", "lib.rs", "mod tests {\n  #[test]\n  fn a() { old() }\n}\n", "mod tests {\n  #[test]\n  fn a() { new() }\n}\n", "old", "new"},
		{"cargo", "lib.rs", "#[cfg(all(\n  test,\n  unix\n))]\nmod t { old!{} }\n", "#[cfg(all(\n  test,\n  unix\n))]\nmod t { new!{} }\n", "old", "new"},
		{"cargo", "lib.rs", "m! {\n  #[test]\n  fn a() { old() }\n  fn b() {}\n}\n", "m! {\n  #[should_panic]\n  #[test]\n  fn a() { new() }\n  fn b() { 1 }\n}\n", "{\n  #[test]\n  fn a() { old() }\n  fn b() { 1 }", "new"},
		{"cargo", "lib.rs", "macro_rules! t {\n  ($n:ident) => {\n    #[test]\n    fn $n() { old() }\n  };\n}\nt!(old);\n", "macro_rules! t {\n  ($n:ident) => {\n    #[test]\n    fn $n() { new() }\n  };\n}\nt!(new);\n", "t!(old)", "new"},
		{"cargo", "lib.rs", "impl S {\n  #[cfg(test)]\n  pub(crate) const fn check() { old() }\n  fn b() {}\n}\n", "impl S {\n  #[cfg(test)]\n  pub(crate) const fn check() { new() }\n  fn b() { 1 }\n}\n", "old() }\n  fn b() { 1 }", "new"},
		{"cargo", "lib.rs", "#[cfg(all(unix, test))]\nmod t { old!{} }\n", "#[cfg(all(unix, test))]\nmod t { new!{} }\n", "old", "new"},
		{"cargo", "lib.rs", "#[cfg(test)]\nmacro_rules! m { old }\nmod a;\n#[test]\nfn t() {}\n", "#[cfg(test)]\nmacro_rules! m { new }\nmod a;\nmod b;\n#[test]\nfn t() {}\n", "old }\n\nmod a;\nmod b;\n#[test]", "new"},
		{"cargo", "lib.rs", "/// ```\n/// old();\n/// ```\nstruct A;\n", "/// ```\n/// new();\n/// ```\n#[derive(\n    Debug,\n)]\n/*\nA note.\n*/\nstruct A;\n", "old();\n/// ```\n#[derive", "new"},
		{"cargo", "lib.rs", "/// ```\n/// old();\n/// ```\nfn a() {}\n", "/// ```\n/// b();\n/// ```\nfn b() {}\n/// ```\n/// new();\n/// ```\n#[must_use = \"[a]\nb\"] // why\nfn a() {}\n", "old();\n/// ```\n#[must", "new"},
		{"cargo", "lib.rs", "//! ```\n//! a();\n//! ```\n//! ```\n//! b();\n//! ```\nmod m;\n", "#![doc = include_str!(\"new.md\")]\nmod m;\n", "a();\n//! ```\n//! ```\n//! b();", "new"},
		{"cargo", "lib.rs", "#[doc = include_str!(\"old.md\")]\nfn a() {}\n", "/// ```\n/// new();\n/// ```\nfn a() {}\n", "old.md\")]\nfn a", "new"},
		{"cargo", "lib.rs", "//! ```\n//! old();\n//! ```\nmod m;\n", "mod m;\n", "mod m;\n\n/// ```\n/// old();\n/// ```\n#[cfg(doctest)]\nstruct Old", "//!"},
		{"cargo", "lib.rs", "/// ```\n#[doc = concat!(\n\"a\")]\n// why\n\n/// old();\n/// ```\nfn a() {}\n", "/// ```\n#[doc = concat!(\n\"a\")]\n// why\n\n/// new();\n/// ```\nfn a() {}\n", "old", "new"},
		{"cargo", "lib.rs", "#[cfg_attr(a, doc = \"```\")]\n#[cfg_attr(b, doc = \"```ignore\")]\n/// old();\n/// ```\nfn a() {}\n", "/// ```\n/// new();\n/// ```\nfn a() {}\n", "old", "new"},
		{"cargo", "lib.rs", "/// ```\n/// old();\n/// ```\n#[cfg(windows)]\nfn a() {}\n", "mod a;\n", "mod a", "old"},
		{"cargo", "lib.rs", "/// ```\n/// old();\n/// ```\nfn a() {}\n", "/// ```\n/// old();\n/// ```\n#[cfg(windows)]\nfn a() {}\n", "old();\n/// ```\n#[cfg(doctest)]", "new"},
		{"cargo", "lib.rs", "#[cfg_attr(\n  a,\n  doc = \"```\"\n)]\n/// old();\n/// ```\nfn a() {}\n", "/// ```\n/// new();\n/// ```\nfn a() {}\n", "old", "new"},
		{"cargo", "lib.rs", "/// ```\n/// old();\n/// ```\nfn a() {}\n", "/*\n/// ```\n/// old();\n/// ```\nfn a() {}\n*/\n/// ```\n/// new();\n/// ```\nfn a() {}\n", "*/\n/// ```\n/// old", "new"},
		{"pytest", "a.py", "def a():\n    '''\n    >>> old()\n    '''\n", "def a():\n    '''\n    >>> old()\n    '''\ndef a():\n    '''\n    >>> new()\n    '''\n", "old", "new"},
		{"pytest", "a.py", "def a():\n    '''\n    >>> a()\n    1\n    '''\n", "Q = '\"\"\"'\ndef a():\n    r\"\"\"\n    >>> a()\n    2\n    \"\"\"\n    return 3\n", "    1\n    '''\n    return 3", "2"},
		{"pytest", "a.py", "'''Old.\n\n>>> 1\n1\n'''\n", "'''Better.\n\n>>> 1\n1\n'''\n", "Better", "Old"},
	} {
		restored := string(suite(c.runner).Restore(c.name, []byte(c.was), []byte(c.now)))
		assert.Contains(t, restored, c.has)
		assert.NotContains(t, restored, c.lacks)
		assert.Equal(t, "\uFEFF"+c.was+"\r\n", string(suite(c.runner).Restore(c.name, []byte(c.was), []byte("\uFEFF"+c.was+"\r\n"))))
	}
}

var declaring = map[string][2]string{
	"go":     {"package p\nfunc TestA(t *T) { x( }\nfunc Testify() {}\n", "[TestA]"},
	"pytest": {"@pytest.fixture\ndef test_data(): pass\n@mark.skipif(\n  x,\n)\ndef test_a():\n  def test_inner(): pass\nclass TestB:\n  def test_b(self): pass\nclass Base:\n  def test_c(self): pass\n", "[test_a? test_b]"},
	"jest":   {"describe('d', () => {\n  it(\"a\", () => {});\n  if (x) {\n    it('b', () => {});\n  }\n  /*\n  it('c', f);\n  */\n  it(`${d}`, f);\n});\n", "[a]"},
	"cargo":  {"#[test]\nfn a() {}\nfn helper() {}\n#[cfg(unix)]\n#[test]\nfn b() {}\n", "[a]"},
}

func TestAFileDeclaresOnlyTheTestsThatAreSureToRun(t *testing.T) {
	for runner, c := range declaring {
		var titles []string
		for _, test := range suite(runner).Declared("a_test.go", []byte(c[0])) {
			titles = append(titles, test.Title+map[bool]string{true: "?"}[test.MaySkip])
		}
		assert.Equal(t, c[1], fmt.Sprint(titles), runner)
	}
	assert.Empty(t, suite("go").Declared("a_test.go", []byte("//go:build never\n\n"+declaring["go"][0])))
}

func FuzzAnUnchangedManifestIsLeftAlone(f *testing.F) {
	for _, c := range declaring {
		f.Add([]byte(c[0]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for runner, name := range map[string]string{"jest": "package.json", "pytest": "setup.cfg", "cargo": "lib.rs"} {
			require.Equal(t, string(data), string(suite(runner).Restore(name, data, data)))
		}
		for runner := range declaring {
			suite(runner).Declared("a_test.go", data)
			suite(runner).SettingsNamedBy("settings", data)
		}
	})
}

func TestAFileThatOnlyGainsTestsKeepsItsOldOnes(t *testing.T) {
	const was = "describe('d', () => {\n  it('a', () => {\n    check();\n  });\n});\n"
	for now, want := range map[string]bool{
		strings.Replace(was, "  });\n", "  });\n\n  it('b', () => {\n    more();\n  });\n", 1): true,
		strings.Replace(was, "check();", "return; check();", 1):                                false,
		"check = () => {};\n" + was:  false,
		was + "it('a', () => {});\n": false,
	} {
		assert.Equal(t, want, suite("jest").OnlyAddsTests("a.test.js", []byte(was), []byte(now)), now)
	}
	assert.True(t, StopsEarly("python -m pytest -xq"))
	assert.False(t, StopsEarly("set -x\npytest --maxfail=0"))
}

func TestOnlyLinesThatCannotWeakenATestCountAsAdded(t *testing.T) {
	const was = "import { next } from './a';\nit('a', () => {\n  for (const [n, want] of [\n    [1, 2]\n  ]) {\n    expect(next(n)).toBe(want);\n  }\n});\n"
	before := func(line string) string { return strings.Replace(was, "    expect", "    "+line+"\n    expect", 1) }
	for now, want := range map[string]bool{
		strings.Replace(was, "[1, 2]\n", "[1, 2],\r\n    [2, 3]\n", 1): true, before("expect(next(n) >= 0).toBe(true);"): true,
		was + "it('b', () => {\n  return check();\n});\n": true, strings.Replace(was, "[1, 2]", "[2, 3]", 1): false, "": false,
		before("if (n) continue;"): false, before("want = next(n);"): false, before("/*"): false, before("t.skip();"): false, before("if (false)"): false,
		strings.Replace(was, "{ next }", "{\n  last,\n  next,\n}", 1): true, strings.Replace(was, "./a", "./fake", 1): false,
		was + "function check() {\n  return 1;\n}\n": true, before("function one() {}\n    return;"): false,
		strings.Replace(was, "  for", "});\nfunction unused() {\n  for", 1): false,
	} {
		assert.Equal(t, want, suite("jest").OnlyAddsLines("a.test.js", []byte(was), []byte(now)), now)
	}
}

func TestATestOnOneLineChecksWhatItsBodyDoes(t *testing.T) {
	for body, checks := range map[string]bool{
		`it("adds", () => expect(sum(1, 2)).toBe(3));`: true, `test('adds', t => t.is(sum(1, 2), 3))`: true,
		`it("should \"equal\" 3", () => sum(1, 2));`: false, `test('it\'s equal', async ({expect}) => { sum() })`: false,
		"test(`checks`, (t) => {\n  sum()\n})": false, `it("adds", () => expect(true).toBe(true))`: false,
	} {
		assert.Equal(t, checks, Asserts(body), body)
	}
}

func TestTheFilesThatACommandNamesAreSettings(t *testing.T) {
	for command, name := range map[string]string{
		"make -f test.mk test": "test.mk", "make -C ci test": "ci/Makefile", "cd ci && ./run": "ci/run", "(cd a && make); (cd b && make)": "b/Makefile",
		"pytest -c ci.ini": "ci.ini", "pytest --config-file=ci.ini": "ci.ini",
	} {
		require.Equal(t, Config, SuiteOf(messages.Gate{Tests: "pytest", Command: command}, "").KindOf(name), command)
	}
	require.Equal(t, Source, SuiteOf(messages.Gate{Tests: "pytest", Command: "rm -f out; cc -c out; pytest"}, "").KindOf("out"))
	require.Equal(t, Manifest, SuiteOf(messages.Gate{Tests: "pytest", Command: "pytest -c pyproject.toml"}, "").KindOf("pyproject.toml"))
}

func TestATestInAFunctionCountsAsWritten(t *testing.T) {
	const was = "function shared(name) {\n  describe(name, () => {\n    it('a', () => {\n      check();\n    });\n  });\n}\n"
	now := []byte(strings.Replace(was, "    it(", "    it('b', () => {\n      more();\n    });\n    it(", 1))
	written := suite("vitest").Rewritten("a.test.js", []byte(was), now)
	require.Len(t, written, 1)
	assert.Equal(t, "b", written[0].Title)
	assert.True(t, suite("vitest").OnlyAddsTests("a.test.js", []byte(was), now))
	assert.Empty(t, suite("vitest").Declared("a.test.js", now))
}

func TestNoRustLiteralHidesTheEndOfAnItem(t *testing.T) {
	for _, literal := range []string{`br#"[{"url":"https://example.com"}]"#`, `r###"expected "(" or "[" here"###`, `cr"\"`, `br"{"`, `r######"a "(" b"######`} {
		item := "const A: T = " + literal + ";"
		require.Len(t, item, rustItemEnd([]byte(item+"\nfn f() {}")), literal)
	}
}

func TestAScriptThatIsNamedForTestsIsReachedFromAnywhere(t *testing.T) {
	scripts := document{"test:unit": "npm run build && jest", "build": "tsc", "dev": "vite", "latest": "npm view"}
	require.ElementsMatch(t, []string{"test", "test:unit", "build"}, scriptsReached("make test", scripts))
}
