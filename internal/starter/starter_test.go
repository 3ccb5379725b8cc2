package starter

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

func guessed(t *testing.T, files map[string]string) (lines []string) {
	root := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	guesses, _ := Guesses(root)
	for _, g := range guesses {
		lines = append(lines, strings.Join(append([]string{g.Name, g.Tests, g.Command}, g.Others...), "|"))
	}
	return lines
}

func TestEachGoModuleWithTestsGetsAGateAndNoOtherDoes(t *testing.T) {
	files := map[string]string{"go.mod": "", "examples/go.mod": "", "examples/main.go": "", "m1/testdata/go.mod": "", "m1/testdata/a_test.go": ""}
	for n := range 14 {
		files[fmt.Sprintf("m%d/go.mod", n)], files[fmt.Sprintf("m%d/deep/er/a_test.go", n)] = "", ""
	}
	gates := guessed(t, files)
	assert.Len(t, gates, 14)
	assert.Contains(t, gates, "m9|go|go test ./...")
}

func TestAManifestThatIsNotJSONIsNamed(t *testing.T) {
	root := t.TempDir()
	unreadable := func() string {
		_, advice := Guesses(root)
		return strings.Join(advice, "\n")
	}
	assert.Empty(t, unreadable())
	manifest := filepath.Join(root, "package.json")
	require.NoError(t, os.WriteFile(manifest, []byte("\uFEFF{}\r\n"), 0o600))
	assert.Empty(t, unreadable())
	require.NoError(t, os.WriteFile(manifest, []byte(`{"scripts": {"test": "jest",}}`), 0o600))
	assert.Contains(t, unreadable(), "package.json cannot be read (invalid character '}'")
}

func TestAWorkspacesRunnerIsThatOfItsMembers(t *testing.T) {
	assert.Equal(t, []string{"tests|mocha|pnpm test", "types||pnpm run typecheck"}, guessed(t, map[string]string{
		"package.json":   "\uFEFF" + `{"scripts": {"test": "pnpm -r run test", "lint": "eslint --fix", "typecheck": "tsc"}}` + "\r\n",
		"pnpm-lock.yaml": "", "packages/a/package.json": `{"scripts": {"test": "npm run unit", "unit": "c8 mocha"}}`,
	}))
	assert.Equal(t, []string{"tests|other|npm test|npm run unit"}, guessed(t, map[string]string{
		"package.json": `{"scripts": {"test": "npm run lint && npm run unit", "lint": "xo", "unit": "ava"}, "devDependencies": {"jest": "1"}}`,
	}))
}

func TestTestsOfTypesAreCheckedByTheGateOfTheTests(t *testing.T) {
	assert.Equal(t, []string{"tests|vitest|npm test && npm run typecheck|npm test"}, guessed(t, map[string]string{
		"package.json": `{"scripts": {"test": "vitest run", "typecheck": "tsc"}}`, "test/a.test.ts": "type _ = Expect<Equal<A, string>>",
	}))
}

func TestTheRunnersStepIsFoundHoweverScriptsCallEachOther(t *testing.T) {
	for _, calls := range []string{`"test": "run-s -n lint 'test:*'"`, `"test": "pnpm run /^(lint|test:)/"`, `"pretest": "xo", "test": "node --run test:unit"`} {
		assert.Equal(t, []string{"tests|mocha|npm test|npm run test:unit"}, guessed(t, map[string]string{
			"package.json": `{"scripts": {` + calls + `, "lint": "xo", "test:unit": "mocha", "e2e": "jest"}}`,
		}), calls)
	}
}

func TestTheScriptsOfNewVueAndAngularProjectsAreFound(t *testing.T) {
	assert.Equal(t, []string{"tests|vitest|npm run test:unit"}, guessed(t, map[string]string{"package.json": `{"scripts": {"test:unit": "vitest"}}`}))
	assert.Equal(t, []string{"tests|other|npm test -- --watch=false"}, guessed(t, map[string]string{
		"package.json": `{"scripts": {"test": "ng test"}, "devDependencies": {"karma": "6"}}`,
	}))
}

func TestAProjectWithoutPytestIsTriedWithItsOwnRunner(t *testing.T) {
	for others, files := range map[string]map[string]string{
		"|python3 -m unittest":                   {"tests/__init__.py": "", "tests/test_a.py": "import unittest"},
		"|python3 -m unittest discover -s tests": {"tests/test_a.py": "import unittest"},
		"|python3 -m manage test":                {"manage.py": "", "shop/tests.py": "from django.test import TestCase"},
		"":                                       {"tests/test_a.py": "import unittest.mock\ndef test_a(): pass"},
	} {
		files["requirements.txt"] = ""
		assert.Equal(t, []string{"tests|pytest|python3 -m pytest" + others}, guessed(t, files))
	}
}

func TestAGateIsOnOnlyIfSomeWorkCouldPassIt(t *testing.T) {
	type runs = map[string]messages.TriedGate
	passes, noReport := messages.TriedGate{Passed: 2}, messages.TriedGate{ExitCode: 1, NoReport: true}
	for want, results := range map[string]runs{
		"all jest lands":           {"all": passes, "fresh all": passes},
		"unit jest lands":          {"all": noReport, "unit": passes, "fresh unit": passes},
		"all other lands":          {"all": {NoReport: true}, "fresh all": {}},
		"build && all jest lands":  {"all": passes, "fresh all": noReport, "fresh build && all": passes},
		"all jest":                 {"all": passes, "fresh all": noReport, "fresh build && all": noReport},
		"all jest lands red":       {"all": {ExitCode: 1, Passed: 1, Failed: []string{"red"}}, "fresh all": {ExitCode: 1, Failed: []string{"red"}}, "fresh build && all": noReport},
		"build && all jest lands ": {"all": noReport, "unit": noReport, "fresh build && all": passes, "build && all": passes},
		"":                         {"all": {ExitCode: 1, Passed: 2}, "unit": {}, "fresh build && all": {Passed: 2, Rewrote: true}},
	} {
		trier := Trier{Top: t.TempDir(), Progress: func(string) {}, Try: func(_ context.Context, trial messages.GateTrial) (messages.TriedGate, error) {
			tried, expected := results[map[bool]string{true: "fresh "}[trial.Fresh]+trial.Gate.Command]
			require.True(t, expected, "%s: %+v", want, trial)
			return tried, nil
		}}
		o, err := trier.Settle(t.Context(), Guess{Gate: messages.Gate{Name: "tests", Command: "all", Tests: "jest"}, Others: []string{"unit"}, Build: "build"})
		require.NoError(t, err)
		written, err := settings.Decode[settings.Project]("crewlatch.toml", Settings([]Outcome{o}, true))
		require.NoError(t, err)
		words := []string{written.Gates["tests"].Command, written.Gates["tests"].Tests, map[bool]string{true: "lands"}[written.Land != nil]}
		assert.Equal(t, strings.TrimSpace(want), strings.TrimSpace(strings.Join(append(words, o.Red...), " ")))
	}
}
