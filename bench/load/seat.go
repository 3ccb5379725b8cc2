package load

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
)

// restartPause is the time between attempts to start a session under its own name.
const restartPause = 20 * time.Millisecond

// Seat is an agent or a program, whose process is started again whenever it ends.
type Seat struct {
	Name string
	crew *Crew
	args []string
	// open tries once to start the process, and close ends it in order. mayEnd says whether it may end so by itself.
	open   func(context.Context) *rig.Session
	close  func(*rig.Session)
	mayEnd func(*os.ProcessState) bool

	mu sync.Mutex
	// session is nil between lives, and seated is closed when that changes.
	session *rig.Session
	seated  chan struct{}
	life    int
	killed  time.Duration
	// lastName is the one that the last session to start was given.
	lastName string

	// What the agent knows outlives its sessions. Each field belongs to one worker.
	mailbox           mailbox
	memories, records []owned
	heldLock          string
	revisions         map[string]uint64
	job               string
}

func newSeat(c *Crew, name string, args ...string) *Seat {
	s := &Seat{Name: name, crew: c, args: args, seated: make(chan struct{}), revisions: map[string]uint64{}}
	s.open, s.close, s.mayEnd = s.serve, (*rig.Session).Close, func(*os.ProcessState) bool { return false }
	return s
}

// PID returns the id of the seat's session, or 0 between lives.
func (s *Seat) PID() (int, Life) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session == nil {
		return 0, Life{}
	}
	return s.session.Cmd.Process.Pid, Life{s.Name, s.life}
}

// Kill sends the session SIGKILL, and reports whether there was one.
func (s *Seat) Kill() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	session := s.session
	if session != nil {
		s.killed, s.session, s.seated = s.crew.Now(), nil, make(chan struct{})
	}
	return session != nil && session.Cmd.Process.Kill() == nil
}

// await returns nil if no session comes within rig.Patience.
func (s *Seat) await() (*rig.Session, Life) {
	for deadline := time.Now().Add(rig.Patience); ; {
		s.mu.Lock()
		session, seated, life := s.session, s.seated, Life{s.Name, s.life}
		s.mu.Unlock()
		if session != nil {
			return session, life
		}
		select {
		case <-seated:
		case <-time.After(time.Until(deadline)):
			return nil, life
		}
	}
}

func (s *Seat) keep(ctx context.Context) {
	var death *Death
	for session := s.start(ctx); session != nil; session = s.start(ctx) {
		if death != nil {
			death.End = s.crew.Now()
			s.crew.record(func(h *History) { h.Deaths = append(h.Deaths, *death) })
		}
		born := s.crew.Now()
		s.mu.Lock()
		s.session = session
		s.life++
		close(s.seated)
		s.mu.Unlock()
		select {
		case <-session.Exited:
		case <-ctx.Done():
			s.close(session)
			return
		}
		s.mu.Lock()
		if death = (&Death{Life: Life{s.Name, s.life}, Begin: s.killed}); s.session != nil {
			if death.Begin = born; !s.mayEnd(session.Cmd.ProcessState) {
				death.Unplanned = fmt.Sprintf("process %d, %s", session.Cmd.Process.Pid, session.Cmd.ProcessState)
			}
			s.session, s.seated = nil, make(chan struct{})
		}
		s.mu.Unlock()
	}
}

// start returns nil once ctx has ended.
func (s *Seat) start(ctx context.Context) *rig.Session {
	for ; ctx.Err() == nil; _ = pause.For(ctx, restartPause) {
		if session := s.open(ctx); session != nil {
			return session
		}
	}
	return nil
}

// serve returns a session that holds the agent's name, or nil.
func (s *Seat) serve(ctx context.Context) *rig.Session {
	cmd := s.crew.world.Command(s.args...)
	cmd.Stderr = s.crew.log
	session, err := s.crew.world.Start(cmd)
	if err != nil {
		return nil
	}
	if session.Initialize("load") == nil && (s.Name == representative || s.named(ctx, session)) {
		return session
	}
	session.Close()
	return nil
}

// named is false if the session got a suffix, as the hub had not yet seen the last one die.
func (s *Seat) named(ctx context.Context, session *rig.Session) bool {
	for {
		peers, err := rig.Call[struct {
			Me string `json:"my_peer_id"`
		}](session, "mesh_peers", nil)
		if messages.CodeOf(err) != messages.HubUnreachable || pause.For(ctx, restartPause) != nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.lastName = peers.Me
			return peers.Me == s.Name
		}
	}
}

func (s *Seat) notStarted() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return fmt.Errorf("%s; the last one was named %q", NotStarted, s.lastName)
}

// call makes and records one call. A refusal's details are returned as the result.
func call[R any](s *Seat, tool string, args any, meta rig.Meta) (result R, made Call) {
	session, life := s.await()
	made = Call{Life: life, Tool: tool, Begin: s.crew.Now()}
	err := s.notStarted()
	if session != nil {
		result, err = rig.Result[R](session.Begin(tool, args, meta))
	}
	if failure, ok := errors.AsType[*messages.Error](err); ok {
		_ = json.Unmarshal(failure.Details, &result) // Most failures have none.
	}
	return result, s.crew.ended(made, err)
}

// ended records a call with its end and its outcome.
func (c *Crew) ended(made Call, err error) Call {
	made.End, made.Outcome = c.Now(), OK
	if failure, ok := errors.AsType[*messages.Error](err); ok {
		made.Outcome, made.Code, made.Error = outcomeOf(failure.Code), failure.Code, failure.Message
	} else if err != nil {
		made.Outcome, made.Code, made.Error = Unknown, NoReply, err.Error()
	}
	c.record(func(h *History) { h.Calls = append(h.Calls, made) })
	return made
}

// ask is call without a key.
func ask[R any](s *Seat, tool string, args any) (R, Call) { return call[R](s, tool, args, rig.Meta{}) }

func outcomeOf(code messages.Code) Outcome {
	switch code {
	case messages.HubUnreachable, messages.Unavailable, messages.Cancelled, messages.OutcomeUnknown, messages.Internal:
		return Unknown
	default:
		return Refused
	}
}

func (s *Seat) wrote(w Write) { s.crew.record(func(h *History) { h.Writes = append(h.Writes, w) }) }

// saw records a read that was answered. A session that has yet to join the hub cannot do so on a disk with no room at all.
func (s *Seat) saw(made Call, want, got string) {
	if made.Outcome != Unknown && made.Code != messages.StorageFull {
		s.crew.record(func(h *History) { h.Reads = append(h.Reads, Read{made, want, got}) })
	}
}
