package shell

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// Why a command's context ended, beside a plain cancellation.
var (
	errTimedOut = errors.New("the command's time is up")
	errLeft     = errors.New("the session ends and leaves the command running")
)

// ending is how an execution ended.
type ending struct {
	state  messages.ShellState
	code   int
	notice messages.ShellNotice
	// err says why the command could not start. Nothing ran.
	err error
}

func interrupted(ctx context.Context) ending {
	if errors.Is(context.Cause(ctx), errTimedOut) {
		return ending{state: messages.ShellTimedOut, code: messages.ExitTimedOut}
	}
	return ending{state: messages.ShellCancelled, code: messages.ExitCancelled}
}

func lost(notice messages.ShellNotice) ending {
	return ending{state: messages.ShellLost, code: messages.ExitLost, notice: notice}
}

// execution is the one start of a program. It blocks until the program has ended, which the end of its context brings about.
type execution struct {
	pool    *pool
	log     *slog.Logger
	program program
	streams *streams
	// leftovers is nil unless the program is contained.
	leftovers *Leftovers
	// started is called once the program runs.
	started func(messages.ShellNotice)
}

// run goes on to another helper, or to none, only with proof that the program has not started.
func (x *execution) run(ctx context.Context) ending {
	for fresh := false; !fresh && ctx.Err() == nil; {
		var h *helperLink
		var err error
		if h, fresh, err = x.pool.take(ctx); err != nil {
			x.log.Debug("no helper could be had", "error", err)
			break
		}
		if end, mayHaveRun := x.through(ctx, h); mayHaveRun {
			return end
		}
		h.discard()
	}
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	return x.directly(ctx)
}

func (x *execution) through(ctx context.Context, h *helperLink) (end ending, mayHaveRun bool) {
	// A helper that has been stopped must not hold the call for ever.
	answered := make(chan struct{})
	defer close(answered)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-answered:
		case <-time.After(helperPatience):
			_ = h.process.Kill()
		}
	})()

	sent, err := x.pool.send(h, x.program.frame())
	if err != nil && sent == 0 {
		return ending{}, false
	}
	var reply frame
	if err == nil {
		reply, err = receive(h.conn)
	}
	if err == nil && reply.verb == verbRefused {
		return ending{}, false
	}
	x.streams.begin()
	if err != nil {
		return x.lose(h, messages.NoticeStartUnclear), true
	}
	x.started("")

	stop := context.AfterFunc(ctx, func() { _ = h.conn.SetReadDeadline(time.Now()) })
	reply, err = receive(h.conn)
	undisturbed := stop()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		if errors.Is(context.Cause(ctx), errLeft) {
			x.streams.finish()
			x.release(h, false)
			return ending{state: messages.ShellRunning}, true
		}
		_ = h.conn.SetReadDeadline(time.Time{})
		_, _ = x.pool.send(h, frame{verb: verbEnd})
		reply, err = receive(h.conn)
		undisturbed = true
	}
	if err != nil || len(reply.body) != 2 {
		return x.lose(h, messages.NoticeHelperLost), true
	}
	end = ending{state: messages.ShellCompleted, code: int(reply.body[0])}
	if reply.verb == verbEnded {
		end = interrupted(ctx)
	}
	if closed := x.streams.finish(); !x.release(h, closed && undisturbed && reply.body[1] == 1) {
		end.notice = messages.NoticeReleaseFailed
	}
	return end, true
}

func (x *execution) lose(h *helperLink, notice messages.ShellNotice) ending {
	h.abandon()
	x.streams.finish()
	return lost(notice)
}

// release hands the output's pipe to the helper, and reports whether that heard of it.
func (x *execution) release(h *helperLink, reuse bool) bool {
	order := frame{verb: verbRetire}
	if reuse {
		order.verb = verbReuse
	}
	_, err := x.pool.send(h, order)
	switch {
	case err != nil && x.leftovers != nil:
		h.abandon()
	case err != nil:
		h.detach()
		x.streams.drainHere()
	case reuse:
		x.pool.put(h)
	case x.leftovers != nil:
		x.leftovers.hold(h.dismiss)
	default:
		h.detach()
	}
	return err == nil
}

// directly runs the program as the session's own child, in a process session of its own.
func (x *execution) directly(ctx context.Context) ending {
	p := x.program
	child, err := os.StartProcess(p.path, p.args, &os.ProcAttr{Dir: p.dir, Env: p.env, Files: p.streams[:], Sys: &syscall.SysProcAttr{Setsid: true}})
	if err != nil {
		return ending{err: err}
	}
	x.streams.begin()
	defer x.streams.drainHere()
	x.started(messages.NoticeNoHelper)
	exited := make(chan ending, 1)
	go func() {
		end := lost("")
		if state, err := child.Wait(); err == nil {
			end = ending{state: messages.ShellCompleted, code: exitCode(state.Sys().(syscall.WaitStatus))}
		}
		exited <- end
	}()
	var end ending
	select {
	case end = <-exited:
		if x.leftovers != nil {
			find := sessionProcesses(child.Pid)
			find() // While they run, their session's id cannot be reused.
			x.leftovers.hold(func() { sweep(find, func(found []process) bool { return len(found) == 0 }) })
		}
	case <-ctx.Done():
		switch {
		case len(exited) > 0:
			end = <-exited
		case errors.Is(context.Cause(ctx), errLeft):
			end = ending{state: messages.ShellRunning}
		default:
			endSession(child.Pid)
			end = interrupted(ctx)
		}
	}
	x.streams.finish()
	end.notice = messages.NoticeNoHelper
	return end
}
