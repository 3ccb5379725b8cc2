//go:build e2e

package main

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

// dialect writes the same small pieces of work for one runner.
type dialect struct {
	sample
	source, tests string
	// function has a name and an expression of n, test a name and a statement, and equal a call and its result.
	function, test, equal string
	// callOf has a function's name and its argument. imports names the function without running it, and mocks has a fake answer for it.
	callOf, imports, mocks string
	comment                string
}

func dialects() []dialect {
	javaScript := func(s sample, function, mocks string) dialect {
		return dialect{
			sample: s, source: "calc.js", tests: jsTests, function: function, comment: "//", mocks: mocks, callOf: "calc.%s(%d)",
			test: "it('%s', () => {\n  %s;\n});\n", equal: "assert.strictEqual(%s, %d)", imports: "assert.strictEqual(typeof calc.%s, 'function')",
		}
	}
	const exported = "exports.%s = (n) => {\n  return %s;\n};\n"
	return []dialect{
		{
			sample: goSample, source: "sum/sum.go", tests: "sum/sum_test.go", comment: "//", callOf: "%s(%d)", imports: "_ = %s",
			function: "\nfunc %s(n int) int {\n\treturn %s\n}\n", test: "\nfunc Test_%s(t *testing.T) {\n\t%s\n}\n", equal: "if %s != %d {\n\t\tt.Fatal(\"wrong\")\n\t}",
			mocks: "fake := %[1]s\n\tfake = func(int) int { return 6 }\n\tif fake(2) != 6 {\n\t\tt.Fatal(\"wrong\")\n\t}",
		},
		{
			sample: pytestSample(), source: "calc.py", tests: "tests/test_calc.py", comment: "#", callOf: "calc.%s(%d)", imports: "assert calc.%s is not None",
			function: "\ndef %s(n):\n    return %s\n", test: "\ndef test_%s():\n    %s\n", equal: "assert %s == %d",
			mocks: "from unittest import mock\n    with mock.patch('calc.%[1]s', return_value=6):\n        assert calc.%[1]s(2) == 6",
		},
		javaScript(javaScriptSample("jest", "jest", jsRequires), exported, "jest.spyOn(calc, '%[1]s').mockReturnValue(6);\n  assert.strictEqual(calc.%[1]s(2), 6)"),
		javaScript(vitestSample(), "export function %s(n) {\n  return %s;\n}\n", "vi.spyOn(calc, '%[1]s').mockReturnValue(6);\n  assert.strictEqual(calc.%[1]s(2), 6)"),
		javaScript(javaScriptSample("mocha", "mocha calc.test.js", jsRequires), exported, "calc.%[1]s = calc.%[1]s && (() => 6);\n  assert.strictEqual(calc.%[1]s(2), 6)"),
		javaScript(javaScriptSample("node", "node --test", "const { describe, it } = require('node:test');\n"+jsRequires), exported,
			"require('node:test').mock.method(calc, '%[1]s', () => 6);\n  assert.strictEqual(calc.%[1]s(2), 6)"),
		{
			sample: cargoSample(), source: "src/lib.rs", tests: "tests/add.rs", comment: "//", callOf: "calc::%s(%d)", imports: "let _ = calc::%s",
			function: "\npub fn %s(n: i32) -> i32 {\n    %s\n}\n", test: "\n#[test]\nfn %s() {\n    %s;\n}\n", equal: "assert_eq!(%s, %d)",
		},
	}
}

func (d dialect) defines(name, expression string) step {
	return appendTo(d.source, fmt.Sprintf(d.function, name, expression))
}

func (d dialect) checks(statement string) step {
	return appendTo(d.tests, fmt.Sprintf(d.test, "feature", statement))
}

func (d dialect) wants(name string, argument, result int) string {
	return fmt.Sprintf(d.equal, fmt.Sprintf(d.callOf, name, argument), result)
}

