package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/cmd/crewlatch/hosts"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/daemon"
)

const handshakeWait = 15 * time.Second

type finding struct {
	Check  string `json:"check"`
	Passed bool   `json:"passed"`
	// Warning marks a check that has passed although a part of crewlatch will not work as things are.
	Warning bool   `json:"warning,omitempty"`
	Detail  string `json:"detail"`
	Remedy  string `json:"remedy,omitempty"`
}

type diagnosis struct {
	Healthy bool      `json:"healthy"`
	Checks  []finding `json:"checks"`
}

// Succeeded sets the exit code.
func (d diagnosis) Succeeded() bool { return d.Healthy }

// add notes a check, which has passed with the detail if err is nil.
func (d *diagnosis) add(check, detail string, err error, remedy string) bool {
	if err != nil {
		d.Healthy, detail = false, messages.AsError(err).Message
	} else {
		remedy = ""
	}
	d.Checks = append(d.Checks, finding{Check: check, Passed: err == nil, Detail: detail, Remedy: remedy})
	return err == nil
}

func (d diagnosis) show() (err error) {
	for _, f := range d.Checks {
		verdict := map[bool]string{true: "ok", false: "FAILED"}[f.Passed]
		if f.Warning {
			verdict = "warning"
		}
		_, printErr := fmt.Printf("%-7s %s: %s\n", verdict, f.Check, oneLine(f.Detail))
		if err = errors.Join(err, printErr); f.Remedy != "" {
			fmt.Printf("        %s\n", oneLine(f.Remedy))
		}
	}
	return err
}

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Check the hub, store, disk, settings and hosts, and say how to mend what fails", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		d := diagnosis{Healthy: true}
		err := errors.Join(d.checkHub(cmd.Context()), d.checkSettings(), d.checkHosts(cmd.Context()))
		d.checkDiskUse()
		d.checkForge(cmd.Context())
		return report(*asJSON, d, err, diagnosis.show)
	}
	return cmd
}

func (d *diagnosis) checkHub(ctx context.Context) error {
	sys, err := connect(nil)
	if err != nil {
		d.add("hub", "", err, "Mend the data directory as that says.")
		return nil
	}
	defer sys.Close()
	if m := sys.Member(); m != nil {
		d.checkTeam(ctx, sys, *m)
		return nil
	}
	d.checkWitness(sys.Home())
	if d.checkMember(ctx, sys) {
		return nil
	}
	s, err := sys.NewSession(crewlatch.SessionOptions{Agent: defaultAgent, AgentType: defaultAgent, Beside: true})
	if err != nil {
		return err
	}
	var state crewlatch.Status
	if err = s.Join(ctx); err == nil || messages.CodeOf(err) == messages.StorageFull {
		state, err = sys.Status(ctx)
	}
	if !d.add("hub", fmt.Sprintf("pid %d, version %s, in %s", state.Hub.PID, state.Hub.Version, sys.Home()), err,
		"Run `crewlatch hub` in a terminal to see it start. Its log is hub.log in "+sys.Home()+".") {
		return nil
	}
	d.add("store", "its checksums hold", sys.CheckStore(ctx),
		"Run `crewlatch hub stop`, move the directory store out of "+sys.Home()+", and run `crewlatch restore FILE` with a backup.")
	if err = nil; state.Hub.StorageFull {
		err = errors.New("too full to write")
	}
	d.add("disk", "there is room to write", err, "Free 100 MB on the disk that holds "+sys.Home()+".")
	return nil
}

func (d *diagnosis) checkSettings() error {
	found, err := project.Find(".")
	if err != nil {
		return err
	}
	detail := found.SettingsPath() + " is valid"
	if _, err := os.Stat(found.SettingsPath()); err != nil {
		detail = "the project has no crewlatch.toml, and needs none but for gates"
	}
	if declared, err := found.Settings(); d.add("settings", detail, err, "Correct that line. Until then the project's tools are denied.") {
		d.checkGates(found.Root, declared)
	}
	return nil
}

