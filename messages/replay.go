package messages

import "time"

// Limits of replay and of the response cache.
const (
	// MaxIdempotencyKey is in characters.
	MaxIdempotencyKey = 255
	// KeyRetention is how long a key lasts after its record was last written.
	KeyRetention = min(24*time.Hour, maxRetention)
	// MaxOutcomeBytes bounds a stored result together with its sources.
	MaxOutcomeBytes = 12 << 20
	// MaxSources bounds the files and directories of one lineage. With more it is unknown.
	MaxSources = 250_000
	// MaxCachedResponses and MaxCachedBytes bound one session's response cache.
	MaxCachedResponses = 4096
	MaxCachedBytes     = 64 << 20
)

// The failures of a call with an idempotency key.
const (
	// KeyConflict says that the key was used for another call.
	KeyConflict Code = "replay.key_conflict"
	// OutcomeUnknown says that the call may have run, and will not be run again.
	OutcomeUnknown Code = "replay.outcome_unknown"
	// ResultNotReleased says that the call has run, and its result is withheld. Its details are Withheld.
	ResultNotReleased Code = "replay.completed_result_not_released"
	// KeyTaken tells a session to read the key's record. Callers never see it.
	KeyTaken Code = "replay.key_taken"
)

// WithholdReason says why a result is not released.
type WithholdReason string

// The reasons.
const (
	// SourceUnavailable: something that the result was derived from is gone, changed or denied.
	SourceUnavailable WithholdReason = "store.source_unavailable"
	// NoSourceAuthority: the lineage is unknown, and the project is protected.
	NoSourceAuthority WithholdReason = "store.no_source_authority"
	// ResultNotKept: the result was larger than MaxOutcomeBytes.
	ResultNotKept WithholdReason = "store.result_not_kept"
	// ToolDenied: the policy now denies the tool.
	ToolDenied WithholdReason = "policy.tool_denied"
)

// Withheld is the details of ResultNotReleased.
type Withheld struct {
	Reasons []WithholdReason `json:"reasons"`
}

// LineageState says what is known of what a result was derived from.
type LineageState string

// The states. Any other value counts as LineageUnknown.
const (
	LineageUnknown    LineageState = ""
	LineageSources    LineageState = "sources"
	LineageSourceFree LineageState = "source-free"
)

// Lineage is what a result was derived from.
type Lineage struct {
	State   LineageState `json:"state,omitempty"`
	Sources []Source     `json:"sources,omitempty"`
}

// SourceKind says what a Source's Sum covers.
type SourceKind string

// The kinds.
const (
	// SourceFile: a file's bytes.
	SourceFile SourceKind = ""
	// SourceBinary: the first bytes of a file, which showed that it is not text.
	SourceBinary SourceKind = "binary"
	// SourceDir: a directory's names and their types.
	SourceDir SourceKind = "dir"
	// SourceAbsent: nothing, as the path did not exist.
	SourceAbsent SourceKind = "absent"
	// SourceUnread: the attributes of something that could not be read.
	SourceUnread SourceKind = "unread"
)

// Source is one thing that was read.
type Source struct {
	// Path is relative to the work tree and passes through no link.
	Path string `json:"path"`
	// Named is the path as the tool gave it. It is empty for one that a walk found.
	Named string     `json:"named,omitempty"`
	Kind  SourceKind `json:"kind,omitempty"`
	Sum   uint64     `json:"sum"`
	// Rules marks a file of ignore rules, which is read whatever the policy says.
	Rules bool `json:"rules,omitempty"`
	// Listed are the entries of a directory that a tool was shown, a directory's with a final slash.
	Listed []string `json:"listed,omitempty"`
	// Stamp sums up attributes that any change to the source must change, or is 0. It holds on one machine only.
	Stamp uint64 `json:"-"`
}

// KeyState is how far a keyed call has come.
type KeyState string

// The states.
const (
	// KeyFree has no record.
	KeyFree KeyState = ""
	// KeyClaimed is a command that may have started.
	KeyClaimed KeyState = "claimed"
	// KeyApplied is an effect in the hub. The Outcome's Value is the hub's reply, from which the tool makes its result.
	KeyApplied KeyState = "applied"
	// KeyJob is a command that goes on as a job. The Outcome is its first result.
	KeyJob KeyState = "job"
	// KeyDone has the final Outcome.
	KeyDone KeyState = "done"
)

// KeyUse is one attempt at a call under an idempotency key.
type KeyUse struct {
	Key string `json:"key"`
	// Fingerprint sums up the project, the tool and the arguments.
	Fingerprint string `json:"fingerprint"`
	// Attempt is unique. Only the attempt that made a record may change it.
	Attempt string `json:"attempt"`
	// State is what the record is to say.
	State KeyState `json:"state,omitempty"`
}

// Validate checks what the hub will store.
func (u KeyUse) Validate() error {
	const maxID = 128
	if len(u.Fingerprint) > maxID || len(u.Attempt) > maxID || len(u.State) > maxID {
		return Errorf(InvalidInput, "a key's fingerprint, attempt and state have at most %d bytes each", maxID)
	}
	return CheckText("the idempotency key", u.Key, MaxIdempotencyKey)
}

// Outcome is how a call ended. With neither Value nor Err, it was too large to keep.
type Outcome struct {
	Value   RawJSON `json:"value,omitempty"`
	Err     *Error  `json:"error,omitempty"`
	Lineage Lineage `json:"lineage,omitzero"`
	// ReadFiles says that the result may hold file text, whatever its lineage.
	ReadFiles bool `json:"read_files,omitempty"`
}

// KeyRecord is what the hub knows about a key.
type KeyRecord struct {
	KeyUse
	Session string `json:"session,omitempty"`
	// Operation names the write that a KeyApplied record was committed with.
	Operation string  `json:"op,omitempty"`
	Outcome   Outcome `json:"outcome,omitzero"`
	// Parts counts the records that hold an Outcome too large to be stored in this one.
	Parts int `json:"parts,omitempty"`
	// Orphaned says that the session ended before the outcome was final. It is worked out on reading.
	Orphaned bool `json:"orphaned,omitempty"`
}

// ClaimKey is the write that a command's key commits with. It has no effect of its own.
type ClaimKey struct{ Write[Done] }

// SettleKey stores a call's outcome, or with KeyFree removes its claim. It fails with KeyTaken if another attempt has the key.
type SettleKey struct {
	Write[Done]
	Use     KeyUse  `json:"use"`
	Outcome Outcome `json:"outcome,omitzero"`
}

// Validate checks the key.
func (s SettleKey) Validate() error { return s.Use.Validate() }

// ReadKey asks for the record of one of the caller's keys. While a live session
// has claimed it for the call with the Fingerprint, the hub holds the request.
type ReadKey struct {
	Read[KeyRecord]
	Key         string `json:"key"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

// MaxWait implements Waiter.
func (r ReadKey) MaxWait() time.Duration {
	if r.Fingerprint == "" {
		return 0
	}
	return 10 * time.Second
}
