package shell

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"
)

const (
	// coresSlot is the queue of the machine's long commands. No user's slot can have its name.
	coresSlot = "_cores"
	// seats of them always run. One test suite often keeps all cores busy, and a second fills the gaps.
	seats = 2
	// A further one runs once a core has been idle for an idleLook for each that is ahead of it, up to maxLooks,
	// so that they do not all start in one lull.
	idleLook = 250 * time.Millisecond
	maxLooks = 8
	// maxCoresWait bounds the wait. The command then runs beside the others.
	maxCoresWait = 5 * time.Minute
)

// AwaitCores returns when it helps to start one more long command, which then counts as running until done is called.
// env is for that command, so that no command which it starts waits for it. A queue that cannot be joined holds nobody up.
func (s *Shell) AwaitCores(ctx context.Context) (env map[string]string, done func()) {
	t, _ := s.queue(coresSlot)
	if t == nil {
		return nil, func() {}
	}
	ctx, cancel := context.WithTimeout(ctx, maxCoresWait)
	defer cancel()
	t.awaitCores(ctx, watchIdle())
	return map[string]string{heldSlots: strings.TrimSpace(os.Getenv(heldSlots) + " " + coresSlot)}, func() { unlock(t.file) }
}

// awaitCores asks wasIdle whether a core has been idle since it last did.
func (t *ticket) awaitCores(ctx context.Context, wasIdle func() bool) {
	t.size = seats
	for looks := 0; ctx.Err() == nil; {
		t.ahead = slices.DeleteFunc(t.ahead, func(number int) bool { return !t.counts(number) })
		if looks >= min(len(t.ahead)-seats+1, maxLooks) {
			return
		}
		look, stop := context.WithTimeout(ctx, idleLook)
		t.await(look)
		stop()
		if looks++; !wasIdle() {
			looks = 0
		}
	}
}
