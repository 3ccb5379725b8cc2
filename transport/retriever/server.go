// Package retriever speaks the retriever API over HTTP: the hub's routes, and
// the client of an outside server with its witness header.
package retriever

import (
	"cmp"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
)

const (
	// retrievePath is followed by an entity, or by "tools".
	retrievePath = "/api/v1/retrieve/"
	toolsPath    = retrievePath + "tools"
	// maxRequestBytes leaves room for the longest value that a record can hold.
	maxRequestBytes = 1 << 20
)

// failure is the body of every answer but 200.
type failure struct {
	Error struct {
		Status     int     `json:"status"`
		Code       string  `json:"code,omitempty"`
		Message    string  `json:"message"`
		RetryAfter float64 `json:"retry_after_seconds,omitempty"`
	} `json:"error"`
}

// Mount adds the API's routes to mux. The tenant is that of link.WithPeer.
func Mount(mux *http.ServeMux, h *hub.Hub) {
	mux.Handle("GET "+toolsPath, serve(h, func(*http.Request) (messages.Message, error) { return messages.ListToolSpecs{}, nil }))
	mux.Handle("POST "+retrievePath+"{entity}", serve(h, readRetrieve))
}

func readRetrieve(r *http.Request) (messages.Message, error) {
	var req messages.Retrieve
	data, err := io.ReadAll(r.Body)
	if err == nil {
		err = json.Unmarshal(data, &req)
	}
	if err != nil {
		return nil, messages.Errorf(messages.InvalidInput, "the body must be a JSON object of at most %d bytes: %v", maxRequestBytes, err)
	}
	if req.Op == messages.RetrieveAll {
		return nil, messages.Errorf(messages.InvalidInput, "op must be filter or search").
			With(messages.RetrieveFailure{Status: http.StatusUnprocessableEntity, Reason: "invalid_operation"})
	}
	req.Entity = r.PathValue("entity")
	return req, nil
}

func serve(h *hub.Hub, read func(*http.Request) (messages.Message, error)) http.Handler {
	answer := func(r *http.Request) (any, error) {
		peer, known := link.PeerOf(r.Context())
		if !known {
			return nil, messages.Errorf(messages.Denied, "this connection may not use the hub")
		}
		request, err := read(r)
		if err != nil {
			return nil, err
		}
		return link.InProcess{Hub: h, Peer: peer}.Ask(r.Context(), messages.Envelope{}, request)
	}
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply, err := answer(r)
		if err != nil {
			Refuse(w, r, err)
			return
		}
		link.WriteJSON(w, http.StatusOK, reply)
	}), maxRequestBytes)
}

func serves(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, retrievePath) }

// Refuse answers a request with a failure: in the API's shape on its routes, and elsewhere in the link's.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	failure := messages.AsError(err)
	if failure.RetryAfterS > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(failure.RetryAfterS))))
	}
	if !serves(r) {
		link.WriteError(w, failure)
		return
	}
	body := failureOf(failure)
	link.WriteJSON(w, body.Error.Status, body)
}

var statuses = map[messages.Code]messages.RetrieveFailure{
	messages.InvalidInput:   {Status: http.StatusBadRequest, Reason: "invalid_params"},
	messages.Denied:         {Status: http.StatusForbidden},
	messages.TooLarge:       {Status: http.StatusRequestEntityTooLarge},
	messages.StorageFull:    {Status: http.StatusInsufficientStorage},
	messages.Overloaded:     {Status: http.StatusTooManyRequests},
	messages.HubUnreachable: {Status: http.StatusServiceUnavailable},
}

func failureOf(err *messages.Error) (body failure) {
	details := statuses[err.Code]
	_ = json.Unmarshal(err.Details, &details) // Only some refusals have any.
	body.Error.Status = cmp.Or(details.Status, http.StatusInternalServerError)
	body.Error.Code, body.Error.Message = cmp.Or(details.Reason, string(err.Code)), err.Message
	if err.Code == messages.Overloaded || err.RetryAfterS > 0 {
		body.Error.RetryAfter = max(err.RetryAfterS, 1)
	}
	return body
}
