package messages

import (
	"cmp"
	"fmt"
	"strings"
)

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

// MaxReviews is how often a reviewer can send a task's work back before a person decides.
const MaxReviews = 2

// Reading is what a second agent has said of a task's work.
type Reading struct {
	By string `json:"by"`
	// Tree is the content that it read.
	Tree     string `json:"tree"`
	Approved bool   `json:"approved"`
	// Failure says why there is no answer.
	Failure  string          `json:"failure,omitempty"`
	Findings []ReviewFinding `json:"findings,omitempty"`
	Tokens   int64           `json:"tokens,omitempty"`
	CostUSD  float64         `json:"cost_usd,omitempty"`
}

// ReviewFinding is one thing that a reviewer has found.
type ReviewFinding struct {
	File string `json:"file"`
	Line int    `json:"line"`
	Text string `json:"text"`
}

// String returns the findings, one to a line.
func (r Reading) String() string {
	var lines []string
	for _, f := range r.Findings {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Text))
	}
	return cmp.Or(r.Failure, strings.Join(lines, "\n"))
}

// SentBack says for which doubts a task's work has gone back to its agent, although the gates had passed it.
type SentBack struct {
	Proof   bool `json:"proof,omitempty"`
	Flags   bool `json:"flags,omitempty"`
	Reviews int  `json:"reviews,omitempty"`
}

// Doubt returns why a task with these findings is unverified, or "".
func (f Findings) Doubt() string {
	var doubts []string
	if p := f.Proof; p != nil && (p.Kind == ProofUntested || p.Kind == ProofNoSource) {
		if doubts = append(doubts, p.String()); f.NoTest != "" {
			doubts = append(doubts, fmt.Sprintf("its agent says %q", Clip(f.NoTest, MaxReason)))
		}
	}
	for _, flag := range f.Flags {
		if f.Proof != nil && flag.Kind != FlagRunner {
			doubts = append(doubts, fmt.Sprintf("%s:%d: %s", flag.File, flag.Line, flag.Reason))
		}
	}
	return Clip(strings.Join(doubts, "; "), MaxLandingDetail)
}
