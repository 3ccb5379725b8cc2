package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func acquiring(path string, waitS float64) messages.Lock {
	return messages.Lock{FilePath: path, Action: messages.LockAcquire, WaitS: waitS}
}

func releasing(path string) messages.Lock {
	return messages.Lock{FilePath: path, Action: messages.LockRelease}
}

func lockHolder(t *testing.T, s *rig.Session, path string) string {
	t.Helper()
	return call[messages.LockState](t, s, "mesh_lock", messages.Lock{FilePath: path}).By
}

func TestLockLivesAndDiesWithItsHolder(t *testing.T) {
	w := newWorld(t)
	a, b := serve(t, w, "alice"), serve(t, w, "bob")
	src := filepath.Join(w.Dir, "src")
	require.NoError(t, os.MkdirAll(src+"/deep", 0o700))
	require.NoError(t, os.Symlink("src/deep", w.Dir+"/link"))
	_ = fails(t, a, "mesh_lock", acquiring("src", 0), messages.InvalidInput)
	first := call[messages.LockState](t, a, "mesh_lock", acquiring(src+"/", 0))

	var refusal messages.LockState
	require.NoError(t, json.Unmarshal(fails(t, b, "mesh_lock", acquiring(w.Dir+"/link/../new.go", 0.05), messages.Locked).Details, &refusal))
	require.Equal(t, messages.LockState{FilePath: src + "/new.go", Locked: true, By: "alice", Since: first.Since, HeldPath: src}, refusal)
	_ = fails(t, b, "mesh_lock", acquiring(w.Dir, 0), messages.Locked)
	_ = fails(t, b, "mesh_lock", releasing(src), messages.Denied)
	require.Empty(t, lockHolder(t, b, src+"2"))

	killHub(t, w)
	require.Equal(t, first, call[messages.LockState](t, a, "mesh_lock", messages.Lock{FilePath: src}))
	waiting := b.Begin("mesh_lock", acquiring(src, 100), rig.Meta{})
	a.Kill()
	second, err := rig.Result[messages.LockState](waiting)
	require.NoError(t, err)
	require.Greater(t, second.FencingToken, first.FencingToken)

	// The holder dies while there is no hub to see it.
	cli(t, w, 0, "hub", "stop")
	b.Kill()
	third := call[messages.LockState](t, serve(t, w, "carol"), "mesh_lock", acquiring(src, 100))
	require.Greater(t, third.FencingToken, second.FencingToken)
}

func TestLockWaitersAndDeadlock(t *testing.T) {
	w := newWorld(t)
	a, b, c := serve(t, w, "alice"), serve(t, w, "bob"), serve(t, w, "carol")
	call[messages.LockState](t, a, "mesh_lock", acquiring("/p/x", 0))
	call[messages.LockState](t, b, "mesh_lock", acquiring("/q", 0))
	waiting := b.Begin("mesh_lock", acquiring("/p", 100), rig.Meta{})
	// Once bob is in line, carol cannot get past him to a path that is free.
	require.NoError(t, rig.Eventually(func() bool {
		_, err := rig.Call[messages.LockState](c, "mesh_lock", acquiring("/p/y", 0))
		if err == nil {
			call[messages.LockState](t, c, "mesh_lock", releasing("/p/y"))
		}
		return messages.CodeOf(err) == messages.Locked
	}))
	require.Contains(t, cli(t, w, 0, "locks", "--json").Stdout, `"waiting":[{"file_path":"/p","by":"bob"`)
	_ = fails(t, a, "mesh_lock", acquiring("/q", 100), messages.Deadlock)
	call[messages.LockState](t, a, "mesh_lock", acquiring("/p/y", 0))
	for _, path := range []string{"/p/x", "/p/y"} {
		require.True(t, *call[messages.LockState](t, a, "mesh_lock", releasing(path)).Released)
	}
	granted, err := rig.Result[messages.LockState](waiting)
	require.NoError(t, err)
	require.Equal(t, "bob", granted.By)
}

func TestLockOutlastsACommand(t *testing.T) {
	w := newWorld(t)
	a, b := serve(t, w, "alice"), serve(t, w, "bob")
	tied, leased := filepath.Join(w.Dir, "tied"), filepath.Join(w.Dir, "leased")
	require.NotContains(t, cli(t, w, 0, "call", "--agent", "alice", "mesh_lock", string(messages.MustJSON(acquiring(tied, 0)))).Stdout, "expires_at")
	require.Contains(t, cli(t, w, 0, "call", "--agent", "ci", "mesh_lock", string(messages.MustJSON(acquiring(leased, 0)))).Stdout, "expires_at")
	killHub(t, w)
	require.Equal(t, "alice", lockHolder(t, b, tied))
	a.Close()
	call[messages.LockState](t, b, "mesh_lock", acquiring(tied, 100))
	require.Regexp(t, `leased +ci`, cli(t, w, 0, "locks").Stdout)
	cli(t, w, 0, "locks", "break", "leased")
	require.Empty(t, lockHolder(t, b, leased))
	cli(t, w, 1, "locks", "break", "leased")
	require.Contains(t, cli(t, w, 0, "events").Stdout, "broken by cli")
}

