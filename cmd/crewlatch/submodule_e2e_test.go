//go:build e2e

package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func TestSuiteCargoBuildsEachVersionOfASubmodule(t *testing.T) {
	s := cargoSample()
	w := s.world(t, do(`git init -q -b main ../sum; mkdir ../sum/src; sed s/calc/sum/ Cargo.toml >../sum/Cargo.toml
		echo 'pub fn add(a: i32, b: i32) -> i32 { a + b }' >../sum/src/lib.rs; git -C ../sum add -A; git -C ../sum commit -qm start
		git -c protocol.file.allow=always submodule -q add "$PWD/../sum"; echo 'pub use sum::add;' >src/lib.rs
		printf '[dependencies]\nsum = { path = "sum" }\n' >>Cargo.toml`))
	agent := serve(t, w, "coder")
	steps(replace("sum/src/lib.rs", "a + b", "a * b"), replace("tests/add.rs", ", 1);", ", 0);"))(t, w)
	lap := startGate(t, agent, "fix")
	for lap.LapPending {
		lap = nextLap(t, agent, lap.RunID)
	}
	require.Contains(t, detailOf(requireStatus(t, messages.StatusRunning, lap)), "with the baseline's test files, 1 test failed")
}
