package hub

import "github.com/crewlatch/crewlatch/actors/overview"

var dashboardChildren = []child{overview.Spec}
