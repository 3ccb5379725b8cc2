package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/messages"
)

func TestAPlanIsShownFirstAndItsContextReachesEachClaim(t *testing.T) {
	w := landWorld{newWorld(t), t}
	const plan = "# Ledger\nNever use floats.\n### Task 1: \xd1\xf7\xb8\xf2 (gate: none)\n- [ ] Test\n### Task 2: Sum (after: none; gate: none)\n### Task 3: Print\n"
	assert.Regexp(t, "line 3 is not UTF-8.*--encoding", w.Run(plan, "task", "import", "-").Stderr)
	assert.Regexp(t, `(?s)Stage 1\n  task-1 \[ready\] Task 1: Счёт .*Stage 2\n  task-3 \[waiting\] Task 3: Print ← task-1, task-2 \(line 6\).*nothing was added`,
		w.Run(plan, "task", "import", "-", "--encoding", "windows-1251", "--dry-run").Stdout)
	assert.Contains(t, w.Run(plan, "task", "import", "-", "--encoding", "windows-1251").Stdout, "Tasks added: 3.")
	killHub(t, w.World)
	claim := call[messages.Claim](t, serve(t, w.World, "ann"), "task_claim", `{"id":2}`)
	assert.Equal(t, "# Ledger\nNever use floats.", claim.Task.Plan)
}
