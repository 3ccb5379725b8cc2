package rig

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// CPUTime returns what the world's processes have used so far, with their children and the caller's that have ended. It needs Linux's /proc.
func (w *World) CPUTime() (time.Duration, error) {
	// proc_pid_stat(5) has four times, in hundredths of a second, from this field after the name on.
	const first, tick = 11, 10 * time.Millisecond
	var ended syscall.Rusage
	live, err := w.Processes()
	err = errors.Join(err, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &ended))
	used := time.Duration(ended.Utime.Nano() + ended.Stime.Nano())
	for _, p := range live {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID)) // It may have ended.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		for i := first; i < min(first+4, len(fields)); i++ {
			ticks, _ := strconv.Atoi(fields[i])
			used += time.Duration(ticks) * tick
		}
	}
	return used, err
}
