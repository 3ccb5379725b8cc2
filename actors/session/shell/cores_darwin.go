package shell

import (
	"encoding/binary"
	"runtime"

	"golang.org/x/sys/unix"
)

// watchIdle returns a function that says whether the load leaves half a core or more. The cores' own times would take cgo.
func watchIdle() func() bool {
	return func() bool {
		raw, _ := unix.SysctlRaw("vm.loadavg") // It has three loads, and from byte 16 on their unit.
		return len(raw) >= 24 &&
			float64(binary.NativeEndian.Uint32(raw))/float64(binary.NativeEndian.Uint64(raw[16:])) <= float64(runtime.NumCPU())-0.5
	}
}
