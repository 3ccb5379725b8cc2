package starter

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/place"
	"github.com/crewlatch/crewlatch/internal/testrunner"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// The ignored files that are tried in a place are at most maxIncluded, of up to maxIncludedBytes each.
	maxIncluded      = 50
	maxIncludedBytes = 1 << 20
	// maxNarrowings bounds the runs that look for those of them that the tests need.
	maxNarrowings = 6
)

// Trier tries guesses in a project.
type Trier struct {
	// Top is the top of the project's work tree.
	Top string
	// Try runs a gate once. Progress hears of each run before it starts, and with its end.
	Try      func(context.Context, messages.GateTrial) (messages.TriedGate, error)
	Progress func(string)
	// Include has the ignored files that the gates have turned out to need.
	Include []string
}

// Outcome is what has become of a guess.
type Outcome struct {
	Gate messages.Gate `json:"gate"`
	// On says that the gate is switched on, and Lands that it works in a clean place too.
	On    bool `json:"on"`
	Lands bool `json:"lands"`
	// Red names the tests that fail already.
	Red []string `json:"red,omitempty"`
	// Remark says how it went, and what to do about it.
	Remark string `json:"remark"`
	check  bool
}

// Untried returns the outcome of a guess that is taken on trust.
func (g Guess) Untried() Outcome {
	if g.Check {
		return Outcome{Gate: g.Gate, Remark: "It was not tried.", check: true}
	}
	return Outcome{Gate: g.Gate, On: true, Lands: true, Remark: fmt.Sprintf("It was not tried; `crewlatch gate check %s` does that.", g.Name)}
}

func (t *Trier) run(ctx context.Context, gate messages.Gate, fresh bool, include ...string) (messages.TriedGate, error) {
	t.Progress(fmt.Sprintf("Trying `%s` in %s … ", gate.Command, map[bool]string{false: filepath.Join("this checkout", gate.Dir), true: "a clean copy"}[fresh]))
	tried, err := t.Try(ctx, messages.GateTrial{Gate: gate, Fresh: fresh, Include: slices.Concat(t.Include, include)})
	t.Progress(fmt.Sprintf("%s (%.1f s)\n", summary(tried), tried.TookS))
	return tried, err
}

func summary(tried messages.TriedGate) string {
	switch {
	case tried.Trouble != "":
		return "it could not run"
	case len(tried.Failed) > 0:
		return fmt.Sprintf("%d passed and %d failed", tried.Passed, len(tried.Failed))
	case tried.ExitCode != 0:
		return fmt.Sprintf("it exited with %d", tried.ExitCode)
	case tried.Passed > 0:
		return fmt.Sprintf("%d passed", tried.Passed)
	default:
		return "it exited with 0"
	}
}

func green(gate messages.Gate, tried messages.TriedGate) bool {
	counts := gate.Tests != "" && gate.Tests != testrunner.Other
	return tried.Trouble == "" && tried.ExitCode == 0 && len(tried.Failed) == 0 && (!counts || tried.Passed > 0)
}

// Settle finds a form of the guess that some work could pass, both in the checkout and in a clean place.
func (t *Trier) Settle(ctx context.Context, g Guess) (Outcome, error) {
	if g.Check {
		return t.settleCheck(ctx, g)
	}
	o, live, err := t.inCheckout(ctx, g)
	if built := g.Gate; err == nil && !green(o.Gate, live) && live.Trouble == "" && g.Build != "" { // Nobody may have built this checkout yet.
		built.Command = g.Build + " && " + g.Command
		if passes, err := t.passesInBoth(ctx, built); passes || err != nil {
			return Outcome{Gate: built, On: true, Lands: true, Remark: "It passes, and its tests need the build."}, err
		}
	}
	if err != nil || !o.On {
		return o, err
	}
	if o.Red, o.Remark = live.Failed, "It passes."; live.Passed > 0 {
		o.Remark = fmt.Sprintf("%d tests pass.", live.Passed)
	}
	if len(o.Red) > 0 {
		o.Remark = fmt.Sprintf(`%d tests pass, and these fail already: %s. Nothing passes the gate until they do, unless you give it known_failures = "allow".`,
			live.Passed, strings.Join(messages.Shortened(o.Red), ", "))
	}
	if o.Gate.Command != g.Command {
		o.Remark += fmt.Sprintf(" `%s` does not work here as it is.", g.Command)
	}
	if o.Gate.Tests != g.Tests {
		o.Remark += fmt.Sprintf(" It gives no report of %s's, so it is judged by its exit code.", g.Tests)
	}
	err = t.inPlace(ctx, g, &o, live)
	return o, err
}

// passesInBoth starts in a place, since a command that turns out to rewrite files must not do so to the user's.
func (t *Trier) passesInBoth(ctx context.Context, gate messages.Gate) (bool, error) {
	tried, err := t.run(ctx, gate, true)
	if err != nil || !green(gate, tried) || tried.Rewrote {
		return false, err
	}
	tried, err = t.run(ctx, gate, false)
	return err == nil && green(gate, tried), err
}

