package daemon

import (
	"net/http"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/retriever"
)

// routes is what the hub serves both on its socket and to keys.
func routes(h *hub.Hub) http.Handler {
	mux := http.NewServeMux()
	link.Mount(mux, h)
	retriever.Mount(mux, h)
	return retriever.Witnessed(h, mux)
}
