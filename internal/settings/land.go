package settings

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/headless"
)

// The styles of Land.
const (
	StyleMerge  = "merge"
	StyleSquash = "squash"
)

// What becomes of a task whose change no test shows.
const (
	// ProofAsk sends it back once, and then lands it as unverified.
	ProofAsk     = "ask"
	ProofRequire = "require"
	ProofOff     = "off"
)

// The values of Via and Merge.
const (
	ViaPush        = "push"
	ViaPullRequest = "pull-request"
	MergePerson    = "person"
	MergeAuto      = "auto"
)

// Land is the merge queue of a ProjectFile.
type Land struct {
	// Gate names those that must pass on each commit that the target moves to.
	Gate Names `toml:"gate"`
	// Target is the repository's default branch unless set.
	Target string `toml:"target"`
	// Setup is a command that prepares a fresh work tree.
	Setup string `toml:"setup"`
	// SetupInputs are globs of the files that Setup reads. What it made is kept for as long as they stay the same.
	SetupInputs []string `toml:"setup_inputs"`
	// Proof is ProofAsk unless set.
	Proof string `toml:"proof"`
	// Review is a host whose agent reads each task's work before it is queued, and ReviewCommand any command that does.
	Review        string `toml:"review"`
	ReviewCommand string `toml:"review_command"`
	// Style is StyleMerge unless set.
	Style string `toml:"style"`
	// Remote has the target. Without one nothing is ever pushed.
	Remote string `toml:"remote"`
	// Via is how work reaches the remote's target, and is ViaPush unless set.
	Via string `toml:"via"`
	// Merge is who merges a pull request, and is MergePerson unless set.
	Merge string `toml:"merge"`
	// Forge is the web address of the remote's forge, where that does not follow from the remote's own.
	Forge string `toml:"forge"`
	// Trees is the directory for the work trees of tasks, from the project's root in the main work tree.
	Trees string `toml:"trees"`
}

// Names is a list that may be written as one name.
type Names []string

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Names) UnmarshalText(text []byte) error {
	*n = Names{string(text)}
	return nil
}

// Check says what is wrong with the section.
func (l Land) Check() error {
	switch {
	case len(l.Gate) == 0 || slices.Contains(l.Gate, ""):
		return errors.New(`[land] needs gate = "NAME" or gate = ["NAME", "OTHER"], with the names of declared gates`)
	case l.Style != "" && l.Style != StyleMerge && l.Style != StyleSquash:
		return fmt.Errorf(`[land] has style = %q; write "merge" or "squash"`, l.Style)
	case !slices.Contains([]string{"", ProofAsk, ProofRequire, ProofOff}, l.Proof):
		return fmt.Errorf(`[land] has proof = %q; write "ask", "require" or "off"`, l.Proof)
	case l.Review != "" && l.ReviewCommand != "":
		return errors.New("[land] has both review and review_command; keep one")
	case l.Review != "" && !slices.Contains(headless.Names(), l.Review):
		return fmt.Errorf("[land] has review = %q; the hosts are %s", l.Review, strings.Join(headless.Names(), ", "))
	case l.Via != "" && l.Via != ViaPush && l.Via != ViaPullRequest:
		return fmt.Errorf(`[land] has via = %q; write "push" or "pull-request"`, l.Via)
	case l.Via == ViaPullRequest && l.Remote == "":
		return errors.New(`[land] has via = "pull-request", which needs a remote, as in remote = "origin"`)
	case l.Merge != "" && (l.Via != ViaPullRequest || l.Merge != MergePerson && l.Merge != MergeAuto):
		return fmt.Errorf(`[land] has merge = %q; write "person" or "auto", together with via = "pull-request"`, l.Merge)
	case strings.HasPrefix(l.Remote, "-"):
		return fmt.Errorf("[land] has remote = %q, which is no remote's name", l.Remote)
	default:
		return nil
	}
}
