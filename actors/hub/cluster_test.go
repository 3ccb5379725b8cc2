package hub_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	m "github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence/replica/replicatest"
)

var keyHash = m.HashSecret("key")

// lead starts a term's actors, and returns the operator and a caller with a key.
func lead(t *testing.T, term *hub.Term) (operator, machine hubtest.Client) {
	h, err := hub.Open(hub.Options{Term: term, System: hubtest.System, Log: hubtest.Log, Team: &hub.TeamOptions{Revoked: func(string) {}}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, h.Close()) })
	return hubtest.Client{T: t, Hub: h, Caller: m.Caller{Tenant: m.LocalTenant}},
		hubtest.Client{T: t, Hub: h, Caller: m.Caller{Tenant: "acme", Key: keyHash.KeyID(), Role: m.RoleAgent, Project: "p"}}
}

func withLeader(t *testing.T, test func(t *testing.T, c *replicatest.Cluster, machine hubtest.Client)) {
	t.Parallel()
	hubtest.InFakeTime(t, func(t *testing.T) {
		c, term := replicatest.New(t, 3)
		operator, machine := lead(t, term)
		hubtest.Ask(operator, m.CreateTenant{Name: "acme"})
		hubtest.Ask(operator, m.CreateKey{Grant: m.Grant{Tenant: "acme"}, Hash: keyHash})
		test(t, c, machine)
	})
}

// failOver ends the hub of the old leader, and returns the same session at the next one. The session has not opened a stream there.
func failOver(c *replicatest.Cluster, session hubtest.Client) hubtest.Client {
	_, term := c.NextTerm()
	require.NoError(c.T, session.Hub.Close())
	_, machine := lead(c.T, term)
	session.Hub = machine.Hub
	return session
}

func TestALeaderThatIsCutOffGivesNoAnswerOfAnyKind(t *testing.T) {
	withLeader(t, func(t *testing.T, c *replicatest.Cluster, machine hubtest.Client) {
		a, path := machine.Join("a"), m.LockPath{Path: "/f"}
		b := machine.Join("b")
		hubtest.Ask(a, m.AcquireLock{LockPath: path})
		fence := m.Fence{Fingerprint: hubtest.Ask(a, m.BindRepresentative{Name: m.DefaultRepresentative, Coordinator: "a"}).BindingFingerprint}
		representative := machine.Join(m.DefaultRepresentative)
		fence.Epoch = hubtest.Ask(representative, m.ClaimBinding{Fence: fence, Owner: "a test"}).Epoch
		ask := func(by hubtest.Client, id string, request m.Message) func() error {
			return func() error {
				_, err := by.Hub.Ask(t.Context(), m.Envelope{Caller: by.Caller, RequestID: id}, request)
				return err
			}
		}
		answers := map[string]func() error{
			"a read of the store": ask(a, "", m.CacheGet{Key: "k"}),
			"a settled reply":     ask(a, "", m.ListLocks{}),
			"a refusal":           ask(b, "1", m.AcquireLock{LockPath: path}),
			"a receipt":           ask(a, "2", m.Remember{Content: "once"}),
			"a lease's renewal":   ask(representative, "3", m.RenewBinding{Fence: fence}),
			"the witness header": func() error {
				_, err := hub.AskOwn(t.Context(), a.Hub, a.Caller, m.Witness{})
				return err
			},
			"an unknown key": func() error {
				_, err := hub.AskOwn(t.Context(), a.Hub, m.Caller{}, m.Authenticate{Hash: m.HashSecret("made at the next leader")})
				return err
			},
		}
		for name, answer := range answers {
			require.Contains(t, []m.Code{"", m.Locked, m.Denied}, m.CodeOf(answer()), name)
		}
		c.Isolate(1)
		done := make(chan struct{})
		for name, answer := range answers {
			go func() {
				assert.Equal(t, m.ErrLeaderChanged, answer(), name)
				done <- struct{}{}
			}()
		}
		for range answers {
			<-done
		}
	})
}

func TestAWriteThatAChangeOfLeaderCutOffHappensOnce(t *testing.T) {
	withLeader(t, func(t *testing.T, c *replicatest.Cluster, machine hubtest.Client) {
		a := machine.Join("a")
		remember := func() error {
			_, err := a.Hub.Ask(t.Context(), m.Envelope{Caller: a.Caller, RequestID: "the same"}, m.Remember{Content: "the build is green"})
			return err
		}
		c.Cut(2, 1)
		c.Cut(3, 1)
		require.Equal(t, m.ErrLeaderChanged, remember())
		a = failOver(c, a)
		require.Equal(t, 1, hubtest.Ask(a, m.Recall{Query: "build"}).Count, "it has committed all the same")
		require.NoError(t, remember())
		assert.Equal(t, 1, hubtest.Ask(a, m.Recall{Query: "build"}).Count)
	})
}

func TestSessionsKeepTheirLocksAndLeasesStartInFullAtTheNextLeader(t *testing.T) {
	withLeader(t, func(t *testing.T, c *replicatest.Cluster, machine hubtest.Client) {
		a := machine.Join("a")
		held := hubtest.Ask(a, m.AcquireLock{LockPath: m.LockPath{Path: "/held"}})
		leased := hubtest.Ask(a, m.AcquireLock{LockPath: m.LockPath{Path: "/leased"}, Turn: "one"})
		c.Isolate(1)
		a = failOver(c, a)
		locks := hubtest.Ask(a, m.ListLocks{}).Locks
		require.Len(t, locks, 2, "the old leader's actors have stopped without taking the session for dead")
		assert.Equal(t, held.FencingToken, locks[0].FencingToken)
		assert.True(t, locks[1].ExpiresAt.After(leased.ExpiresAt))
		assert.Equal(t, m.TurnLockIdle, time.Until(locks[1].ExpiresAt).Round(time.Second))
		assert.Equal(t, []string{"a"}, hubtest.Ask(a, m.ListSessions{}).Agents)

		time.Sleep(6 * time.Second)
		assert.Empty(t, hubtest.Ask(a, m.ListSessions{}).Agents, "it has not come back, and may have died between the two leaders")
		assert.Len(t, hubtest.Ask(a, m.ListLocks{}).Locks, 2, "it still has the grace")
		assert.Equal(t, []string{"a"}, hubtest.Ask(a.Join("a"), m.ListSessions{}).Agents, "its restart gets the name")
	})
}

func TestAClaimWithoutASessionOutlastsTheTimeWithoutALeader(t *testing.T) {
	withLeader(t, func(t *testing.T, c *replicatest.Cluster, machine hubtest.Client) {
		machine = machine.JoinBeside("command")
		hubtest.Ask(machine, m.TaskAdd{Title: "first"})
		require.True(t, hubtest.Ask(machine, m.ClaimTask{Beside: true}).Claimed)
		require.NoError(t, machine.Hub.Close())
		for _, member := range c.Members[1:4] {
			member.Stop()
		}
		time.Sleep(m.TaskLease)
		for _, member := range c.Members[1:4] {
			require.NoError(t, member.Start())
		}
		machine = failOver(c, machine).JoinBeside("command")
		time.Sleep(2 * time.Minute) // Past the first look for leases that have run out.
		assert.Equal(t, m.TaskClaimed, hubtest.Ask(machine, m.TaskList{}).Tasks[0].State)
	})
}
