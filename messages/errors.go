package messages

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"
)

// Code names a kind of failure. Programs branch on it; the text is for people and models.
type Code string

// Codes that all capabilities share.
const (
	InvalidInput   Code = "invalid_input"
	TooLarge       Code = "too_large"
	NotFound       Code = "not_found"
	Denied         Code = "denied"
	HubUnreachable Code = "hub_unreachable"
	HubOutdated    Code = "hub_outdated"
	Overloaded     Code = "overloaded"
	StorageFull    Code = "storage_full"
	Cancelled      Code = "cancelled"
	Internal       Code = "internal"
)

// Error is a failure as callers see it.
type Error struct {
	Code Code `json:"code"`
	// Message says what happened and what to do.
	Message string `json:"error"`
	// Retryable says that the same call may succeed later.
	Retryable   bool    `json:"retryable,omitempty"`
	RetryAfterS float64 `json:"retry_after_s,omitempty"`
	// Details is a JSON object whose keys join the others in a tool's result.
	Details json.RawMessage `json:"details,omitempty"`
}

// Errorf returns a failure that is retryable if its code is one of the passing ones.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{
		Code:      code,
		Message:   fmt.Sprintf(format, args...),
		Retryable: code == HubUnreachable || code == Overloaded || code == StorageFull,
	}
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// Is lets errors.Is find context.Canceled in a Cancelled failure.
func (e *Error) Is(target error) bool { return e.Code == Cancelled && target == context.Canceled }

// RetryAfter marks e as worth trying again after d.
func (e *Error) RetryAfter(d time.Duration) *Error {
	e.Retryable, e.RetryAfterS = true, max(d, time.Millisecond).Round(time.Millisecond).Seconds()
	return e
}

// With attaches the fields of a struct as e's details.
func (e *Error) With(details any) *Error {
	e.Details = MustJSON(details)
	return e
}

// AsError returns err as callers see it. An error that has no code is Internal.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return Errorf(Cancelled, "the call was given up before it finished (%v)", err)
	}
	return Errorf(Internal, "%v", err)
}

// CodeOf returns err's code, or "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	return AsError(err).Code
}

// CheckText requires the named argument to hold 1 to most characters, not all blank.
func CheckText(name, value string, most int) error {
	if strings.TrimSpace(value) == "" {
		return Errorf(InvalidInput, "%s must not be empty", name)
	}
	if !utf8.ValidString(value) {
		return Errorf(InvalidInput, "%s is not valid UTF-8", name)
	}
	if n := utf8.RuneCountInString(value); n > most {
		return Errorf(InvalidInput, "%s has %d characters; the limit is %d", name, n, most)
	}
	return nil
}

// CheckNotNegative requires the named argument to be 0 or more.
func CheckNotNegative[N int | int64 | float64](name string, value N) error {
	if value >= 0 {
		return nil
	}
	return Errorf(InvalidInput, "%s must be 0 or more, not %v", name, value)
}

// Clip cuts s to at most n bytes, between characters, and marks the cut.
func Clip(s string, n int) string {
	const mark = "…"
	if len(s) <= n {
		return s
	}
	n = max(n-len(mark), 0)
	for n > 0 && !utf8.RuneStart(s[n]) {
		n--
	}
	return s[:n] + mark
}
