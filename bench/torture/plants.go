package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/internal/failpoint"
)

// plant is a failpoint that proves a checker.
type plant struct {
	checker string
	bug     failpoint.Name
	// fault is the kind that brings it out.
	fault string
}

var plants = []plant{
	{"lost", failpoint.EarlyReply, killHub},
	{"doubled", failpoint.IgnoreReceipt, killHub},
	{"doubled", failpoint.IgnoreKey, killSession},
	{"reads", failpoint.MissChangedFile, killSession},
	{"mail", failpoint.SwapMail, killSession},
	{"mail", failpoint.DropAck, killHub},
	{"commands", failpoint.FreeDeadKey, killSession},
	{"slots", failpoint.SkipSlotQueue, killSession},
	{"locks", failpoint.ForgetLocks, killHub},
	{"locks", failpoint.KeepDeadLocks, killSession},
	{"state", failpoint.AcceptStale, killSession},
	{"gates", failpoint.TrustDoneClaim, killSession},
	{"target", failpoint.TestBranchAlone, killBuilder},
	{"target", failpoint.ReuseAnyPass, killBuilder},
	{"landings", failpoint.LandAgain, killBuilder},
	{"tasks", failpoint.DoneUnlanded, killBuilder},
	{"owners", failpoint.StealClaim, killBuilder},
	{"work", failpoint.ResetCheckout, killBuilder},
	{"work", failpoint.CleanHandover, killBuilder},
	{"work", failpoint.RemoveDirtyTree, killSession},
	{"remote", failpoint.PublishHeld, killBuilder},
	{"places", failpoint.KeepLeftovers, killBuilder},
	{"proof", failpoint.ProveByAnyGate, killBuilder},
	{"news", failpoint.DropNews, killBuilder},
	{"processes", failpoint.HelperExitsEarly, killSession},
	{"health", failpoint.PanicInActor, killSession},
	{"reads", failpoint.UnconfirmedRead, freezeLeader},
	{"lost", failpoint.EarlyAck, isolateLeader},
}

// A plant has plantRounds trials of plantKills each to be caught, since some need a kill at the right instant.
const (
	plantRounds = 25
	plantKills  = 8
)

// provePlants fails unless each plant whose checker matches is caught by that checker. With t.cluster it takes only those that need one.
func provePlants(ctx context.Context, t trial, only *regexp.Regexp) (err error) {
	chosen := slices.DeleteFunc(slices.Clone(plants), func(p plant) bool { return !only.MatchString(p.checker) || t.cluster && !p.needsCluster() })
	if len(chosen) == 0 {
		return fmt.Errorf("no checker matches %s", only)
	}
	if err = rig.Build("cmd/crewlatch", t.binary, "-tags", failpoint.Tag); err != nil {
		return err
	}
	for _, p := range chosen {
		if ctx.Err() != nil {
			break
		}
		if missed := p.prove(ctx, t); missed != nil {
			fmt.Printf("MISSED  %-9s  %s\n", p.checker, p.bug)
			err = errors.Join(err, fmt.Errorf("%s: %w", p.bug, missed))
		}
	}
	return errors.Join(err, ctx.Err())
}

func (p plant) prove(ctx context.Context, t trial) error {
	t.cluster, t.Pulls = p.needsCluster(), p.checker == "remote"
	t.kinds, t.kills, t.env = []string{p.fault}, plantKills, []string{failpoint.Variable + "=" + string(p.bug)}
	for round := 1; round <= plantRounds; round++ {
		e, err := t.run(ctx)
		if err != nil {
			return err
		}
		if f := checkerNamed(p.checker).run(e); f.Violations > 0 {
			fmt.Printf("caught  %-9s  %s (within %d faults)\n%19s%.160s\n", p.checker, p.bug, round*plantKills, "", f.Examples[0])
			return nil
		}
		t.Seed++
	}
	return fmt.Errorf("%d faults did not bring it out", plantRounds*plantKills)
}

func (p plant) needsCluster() bool { return strings.HasPrefix(p.fault, "leader") }
