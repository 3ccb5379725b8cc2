package mesh_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const rep = messages.DefaultRepresentative

func (c client) bind() messages.Fence {
	return messages.Fence{Fingerprint: ask(c, messages.BindRepresentative{Name: rep, Coordinator: "lead", Rebind: true}).BindingFingerprint}
}

// owning joins a representative's session that holds the lease.
func (c client) owning(fence messages.Fence) (client, messages.Fence) {
	r := c.join(rep)
	fence.Epoch = ask(r, messages.ClaimBinding{Fence: fence, Owner: "a test"}).Epoch
	return r, fence
}

func deliver(fence messages.Fence, through uint64) messages.DeliverReplies {
	return messages.DeliverReplies{Fence: fence, RepresentativeDeliver: messages.RepresentativeDeliver{Through: through}}
}

func relay(fence messages.Fence, id string) messages.PostRelay {
	return messages.PostRelay{Fence: fence, RepresentativeSend: messages.RepresentativeSend{Kind: "request", Authorization: "model_advice", Message: "m", RequestID: id}}
}

func TestLeasePassesOnAfterSilence(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		lead := open(t, "").join("lead")
		first, fence := lead.owning(lead.bind())
		reply := lead.send(rep, "reply")
		ask(first, messages.ReadReplies{Fence: fence})
		second, lockRequest := lead.join(rep), messages.ClaimBinding{Fence: fence, Owner: "second"}
		for range 2 {
			ask(first, messages.RenewBinding{Fence: fence})
			time.Sleep(69 * time.Second)
			refused(second, lockRequest, messages.OwnershipRequired)
		}
		time.Sleep(time.Second)
		require.Equal(t, messages.BindingLease{Epoch: fence.Epoch + 1, Heartbeat: 20 * time.Second}, ask(second, lockRequest))

		// The old epoch stays void when its successor has gone.
		second.leave()
		synctest.Wait()
		refused(first, deliver(fence, reply.ID), messages.OwnershipRequired)
		refused(first, relay(fence, "late"), messages.OwnershipRequired)
		refused(first, messages.AckReply{Fence: fence, RepresentativeAck: messages.RepresentativeAck{EntryID: reply.ID}}, messages.OwnershipRequired)
		require.Zero(t, ask(lead, messages.ReadInbox{}).Count)
	})
}

func TestHubRestrictsARepresentative(t *testing.T) {
	lead := open(t, "").join("lead")
	r, _ := lead.owning(lead.bind())
	refused(r, messages.Remember{Content: "a fact"}, messages.InvalidInput)
	refused(r, messages.UnbindRepresentative{Name: rep}, messages.InvalidInput)
	refused(lead.as(rep), messages.ReadInbox{}, messages.Denied)
	refused(lead.as(rep), messages.PostMail{Send: messages.Send{To: "lead", Message: "m"}}, messages.Denied)
}

func TestLedgerKeepsTheLastSettledRequests(t *testing.T) {
	lead := open(t, "").join("lead")
	r, fence := lead.owning(lead.bind())
	ask(r, relay(fence, "unresolved"))
	for i := range messages.SettledRelays + 1 {
		ask(r, relay(fence, fmt.Sprint(i)))
		ask(r, messages.SettleRelay{Fence: fence, RequestID: fmt.Sprint(i)})
	}
	require.Equal(t, []string{"unresolved"}, ask(r, messages.DescribeRepresentative{}).UnresolvedRequests)
	require.True(t, ask(r, relay(fence, "1")).Duplicate)
	require.False(t, ask(r, relay(fence, "0")).Duplicate)
}

// rewriteStore changes the store of a hub that is closed.
func rewriteStore(t *testing.T, dir string, ops ...persistence.Op) {
	store, err := persistence.Open(dir, quietLog)
	require.NoError(t, err)
	supervisor := actors.NewSupervisor(system, "rewrite", quietLog, messages.ErrHubStopped)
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
			lead := open(t, dir).join("lead")
			r, fence := lead.owning(lead.bind())
			delivered, waiting := lead.send(rep, "delivered"), lead.send(rep, "waiting")
			ask(r, messages.ReadReplies{Fence: fence})
			ask(r, deliver(fence, delivered.ID))
			require.NoError(t, lead.hub.Close())
			// The second operation is what 48 hours do to a reply's ordinary copy.
			rewriteStore(t, dir, persistence.ReplyCheckpoints.In(messages.LocalTenant).Str(rep).Put(damaged(fence.Fingerprint)),
				persistence.Mail.In(messages.LocalTenant).Str(rep).Num(waiting.ID).Delete())

			operator := open(t, dir)
			r = operator.join(rep)
			require.Contains(t, ask(r, messages.DescribeRepresentative{Fence: fence}).Problem.Message, name)
			refused(r, relay(fence, "id"), messages.CheckpointInvalid)
			fence = operator.bind()
			refused(r, messages.ClaimBinding{Fence: fence, Owner: "a test"}, messages.CheckpointInvalid)
			require.Equal(t, 2, ask(operator, messages.ResetCheckpoint{Name: rep}).Replies)
			r, fence = operator.owning(fence)
			replies := ask(r, messages.ReadReplies{Fence: fence}).Replies
			require.Equal(t, []string{"delivered", "waiting"}, []string{replies[0].Message, replies[1].Message})
		})
	}
}
