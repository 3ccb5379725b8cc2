package daemon

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
)

const (
	// dumpPath is served on the socket only. A dump's end is told in outcomeTrailer: dumpOK, or the error.
	dumpPath       = "/operator/v1/dump/"
	outcomeTrailer = "Crewlatch-Outcome"
	dumpOK         = "ok"
	// dumpStall is how long a reader may hold up a dump, and with it the hub's shutdown.
	dumpStall = 20 * time.Second
)

// withDumps adds the operator's route in front of the others.
func withDumps(h *hub.Hub, others http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", others)
	mux.HandleFunc("GET "+dumpPath+"{what}", func(w http.ResponseWriter, r *http.Request) {
		serveDump(w, func(w io.Writer) error {
			return h.Dump(w, messages.Dump(r.PathValue("what")), cmp.Or(r.URL.Query().Get("tenant"), messages.LocalTenant))
		})
	})
	return mux
}

func serveDump(w http.ResponseWriter, dump func(io.Writer) error) {
	w.Header().Set("Trailer", outcomeTrailer)
	w.WriteHeader(http.StatusOK)
	outcome := dumpOK
	if err := dump(link.Impatient(w, dumpStall)); err != nil {
		outcome = messages.Clip(err.Error(), 2000)
	}
	w.Header().Set(outcomeTrailer, outcome)
}

// Dump copies a dump of the running hub to w. It fails if the dump is not whole.
func (h Home) Dump(ctx context.Context, w io.Writer, what messages.Dump, tenant string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://hub"+dumpPath+string(what)+"?tenant="+url.QueryEscape(tenant), nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return h.Dial(ctx) }}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return link.ReadError(ctx, resp)
	}
	if _, err := io.Copy(w, resp.Body); err != nil {
		return fmt.Errorf("the %s broke off: %w", what, err)
	}
	if outcome := resp.Trailer.Get(outcomeTrailer); outcome != dumpOK {
		return fmt.Errorf("the %s failed: %s", what, cmp.Or(outcome, resp.Status))
	}
	return nil
}

// Restore makes the home's store from a backup. The home must have none.
func (h Home) Restore(ctx context.Context, backup io.Reader, log *slog.Logger) (records int, err error) {
	lock, err := h.claimEmpty(ctx)
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	if records, err = hub.Restore(h.Path(storeDir), backup, log); err != nil {
		return 0, err
	}
	return records, h.unmarkMember() // A backup holds no membership: this is a single hub.
}
