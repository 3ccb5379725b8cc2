package messages

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// RawJSON is a value that is already encoded.
type RawJSON = json.RawMessage

// JSON encodes v compactly and leaves <, > and & as they are.
func JSON(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	return buf.Bytes()[:buf.Len()-1], nil
}

// MustJSON is JSON for crewlatch's own types, where a failure is a bug.
func MustJSON(v any) []byte {
	data, err := JSON(v)
	if err != nil {
		panic(fmt.Sprintf("encoding %T: %v", v, err))
	}
	return data
}

// As returns v as a T. A value that crossed the link or came from the store is
// a json.RawMessage; one that stayed in the process is a T already.
func As[T any](v any) (T, error) {
	if typed, ok := v.(T); ok {
		return typed, nil
	}
	var typed T
	raw, ok := v.(json.RawMessage)
	if !ok {
		return typed, Errorf(Internal, "got a %T where a %T was expected", v, typed)
	}
	if err := json.Unmarshal(raw, &typed); err != nil {
		return typed, Errorf(Internal, "decoding a %T: %v", typed, err)
	}
	return typed, nil
}

// Event is something that the hub announces on a session's watch stream.
// A session skips the topics that nobody has subscribed to.
type Event struct {
	// Topic is the result of the body's Topic method if it has one, else its type's name.
	Topic string `json:"topic"`
	// Body is read with As.
	Body any `json:"body"`
}

// NewEvent wraps an event struct.
func NewEvent(body any) Event {
	if narrowed, ok := body.(interface{ Topic() string }); ok {
		return Event{Topic: narrowed.Topic(), Body: body}
	}
	return Event{Topic: Name(body), Body: body}
}
