package shell

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"
)

const (
	// maxIdleHelpers is how many helpers a session keeps between commands.
	maxIdleHelpers = 4
	// helperPatience is how long a helper may take to get ready, or to end a command.
	helperPatience = 15 * time.Second
)

// helperLink is a session's end of a helper. The helper is not reaped while the
// link is open, so its pid, which is its commands' session id, cannot be reused.
type helperLink struct {
	conn    *net.UnixConn
	process *os.Process
}

// pool starts helpers and keeps the clean ones.
type pool struct {
	// binary is empty for this program itself.
	binary string
	idle   chan *helperLink
	// beforeSend is a seam for tests. It is nil otherwise.
	beforeSend func(*helperLink, verb)
}

func (p *pool) send(h *helperLink, f frame) (int, error) {
	if p.beforeSend != nil {
		p.beforeSend(h, f.verb)
	}
	return send(h.conn, f)
}

// take returns an idle helper, else a fresh one.
func (p *pool) take(ctx context.Context) (h *helperLink, fresh bool, err error) {
	select {
	case h = <-p.idle:
		return h, false, nil
	default:
		h, err = p.spawn(ctx)
		return h, true, err
	}
}

func (p *pool) put(h *helperLink) {
	select {
	case p.idle <- h:
	default:
		h.discard()
	}
}

func (p *pool) close() {
	for {
		select {
		case h := <-p.idle:
			h.discard()
		default:
			return
		}
	}
}

func (p *pool) spawn(ctx context.Context) (h *helperLink, err error) {
	binary := p.binary
	if binary == "" {
		if !servesAsHelper.Load() {
			return nil, errors.New("this program does not call crewlatch.ServeHelper")
		}
		if binary, err = ownExecutable(); err != nil {
			return nil, err
		}
	}
	conn, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	h = &helperLink{conn: conn}
	if err == nil {
		h.process, err = os.StartProcess(binary, []string{os.Args[0], helperArgument}, &os.ProcAttr{
			Dir: "/", Env: append(inheritedEnv(), "GOMAXPROCS=1"),
			Files: []*os.File{null, null, null, theirs}, Sys: &syscall.SysProcAttr{Setsid: true},
		})
	}
	closeAll(null, theirs)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	_ = conn.SetReadDeadline(time.Now().Add(helperPatience))
	stop := context.AfterFunc(ctx, func() { _ = conn.SetReadDeadline(time.Now()) })
	hello, err := receive(conn)
	if !stop() || err != nil || hello.verb != verbReady || string(hello.body) != protocol {
		h.discard()
		return nil, fmt.Errorf("%s did not answer as a helper", binary)
	}
	_ = conn.SetReadDeadline(time.Time{})
	return h, nil
}

func socketPair() (ours *net.UnixConn, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "helper"), os.NewFile(uintptr(fds[1]), "session")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		closeAll(theirs)
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

// discard ends a helper that has no command.
func (h *helperLink) discard() {
	_ = h.conn.Close()
	_ = h.process.Kill()
	_, _ = h.process.Wait()
}

// abandon ends a helper that has failed, and what can still be found of its command.
func (h *helperLink) abandon() {
	endSession(h.process.Pid)
	h.discard()
}

// detach leaves a retired helper to drain. It may outlive the session, so nothing waits for its reaper.
func (h *helperLink) detach() {
	_ = h.conn.Close()
	go h.process.Wait() //nolint:errcheck // only so that it leaves no zombie
}

// dismiss has a retired helper end what its command has left, and waits for that.
func (h *helperLink) dismiss() {
	_ = h.conn.CloseWrite()
	_ = h.conn.SetReadDeadline(time.Now().Add(helperPatience))
	_, _ = receive(h.conn)
	h.abandon() // The end of its frames does not tell whether it has finished or was killed.
}