func (t *Trier) settleCheck(ctx context.Context, g Guess) (Outcome, error) {
	for _, command := range append([]string{g.Command}, g.Others...) {
		gate := g.Gate
		gate.Command = command
		if passes, err := t.passesInBoth(ctx, gate); passes || err != nil {
			return Outcome{Gate: gate, On: passes, Lands: passes, check: true, Remark: "It passes."}, err
		}
	}
	return Outcome{Gate: g.Gate, check: true, Remark: "It does not pass as things are."}, nil
}

// inCheckout takes the first command that passes, or else the one under which most tests do.
func (t *Trier) inCheckout(ctx context.Context, g Guess) (o Outcome, best messages.TriedGate, err error) {
	o.Gate = g.Gate
	for i, command := range append([]string{g.Command}, g.Others...) {
		gate := g.Gate
		gate.Command = command
		tried, err := t.run(ctx, gate, false)
		if tried.ExitCode == 0 && tried.NoReport && tried.Trouble == "" && !strings.Contains(tried.Output, "Ran 0 tests") {
			gate.Tests, gate.Report = testrunner.Other, "" // The runner is another, or out of reach, as in a container.
		}
		if err != nil || green(gate, tried) {
			return Outcome{Gate: gate, On: true}, tried, err
		}
		if red := len(tried.Failed) > 0; i == 0 || red && (!o.On || tried.Passed > best.Passed) {
			o.Gate, o.On, best = gate, red, tried
		}
		if o.On && best.Passed > 0 {
			break
		}
	}
	switch {
	case o.On:
	case best.Trouble != "":
		o.Remark = "It could not run: " + best.Trouble
	case best.ExitCode == 0:
		o.Remark = "It ran no test."
	case best.Passed > 0:
		o.Remark = fmt.Sprintf("Its tests pass, and it exits with %d all the same:\n%s", best.ExitCode, best.Output)
	default:
		o.Remark = fmt.Sprintf("It exited with %d before it reported any test. Are the dependencies installed?\n%s", best.ExitCode, best.Output)
	}
	return o, best, nil
}

// inPlace sees to it that a clean place does as well as the checkout: by building first, or else with some of the ignored files.
func (t *Trier) inPlace(ctx context.Context, g Guess, o *Outcome, live messages.TriedGate) error {
	var failure error
	var first *messages.TriedGate
	works := func(gate messages.Gate, include ...string) bool {
		tried, err := t.run(ctx, gate, true, include...)
		if failure = cmp.Or(failure, err); first == nil {
			first = &tried
		}
		newlyRed := slices.ContainsFunc(tried.Failed, func(name string) bool { return !slices.Contains(live.Failed, name) })
		return err == nil && (green(gate, tried) || len(tried.Failed) > 0 && !newlyRed)
	}
	if o.Lands = works(o.Gate); o.Lands && first.Passed < live.Passed { // The file may be a key for optional tests, which is not ours to hand out.
		o.Remark += fmt.Sprintf(" A clean copy passes only %d, so no landing checks the others. If they need ignored files, name those in %s.", first.Passed, place.IncludeFile)
	}
	if o.Lands || failure != nil {
		return failure
	}
	if built := o.Gate; g.Build != "" && first.Trouble == "" {
		if built.Command = g.Build + " && " + built.Command; works(built) {
			o.Gate, o.Lands = built, true
			return nil
		}
	}
	if files := t.looseFiles(ctx); len(files) > 0 && first.Trouble == "" && works(o.Gate, files...) {
		for n := 0; n < maxNarrowings && len(files) > 1; n += 2 {
			if half := len(files) / 2; works(o.Gate, files[:half]...) {
				files = files[:half]
			} else if works(o.Gate, files[half:]...) {
				files = files[half:]
			} else {
				break
			}
		}
		t.Include, o.Lands = append(t.Include, files...), true
		o.Remark += fmt.Sprintf(" It needs the ignored %s, which %s gives each clean copy.", strings.Join(files, ", "), place.IncludeFile)
		return failure
	}
	o.Remark += fmt.Sprintf(" In a clean copy it fails, so it can land nothing yet. %s\n%s", cmp.Or(first.Trouble, first.Lacks), first.Output)
	return failure
}

// looseFiles returns the small ignored files that lie among the project's own, each as a pattern.
func (t *Trier) looseFiles(ctx context.Context) (files []string) {
	for _, name := range place.Ignored(ctx, t.Top) {
		if info, err := os.Lstat(filepath.Join(t.Top, name)); err == nil && !info.IsDir() && info.Size() <= maxIncludedBytes && len(files) < maxIncluded {
			files = append(files, place.Anchored(name))
		}
	}
	return files
}
