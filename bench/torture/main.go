// Command torture kills and freezes hub, sessions and helpers under a mixed load, and checks every call against the guarantees.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/messages"
)

func main() {
	if again := inOwnMounts(); again != nil {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt) // The child gets it too, and tidies up.
		if err := again.Run(); again.ProcessState == nil {
			fmt.Fprintln(os.Stderr, "torture needs user namespaces, for a disk that it can fill:", err)
			os.Exit(1)
		}
		os.Exit(again.ProcessState.ExitCode())
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "torture:", err)
		os.Exit(1)
	}
}

func run() error {
	t := trial{kinds: mixedFaults}
	flag.Uint64Var(&t.Seed, "seed", 1, "fixes the choice of calls and faults, though not their timing")
	flag.IntVar(&t.kills, "kills", 100, "the number of processes to kill")
	flag.IntVar(&t.Sessions, "sessions", 16, "the number of agents")
	flag.DurationVar(&t.Pause, "pause", 150*time.Millisecond, "the mean time between an agent's steps")
	flag.BoolVar(&t.cluster, "cluster", false, "run three hubs as a cluster, and deal faults to them and to the network between them")
	faults := flag.Int("faults", 100, "with -cluster, the number of faults")
	asJSON := flag.Bool("json", false, "print the counts as JSON")
	history := flag.String("history", "", "save all that was recorded in this `file`, as JSON")
	var only *regexp.Regexp
	flag.Func("plants", "instead, plant bugs for the checkers that match this `regexp`, and show that each is caught", func(text string) (err error) {
		only, err = regexp.Compile(text)
		return err
	})
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "crewlatch-torture")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	t.binary = filepath.Join(dir, "crewlatch")
	if only != nil {
		return provePlants(ctx, t, only)
	}

	var flags []string
	if t.cluster {
		// The tag is for the wrong clocks. No bug is switched on.
		t.kinds, t.kills, flags = clusterFaults, *faults, []string{"-tags", failpoint.Tag}
	}
	if err := rig.Build("cmd/crewlatch", t.binary, flags...); err != nil {
		return err
	}
	// The first half of the faults meets landings in the user's checkout, and the second half pull requests.
	var all []evidence
	for half, kills := 0, t.kills; half < 2 && err == nil; half++ {
		var e evidence
		t.Pulls, t.kills = half == 1, (kills+half)/2
		e, err = t.run(ctx)
		all = append(all, e)
	}
	if *history != "" {
		err = errors.Join(err, os.WriteFile(*history, messages.MustJSON(all), 0o600))
	}
	if err != nil {
		return err
	}
	r := newReport(t, all)
	if *asJSON {
		return errors.Join(json.NewEncoder(os.Stdout).Encode(r), r.verdict())
	}
	return errors.Join(r.print(os.Stdout), r.verdict())
}
