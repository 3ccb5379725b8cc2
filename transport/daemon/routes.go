package daemon

import (
	"net/http"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/retriever"
)

// routes is all that the hub serves over HTTP.
func routes(h *hub.Hub) http.Handler {
	mux := http.NewServeMux()
	link.Mount(mux, h)
	retriever.Mount(mux, h)
	return mux
}
