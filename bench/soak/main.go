// Command soak runs a mixed load for a long time on a binary with short retentions, and says whether anything grows.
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
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/crewlatch/crewlatch/bench/load"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/internal/pause"
)

const (
	// retention is how long a binary built with the tag "soak" keeps what a user's keeps for hours or days.
	retention = time.Minute
	// That binary has a probe. probeVariable names the directory of its answers, and profileVariable has it profile.
	probeVariable, profileVariable = "SOAK_PROBE", "SOAK_PROFILE"

	looks = 60
	// maxUnknown is the share of calls whose outcome may be unknown. One session is killed at every look.
	maxUnknown = 0.01
)

type report struct {
	Calls    int       `json:"calls"`
	Unknown  int       `json:"unknown"`
	Tasks    int       `json:"tasks"`
	Verdicts []verdict `json:"verdicts"`
	Samples  []sample  `json:"samples"`
}

func main() {
	opts := load.Options{Retention: retention}
	duration := flag.Duration("duration", 20*time.Minute, "how long the load runs; the first third is warm-up")
	flag.Uint64Var(&opts.Seed, "seed", 1, "fixes the agents' choices")
	flag.IntVar(&opts.Sessions, "sessions", 4, "the number of agents")
	flag.DurationVar(&opts.Pause, "pause", 40*time.Millisecond, "the mean time between an agent's steps")
	profiles := flag.String("profiles", "", "an existing directory in which to keep each process's last heap profile, by an absolute path")
	asJSON := flag.Bool("json", false, "print JSON, with every sample")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	r, err := soak(ctx, opts, *duration, *profiles)
	stop()
	if err == nil {
		err = r.print(*asJSON)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func soak(ctx context.Context, opts load.Options, duration time.Duration, probes string) (r report, err error) {
	world, err := rig.NewWorld("")
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, world.Close()) }()
	world.Binary = filepath.Join(world.Root, "crewlatch")
	if err := rig.Build("cmd/crewlatch", world.Binary, "-tags", "soak"); err != nil {
		return r, err
	}
	world.Env = append(world.Env, profileVariable+"="+probes)
	if probes == "" {
		probes = world.Root
	}
	world.Env = append(world.Env, probeVariable+"="+probes)
	crew, err := load.Start(world, opts)
	if err != nil {
		return r, err
	}
	defer crew.Close()
	// The last agent's sessions come and go, to show what the hub keeps of them. The others must last.
	passing := crew.Seats[opts.Sessions-1]
	watched, err := lasting(world, slices.Concat(crew.Builders[:load.BuilderAgents], crew.Seats[:opts.Sessions-1]))
	if err != nil {
		return r, err
	}
	began := time.Now()
	for look := range time.Duration(looks) {
		passing.Kill()
		if err := pause.For(ctx, time.Until(began.Add(duration*(look+1)/looks))); err != nil {
			return r, err
		}
		s, err := takeSample(world, crew, watched, probes)
		if err != nil {
			return r, err
		}
		r.Samples = append(r.Samples, s)
		for _, call := range crew.Take().Calls {
			if r.Calls++; call.Outcome == load.Unknown {
				r.Unknown++
			}
		}
		fmt.Fprintf(os.Stderr, "%s: %d calls, %.1f\n", time.Since(began).Round(time.Second), r.Calls, s)
	}
	for _, g := range gauges {
		r.Verdicts = append(r.Verdicts, g.judge(r.Samples))
	}
	if r.Tasks, err = crew.TasksLanded(); err != nil {
		return r, err
	}
	panics, err := crew.Panics()
	if len(panics) > 0 {
		err = fmt.Errorf("a session logged %s", panics[0])
	}
	return r, err
}

// lasting returns the hub, and after it the seats' sessions.
func lasting(world *rig.World, seats []*load.Seat) ([]rig.Process, error) {
	all, err := world.Processes()
	if err != nil {
		return nil, err
	}
	pids := []int{world.HubPID()}
	for _, seat := range seats {
		pid, _ := seat.PID()
		pids = append(pids, pid)
	}
	var found []rig.Process
	for _, pid := range pids {
		i := slices.IndexFunc(all, func(p rig.Process) bool { return p.PID == pid })
		if i < 0 {
			return nil, errors.New("the hub or a session has ended")
		}
		found = append(found, all[i])
	}
	return found, nil
}

// takeSample is given the hub, the builders and the other sessions, in that order.
func takeSample(world *rig.World, crew *load.Crew, watched []rig.Process, probes string) (s sample, err error) {
	if s.Hub, err = measure(watched[0], probes); err != nil {
		return s, fmt.Errorf("the hub: %w", err)
	}
	if s.Builder, err = measureMean(watched[1:1+load.BuilderAgents], probes); err != nil {
		return s, fmt.Errorf("a builder: %w", err)
	}
	if s.Session, err = measureMean(watched[1+load.BuilderAgents:], probes); err != nil {
		return s, fmt.Errorf("a session: %w", err)
	}
	trees, branches, err := crew.Trees()
	if err != nil {
		return s, err
	}
	stores, _ := filepath.Glob(filepath.Join(world.Home, "snapshots", "*"))
	s.Trees, s.Branches, s.Snapshots = float64(trees), float64(branches), float64(len(stores))
	all, err := world.Processes()
	if err != nil {
		return s, err
	}
	s.Processes = float64(len(all))
	s.Disk, s.Tables, err = diskUsed(world.Home)
	return s, err
}

// print returns an error unless all is flat.
func (r report) print(asJSON bool) error {
	var failures []error
	if r.Calls == 0 || float64(r.Unknown) > maxUnknown*float64(r.Calls) {
		failures = append(failures, fmt.Errorf("%d of %d calls were not answered", r.Unknown, r.Calls))
	}
	for _, v := range r.Verdicts {
		if !v.Flat {
			failures = append(failures, fmt.Errorf("%s grows", v.Gauge))
		}
	}
	if asJSON {
		return errors.Join(append(failures, json.NewEncoder(os.Stdout).Encode(r))...)
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%d calls, %d tasks landed\tmiddle third\tlast third\tflat\n", r.Calls, r.Tasks)
	for _, v := range r.Verdicts {
		fmt.Fprintf(table, "%s\t%.1f to %.1f\t%.1f to %.1f\t%t\n", v.Gauge, v.Middle[0], v.Middle[1], v.Last[0], v.Last[1], v.Flat)
	}
	return errors.Join(append(failures, table.Flush())...)
}
