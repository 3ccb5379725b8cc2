package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/crewlatch/crewlatch/internal/datadir"
	"github.com/crewlatch/crewlatch/messages"
)

// maxSocketPath fits sun_path on Linux and macOS.
const maxSocketPath = 100

// ErrNoHub says that nothing listens on the socket.
var ErrNoHub = messages.Errorf(messages.HubUnreachable, "no hub is running; start one with `crewlatch hub`")

// Dial connects to the hub's socket. A failure says what to do about it.
func (h Home) Dial(ctx context.Context) (conn net.Conn, err error) {
	if _, err = datadir.Stat(string(h)); err == nil {
		err = h.withSocketPath(func(path string) (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, "unix", path)
			return err
		})
	}
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED):
		return nil, ErrNoHub
	default:
		return nil, messages.Errorf(messages.HubUnreachable, "the hub's socket cannot be used: %v", err)
	}
}

// listen replaces the socket. The caller must hold the hub's lock.
func (h Home) listen(ctx context.Context) (listener net.Listener, err error) {
	if err := os.Remove(h.Path(socketFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	err = h.withSocketPath(func(path string) (err error) {
		listener, err = new(net.ListenConfig).Listen(ctx, "unix", path)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("listening in %s: %w", h, err)
	}
	listener.(*net.UnixListener).SetUnlinkOnClose(false) // The name that it was bound by may be gone.
	if err := os.Chmod(h.Path(socketFile), 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// withSocketPath gives use a name for the socket that is short enough, however long the home's is.
func (h Home) withSocketPath(use func(path string) error) error {
	if path := h.Path(socketFile); len(path) <= maxSocketPath {
		return use(path)
	}
	if runtime.GOOS == "linux" {
		dir, err := os.Open(string(h))
		if err != nil {
			return err
		}
		defer dir.Close()
		return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketFile))
	}
	temp, err := os.MkdirTemp("/tmp", "crewlatch")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	if err := os.Symlink(string(h), filepath.Join(temp, "home")); err != nil {
		return err
	}
	return use(filepath.Join(temp, "home", socketFile))
}

// peerPID returns the process at the other end of a connection, or 0.
func peerPID(conn net.Conn) (pid int) {
	if unixConn, ok := conn.(*net.UnixConn); ok {
		if raw, err := unixConn.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { pid = socketPeerPID(int(fd)) })
		}
	}
	return pid
}
