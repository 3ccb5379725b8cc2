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

	// MaxSuperseded and MaxMemoryFiles bound the ids and the files that one memory names.
	MaxSuperseded  = 10
	MaxMemoryFiles = 16
	// KeptPasses is how many memories of its passes a gate keeps in a project.
	KeptPasses = 10
)

// Scopes of a memory, and of a key of shared state.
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
	// Supersedes are memories that this one replaces. They leave recall, with their identical copies, and become its history.
	Supersedes []uint64 `json:"supersedes,omitempty" desc:"ids that this corrects"`
	// Files are paths in the work tree. Once one of them changes, recall marks the memory as stale.
	Files []string `json:"files,omitempty" desc:"stale once these change"`
	// Pinned puts the memory into the briefing of each new conversation.
	Pinned bool `json:"pinned,omitempty" desc:"tell every new conversation"`
	// FileSums has the checksum of each of Files. The session sets it.
	FileSums []string `json:"file_sums,omitempty"`
}

// Remembered answers Remember.
type Remembered struct {
	ID uint64 `json:"id"`
	// Superseded has the ids that were replaced: those asked for, and identical copies of them.
	Superseded []uint64 `json:"superseded,omitempty"`
	// Similar has memories that share most of their words with the new one. They stay until someone supersedes them.
	Similar []SimilarMemory `json:"similar,omitempty"`
}

// SimilarMemory is a memory that a new one may repeat or contradict.
type SimilarMemory struct {
	ID uint64 `json:"id"`
	// Content is cut if it is long.
	Content string `json:"content"`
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
	case slices.ContainsFunc(r.Tags, isGateTag):
		return Errorf(Denied, "only crewlatch writes a tag that starts with %q, when that gate passes; run it with loop_run", GateTagPrefix)
	case len(r.Supersedes) > MaxSuperseded:
		return Errorf(InvalidInput, "supersedes has %d ids; the limit is %d", len(r.Supersedes), MaxSuperseded)
	case len(r.Files) > MaxMemoryFiles || len(r.FileSums) > MaxMemoryFiles:
		return Errorf(InvalidInput, "files has %d paths; the limit is %d", len(r.Files), MaxMemoryFiles)
	}
	for _, file := range slices.Concat(r.Files, r.FileSums) {
		if err := CheckText("a path in files", file, MaxFilePath); err != nil {
			return err
		}
	}
	return cmp.Or(checkScope(r.Scope), checkTags(r.Tags))
}

func checkScope(scope string) error {
	if scope != "" && scope != ScopeProject && scope != ScopeGlobal {
		return Errorf(InvalidInput, "scope must be project or global, not %q", Clip(scope, 40))
	}
	return nil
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

// Recall searches the memories of the caller's project and the global ones. Without a Query it lists the newest.
type Recall struct {
	Read[Recalled]
	Query  string   `json:"query,omitempty"`
	Limit  int      `json:"limit,omitempty" default:"10"`
	Offset int      `json:"offset,omitempty"`
	Tags   []string `json:"tags,omitempty" desc:"all must be present"`
	Since  Since    `json:"since,omitempty" desc:"ISO time, or an age like 2h, 7d"`
	// ID asks for one memory and its history, newest first, in place of a search.
	ID uint64 `json:"id,omitempty" desc:"one memory and its history"`
}

// Validate checks the limits.
func (r Recall) Validate() error {
	if r.Offset < 0 || r.Offset > MaxRecallOffset {
		return Errorf(InvalidInput, "offset must lie in 0..%d, not %d", MaxRecallOffset, r.Offset)
	}
	if r.ID != 0 && (r.Query != "" || len(r.Tags) > 0 || r.Since != "") {
		return Errorf(InvalidInput, "id names one memory, so it goes without query, tags and since")
	}
	if r.Query != "" {
		if err := CheckText("query", r.Query, MaxQueryLength); err != nil {
			return err
		}
	}
	return cmp.Or(checkTags(r.Tags), r.Since.check("since"))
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
	// Score lies in 0..1. A memory of average length that holds each word of the query once has 0.8. Without a query it is 0.
	Score     float64   `json:"score"`
	Author    string    `json:"author"`
	Tags      []string  `json:"tags"`
	CreatedAt time.Time `json:"created_at"`
	Pinned    bool      `json:"pinned,omitempty"`
	// Scope is ScopeGlobal, or empty for a memory of the project.
	Scope string `json:"scope,omitempty"`
	// Supersedes and SupersededBy link a memory to its history.
	Supersedes   []uint64 `json:"supersedes,omitempty"`
	SupersededBy uint64   `json:"superseded_by,omitempty"`
	Files        []string `json:"files,omitempty"`
	// Stale says that StaleFiles, which are some of Files, have changed or gone since the memory was stored.
	Stale      bool     `json:"stale,omitempty"`
	StaleFiles []string `json:"stale_files,omitempty"`
	// FileSums goes from the hub to the session, which compares it with the files and clears it.
	FileSums []string `json:"file_sums,omitempty"`
}

// RecallNotes asks for the memories that a briefing shows: the pinned ones, then a few that fit the task.
type RecallNotes struct {
	Read[Notes]
	Task string `json:"task,omitempty"`
}

// Notes answers RecallNotes. The contents are cut, so that all fit a fixed budget.
type Notes struct {
	Notes []Recollection `json:"notes"`
	// MorePinned says that some pinned memories did not fit.
	MorePinned bool `json:"more_pinned,omitempty"`
}

// Forget deletes a memory that the caller can see.
type Forget struct {
	Release[Forgotten]
	ID uint64 `json:"id" required:"true"`
}

// Forgotten answers Forget.
type Forgotten struct {
	ID uint64 `json:"id"`
	// Copy is the newest identical memory that remains, and that recall now shows in its place.
	Copy uint64 `json:"copy,omitempty"`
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
	Pinned    bool      `json:"pinned,omitempty"`
	// SupersededBy is set in a record of the history.
	Supersedes   []uint64 `json:"supersedes,omitempty"`
	SupersededBy uint64   `json:"superseded_by,omitempty"`
	// Files lie in the project FilesIn, which matters for a global memory.
	Files    []string `json:"files,omitempty"`
	FileSums []string `json:"file_sums,omitempty"`
	FilesIn  string   `json:"files_in,omitempty"`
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
