// Package messages holds the plain values that crewlatch's actors exchange:
// requests, replies, events, stored records, error codes and limits.
//
// A request's type name is its name on the link, and its JSON keys are the wire
// format. They may change with any release. A request whose meaning changes gets
// a new name, so that a session of another release is told to restart. Only the
// types that the root package takes or returns are public API.
package messages

import (
	"reflect"
	"time"
)

// Kind says how the link and the hub treat a request.
type Kind int

const (
	// KindRead changes nothing, so it can simply be sent again.
	KindRead Kind = iota
	// KindWrite travels under a request id, so that a retry takes effect once.
	KindWrite
	// KindRelease is a write that ends or frees something. It is still
	// accepted when the disk is too full for other writes.
	KindRelease
	// KindLocal passes between actors of one process and has no route.
	KindLocal
)

// Message is any request.
type Message interface {
	RequestKind() Kind
}

// Request is a message that is answered with an R. A struct becomes one by
// embedding Read, Write, Release or Local.
type Request[R any] interface {
	Message
	answeredBy(R)
}

// Read marks a request of KindRead.
type Read[R any] struct{}

// Write marks a request of KindWrite.
type Write[R any] struct{}

// Release marks a request of KindRelease.
type Release[R any] struct{}

// Local marks a request of KindLocal.
type Local[R any] struct{}

// RequestKind implements Message.
func (Read[R]) RequestKind() Kind { return KindRead }

// RequestKind implements Message.
func (Write[R]) RequestKind() Kind { return KindWrite }

// RequestKind implements Message.
func (Release[R]) RequestKind() Kind { return KindRelease }

// RequestKind implements Message.
func (Local[R]) RequestKind() Kind { return KindLocal }

func (Read[R]) answeredBy(R)    {}
func (Write[R]) answeredBy(R)   {}
func (Release[R]) answeredBy(R) {}
func (Local[R]) answeredBy(R)   {}

// Writes reports whether requests of this kind need a request id.
func (k Kind) Writes() bool { return k == KindWrite || k == KindRelease }

// Done is the reply of a request that has nothing to report.
type Done struct{}

// Waiter is a request that the hub may hold until something happens.
type Waiter interface {
	// MaxWait is the longest hold, summed over retries.
	MaxWait() time.Duration
}

// Patient is a request whose work may take longer than AskTimeout.
type Patient interface {
	Patience() time.Duration
}

// Validate checks v if it has a Validate method. Sessions and the hub both call it.
func Validate(v any) error {
	if checked, ok := v.(interface{ Validate() error }); ok {
		return checked.Validate()
	}
	return nil
}

// Name is the name on the link of a request or event.
func Name(v any) string { return reflect.TypeOf(v).Name() }

// LocalTenant is the tenant of everything that reaches a hub without a key.
const LocalTenant = "local"

// Caller says on whose behalf a request is made.
type Caller struct {
	// Tenant, Key and Role are stamped by the hub's side of the link and never read from the wire.
	Tenant string `json:"-"`
	// Key is the id of the caller's key, and stands for its machine. It is empty on the hub's own.
	Key     string `json:"-"`
	Role    Role   `json:"-"`
	Agent   string `json:"agent,omitempty"`
	Session string `json:"session,omitempty"`
	Project string `json:"project,omitempty"`
}

// Envelope is what travels with a request.
type Envelope struct {
	Caller Caller `json:"caller"`
	// RequestID is the same on every attempt at one write.
	RequestID string `json:"request_id,omitempty"`
	// Key is the idempotency key that a write commits with, or nil.
	Key *KeyUse `json:"key,omitempty"`
	// Once is set in place of a RequestID on a link that cannot lose a reply, and so never sends a write again.
	Once bool `json:"-"`
	// Wait is what is left of a Waiter's MaxWait.
	Wait time.Duration `json:"wait_ns,omitempty"`
}

// Seconds converts a number of seconds given by a user, held within [least, most].
func Seconds(s float64, least, most time.Duration) time.Duration {
	switch {
	case s >= most.Seconds():
		return most
	case s > least.Seconds():
		return time.Duration(s * float64(time.Second))
	default:
		return least
	}
}

// Limit returns a page size: fallback for 0, else n held within [1, most].
func Limit(n, fallback, most int) int {
	if n == 0 {
		return fallback
	}
	return min(max(n, 1), most)
}

// Stamp is t as results and records carry it: UTC, in whole milliseconds.
func Stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
