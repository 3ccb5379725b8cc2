//go:build !failpoints

package failpoint

import (
	"time"
)

// On reports whether a failpoint is live, which in this build none is.
func On(Name) bool { return false }

// Now is the clock by which a cluster's member hides expired records and compares itself with its peers.
func Now() time.Time { return time.Now() }
