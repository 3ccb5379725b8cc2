package loop

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// setUps holds, by a work tree's top, what its set-up has left running.
type setUps struct{ sync.Map }

// placesOf says how places are made for the project at root. What their set-up leaves running goes to left.
// With live, they take what they need from that work tree, and otherwise from the main checkout alone.
func (g *Gates) placesOf(root string, live bool, land *settings.Land, gates []messages.Gate, left *shell.Leftovers) (spec place.Spec, err error) {
	if spec.Home, err = g.shell.Home(); err != nil {
		return spec, err
	}
	tree := project.WorkTreeOf(root)
	if tree.Dir == "" {
		tree = project.WorkTree{Dir: root, Main: root}
	}
	if spec.Live = live; live || !project.IsWorkTree(tree.Main) { // A bare repository has no checkout of its own.
		spec.Checkouts = []string{tree.Dir}
	}
	spec.Checkouts = slices.Compact(append(spec.Checkouts, tree.Main))
	spec.Prefix = strings.TrimPrefix(root+"/", tree.Dir+"/")
	if land != nil {
		spec.Setup, spec.SetupInputs = land.Setup, land.SetupInputs
	}
	for _, gate := range gates {
		spec.Gates = append(spec.Gates, place.Command{Script: gate.Command, Dir: path.Join(spec.Prefix, gate.Dir, ".")})
	}
	spec.Run = func(ctx context.Context, c place.Command) (failure, output string, err error) {
		var out explainer
		result, err := g.runCommand(ctx, shell.Command{Script: c.Script, Dir: c.Dir, Env: c.Env, Timeout: messages.SetupTimeout, Tee: &out, Leftovers: left, Lock: c.Lock})
		switch {
		case err != nil:
			return "", "", err
		case result.State == messages.ShellTimedOut:
			failure = fmt.Sprintf("did not end in %v", messages.SetupTimeout)
		case *result.ExitCode != 0:
			failure = fmt.Sprintf("exited with %d", *result.ExitCode)
		}
		return failure, g.mask(out.String()), nil
	}
	return spec, nil
}

// Ready makes a task's work tree ready, whose top is top. root is the project's root in it.
// It fails with a *place.Error. What its set-up starts runs until Retire, or the session's end.
func (g *Gates) Ready(ctx context.Context, top, root string, land *settings.Land) error {
	gates, _ := g.List() // A gate that is wrong says so when it runs.
	left, _ := g.setUps.LoadOrStore(top, &shell.Leftovers{})
	spec, err := g.placesOf(root, false, land, gates.Gates, left.(*shell.Leftovers))
	if err != nil {
		return err
	}
	return g.masked(place.Ready(ctx, spec, top))
}

// Retire ends what the set-up of a task's work tree has left running.
func (g *Gates) Retire(_ context.Context, top string) {
	if left, found := g.setUps.LoadAndDelete(top); found {
		left.(*shell.Leftovers).End()
	}
}

// PlaceEnv returns the variables for an agent that works in dir, which is in one of the project's work trees.
func (g *Gates) PlaceEnv(dir string) (map[string]string, error) {
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	spec, err := g.placesOf(dir, true, nil, nil, nil)
	if err != nil {
		return nil, err
	}
	return spec.EnvOf(spec.Checkouts[0])
}

// masked hides the secrets in what a place's error quotes.
func (g *Gates) masked(err error) error {
	if failure, is := errors.AsType[*place.Error](err); is {
		failure.Reason, failure.Output = g.mask(failure.Reason), g.mask(failure.Output)
	}
	return err
}

func (s *setUps) endAll() {
	for _, left := range s.Range {
		left.(*shell.Leftovers).End()
	}
}
