package main

import (
	"io/fs"
	"os"
	"syscall"

	cmap "github.com/orcaman/concurrent-map"
	"golang.org/x/sys/unix"

	_ "github.com/crewlatch/crewlatch/cmd/crewlatch/lean" // It acts before the libraries are initialised.
)

// protoactor's registry is 1,024 concurrent maps of SHARD_COUNT shards each. At
// the default of 32 that is 32,768 maps to build in every session's start. The
// setting is process-wide, so the binary makes it and the library does not.
func init() { cmap.SHARD_COUNT = 1 }

// leanInput returns standard input such that one thread reads, runs and answers a call: no thread blocks in a read.
// A terminal, and a socket that is also the output, are shared and so left as they are.
// restore undoes the mode, which would otherwise fail the reads of the next program on the same pipe.
func leanInput(output *os.File) (input *os.File, restore func()) {
	restore = func() {}
	in, inErr := os.Stdin.Stat()
	out, outErr := output.Stat()
	if inErr != nil || outErr != nil || in.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 || os.SameFile(in, out) {
		return os.Stdin, restore
	}
	// A second descriptor, since the runtime decides once for each whether to poll it.
	fd, err := unix.FcntlInt(uintptr(syscall.Stdin), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.Stdin, restore
	}
	if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && syscall.SetNonblock(fd, true) == nil {
		restore = func() { _ = syscall.SetNonblock(syscall.Stdin, flags&unix.O_NONBLOCK != 0) }
	}
	return os.NewFile(uintptr(fd), os.Stdin.Name()), restore
}
