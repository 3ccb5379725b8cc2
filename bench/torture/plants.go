package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/crewlatch/crewlatch/bench/rig"
)

// plant is a bug that is built into the binary to prove a checker.
type plant struct {
	checker, bug string
	// fault is the kind that brings it out.
	fault string
	edit  rig.Edit
}

// before puts code in front of a piece of a file.
func before(file, anchor, code string) rig.Edit { return instead(file, anchor, code+anchor) }

func instead(file, anchor, code string) rig.Edit { return rig.Edit{File: file, Old: anchor, New: code} }

var plants = []plant{
	{"lost", "a write is acknowledged before it is committed", killHub,
		before("actors/call.go", "ops = c.Receipt.appendTo(", "c.Reply(reply); ")},
	{"doubled", "a write that is sent again ignores its receipt", killHub,
		before("actors/hub/once.go", "return stored.Reply, nil", "break; ")},
	{"doubled", "a keyed write ignores its key", killSession,
		before("actors/hub/once.go", "record.Attempt != use.Attempt", "false && ")},
	{"reads", "the response cache misses a changed file", killSession,
		before("transport/files/source.go", "attributes(&st) == was.Stamp", "true || ")},
	{"mail", "a page of mail comes newest first", killSession,
		instead("actors/mesh/inbox.go", "append(w.Messages, record.Mail)", "append([]messages.Mail{record.Mail}, w.Messages...)")},
	{"mail", "an acknowledgement is not stored", killHub,
		instead("actors/mesh/inbox.go", "b.Acked = through", "")},
	{"commands", "the key of a session that died is free again", killSession,
		before("actors/hub/once.go", "record.Attempt != use.Attempt", "record.State != messages.KeyClaimed && ")},
	{"slots", "a command does not wait for its turn", killSession,
		instead("actors/shell/slot.go", " due() bool {", " due() bool { return true;")},
	{"locks", "a hub forgets the locks when it starts", killHub,
		instead("actors/mesh/actor.go", ".locks.held[l.FilePath] = l", "")},
	{"locks", "a dead session keeps its locks", killSession,
		instead("actors/mesh/locks.go", "if l.Session == session", "if false")},
	{"state", "a stale revision is accepted", killSession,
		instead("actors/state/actor.go", "== current", "<= current")},
	{"gates", "a claim to be done counts as a pass", killSession,
		instead("actors/loop/engine.go", "case verdict.Passed:", "case verdict.Passed || e.report.ClaimedDone:")},
	{"processes", "a helper exits with its session", killSession,
		before("actors/shell/helper.go", "go drain(p.output)", "os.Exit(0); ")},
	{"health", "an actor panics now and then", killSession,
		before("actors/state/actor.go", "delete(b.revisions, req.Key)", `if revision%8 == 1 { panic("planted") }; `)},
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
	for _, p := range chosen {
		if ctx.Err() != nil {
			break
		}
		if missed := p.prove(ctx, t, dir); missed != nil {
			fmt.Printf("MISSED  %-9s  %s\n", p.checker, p.bug)
			err = errors.Join(err, fmt.Errorf("%s: %w", p.bug, missed))
		}
	}
	return errors.Join(err, ctx.Err())
}

func (p plant) prove(ctx context.Context, t trial, dir string) (err error) {
	if t.binary, err = rig.BuildEdited(dir, []rig.Edit{p.edit}); err != nil {
		return err
	}
	t.kinds, t.kills = []string{p.fault}, plantKills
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
