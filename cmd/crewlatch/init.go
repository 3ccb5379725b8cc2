package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch/cmd/crewlatch/hosts"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/starter"
	"github.com/crewlatch/crewlatch/transport/daemon"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// tracesFile, in the data directory, remembers what the hosts' settings held before init.
const tracesFile = "setup.json"

type setupReport struct {
	DryRun  bool           `json:"dry_run"`
	Changes []hosts.Change `json:"changes"`
	Advice  []string       `json:"advice"`
	// Gates are those that init has written.
	Gates []starter.Outcome `json:"gates,omitempty"`
}

// Succeeded is false if a file had to be left alone.
func (r setupReport) Succeeded() bool {
	return !slices.ContainsFunc(r.Changes, func(c hosts.Change) bool { return c.Action == hosts.Skipped })
}

func (r setupReport) show() error {
	err := printTable(r.Changes, "Nothing to change.", []string{"ACTION", "FILE", ""}, func(c hosts.Change) []string {
		return []string{string(c.Action), c.Path, c.Remark}
	})
	for _, line := range r.Advice {
		for line := range strings.Lines(line) {
			err = errors.Join(err, say("%s", strings.TrimSuffix(line, "\n")))
		}
	}
	if r.DryRun {
		return errors.Join(err, say("This was a dry run: no file was changed."))
	}
	return err
}

