//go:build !soak

package messages

import (
	"math"
	"time"
)

// maxRetention caps every retention. Only the soak test's build sets one.
const maxRetention time.Duration = math.MaxInt64
