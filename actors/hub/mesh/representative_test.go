package mesh_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const rep = messages.DefaultRepresentative

func bind(c client) messages.Fence {
	return messages.Fence{Fingerprint: hubtest.Ask(c, messages.BindRepresentative{Name: rep, Coordinator: "lead", Rebind: true}).BindingFingerprint}
}

// owning joins a representative's session that holds the lease.
func owning(c client, fence messages.Fence) (client, messages.Fence) {
	r := c.Join(rep)
	fence.Epoch = hubtest.Ask(r, messages.ClaimBinding{Fence: fence, Owner: "a test"}).Epoch
	return r, fence
}

func deliver(fence messages.Fence, through uint64) messages.DeliverReplies {
	return messages.DeliverReplies{Fence: fence, RepresentativeDeliver: messages.RepresentativeDeliver{Through: through}}
}

func relay(fence messages.Fence, id string) messages.PostRelay {
	return messages.PostRelay{Fence: fence, RepresentativeSend: messages.RepresentativeSend{Kind: "request", Authorization: "model_advice", Message: "m", RequestID: id}}
}

func TestLeasePassesOnAfterSilence(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		lead := hubtest.Open(t, "").Join("lead")
		first, fence := owning(lead, bind(lead))
		reply := send(lead, rep, "reply")
		hubtest.Ask(first, messages.ReadReplies{Fence: fence})
		second, lockRequest := lead.Join(rep), messages.ClaimBinding{Fence: fence, Owner: "second"}
		for range 2 {
			hubtest.Ask(first, messages.RenewBinding{Fence: fence})
			time.Sleep(69 * time.Second)
			hubtest.Refused(second, lockRequest, messages.OwnershipRequired)
		}
		time.Sleep(time.Second)
		require.Equal(t, messages.BindingLease{Epoch: fence.Epoch + 1, Heartbeat: 20 * time.Second}, hubtest.Ask(second, lockRequest))

		// The old epoch stays void when its successor has gone.
		second.Leave()
		synctest.Wait()
		hubtest.Refused(second, lockRequest, messages.HubUnreachable) // A session that lives then joins and asks again.
		hubtest.Refused(first, deliver(fence, reply.ID), messages.OwnershipRequired)
		hubtest.Refused(first, relay(fence, "late"), messages.OwnershipRequired)
		hubtest.Refused(first, messages.AckReply{Fence: fence, RepresentativeAck: messages.RepresentativeAck{EntryID: reply.ID}}, messages.OwnershipRequired)
		require.Zero(t, hubtest.Ask(lead, messages.ReadInbox{}).Count)
	})
}

func TestHubRestrictsARepresentative(t *testing.T) {
	lead := hubtest.Open(t, "").Join("lead")
	r, _ := owning(lead, bind(lead))
	hubtest.Refused(r, messages.Remember{Content: "a fact"}, messages.InvalidInput)
	hubtest.Refused(r, messages.UnbindRepresentative{Name: rep}, messages.InvalidInput)
	hubtest.Refused(lead.As(rep), messages.ReadInbox{}, messages.Denied)
	hubtest.Refused(lead.As(rep), messages.PostMail{Send: messages.Send{To: "lead", Message: "m"}}, messages.Denied)
}

func TestLedgerKeepsTheLastSettledRequests(t *testing.T) {
	lead := hubtest.Open(t, "").Join("lead")
	r, fence := owning(lead, bind(lead))
	hubtest.Ask(r, relay(fence, "unresolved"))
	for i := range messages.SettledRelays + 1 {
		hubtest.Ask(r, relay(fence, fmt.Sprint(i)))
		hubtest.Ask(r, messages.SettleRelay{Fence: fence, RequestID: fmt.Sprint(i)})
	}
	require.Equal(t, []string{"unresolved"}, hubtest.Ask(r, messages.DescribeRepresentative{}).UnresolvedRequests)
	require.True(t, hubtest.Ask(r, relay(fence, "1")).Duplicate)
	require.False(t, hubtest.Ask(r, relay(fence, "0")).Duplicate)
}

// rewriteStore changes the store of a hub that is closed.
func rewriteStore(t *testing.T, dir string, ops ...persistence.Op) {
	store, err := persistence.Open(dir, hubtest.Log)
	require.NoError(t, err)
	supervisor := actors.NewSupervisor(hubtest.System, "rewrite", hubtest.Log, messages.ErrHubStopped)
	supervisor.StartStore(store)
	stored := make(chan struct{})
	_, err = supervisor.Start(actors.Spec{Name: "writer", Start: func(self *actors.Self) (any, error) {
		self.Later(func() { self.Commit(ops, func() { close(stored) }) })
		return nil, nil
	}})
	require.NoError(t, err)
	<-stored
	supervisor.Stop()
	require.NoError(t, store.Close())
}

func TestUntrustedCheckpointStopsAllUntilReset(t *testing.T) {
	for name, damaged := range map[string]func(fingerprint string) []byte{
		"cannot be decoded": func(string) []byte { return []byte(`{"deliv`) },
		"another binding":   func(string) []byte { return messages.MustJSON(messages.CheckpointRecord{Fingerprint: "other"}) },
		"past what was read": func(own string) []byte {
			return messages.MustJSON(messages.CheckpointRecord{Fingerprint: own, Delivered: 1000})
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			lead := hubtest.Open(t, dir).Join("lead")
			r, fence := owning(lead, bind(lead))
			delivered, waiting := send(lead, rep, "delivered"), send(lead, rep, "waiting")
			hubtest.Ask(r, messages.ReadReplies{Fence: fence})
			hubtest.Ask(r, deliver(fence, delivered.ID))
			require.NoError(t, lead.Hub.Close())
			// The second operation is what 48 hours do to a reply's ordinary copy.
			rewriteStore(t, dir, persistence.ReplyCheckpoints.In(messages.LocalTenant).Str(rep).Put(damaged(fence.Fingerprint)),
				persistence.Mail.In(messages.LocalTenant).Str(rep).Num(waiting.ID).Delete())

			operator := hubtest.Open(t, dir)
			r = operator.Join(rep)
			require.Contains(t, hubtest.Ask(r, messages.DescribeRepresentative{Fence: fence}).Problem.Message, name)
			hubtest.Refused(r, relay(fence, "id"), messages.CheckpointInvalid)
			fence = bind(operator)
			hubtest.Refused(r, messages.ClaimBinding{Fence: fence, Owner: "a test"}, messages.CheckpointInvalid)
			require.Equal(t, 2, hubtest.Ask(operator, messages.ResetCheckpoint{Name: rep}).Replies)
			r, fence = owning(operator, fence)
			replies := hubtest.Ask(r, messages.ReadReplies{Fence: fence}).Replies
			require.Equal(t, []string{"delivered", "waiting"}, []string{replies[0].Message, replies[1].Message})
		})
	}
}
