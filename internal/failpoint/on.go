//go:build failpoints

package failpoint

import (
	"os"
	"sync/atomic"
	"time"
)

var live = Name(os.Getenv(Variable))

// On reports whether a failpoint is the live one.
func On(name Name) bool { return name == live }

var skew atomic.Int64

func init() {
	if path := os.Getenv(SkewVariable); path != "" {
		read := func() {
			text, _ := os.ReadFile(path) // No file is no skew.
			by, _ := time.ParseDuration(string(text))
			skew.Store(int64(by))
		}
		read()
		go func() {
			for range time.Tick(50 * time.Millisecond) {
				read()
			}
		}()
	}
}

// Now is the clock by which a cluster's member hides expired records and compares itself with its peers. See SkewVariable.
func Now() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
