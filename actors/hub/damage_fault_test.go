package hub

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	m "github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// records returns every key and value of the trial's store, as puts.
func (tr *trial) records() (ops []persistence.Op) {
	var backup bytes.Buffer
	require.NoError(tr, tr.hub.store.Backup(&backup))
	unzipped, err := gzip.NewReader(&backup)
	require.NoError(tr, err)
	for lines := json.NewDecoder(unzipped); lines.More(); {
		var line struct{ K, V []byte }
		if require.NoError(tr, lines.Decode(&line)); line.K != nil {
			ops = append(ops, persistence.Op{Key: string(line.K), Value: line.V})
		}
	}
	return ops
}

// rebuildOn stores ops behind the actors' backs, and has each start again from the store.
func (tr *trial) rebuildOn(ops ...persistence.Op) {
	type put struct{ m.Local[m.Done] }
	ref, err := tr.hub.supervisor.Start(actors.Spec{
		Name: "vandal", Start: func(*actors.Self) (any, error) { return 0, nil },
		Routes: []actors.Route{actors.Handle(func(_ int, call actors.Call[m.Done], _ put) { call.Commit(m.Done{}, ops, nil) })},
	})
	require.NoError(tr, err)
	_, err = actors.Ask(tr.Context(), ref, actors.Origin{}, put{})
	require.NoError(tr, err)
	ref.Stop()
	time.Sleep(actors.StandardBudget.Within / 5)
	for _, name := range tr.names {
		_, _ = actors.Ask(tr.Context(), tr.ref(name), actors.Origin{}, explode{}) // One that is refusing calls starts again for this one.
	}
	time.Sleep(stepPause)
	synctest.Wait()
}

func garbled(op persistence.Op) persistence.Op {
	return persistence.Op{Key: op.Key, Value: []byte("\x00garbled")}
}

func TestOneUnreadableRecordFailsOnlyTheCallsThatNeedIt(t *testing.T) {
	// needs has the reads that may fail, by table. A table that is not here fails none of them.
	needs := map[string][]string{
		"state": {"GetState"}, "cache": {"CacheGet"}, "original": {"ReadOriginal"}, "key": {"ReadKey"}, "mesh-sequence": {"ListEvents"},
		"run": {"LoopHistory"}, "run-name": {"LoopHistory"}, "lap": {"LoopHistory"},
		"audit": {"ReadAudit"}, "audit-head": {"ReadAudit"}, "secret": {"ReadAudit"}, "task-body": {"TaskList"},
	}
	runTrial(t, func(tr *trial) {
		tr.play(func(step) {})
		whole, some := tr.records(), map[string][]persistence.Op{}
		for _, op := range whole {
			if table := strings.Split(op.Key, "\x00\x01")[1]; len(some[table]) < 2 {
				some[table] = append(some[table], op)
			}
		}
		require.Greater(tr, len(some), 25)
		for _, table := range slices.Sorted(maps.Keys(some)) {
			for _, op := range some[table] {
				tr.rebuildOn(append(slices.Clone(whole), garbled(op))...)
				require.Empty(tr, tr.hub.Failed(), table)
				for _, look := range tr.looks() {
					_, err := tr.hub.Ask(tr.Context(), m.Envelope{Caller: callerOf(look.agent)}, look.request)
					if m.CodeOf(err) == m.Internal {
						assert.Contains(tr, needs[table], m.Name(look.request), "%s: %v", table, err)
						assert.ErrorContains(tr, err, "of the table "+table+" ")
					}
				}
			}
		}
	})
}

func TestWhatDependsOnAnUnreadableRecordIsRefused(t *testing.T) {
	runTrial(t, func(tr *trial) {
		tr.play(func(step) {})
		try := func(agent string, request m.Message) error {
			_, err := tr.hub.Ask(tr.Context(), m.Envelope{Caller: callerOf(agent), Once: true}, request)
			return err
		}
		hash, path := m.HashSecret("key"), m.LockPath{Path: "/p/a.go"}
		do(tr, "ann", m.CreateKey{Grant: m.Grant{Tenant: "acme"}, Hash: hash})
		lost, behind := do(tr, "bob", m.PostMail{Send: m.Send{To: "ann", Message: "lost"}}), "behind it"
		do(tr, "bob", m.PostMail{Send: m.Send{To: "ann", Message: behind}})
		before := do(tr, "ann", m.GetState{State: m.State{Action: "get", Key: "x"}}).Revision
		const local = m.LocalTenant
		tr.rebuildOn(
			garbled(persistence.Locks.In(local).Str("").Str(path.Path).Delete()), garbled(persistence.States.In(local).Str("x").Delete()),
			garbled(persistence.KeyRecords.In(local).Str("ann").Str("k").Delete()), garbled(persistence.Entities.In(local).Str("note").Delete()),
			garbled(persistence.AccessKeys.In(persistence.HubTenant).Str(hash.KeyID()).Delete()), garbled(persistence.Mail.In(local).Str("ann").Num(lost.ID).Delete()),
			garbled(persistence.Counters.In(local).Str("memory").Delete()), garbled(persistence.Pins.In(local).Str("\x00/p\x00tests").Delete()),
		)
		assert.ErrorContains(tr, tr.hub.Dump(io.Discard, m.DumpCheck, ""), `the record "memory" of the table counter, and the record "note" of the table entity`)

		assert.Equal(tr, m.Locked, m.CodeOf(try("bob", m.AcquireLock{LockPath: m.LockPath{Path: "/p"}})))
		assert.NoError(tr, try("bob", m.AcquireLock{LockPath: m.LockPath{Path: "/p/b.go"}}))
		do(tr, "bob", m.BreakLock{LockPath: path})
		do(tr, "bob", m.AcquireLock{LockPath: path})

		set := m.SetState{State: m.State{Action: "set", Key: "x", Value: m.RawJSON(`3`), ExpectedRevision: &before}}
		assert.Equal(tr, m.StateConflict, m.CodeOf(try("ann", set)))
		set.ExpectedRevision = nil
		assert.Greater(tr, do(tr, "ann", set).Revision, before)

		_, err := tr.hub.Ask(tr.Context(), m.Envelope{Caller: callerOf("ann"), Once: true, Key: &m.KeyUse{Key: "k", Fingerprint: "f", Attempt: "2", State: m.KeyClaimed}}, m.ClaimKey{})
		assert.ErrorContains(tr, err, "of the table key ")
		_, err = AskOwn(tr.Context(), tr.hub, m.Caller{}, m.Authenticate{Hash: hash})
		assert.ErrorContains(tr, err, "denied: the hub's record of this key is damaged")

		fields := []m.EntityField{{Name: "id", Type: m.FieldString}}
		assert.ErrorContains(tr, try("ann", m.EntityDeclare{Name: "note", Fields: fields}), "of the table entity ")
		assert.NoError(tr, try("ann", m.EntityDeclare{Name: "other", Fields: fields}))

		assert.ErrorContains(tr, try("ann", m.Remember{Content: "one more"}), "of the table counter ")
		assert.NotEmpty(tr, do(tr, "ann", m.Recall{Query: "note"}).Results)

		gate := m.StartGateRun{Name: "n", Gate: "tests", Root: "/p", Kind: m.RunByAgent, Bounds: m.Bounds{MaxIterations: 1, MaxWallclock: time.Hour}}
		assert.ErrorContains(tr, try("ann", gate), "of the table pin ")
		gate.Root = "/q"
		assert.Equal(tr, m.NotFound, m.CodeOf(try("ann", gate)))

		mail := do(tr, "ann", m.ReadInbox{}).Messages
		require.GreaterOrEqual(tr, len(mail), 2)
		assert.Contains(tr, mail[len(mail)-2].Content, "lost to damage")
		assert.Equal(tr, behind, mail[len(mail)-1].Content)
	})
}

