// Package starter works out a project's first settings: it guesses the gates, tries them, and writes those that work.
package starter

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/textfile"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// guessDepth is how far below the root the parts of a monorepo are looked for.
	guessDepth = 5
	// MaxGates bounds the gates that are written.
	MaxGates = 100
)

var (
	// foreign are the directories that hold others' code, or data. asides hold code of the project that is no part of its product.
	foreign = strings.Fields("node_modules vendor third_party testdata fixtures __fixtures__ build dist target venv site-packages")
	asides  = strings.Fields("examples example docs doc tests test tools templates playground benchmarks")
)

// Guess is a gate that the project may have.
type Guess struct {
	messages.Gate
	// Others are commands to try in turn if the first does not work, and Build one that makes what the tests need of the code.
	Others []string
	Build  string
	// Check marks a lint or type check, which is kept only if it passes.
	Check bool
}

// part is a directory that may have a manifest.
type part struct {
	root, dir string
}

func (p part) path(name string) string { return filepath.Join(p.root, p.dir, name) }

func (p part) has(globs ...string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		found, _ := fs.Glob(os.DirFS(p.path("")), glob)
		return len(found) > 0
	})
}

// text returns the contents of the files that match the globs.
func (p part) text(globs ...string) (text string) {
	for _, glob := range globs {
		found, _ := fs.Glob(os.DirFS(p.path("")), glob)
		for _, name := range found {
			text += string(textfile.Read(p.path(name))) + "\n"
		}
	}
	return text
}

// inCI reports whether the project's own automation runs a command.
func (p part) inCI(command string) bool {
	return strings.Contains(part{root: p.root}.text(".github/workflows/*.y*ml", ".gitlab-ci.yml", "Makefile", ".pre-commit-config.yaml"), command)
}

// walk visits p and the parts below it, but for those that skip picks and all below them.
func (p part) walk(depth int, skip func(part) bool, visit func(part)) {
	visit(p)
	entries, _ := os.ReadDir(p.path("")) // What cannot be read has no tests to run.
	for _, entry := range entries {
		name := entry.Name()
		below := part{p.root, path.Join(p.dir, name)}
		if entry.IsDir() && depth > 0 && !strings.HasPrefix(name, ".") && !slices.Contains(foreign, name) && !below.has(".git", "pyvenv.cfg") && !skip(below) {
			below.walk(depth-1, skip, visit)
		}
	}
}

// each visits p and all the parts below it.
func (p part) each(depth int, visit func(part)) {
	p.walk(depth, func(part) bool { return false }, visit)
}

// holds reports whether p, or a directory below it that is no project of its own, has one of the files.
func (p part) holds(manifest string, globs ...string) (found bool) {
	const anyDepth = 20
	p.walk(anyDepth, func(below part) bool { return found || below.has(manifest) }, func(at part) { found = found || at.has(globs...) })
	return found
}

// Guesses returns the gates for each part of the project that has tests, and then those for its checks.
// The first is named tests if it is the root's or the only one. advice names the manifests that cannot be read.
func Guesses(root string) (guesses []Guess, advice []string) {
	var tests, checks []Guess
	// A workspace's own command runs its members' tests. A Go module's does not run those of a module in it.
	covered := map[string][]string{}
	part{root: root}.each(guessDepth, func(p part) {
		if _, err := place.ReadPackage(p.path("")); err != nil {
			advice = append(advice, fmt.Sprintf("%s cannot be read (%v), so its tests get no gate.", path.Join(p.dir, "package.json"), err))
		}
		aside := slices.ContainsFunc(strings.Split(p.dir, "/"), func(name string) bool { return slices.Contains(asides, name) })
		for _, language := range []struct {
			name  string
			guess func(part) []Guess
		}{{"go", guessGo}, {"cargo", guessCargo}, {"python", guessPython}, {"node", guessJavaScript}, {"jvm", guessJVM}} {
			inWorkspace := slices.ContainsFunc(covered[language.name], func(dir string) bool { return dir == "" || strings.HasPrefix(p.dir, dir+"/") })
			if language.name != "go" && (aside || inWorkspace) {
				continue
			}
			for _, guess := range language.guess(p) {
				if guess.Dir = p.dir; guess.Check {
					checks = append(checks, guess)
				} else {
					tests, covered[language.name] = append(tests, guess), append(covered[language.name], p.dir)
				}
			}
		}
	})
	top := part{root: root}
	target := func(name string) bool {
		return regexp.MustCompile(`(?m)^` + name + `\s*:`).MatchString(top.text("Makefile"))
	}
	if len(tests) == 0 && target("test") {
		tests = []Guess{{Gate: messages.Gate{Command: "make test", Tests: "other"}}}
	}
	if len(checks) == 0 && target("lint") {
		checks = []Guess{check("lint", "make lint")}
	}
	if len(tests) == 0 {
		return nil, advice
	}
	return named(tests, checks), advice
}

