package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/retriever"
)

// checkWitness fails for each team hub or outside server of generated tools that has diverged.
func (d *diagnosis) checkWitness(home string) {
	for _, found := range retriever.Divergences(home) {
		d.add("witness", "", fmt.Errorf("at %s, %s did not know a head of its own audit chain", localTime(found.At), found.Server),
			"Ask its operator whether it was rolled back or replaced. To accept its state, delete "+found.File+".")
	}
}

// checkTeam takes the place of the checks on a hub of this machine.
func (d *diagnosis) checkTeam(ctx context.Context, sys *crewlatch.System, m messages.Member) {
	state, err := sys.Status(ctx)
	if d.add("hub", fmt.Sprintf("version %s, at %s, joined to %s as %s", state.Hub.Version, m.Address, m.Tenant, m.Role), err,
		"Ask the operator of "+m.Address+". `crewlatch leave` goes back to a hub of this machine.") {
		if err = nil; state.Hub.StorageFull {
			err = errors.New("the hub's is too full to write")
		}
		d.add("disk", "the hub has room to write", err, "Tell the operator of "+m.Address+".")
		_, _ = sys.Audit(ctx, messages.ReadAudit{Limit: 1}) // It has the hub checked against the last head, for what follows.
	}
	d.checkWitness(sys.Home())
}

// checkMember takes the place of the checks on a single hub if a member of a cluster runs here, and reports whether one does.
func (d *diagnosis) checkMember(ctx context.Context, sys *crewlatch.System) bool {
	state, _ := sys.Status(ctx) // Without a leader it still describes the process.
	if !state.Hub.Clustered {
		return false
	}
	d.add("hub", fmt.Sprintf("pid %d, version %s, in %s; a member of a cluster, which serves only machines that have joined", state.Hub.PID, state.Hub.Version, sys.Home()), nil, "")
	d.add("store", "its checksums hold", sys.CheckStore(ctx),
		"Run `crewlatch hub stop`, move the directory store out of "+sys.Home()+", and run `crewlatch cluster join` with a new invitation.")
	status, err := sys.ClusterStatus(ctx)
	for _, member := range status.Members {
		if !member.Up {
			err = errors.Join(err, fmt.Errorf("member %d at %s is down", member.ID, member.Address))
		} else if math.Abs(member.ClockOffsetS) > messages.MaxClockSkew.Seconds() {
			err = errors.Join(err, fmt.Errorf("the clock of member %d at %s is off by %.0f s", member.ID, member.Address, member.ClockOffsetS))
		}
	}
	if err == nil && status.Leader == "" {
		err = errors.New("there is no leader")
	}
	d.add("cluster", fmt.Sprintf("%d members are up, and %s leads", len(status.Members), status.Leader), err, "See `crewlatch cluster status`, and that hub's log.")
	return true
}
