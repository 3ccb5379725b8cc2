package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/bench/load"
	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/internal/failpoint"
	"github.com/crewlatch/crewlatch/internal/pause"
)

// The kinds of fault in a cluster. Those of a leader hit it, and those of a member any hub.
const (
	killLeader     = "leader killed"
	killMember     = "member killed"
	stopLeader     = "leader stopped in order"
	freezeLeader   = "leader frozen"
	freezeMember   = "member frozen"
	isolateLeader  = "leader cut off from its peers"
	isolateMember  = "member cut off from its peers"
	muteLeader     = "leader cannot send to its peers"
	deafenLeader   = "leader cannot hear its peers"
	cutOneWay      = "member cannot send to one peer"
	cutMachines    = "leader cut off from the agents"
	skewLeader     = "leader's clock wrong"
	skewMember     = "member's clock wrong"
	wipeMember     = "member wiped and joined anew"
	replaceLeader  = "leader removed and joined anew"
	killEverything = "all hubs killed"
)

// clusterFaults lists a kind once for each time in twenty-seven that it is drawn.
var clusterFaults = []string{
	killLeader, killLeader, killLeader, killMember, killMember, stopLeader, freezeLeader, freezeLeader, freezeMember,
	isolateLeader, isolateLeader, isolateMember, muteLeader, deafenLeader, cutOneWay, cutMachines, skewLeader, skewMember,
	wipeMember, replaceLeader, killEverything, killSession, killSession, killSession, killBuilder, killBuilder, killBuilder,
}

const (
	clusterSize = 3
	// A fault lasts up to longestFault, which is time for an election and for work under the next leader.
	longestFault = 2500 * time.Millisecond
	// One fault in overlapOdds begins while the one before lasts, which may leave no majority.
	overlapOdds = 6
	maxSkew     = 96 * time.Hour
)

// clusterInjector deals faults to the hubs of one cluster.
type clusterInjector struct {
	*faultInjector
	*rig.Cluster
	network *network

	lasting sync.WaitGroup
	// busy has the hubs on which a fault lasts.
	busy sync.Map

	mu   sync.Mutex
	errs error
}

func skewFile(h *rig.Hub) string { return h.Home + ".skew" }

func (t trial) runCluster(ctx context.Context) (e evidence, err error) {
	world, err := rig.NewWorld(t.binary)
	if err != nil {
		return e, err
	}
	defer func() { err = errors.Join(err, world.Close()) }()
	world.Env = t.env
	s := &clusterInjector{network: &network{}}
	defer s.network.close()
	s.Cluster, err = rig.NewCluster(world, clusterSize, func(h *rig.Hub) error {
		h.Env = append(h.Env, failpoint.SkewVariable+"="+skewFile(h))
		return s.network.front(h)
	})
	if err != nil {
		return e, err
	}
	defer s.Close()
	crew, err := load.Start(world, t.Options)
	if err != nil {
		return e, err
	}
	defer crew.Close()
	stopProbe, err := startProbe(world, s.Cluster, crew)
	if err != nil {
		return e, err
	}
	s.faultInjector = &faultInjector{world: world, crew: crew, Rand: rand.New(rand.NewPCG(t.Seed, ^t.Seed)), bereft: map[*load.Seat][]rig.Process{}}
	err = s.deal(ctx, t.kinds, t.kills)
	probed := stopProbe()
	crew.Stop()
	if e.Faults = s.faults; err == nil {
		err = s.restartAll() // The audit must see what is on disk, and not what a leader remembers.
	}
	if err == nil {
		e.History, err = crew.Audit()
	}
	if e.Reads = append(e.Reads, probed...); err == nil {
		e.Left, err = sweep(world, ofCommand)
	}
	crew.Close()
	s.Close()
	left, sweepErr := sweep(world, func(rig.Process) bool { return true })
	e.Left, e.Clustered = append(e.Left, left...), true
	for _, h := range s.Hubs {
		data, readErr := os.ReadFile(h.Log)
		e.HubLog, err = slices.AppendSeq(e.HubLog, strings.Lines(string(data))), errors.Join(err, readErr)
	}
	return e, errors.Join(err, sweepErr)
}

// deal returns once there have been so many faults and all have ended. It fails if a hub ends by itself.
func (s *clusterInjector) deal(ctx context.Context, kinds []string, faults int) error {
	for len(s.faults) < faults && ctx.Err() == nil && s.failed(nil) == nil {
		if s.IntN(overlapOdds) != 0 {
			s.lasting.Wait()
		}
		_ = pause.For(ctx, s.upTo(2*meanGap))
		_ = s.failed(s.strike(ctx, kinds[s.IntN(len(kinds))]))
	}
	s.lasting.Wait()
	return s.failed(errors.Join(ctx.Err(), s.checkRunning()))
}

