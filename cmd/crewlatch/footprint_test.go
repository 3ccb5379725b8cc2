package main

import (
	"bufio"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Node gives a server a socket for each stream, and socat one for both.
func TestServeSpeaksOverSockets(t *testing.T) {
	pair := func() (ours, theirs *os.File) {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
		require.NoError(t, err)
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
		ours, theirs = os.NewFile(uintptr(fds[0]), "host"), os.NewFile(uintptr(fds[1]), "server")
		t.Cleanup(func() { _, _ = ours.Close(), theirs.Close() })
		return ours, theirs
	}
	w := newWorld(t)
	for _, shared := range []bool{false, true} {
		requests, stdin := pair()
		replies, stdout := requests, stdin
		if !shared {
			replies, stdout = pair()
		}
		cmd := w.Command("serve")
		cmd.Stdin, cmd.Stdout = stdin, stdout
		require.NoError(t, cmd.Start())
		_, _ = stdin.Close(), stdout.Close()
		lines := bufio.NewReader(replies)
		for id := range 3 {
			_, err := fmt.Fprintf(requests, `{"jsonrpc":"2.0","id":%d,"method":"ping"}`+"\n", id)
			require.NoError(t, err)
			reply, err := lines.ReadString('\n')
			require.NoError(t, err)
			assert.JSONEq(t, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"result":{}}`, id), reply)
		}
		require.NoError(t, requests.Close())
		assert.NoError(t, cmd.Wait())
	}
}

// In `(crewlatch serve; cat)`, cat reads the same pipe, and fails if that was left non-blocking.
func TestServeLeavesItsInputAsItFoundIt(t *testing.T) {
	w := newWorld(t)
	for _, nonblocking := range []bool{false, true} {
		stdin, requests, err := os.Pipe()
		require.NoError(t, err)
		fd := stdin.Fd()
		require.NoError(t, requests.Close())
		require.NoError(t, syscall.SetNonblock(int(fd), nonblocking))
		cmd := w.Command("serve")
		// Unlike a file from os.Pipe, this one keeps its mode when it is handed to a child.
		shared, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		require.NoError(t, err)
		input := os.NewFile(uintptr(shared), "input")
		cmd.Stdin = input
		require.NoError(t, cmd.Run())
		flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
		require.NoError(t, err)
		assert.Equal(t, nonblocking, flags&unix.O_NONBLOCK != 0)
		_, _ = stdin.Close(), input.Close()
	}
}
