package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// listening starts a team hub in a world, and returns its address.
func listening(t *testing.T, w *rig.World, address string, flags ...string) string {
	hub := w.Command(append([]string{"hub", "--listen", address, "--heartbeat", "750ms"}, flags...)...)
	require.NoError(t, hub.Start())
	t.Cleanup(func() {
		_ = hub.Process.Signal(syscall.SIGTERM) // A test may have killed it.
		_ = hub.Wait()
	})
	var info messages.TeamInfo
	require.NoError(t, rig.Eventually(func() bool {
		_ = json.Unmarshal([]byte(w.Run("", "hub", "ca", "--json").Stdout), &info)
		return info.Address != ""
	}))
	return info.Address
}

// machine returns a world of its own that works in hub's project.
func machine(t *testing.T, hub *rig.World) *rig.World {
	w, err := rig.NewWorld(binary)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, w.Close()) })
	w.Dir = hub.Dir
	return w
}

// joinedThrough returns a machine that reaches the hub at another address than its own.
func joinedThrough(t *testing.T, hub *rig.World, own, through string) *rig.World {
	w, invitation := machine(t, hub), cli(t, hub, 0, "invite", "--tenant", "acme").Stdout
	out := w.Run(strings.Replace(invitation, own, through, 1), "join")
	require.Zero(t, out.Code, out.Stderr)
	return w
}

func TestNoMailOrWakeIsLostOrDoubledOnABadNetwork(t *testing.T) {
	hub := newWorld(t)
	cli(t, hub, 0, "tenant", "create", "acme") // It starts a hub, which the one that listens displaces.
	address := listening(t, hub, rig.FreeAddress())
	network := newProxy(t, address)
	a, b := serve(t, joinedThrough(t, hub, address, network.address), "a"), serve(t, joinedThrough(t, hub, address, network.address), "b")
	loop := b.Begin("loop_run", `{"name":"ship","gate_query":"build passed","max_wallclock_s":110,"poll_interval_s":60}`, rig.Meta{})

	received, lastPage := make(chan []string, 1), 0
	go func() {
		var got []string
		for ack := ""; !slices.Contains(got, "last"); {
			lastPage = len(got)
			inbox, err := rig.Call[messages.Inbox](b, "mesh_inbox", messages.ReadInbox{AckThrough: ack, WaitS: 50})
			if !assert.NoError(t, err) {
				break
			}
			for _, mail := range inbox.Messages {
				got, ack = append(got, mail.Content), inbox.AckThrough
			}
		}
		received <- got
	}()
	faults := []func(){
		network.cut, func() { network.afflict(cutAtReply) }, func() { network.afflict(stall) }, func() { network.afflict(dropReplies) },
		func() {
			killHub(t, hub)
			listening(t, hub, address)
		},
	}
	var sent []string
	for i := range 4 * len(faults) {
		if i%4 == 1 {
			faults[i/4]()
		}
		// Where a send has had no answer in time, its key makes it safe to try again. The session's own retries need none.
		sent = append(sent, fmt.Sprint("mail ", i))
		require.NoError(t, rig.Eventually(func() bool {
			_, err := rig.Result[messages.Sent](a.Begin("mesh_send", messages.Send{To: "b", Message: sent[i]}, rig.Meta{IdempotencyKey: sent[i]}))
			return err == nil
		}))
	}
	network.afflict(cutAtReply)
	call[messages.Sent](t, a, "mesh_send", messages.Send{To: "b", Message: "last"})
	assert.Equal(t, append(sent, "last"), <-received)
	var unacknowledged []string // They are those that were read together with the last.
	for _, mail := range call[messages.Inbox](t, b, "mesh_inbox", `{}`).Messages {
		unacknowledged = append(unacknowledged, mail.Content)
	}
	assert.Equal(t, append(sent, "last")[lastPage:], unacknowledged)

	network.afflict(stall)
	call[messages.Remembered](t, a, "remember", `{"content":"the build passed"}`)
	run, err := rig.Result[messages.LoopResult](loop)
	require.NoError(t, err)
	assert.Equal(t, messages.StatusDone, run.Status)
}