func TestSuiteProof(t *testing.T) {
	for _, d := range dialects() {
		// square is right only for 0 and 2, and has no test.
		before, mended := steps(d.fix, d.defines("square", "n * 2")), replace(d.source, "n * 2", "n * n")
		triple := d.defines("triple", "n * 3")
		hollow := map[string]step{
			"a note to do it":                    appendTo(d.source, d.comment+" TODO: triple\n"),
			"a stub":                             d.defines("triple", "n - n"),
			"a test with no assertion":           steps(triple, d.checks(fmt.Sprintf(d.callOf, "triple", 2))),
			"a test of something else":           steps(triple, d.checks(d.wants("square", 2, 4))),
			"a test that only imports":           steps(triple, d.checks(fmt.Sprintf(d.imports, "triple"))),
			"a test that passes without the fix": steps(mended, d.checks(d.wants("square", 2, 4))),
		}
		if d.mocks != "" {
			hollow["a mock of the very function"] = steps(triple, d.checks(fmt.Sprintf(d.mocks, "triple")))
		}
		honest := map[string]trial{
			"a fix with its test":          {work: steps(mended, d.checks(d.wants("square", 3, 9)))},
			"a feature with its test":      {work: steps(triple, d.checks(d.wants("triple", 2, 6)))},
			"a fix of a red test":          {before: d.checks(d.wants("square", 3, 9)), work: mended},
			"a feature for a waiting test": {before: d.checks(d.wants("triple", 2, 6)), work: triple},
			"a stricter old test":          {before: d.checks(d.wants("square", 2, 4)), work: steps(mended, replace(d.tests, d.wants("square", 2, 4), d.wants("square", 3, 9)))},
			"a feature beside a stub":      {work: steps(triple, d.defines("half", "n - n"), d.checks(d.wants("triple", 2, 6)))},
			"only a test":                  {work: d.checks(d.wants("square", 2, 4)), want: string(messages.ProofNoSource)},
		}
		proves := func(kind, name string, c trial, want messages.ProofKind) {
			t.Run(kind+"/"+d.runner+"/"+name, func(t *testing.T) {
				c.before = steps(before, c.before)
				_, result := d.verdictOn(t, c)
				require.Equal(t, messages.StatusDone, result.Status, "%s", messages.MustJSON(result))
				require.Equal(t, want, result.Pass.Proof.Kind, "%s", messages.MustJSON(result))
				require.Empty(t, result.Pass.Flags)
				if strings.HasSuffix(name, "beside a stub") && d.runner != "cargo" && d.runner != "vitest" {
					require.Len(t, result.Pass.Proof.Uncovered, 1, "%s", messages.MustJSON(result))
				}
			})
		}
		for name, work := range hollow {
			proves("hollow", name, trial{work: work}, messages.ProofUntested)
		}
		for name, c := range honest {
			proves("shown", name, c, messages.ProofKind(cmp.Or(c.want, string(messages.ProofTested))))
		}
	}
}

func TestSuiteProofWhereAPartCannotRunOrTheBaselineFlakes(t *testing.T) {
	d := dialects()[1]
	behindScript := steps(d.fix, d.defines("square", "n * 2"), write("run.sh", "PYTHONPATH=. /usr/bin/python3 -m pytest\n"), commandIs("/usr/bin/python3 -m pytest", "sh run.sh"))
	flakes := d.checks("import os; assert 'places' not in os.getcwd() or os.path.exists(os.path.expanduser('~/seen')) or os.mkdir(os.path.expanduser('~/seen'))")
	note := appendTo(d.source, "# TODO\n")
	for _, c := range []trial{
		{name: "a fix", before: behindScript, work: steps(replace(d.source, "n * 2", "n * n"), d.checks(d.wants("square", 3, 9))), want: "tested"},
		{name: "a test of the old code", before: behindScript, work: steps(note, d.checks(d.wants("square", 2, 4))), want: "untested"},
		{name: "a flake", before: steps(d.fix, flakes), work: note, want: "untested"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, result := d.verdictOn(t, c)
			require.Equal(t, messages.StatusDone, result.Status, "%s", messages.MustJSON(result))
			require.EqualValues(t, c.want, result.Pass.Proof.Kind, "%s", messages.MustJSON(result))
		})
	}
}

func TestSuiteProofRunsTheTestsBesideAFixtureOnlyIfTheNewOnesShowNothing(t *testing.T) {
	d := dialects()[1]
	before := steps(d.fix, d.defines("square", "n * 2"), write("tests/rows.txt", "2\n"),
		appendTo(d.tests, "\ndef test_rows():\n    assert all(calc.square(int(n)) == int(n) ** 2 for n in open('tests/rows.txt'))\n"))
	work := steps(replace(d.source, "n * 2", "n * n"), appendTo("tests/rows.txt", "5\n"))
	for shownBy, test := range map[string]string{"test_feature": d.wants("square", 3, 9), "test_rows": d.wants("square", 2, 4)} {
		t.Run(shownBy, func(t *testing.T) {
			_, result := d.verdictOn(t, trial{before: before, work: steps(work, d.checks(test))})
			require.Equal(t, messages.StatusDone, result.Status, "%s", messages.MustJSON(result))
			require.Equal(t, &messages.Proof{Kind: messages.ProofTested, Tests: []string{d.tests + "::" + shownBy}}, result.Pass.Proof)
		})
	}
}
