package messages

import "strings"

// ProofKind says whether a test shows a change.
type ProofKind string

// The kinds of Proof.
const (
	// ProofTested says that a test fails without the change and passes with it.
	ProofTested   ProofKind = "tested"
	ProofUntested ProofKind = "untested"
	// ProofNoSource says that only tests, docs or settings have changed.
	ProofNoSource ProofKind = "no-source"
	// ProofUnknown says that the gate knows no runner, and so cannot tell.
	ProofUnknown ProofKind = "unknown"
)

// Proof is what the tests show of a change that has passed.
type Proof struct {
	Kind ProofKind `json:"kind"`
	// Tests fail without the change.
	Tests []string `json:"tests,omitempty"`
	// Uncovered are the added lines that the new tests never reach, as FILE:LINE or FILE:FIRST-LAST, where that is known.
	Uncovered []string `json:"uncovered,omitempty"`
	Reason    string   `json:"reason,omitempty"`
}

// FlagKind says what a Flag suspects.
type FlagKind string

// The kinds of Flag.
const (
	// FlagRunner fails the work, unless a person approves the file.
	FlagRunner   FlagKind = "detects-runner"
	FlagInputs   FlagKind = "repeats-inputs"
	FlagVariable FlagKind = "invents-variable"
)

// String returns the proof in one line, or "" for none.
func (p *Proof) String() string {
	if p == nil {
		return ""
	}
	text := string(p.Kind)
	if len(p.Tests) > 0 {
		text += " by " + strings.Join(p.Tests[:min(len(p.Tests), 3)], ", ")
	}
	if p.Reason != "" {
		text += ": " + p.Reason
	}
	return text
}

// Stronger returns the proof that says more about a change that both are of. Either may be nil.
func (p *Proof) Stronger(other *Proof) *Proof {
	rank := map[ProofKind]int{ProofUnknown: 1, ProofNoSource: 2, ProofUntested: 3, ProofTested: 4}
	if p == nil || other != nil && rank[other.Kind] > rank[p.Kind] {
		return other
	}
	return p
}