func TestSharedState(t *testing.T) {
	a := serve(t, newWorld(t), "alice")
	set := call[messages.StateResult](t, a, "mesh_state", `{"action":"set","key":"k","value":{"n":9007199254740993},"expected_revision":0}`)
	require.Equal(t, uint64(1), set.Revision)
	_ = fails(t, a, "mesh_state", `{"action":"set","key":"k","value":"v","expected_revision":0}`, messages.StateConflict)
	_ = fails(t, a, "mesh_state", `{"key":"k","value":"v"}`, messages.InvalidInput)
	list := call[messages.StateResult](t, a, "mesh_state", nil)
	require.Equal(t, []messages.StateEntry{set.StateEntry}, list.Entries)
	require.Equal(t, `{"n":9007199254740993}`, string(list.Entries[0].Value))
	require.True(t, *call[messages.StateResult](t, a, "mesh_state", `{"action":"delete","key":"k"}`).Deleted)
	_ = fails(t, a, "mesh_state", `{"key":"k"}`, messages.NotFound)
	call[messages.StateResult](t, a, "mesh_state", `{"action":"set","key":"k","value":"again"}`)
	_ = fails(t, a, "mesh_state", `{"action":"set","key":"k","value":"v","expected_revision":1}`, messages.StateConflict)
}

// meshAnswer has the keys that the models below judge.
type meshAnswer struct {
	Code     messages.Code
	By       string
	Token    uint64 `json:"fencing_token"`
	Revision uint64
	Value    json.RawMessage
}

// meshHistory has four agents call a tool at once, and kills the hub in the middle.
func meshHistory[A any](t *testing.T, tool string, next func(r *rand.Rand, last meshAnswer) A) []porcupine.Operation {
	const agents, each = 4, 100
	w := newWorld(t)
	var sessions []*rig.Session
	for i := range agents {
		sessions = append(sessions, serve(t, w, fmt.Sprint("a", i)))
	}
	hub := w.HubPID()
	var clock atomic.Int64
	var working sync.WaitGroup
	histories := make([][]porcupine.Operation, agents)
	for i, s := range sessions {
		working.Go(func() {
			r, last := rand.New(rand.NewPCG(1, uint64(i))), meshAnswer{}
			for n := range each {
				if i == 0 && n == each/3 {
					_ = syscall.Kill(hub, syscall.SIGKILL)
				}
				args, began := next(r, last), clock.Add(1)
				answer, err := rig.Call[meshAnswer](s, tool, args)
				if err != nil {
					answer.Code = messages.CodeOf(err)
					_ = json.Unmarshal(messages.AsError(err).Details, &answer)
				}
				last = answer
				histories[i] = append(histories[i], porcupine.Operation{ClientId: i, Input: args, Output: answer, Call: began, Return: clock.Add(1)})
			}
		})
	}
	working.Wait()
	return slices.Concat(histories...)
}

// checkHistory also shows that the model can say no, by planting a wrong answer in the last success that plant takes.
func checkHistory(t *testing.T, model porcupine.Model, history []porcupine.Operation, plant func(*meshAnswer) bool) {
	require.True(t, porcupine.CheckOperations(model, history))
	for i, op := range slices.Backward(history) {
		if answer := op.Output.(meshAnswer); answer.Code == "" && plant(&answer) {
			history[i].Output = answer
			break
		}
	}
	require.False(t, porcupine.CheckOperations(model, history))
}

func TestLockHistoryIsLinearizable(t *testing.T) {
	type lock struct {
		by    string
		token uint64
	}
	type step struct{ agent, action string }
	history := meshHistory(t, "mesh_lock", func(r *rand.Rand, _ meshAnswer) messages.Lock {
		return messages.Lock{FilePath: "/f", Action: []string{"query", "acquire", "release"}[r.IntN(3)]}
	})
	for i, op := range history {
		history[i].Input = step{fmt.Sprint("a", op.ClientId), op.Input.(messages.Lock).Action}
	}
	checkHistory(t, porcupine.Model{
		Init: func() any { return lock{} },
		Step: func(state, input, output any) (bool, any) {
			l, in, out := state.(lock), input.(step), output.(meshAnswer)
			switch {
			case in.action == "query":
				return out.Code == "" && out.By == l.by, l
			case l.by != "" && l.by != in.agent:
				return (out.Code == messages.Locked || out.Code == messages.Denied) && out.By == l.by, l
			case in.action == "release":
				return out.Code == "", lock{token: l.token}
			case l.by == in.agent:
				return out.Code == "" && out.Token == l.token, l
			default:
				return out.Code == "" && out.Token > l.token, lock{in.agent, out.Token}
			}
		},
	}, history, func(a *meshAnswer) bool {
		held := a.By != ""
		a.By, a.Token = "nobody", 0
		return held
	})
}

func TestStateHistoryIsLinearizable(t *testing.T) {
	type cell struct {
		value          string
		revision, most uint64
	}
	history := meshHistory(t, "mesh_state", func(r *rand.Rand, last meshAnswer) messages.State {
		args := messages.State{Key: "k", Action: []string{"get", "get", "set", "set", "set", "delete"}[r.IntN(6)]}
		if args.Action == "set" {
			args.Value = messages.MustJSON(r.Uint32())
		}
		if args.Action != "get" && r.IntN(3) > 0 {
			args.ExpectedRevision = &last.Revision
		}
		return args
	})
	checkHistory(t, porcupine.Model{
		Init: func() any { return cell{} },
		Step: func(state, input, output any) (bool, any) {
			c, in, out := state.(cell), input.(messages.State), output.(meshAnswer)
			switch {
			case in.Action == "get":
				return (out.Code == messages.NotFound) == (c.revision == 0) && out.Revision == c.revision && string(out.Value) == c.value, c
			case in.ExpectedRevision != nil && *in.ExpectedRevision != c.revision:
				return out.Code == messages.StateConflict && out.Revision == c.revision, c
			case in.Action == "delete":
				return out.Code == "", cell{most: c.most}
			default:
				return out.Code == "" && out.Revision > c.most, cell{string(in.Value), out.Revision, out.Revision}
			}
		},
	}, history, func(a *meshAnswer) bool {
		existed := a.Revision > 0
		a.Revision = 0
		return existed
	})
}
