package messages

import "time"

// TrialTimeout bounds one GateTrial.
const TrialTimeout = 30 * time.Minute

// GateTrial is one run of a gate that need not be declared, with no verdict and no baseline.
type GateTrial struct {
	Gate Gate
	// Fresh has it run in a clean place, as the merge queue would. Include has patterns of ignored files for that place.
	Fresh   bool
	Include []string
}

// TriedGate is how a GateTrial went.
type TriedGate struct {
	// Trouble says why the command could not run to its end.
	Trouble  string
	ExitCode int
	Output   string
	TookS    float64
	// Passed counts tests, and Failed names them. NoReport says that the runner named none.
	Passed   int
	Failed   []string
	NoReport bool
	// Rewrote says that it changed files of the tree in a clean place, and Lacks what that place lacks.
	Rewrote bool
	Lacks   string
}
