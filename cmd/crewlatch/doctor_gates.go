package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/baseline"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/internal/shellscript"
	"github.com/crewlatch/crewlatch/messages"
)

// checkGates runs no gate: a cloned project's settings could name any command.
func (d *diagnosis) checkGates(root string, declared *settings.Project) {
	for _, name := range slices.Sorted(maps.Keys(declared.Gates)) {
		gate, err := loop.GateIn(declared, name)
		if err == nil {
			err = gateCanRun(root, gate)
		}
		d.add("gate "+name, "`"+gate.Command+"` can be started", err, "Install what it needs, or correct the gate in "+settings.ProjectFile+".")
	}
}

func gateCanRun(root string, gate messages.Gate) error {
	missing := append(shellscript.MissingPrograms(gate.Command), shellscript.MissingPrograms("git")...)
	if len(missing) > 0 {
		return fmt.Errorf("%s is not installed, or not on the PATH", strings.Join(missing, ", "))
	}
	for _, call := range shellscript.Calls(gate.Command) {
		if len(call) > 2 && strings.HasPrefix(call[0], "python") && !strings.Contains(call[0], "/") && call[1] == "-m" && call[2] == "pytest" {
			probe := exec.Command(call[0], "-c", "import pytest")
			if probe.Dir = "/"; strings.HasPrefix(gate.Command, call[0]) && probe.Run() != nil {
				return fmt.Errorf("pytest is not installed for %s", call[0])
			}
		}
	}
	if _, err := os.Stat(filepath.Join(root, gate.Dir)); err != nil {
		return fmt.Errorf("its dir %s does not exist", gate.Dir)
	}
	for _, name := range gate.Env {
		if _, set := os.LookupEnv(name); !set {
			return fmt.Errorf("it needs the variable %s, which is not set", name)
		}
	}
	if gate.Holdout != "" {
		_, err := baseline.HoldoutDir(root, gate.Holdout)
		return err
	}
	return nil
}
