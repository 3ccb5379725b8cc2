package main

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch"
)

// A restarted hub keeps the place of every stored session whose process lives, as a Go service's does after Close.
func TestAClosedSessionIsGoneThoughItsHubDiesAtOnce(t *testing.T) {
	w := newWorld(t)
	for range 3 {
		sys := value[*crewlatch.System](t)(crewlatch.Connect(crewlatch.ConnectOptions{Home: w.Home, Binary: w.Binary}))
		t.Cleanup(func() { require.NoError(t, sys.Close()) })
		s := value[*crewlatch.Session](t)(sys.NewSession(crewlatch.SessionOptions{Agent: "a", Dir: w.Dir}))
		require.NoError(t, s.Join(t.Context()))
		require.Equal(t, "a", s.Agent())
		// killHub would look for the process only after Close, which gives the hub time to catch up.
		hub := w.HubPID()
		require.Positive(t, hub)
		s.Close()
		require.NoError(t, syscall.Kill(hub, syscall.SIGKILL))
	}
}
