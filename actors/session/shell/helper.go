package shell

import (
	"errors"
	"net"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/crewlatch/crewlatch/internal/failpoint"
)

const (
	// helperArgument is the hidden subcommand.
	helperArgument = "crewlatch-helper"
	// helperSocket is the descriptor on which a helper hears its session.
	helperSocket = 3
)

// servesAsHelper says that this program's main calls ServeHelper, so that it is safe to start it again.
var servesAsHelper atomic.Bool

// ServeHelper never returns in a process that was started as a helper. In any other it notes that the program can be one.
func ServeHelper() {
	if len(os.Args) != 2 || os.Args[1] != helperArgument {
		servesAsHelper.Store(true)
		return
	}
	socket := os.NewFile(helperSocket, "session")
	conn, _ := net.FileConn(socket)
	session, ok := conn.(*net.UnixConn)
	if !ok || adoptOrphans() != nil {
		os.Exit(1)
	}
	_ = socket.Close()
	sealDescriptors()
	serveSession(session)
	os.Exit(0)
}

// sealDescriptors keeps from commands whatever the session's own parent left open.
func sealDescriptors() {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return
	}
	defer dir.Close()
	// Only the names: ReadDir also stats each entry on macOS, and stops at a kqueue's descriptor, for which that fails.
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if fd, err := strconv.Atoi(name); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}

// helper is the parent of one command at a time. It leads a process session of
// its own, which its commands stay in unless they leave it on purpose.
type helper struct {
	session *net.UnixConn
	// frames is closed when the session is gone.
	frames  chan frame
	signals chan os.Signal
}

func serveSession(session *net.UnixConn) {
	h := helper{session: session, frames: make(chan frame), signals: make(chan os.Signal, 1)}
	signal.Notify(h.signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		defer close(h.frames)
		for {
			f, err := receive(session)
			if err != nil {
				return
			}
			h.frames <- f
		}
	}()
	h.tell(frame{verb: verbReady, body: []byte(protocol)})
	for {
		if f := h.next(); f.verb != verbStart || !h.serve(f) {
			return
		}
	}
}

// next returns the zero frame when the session is gone or the helper is told to terminate.
func (h helper) next() frame {
	select {
	case f := <-h.frames:
		return f
	case <-h.signals:
		return frame{}
	}
}

// tell ignores failure: a session that is gone shows as the end of its frames.
func (h helper) tell(f frame) { _, _ = send(h.session, f) }

// serve sees one call through, and reports whether the helper can take another.
func (h helper) serve(start frame) (reusable bool) {
	p, err := programOf(start)
	var pid int
	if err == nil {
		pid, err = syscall.ForkExec(p.path, p.args, &syscall.ProcAttr{
			Dir: p.dir, Env: p.env, Sys: &syscall.SysProcAttr{Setpgid: true},
			Files: []uintptr{p.streams[0].Fd(), p.streams[1].Fd(), p.streams[2].Fd()},
		})
	}
	if err != nil {
		closeAll(start.files...)
		h.tell(frame{verb: verbRefused, body: []byte(err.Error())})
		return false
	}
	closeAll(p.streams[:]...)
	defer closeAll(p.lock)
	h.tell(frame{verb: verbStarted})
	exited, childless := make(chan exit, 1), make(chan struct{})
	go reap(pid, exited, childless)

	var order frame
	select {
	case e := <-exited:
		closeAll(p.slot)
		h.tell(e.frame(verbExited))
		return h.awaitRelease(p, childless)
	case order = <-h.frames:
	case <-h.signals:
	}
	switch {
	case order.verb == verbRetire:
		signal.Reset()
		drained := make(chan struct{})
		go func() { drain(p.output); close(drained) }()
		<-exited
		closeAll(p.slot)
		<-drained
		return false
	case len(exited) > 0: // It finished first, so what it left is released.
		closeAll(p.slot)
		h.tell((<-exited).frame(verbExited))
		return h.awaitRelease(p, childless)
	case order.verb != verbEnd:
		if failpoint.On(failpoint.HelperExitsEarly) {
			return false
		}
		go drain(p.output) // Nobody else reads what the processes say as they end.
		endOwn(childless)
		closeAll(p.slot) // Not left to the exit: the garbage collector would close it sooner.
		return false
	}
	alone := endOwn(childless)
	closeAll(p.slot)
	h.tell(exit{alone: alone}.frame(verbEnded))
	return h.awaitRelease(p, childless)
}

// awaitRelease follows a command's end. Unless that is contained, the helper signals nothing from here on, whatever becomes of the session.
func (h helper) awaitRelease(p program, childless <-chan struct{}) (reusable bool) {
	order := h.next()
	if order.verb == verbEnd { // It crossed the command's own exit.
		order = h.next()
	}
	switch {
	case order.verb == verbReuse:
		closeAll(p.output)
		return true
	case p.contained:
		go drain(p.output)
		if order.verb == verbRetire {
			h.next()
		}
		endOwn(childless)
	default:
		signal.Reset()
		drain(p.output)
	}
	return false
}

// reap collects the helper's children: the command's first process, and those that it adopts.
func reap(first int, exited chan<- exit, childless chan<- struct{}) {
	var ended *exit
	for options := 0; ; {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, options, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			close(childless)
			if ended != nil {
				exited <- exit{code: ended.code, alone: !strays()}
			}
			return
		case pid == first:
			ended, options, first = &exit{code: exitCode(status)}, syscall.WNOHANG, -1
		case pid == 0:
			exited <- *ended
			ended, options = nil, 0
		}
	}
}

// endOwn ends all processes of the helper's command, and reports whether they are gone.
func endOwn(childless <-chan struct{}) bool {
	return sweep(ownProcesses(), func([]process) bool {
		select {
		case <-childless:
			return !strays()
		default:
			return false
		}
	})
}
