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

// The kinds of fault.
const (
	killHub       = "hub killed"
	killStarting  = "hub killed as it started"
	killStopping  = "hub killed as it stopped"
	killSession   = "session killed"
	killHelper    = "helper killed"
	stopHub       = "hub stopped in order"
	freezeHub     = "hub frozen"
	freezeSession = "session frozen"
	freezeHelper  = "helper frozen"
	// These hit an agent that works on the repository, `crewlatch crew` or the dashboard.
	killBuilder   = "builder killed"
	freezeBuilder = "builder frozen"
	// The disk holds the data directory and the project.
	fillDisk = "disk full"
)

var hubKills = []string{killHub, killStarting, killStopping}

// mixedFaults lists a kind once for each time in twenty-six that it is drawn.
var mixedFaults = slices.Concat(
	slices.Repeat([]string{killSession}, 7), slices.Repeat([]string{killHelper}, 4), slices.Repeat([]string{killBuilder}, 4),
	[]string{killHub, killHub, killStarting, killStopping, stopHub, freezeHub, freezeSession, freezeSession, freezeHelper, freezeBuilder, fillDisk},
)

const (
	// meanGap is the mean time between faults.
	meanGap = 350 * time.Millisecond
	// A fault follows a rush of calls by up to maxAim, halved up to aimHalvings times: calls differ that much in length.
	maxAim      = 100 * time.Millisecond
	aimHalvings = 6
	// successorWait is how long to look for the hub that follows a killed one.
	successorWait = time.Second
	// One freeze in longFreezeOdds outlasts the time that a call waits for the hub. The others last up to shortFreeze.
	shortFreeze    = time.Second
	longFreeze     = messages.ReachTimeout + time.Second
	longFreezeOdds = 12
	// A full disk has up to maxRoomLeft free, halved up to roomHalvings times, and stays so for up to longestFull.
	maxRoomLeft  = 48 << 20
	roomHalvings = 26
	longestFull  = time.Second
	// Sessions wait ever longer to start a hub that keeps dying young. After maxYoungDeaths in a row one may grow up.
	maxYoungDeaths = 3
	grownUp        = 2500 * time.Millisecond
)

// fault is one that hit a process.
type fault struct {
	Kind string
	At   time.Duration
	// Until is when a full disk had room again.
	Until time.Duration `json:",omitempty"`
	// Life is the session, or the helper's session.
	load.Life
}