// failed notes an error, and returns all so far.
func (s *clusterInjector) failed(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errs = errors.Join(s.errs, err)
	return s.errs
}

func (s *clusterInjector) free() []*rig.Hub {
	return slices.DeleteFunc(slices.Clone(s.Hubs), func(h *rig.Hub) bool {
		_, busy := s.busy.Load(h)
		return busy
	})
}

func (s *clusterInjector) checkRunning() error {
	for _, h := range s.free() {
		if !h.Running() {
			said, _ := os.ReadFile(h.Log)
			return fmt.Errorf("the hub at %s ended by itself: %s", h.Listen, said[max(len(said)-4000, 0):])
		}
	}
	return nil
}

// strike does nothing if there is no fit target just now.
func (s *clusterInjector) strike(ctx context.Context, kind string) error {
	if kind == killSession || kind == killBuilder {
		all, err := s.world.Processes()
		s.strikeSeat(ctx, kind, all)
		return err
	}
	// These need the others whole: a member's data is lost for good, or a majority's clocks could be wrong.
	if slices.Contains([]string{wipeMember, replaceLeader, killEverything, skewLeader, skewMember}, kind) {
		s.lasting.Wait()
		if err := s.AwaitWhole(); err != nil {
			return errors.Join(err, s.checkRunning())
		}
	}
	free := s.free()
	if err := s.checkRunning(); err != nil || len(free) < clusterSize-1 {
		return err
	}
	target := free[s.IntN(len(free))]
	if strings.HasPrefix(kind, "leader") {
		if target = s.At(target.Status().Leader); !slices.Contains(free, target) {
			return nil
		}
	}
	s.crew.Rush()
	s.aim()
	s.note(fault{Kind: kind})
	switch kind {
	case killEverything:
		return s.restartAll()
	case wipeMember, replaceLeader:
		return s.replace(target, kind == replaceLeader)
	}
	s.busy.Store(target, nil)
	length, end := s.upTo(longestFault), s.begin(kind, target)
	s.lasting.Go(func() {
		_ = pause.For(ctx, length)
		_ = s.failed(end())
		s.busy.Delete(target)
	})
	return nil
}

func (s *clusterInjector) peersOf(h *rig.Hub) []*rig.Hub {
	return slices.DeleteFunc(slices.Clone(s.Hubs), func(other *rig.Hub) bool { return other == h })
}

// begin starts a fault that lasts, and returns the function that ends it.
func (s *clusterInjector) begin(kind string, h *rig.Hub) (end func() error) {
	var out, in []route
	for _, peer := range s.peersOf(h) {
		out, in = append(out, route{h.ID.Load(), peer}), append(in, route{peer.ID.Load(), h})
	}
	switch kind {
	case killLeader, killMember:
		h.End(syscall.SIGKILL)
		return h.Start
	case stopLeader:
		h.End(syscall.SIGTERM)
		return h.Start
	case freezeLeader, freezeMember:
		h.Signal(syscall.SIGSTOP)
		return func() error {
			h.Signal(syscall.SIGCONT)
			return nil
		}
	case skewLeader, skewMember:
		by := (s.upTo(2*maxSkew) - maxSkew) >> (4 * s.IntN(5)) // From seconds to days, either way.
		err := os.WriteFile(skewFile(h), []byte(by.String()), 0o600)
		return func() error { return errors.Join(err, os.Remove(skewFile(h))) }
	}
	mend := s.network.cut(map[string][]route{
		isolateLeader: slices.Concat(out, in), isolateMember: slices.Concat(out, in), muteLeader: out, deafenLeader: in,
		cutOneWay: {out[s.IntN(len(out))]}, cutMachines: {{machines, h}},
	}[kind])
	return func() error {
		mend()
		return nil
	}
}

// replace has a hub lose its data and join as a new member, while the load goes on.
func (s *clusterInjector) replace(h *rig.Hub, removeFirst bool) (err error) {
	other := s.peersOf(h)[0]
	if removeFirst {
		_, err = other.Output("", "cluster", "remove", fmt.Sprint(h.ID.Load()))
	}
	h.End(syscall.SIGKILL)
	if err = errors.Join(err, os.RemoveAll(h.Home)); err == nil {
		err = h.Join(other)
	}
	if err != nil {
		return err
	}
	return h.Start()
}

func (s *clusterInjector) restartAll() (err error) {
	for _, h := range s.Hubs {
		h.Signal(syscall.SIGKILL)
	}
	for _, h := range s.Hubs {
		h.End(syscall.SIGKILL)
		err = errors.Join(err, h.Start())
	}
	return errors.Join(err, s.AwaitWhole())
}
