package retriever

import (
	"context"
	"net/http"
	"os"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
)

// Witnessed checks the witness header before next runs, and gives the current head with its answer.
// The header is required of a key on the API's routes, and is checked wherever else it is sent.
func Witnessed(h *hub.Hub, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peer, known := link.PeerOf(r.Context())
		mayList := peer.Key != "" && peer.Role.Allows(messages.ListToolSpecs{})
		if !known || r.Header.Get(lastKnownHeader) == "" && (!mayList || !serves(r)) {
			next.ServeHTTP(w, r)
			return
		}
		by := peer.Stamp(messages.Caller{})
		w = link.BeforeHeader(w, currentHead(context.WithoutCancel(r.Context()), h, by, w.Header()))
		if err := checkWitness(r, h, by); err != nil {
			Refuse(w, r, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func currentHead(ctx context.Context, h *hub.Hub, by messages.Caller, header http.Header) func() {
	return func() {
		if now, err := hub.AskOwn(ctx, h, by, messages.Witness{}); err == nil {
			header.Set(currentHeader, now.Head)
		}
	}
}

func checkWitness(r *http.Request, h *hub.Hub, by messages.Caller) error {
	precondition := func(reason, text string) error {
		return messages.Errorf(messages.InvalidInput, "%s", text).With(messages.RetrieveFailure{Status: http.StatusPreconditionFailed, Reason: reason})
	}
	switch known := r.Header.Get(lastKnownHeader); {
	case known == "" && r.Header.Get(bootstrapHeader) != "true":
		return precondition("witness_header_missing", "send "+lastKnownHeader+", or the first time "+bootstrapHeader+": true")
	case known == "":
		first, err := hub.AskOwn(r.Context(), h, by, messages.UseBootstrap{})
		if err == nil && !first {
			err = precondition(bootstrapConsumed, "this key has used its bootstrap; send the current head in "+lastKnownHeader)
		}
		return err
	case !headPattern().MatchString(known):
		return precondition("witness_header_malformed", lastKnownHeader+" must be a position, a colon and 22 characters of base64url")
	default:
		seen, err := hub.AskOwn(r.Context(), h, by, messages.Witness{Known: known})
		if err == nil && !seen.Signed {
			err = messages.Errorf(messages.WitnessDivergence, "the hub "+diverged).
				With(messages.RetrieveFailure{Status: http.StatusConflict, Reason: string(messages.WitnessDivergence)})
		}
		return err
	}
}

// Witness is the client's side for a team hub, whose link carries the same header.
type Witness struct{ w *witness }

// NewWitness keeps the head of a key in a data directory. The address plays no
// part in that, since a hub that is restored often comes back under another.
func NewWitness(opts ClientOptions) Witness {
	w := newWitness(opts.Home, "", opts.Key, opts.Log)
	w.state.Server = opts.URL
	return Witness{w}
}

// Send sends r with the last known head, and notes the answer's.
func (w Witness) Send(next http.RoundTripper, r *http.Request) (*http.Response, error) {
	head, _ := w.w.head()
	if head == "" {
		head = messages.ZeroHead
	}
	r.Header.Set(lastKnownHeader, head)
	response, err := next.RoundTrip(r)
	if err == nil {
		w.w.answer(head, response)
	}
	return response, err
}

// Forget deletes the file, for a key that will not be used again.
func (w Witness) Forget() { _ = os.Remove(w.w.path) }