func TestTasksAndLandingsGoOnAroundUnreadableRecords(t *testing.T) {
	runTrial(t, func(tr *trial) {
		tr.play(func(step) {})
		const local = m.LocalTenant
		queue := submission("a").Queue
		before := do(tr, "ann", m.TakeRound{Queue: queue})
		tr.rebuildOn(
			garbled(persistence.Tasks.In(local).Str("p").Num(1).Delete()), garbled(persistence.Backlogs.In(local).Str("p").Delete()),
			garbled(persistence.OpenLandings.In(local).Num(1).Delete()), garbled(persistence.LandingCounts.In(local).Delete()),
			garbled(persistence.Queues.In(local).Str("p").Str("").Str("").Str("main").Delete()),
		)

		assert.Equal(tr, "task-3", do(tr, "ann", m.TaskAdd{Title: "third"}).ID)
		assert.Equal(tr, map[m.TaskState]int{m.TaskBlocked: 1, m.TaskWaiting: 1, m.TaskReady: 1}, do(tr, "ann", m.TaskList{}).States)
		do(tr, "ann", m.UpdateTask{Person: true, TaskUpdate: m.TaskUpdate{ID: "task-1", Action: m.TaskClose}})
		assert.Equal(tr, "task-2", do(tr, "ann", m.ClaimTask{}).Task.ID)

		_, err := tr.hub.Ask(tr.Context(), m.Envelope{Caller: callerOf("ann"), Once: true}, m.KeepRound{RoundFence: before.RoundFence})
		assert.Equal(tr, m.Denied, m.CodeOf(err), "the round from before the damage is void")
		assert.Greater(tr, m.LandingNumber(do(tr, "ann", m.QueueLanding{Submission: submission("c")}).ID), uint64(2))
		round := do(tr, "ann", m.TakeRound{Queue: queue})
		assert.Greater(tr, round.Token, before.Token)
		require.Len(tr, round.Members, 2)
		assert.Equal(tr, "branch-a", round.Members[0].Branch)
	})
}

func TestAFlippedBitInTheNewestValueLogFailsOneCall(t *testing.T) {
	dir := t.TempDir()
	get := func(key string) m.GetState { return m.GetState{State: m.State{Action: "get", Key: key}} }
	o := openAsOperator(t, dir)
	// With no receipt, which would be a second large value.
	_, err := AskOwn(t.Context(), o.Hub, callerOf("ann"), m.SetState{State: m.State{Action: "set", Key: "large", Value: m.MustJSON(strings.Repeat("x", 65_498))}})
	require.NoError(t, err)
	o.do(t, m.SetState{State: m.State{Action: "set", Key: "small", Value: m.RawJSON(`1`)}})
	require.NoError(t, o.Close())
	log := filepath.Join(dir, "000001.vlog")
	data, err := os.ReadFile(log)
	require.NoError(t, err)
	data[1000] ^= 1
	require.NoError(t, os.WriteFile(log, data, 0o600))

	o = openAsOperator(t, dir)
	const named = `the record "large" of the table state cannot be read`
	_, err = o.Ask(t.Context(), get("large"))
	assert.ErrorContains(t, err, named)
	assert.ErrorContains(t, o.Dump(io.Discard, m.DumpCheck, ""), named)
	for _, request := range []m.Message{get("small"), get(""), m.Recall{Query: "x"}, m.DeleteState{State: m.State{Action: "delete", Key: "large"}}} {
		o.do(t, request)
	}
	assert.NoError(t, o.Dump(io.Discard, m.DumpCheck, ""), "deleting it has mended the store")
}
