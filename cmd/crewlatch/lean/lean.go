// Package lean keeps a session and a hook to one core from their first moments. Doing so later costs a tenth of their start
// and of their memory, since each core has by then been given a heap of its own. The package imports next to nothing,
// so that it is initialised before the libraries.
package lean

import (
	"os"

	"github.com/crewlatch/crewlatch/internal/cores"
)

func init() {
	if len(os.Args) > 1 && (os.Args[1] == "serve" || os.Args[1] == "hook") {
		cores.Narrow()
	}
}
