package main

import (
	"context"
	"errors"
	"fmt"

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
