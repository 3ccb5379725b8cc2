package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/bench/load"
	"github.com/crewlatch/crewlatch/bench/rig"
)

// trial is one run of a binary under faults.
type trial struct {
	load.Options
	binary string
	env    []string
	kinds  []string
	// kills counts all faults in a cluster.
	kills   int
	cluster bool
}

// evidence is what the checkers get.
type evidence struct {
	load.History
	Faults []fault
	// Left are the processes that outlived their command, or the sessions and the hub.
	Left []leftover
	// HubLog has the lines of all the hubs.
	HubLog []string
	// Clustered says that the trial started the hubs itself, and has failed if one ended unasked.
	Clustered bool
	// Pulls says that work landed through pull requests.
	Pulls bool
}

type leftover struct {
	Args []string
	// Token is the command's, if it is one's.
	Token   string
	Escaped bool
	// Server says that a gate has started it in a place.
	Server bool
}

func (t trial) run(ctx context.Context) (e evidence, err error) {
	defer func() { e.Pulls = t.Pulls }()
	if t.cluster {
		return t.runCluster(ctx)
	}
	world, err := rig.NewWorld(t.binary)
	if err != nil {
		return e, err
	}
	disk, err := mountDisk(world)
	defer func() { err = errors.Join(err, disk.close(world)) }()
	if err != nil {
		return e, err
	}
	world.Env = t.env
	crew, err := load.Start(world, t.Options)
	if err != nil {
		return e, err
	}
	s := &faultInjector{world: world, disk: disk, crew: crew, Rand: rand.New(rand.NewPCG(t.Seed, ^t.Seed)), bereft: map[*load.Seat][]rig.Process{}}
	err = s.run(ctx, t.kinds, t.kills)
	crew.Stop()
	s.stopHub() // The audit must see what is on disk, and not what this hub remembers.
	if e.Faults = s.faults; err == nil {
		e.History, err = crew.Audit()
	}
	if err == nil {
		e.Left, err = sweep(world, ofCommand)
	}
	crew.Close()
	left, sweepErr := sweep(world, func(p rig.Process) bool {
		if p.IsHub() {
			world.Run("", "hub", "stop")
		}
		return true
	})
	e.Left = append(e.Left, left...)
	logs, _ := filepath.Glob(filepath.Join(world.Home, "hub*.log"))
	for _, log := range logs {
		data, readErr := os.ReadFile(log)
		e.HubLog, err = slices.AppendSeq(e.HubLog, strings.Lines(string(data))), errors.Join(err, readErr)
	}
	return e, errors.Join(err, sweepErr)
}

// ofCommand reports whether a command or a gate of the load has started a process.
func ofCommand(p rig.Process) bool {
	return p.Getenv(load.TokenVariable) != "" || p.Getenv(load.ServerVariable) != ""
}

// sweepWait is how long processes may take to end. The product gives up on one after 5 s.
const sweepWait = 10 * time.Second

// sweep waits for the world's processes that are due to end, and kills and returns those that do not.
func sweep(world *rig.World, due func(rig.Process) bool) (left []leftover, err error) {
	for deadline := time.Now().Add(sweepWait); ; time.Sleep(20 * time.Millisecond) {
		all, err := world.Processes()
		if all = slices.DeleteFunc(all, func(p rig.Process) bool { return !due(p) }); len(all) > 0 && time.Now().Before(deadline) {
			continue
		}
		for _, p := range all {
			left = append(left, leftover{p.Args, p.Getenv(load.TokenVariable), p.Getenv(load.EscapeVariable) != "", p.Getenv(load.ServerVariable) != ""})
			_ = p.Signal(syscall.SIGKILL) // It may have ended with its parent.
		}
		return left, err
	}
}
