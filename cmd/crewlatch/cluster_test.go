package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func newCluster(t *testing.T) (*rig.World, *rig.Cluster) {
	w := newWorld(t)
	c := value[*rig.Cluster](t)(rig.NewCluster(w, 3, nil))
	t.Cleanup(c.Close)
	return w, c
}

func TestAgentsFindTheNextLeaderAndKeepTheirNamesLocksAndWaits(t *testing.T) {
	w, c := newCluster(t)
	a, b := value[*rig.Session](t)(w.Serve("--agent", "a")), value[*rig.Session](t)(w.Serve("--agent", "b"))
	lock := func(s *rig.Session, action string, waitS float64) *rig.Pending {
		return s.Begin("mesh_lock", messages.Lock{FilePath: "/f", Action: action, WaitS: waitS}, rig.Meta{})
	}
	held := value[messages.LockState](t)(rig.Result[messages.LockState](lock(a, messages.LockAcquire, 0)))
	waiting := lock(b, messages.LockAcquire, 45)
	remembered := 0
	remember := func(text string) {
		remembered++
		require.EqualValues(t, remembered, value[messages.Remembered](t)(rig.Call[messages.Remembered](a, "remember", messages.Remember{Content: text})).ID)
	}

	// The first to go is the one hub that the machine was told of.
	first := c.Hubs[0]
	first.End(syscall.SIGKILL)
	remember("after a kill")
	require.NoError(t, first.Start())
	require.NoError(t, c.AwaitWhole())

	frozen := c.Leader()
	frozen.Signal(syscall.SIGSTOP)
	remember("after a freeze")
	assert.Contains(t, cli(t, w, 0, "call", "recall", `{"query":"freeze"}`).Stdout, `"count":1`, "a new process finds the leader too")
	// This is more than the frozen member's connection takes in, and the leader must not wait for it.
	for range 12 {
		value[struct{}](t)(rig.Call[struct{}](a, "cache_set", messages.CacheSet{Key: "k", Value: messages.MustJSON(strings.Repeat("x", 900_000))}))
	}
	frozen.Signal(syscall.SIGCONT)

	assert.Equal(t, held, value[messages.LockState](t)(rig.Result[messages.LockState](lock(a, messages.LockQuery, 0))))
	value[struct{}](t)(rig.Result[struct{}](lock(a, messages.LockRelease, 0)))
	next := value[messages.LockState](t)(rig.Result[messages.LockState](waiting))
	assert.Equal(t, "b", next.By)
	assert.Greater(t, next.FencingToken, held.FencingToken)
}

func TestWithoutAMajorityCallsSaySoAndASurvivorCanGoOn(t *testing.T) {
	w, c := newCluster(t)
	cli(t, w, 0, "call", "remember", `{"content":"kept"}`)
	survivor, wiped := c.Hubs[0], c.Hubs[2]
	c.Hubs[1].End(syscall.SIGKILL)
	wiped.End(syscall.SIGKILL)
	assert.Regexp(t, `"hub_unreachable".*no leader with a majority.*hears 1 of its 3.*"retryable":true`, cli(t, w, 1, "call", "recall", `{"query":"kept"}`).Stdout)
	assert.Contains(t, cli(t, survivor.World, 0, "cluster", "status").Stdout, "There is no leader")
	assert.Regexp(t, `ok +store.*\nFAILED +cluster: member 2 .* is down`, cli(t, survivor.World, 1, "doctor").Stdout)

	require.NoError(t, os.RemoveAll(filepath.Join(wiped.Home, "store")))
	assert.ErrorContains(t, wiped.Start(), "has lost its store")

	cli(t, survivor.World, 2, "cluster", "recover")
	assert.Contains(t, cli(t, survivor.World, 1, "cluster", "recover", "--force").Stderr, "already running")
	cli(t, survivor.World, 0, "hub", "stop")
	cli(t, survivor.World, 0, "cluster", "recover", "--force")
	require.NoError(t, survivor.Start())
	assert.Contains(t, cli(t, w, 0, "call", "recall", `{"query":"kept"}`).Stdout, `"count":1`)
}
