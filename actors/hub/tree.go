package hub

import (
	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub/access"
	"github.com/crewlatch/crewlatch/actors/hub/audit"
	"github.com/crewlatch/crewlatch/actors/hub/cache"
	"github.com/crewlatch/crewlatch/actors/hub/crews"
	"github.com/crewlatch/crewlatch/actors/hub/entities"
	"github.com/crewlatch/crewlatch/actors/hub/hooks"
	"github.com/crewlatch/crewlatch/actors/hub/idempotency"
	"github.com/crewlatch/crewlatch/actors/hub/landing"
	"github.com/crewlatch/crewlatch/actors/hub/ledger"
	"github.com/crewlatch/crewlatch/actors/hub/memory"
	"github.com/crewlatch/crewlatch/actors/hub/mesh"
	"github.com/crewlatch/crewlatch/actors/hub/overview"
	"github.com/crewlatch/crewlatch/actors/hub/presence"
	"github.com/crewlatch/crewlatch/actors/hub/state"
	"github.com/crewlatch/crewlatch/actors/hub/tasks"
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
	landing.Spec, // after mesh, through which it sends mail
	tasks.Spec,
	crews.Spec,
	idempotency.Spec,
	cache.CountsSpec, // before cache, which saves the counts as it stops
	cache.Spec,
	entities.Spec,
	overview.Spec,
	presence.Spec,
}
