package hub

import (
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hooks"
	"github.com/crewlatch/crewlatch/actors/ledger"
	"github.com/crewlatch/crewlatch/actors/memory"
	"github.com/crewlatch/crewlatch/actors/presence"
)

// children are the hub's actors. They start in this order, after the
// persistence actor, and stop in reverse. Presence is last so that it stops
// first, and no session is taken for dead because the hub is going away.
var children = slices.Concat([]child{memory.Spec, ledger.Spec, hooks.Spec}, meshChildren, replayChildren, entityChildren, dashboardChildren, []child{presence.Spec})

type child = func(actors.Env) actors.Spec
