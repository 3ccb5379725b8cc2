package settings

import (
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
	// Gate is required, and names the gates that must pass, in order, on each commit that the target moves to.
	Gate Names `toml:"gate"`
	// Target is the branch to land on. By default it is the one that `origin/HEAD` names, or else main, master or trunk.
	Target string `toml:"target"`
	// Style is "merge" by default, which adds a merge commit. "squash" adds one ordinary commit.
	Style string `toml:"style"`
	// Setup is a command that prepares each place. Without one, crewlatch provides the dependencies.
	Setup string `toml:"setup"`
	// SetupInputs has globs of the files that `setup` reads. What it made is kept for as long as they stay the same.
	SetupInputs []string `toml:"setup_inputs"`
	// Proof says what becomes of a task that no test shows: "ask", which is the default, "require" or "off".
	Proof string `toml:"proof"`
	// Review names a host whose agent reads each task's work before it is queued: claude, codex, gemini or opencode.
	Review string `toml:"review"`
	// ReviewCommand is a command that does so instead.
	ReviewCommand string `toml:"review_command"`
	// Remote names the git remote that has the target. Without one, nothing is ever pushed.
	Remote string `toml:"remote"`
	// Via is how work reaches the remote's target: "push", which is the default, or "pull-request".
	Via string `toml:"via"`
	// Merge is who merges a pull request: "person", which is the default, or "auto".
	Merge string `toml:"merge"`
	// Forge is the web address of the forge, where its port or path does not follow from the remote's. It must be on the same host.
	Forge string `toml:"forge"`
	// Trees is the directory for the work trees of tasks, from the project's root in your checkout.
	Trees string `toml:"trees"`
}

// Names is a list that may be written as one name.
type Names []string

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Names) UnmarshalText(text []byte) error {
	*n = Names{string(text)}
	return nil
}

// CheckLand says what is wrong with [land], which the project must have. file is what to call its settings.
func (p *Project) CheckLand(file string) error {
	key, fault := p.Land.fault()
	if fault == "" {
		return nil
	}
	return fmt.Errorf("%s: [land] %s", p.Position(file, "land", key), fault)
}

func (l Land) fault() (key, text string) {
	switch {
	case len(l.Gate) == 0 || slices.Contains(l.Gate, ""):
		return "gate", `needs gate = "NAME" or gate = ["NAME", "OTHER"], with the names of declared gates`
	case l.Style != "" && l.Style != StyleMerge && l.Style != StyleSquash:
		return "style", fmt.Sprintf(`has style = %q; write "merge" or "squash"`, l.Style)
	case !slices.Contains([]string{"", ProofAsk, ProofRequire, ProofOff}, l.Proof):
		return "proof", fmt.Sprintf(`has proof = %q; write "ask", "require" or "off"`, l.Proof)
	case l.Review != "" && l.ReviewCommand != "":
		return "review_command", "has both review and review_command; keep one"
	case l.Review != "" && !slices.Contains(headless.Names(), l.Review):
		return "review", fmt.Sprintf("has review = %q; the hosts are %s", l.Review, strings.Join(headless.Names(), ", "))
	case l.Via != "" && l.Via != ViaPush && l.Via != ViaPullRequest:
		return "via", fmt.Sprintf(`has via = %q; write "push" or "pull-request"`, l.Via)
	case l.Via == ViaPullRequest && l.Remote == "":
		return "via", `has via = "pull-request", which needs a remote, as in remote = "origin"`
	case l.Merge != "" && (l.Via != ViaPullRequest || l.Merge != MergePerson && l.Merge != MergeAuto):
		return "merge", fmt.Sprintf(`has merge = %q; write "person" or "auto", together with via = "pull-request"`, l.Merge)
	case strings.HasPrefix(l.Remote, "-"):
		return "remote", fmt.Sprintf("has remote = %q, which is no remote's name", l.Remote)
	default:
		return "", ""
	}
}