// faultInjector signals only processes of its own world.
type faultInjector struct {
	world *rig.World
	crew  *load.Crew
	disk  disk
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
func (s *faultInjector) run(ctx context.Context, kinds []string, kills int) error {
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

func (s *faultInjector) upTo(d time.Duration) time.Duration { return time.Duration(s.Int64N(int64(d))) }

func (s *faultInjector) aim() { time.Sleep(s.upTo(maxAim >> s.IntN(aimHalvings+1))) }

// look returns the world's processes, and notes a new hub.
func (s *faultInjector) look() ([]rig.Process, error) {
	all, err := s.world.Processes()
	for _, p := range all {
		if p.IsHub() && p.Start > s.hub.Start {
			s.hub, s.hubSeen = p, time.Now()
		}
	}
	return all, err
}

// strike does nothing if there is no fit target just now.
func (s *faultInjector) strike(ctx context.Context, kind string) error {
	all, err := s.look()
	switch {
	case err != nil:
		return err
	case kind == fillDisk:
		return s.crew.WithoutRoom(s.fillDisk)
	case kind == stopHub || kind == freezeHub || slices.Contains(hubKills, kind):
		return s.strikeHub(ctx, kind)
	default:
		s.strikeSeat(ctx, kind, all)
		return nil
	}
}

func (s *faultInjector) strikeHub(ctx context.Context, kind string) error {
	if s.hub.Reaped() || slices.Contains(hubKills, kind) && s.young() && s.youngDeaths >= maxYoungDeaths {
		return nil
	}
	s.crew.Rush()
	s.aim()
	switch kind {
	case freezeHub:
		s.freeze(ctx, s.hub, fault{Kind: kind})
	case stopHub:
		s.stopHub()
	case killStopping:
		_ = s.hub.Signal(syscall.SIGTERM) // If it is gone, so is the kill.
		s.aim()
		if !s.killHub(kind) {
			s.note(fault{Kind: stopHub})
		}
	default:
		killed := s.hub.PID
		s.killHub(killHub)
		for deadline := time.Now().Add(successorWait); kind == killStarting && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			if _, err := s.look(); err != nil {
				return err
			}
			if s.hub.PID != killed {
				s.aim()
				s.killHub(kind)
				break
			}
		}
	}
	return nil
}

func (s *faultInjector) fillDisk() error {
	s.crew.Rush()
	s.aim()
	f := fault{Kind: fillDisk, At: s.crew.Now()}
	err := s.disk.leave(maxRoomLeft >> s.IntN(roomHalvings+1))
	time.Sleep(s.upTo(longestFull))
	err = errors.Join(err, s.disk.leave(-1))
	f.Until = s.crew.Now()
	s.faults = append(s.faults, f)
	return err
}

func (s *faultInjector) stopHub() {
	s.world.Run("", "hub", "stop") // It fails if the hub is frozen, which may then stop later.
	s.note(fault{Kind: stopHub})
}

func (s *faultInjector) young() bool { return time.Since(s.hubSeen) < grownUp }

func (s *faultInjector) killHub(kind string) bool {
	if s.youngDeaths++; !s.young() {
		s.youngDeaths = 0
	}
	return s.kill(s.hub, fault{Kind: kind})
}

func (s *faultInjector) strikeSeat(ctx context.Context, kind string, all []rig.Process) {
	seats, kills := s.crew.Seats, kind == killSession || kind == killBuilder
	switch kind {
	case killBuilder, freezeBuilder:
		seats = s.crew.Builders
	case killHelper, freezeHelper:
		seats = slices.Concat(seats, s.crew.Builders)
	}
	seat := seats[s.IntN(len(seats))]
	session, life := seat.PID()
	s.bereft[seat] = slices.DeleteFunc(s.bereft[seat], rig.Process.Reaped)
	targets := slices.DeleteFunc(all, func(p rig.Process) bool {
		if kind == killHelper || kind == freezeHelper {
			return !p.IsHelper() || p.Parent != session
		}
		return p.PID != session || kills && len(s.bereft[seat]) > 0
	})
	if len(targets) == 0 {
		return
	}
	target, f := targets[s.IntN(len(targets))], fault{Kind: kind, Life: life}
	s.crew.Rush()
	s.aim()
	switch kind {
	case killSession, killBuilder:
		if seat.Kill() {
			s.kills++
			s.note(f)
		}
	case killHelper:
		s.kill(target, f)
		s.bereft[seat] = append(s.bereft[seat], target)
	default:
		s.freeze(ctx, target, f)
	}
}

func (s *faultInjector) note(f fault) {
	f.At = s.crew.Now()
	s.faults = append(s.faults, f)
}

// kill reports false if the process has ended already.
func (s *faultInjector) kill(p rig.Process, f fault) bool {
	if p.Signal(syscall.SIGKILL) != nil {
		return false
	}
	s.kills++
	s.note(f)
	return true
}

func (s *faultInjector) freeze(ctx context.Context, p rig.Process, f fault) {
	length := s.upTo(shortFreeze)
	if s.IntN(longFreezeOdds) == 0 {
		length = longFreeze
	}
	if p.Signal(syscall.SIGSTOP) != nil {
		return
	}
	s.note(f)
	s.frozen.Go(func() {
		_ = pause.For(ctx, length)
		_ = p.Signal(syscall.SIGCONT) // It may have been killed meanwhile.
	})
}
