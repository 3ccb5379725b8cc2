package testrunner

import (
	"encoding/json"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// This file finds the settings and scripts that a gate's command comes to through a Makefile, a script or package.json.

const (
	settingsOption = `[[:space:]"'](-c|-r|--config|--config-file|--require|--file|--import|--env-file|--setupFiles[A-Za-z]*)[ =]`
	makeInclude    = `^[-s]?include `
	// checkScript matches the call of a script whose name says that it checks, and does not build.
	checkScript = `((node|tsx|sh|python3?) +|\./)(([[:alnum:]_./-]*[_./-])?(tests?|smoke|e2e|check|verify)([_.-][[:alnum:]_.-]*)?\.(sh|py|[cm]?[jt]s))([^[:alnum:]]|$)`
)

// MayNameSettings is an extended regular expression for a line in which SettingsNamedBy can find some.
const MayNameSettings = settingsOption + "|" + makeInclude + "|" + checkScript

// Starters returns the files in which the runner may be started, as far as those can name one of the changed files.
func (s Suite) Starters(changed []string) []string {
	names := slices.Clone(s.called)
	for i := 0; i < len(changed) && s.runner.manifests["package.json"] != nil; i++ {
		for dir := changed[i]; dir != "."; {
			dir = path.Dir(dir)
			names = append(names, path.Join(dir, "package.json"), s.dir+"package.json")
		}
	}
	return s.own(names)
}

// own leaves out the paths that lead out of the repository or into other people's packages.
func (s Suite) own(paths []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(paths))), func(name string) bool { return !fs.ValidPath(name) || s.isSetApart(name) })
}

// SettingsNamedBy returns the paths that a file may mean with those that it includes, runs as a check, or gives to a runner as settings.
func (s Suite) SettingsNamedBy(name string, text []byte) (paths []string) {
	if path.Base(name) == "package.json" {
		text = testScripts(s.gate.Command, text)
	}
	var named []string
	for _, call := range regexp.MustCompile(checkScript).FindAllSubmatch(text, -1) {
		named = append(named, string(call[3]))
	}
	for _, include := range regexp.MustCompile(`(?m)`+makeInclude+`(.*)`).FindAllSubmatch(text, -1) {
		named = append(named, strings.Fields(string(include[1]))...)
	}
	runs, option := regexp.MustCompile(`\b(pytest|jest|vitest|_?mocha|nextest)\b|--test\b`), regexp.MustCompile(settingsOption+`[\\"']*([\w./-]+)`)
	joined := strings.NewReplacer("\\\n", " ", "\\\r\n", " ").Replace(string(text))
	for call := range strings.FieldsFuncSeq(joined, func(r rune) bool { return strings.ContainsRune("\n;&|", r) }) {
		if runs.MatchString(call) {
			for _, given := range option.FindAllStringSubmatch(call, -1) {
				named = append(named, given[2])
			}
		}
	}
	for _, file := range named {
		paths = append(paths, path.Join(path.Dir(name), file), path.Join(s.dir, file))
	}
	return s.own(paths)
}

// testScripts returns the scripts of a package.json that the command comes to, each on a line.
func testScripts(command string, manifest []byte) (text []byte) {
	var members struct{ Scripts document }
	_ = json.Unmarshal(withoutBOM(manifest), &members) // One that cannot be read starts nothing.
	for _, name := range scriptsReached(command, members.Scripts) {
		for _, hook := range []string{"pre", "", "post"} {
			script, _ := members.Scripts[hook+name].(string)
			text = append(text, script+"\n"...)
		}
	}
	return text
}
