package mcpserver

import (
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// maxBytesInFlight bounds the parameters of one connection's unanswered requests.
	maxBytesInFlight = 4 * messages.MaxLineBytes
	// admissionWait is how long reading pauses for room. A burst of quick calls
	// is only slowed down; calls behind a wall of blocked ones are refused.
	admissionWait = time.Second
)

// The messages of the transport actor.
type (
	// admit enters a request, or fails with overloaded or invalid_input.
	admit struct {
		messages.Local[messages.Done]
		id    jsonrpc.ID
		bytes int
	}
	// answer is replied with whether the client still wants the response.
	answer struct {
		messages.Local[bool]
		id jsonrpc.ID
	}
	// abandoned says that the client has cancelled a request.
	abandoned struct{ id jsonrpc.ID }
	// answered says that a response has been written or withheld.
	answered struct{}
	// drain is replied with whether nothing is in flight, as soon as that is so or its wait ends.
	drain struct{ messages.Local[bool] }
)

// transport is the actor that knows which requests of one connection are in
// flight. After a restart it has forgotten them, and their responses just pass.
type transport struct {
	inFlight map[jsonrpc.ID]*flight
	bytes    int
	// writing counts the responses between answer and answered.
	writing int
	// jammed says that an admission has waited in vain and nothing has finished since.
	jammed bool
	// waiting retries the one admit or drain that is parked; the reader sends one at a time.
	waiting func()
}

type flight struct {
	bytes     int
	abandoned bool
}

var transportSpec = actors.Spec{
	Name: "transport", Restarts: actors.StandardBudget, Inline: true,
	Start: func(*actors.Self) (any, error) { return &transport{inFlight: map[jsonrpc.ID]*flight{}}, nil },
	Routes: []actors.Route{
		actors.Handle((*transport).admit), actors.Handle((*transport).answer), actors.Handle((*transport).drain),
		actors.On((*transport).abandoned), actors.On((*transport).answered),
	},
}

func (t *transport) admit(call actors.Call[messages.Done], req admit) {
	switch {
	case t.inFlight[req.id] != nil:
		call.Fail(messages.Errorf(messages.InvalidInput, "a request with this id is still in flight"))
	case len(t.inFlight)+t.writing < messages.MaxCallsInFlight && t.bytes+req.bytes <= maxBytesInFlight:
		t.inFlight[req.id] = &flight{bytes: req.bytes}
		t.bytes += req.bytes
		call.Reply(messages.Done{})
	case t.jammed:
		call.Fail(messages.Errorf(messages.Overloaded, "%d calls with %d bytes are in flight; wait for one to finish, or cancel some", len(t.inFlight), t.bytes))
	default:
		t.waiting = func() { t.admit(call, req) }
		call.Park(func() {
			t.jammed = true
			t.retry()
		})
	}
}

func (t *transport) abandoned(msg abandoned) {
	if f := t.inFlight[msg.id]; f != nil {
		f.abandoned = true
	}
}

// answer frees the id before the response leaves, since the client may use it again at once.
func (t *transport) answer(call actors.Call[bool], req answer) {
	f := t.inFlight[req.id]
	if f != nil {
		delete(t.inFlight, req.id)
		t.bytes -= f.bytes
	}
	t.writing++
	call.Reply(f == nil || !f.abandoned)
}

func (t *transport) answered(answered) {
	t.writing, t.jammed = max(t.writing-1, 0), false
	t.retry()
}

func (t *transport) drain(call actors.Call[bool], req drain) {
	if len(t.inFlight)+t.writing == 0 {
		call.Reply(true)
		return
	}
	t.waiting = func() { t.drain(call, req) }
	call.Park(func() {
		t.waiting = nil
		call.Reply(false)
	})
}

func (t *transport) retry() {
	if waiting := t.waiting; waiting != nil {
		t.waiting = nil
		waiting()
	}
}
