package settings

// GateSettings are the gates of a ProjectFile.
type GateSettings struct {
	Gates map[string]Gate `toml:"gates"`
}

// Gate is a gate as it is written. messages.Gate says what the fields mean.
type Gate struct {
	Command string   `toml:"command"`
	Protect []string `toml:"protect"`
	// Timeout is a duration such as "10m".
	Timeout         string `toml:"timeout"`
	Slot            string `toml:"slot"`
	AllowNew        bool   `toml:"allow_new"`
	RequireApproval bool   `toml:"require_approval"`

	Dir string   `toml:"dir"`
	Env []string `toml:"env"`
	// Strict is nil where the default applies.
	Strict *bool `toml:"strict"`
	OnStop bool  `toml:"on_stop"`

	KeepProcesses bool `toml:"keep_processes"`

	OnStopIgnore []string `toml:"on_stop_ignore"`

	Tests       string   `toml:"tests"`
	Report      string   `toml:"report"`
	TestFiles   []string `toml:"test_files"`
	SourceFiles []string `toml:"source_files"`
	// KnownFailures is "allow", "fail" or empty.
	KnownFailures string `toml:"known_failures"`
	Holdout       string `toml:"holdout"`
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
