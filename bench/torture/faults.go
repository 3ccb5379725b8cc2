package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/bench/load"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
)

// The kinds of fault. Only the first three count as kills.
const (
	killHub       = "hub killed"
	killSession   = "session killed"
	killHelper    = "helper killed"
	stopHub       = "hub stopped in order"
	freezeHub     = "hub frozen"
	freezeSession = "session frozen"
	freezeHelper  = "helper frozen"
)

// mixedFaults lists a kind once for each time in twenty that it is drawn.
var mixedFaults = slices.Concat(
	slices.Repeat([]string{killHub, killSession, killHelper}, 4), slices.Repeat([]string{killSession}, 3),
	[]string{stopHub, freezeHub, freezeSession, freezeSession, freezeHelper},
)

const (
	// meanGap is the mean time between faults.
	meanGap = 300 * time.Millisecond
	// A fault follows a rush of calls by up to maxAim.
	maxAim = 15 * time.Millisecond
	// One freeze in longFreezeOdds outlasts the time that a call waits for the hub. The others last up to shortFreeze.
	shortFreeze    = time.Second
	longFreeze     = messages.ReachTimeout + time.Second
	longFreezeOdds = 12
	// Sessions wait ever longer to start a hub that keeps dying young. After maxYoungDeaths in a row one may grow up.
	maxYoungDeaths = 3
	grownUp        = 2500 * time.Millisecond
)

// fault is one that hit a process.
type fault struct {
	Kind string
	At   time.Duration
	// Life is the session, or the helper's session.
	load.Life
}

// saboteur signals only processes of its own world.
type saboteur struct {
	world *rig.World
	crew  *load.Crew
	*rand.Rand
	faults []fault
	kills  int

	// hub is the newest that has been seen, first at hubSeen.
	hub         rig.Process
	hubSeen     time.Time
	youngDeaths int
	// bereft has each seat's killed helpers. Until the session has reaped them it is cleaning up
	// after them, and killing it too is the one case in which processes are allowed to stay.
	bereft map[*load.Seat][]rig.Process
	frozen sync.WaitGroup
}

// run draws from kinds until there have been so many kills, and returns once nothing is frozen.
func (s *saboteur) run(ctx context.Context, kinds []string, kills int) error {
	defer s.frozen.Wait()
	for lastKill := time.Now(); s.kills < kills; {
		if err := pause.For(ctx, s.upTo(2*meanGap)); err != nil {
			return err
		}
		before := s.kills
		if err := s.strike(ctx, kinds[s.IntN(len(kinds))]); err != nil {
			return err
		}
		if s.kills > before {
			lastKill = time.Now()
		} else if time.Since(lastKill) > rig.Patience {
			return errors.New("nothing is left to kill")
		}
	}
	return nil
}

func (s *saboteur) upTo(d time.Duration) time.Duration { return time.Duration(s.Int64N(int64(d))) }

// strike does nothing if there is no fit target just now.
func (s *saboteur) strike(ctx context.Context, kind string) error {
	all, err := s.world.Processes()
	if err != nil {
		return err
	}
	for _, p := range all {
		if p.IsHub() && p.Start > s.hub.Start {
			s.hub, s.hubSeen = p, time.Now()
		}
	}
	seat := s.crew.Seats[s.IntN(len(s.crew.Seats))]
	session, life := seat.PID()
	s.bereft[seat] = slices.DeleteFunc(s.bereft[seat], rig.Process.Reaped)
	young := time.Since(s.hubSeen) < grownUp
	targets := slices.DeleteFunc(all, func(p rig.Process) bool {
		switch kind {
		case killHub, stopHub, freezeHub:
			life = load.Life{}
			return p.PID != s.hub.PID || kind == killHub && young && s.youngDeaths >= maxYoungDeaths
		case killSession, freezeSession:
			return p.PID != session || kind == killSession && len(s.bereft[seat]) > 0
		default:
			return !p.IsHelper() || p.Parent != session
		}
	})
	if len(targets) == 0 {
		return nil
	}
	target := targets[s.IntN(len(targets))]

	s.crew.Rush()
	time.Sleep(s.upTo(maxAim))
	var hit bool
	switch kind {
	case killHub:
		hit = target.Signal(syscall.SIGKILL) == nil
		if s.youngDeaths++; !young {
			s.youngDeaths = 0
		}
	case killSession:
		hit = seat.Kill()
	case killHelper:
		hit = target.Signal(syscall.SIGKILL) == nil
		s.bereft[seat] = append(s.bereft[seat], target)
	case stopHub:
		s.world.Run("", "hub", "stop")
		hit = true
	default:
		hit = s.freeze(ctx, target)
	}
	if hit {
		s.faults = append(s.faults, fault{kind, s.crew.Now(), life})
	}
	if hit && (kind == killHub || kind == killSession || kind == killHelper) {
		s.kills++
	}
	return nil
}

func (s *saboteur) freeze(ctx context.Context, p rig.Process) bool {
	length := s.upTo(shortFreeze)
	if s.IntN(longFreezeOdds) == 0 {
		length = longFreeze
	}
	if p.Signal(syscall.SIGSTOP) != nil {
		return false
	}
	s.frozen.Go(func() {
		_ = pause.For(ctx, length)
		_ = p.Signal(syscall.SIGCONT) // It may have been killed meanwhile.
	})
	return true
}
