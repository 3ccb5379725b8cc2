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
}
