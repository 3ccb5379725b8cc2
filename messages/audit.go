package messages

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"time"
)

// Limits of the audit log.
const (
	AuditRetention    = min(400*24*time.Hour, maxRetention)
	DefaultAuditLimit = 50
	MaxAuditLimit     = 2000
)

// AuditBroken says that a tenant's chain does not verify.
const AuditBroken Code = "audit_broken"

// ZeroHead is the head of a chain that has no entry.
const ZeroHead = "0:AAAAAAAAAAAAAAAAAAAAAA"

// AuditEvent is something that the log records.
type AuditEvent struct {
	At time.Time `json:"at"`
	// Action is such as "key.revoked" or "entity.retrieved".
	Action string `json:"action"`
	// Key is empty for the operator.
	Key     string `json:"key,omitempty"`
	Agent   string `json:"agent,omitempty"`
	Subject string `json:"subject"`
	// Detail never holds a record's or a query's values.
	Detail string `json:"detail,omitempty"`
}

// AuditEntry is an event in its place in a chain.
type AuditEntry struct {
	// Position counts from 1.
	Position uint64 `json:"position"`
	AuditEvent
	// Previous and PreviousAt are the Hash and At of the entry before. The second shows whether that one may have expired.
	Previous   []byte    `json:"previous,omitempty"`
	PreviousAt time.Time `json:"previous_at,omitzero"`
	Hash       []byte    `json:"hash"`
	// Signature is the hub's, by Ed25519, of Hash.
	Signature []byte `json:"signature"`
}

// Digest returns what Hash must be: the SHA-256 of the entry's fields, each as its length in bytes, a colon and itself.
func (e AuditEntry) Digest(tenant string) []byte {
	sum := sha256.New()
	for _, field := range []string{
		"crewlatch audit 1", tenant, fmt.Sprint(e.Position), string(e.Previous), e.PreviousAt.UTC().Format(time.RFC3339Nano),
		e.At.UTC().Format(time.RFC3339Nano), e.Action, e.Key, e.Agent, e.Subject, e.Detail,
	} {
		fmt.Fprintf(sum, "%d:%s", len(field), field)
	}
	return sum.Sum(nil)
}

// Head writes the entry as the witness header does.
func (e AuditEntry) Head() string {
	var prefix [16]byte
	copy(prefix[:], e.Signature)
	return fmt.Sprintf("%d:%s", e.Position, base64.RawURLEncoding.EncodeToString(prefix[:]))
}

// ReadAudit asks for entries in order: those after a position, or without one the newest.
type ReadAudit struct {
	Read[AuditPage]
	// Tenant is the caller's unless set. Only the operator may name another.
	Tenant string  `json:"tenant,omitempty"`
	After  *uint64 `json:"after,omitempty"`
	Limit  int     `json:"limit,omitempty"`
}

// AuditPage answers ReadAudit.
type AuditPage struct {
	Tenant  string       `json:"tenant"`
	Entries []AuditEntry `json:"entries"`
	HasMore bool         `json:"has_more"`
	Head    string       `json:"head"`
	// Last is the head's entry, which is kept past AuditRetention. It is nil in an empty chain.
	Last *AuditEntry `json:"last,omitempty"`
	// Now is the hub's time.
	Now time.Time `json:"now"`
	// PublicKey is empty while the hub has signed nothing.
	PublicKey ed25519.PublicKey `json:"public_key,omitempty"`
}

// PendingAudit is an event that has been stored with its effect and has no place in the chain yet.
type PendingAudit struct {
	ID string `json:"id"`
	AuditEvent
}

// AuditVerified is the result of checking a whole chain.
type AuditVerified struct {
	Tenant string `json:"tenant"`
	// Entries were checked. Expired ones came before them.
	Entries   uint64            `json:"entries"`
	Expired   uint64            `json:"expired,omitempty"`
	Head      string            `json:"head"`
	PublicKey ed25519.PublicKey `json:"public_key,omitempty"`
}

// Witness asks for the head of the caller's tenant, and whether the hub has signed another.
type Witness struct {
	Local[Witnessed]
	Known string
}

// Witnessed answers Witness.
type Witnessed struct {
	Head   string
	Signed bool
}

// UseBootstrap is answered with whether the caller's key had not used its one bootstrap yet.
type UseBootstrap struct{ Local[bool] }

// IsWitnessed reports whether a team hub's client sends its last known head with a request.
func IsWitnessed(request Message) bool {
	switch request.(type) {
	case ListToolSpecs, ListEntities, Retrieve, ExportRecords, EntityDeclare, EntityPut, EntityDrop, ImportRecords,
		BindRepresentative, UnbindRepresentative, SettleRun, Repin, ReadAudit:
		return true
	default:
		return false
	}
}
