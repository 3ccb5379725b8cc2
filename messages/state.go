package messages

import (
	"encoding/json"
	"time"
	"unicode/utf8"
)

// Limits of shared state.
const (
	// MaxStateKey is in characters.
	MaxStateKey   = 256
	MaxStateBytes = 64 << 10
	MaxStateKeys  = 10_000
)

// StateConflict answers a stale expected_revision.
const StateConflict Code = "conflict"

// Actions of State.
const (
	StateGet    = "get"
	StateSet    = "set"
	StateDelete = "delete"
)

// State is the arguments of mesh_state.
type State struct {
	// Action is StateGet unless set. A get without a Key lists.
	Action string `json:"action,omitempty" enum:"get,set,delete"`
	Key    string `json:"key,omitempty"`
	// Value is any JSON but null.
	Value RawJSON `json:"value,omitempty"`
	// ExpectedRevision makes a set or delete conditional. 0 is "must not exist".
	ExpectedRevision *uint64 `json:"expected_revision,omitempty" desc:"0: must not exist"`
	Offset           int     `json:"offset,omitempty"`
	// Scope is ScopeGlobal unless set. With ScopeProject the key is the caller's project's own.
	Scope string `json:"scope,omitempty" enum:"global,project"`
}

// Validate checks the limits, and that the arguments fit the action.
func (s State) Validate() error {
	if err := checkScope(s.Scope); err != nil {
		return err
	}
	switch s.Action {
	case "", StateGet:
		if s.Value != nil {
			return Errorf(InvalidInput, `a get takes no value; pass action "set" to store it`)
		}
		if s.Key == "" {
			return CheckNotNegative("offset", s.Offset)
		}
	case StateSet:
		switch {
		case len(s.Value) > MaxStateBytes:
			return Errorf(TooLarge, "value has %d bytes as JSON; the limit is %d. Save it in a file and store the path", len(s.Value), MaxStateBytes)
		case s.Value == nil || string(s.Value) == "null":
			return Errorf(InvalidInput, "a set needs a value")
		case !utf8.Valid(s.Value) || !json.Valid(s.Value):
			return Errorf(InvalidInput, "value is not JSON in UTF-8")
		}
	case StateDelete:
	default:
		return Errorf(InvalidInput, "action must be get, set or delete, not %q", Clip(s.Action, 40))
	}
	return CheckText("key", s.Key, MaxStateKey)
}

// The requests that carry a State to the hub, one for each action.
type (
	// GetState reads one key, or lists them.
	GetState struct {
		Read[StateResult]
		State
	}
	// SetState stores a value.
	SetState struct {
		Write[StateResult]
		State
	}
	// DeleteState removes a key.
	DeleteState struct {
		Release[StateResult]
		State
	}
)

// Validate checks the request as a set, whatever its Action says.
func (s SetState) Validate() error {
	s.Action = StateSet
	return s.State.Validate()
}

// StateResult answers a State: with a page for a list, else with an entry.
type StateResult struct {
	StateEntry
	*StatePage
	// Deleted is set by a delete: whether the key existed.
	Deleted *bool `json:"deleted,omitempty"`
}

// StateEntry is a key and its value. No revision of a key comes twice, even after a delete.
type StateEntry struct {
	Key       string    `json:"key,omitempty"`
	Value     RawJSON   `json:"value,omitempty"`
	Revision  uint64    `json:"revision,omitempty"`
	SetBy     string    `json:"set_by,omitempty"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
}

// ProjectStateEntry is a key of one project, as it is stored.
type ProjectStateEntry struct {
	StateEntry
	Project string `json:"project,omitempty"`
}

// StatePage is entries in order of key.
type StatePage struct {
	Entries []StateEntry `json:"entries"`
	Count   int          `json:"count"`
	HasMore bool         `json:"has_more"`
}
