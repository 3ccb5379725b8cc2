package link

import (
	"net/url"

	"github.com/crewlatch/crewlatch/messages"
)

// A request is POSTed to askPath and its type's name. Status 200 carries the
// reply, and any other a messages.Error. A messages.Join POSTed to watchPath is
// answered with one frame per line for as long as the stream lasts.
const (
	askPath   = "/link/v1/ask/"
	watchPath = "/link/v1/watch"
)

// ask is the body of a request. B is the request when written and raw JSON when read.
type ask[B any] struct {
	messages.Envelope
	Body B `json:"body"`
}

// frame is an event, or as the last line the reason why the stream ends.
type frame[B any] struct {
	Topic string          `json:"topic,omitempty"`
	Body  B               `json:"body,omitempty"`
	End   *messages.Error `json:"end,omitempty"`
}

// PathOf returns the route of a request.
func PathOf(request messages.Message) string { return askPath + url.PathEscape(messages.Name(request)) }
