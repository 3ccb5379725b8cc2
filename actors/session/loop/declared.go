package loop

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/internal/worktree"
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
	project, err := g.settings()
	if err != nil {
		return messages.Gate{}, messages.Errorf(messages.InvalidInput, "%v", err)
	}
	file := filepath.Join(g.root, settings.ProjectFile)
	written, found := project.Gates[name]
	switch {
	case !found && len(project.Gates) == 0:
		return messages.Gate{}, messages.Errorf(messages.NotFound, `there is no gate %q: %s declares none. A person adds one as [gates.NAME] with command = "…" and protect = ["…"]`, name, file)
	case !found:
		return messages.Gate{}, messages.Errorf(messages.NotFound, "there is no gate %q; %s declares %s", name, file, strings.Join(g.Names(), ", "))
	}
	gate, err := gateOf(name, written)
	if err != nil {
		return gate, messages.Errorf(messages.InvalidInput, "%s: [gates.%s]: %s", file, name, messages.AsError(err).Message)
	}
	return gate, nil
}

func gateOf(name string, written settings.Gate) (messages.Gate, error) {
	gate := messages.Gate{
		Name: name, Command: written.Command, Protect: written.Protect, Slot: written.Slot,
		AllowNew: written.AllowNew, RequireApproval: written.RequireApproval,
	}
	if !messages.IsPlainName(name, messages.MaxGateName) {
		return gate, fmt.Errorf("a gate's name is up to %d letters, digits and _ . : -", messages.MaxGateName)
	}
	if written.Timeout != "" {
		timeout, err := time.ParseDuration(written.Timeout)
		if err != nil || timeout <= 0 {
			return gate, fmt.Errorf(`timeout is %q; write a duration like "90s" or "10m"`, written.Timeout)
		}
		gate.TimeoutS = timeout.Seconds()
	}
	return gate, checkGate(gate)
}

func checkGate(gate messages.Gate) error {
	if err := worktree.CheckPatterns(gate.Protect); err != nil {
		return messages.Errorf(messages.InvalidInput, "%v", err)
	}
	return cmp.Or(
		messages.CheckCommand("command", gate.Command), messages.CheckText("command", gate.Command, messages.MaxGateCommand),
		messages.CheckSlot(gate.Slot),
	)
}
