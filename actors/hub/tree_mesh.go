package hub

import (
	"github.com/crewlatch/crewlatch/actors/mesh"
	"github.com/crewlatch/crewlatch/actors/state"
)

var meshChildren = []child{mesh.Spec, state.Spec}
