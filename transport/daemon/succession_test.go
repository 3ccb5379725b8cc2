package daemon

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAHandoverEndsThoughTheHomeIsNeverFree(t *testing.T) {
	home := Home(t.TempDir())
	held, err := home.lock(t.Context(), hubLock)
	require.NoError(t, err)
	defer held.Close()
	looks := 0
	require.NoError(t, home.AwaitHandover(t.Context(), func(context.Context) bool { looks++; return looks == 2 }))
	require.Equal(t, 2, looks)

	ctx, cancel := context.WithCancel(t.Context())
	require.Error(t, home.AwaitHandover(ctx, func(context.Context) bool { cancel(); return false }))
}

func TestASpareConnectionDoesNotHoldUpAShutdown(t *testing.T) {
	server, accepted := httptest.NewUnstartedServer(nil), make(chan http.ConnState, 2)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) { accepted <- state }
	dropUnusedAtShutdown(server.Config)
	server.Start()
	defer server.Close()
	spare, err := net.Dial("tcp", server.Listener.Addr().String())
	require.NoError(t, err)
	defer spare.Close()
	<-accepted

	// By itself, Shutdown waits 5 s for such a connection.
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
	defer cancel()
	require.NoError(t, server.Config.Shutdown(ctx))
}
