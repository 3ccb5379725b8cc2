package shell

import (
	"fmt"
	"os"
	"time"
)

// watchIdle returns a function that says whether half a core or more has been idle since its last call.
// What runs at low priority counts as idle, since it gives way.
func watchIdle() func() bool {
	read := func() (spare time.Duration, at time.Time) {
		var user, nice, system, idle, waiting time.Duration // They are in hundredths of a second.
		stat, _ := os.ReadFile("/proc/stat")                // Without it no core is known to be idle.
		_, _ = fmt.Sscanf(string(stat), "cpu %d %d %d %d %d", &user, &nice, &system, &idle, &waiting)
		return (nice + idle + waiting) * 10 * time.Millisecond, time.Now()
	}
	spare, at := read()
	return func() bool {
		before, since := spare, at
		spare, at = read()
		return spare-before >= at.Sub(since)/2
	}
}
