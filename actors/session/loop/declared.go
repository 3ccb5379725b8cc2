package loop

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/internal/shellscript"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

// Names returns the names of the declared gates, in order. It has none if the settings cannot be read.
func (g *Gates) Names() []string {
	project, err := g.settings()
	if err != nil {
		return nil
	}
	return slices.Sorted(maps.Keys(project.Gates))
}

// List returns the declared gates, or what is wrong with one.
func (g *Gates) List() (messages.GateList, error) {
	list := messages.GateList{Gates: []messages.Gate{}}
	if _, err := g.settings(); err != nil {
		return list, messages.Errorf(messages.InvalidInput, "%v", err)
	}
	for _, name := range g.Names() {
		gate, err := g.Declared(name)
		if err != nil {
			return list, err
		}
		list.Gates = append(list.Gates, gate)
	}
	return list, nil
}

// Declared returns a gate as the settings have it now.
func (g *Gates) Declared(name string) (messages.Gate, error) {
	declared, err := g.settings()
	if err != nil {
		return messages.Gate{}, messages.Errorf(messages.InvalidInput, "%v", err)
	}
	file := filepath.Join(g.root, settings.ProjectFile)
	if _, err := os.Stat(file); err != nil && project.IsLinkedWorkTree(project.WorkTreeOf(g.root).Dir) {
		return messages.Gate{}, messages.Errorf(messages.NotFound, "there is no gate %q, since %s is not there. A worktree gets only committed files, so ask the user to commit %s", name, file, settings.ProjectFile)
	}
	return gateIn(declared, file, name)
}

// GateIn returns a gate of settings that were read from elsewhere than a work tree, such as a commit.
func GateIn(project *settings.Project, name string) (messages.Gate, error) {
	return gateIn(project, settings.ProjectFile, name)
}

func gateIn(project *settings.Project, file, name string) (messages.Gate, error) {
	written, found := project.Gates[name]
	switch {
	case !found && len(project.Gates) == 0:
		return messages.Gate{}, messages.Errorf(messages.NotFound, `there is no gate %q: %s declares none. A person adds one as [gates.NAME] with command = "…" and tests = "RUNNER"`, name, file)
	case !found:
		return messages.Gate{}, messages.Errorf(messages.NotFound, "there is no gate %q; %s declares %s", name, file, strings.Join(slices.Sorted(maps.Keys(project.Gates)), ", "))
	}
	gate, err := gateOf(name, written)
	if err != nil {
		fault := messages.AsError(err).Message
		key, _, _ := strings.Cut(fault, " ") // A fault of one key begins with that.
		return gate, messages.Errorf(messages.InvalidInput, "%s: [gates.%s]: %s", project.Position(file, "gates", name, key), name, fault)
	}
	return gate, nil
}

// unixLines mends a command of several lines that was saved with CRLF.
func unixLines(command string) string { return strings.ReplaceAll(command, "\r\n", "\n") }

func gateOf(name string, written settings.Gate) (messages.Gate, error) {
	gate := messages.Gate{
		Name: name, Command: unixLines(written.Command), Protect: written.Protect, Slot: written.Slot,
		AllowNew: written.AllowNew, RequireApproval: written.RequireApproval,
		Dir: written.Dir, Env: written.Env, OnStop: written.OnStop, Strict: *cmp.Or(written.Strict, new(true)),
		OnStopIgnore: written.OnStopIgnore, Tests: written.Tests, Report: written.Report, TestFiles: written.TestFiles, SourceFiles: written.SourceFiles,
		AllowKnownFailures: written.KnownFailures == "allow", Holdout: written.Holdout, KeepProcesses: written.KeepProcesses,
	}
	if !messages.IsPlainName(name, messages.MaxGateName) {
		return gate, fmt.Errorf("a gate's name is up to %d letters, digits and _ . : -", messages.MaxGateName)
	}
	if !slices.Contains([]string{"", "allow", "fail"}, written.KnownFailures) {
		return gate, fmt.Errorf(`known_failures is %q; write "allow" or "fail"`, written.KnownFailures)
	}
	if written.Timeout != "" {
		timeout, err := time.ParseDuration(written.Timeout)
		if err != nil || timeout <= 0 {
			return gate, fmt.Errorf(`timeout is %q; write a duration like "90s" or "10m"`, written.Timeout)
		}
		gate.TimeoutS = timeout.Seconds()
	}
	return gate, cmp.Or(checkGate(gate), checkTests(gate))
}

func checkGate(gate messages.Gate) error {
	err := cmp.Or(
		checkGlobs("protect", gate.Protect), checkGlobs("test_files", gate.TestFiles), checkGlobs("source_files", gate.SourceFiles),
		messages.CheckCommand("command", gate.Command), messages.CheckText("command", gate.Command, messages.MaxGateCommand),
		messages.CheckSlot(gate.Slot), checkGlobs("on_stop_ignore", gate.OnStopIgnore),
	)
	if err == nil && gate.Strict {
		_, err = shellscript.Strict(gate.Command)
	}
	if gate.Dir != "" && (!filepath.IsLocal(gate.Dir) || strings.Contains(gate.Dir, `\`)) {
		err = fmt.Errorf("dir is %q; write it from the project's root, inside it, and with /", gate.Dir)
	}
	for _, name := range gate.Env {
		if name == "" || strings.ContainsAny(name, "= \x00") {
			err = errors.New("env lists the names of variables, without their values")
		}
	}
	return err
}

func checkGlobs(key string, globs []string) error {
	for _, glob := range globs {
		advice := ""
		switch clean := path.Clean(glob); {
		case strings.TrimSpace(glob) == "" || !doublestar.ValidatePattern(glob):
			advice = ", which is not a valid glob"
		case path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../"):
			advice = "; write it from the project's root, and inside it"
		case strings.HasPrefix(glob, "!"):
			advice = "; a glob cannot be negated"
		case strings.Contains(glob, `\`) && !strings.Contains(glob, "/"):
			advice = "; separate directories with /"
		default:
			continue
		}
		return messages.Errorf(messages.InvalidInput, "%s has %q%s", key, glob, advice)
	}
	return nil
}

func checkTests(gate messages.Gate) error {
	switch {
	case gate.Tests == "" && (gate.Report != "" || gate.Holdout != "" || gate.AllowKnownFailures || len(gate.TestFiles)+len(gate.SourceFiles) > 0):
		return errors.New("report, holdout, known_failures, test_files and source_files need tests, which names the test runner")
	case gate.Tests != "" && !slices.Contains(testrunner.Names(), gate.Tests):
		return fmt.Errorf("tests is %q; the runners are %s", gate.Tests, strings.Join(testrunner.Names(), ", "))
	case gate.Tests == testrunner.JUnit && gate.Report == "":
		return errors.New(`tests = "junit" needs report, a glob of the XML files that the command writes`)
	case gate.Tests == testrunner.Other && gate.Report == "" && (gate.Holdout != "" || gate.AllowKnownFailures):
		return errors.New(`holdout and known_failures need a report of each test, which tests = "other" does not give`)
	case !doublestar.ValidatePattern(gate.Report):
		return fmt.Errorf("report is %q, which is not a valid glob", gate.Report)
	default:
		return nil
	}
}
