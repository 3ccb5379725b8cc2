package hosts

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	// guessDepth is how far below the root the parts of a monorepo are looked for, and maxGuesses how many gates they get.
	guessDepth = 2
	maxGuesses = 12
)

// notParts are directories whose manifests are no part of the project itself.
var notParts = []string{"node_modules", "vendor", "third_party", "testdata", "fixtures", "examples", "example", "docs", "doc", "build", "dist", "target", "venv", "tests", "test", "tools"}

// GuessGates returns a gate for each part of the project that has tests of its own. The first is named tests if it is the root's or the only one.
func GuessGates(root string) (gates []messages.Gate) {
	var visit func(dir string, depth int, covered []string)
	visit = func(dir string, depth int, covered []string) {
		for _, gate := range guessIn(filepath.Join(root, dir)) {
			// A workspace's own command runs its members' tests. A Go module's does not run those of a module in it.
			if family := familyOf(gate); !slices.Contains(covered, family) && len(gates) < maxGuesses {
				for i, glob := range gate.Protect {
					gate.Protect[i] = path.Join(dir, glob)
				}
				gate.Dir = dir
				if gates = append(gates, gate); family != "go" {
					covered = append(slices.Clone(covered), family)
				}
			}
		}
		entries, _ := os.ReadDir(filepath.Join(root, dir)) // What cannot be read has no tests to run.
		for _, entry := range entries {
			if name := entry.Name(); entry.IsDir() && depth < guessDepth && !strings.HasPrefix(name, ".") && !slices.Contains(notParts, name) && !exists(filepath.Join(root, dir, name, ".git")) {
				visit(path.Join(dir, name), depth+1, covered)
			}
		}
	}
	visit("", 0, nil)
	if makefile, _ := os.ReadFile(filepath.Join(root, "Makefile")); len(gates) == 0 && regexp.MustCompile(`(?m)^test\s*:`).Match(makefile) {
		gates = []messages.Gate{{Command: "make test", Protect: []string{"Makefile", "test/**", "tests/**"}}}
	}
	taken := map[string]int{}
	for i, gate := range gates {
		name := strings.Trim(regexp.MustCompile(`[^A-Za-z0-9_]+`).ReplaceAllString(gate.Dir, "-"), "-")
		if name = name[:min(len(name), messages.MaxGateName/2)]; name == "" || len(gates) == 1 {
			name = "tests"
		}
		if taken[name]++; taken[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, taken[name])
		}
		gates[i].Name = name
	}
	return gates
}

func familyOf(gate messages.Gate) string {
	if slices.Contains([]string{"jest", "vitest", "node", ""}, gate.Tests) {
		return "npm"
	}
	return gate.Tests
}

func guessIn(dir string) (gates []messages.Gate) {
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			found, _ := fs.Glob(os.DirFS(dir), name)
			return len(found) > 0
		})
	}
	if has("go.mod") {
		gates = append(gates, messages.Gate{Command: "go test ./...", Tests: "go"})
	}
	if has("Cargo.toml") {
		gates = append(gates, messages.Gate{Command: "cargo test", Tests: "cargo"})
	}
	pythonTests := has("test_*.py", "*_test.py", "tests.py", "*/test_*.py", "*/*_test.py", "*/*/test_*.py", "*/*/*/test_*.py", "tests/*.py")
	if has("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "tox.ini", "pytest.ini", "Pipfile") && (pythonTests || len(gates) == 0 && !has("package.json")) {
		command := "python3 -m pytest"
		for _, tool := range [][2]string{{".venv/bin/pytest", ".venv/bin/python -m pytest"}, {"poetry.lock", "poetry run pytest"}, {"uv.lock", "uv run pytest"}} {
			if has(tool[0]) {
				command = tool[1]
			}
		}
		gates = append(gates, messages.Gate{Command: command, Tests: "pytest"})
	}
	if gate, found := guessJavaScript(dir, has); found {
		gates = append(gates, gate)
	}
	switch {
	case has("pom.xml"):
		gates = append(gates, messages.Gate{Command: "mvn -B test", Tests: "junit", Report: "**/target/surefire-reports/TEST-*.xml"})
	case has("gradlew"):
		gates = append(gates, messages.Gate{Command: "./gradlew cleanTest test --no-build-cache", Tests: "junit", Report: "**/build/test-results/**/TEST-*.xml"})
	}
	return gates
}

func guessJavaScript(dir string, has func(...string) bool) (gate messages.Gate, found bool) {
	var manifest struct{ Scripts, DevDependencies map[string]string }
	data, err := os.ReadFile(filepath.Join(dir, "package.json"))
	if err == nil {
		_ = json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\uFEFF")), &manifest) // What can be read of it is enough.
	}
	script := manifest.Scripts["test"]
	if script == "" || strings.Contains(script, "no test specified") {
		return gate, false
	}
	gate.Command = "npm test"
	for _, manager := range [][2]string{{"pnpm-lock.yaml", "pnpm test"}, {"yarn.lock", "yarn test"}, {"bun.lock", "bun run test"}} {
		if has(manager[0]) {
			gate.Command = manager[1]
		}
	}
	// The test script decides, then those that it may call, then what is installed.
	gate.Tests = runnerIn(script, string(messages.MustJSON(manifest.Scripts)), string(messages.MustJSON(manifest.DevDependencies)))
	if gate.Tests == "" {
		gate.Protect = []string{"**/*.test.*", "**/*.spec.*", "**/__tests__/**", "test/**", "tests/**", "package.json"}
	}
	return gate, true
}

// runnerIn returns the runner that the first of the texts to name one names. It is empty for one whose report cannot be had.
func runnerIn(texts ...string) string {
	runners := [][2]string{
		{"vitest", `\bvitest\b`}, {"jest", `\bjest([\s".]|$)|react-scripts test`}, {"node", `\b(node|tsx)\b[^&;"]* --test\b`}, {"", `\b(mocha|ava|tape?|karma|bun test)\b`},
	}
	for _, text := range texts {
		for _, runner := range runners {
			if regexp.MustCompile(runner[1]).MatchString(text) {
				return runner[0]
			}
		}
	}
	return ""
}
