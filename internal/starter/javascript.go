package starter

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/testrunner"
)

type packageJSON struct{ Scripts, DevDependencies map[string]string }

func (p part) manifest() (manifest packageJSON) {
	_ = json.Unmarshal([]byte(p.text("package.json")), &manifest) // What can be read of it is enough.
	return manifest
}

// Unreadable names each package.json below root that is not JSON, and so gives no gate.
func Unreadable(root string) (advice []string) {
	part{root: root}.each(guessDepth, func(p part) {
		if err := json.Unmarshal([]byte(p.text("package.json")), new(struct{})); err != nil && p.has("package.json") {
			advice = append(advice, fmt.Sprintf("%s cannot be read (%v), so its tests get no gate.", path.Join(p.dir, "package.json"), err))
		}
	})
	return advice
}

// steps returns the commands that a script comes to, with those of the scripts that it calls in their place.
func (m packageJSON) steps(name string) (steps []string) {
	calls, seen := regexp.MustCompile(`^(?:npm|pnpm|yarn|bun)(?: run)? ([\w:.-]+)$`), map[string]bool{}
	var expand func(name string)
	expand = func(name string) {
		seen[name] = true
		for step := range strings.SplitSeq(m.Scripts[name], "&&") {
			step = strings.TrimSpace(step)
			if called := calls.FindStringSubmatch(step); called != nil && m.Scripts[called[1]] != "" && !seen[called[1]] {
				expand(called[1])
			} else if step != "" {
				steps = append(steps, step)
			}
		}
	}
	expand(name)
	return steps
}

func guessJavaScript(p part) []Guess {
	manifest, manager := p.manifest(), managerOf(p)
	if script := manifest.Scripts["test"]; script == "" || strings.Contains(script, "no test specified") {
		return nil
	}
	run := func(script string) string { return manager + " run " + script }
	steps, members := manifest.steps("test"), ""
	p.each(3, func(member part) { members += strings.Join(member.manifest().steps("test"), " && ") + " && " })
	// The test script decides, then those of a workspace's members, then those that it may call, then what is installed.
	guess := suite(runnerIn(
		strings.Join(steps, " && "), members, strings.Join(slices.Sorted(maps.Values(manifest.Scripts)), " && "), strings.Join(slices.Sorted(maps.Keys(manifest.DevDependencies)), " && "),
	), map[bool]string{true: run("test"), false: manager + " test"}[manager == "bun"])
	// A step beside the tests may fail for a reason of its own, so the runner's step is tried alone too.
	if i := slices.IndexFunc(steps, func(step string) bool { return runnerOf(step) != "" }); i >= 0 && len(steps) > 1 {
		alone := `PATH="$PWD/node_modules/.bin:$PATH" ` + steps[i]
		for _, name := range slices.Sorted(maps.Keys(manifest.Scripts)) {
			if manifest.Scripts[name] == steps[i] {
				alone = run(name)
			}
		}
		guess.Others = []string{alone}
	}
	if manifest.Scripts["build"] != "" {
		guess.Build = run("build")
	}
	guesses := []Guess{guess}
	for _, kind := range [][]string{{"lint", "lint"}, {"types", "typecheck", "type-check", "check-types", "check:types", "test:types", "types", "tsc"}} {
		i := slices.IndexFunc(kind[1:], func(name string) bool { return manifest.Scripts[name] != "" })
		if i < 0 {
			continue
		}
		own := manifest.steps(kind[i+1])
		if len(own) > 0 && !slices.Contains(steps, own[0]) && !regexp.MustCompile(`--(fix|write|apply|watch)\b`).MatchString(strings.Join(own, " ")) {
			guesses = append(guesses, check(kind[0], run(kind[i+1])))
		}
	}
	return guesses
}

// runnerIn returns the runner that the first of the texts to name one names.
func runnerIn(texts ...string) string {
	for _, text := range texts {
		if runner := runnerOf(text); runner != "" {
			return runner
		}
	}
	return testrunner.Other
}

// runnerOf goes by the first that it knows. node is the first, since it alone has to be named for its report to be had.
func runnerOf(text string) string {
	for _, runner := range [][2]string{
		{"node", `\b(node|tsx)\b[^&;]* --test\b|\bborp\b`}, {"vitest", `\bvitest\b`}, {"jest", `\bjest(\s|\.js|$)|react-scripts test`}, {"mocha", `\b_?mocha\b`},
		{testrunner.Other, `\b(ava|tape?|uvu|karma|jasmine|bun test)(\s|$)`},
	} {
		if regexp.MustCompile(runner[1]).MatchString(text) {
			return runner[0]
		}
	}
	return ""
}
