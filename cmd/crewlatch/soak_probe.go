//go:build soak

package main

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strconv"
	"syscall"
)

// In the soak test's build, SIGUSR1 has the process write its live heap and its number of goroutines to a
// file in $SOAK_PROBE that is named by its process id. With $SOAK_PROFILE it leaves a heap profile beside that.
func init() {
	// The profiler's own records grow with each new stack that it sees.
	profiling := os.Getenv("SOAK_PROFILE") != ""
	if runtime.MemProfileRate = 0; profiling {
		runtime.MemProfileRate = 16 << 10
	}
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		for range asked {
			answerProbe(filepath.Join(os.Getenv("SOAK_PROBE"), strconv.Itoa(os.Getpid())), profiling)
		}
	}()
}

// answerProbe reports no failure: the soak test notices a missing answer.
func answerProbe(path string, profiling bool) {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	goroutines := runtime.NumGoroutine()
	if profiling {
		if profile, err := os.Create(path + ".heap"); err == nil {
			_ = pprof.WriteHeapProfile(profile)
			_ = profile.Close()
		}
	}
	_ = os.WriteFile(path, fmt.Appendln(nil, stats.HeapAlloc, goroutines), 0o600)
}