func (d *diagnosis) checkHosts(ctx context.Context) error {
	scope, scopeErr := currentScope()
	self, selfErr := os.Executable()
	if err := errors.Join(scopeErr, selfErr); err != nil {
		return err
	}
	detail, err := handshakeWith(ctx, exec.Command(self, "serve"))
	d.add("handshake", detail, err, "Run `crewlatch serve` in a terminal and read what it prints.")

	entries := scope.Entries()
	variables, _ := gateVariables() // checkSettings reports settings that cannot be read.
	plugins := scope.PluginHosts()
	for _, host := range plugins {
		program, err := exec.LookPath("crewlatch")
		d.add(host, "the plugin runs "+program, err, "Put crewlatch on your PATH, where the plugin looks for it.")
	}
	if len(entries)+len(plugins) == 0 {
		d.add("hosts", "", errors.New("no host has crewlatch in this project's or the user's settings"), "Run `crewlatch init`.")
	}
	for _, entry := range entries {
		if entry.Err != nil {
			d.add(entry.Host, "", fmt.Errorf("%s: %w", entry.Path, entry.Err), "Correct the file, then run `crewlatch init`.")
			continue
		}
		detail, err := checkEntry(ctx, entry.Server, self)
		if d.add(entry.Host, entry.Path+": "+detail, err, "Run `crewlatch init --host "+entry.Host+"` again, or correct "+entry.Path+".") {
			for _, w := range scope.Warnings(entry, variables) {
				d.Checks = append(d.Checks, finding{Check: entry.Host, Passed: true, Warning: true, Detail: w.Problem, Remedy: w.Remedy})
			}
		}
	}
	d.checkGuard(ctx, scope.Project)
	return nil
}

// checkGuard says nothing where no guard has been set up.
func (d *diagnosis) checkGuard(ctx context.Context, root string) {
	home, homeErr := daemon.FindHome("")
	if guard, err := hosts.FindGuard(ctx, root); err == nil && homeErr == nil {
		if setUp, err := guard.Check(home.Path(tracesFile)); setUp {
			d.add("git hook", guard.Path+" refuses commits of files that another agent holds", err, "Run `crewlatch init --git-hook`.")
		}
	}
}

// checkEntry starts a host's entry only if it is this binary serving: a cloned project's settings could name any command.
func checkEntry(ctx context.Context, server hosts.Server, self string) (string, error) {
	program, err := exec.LookPath(server.Command)
	if err != nil {
		return "", fmt.Errorf("its command %s cannot be found", server.Command)
	}
	if !sameFile(program, self) {
		return "it runs " + program + ", which is not this binary and was not tried", nil
	}
	if line := strings.Join(server.Args, " ") + " "; !strings.HasPrefix(line, "serve ") && !strings.HasPrefix(line, "representative serve ") {
		return "", fmt.Errorf("its arguments %q do not start a server", server.Args)
	}
	ours, _ := daemon.FindHome("")
	if theirs, _ := daemon.FindHome(server.Env["CREWLATCH_HOME"]); theirs != ours {
		return "", fmt.Errorf("it uses the data directory %s and this shell %s, so their agents do not meet", theirs, ours)
	}
	return handshakeWith(ctx, exec.Command(self, server.Args...))
}

func handshakeWith(ctx context.Context, server *exec.Cmd) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeWait)
	defer cancel()
	var said bytes.Buffer
	server.Stderr, server.Env = &said, append(os.Environ(), "CREWLATCH_AGENT=doctor")
	client, err := mcp.NewClient(&mcp.Implementation{Name: "doctor", Version: crewlatch.Version()}, nil).Connect(ctx, &mcp.CommandTransport{Command: server}, nil)
	if err != nil {
		return "", fmt.Errorf("the server did not answer: %s", cmp.Or(strings.TrimSpace(said.String()), err.Error()))
	}
	defer client.Close()
	list, err := client.ListTools(ctx, nil)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("the server starts and lists %d tools", len(list.Tools)), nil
}
