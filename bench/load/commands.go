package load

import (
	"fmt"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// TokenVariable has a command's token in the environment of its processes.
	TokenVariable = "TOKEN"
	// EscapeVariable is set for a process that has left its command's process session.
	EscapeVariable = "ESCAPED"

	lingering = "sleep 3600 & " + EscapeVariable + "=1 setsid sleep 3600 & wait"
)

func mark(what string) string { return "echo " + what + ` "$` + TokenVariable + `" >>"$MARKS"` }

// mark is for what the load sees itself.
func (c *Crew) mark(what, token string) {
	c.record(func(h *History) { h.Marks = append(h.Marks, Mark{what, token}) })
}

func (s *Seat) ran(c Command) { s.crew.record(func(h *History) { h.Commands = append(h.Commands, c) }) }

// command runs a short command, in the foreground or as a job, with or without a key and a slot.
func (l worker) command() {
	token := l.crew.token()
	key := l.keyOrNone(token)
	args, length := messages.ShellRun{Env: map[string]string{TokenVariable: token}, RunInBackground: l.oneIn(4)}, l.upTo(time.Second)
	if l.oneIn(3) {
		args.Slot, length = "build", length/10
	}
	args.Command = fmt.Sprintf(`%s; sleep %.3f; %s; echo %s`, mark(MarkStart), length.Seconds(), mark(MarkEnd), token)
	l.attempt(key, func(meta rig.Meta) Call {
		result, made := call[messages.ShellResult](l.Seat, "shell_run", args, meta)
		if made.Outcome == OK && !result.State.Final() {
			result, _ = ask[messages.ShellResult](l.Seat, "shell_job", messages.ShellJob{JobID: result.JobID, WaitS: 30})
		}
		succeeded := result.State == messages.ShellCompleted && *result.ExitCode == 0 && strings.Contains(result.Output, token)
		l.ran(Command{Call: made, Token: token, Keyed: key != "", Slot: args.Slot != "", Succeeded: succeeded})
		return made
	})
}

// linger starts processes that only a timeout, a cancel or a death ends. A job stays until the next.
func (l worker) linger() {
	token := l.crew.token()
	args := messages.ShellRun{Command: mark(MarkStart) + "; " + lingering, Env: map[string]string{TokenVariable: token}}
	if args.RunInBackground = l.oneIn(2); args.RunInBackground {
		l.cancelJob()
	} else {
		args.TimeoutMS = 1 + l.Int64N(200)
	}
	result, made := ask[messages.ShellResult](l.Seat, "shell_run", args)
	if args.RunInBackground {
		l.job = result.JobID
	}
	l.ran(Command{Call: made, Token: token, Lingers: true, MayLackHelper: made.Outcome == Unknown || result.Notice == messages.NoticeNoHelper})
}

func (s *Seat) cancelJob() {
	if s.job != "" {
		ask[struct{}](s, "shell_job", messages.ShellJob{Action: "cancel", JobID: s.job})
		s.job = ""
	}
}
