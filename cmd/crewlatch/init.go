package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch/cmd/crewlatch/hosts"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/transport/daemon"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// tracesFile, in the data directory, remembers what the hosts' settings held before init.
const tracesFile = "setup.json"

type setupReport struct {
	DryRun  bool           `json:"dry_run"`
	Changes []hosts.Change `json:"changes"`
	Advice  []string       `json:"advice"`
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
		err = errors.Join(err, say("%s", line))
	}
	if r.DryRun {
		return errors.Join(err, say("This was a dry run: no file was changed."))
	}
	return err
}

// setupCommand holds what init and uninstall share. run gets the hosts named by --host, if any.
func setupCommand(cmd *cobra.Command, setup *hosts.Setup, run func() (setupReport, error)) *cobra.Command {
	names := cmd.Flags().StringSlice("host", nil, "claude, codex, cursor, gemini, vscode or claude-desktop; may be repeated")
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
	setup.Scope, setup.Traces, setup.Launch.Binary = scope, home.Path(tracesFile), binary
	if found, err := exec.LookPath("crewlatch"); err == nil {
		found, _ = filepath.EvalSymlinks(found)
		setup.Launch.OnPath = found == binary
	}
	if string(home) != filepath.Join(scope.UserDir, ".crewlatch") {
		setup.Launch.Home = string(home)
	}
	for _, set := range tools.Toolsets {
		if set.Name != "shell" {
			setup.Launch.WithoutShell = append(setup.Launch.WithoutShell, set.Name)
		}
	}
	if setup.DryRun {
		return nil
	}
	return home.Prepare()
}

func currentScope() (hosts.Scope, error) {
	found, err := project.Find(".")
	if err != nil {
		return hosts.Scope{}, err
	}
	userDir, err := os.UserHomeDir()
	return hosts.Scope{Project: found.Root, UserDir: userDir, ClaudeDir: os.Getenv("CLAUDE_CONFIG_DIR"), CodexDir: os.Getenv("CODEX_HOME")}, err
}

// preCommitPath asks git, which knows about worktrees and core.hooksPath.
func preCommitPath() (string, error) {
	out, err := exec.Command("git", "rev-parse", "--path-format=absolute", "--git-path", "hooks/pre-commit", "--git-common-dir", "--show-toplevel").Output()
	paths := strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
	if err != nil || len(paths) != 3 {
		return "", errors.New("--git-hook needs git 2.31 or later, and a git repository")
	}
	hook := paths[0]
	if !strings.HasPrefix(hook, paths[1]+"/") && !strings.HasPrefix(hook, paths[2]+"/") {
		return "", fmt.Errorf("%s is outside this repository, and others may share it; have it run `crewlatch hook --pre-commit` yourself", hook)
	}
	return hook, nil
}

func initCommand() *cobra.Command {
	var setup hosts.Setup
	cmd := &cobra.Command{Use: "init", Short: "Add crewlatch to the installed hosts, and write a starter crewlatch.toml"}
	cmd.Flags().BoolVar(&setup.NoHooks, "no-hooks", false, "add the server only")
	cmd.Flags().BoolVar(&setup.Launch.Shell, "shell", false, "offer the shell toolset, which runs outside the host's sandbox")
	gitHook := cmd.Flags().Bool("git-hook", false, "refuse commits of files that another agent holds")
	return setupCommand(cmd, &setup, func() (result setupReport, err error) {
		if len(setup.Hosts) == 0 {
			setup.Hosts = setup.Installed()
		}
		if *gitHook {
			if setup.GitHook, err = preCommitPath(); err != nil {
				return result, err
			}
			if info, err := os.Stat(setup.GitHook); err == nil && info.Mode()&0o100 == 0 {
				return result, fmt.Errorf("%s is not executable, so git does not run it; make it so, or remove it", setup.GitHook)
			}
		}
		setup.Starter = !setup.User
		if result.Advice = setup.Advice(); len(setup.Hosts) == 0 {
			result.Advice = []string{"No host was found. Name one with --host."}
		}
		result.Changes, err = setup.Install()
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
				setup.GitHook, _ = preCommitPath() // Outside a repository there is none to take out.
			}
		}
		result.Advice = []string{}
		result.Changes, err = setup.Uninstall()
		return result, err
	})
}