func named(tests, checks []Guess) []Guess {
	all, taken := slices.Concat(tests, checks), map[string]int{}
	for i, guess := range all {
		name := strings.Trim(regexp.MustCompile(`[^A-Za-z0-9_]+`).ReplaceAllString(guess.Dir, "-"), "-")
		if name = name[max(len(name)-messages.MaxGateName/2, 0):]; guess.Check {
			name = strings.TrimPrefix(name+"-"+guess.Name, "-")
		} else if name == "" || len(tests) == 1 {
			name = "tests"
		}
		if taken[name]++; taken[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, taken[name])
		}
		all[i].Name, all[i].Strict = name, true
	}
	return all
}

func check(name, command string) Guess {
	return Guess{Gate: messages.Gate{Name: name, Command: command}, Check: true}
}

func suite(runner string, commands ...string) Guess {
	return Guess{Gate: messages.Gate{Command: commands[0], Tests: runner}, Others: commands[1:]}
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func guessGo(p part) []Guess {
	if !p.has("go.mod") || !p.holds("go.mod", "*_test.go") {
		return nil
	}
	guesses := []Guess{suite("go", "go test ./...")}
	guesses[0].Build = "go generate ./..."
	if p.has(".golangci.*") && installed("golangci-lint") {
		return append(guesses, check("lint", "golangci-lint run"))
	}
	if p.dir == "" && p.inCI("go vet") {
		guesses = append(guesses, check("lint", "go vet ./..."))
	}
	return guesses
}

func guessCargo(p part) []Guess {
	if !p.has("Cargo.toml") {
		return nil
	}
	scope := ""
	if strings.Contains(p.text("Cargo.toml"), "[workspace") {
		scope = " --workspace"
	}
	guesses := []Guess{suite("cargo", slices.Compact([]string{"cargo test" + scope, "cargo test"})...)}
	if p.has(".config/nextest.toml") && installed("cargo-nextest") {
		guesses[0] = suite("nextest", "cargo nextest run"+scope)
	}
	if p.inCI("cargo clippy") && installed("cargo-clippy") {
		guesses = append(guesses, check("lint", "cargo clippy"+scope+" -- -D warnings"))
	}
	return guesses
}

func guessPython(p part) []Guess {
	if !p.has("pyproject.toml", "setup.py", "setup.cfg", "requirements*.txt", "tox.ini", "pytest.ini", "Pipfile") ||
		!p.holds("none", "test_*.py", "*_test.py", "tests.py", "tests/*.py") {
		return nil
	}
	var starts []string
	for _, tool := range [][2]string{{"uv.lock", "uv"}, {"poetry.lock", "poetry"}, {"Pipfile", "pipenv"}} {
		if (p.has(tool[0]) || tool[1] == "poetry" && strings.Contains(p.text("pyproject.toml"), "[tool.poetry")) && installed(tool[1]) {
			starts = append(starts, tool[1]+" run ")
		}
	}
	environments, _ := fs.Glob(os.DirFS(p.path("")), "*/pyvenv.cfg")
	for _, file := range environments {
		if dir := path.Dir(file); messages.IsPlainName(strings.TrimPrefix(dir, "."), messages.MaxGateName) {
			starts = append(starts, dir+"/bin/python -m ")
		}
	}
	starts = append(starts, "python3 -m ")
	commands := func(tool string) (all []string) {
		for _, start := range starts {
			all = append(all, start+tool)
		}
		return all
	}
	guesses, settings := []Guess{suite("pytest", commands("pytest")...)}, p.text("pyproject.toml", "setup.cfg")
	// A project that has no pytest runs its tests with what Python or Django brings.
	if tests := p.text("test*.py", "*/test*.py", "*/tests/test*.py"); !strings.Contains(tests, "pytest") && !strings.Contains("\n"+tests, "\ndef test") {
		switch {
		case p.has("manage.py"):
			guesses[0].Others = append(guesses[0].Others, commands("manage test")...)
		case p.has("tests") && !p.has("tests/__init__.py") && strings.Contains(tests, "unittest"):
			guesses[0].Others = append(guesses[0].Others, commands("unittest discover -s tests")...)
		case strings.Contains(tests, "unittest"):
			guesses[0].Others = append(guesses[0].Others, commands("unittest")...)
		}
	}
	for _, tool := range []struct{ name, command, section, file string }{
		{"lint", "ruff check --no-fix", "[tool.ruff", "*ruff.toml"}, {"types", "mypy", "mypy]", "*mypy.ini"},
	} {
		if strings.Contains(settings, tool.section) || p.has(tool.file) {
			guess := check(tool.name, commands(tool.command)[0])
			guess.Others = commands(tool.command)[1:]
			guesses = append(guesses, guess)
		}
	}
	return guesses
}

func guessJVM(p part) []Guess {
	switch {
	case p.has("pom.xml"):
		return []Guess{{Gate: messages.Gate{Command: "mvn -B test", Tests: "junit", Report: "**/target/surefire-reports/TEST-*.xml"}}}
	case p.has("gradlew"):
		return []Guess{{Gate: messages.Gate{Command: "./gradlew cleanTest test --no-build-cache", Tests: "junit", Report: "**/build/test-results/**/TEST-*.xml", KeepProcesses: true}}}
	default:
		return nil
	}
}

// managerOf returns the program that runs a package's scripts.
func managerOf(p part) string {
	manager, _ := place.NodeManagerOf(p.root, path.Clean(p.dir))
	return manager.Name
}
