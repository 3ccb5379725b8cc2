package hub

import (
	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/access"
	"github.com/crewlatch/crewlatch/actors/audit"
	"github.com/crewlatch/crewlatch/actors/cache"
	"github.com/crewlatch/crewlatch/actors/entities"
	"github.com/crewlatch/crewlatch/actors/hooks"
	"github.com/crewlatch/crewlatch/actors/keys"
	"github.com/crewlatch/crewlatch/actors/ledger"
	"github.com/crewlatch/crewlatch/actors/memory"
	"github.com/crewlatch/crewlatch/actors/mesh"
	"github.com/crewlatch/crewlatch/actors/overview"
	"github.com/crewlatch/crewlatch/actors/presence"
	"github.com/crewlatch/crewlatch/actors/state"
)

// children are the hub's actors. They start in this order, after the
// persistence actor, and stop in reverse. Presence is last so that it stops
// first, and no session is taken for dead because the hub is going away.
var children = []func(actors.Env) actors.Spec{
	access.Spec,
	audit.Spec,
	memory.Spec,
	ledger.Spec,
	hooks.Spec,
	mesh.Spec,
	state.Spec,
	keys.Spec,
	cache.CountsSpec, // before cache, which saves the counts as it stops
	cache.Spec,
	entities.Spec,
	overview.Spec,
	presence.Spec,
}
