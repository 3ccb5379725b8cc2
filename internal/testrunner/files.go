package testrunner

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/crewlatch/crewlatch/internal/globs"
	"github.com/crewlatch/crewlatch/internal/shellscript"
	"github.com/crewlatch/crewlatch/messages"
)

// Kind is what a file is to a runner.
type Kind int

// The kinds of file.
const (
	Source Kind = iota
	// Manifest has a part that is about tests, beside dependencies or code.
	Manifest
	// Support is a fixture, a snapshot or a helper.
	Support
	Config
	Tests
)

// Suite is a gate's runner in one project. Its paths are from the top of the repository.
type Suite struct {
	runner runner
	gate   messages.Gate
	// root is the project's root and dir the command's directory, each empty or with a final slash.
	root, dir string
	// called are the files that the command runs, such as its Makefile.
	called []string
	// hidden are the files that runs have shown to be part of the tests.
	hidden []string
}

// taskFiles are the files in which a program finds what to run.
var taskFiles = map[string][]string{
	"make": {"Makefile", "makefile", "GNUmakefile"}, "just": {"justfile", "Justfile", ".justfile"}, "task": {"Taskfile.yml", "Taskfile.yaml"},
}

// SuiteOf returns a gate's suite. root is the project's root in its repository: empty, or with a final slash.
// For a gate that names no runner, every file is Source.
func SuiteOf(gate messages.Gate, root string) Suite {
	s := Suite{runner: runners()[gate.Tests], gate: gate, root: root, dir: strings.TrimPrefix(path.Join(root, gate.Dir, ".")+"/", "./")}
	if gate.Tests == "" {
		return s
	}
	dirs := []string{s.dir} // A subshell may have ended, so each one that the command has entered may be the current one.
	for _, call := range shellscript.Calls(gate.Command) {
		files, entered := namedBy(call)
		for _, dir := range entered {
			dirs = append(dirs, path.Join(dirs[len(dirs)-1], dir), path.Join(s.dir, dir))
		}
		for _, name := range files {
			for i := 0; i < len(dirs) && s.runner.manifests[manifestName(name)] == nil; i++ {
				s.called = append(s.called, path.Join(dirs[i], name))
			}
		}
	}
	return s
}

// namedBy returns the scripts and settings that a call names, and the directories that it enters.
func namedBy(call []string) (files, dirs []string) {
	files = slices.Clone(taskFiles[call[0]])
	var options []string // They mean something else to other programs.
	if files != nil {
		options = words("-f --file --makefile --justfile --taskfile")
	} else if slices.ContainsFunc(call, func(word string) bool { return slices.Contains(Names(), path.Base(word)) }) {
		options = words("-c --config --config-file")
	}
	for i, word := range call {
		option := call[max(i-1, 0)]
		if name, value, joined := strings.Cut(word, "="); joined {
			option, word = name, value
		}
		interpreted := i == 1 && slices.Contains(words("python python3 node ruby perl"), call[0]) && path.Ext(word) != ""
		switch {
		case i > 0 && slices.Contains(words("cd -C --directory"), option):
			dirs = append(dirs, word)
		case strings.HasSuffix(word, ".sh") || i == 0 && strings.Contains(word, "/") || interpreted || slices.Contains(options, option):
			files = append(files, word)
		}
	}
	return files, dirs
}

// WithHidden returns the suite with further files that count as part of its tests.
func (s Suite) WithHidden(names []string) Suite {
	s.hidden = names
	return s
}

// IsCode reports whether a file is source in the runner's language. Where git ignores one, a generator has written it.
func (s Suite) IsCode(name string) bool {
	return s.runner.code != "" && path.Ext(name) == s.runner.code
}

// InLanguage reports whether a file of any kind is in the runner's language.
func (s Suite) InLanguage(name string) bool {
	return s.IsCode(name) || doublestar.MatchUnvalidated(s.runner.helpers.files, path.Base(name))
}

// IsSnapshot reports whether a file is one with which the runner itself compares a test's output.
func (s Suite) IsSnapshot(name string) bool {
	return slices.Contains(s.hidden, name) && !s.InLanguage(name) || matchAny(words("**/__snapshots__/** **/*.{snap,snapshot}"), name)
}

// HoldsCode reports whether a Manifest is a source file, and not one of settings.
func (s Suite) HoldsCode(name string) bool { return s.runner.manifests[manifestName(name)] == nil }

// MayHoldTests reports whether a file is one of tests, or source that can have some.
func (s Suite) MayHoldTests(name string) bool {
	kind := s.KindOf(name)
	return kind == Tests || kind == Manifest && s.HoldsCode(name)
}

// manifestName is a file's name, without the middle part of one like tsconfig.test.json.
func manifestName(name string) string {
	if variant, _ := path.Match("tsconfig.*.json", path.Base(name)); variant {
		return "tsconfig.json"
	}
	return path.Base(name)
}

// Dir returns the command's directory: empty, or with a final slash.
func (s Suite) Dir() string { return s.dir }

func matchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(glob string) bool { return doublestar.MatchUnvalidated(glob, name) })
}

// KindOf says what a file is.
func (s Suite) KindOf(name string) Kind {
	inRoot, rooted := strings.CutPrefix(name, s.root)
	inDir, below := strings.CutPrefix(name, s.dir)
	above := strings.HasPrefix(s.dir, strings.TrimPrefix(path.Dir(name)+"/", "./"))
	switch {
	case s.gate.Tests == "" || rooted && globs.Covers(s.gate.SourceFiles, inRoot):
		return Source
	case slices.Contains(s.called, name) || name == ".worktreeinclude":
		return Config
	case s.isSetApart(name):
		return Source
	case (below || above) && slices.ContainsFunc(s.runner.config, func(glob string) bool { return doublestar.MatchUnvalidated("**/"+glob, name) }):
		return Config
	case below && matchAny(s.runner.tests, inDir):
		return Tests
	case below && matchAny(s.runner.support, inDir) || rooted && globs.Covers(s.gate.TestFiles, inRoot) || slices.Contains(s.hidden, name):
		return Support
	case (below || above) && s.restorerOf(name) != nil:
		return Manifest
	default:
		return Source
	}
}

// isSetApart holds for what is Source whatever its name or contents: the gate's source_files, and other people's packages.
func (s Suite) isSetApart(name string) bool {
	inRoot, rooted := strings.CutPrefix(name, s.root)
	return rooted && globs.Covers(s.gate.SourceFiles, inRoot) || strings.Contains("/"+name, "/node_modules/") ||
		strings.HasPrefix(strings.TrimPrefix(name, s.dir), "vendor/")
}

func (s Suite) restorerOf(name string) restorer {
	if restore := s.runner.manifests[manifestName(name)]; restore != nil {
		return restore
	}
	return s.runner.manifests[path.Ext(name)]
}

// Restore returns a Manifest or a file with doc-tests as it is now, with the part that is about tests as it was.
// If that part is the same, it returns now. was is empty for a file that is new, and now for one that is gone.
// A package's manifest or a source file cannot come back in part.
func (s Suite) Restore(name string, was, now []byte) []byte {
	if len(now) == 0 && !slices.Contains([]string{"setup.cfg", "pyproject.toml"}, path.Base(name)) {
		return now
	}
	if s.IsCode(name) {
		now = restoreExamples(s.runner.examples, was, now)
	}
	if restore := s.restorerOf(name); restore != nil {
		return restore(s.gate.Command, was, now)
	}
	return now
}
