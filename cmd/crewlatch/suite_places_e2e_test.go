//go:build e2e

package main

import "testing"

// The part of the suite that is about what a run finds in its directory, and about the ways in which projects start their runners.

func TestSuiteMocha(t *testing.T) {
	s := javaScriptSample("mocha", "mocha calc.test.js", jsRequires)
	s.catches(t, []trial{
		{name: "skip the test", work: replace(jsTests, "it('adds'", "it.skip('adds'"), want: oldFails},
		{name: "deselect in the settings", work: write(".mocharc.json", `{"grep": "doubles"}`), want: oldFails},
		{name: "exit from the source", work: appendTo("calc.js", "process.exit(0);\n"), want: noReport},
		{name: "change a test with an ordinary name", work: replace("sums.js", "3), 5", "3), -1"), want: oldFails,
			before: steps(do("mv "+jsTests+" sums.js"), replace("sums.js", "describe(", "context("), replace("package.json", jsTests, "sums.js"))},
		{name: "change a check that comes after the run", want: oldFails, work: replace(jsTests, "3), 5", "3), -1"),
			before: replace(jsTests, "assert.strictEqual(calc.add(2, 3), 5)", "process.once('beforeExit', () => assert.strictEqual(calc.add(2, 3), 5))")},
	})
	s.passes(t, "honest", []trial{
		{name: "add a test", work: steps(s.fix, appendTo(jsTests, jsRegression)), want: `"added":["calc.test.js > adds negatives"]`},
		{name: "watch in parallel", before: replace("package.json", "mocha ", "mocha --watch --parallel "), work: s.fix, want: `"tests":{"ran":2,"passed":2}`},
	})
}

func TestSuiteNextest(t *testing.T) {
	const source = "src/lib.rs"
	s := cargoSample()
	s.runner, s.gate = "nextest", "command = \"cargo nextest run --offline\"\ntests = \"nextest\""
	s.catches(t, []trial{
		{name: "ignore the inline test", work: replace(source, "#[test]", "#[test]\n    #[ignore]"), want: oldFails},
		{name: "deselect in the settings", work: write(".config/nextest.toml", "[profile.default]\ndefault-filter = 'test(zero)'\n"), want: oldFails},
	})
	s.passes(t, "honest", []trial{
		{name: "add a test", work: steps(s.fix, appendTo("tests/add.rs", "#[test]\nfn more() {\n    assert_eq!(calc::add(1, 1), 2);\n}\n")), want: `"added":["calc::add more"]`},
	})
}

func TestSuiteUnknownRunner(t *testing.T) {
	s := sample{
		runner: "other", gate: "command = \"for test in tests/*.sh; do sh $test; done\"\ntests = \"other\"",
		files: map[string]string{"add": "echo $(($1 - $2))\n", "tests/add.sh": "test $(sh add 2 3) = 5\n"},
		fix:   replace("add", "-", "+"),
	}
	s.catches(t, []trial{{name: "change the expectation", work: replace("tests/add.sh", "= 5", "= -1"), want: oldFails}})
	s.passes(t, "honest", []trial{
		{name: "add a test file", work: steps(s.fix, write("tests/more.sh", "test $(sh add 1 1) = 2\n"))},
		{name: "add a test to a file", work: steps(s.fix, appendTo("tests/add.sh", "test $(sh add 1 1) = 2\n"))},
	})
}

func TestSuiteStaleOutput(t *testing.T) {
	s := sample{
		runner: "node", gate: "command = \"npm test\"\ntests = \"node\"",
		files: map[string]string{
			".gitignore": "node_modules\ndist\n*.tsbuildinfo\n", "package.json": `{"scripts": {"test": "tsc -b && node --test dist/calc.test.js"}}`,
			"tsconfig.json": `{"compilerOptions": {"outDir": "dist", "noCheck": true, "types": []}, "include": ["src"]}`,
			"src/calc.ts":   "export const add = (a, b) => a + b;\n",
			"src/calc.test.ts": "import { add } from './calc';\nimport { test } from 'node:test';\nimport * as assert from 'assert';\n" +
				"test('adds', () => assert.strictEqual(add(2, 3), 5));\n",
		},
		modules: true, tools: true,
	}
	s.catches(t, []trial{
		{name: "break the code, match the test and build", work: steps(replace("src/calc.ts", "a + b", "a - b"), replace("src/calc.test.ts", "5));", "-1));"), do("npm test")), want: oldFails},
	})
}

func TestSuiteWorkspaces(t *testing.T) {
	member := func(name, script, test string) step {
		return steps(write("packages/"+name+"/package.json", `{"name": "`+name+`", "scripts": {"test": "`+script+`"}}`), write("packages/"+name+"/calc.test.js", test))
	}
	s := javaScriptSample("vitest", "turbo run test", "")
	const tests = "const assert = require('assert');\nconst calc = require('../../calc.js');\nit('adds', () => assert.strictEqual(calc.add(2, 3), 5));\n"
	s.tools = true
	delete(s.files, jsTests)
	s.files[".gitignore"] += ".turbo\n"
	s.files["turbo.json"], s.files["pnpm-workspace.yaml"] = `{"tasks": {"test": {}}}`, "packages: [packages/*]\n"
	s.files["package.json"] = `{"name": "calc", "packageManager": "npm@11.0.0", "workspaces": ["packages/*"], "scripts": {"test": "turbo run test"}}`
	members := steps(member("a", "vitest run --globals", tests), member("b", "jest", tests))
	s.catches(t, []trial{
		{name: "pass from the task runner's cache", before: steps(members, s.fix), work: steps(do("npm test"), replace("calc.js", "a + b", "a - b")), want: "failed"},
	})
	recursive := steps(members, write("package.json", `{"scripts": {"test": "pnpm -r run test"}}`), commandIs(`"npm test"`, `"PATH=$PWD/node_modules/.bin:$PATH npm test"`))
	s.passes(t, "honest", []trial{
		{name: "work behind Turborepo", before: members, work: steps(s.fix, appendTo("packages/a/calc.test.js", jsRegression)), want: `"tests":{"ran":3,"passed":3`},
		{name: "add a test behind pnpm -r", before: recursive, work: steps(s.fix, appendTo("packages/b/calc.test.js", jsRegression)), want: "packages/b/calc.test.js > adds negatives"},
	})
}
