package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func TestABranchCannotChangeWhatJudgesIt(t *testing.T) {
	w := newLandWorld(t, "")
	settings, err := os.ReadFile(filepath.Join(w.Dir, "crewlatch.toml"))
	require.NoError(t, err)
	w.branch("weakens", rig.Files{"bad": "", "check.sh": "true\n"})
	weakens := w.land("weakens", messages.LandingAwaitingApproval)
	assert.Equal(t, []string{"check.sh"}, weakens.Files)
	assert.Contains(t, cli(t, w.World, 0, "land", "reject", weakens.ID, "--reason", "keep the check").Stdout, "rejected by cli: keep the check")

	w.branch("sets-up", rig.Files{"crewlatch.toml": string(settings) + "setup = \"rm -f bad\"\n"})
	setsUp := w.land("sets-up", messages.LandingAwaitingApproval)
	assert.Contains(t, cli(t, w.World, 0, "land", "show", setsUp.ID, "--diff").Stdout, `+setup = "rm -f bad"`)
	assert.Contains(t, atTerminal(t, w.World, "y", "land", "approve", setsUp.ID), "sets-up landed on main")
	evidence := cliJSON[messages.Landing](w, 0, "land", "show", "main")
	assert.Equal(t, []any{setsUp.ID, "cli", "crewlatch.toml"}, []any{evidence.ID, evidence.ApprovedBy, evidence.Approved[0].Path})
}
