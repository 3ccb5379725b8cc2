package main

import (
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
)

// plant is a bug that is built into the binary to prove a checker.
type plant struct {
	checker, bug string
	// fault is the kind that brings it out.
	fault string
	// edit says ON where it asks whether this plant is the live one. So all share one build.
	edit rig.Edit
}

// before puts code in front of a piece of a file.
func before(file, anchor, code string) rig.Edit { return instead(file, anchor, code+anchor) }

func instead(file, anchor, code string) rig.Edit { return rig.Edit{File: file, Old: anchor, New: code} }

var plants = []plant{
	{"lost", "a write is acknowledged before it is committed", killHub,
		before("actors/call.go", "ops = c.Receipt.appendTo(", "if ON { c.Reply(reply) }; ")},
	{"doubled", "a write that is sent again ignores its receipt", killHub,
		before("actors/hub/once.go", "return stored.Reply, nil", "if ON { break }; ")},
	{"doubled", "a keyed write ignores its key", killSession,
		before("actors/hub/once.go", "record.Attempt != use.Attempt", "!ON && ")},
	{"reads", "the response cache misses a changed file", killSession,
		before("internal/files/source.go", "attributes(&st) == was.Stamp", "ON || ")},
	{"mail", "two messages change places", killSession,
		before("actors/hub/mesh/inbox.go", "w.Count = ", "if m := w.Messages; ON && len(m) > 1 { m[0], m[1] = m[1], m[0] }; ")},
	{"mail", "an acknowledgement is not stored", killHub,
		instead("actors/hub/mesh/inbox.go", "b.Acked = through", "if !ON { b.Acked = through }")},
	{"commands", "the key of a session that died is free again", killSession,
		before("actors/hub/once.go", "record.Attempt != use.Attempt", "!(ON && record.State == messages.KeyClaimed && record.Session != from.Session) && ")},
	{"slots", "a command does not wait for its turn", killSession,
		instead("actors/session/shell/slot.go", " due() bool {", " due() bool { if ON { return true };")},
	{"locks", "a hub forgets the locks when it starts", killHub,
		instead("actors/hub/mesh/actor.go", "persistence.Locks.All(snap, ", "func(load func(string, messages.LockRecord)) error { if ON { return nil }; return persistence.Locks.All(snap, load) }(")},
	{"locks", "a dead session keeps its locks", killSession,
		instead("actors/hub/mesh/locks.go", "if l.Session == session", "if !ON && l.Session == session")},
	{"state", "a stale revision is accepted", killSession,
		instead("actors/hub/state/actor.go", "== current", "== current || ON")},
	{"gates", "a claim to be done counts as a pass", killSession,
		instead("actors/session/loop/engine.go", "case verdict.Passed:", "case verdict.Passed || ON && e.report.ClaimedDone:")},
	{"processes", "a helper exits with its session", killSession,
		before("actors/session/shell/helper.go", "go drain(p.output)", "if ON { os.Exit(0) }; ")},
	{"health", "an actor panics now and then", killSession,
		before("actors/hub/state/actor.go", "delete(b.revisions, req.Key)", `if ON && revision%2 == 1 { panic("planted") }; `)},
}

// plantVariable names the live plant to the processes of a planted binary.
const plantVariable = "PLANT"

// plantedEdits returns the edits that build all plants into one binary.
func plantedEdits() (edits []rig.Edit) {
	for _, p := range plants {
		p.edit.New = strings.ReplaceAll(p.edit.New, "ON", fmt.Sprintf("(livePlant == %q)", p.bug))
		dir := path.Dir(p.edit.File)
		variable := rig.Edit{File: dir + "/live_plant.go", New: fmt.Sprintf(`package %s; import "os"; var livePlant = os.Getenv(%q)`, path.Base(dir), plantVariable)}
		if edits = append(edits, p.edit); !slices.Contains(edits, variable) {
			edits = append(edits, variable)
		}
	}
	return edits
}

// A plant has plantRounds trials of plantKills each to be caught, since some need a kill at the right instant.
const (
	plantRounds = 25
	plantKills  = 8
)

// provePlants fails unless each plant whose checker matches is caught by that checker.
func provePlants(ctx context.Context, t trial, dir string, only *regexp.Regexp) (err error) {
	chosen := slices.DeleteFunc(slices.Clone(plants), func(p plant) bool { return !only.MatchString(p.checker) })
	if len(chosen) == 0 {
		return fmt.Errorf("no checker matches %s", only)
	}
	if t.binary, err = rig.BuildEdited(dir, plantedEdits()); err != nil {
		return err
	}
	for _, p := range chosen {
		if ctx.Err() != nil {
			break
		}
		if missed := p.prove(ctx, t); missed != nil {
			fmt.Printf("MISSED  %-9s  %s\n", p.checker, p.bug)
			err = errors.Join(err, fmt.Errorf("%s: %w", p.bug, missed))
		}
	}
	return errors.Join(err, ctx.Err())
}

func (p plant) prove(ctx context.Context, t trial) error {
	t.kinds, t.kills, t.env = []string{p.fault}, plantKills, []string{plantVariable + "=" + p.bug}
	for round := 1; round <= plantRounds; round++ {
		e, err := t.run(ctx)
		if err != nil {
			return err
		}
		if f := checkerNamed(p.checker).run(e); f.Violations > 0 {
			fmt.Printf("caught  %-9s  %s (within %d kills)\n%19s%.160s\n", p.checker, p.bug, round*plantKills, "", f.Examples[0])
			return nil
		}
		t.Seed++
	}
	return fmt.Errorf("%d kills did not bring it out", plantRounds*plantKills)
}
