package daemon

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

// traffic notes when the hub was last in use. A session's watch stream is a request in progress.
type traffic struct {
	active   atomic.Int64
	finished atomic.Pointer[time.Time]
}

func (t *traffic) count(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.active.Add(1)
		defer func() {
			t.finished.Store(new(time.Now()))
			t.active.Add(-1)
		}()
		next.ServeHTTP(w, r)
	})
}

// await returns when the hub should end: nil for an orderly end, else the failure.
func (t *traffic) await(ctx context.Context, idleExit time.Duration, failed, served <-chan error) error {
	var check <-chan time.Time
	for wait := idleExit; ; {
		if idleExit > 0 {
			check = time.After(wait)
		}
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case err := <-served:
			return err
		case <-check:
		}
		if wait = idleExit; t.active.Load() == 0 {
			last := t.finished.Load()
			if last == nil {
				return nil
			}
			if wait -= time.Since(*last); wait <= 0 {
				return nil
			}
		}
	}
}
