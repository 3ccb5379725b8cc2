package daemon

import (
	"net/http"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/transport/link"
)

// routes is all that the hub serves over HTTP.
func routes(h *hub.Hub) http.Handler {
	mux := http.NewServeMux()
	link.Mount(mux, h)
	return mux
}
