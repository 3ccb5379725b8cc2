package hub

import (
	"github.com/crewlatch/crewlatch/actors/cache"
	"github.com/crewlatch/crewlatch/actors/keys"
)

var replayChildren = []child{keys.Spec, cache.CountsSpec, cache.Spec}
