package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/cmd/crewlatch/hosts"
	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/starter"
)

// planSettings works out what init writes into the project's settings, and says how each gate has fared.
func planSettings(ctx context.Context, setup *hosts.Setup, land, try bool) (outcomes []starter.Outcome, advice []string, err error) {
	found, err := project.Find(setup.Project)
	if err != nil {
		return nil, nil, err
	}
	defer func() {
		if land && err == nil {
			advice = append(advice, pullRequestAdvice(ctx, found)...)
		}
	}()
	written, missing := os.ReadFile(found.SettingsPath())
	declared, err := found.Settings()
	switch {
	case err != nil:
		return nil, nil, nil //nolint:nilerr // the advice on its variables says what is wrong
	case missing == nil && (len(declared.Gates) > 0 || !bytes.Contains(written, []byte(starter.SwitchedOff))):
		if !declared.NeedBaselines() {
			if guesses, _ := starter.Guesses(setup.Project); len(guesses) > 0 {
				advice = append(advice, "No gate knows its tests. In crewlatch.toml, put tests = \"RUNNER\" and on_stop = true in place of a gate's protect list, so that agents can add tests and cannot switch any off.")
			}
		}
		if land && declared.Land == nil && len(declared.Gates) > 0 {
			setup.AddLand = starter.Land(slices.Sorted(maps.Keys(declared.Gates)))
		}
		return nil, advice, nil
	}
	guesses, advice := starter.Guesses(setup.Project)
	if len(guesses) == 0 {
		advice = append(advice, "No tests were found, so crewlatch.toml has no gate and no agent's work is checked. Fill in the example in that file.")
	}
	if len(guesses) > starter.MaxGates {
		advice = append(advice, fmt.Sprintf("The project has more parts than the %d that get gates. Those from %s on are not checked until you add theirs.", starter.MaxGates, guesses[starter.MaxGates].Dir))
		guesses = guesses[:starter.MaxGates]
	}
	trier := &starter.Trier{Top: cmp.Or(found.Tree.Dir, found.Root), Progress: func(text string) { fmt.Fprint(os.Stderr, text) }}
	if outcomes, err = settleGuesses(ctx, trier, guesses, try); err != nil {
		return nil, nil, err
	}
	for _, o := range outcomes {
		advice = append(advice, fmt.Sprintf("The gate %s runs `%s`%s. %s", o.Gate.Name, o.Gate.Command, map[bool]string{false: ", and is switched off"}[o.On], o.Remark))
	}
	if setup.Settings = starter.Settings(outcomes, land); land && !bytes.Contains(setup.Settings, []byte("\n[land]")) {
		advice = append(advice, "No test gate works in a clean copy, so there is no [land] yet. Mend that, and run `crewlatch init --land` again.")
	}
	if len(trier.Include) > 0 {
		setup.Include = hosts.Lines{Path: trier.Top + "/" + place.IncludeFile, Text: strings.Join(trier.Include, "\n") + "\n"}
	}
	return outcomes, advice, nil
}

func settleGuesses(ctx context.Context, trier *starter.Trier, guesses []starter.Guess, try bool) (outcomes []starter.Outcome, err error) {
	if !try || len(guesses) == 0 {
		for _, guess := range guesses {
			outcomes = append(outcomes, guess.Untried())
		}
		return outcomes, nil
	}
	err = withSession(crewlatch.SessionOptions{Beside: true}, nil, func(s *crewlatch.Session) error {
		trier.Try = s.TryGate
		for _, guess := range guesses {
			outcome, err := trier.Settle(ctx, guess)
			if err != nil {
				return err
			}
			outcomes = append(outcomes, outcome)
		}
		return nil
	})
	return outcomes, err
}
