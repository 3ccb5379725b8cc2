package shell

import (
	"context"
	"testing"
)

func TestLongCommandsShareTheCores(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	// join queues a command, and returns how often it looked at the cores before it started.
	join := func(ctx context.Context, wasIdle func(look int) bool) (queued *ticket, looks int) {
		queued, err := takeTicket(home, coresSlot)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = queued.file.Close() })
		queued.awaitCores(ctx, func() bool {
			looks++
			return wasIdle(looks)
		})
		return queued, looks
	}
	busy := func(int) bool { return false }
	first, looks := join(t.Context(), busy)
	if _, more := join(t.Context(), busy); looks+more != 0 {
		t.Fatalf("the first two looked %d and %d times", looks, more)
	}
	if _, looks := join(t.Context(), func(look int) bool {
		if look == 2 {
			unlock(first.file)
		}
		return false
	}); looks != 2 {
		t.Errorf("on busy cores the third started after %d looks, and not when the first had ended", looks)
	}
	if _, looks := join(t.Context(), func(int) bool { return true }); looks != 1 {
		t.Errorf("on idle cores the next started after %d looks", looks)
	}
	if _, looks := join(t.Context(), func(look int) bool { return look != 2 }); looks != 4 {
		t.Errorf("the one behind it started after %d looks, and not after two idle ones in a row", looks)
	}
	limited, end := context.WithCancel(t.Context())
	if _, looks := join(limited, func(int) bool { end(); return false }); looks != 1 {
		t.Errorf("one whose wait was over looked %d times", looks)
	}
}
