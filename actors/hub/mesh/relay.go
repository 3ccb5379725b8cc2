package mesh

import (
	"fmt"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	relayNote = "The authorization is the representative's claim. The hub has not verified it."
	relayAck  = "ack"
)

func (t *tenantMesh) relayKey(b *binding, row messages.RelayRecord) persistence.Key[messages.RelayRecord] {
	return persistence.Relays.In(t.tenant).Str(b.Name).Num(row.EntryID)
}

func (b *binding) request(id string) *messages.RelayRecord {
	if i := slices.IndexFunc(b.ledger, func(row messages.RelayRecord) bool { return row.RequestID == id }); i >= 0 {
		return &b.ledger[i]
	}
	return nil
}

// requestBehind returns the id of the request that became a message, or "".
func (b *binding) requestBehind(entryID uint64) string {
	if i := slices.IndexFunc(b.ledger, func(row messages.RelayRecord) bool { return row.EntryID == entryID }); i >= 0 {
		return b.ledger[i].RequestID
	}
	return ""
}

// trimLedger forgets the oldest rows past each part's bound, and returns the operations that delete them.
func (t *tenantMesh) trimLedger(b *binding) (ops []persistence.Op) {
	room := map[bool]int{true: messages.SettledRelays, false: messages.UnresolvedRelays}
	for i := len(b.ledger) - 1; i >= 0; i-- {
		row := b.ledger[i]
		if room[row.Settled]--; room[row.Settled] < 0 {
			b.ledger, ops = slices.Delete(b.ledger, i, i+1), append(ops, t.relayKey(b, row).Delete())
		}
	}
	return ops
}

func (t *tenantMesh) toCoordinator(b *binding, confirmations *[]*confirmation, mail messages.Mail) (delivery, error) {
	mail.FromPeer, mail.TargetType = b.Name, messages.TargetPeer
	return t.deliver(mail, b.Coordinator, []string{b.Coordinator}, confirmations)
}

func (t *tenantMesh) postRelay(call actors.Call[messages.Relayed], req messages.PostRelay, confirmations *[]*confirmation) {
	b := owned(t, call, req.Fence)
	if b == nil {
		return
	}
	if row := b.request(req.RequestID); row != nil {
		if row.Digest == req.Digest() {
			call.ReplySettled(messages.Relayed{Outcome: messages.RelaySent, RequestID: row.RequestID, EntryID: row.EntryID, Duplicate: true})
		} else {
			call.FailSettled(messages.ErrRelayConflict)
		}
		return
	}
	d, err := t.toCoordinator(b, confirmations, messages.Mail{
		Content: req.Message, Relay: &messages.Relay{Kind: req.Kind, Authorization: req.Authorization, RequestID: req.RequestID, Note: relayNote},
	})
	if err != nil {
		call.FailSettled(err)
		return
	}
	row := messages.RelayRecord{RequestID: req.RequestID, Digest: req.Digest(), EntryID: d.ID}
	b.ledger = append(b.ledger, row)
	ops := append(append(d.ops, t.relayKey(b, row).Put(row)), t.trimLedger(b)...)
	call.Commit(messages.Relayed{Outcome: messages.RelaySent, RequestID: row.RequestID, EntryID: row.EntryID}, ops, d.arrived)
}

func (t *tenantMesh) settleRelay(call actors.Call[messages.Done], req messages.SettleRelay) {
	b := owned(t, call, req.Fence)
	if b == nil {
		return
	}
	row := b.request(req.RequestID)
	if row == nil || row.Settled {
		call.ReplySettled(messages.Done{})
		return
	}
	row.Settled = true
	put := t.relayKey(b, *row).Put(*row)
	call.Commit(messages.Done{}, append([]persistence.Op{put}, t.trimLedger(b)...), nil)
}

func (t *tenantMesh) ackReply(call actors.Call[messages.ReplyAcked], req messages.AckReply, confirmations *[]*confirmation) {
	b := owned(t, call, req.Fence)
	if b == nil {
		return
	}
	switch reply, found := b.returned(t.box(b.Name), req.EntryID); {
	case !found:
		call.FailSettled(errUnknownEntry(req.EntryID))
	case reply.Shared:
		call.Fail(messages.Errorf(messages.InvalidInput, "entry %d is a broadcast; only a direct reply is acknowledged", reply.ID))
	case slices.Contains(b.Acked, reply.ID):
		call.ReplySettled(messages.ReplyAcked{EntryID: reply.ID, Duplicate: true})
	default:
		d, err := t.toCoordinator(b, confirmations, messages.Mail{
			Content: fmt.Sprintf("Your message %d has arrived.", reply.ID), ReplyTo: &reply.ID, Relay: &messages.Relay{Kind: relayAck},
		})
		if err != nil {
			call.FailSettled(err)
			return
		}
		b.Acked = latest(append(b.Acked, reply.ID), recentReplies+messages.MaxReplyLimit)
		call.Commit(messages.ReplyAcked{EntryID: reply.ID}, append(d.ops, t.storeBinding(b)), d.arrived)
	}
}
