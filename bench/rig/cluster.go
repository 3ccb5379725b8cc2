package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// Tenant is the one that a Cluster's world joins.
const Tenant = "rig"

// Cluster is real team hubs on loopback, each with a data directory of its own. With one, it is a single team hub.
type Cluster struct {
	Hubs []*Hub
}

// Hub is one of them. Its World runs the operator's commands.
type Hub struct {
	*World
	// Listen is its port, and Address what it advertises: the same, or a proxy in front of it.
	Listen, Address string
	// Log is the file with its standard error.
	Log string
	// ID is its id in the cluster.
	ID atomic.Uint64

	mu      sync.Mutex
	process *os.Process
	exited  chan struct{}
}

// NewCluster starts n hubs, waits until all have a vote, and has the world join them. prepare, which may be nil, sees each hub before it starts.
func NewCluster(world *World, n int, prepare func(*Hub) error) (c *Cluster, err error) {
	c = &Cluster{}
	for i := range n {
		name := filepath.Join(world.Root, fmt.Sprint("hub", i))
		h := &Hub{Log: name + ".log", Listen: FreeAddress(), World: &World{
			Binary: world.Binary, Root: world.Root, Home: name, Dir: world.Dir, Env: append(slices.Clone(world.Env), "CREWLATCH_AUTOSTART=0"),
		}}
		if h.Address, c.Hubs = h.Listen, append(c.Hubs, h); prepare != nil {
			err = prepare(h)
		}
		if h.ID.Store(1); err == nil && i > 0 {
			err = h.Join(c.Hubs[0])
		}
		if err == nil {
			err = h.Start()
		}
		if err != nil {
			c.Close()
			return nil, err
		}
	}
	_, err = c.Hubs[0].Output("", "tenant", "create", Tenant)
	invitation, inviteErr := c.Hubs[0].Output("", "invite", "--tenant", Tenant)
	if err = errors.Join(err, inviteErr, c.AwaitWhole()); err == nil {
		_, err = world.Output(invitation, "join")
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// FreeAddress returns a free port of loopback. It stays below the ports that the system gives to outgoing connections, so that a hub gets it again after a restart.
func FreeAddress() string {
	for {
		if listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", 20_000+rand.IntN(12_000))); err == nil {
			_ = listener.Close()
			return listener.Addr().String()
		}
	}
}

// Output is Run for a command that must succeed.
func (w *World) Output(stdin string, args ...string) (string, error) {
	out := w.Run(stdin, args...)
	if out.Code != 0 {
		return "", fmt.Errorf("crewlatch %s: %s%s", strings.Join(args, " "), out.Stdout, out.Stderr)
	}
	return out.Stdout, nil
}

// Join makes a hub that has no store a new member, on another's invitation.
func (h *Hub) Join(other *Hub) error {
	invitation, err := other.Output("", "cluster", "invite")
	if err != nil {
		return err
	}
	var joined string
	// The invitation is good again after a lost answer.
	if Eventually(func() bool {
		joined, err = h.Output(invitation, "cluster", "join", "--json", "--advertise", h.Address)
		return err == nil
	}) != nil {
		return err
	}
	var member messages.ClusterMember
	err = json.Unmarshal([]byte(joined), &member)
	h.ID.Store(member.ID)
	return err
}

// Start returns once the hub's socket answers.
func (h *Hub) Start() error {
	log, err := os.OpenFile(h.Log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := h.Command("hub", "--listen", h.Listen, "--advertise", h.Address, "--rate-limit", "1000000"), make(chan struct{})
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		return err
	}
	go func(cmd *exec.Cmd) {
		defer close(exited)
		_ = cmd.Wait() // Its log says how it ended.
	}(cmd)
	h.mu.Lock()
	h.process, h.exited = cmd.Process, exited
	h.mu.Unlock()
	if Eventually(func() bool { return !h.Running() || h.Run("", "hub", "ca").Code == 0 }) != nil || !h.Running() {
		said, _ := os.ReadFile(h.Log)
		return fmt.Errorf("the hub at %s did not start: %s", h.Listen, said[max(len(said)-1000, 0):])
	}
	return nil
}

func (h *Hub) current() (*os.Process, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.process, h.exited
}

// Running reports whether the hub's process lives.
func (h *Hub) Running() bool {
	process, exited := h.current()
	select {
	case <-exited:
		return false
	default:
		return process != nil
	}
}

// Signal sends the hub a signal, if it runs.
func (h *Hub) Signal(signal syscall.Signal) {
	if process, _ := h.current(); process != nil {
		_ = process.Signal(signal) // It may have ended.
	}
}

// End sends a signal that ends the hub, and waits for that.
func (h *Hub) End(signal syscall.Signal) {
	if process, exited := h.current(); process != nil {
		h.Signal(signal)
		h.Signal(syscall.SIGCONT)
		defer time.AfterFunc(Patience/4, func() { h.Signal(syscall.SIGKILL) }).Stop()
		<-exited
	}
}

// Status asks a hub about the cluster.
func (h *Hub) Status() (status messages.ClusterStatus) {
	_ = json.Unmarshal([]byte(h.Run("", "cluster", "status", "--json").Stdout), &status) // A failure has no leader.
	return status
}

// At returns the hub with an address, or nil.
func (c *Cluster) At(address string) *Hub {
	if i := slices.IndexFunc(c.Hubs, func(h *Hub) bool { return h.Address == address }); i >= 0 {
		return c.Hubs[i]
	}
	return nil
}

// Leader returns the hub that the first takes for the leader, or nil. The first must not be frozen.
func (c *Cluster) Leader() *Hub { return c.At(c.Hubs[0].Status().Leader) }

// AwaitWhole returns once there is a leader, and every hub is up and has a vote.
func (c *Cluster) AwaitWhole() error {
	var status messages.ClusterStatus
	if Eventually(func() bool {
		status = c.Hubs[0].Status()
		return status.Leader != "" && len(status.Members) == len(c.Hubs) &&
			!slices.ContainsFunc(status.Members, func(m messages.ClusterMember) bool { return !m.Up || m.Role == messages.MemberLearner })
	}) != nil {
		return fmt.Errorf("the cluster did not become whole: %+v", status)
	}
	return nil
}

// Close ends the hubs.
func (c *Cluster) Close() {
	for _, h := range c.Hubs {
		h.End(syscall.SIGKILL)
	}
}
