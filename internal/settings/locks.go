package settings

import "fmt"

// Locks is the table [locks] of a ProjectFile.
type Locks struct {
	// AcrossWorktrees says what happens when two agents lock the same file, each in its own work tree.
	// "warn", the default, tells both. "deny" refuses the second.
	AcrossWorktrees OverlapRule `toml:"across_worktrees"`
}

// OverlapRule is "warn", which tells both agents and is the zero value, or "deny", which refuses the second.
type OverlapRule struct{ deny bool }

// Deny is the rule "deny".
var Deny = OverlapRule{deny: true}

// UnmarshalText refuses any other word.
func (r *OverlapRule) UnmarshalText(text []byte) error {
	if r.deny = string(text) == "deny"; !r.deny && string(text) != "warn" {
		return fmt.Errorf(`across_worktrees must be "warn" or "deny", not %q`, text)
	}
	return nil
}
