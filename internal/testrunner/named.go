package testrunner

import (
	"encoding/json"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// This file finds the settings and checks that a gate's command comes to through a Makefile, a script or other settings.

const (
	settingsOption = `[[:space:]"'](-c|-r|--config|--config-file|--require|--file|--import|--env-file|--setupFiles[A-Za-z]*)[ =]`
	makeInclude    = `^[-s]?include `
	// checkScript matches the call of a script whose name says that it checks, and does not build.
	checkScript = `((node|tsx|sh|python3?) +|\./)(([[:alnum:]_./-]*[_./-])?(tests?|smoke|e2e|check|verify)([_.-][[:alnum:]_.-]*)?\.(sh|py|[cm]?[jt]s))([^[:alnum:]]|$)`
	// setupKey matches a key whose files a runner of JavaScript loads around the tests. Other keys name source.
	setupKey = `(^|[^[:alnum:]])(setupFiles[A-Za-z]*|global(Setup|Teardown)|testEnvironment|snapshotSerializers|preset|extends|require|file)["']? *:`
	// sharedSettings matches the relative path of a file that is named for a runner, or as shared settings.
	sharedSettings = `["'](\.\.?/([[:alnum:]_./-]*/)?[[:alnum:]_.-]*(jest|vitest|mocha|(vite|base|shared|common)[.-]config)[[:alnum:]_.-]*)["']`
)

// MayNameSettings is an extended regular expression for a line in which SettingsNamedBy can find some.
const MayNameSettings = settingsOption + "|" + makeInclude + "|" + checkScript + "|" + setupKey + "|" + sharedSettings

// Starters returns the files, and the directories of those, that may name one of the changed files as settings.
func (s Suite) Starters(changed []string) []string {
	names := slices.Clone(s.called)
	for i := 0; i < len(changed) && s.readsPackages(); i++ {
		for dir := changed[i]; dir != "."; {
			dir = path.Dir(dir)
			names = append(names, dir, path.Clean(s.dir))
		}
	}
	return s.own(names)
}

func (s Suite) readsPackages() bool { return s.runner.manifests["package.json"] != nil }

// own leaves out the paths that lead out of the repository or into other people's packages.
func (s Suite) own(paths []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(paths))), func(name string) bool { return !fs.ValidPath(name) || s.isSetApart(name) })
}

// SettingsNamedBy returns the paths that a file may mean with those that it includes, runs as a check, or gives to a runner as settings.
func (s Suite) SettingsNamedBy(name string, text []byte) (paths []string) {
	commands, settings := string(text), string(text)
	if path.Base(name) == "package.json" {
		commands, settings = testParts(s.gate.Command, text)
	}
	named := namedInCommands(commands)
	if s.readsPackages() {
		named = append(named, namedInSettings(settings)...)
	}
	for _, file := range named {
		paths = append(paths, path.Join(path.Dir(name), file), path.Join(s.dir, file))
	}
	return s.own(paths)
}

func namedInCommands(text string) (named []string) {
	for _, call := range regexp.MustCompile(checkScript).FindAllStringSubmatch(text, -1) {
		named = append(named, call[3])
	}
	for _, include := range regexp.MustCompile(`(?m)`+makeInclude+`(.*)`).FindAllStringSubmatch(text, -1) {
		named = append(named, strings.Fields(include[1])...)
	}
	runs, option := regexp.MustCompile(`\b(pytest|jest|vitest|_?mocha|nextest)\b|--test\b`), regexp.MustCompile(settingsOption+`["']?([\w./-]+)`)
	joined := strings.NewReplacer("\\\n", " ", "\\\r\n", " ").Replace(text)
	for call := range strings.FieldsFuncSeq(joined, func(r rune) bool { return strings.ContainsRune("\n;&|", r) }) {
		if runs.MatchString(call) {
			for _, given := range option.FindAllStringSubmatch(call, -1) {
				named = append(named, given[2])
			}
		}
	}
	return named
}

// namedInSettings gives each name with every extension that it may stand for.
func namedInSettings(text string) (named []string) {
	var modules []string
	for _, value := range regexp.MustCompile(`(?m)`+setupKey+`\s*(\[[^\]]*|(?:- .*\s*)+|[\w.]+\(.*|[^,\n]*)`).FindAllStringSubmatch(text, -1) {
		modules = append(modules, regexp.MustCompile(`[\w.-]*[./][\w./-]+`).FindAllString(value[4], -1)...)
	}
	for _, shared := range regexp.MustCompile(sharedSettings).FindAllStringSubmatch(text, -1) {
		modules = append(modules, shared[1])
	}
	for _, module := range modules {
		named = append(named, module)
		for _, extension := range words(".js .ts .tsx .mjs .cjs .mts") {
			named = append(named, strings.TrimSuffix(module, ".js")+extension)
		}
	}
	return named
}

// testParts returns the scripts of a package.json that the command comes to, each on a line, and its settings for runners.
func testParts(command string, manifest []byte) (commands, settings string) {
	var members struct {
		Scripts     document
		Jest, Mocha json.RawMessage
	}
	_ = json.Unmarshal(withoutBOM(manifest), &members) // One that cannot be read starts nothing.
	for _, name := range scriptsReached(command, members.Scripts) {
		for _, hook := range []string{"pre", "", "post"} {
			script, _ := members.Scripts[hook+name].(string)
			commands += script + "\n"
		}
	}
	return commands, string(members.Jest) + "\n" + string(members.Mocha)
}
