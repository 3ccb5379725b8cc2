package load

import (
	"context"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
)

// crewPause is the time before `crewlatch crew` is started again. It ends by itself whenever there is no task.
const crewPause = 300 * time.Millisecond

// startProgram starts a seat's command that is no MCP server, away from any terminal. It returns nil if it cannot.
func (s *Seat) startProgram() *rig.Session {
	cmd := s.crew.world.Command(s.args...)
	cmd.Stderr, cmd.SysProcAttr = s.crew.log, &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second
	session, _ := s.crew.world.Start(cmd) // It is tried again.
	return session
}

// newRunnerSeat runs `crewlatch crew`. Its agents linger after an edit, so that a kill meets uncommitted work.
func (c *Crew) newRunnerSeat() *Seat {
	s := newSeat(c, "crew", "crew", "--agents", "2", "--runner", c.editScript()+"; sleep 1")
	s.close = (*rig.Session).Terminate
	s.open = func(ctx context.Context) *rig.Session {
		if pause.For(ctx, crewPause) != nil {
			return nil
		}
		return s.startProgram()
	}
	s.mayEnd = func(state *os.ProcessState) bool { return state.ExitCode() == 0 || state.ExitCode() == 1 }
	return s
}

// newDashboardSeat runs `crewlatch dashboard`, and notes the address that it prints.
func (c *Crew) newDashboardSeat() *Seat {
	s := newSeat(c, messages.DashboardAgent, "dashboard")
	s.close = (*rig.Session).Terminate
	s.open = func(ctx context.Context) *rig.Session {
		session := s.startProgram()
		if session == nil {
			return nil
		}
		select {
		case line := <-session.Other:
			c.page.Store(new(strings.TrimSpace(string(line.Params))))
			return session
		case <-session.Exited:
		case <-ctx.Done():
			session.Terminate()
		}
		return nil
	}
	return s
}