func TestAHolderThatIsCutOffLosesItsLockAndIsTold(t *testing.T) {
	hub := newWorld(t)
	address := listening(t, hub, rig.FreeAddress(), "--grace", "3s")
	cli(t, hub, 0, "tenant", "create", "acme")
	network := newProxy(t, address)
	// Two homes with one key are one machine, of which one half can be cut off.
	behind, direct := joinedThrough(t, hub, address, network.address), machine(t, hub)
	membership, err := os.ReadFile(filepath.Join(behind.Home, "team.json"))
	require.NoError(t, err)
	require.NoError(t, os.Mkdir(direct.Home, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(direct.Home, "team.json"), []byte(strings.Replace(string(membership), network.address, address, 1)), 0o600))
	old, next := serve(t, behind, "old"), serve(t, direct, "next")
	acquire := messages.Lock{FilePath: filepath.Join(hub.Dir, "main.go"), Action: messages.LockAcquire}
	first := call[messages.LockState](t, old, "mesh_lock", acquire)
	type told struct {
		messages.MeshStatus
		Lost []messages.LostLock `json:"lost_locks"`
	}

	network.cut()
	assert.Equal(t, first, call[messages.LockState](t, old, "mesh_lock", acquire), "a short break costs nothing")

	network.fresh.Store(int32(stall))
	network.afflict(stall)
	var sends []*rig.Pending
	for range messages.BreakerFailures {
		sends = append(sends, old.Begin("mesh_send", `{"to":"next","message":"unheard"}`, rig.Meta{}))
	}
	acquire.WaitS = 50
	second := call[messages.LockState](t, next, "mesh_lock", acquire)
	assert.Greater(t, second.FencingToken, first.FencingToken)
	events := call[messages.EventList](t, next, "mesh_events", `{"limit":3}`).Events
	assert.Equal(t, []string{messages.EventLeft, messages.EventUnlocked}, []string{events[0].Kind, events[1].Kind})
	assert.GreaterOrEqual(t, events[1].At.Sub(events[0].At).Seconds(), 2.9, "the hub keeps the grace")
	for _, send := range sends {
		_, err := rig.Result[messages.Sent](send)
		require.Equal(t, messages.HubUnreachable, messages.CodeOf(err))
	}
	_ = fails(t, old, "mesh_send", `{"to":"next","message":"refused"}`, messages.CircuitOpen)

	network.fresh.Store(int32(none))
	var lost []messages.LostLock
	require.NoError(t, rig.Eventually(func() bool {
		status := call[told](t, old, "mesh_status", `{}`)
		lost = append(lost, status.Lost...)
		return status.BrokerUp
	}))
	assert.Equal(t, []messages.LostLock{{FilePath: first.FilePath, FencingToken: first.FencingToken}}, lost)
	network.cut()
	assert.Empty(t, call[told](t, old, "mesh_send", `{"to":"next","message":"back"}`).Lost, "it is told once")
	assert.Equal(t, messages.BreakerClosed, call[told](t, old, "mesh_status", `{}`).Breaker)
	assert.Len(t, call[messages.Inbox](t, next, "mesh_inbox", `{}`).Messages, 1)

	// A session that is killed is offline at once, and its successor has its name, and no lock of its.
	next.Kill()
	require.NoError(t, rig.Eventually(func() bool { return call[told](t, old, "mesh_status", `{}`).PeerCount == 1 }))
	successor := serve(t, direct, "next")
	assert.Equal(t, "next", call[told](t, successor, "mesh_status", `{}`).MyPeerID)
	assert.False(t, call[messages.LockState](t, successor, "mesh_lock", messages.Lock{FilePath: first.FilePath}).Locked)
	assert.NoFileExists(t, filepath.Join(behind.Home, "hub.lock"), "no outage starts a hub")
}

func TestAJoinWhoseAnswerIsLostCanBeRepeated(t *testing.T) {
	hub := newWorld(t)
	address := listening(t, hub, rig.FreeAddress())
	cli(t, hub, 0, "tenant", "create", "acme")
	w, network := machine(t, hub), newProxy(t, address)
	invitation := strings.Replace(cli(t, hub, 0, "invite", "--tenant", "acme", "--role", "reader").Stdout, address, network.address, 1)
	network.fresh.Store(int32(cutAtReply))
	assert.Contains(t, w.Run(invitation, "join").Stderr, "again with the same invitation")
	network.fresh.Store(int32(none))
	wrapped := "\ufeffHere you go:\r\n> " + invitation[:70] + "\r\n> " + invitation[70:] + "Regards"
	assert.Contains(t, w.Run(wrapped, "join").Stdout, "Joined acme")
	assert.Contains(t, cli(t, w, 0, "status").Stdout, "joined to acme as reader")
	assert.Contains(t, cli(t, w, 0, "audit", "verify").Stdout, "3 entries checked")
	assert.Contains(t, cli(t, w, 1, "backup", "file").Stderr, "the machine of the team hub")
	cli(t, w, 2, "join", invitation)
	cli(t, hub, 2, "tenant", "quota", "acme", "1,5GB")
	cli(t, w, 0, "leave")
	assert.NotContains(t, cli(t, hub, 0, "key", "list").Stdout, " no\n")
}
