package hub

import "github.com/crewlatch/crewlatch/actors/entities"

var entityChildren = []child{entities.Spec}
