package messages

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Limits of memory.
const (
	MaxMemoryBytes = 64 << 10
	MaxTags        = 32
	// MaxTagLength and MaxQueryLength are in characters.
	MaxTagLength   = 128
	MaxQueryLength = 2000

	DefaultRecallLimit = 10
	MaxRecallLimit     = 100
	MaxRecallOffset    = 10_000
)

// Scopes of a memory.
const (
	ScopeProject = "project"
	ScopeGlobal  = "global"
)

// Remember stores a memory. It can be found when the reply arrives.
type Remember struct {
	Write[Remembered]
	Content string   `json:"content" required:"true"`
	Tags    []string `json:"tags,omitempty"`
	// Scope is ScopeProject unless set.
	Scope string `json:"scope,omitempty" enum:"project,global"`
}

// Remembered answers Remember.
type Remembered struct {
	ID uint64 `json:"id"`
}

// Validate checks the limits.
func (r Remember) Validate() error {
	switch {
	case len(r.Content) > MaxMemoryBytes:
		return Errorf(TooLarge, "content has %d bytes; the limit is %d. Save it in a file and remember the path", len(r.Content), MaxMemoryBytes)
	case strings.TrimSpace(r.Content) == "":
		return Errorf(InvalidInput, "content must not be empty")
	case !utf8.ValidString(r.Content):
		return Errorf(InvalidInput, "content is not valid UTF-8")
	case r.Scope != "" && r.Scope != ScopeProject && r.Scope != ScopeGlobal:
		return Errorf(InvalidInput, "scope must be project or global, not %q", Clip(r.Scope, 40))
	case slices.ContainsFunc(r.Tags, isGateTag):
		return Errorf(Denied, "only crewlatch writes a tag that starts with %q, when that gate passes; run it with loop_run", GateTagPrefix)
	}
	return checkTags(r.Tags)
}

func checkTags(tags []string) error {
	if len(tags) > MaxTags {
		return Errorf(InvalidInput, "there are %d tags; the limit is %d", len(tags), MaxTags)
	}
	for _, tag := range tags {
		if err := CheckText("a tag", tag, MaxTagLength); err != nil {
			return err
		}
	}
	return nil
}

// Recall searches the memories of the caller's project and the global ones.
type Recall struct {
	Read[Recalled]
	Query  string   `json:"query" required:"true"`
	Limit  int      `json:"limit,omitempty" default:"10"`
	Offset int      `json:"offset,omitempty"`
	Tags   []string `json:"tags,omitempty" desc:"all must be present"`
	Since  Since    `json:"since,omitempty" desc:"ISO time, or an age like 2h, 7d"`
}

// Validate checks the limits.
func (r Recall) Validate() error {
	if r.Offset < 0 || r.Offset > MaxRecallOffset {
		return Errorf(InvalidInput, "offset must lie in 0..%d, not %d", MaxRecallOffset, r.Offset)
	}
	return cmp.Or(CheckText("query", r.Query, MaxQueryLength), checkTags(r.Tags), r.Since.check("since"))
}

// Recalled answers Recall, best first.
type Recalled struct {
	Results          []Recollection `json:"results"`
	Count            int            `json:"count"`
	NoConfidentMatch bool           `json:"no_confident_match"`
	// HasMore says that a call with Offset raised by Count finds more.
	HasMore bool `json:"has_more"`
}

// Recollection is one hit of a Recall.
type Recollection struct {
	ID      uint64 `json:"id"`
	Content string `json:"content"`
	// Score lies in 0..1. A memory of average length that holds each word of the query once has 0.8.
	Score     float64   `json:"score"`
	Author    string    `json:"author"`
	Tags      []string  `json:"tags"`
	CreatedAt time.Time `json:"created_at"`
}

// Forget deletes a memory that the caller can see.
type Forget struct {
	Release[Forgotten]
	ID uint64 `json:"id" required:"true"`
}

// Forgotten answers Forget.
type Forgotten struct {
	ID uint64 `json:"id"`
}

// MemoryRecord is a memory as it is stored.
type MemoryRecord struct {
	ID      uint64   `json:"id"`
	Content string   `json:"content"`
	Author  string   `json:"author"`
	Tags    []string `json:"tags,omitempty"`
	// Project is empty for a global memory.
	Project   string    `json:"project,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

// MaxWatches bounds one tenant's gates that wait for a memory.
const MaxWatches = 65_536

// CheckGate asks whether a memory states Query. If none does, the hub watches for one, and tells the session with WatchNews.
type CheckGate struct {
	Read[GateVerdict]
	Query     string  `json:"query"`
	MinScore  float64 `json:"min_score,omitempty"`
	Tag       string  `json:"tag,omitempty"`
	Since     Since   `json:"since,omitempty"`
	AllowSelf bool    `json:"allow_self,omitempty"`
	// After skips the memories that an earlier verdict has Checked.
	After uint64 `json:"after,omitempty"`
	// Watch is the session's own id for the watch, which replaces any other with that id. It lasts For, at most MaxBlockingWait.
	Watch uint64        `json:"watch,omitempty"`
	For   time.Duration `json:"for_ns,omitempty"`
	// RunID and NextLap, if set, let the hub record the lap that passes, which spares the session a round trip.
	RunID   string `json:"run_id,omitempty"`
	NextLap int    `json:"next_lap,omitempty"`
}

// WatchNews is the event about a session's watches.
type WatchNews struct {
	Passes []WatchPass `json:"passes,omitempty"`
	// Lost says that the hub has forgotten all watches.
	Lost bool `json:"lost,omitempty"`
}

// WatchPass ends a watch.
type WatchPass struct {
	Watch    uint64    `json:"watch"`
	Evidence *Evidence `json:"evidence"`
	// Recorded is the number of the lap with which the hub has ended the run as done, or 0.
	Recorded int `json:"recorded,omitempty"`
}

// Validate checks the limits. It names the fields as loop_run does.
func (c CheckGate) Validate() error {
	if !(c.MinScore >= 0 && c.MinScore <= 1) {
		return Errorf(InvalidInput, "gate_min_score must lie in 0..1, not %v", c.MinScore)
	}
	if c.Tag != "" {
		if err := CheckText("gate_tag", c.Tag, MaxTagLength); err != nil {
			return err
		}
	}
	return cmp.Or(CheckText("gate_query", c.Query, MaxQueryLength), c.Since.check("gate_since"))
}

// GateVerdict answers CheckGate.
type GateVerdict struct {
	// Evidence is set when the gate passes.
	Evidence *Evidence `json:"evidence,omitempty"`
	// NearMiss says why a memory that holds the query's words did not count.
	NearMiss string `json:"near_miss,omitempty"`
	// Checked is the newest memory that this verdict covers.
	Checked uint64 `json:"checked"`
}

// Evidence is the memory that passed a gate.
type Evidence struct {
	MemoryID  uint64    `json:"memory_id"`
	Author    string    `json:"author"`
	CreatedAt time.Time `json:"created_at"`
	// Excerpt is the clause that states the query.
	Excerpt string `json:"excerpt"`
}

// Detail is the evidence as a lap shows it.
func (e *Evidence) Detail() string {
	return fmt.Sprintf("memory %d by %s: %s", e.MemoryID, e.Author, e.Excerpt)
}
