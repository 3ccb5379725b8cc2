package main

import (
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/bench/rig"
)

func TestADeadSessionsPlaceStaysTakenUntilItsProcessesHaveEnded(t *testing.T) {
	w := newLandWorld(t, "")
	w.branch("fix", rig.Files{"fix": ""})
	reached, ann := w.holdGate(), serve(t, w.World, "ann")
	w.queue(ann, "fix")
	release := reached()
	defer release()
	all := value[[]rig.Process](t)(w.Processes())
	gate := all[slices.IndexFunc(all, func(p rig.Process) bool { return p.Args[0] == "cat" })]
	helpers := slices.DeleteFunc(all, func(p rig.Process) bool { return !p.IsHelper() })
	for _, helper := range helpers {
		_ = rig.Freeze(helper.PID) // An idle one may have ended.
		defer func() { _ = helper.Signal(syscall.SIGCONT) }()
	}
	ann.Kill()

	reached = w.holdGate()
	w.queue(serve(t, w.World, "bob"), "fix")
	defer reached()()
	dirs := map[string]bool{}
	for _, p := range value[[]rig.Process](t)(w.Processes()) {
		if p.Args[0] == "cat" {
			dirs[p.Getenv("PWD")] = true
		}
	}
	assert.False(t, gate.Reaped())
	assert.Len(t, dirs, 2, "the second run has another place")
}
