package retriever

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/internal/private"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	bootstrapHeader = "X-Loopctl-STH-Bootstrap"
	lastKnownHeader = "X-Loopctl-Last-Known-STH"
	currentHeader   = "X-Loopctl-Current-STH"

	bootstrapConsumed = "witness_bootstrap_already_consumed"

	diverged = "does not know a head of its audit chain that it gave out earlier, so it may have been rolled back or replaced. Tell its operator before you rely on its data"

	// witnessDir, in the data directory, holds the heads.
	witnessDir      = "witness"
	maxWitnessBytes = 16 << 10
)

var headPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[0-9]{1,20}:[A-Za-z0-9_-]{22}$`) })

// witnessFile is what a client keeps for one server and key.
type witnessFile struct {
	Server string `json:"server"`
	Head   string `json:"head"`
	// Divergence is the last one met. It stays until the file is deleted.
	Divergence *divergence `json:"divergence,omitempty"`
}

type divergence struct {
	At time.Time `json:"at"`
	// Head is the one that the server did not know.
	Head string `json:"head"`
}

// witness keeps the last head seen from a server. Sessions share it through its file.
type witness struct {
	// path is empty where the head is kept in memory only.
	path string
	log  *slog.Logger
	// first is held by the one request that may bootstrap.
	first chan struct{}

	mu    sync.Mutex
	state witnessFile
	// answered says that the server has run a request. If it gave no head, requests need not take turns for one.
	answered bool
	// refusedZero keeps the file's messages.ZeroHead from being taken up again.
	refusedZero bool
}

func newWitness(home, server, key string, log *slog.Logger) *witness {
	w := &witness{log: log, first: make(chan struct{}, 1), state: witnessFile{Server: server}}
	if home != "" {
		sum := sha256.Sum256([]byte(server + "\x00" + key))
		w.path = filepath.Join(home, witnessDir, hex.EncodeToString(sum[:16])+".json")
	}
	return w
}

// begin returns the head to send, or "" to bootstrap. The caller must call end when its request is over.
func (w *witness) begin(ctx context.Context) (head string, end func(), err error) {
	if head, settled := w.head(); settled {
		return head, func() {}, nil
	}
	select {
	case w.first <- struct{}{}:
	case <-ctx.Done():
		return "", nil, ctx.Err()
	}
	if head, settled := w.head(); settled {
		<-w.first
		return head, func() {}, nil
	}
	return "", func() { <-w.first }, nil
}

func (w *witness) head() (head string, settled bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state.Head == "" {
		if stored := w.read().Head; stored != messages.ZeroHead || !w.refusedZero {
			w.state.Head = stored
		}
	}
	return w.state.Head, w.state.Head != "" || w.answered
}

// answer notes the response to a request that was sent with head. Its status says it all, and no fault in the body may hide that.
func (w *witness) answer(head string, response *http.Response) {
	var met *divergence
	current := response.Header.Get(currentHeader)
	switch {
	case response.StatusCode != http.StatusConflict:
	case head != messages.ZeroHead: // That one stands for an empty chain, so it attests nothing that could be rolled back.
		met = &divergence{At: messages.Stamp(time.Now()), Head: head}
	case !headPattern().MatchString(current) || current == head:
		w.startOver()
		return
	}
	w.saw(response.StatusCode == http.StatusOK, current, met)
}

// startOver has the next request ask for a head.
func (w *witness) startOver() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.state.Head == messages.ZeroHead {
		w.state.Head, w.refusedZero = "", true
	}
}

// saw notes an answer: whether the request ran, and the server's current head if it gave one.
func (w *witness) saw(ran bool, current string, met *divergence) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answered = w.answered || ran
	if headPattern().MatchString(current) && current != w.state.Head {
		w.state.Head = current
	} else if met == nil {
		return
	}
	if w.path == "" {
		return
	}
	if w.state.Divergence = met; met == nil {
		w.state.Divergence = w.read().Divergence
	}
	err := os.MkdirAll(filepath.Dir(w.path), 0o700)
	if err == nil {
		err = private.Replace(w.path, messages.MustJSON(w.state))
	}
	if err != nil {
		w.log.Warn("the server's head is kept in memory only", "error", err)
	}
}

// read ignores a file that is a link, another user's or corrupt.
func (w *witness) read() (state witnessFile) {
	file, err := os.OpenFile(w.path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return witnessFile{}
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return witnessFile{}
	}
	data, err := io.ReadAll(io.LimitReader(file, maxWitnessBytes))
	if err != nil || json.Unmarshal(data, &state) != nil || !headPattern().MatchString(state.Head) {
		return witnessFile{}
	}
	return state
}

// Divergence is a server that was found not to know a head.
type Divergence struct {
	Server string
	At     time.Time
	// File keeps it.
	File string
}

// Divergences returns those that the clients of a data directory have met.
func Divergences(home string) (found []Divergence) {
	dir := filepath.Join(home, witnessDir)
	entries, _ := os.ReadDir(dir) // Most homes have none.
	for _, entry := range entries {
		w := witness{path: filepath.Join(dir, entry.Name())}
		if state := w.read(); state.Divergence != nil && state.Divergence.Head != messages.ZeroHead {
			found = append(found, Divergence{state.Server, state.Divergence.At, w.path})
		}
	}
	return found
}
