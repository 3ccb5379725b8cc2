package main

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// binary is the shipped binary, built once for the tests of this package.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "crewlatch-test")
	if err == nil {
		defer os.RemoveAll(dir)
		binary = filepath.Join(dir, "crewlatch")
		err = rig.Build("cmd/crewlatch", binary)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1) //nolint:gocritic // a failed build leaves only an empty directory
	}
	m.Run()
}

// newWorld returns a scratch world that ends with the test, and makes the test parallel.
func newWorld(t *testing.T) *rig.World {
	t.Helper()
	t.Parallel()
	w, err := rig.NewWorld(binary)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, w.Close()) })
	return w
}

// serve starts a session and returns once it is in the hub.
func serve(t *testing.T, w *rig.World, agent string, args ...string) *rig.Session {
	t.Helper()
	s, err := w.Serve(append([]string{"--agent", agent}, args...)...)
	require.NoError(t, err)
	// On a busy machine the handshake can end before the hub is up. Any call to the hub waits for it.
	_, _ = rig.Call[messages.History](s, "loop_history", `{"name":"any"}`)
	return s
}

// call makes a call that must succeed.
func call[R any](t *testing.T, s *rig.Session, tool string, args any) R {
	t.Helper()
	result, err := rig.Call[R](s, tool, args)
	require.NoError(t, err)
	return result
}

// fails makes a call that must fail with a code.
func fails(t *testing.T, s *rig.Session, tool string, args any, code messages.Code) *messages.Error {
	t.Helper()
	_, err := rig.Call[messages.RawJSON](s, tool, args)
	var failure *messages.Error
	require.ErrorAs(t, err, &failure)
	require.Equal(t, code, failure.Code, failure.Message)
	return failure
}

// cli runs a command that must exit with a code.
func cli(t *testing.T, w *rig.World, code int, args ...string) rig.Output {
	t.Helper()
	out := w.Run("", args...)
	require.Equal(t, code, out.Code, "stdout: %s\nstderr: %s", out.Stdout, out.Stderr)
	return out
}

func killHub(t *testing.T, w *rig.World) int {
	t.Helper()
	pid, err := w.KillHub()
	require.NoError(t, err)
	return pid
}
