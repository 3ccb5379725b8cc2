package daemon

import "time"

const (
	// shortLife: a hub that is found dead sooner than this after its start has failed.
	shortLife = 2 * time.Second
	// freeFailures in a row are restarted at once. Then the pause doubles from firstBackoff to maxBackoff.
	freeFailures = 3
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// starts is the record of recent starts that all sessions of a home share.
type starts struct {
	Last time.Time `json:"last"`
	// Running says that the last start succeeded and its death has not been counted.
	Running bool `json:"running"`
	// Failures counts failed starts and short lives in a row, and Reason explains the last.
	Failures int    `json:"failures"`
	Reason   string `json:"reason,omitempty"`
}

// foundDead counts the death of the hub that was running.
func (s *starts) foundDead(now time.Time, reason string) {
	if s.Running = false; now.Sub(s.Last) < shortLife {
		s.failed(reason)
	} else {
		s.Failures, s.Reason = 0, ""
	}
}

func (s *starts) failed(reason string) { s.Failures, s.Reason = s.Failures+1, reason }

// wait returns how long the next start must wait.
func (s *starts) wait(now time.Time) time.Duration {
	if s.Failures < freeFailures || now.Before(s.Last) {
		return 0
	}
	backoff := min(firstBackoff<<min(s.Failures-freeFailures, 16), maxBackoff)
	return max(s.Last.Add(backoff).Sub(now), 0)
}
