package daemon

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestBackoffGrowsWhileHubsDieYoungAndEndsWithOneThatLives(t *testing.T) {
	now := time.Unix(1000, 0)
	var s starts
	var waits []time.Duration
	for range 12 {
		s.Last, s.Running = now, true
		s.foundDead(now, "killed")
		waits = append(waits, s.wait(now))
		now = now.Add(s.wait(now))
	}
	assert.Equal(t, []time.Duration{0, 0, 250 * time.Millisecond, 500 * time.Millisecond, time.Second}, waits[:5])
	assert.Equal(t, maxBackoff, waits[11])

	s.Last, s.Running = now, true
	now = now.Add(shortLife)
	s.foundDead(now, "killed")
	assert.Zero(t, s.wait(now))
}

func TestAnIdleHubExits(t *testing.T) {
	home := Home(t.TempDir())
	ready := false
	err := Serve(t.Context(), Options{Home: home, Log: slog.New(slog.DiscardHandler), IdleExit: time.Millisecond, Ready: func() { ready = true }})
	assert.NoError(t, err)
	assert.True(t, ready)
	assert.NoFileExists(t, home.Path(socketFile))
}
