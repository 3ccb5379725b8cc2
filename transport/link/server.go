package link

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
)

type peerKey struct{}

// WithPeer marks a connection's or request's context with who is calling. Without it a request is denied.
func WithPeer(ctx context.Context, peer Peer) context.Context {
	return context.WithValue(ctx, peerKey{}, peer)
}

// PeerOf returns what WithPeer has stored.
func PeerOf(ctx context.Context) (Peer, bool) {
	peer, ok := ctx.Value(peerKey{}).(Peer)
	return peer, ok
}

// Mount adds the link's routes to mux.
func Mount(mux *http.ServeMux, h *hub.Hub) {
	mux.HandleFunc("POST "+askPath+"{operation}", func(w http.ResponseWriter, r *http.Request) {
		reply, err := serveAsk(h, w, r)
		if err != nil {
			WriteError(w, explain(r.Context(), err))
			return
		}
		WriteJSON(w, http.StatusOK, reply)
	})
	mux.HandleFunc("POST "+watchPath, func(w http.ResponseWriter, r *http.Request) { serveWatch(h, w, r) })
}

func serveAsk(h *hub.Hub, w http.ResponseWriter, r *http.Request) (any, error) {
	body, peer, err := readRequest[ask[messages.RawJSON]](w, r)
	if err != nil {
		return nil, err
	}
	request, err := h.Decode(r.PathValue("operation"), body.Body)
	if err != nil {
		return nil, err
	}
	return InProcess{h, peer}.Ask(r.Context(), body.Envelope, request)
}

func serveWatch(h *hub.Hub, w http.ResponseWriter, r *http.Request) {
	join, peer, err := readRequest[messages.Join](w, r)
	if err != nil {
		WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	// A write fails only on a dead connection, which also ends the request's context and so the watch.
	send := func(f frame[any]) {
		_, _ = w.Write(append(messages.MustJSON(f), '\n'))
		_ = http.NewResponseController(w).Flush()
	}
	err = InProcess{h, peer}.Watch(r.Context(), join, func(e messages.Event) { send(frame[any]{Topic: e.Topic, Body: e.Body}) })
	send(frame[any]{End: explain(r.Context(), err)})
}

// explain gives the reason of a request that the hub's side has cut off, in place of whatever ended its wait.
func explain(ctx context.Context, err error) *messages.Error {
	if reason, given := errors.AsType[*messages.Error](context.Cause(ctx)); given {
		return reason
	}
	return messages.AsError(err)
}

// readRequest reads the body to its end, after which net/http notices a client that goes away.
func readRequest[T any](w http.ResponseWriter, r *http.Request) (value T, peer Peer, err error) {
	peer, known := PeerOf(r.Context())
	if !known {
		return value, peer, messages.Errorf(messages.Denied, "this connection may not use the hub")
	}
	data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, messages.MaxLineBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return value, peer, messages.Errorf(messages.TooLarge, "the request is larger than %d bytes", messages.MaxLineBytes)
	}
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		return value, peer, messages.Errorf(messages.InvalidInput, "the request is malformed: %v", err)
	}
	return value, peer, nil
}

// statuses are for logs and proxies. Clients go by the code in the body.
var statuses = map[messages.Code]int{
	messages.TooLarge:       http.StatusRequestEntityTooLarge,
	messages.NotFound:       http.StatusNotFound,
	messages.Denied:         http.StatusForbidden,
	messages.HubUnreachable: http.StatusServiceUnavailable,
	messages.HubOutdated:    http.StatusNotImplemented,
	messages.Overloaded:     http.StatusTooManyRequests,
	messages.StorageFull:    http.StatusInsufficientStorage,
	messages.Internal:       http.StatusInternalServerError,
}

// WriteError answers a request with a failure. A status in its details comes first.
func WriteError(w http.ResponseWriter, err error) {
	failure := messages.AsError(err)
	var details messages.RetrieveFailure
	_ = json.Unmarshal(failure.Details, &details) // Most have no details, or others.
	WriteJSON(w, cmp.Or(details.Status, statuses[failure.Code], http.StatusBadRequest), failure)
}

// WriteJSON answers a request with a value.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	data := messages.MustJSON(value)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(data) // A client that has gone retries under the same request id.
}
