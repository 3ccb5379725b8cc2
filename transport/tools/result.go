package tools

import (
	"github.com/crewlatch/crewlatch/messages"
)

// Result is how a call ended: with a Value or with an Err.
type Result struct {
	// Value is read with messages.As.
	Value any
	Err   *messages.Error
	Notes Notes
}

// Notes are the keys that the path adds to any tool's result.
type Notes struct {
	Replayed   bool `json:"replayed,omitempty"`
	Cached     bool `json:"cached,omitempty"`
	UnreadMail int  `json:"unread_mail,omitempty"`
	// NoProject says why the session has no project, if so.
	NoProject string `json:"no_project,omitempty"`
	// LostLocks passed on while the session was cut off from a team hub. Each is told once.
	LostLocks []messages.LostLock `json:"lost_locks,omitempty"`
}

// Failure returns the result of a call that failed.
func Failure(err error) Result { return Result{Err: messages.AsError(err)} }

// JSON returns the one object that callers see, and whether its "ok" is true.
func (r Result) JSON() (object []byte, ok bool) {
	if r.Err != nil {
		failure := *r.Err
		failure.Details = nil
		return mergeObjects([]byte(`{"ok":false}`), messages.MustJSON(failure), r.Err.Details, messages.MustJSON(r.Notes)), false
	}
	value, err := messages.JSON(r.Value)
	if err != nil {
		return Failure(unwritable(err)).JSON()
	}
	if value[0] != '{' {
		value = append(append([]byte(`{"result":`), value...), '}')
	}
	return mergeObjects([]byte(`{"ok":true}`), value, messages.MustJSON(r.Notes)), true
}

func unwritable(err error) *messages.Error {
	return messages.Errorf(messages.Internal, "the tool ran, but its result cannot be written as JSON: %v", err)
}

// mergeObjects adds the members of compact JSON objects to the first, which is not empty.
func mergeObjects(first []byte, others ...[]byte) []byte {
	for _, object := range others {
		if len(object) > len("{}") {
			first = append(append(first[:len(first)-1], ','), object[1:]...)
		}
	}
	return first
}
