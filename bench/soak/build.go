package main

import (
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
)

// retention is how long the soaked binary keeps what a user's keeps for hours or days.
const retention = time.Minute

// shortened turns a constant into a number of seconds, and its former value into a comment.
func shortened(file, name, seconds string) rig.Edit {
	return rig.Edit{File: file, Old: name + " = ", New: name + " = " + seconds + " * time.Second // "}
}

// edits make the soaked binary: the product with short retentions, and a probe.
var edits = []rig.Edit{
	shortened("messages/limits.go", "ReceiptRetention", "60"),
	shortened("messages/mail.go", "MailRetention", "60"),
	shortened("messages/mesh.go", "MeshEventRetention", "60"),
	shortened("messages/replay.go", "KeyRetention", "60"),
	shortened("messages/presence.go", "PeerRetention", "60"),
	shortened("messages/cache.go", "OriginalRetention", "60"),
	shortened("messages/loops.go", "LedgerRetention", "60"),
	shortened("messages/gates.go", "PinRetention", "60"),
	shortened("messages/audit.go", "AuditRetention   ", "60"),
	shortened("actors/hub/mesh/mailbox.go", "recordRefresh", "30"),
	shortened("actors/hub/mesh/actor.go", "sweepInterval", "10"),
	shortened("persistence/store.go", "upkeepInterval", "10"),
	{File: "cmd/crewlatch/soak_probe.go", New: probeSource},
}

// probeSource answers SIGUSR1 with a file that has the live heap and the goroutines, and can leave a heap profile beside it.
const probeSource = `package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"
)

func init() {
	// The profiler's own records grow with each new stack that it sees.
	profiling := os.Getenv("` + profileVariable + `") != ""
	if runtime.MemProfileRate = 0; profiling {
		runtime.MemProfileRate = 16 << 10
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		for range asked {
			runtime.GC()
			runtime.GC()
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			goroutines := runtime.NumGoroutine()
			path := fmt.Sprintf("%s/%d", os.Getenv("` + probeVariable + `"), os.Getpid())
			if profiling {
				profile, _ := os.Create(path + ".heap")
				pprof.WriteHeapProfile(profile)
				profile.Close()
			}
			os.WriteFile(path, fmt.Appendln(nil, stats.HeapAlloc, goroutines), 0o600)
		}
	}()
}
`

// probeVariable names the directory of the probe's answers, and profileVariable has it profile.
const probeVariable, profileVariable = "SOAK_PROBE", "SOAK_PROFILE"