// setupCommand holds what init and uninstall share. run gets the hosts named by --host, if any.
func setupCommand(cmd *cobra.Command, setup *hosts.Setup, run func() (setupReport, error)) *cobra.Command {
	names := cmd.Flags().StringSlice("host", nil, "claude, codex, cursor, gemini, opencode, vscode or claude-desktop; may be repeated")
	cmd.Flags().BoolVar(&setup.User, "user", false, "the user's settings, not the project's")
	cmd.Flags().BoolVar(&setup.DryRun, "dry-run", false, "only say what would change")
	asJSON := jsonFlag(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(*cobra.Command, []string) (err error) {
		if setup.Hosts, err = hosts.Named(*names); err != nil {
			return usageError{err}
		}
		var result setupReport
		if err = prepareSetup(setup); err == nil {
			result, err = run()
		}
		result.DryRun = setup.DryRun
		return report(*asJSON, result, err, setupReport.show)
	}
	return cmd
}

func prepareSetup(setup *hosts.Setup) error {
	scope, scopeErr := currentScope()
	home, homeErr := daemon.FindHome("")
	binary, binaryErr := os.Executable()
	if err := errors.Join(scopeErr, homeErr, binaryErr); err != nil {
		return err
	}
	if userDir, _ := filepath.EvalSymlinks(scope.UserDir); userDir == scope.Project && !setup.User {
		return errors.New("this is your home directory, whose host settings apply to every project; pass --user for that, or run this in a project")
	}
	scope.User = setup.User
	setup.Scope, setup.Traces = scope, home.Path(tracesFile)
	setup.Launch.Binary, setup.Launch.OnPath = lastingPath(binary)
	if string(home) != filepath.Join(scope.UserDir, ".crewlatch") {
		setup.Launch.Home = string(home)
	}
	setup.Launch.WithoutShell = toolsetsWithoutShell()
	for _, set := range tools.Toolsets {
		for _, tool := range set.Tools {
			setup.Launch.Tools = append(setup.Launch.Tools, tool.Name)
		}
	}
	if setup.DryRun {
		return nil
	}
	return home.Prepare()
}

func toolsetsWithoutShell() (names []string) {
	for _, set := range tools.Toolsets {
		if set.Name != "shell" {
			names = append(names, set.Name)
		}
	}
	return names
}

func currentScope() (hosts.Scope, error) {
	found, err := project.Find(".")
	if err != nil {
		return hosts.Scope{}, err
	}
	userDir, err := os.UserHomeDir()
	return hosts.Scope{Project: found.Root, MainTree: found.Tree.Main, UserDir: userDir, ClaudeDir: os.Getenv("CLAUDE_CONFIG_DIR"), CodexDir: os.Getenv("CODEX_HOME")}, err
}

// lastingPath returns the path under which hosts find this binary after an upgrade too: the link through
// which it was started or which is on PATH, where a package manager keeps the file itself under its version.
func lastingPath(binary string) (path string, onPath bool) {
	for _, name := range []string{"crewlatch", os.Args[0]} {
		found, err := exec.LookPath(name)
		if err == nil {
			found, err = filepath.Abs(found)
		}
		if err == nil && sameFile(found, binary) && strings.HasPrefix(filepath.Base(found), "crewlatch") {
			return found, name == "crewlatch"
		}
	}
	return binary, false
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// gateVariables returns the names that the project's gates list in env.
func gateVariables() (names []string, err error) {
	found, err := project.Find(".")
	if err != nil {
		return nil, err
	}
	declared, err := found.Settings()
	if err != nil {
		return nil, err
	}
	for _, gate := range declared.Gates {
		names = append(names, gate.Env...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// commitAdvice names the files that set-up has seen to and that are not committed as they are now.
func commitAdvice(ctx context.Context, root string, changes []hosts.Change) (advice []string) {
	var paths []string
	for _, c := range changes {
		if path, inside := strings.CutPrefix(c.Path, root+"/"); inside && c.Action != hosts.Skipped && !strings.HasPrefix(path, ".git/") {
			paths = append(paths, path)
		}
	}
	if len(paths) == 0 {
		return nil
	}
	// Outside a repository git lists nothing, and there are no worktrees.
	repo := git.Repo{Dir: root}
	uncommitted, _ := repo.Fields(ctx, append([]string{"ls-files", "-z", "--modified", "--others", "--exclude-standard", "--"}, paths...)...)
	ignored, _ := repo.Fields(ctx, append([]string{"ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--"}, paths...)...)
	if len(uncommitted) > 0 {
		advice = append(advice, "Commit these, or a new worktree will lack them (push them too, since Claude Code starts its worktrees from origin): "+strings.Join(uncommitted, " "))
	}
	if len(ignored) > 0 {
		advice = append(advice, "git ignores these, so a new worktree will lack them unless you commit them with `git add -f`: "+strings.Join(ignored, " "))
	}
	return advice
}

func initCommand() *cobra.Command {
	var setup hosts.Setup
	cmd := &cobra.Command{Use: "init", Short: "Add crewlatch to the installed hosts, and write and try gates for the project's tests"}
	cmd.Flags().BoolVar(&setup.NoHooks, "no-hooks", false, "add the server only")
	cmd.Flags().BoolVar(&setup.Launch.Shell, "shell", false, "offer the shell toolset, which runs outside the host's sandbox")
	cmd.Flags().BoolVar(&setup.Launch.Approve, "approve-tools", false, "let hosts call every tool but shell_run without asking, as a run without a terminal needs")
	land := cmd.Flags().Bool("land", false, "switch on the merge queue, which tasks and crews need")
	noCheck := cmd.Flags().Bool("no-check", false, "write the gates without trying them")
	gitHook := cmd.Flags().Bool("git-hook", false, "refuse commits of files that another agent holds")
	return setupCommand(cmd, &setup, func() (result setupReport, err error) {
		if len(setup.Hosts) == 0 {
			setup.Hosts = setup.Installed()
		}
		if *gitHook {
			if setup.Guard, err = hosts.FindGuard(cmd.Context(), setup.Project); err != nil {
				return result, err
			}
		}
		if result.Advice = setup.Advice(); len(setup.Hosts) == 0 {
			result.Advice = append(result.Advice, "No host was found. Name one with --host.")
		}
		if setup.Launch.Variables, err = gateVariables(); err != nil {
			result.Advice = append(result.Advice, fmt.Sprintf("The variables that the gates list are not forwarded: %v. Correct that, and run this again.", err))
		}
		// The gates are tried with the hosts' files in place, which a formatter's check would see too.
		if result.Changes, err = setup.Install(); err != nil || setup.User {
			return result, err
		}
		settings := hosts.Setup{Scope: setup.Scope, Starter: true, Traces: setup.Traces, DryRun: setup.DryRun}
		gates, advice, err := planSettings(cmd.Context(), &settings, *land, !*noCheck && !setup.DryRun)
		if err != nil {
			return result, err
		}
		changes, err := settings.Install()
		result.Gates, result.Changes = gates, append(result.Changes, changes...)
		result.Advice = slices.Concat(result.Advice, advice, commitAdvice(cmd.Context(), setup.Project, result.Changes))
		return result, err
	})
}

func uninstallCommand() *cobra.Command {
	var setup hosts.Setup
	cmd := &cobra.Command{Use: "uninstall", Short: "Take out what init added; the data directory stays"}
	return setupCommand(cmd, &setup, func() (result setupReport, err error) {
		if len(setup.Hosts) == 0 {
			setup.Hosts = setup.AllIn()
			if setup.Starter = !setup.User; setup.Starter {
				setup.Guard, _ = hosts.FindGuard(cmd.Context(), setup.Project) // Outside a repository there is none to take out.
			}
		}
		result.Advice = []string{}
		result.Changes, err = setup.Uninstall()
		return result, err
	})
}
