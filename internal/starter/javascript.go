package starter

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/testrunner"
)

// scripts are those of a package.json, by name.
type scripts map[string]string

func (p part) manifest() place.Package {
	manifest, _ := place.ReadPackage(p.path("")) // Guesses names one that cannot be read.
	return manifest
}

// first returns the first of the names that has a script of the project's own, or "".
func (m scripts) first(names ...string) string {
	for _, name := range names {
		if m[name] != "" && !strings.Contains(m[name], "no test specified") {
			return name
		}
	}
	return ""
}

// called returns the scripts that a step runs, if it does nothing else.
func (m scripts) called(step string) (names []string) {
	var patterns []string
	if one := regexp.MustCompile(`^(?:(?:npm|pnpm|yarn|bun)(?: run)?|node --run) ([\w:.-]+)$`).FindStringSubmatch(step); one != nil {
		patterns = []string{"^" + regexp.QuoteMeta(one[1]) + "$"}
	} else if some := regexp.MustCompile(`^pnpm run ["']?/(.+)/["']?$`).FindStringSubmatch(step); some != nil {
		patterns = some[1:]
	} else if words := strings.Fields(step); len(words) > 0 && slices.Contains([]string{"run-s", "run-p", "npm-run-all"}, words[0]) {
		for _, word := range words[1:] {
			glob := regexp.QuoteMeta(strings.Trim(word, `"'`))
			patterns = append(patterns, "^"+strings.NewReplacer(`\*\*`, ".*", `\*`, "[^:]*").Replace(glob)+"$")
		}
	}
	for _, pattern := range patterns {
		for _, name := range slices.Sorted(maps.Keys(m)) {
			if is, _ := regexp.MatchString(pattern, name); is { // One that Go cannot read names none.
				names = append(names, name)
			}
		}
	}
	return names
}

// steps returns the commands that a script comes to, with those of the scripts that it calls in their place.
func (m scripts) steps(name string) (steps []string) {
	seen := map[string]bool{}
	var expand func(name string)
	expand = func(name string) {
		if seen[name] {
			return
		}
		seen[name] = true
		for step := range strings.SplitSeq(m[name], "&&") {
			step = strings.TrimSpace(step)
			called := m.called(step)
			if called == nil && step != "" {
				steps = append(steps, step)
			}
			for _, inner := range called {
				expand(inner)
			}
		}
	}
	expand("pre" + name)
	expand(name)
	expand("post" + name)
	return steps
}

func guessJavaScript(p part) []Guess {
	manifest, manager := p.manifest(), managerOf(p)
	own := scripts(manifest.Scripts)
	test := own.first("test", "test:unit", "tests", "unit")
	if test == "" {
		return nil
	}
	run := func(script string) string { return manager + " run " + script }
	steps, members := own.steps(test), ""
	p.each(3, func(member part) {
		members += strings.Join(scripts(member.manifest().Scripts).steps("test"), " && ") + " && "
	})
	// The test script decides, then those of a workspace's members, then those that it may call, then what is installed.
	guess := suite(runnerIn(
		strings.Join(steps, " && "), members, strings.Join(slices.Sorted(maps.Values(manifest.Scripts)), " && "), strings.Join(slices.Sorted(maps.Keys(manifest.DevDependencies)), " && "),
	), map[bool]string{true: run(test), false: manager + " test"}[manager == "bun" || test != "test"])
	// A step beside the tests may fail for a reason of its own, so the runner's step is tried alone too.
	if i := slices.IndexFunc(steps, func(step string) bool { return runnerOf(step) != "" }); i >= 0 && len(steps) > 1 {
		alone := `PATH="$PWD/node_modules/.bin:$PATH" ` + steps[i]
		for _, name := range slices.Sorted(maps.Keys(manifest.Scripts)) {
			if manifest.Scripts[name] == steps[i] && name != test {
				alone = run(name)
			}
		}
		guess.Others = []string{alone}
	}
	if own[test] == "ng test" { // With Karma it would watch for ever.
		guess.Command += map[bool]string{true: " --"}[manager == "npm"] + " --watch=false"
	}
	if manifest.Scripts["build"] != "" {
		guess.Build = run("build")
	}
	guesses := []Guess{guess}
	for _, kind := range [][]string{{"lint", "lint"}, {"types", "typecheck", "type-check", "check-types", "check:types", "test:types", "types", "tsc"}} {
		name := own.first(kind[1:]...)
		its := own.steps(name)
		switch {
		case len(its) == 0 || slices.Contains(steps, its[0]) || regexp.MustCompile(`--(fix|write|apply|watch)\b`).MatchString(strings.Join(its, " ")):
		case kind[0] == "types" && p.testsTypes(): // Only the gate of the tests runs their old versions.
			guesses[0].Command, guesses[0].Others = guess.Command+" && "+run(name), append([]string{guess.Command}, guess.Others...)
		default:
			guesses = append(guesses, check(kind[0], run(name)))
		}
	}
	return guesses
}

// testsTypes reports whether p has tests that only a type checker can fail.
func (p part) testsTypes() (found bool) {
	p.each(guessDepth, func(at part) {
		tests := []string{"*.test*.ts", "*.spec*.ts", "*.test.tsx", "*.spec.tsx"}
		found = found || at.has("*.test-d.ts", "*.spec-d.ts") || testrunner.ChecksTypes("", []byte(at.text(tests...)))
	})
	return found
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
		{"node", `\b(node|tsx)\b[^&;]* --test\b|\b(borp|bnt)\b`}, {"vitest", `\bvitest\b`}, {"jest", `\bjest(\s|\.js|$)|react-scripts test`}, {"mocha", `\b_?mocha\b`},
		{testrunner.Other, `\b(ava|tape?|uvu|karma|jasmine|bun test)(\s|$)`},
	} {
		if regexp.MustCompile(runner[1]).MatchString(text) {
			return runner[0]
		}
	}
	return ""
}
