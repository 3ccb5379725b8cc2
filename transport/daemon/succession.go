package daemon

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"
)

// successorCheck is the time between looks for the hub that follows a stopping one.
const successorCheck = 50 * time.Millisecond

// AwaitHandover is AwaitExit, but also returns once succeeded says that another
// hub runs: a busy session starts one so soon that the home may never be seen free.
func (h Home) AwaitHandover(ctx context.Context, succeeded func(context.Context) bool) error {
	for {
		brief, cancel := context.WithTimeout(ctx, successorCheck)
		err := h.AwaitExit(brief)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return err
		}
		if succeeded(ctx) {
			return nil
		}
	}
}

// dropUnusedAtShutdown closes the connections on which no request has come yet. Busy
// clients keep such spares, and Shutdown would wait for them while the next hub waits for the home.
func dropUnusedAtShutdown(server *http.Server) {
	var unused sync.Map
	observe := server.ConnState
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			unused.Store(conn, nil)
		} else {
			unused.Delete(conn)
		}
		if observe != nil {
			observe(conn, state)
		}
	}
	server.RegisterOnShutdown(func() {
		for conn := range unused.Range {
			_ = conn.(net.Conn).Close()
		}
	})
}
