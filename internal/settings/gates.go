package settings

// GateSettings are the gates of a ProjectFile.
type GateSettings struct {
	Gates map[string]Gate `toml:"gates"`
}

// Gate is a gate as it is written.
type Gate struct {
	// Command is required, and is run by bash.
	Command string `toml:"command"`
	// Dir is where the command runs, from the project's root.
	Dir string `toml:"dir"`
	// Env names the environment variables that the command needs.
	Env []string `toml:"env"`
	// Strict has any failing line or pipeline stage fail the gate, so that `go test | tee log` cannot hide a failure.
	// It is on by default.
	Strict *bool `toml:"strict"`
	// Timeout is a duration such as "10m", after which the command has failed.
	Timeout string `toml:"timeout"`
	// Slot names a queue in which the command waits for its turn on this machine.
	Slot string `toml:"slot"`
	// KeepProcesses lets what the command starts outlive it, as a build daemon should.
	KeepProcesses bool `toml:"keep_processes"`

	// OnStop checks an agent whenever it stops after a change.
	OnStop bool `toml:"on_stop"`
	// OnStopIgnore has globs of files whose change alone needs no check at a stop. They never cover a test or a protected file.
	OnStopIgnore []string `toml:"on_stop_ignore"`
	// RequireApproval has every pass wait for a person.
	RequireApproval bool `toml:"require_approval"`
	// Protect has globs of files that may not change. A directory stands for all that is in it.
	Protect []string `toml:"protect"`
	// AllowNew lets an agent add files that `protect` matches.
	AllowNew bool `toml:"allow_new"`

	// Tests names the test runner: go, pytest, jest, vitest, mocha, node, cargo, nextest, junit or other.
	Tests string `toml:"tests"`
	// Report is a glob, from `dir`, of the JUnit XML files that the command writes.
	Report string `toml:"report"`
	// TestFiles has globs of further files that belong to the tests, such as helpers.
	TestFiles []string `toml:"test_files"`
	// SourceFiles has globs of source files that would otherwise be taken for tests.
	SourceFiles []string `toml:"source_files"`
	// KnownFailures is "fail" by default. "allow" tolerates the tests that failed at the baseline.
	KnownFailures string `toml:"known_failures"`
	// Holdout is a directory outside the project, with further tests that the agent does not see.
	Holdout string `toml:"holdout"`
}

// NeedBaselines reports whether any gate judges work against a baseline.
func (s GateSettings) NeedBaselines() bool {
	for _, gate := range s.Gates {
		if gate.Tests != "" || gate.OnStop || gate.RequireApproval {
			return true
		}
	}
	return false
}
