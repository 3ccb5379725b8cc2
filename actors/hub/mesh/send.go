package mesh

import (
	"cmp"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// maxNamedFull bounds the names in Sent.MailboxFull and Sent.LeftOut.
const maxNamedFull = 100

func (t *tenantMesh) post(call actors.Call[messages.Sent], req messages.PostMail, confirmations *[]*confirmation) {
	targetType, recipients, err := t.resolve(call.Agent, req)
	var leftOut []string
	if err == nil {
		recipients, leftOut, err = t.choose(recipients)
	}
	if err == nil && req.ReplyTo > t.last {
		err = messages.Errorf(messages.InvalidInput, "reply_to %d is not the id of any message", req.ReplyTo)
	}
	if err = cmp.Or(t.checkOrdinary(call.Agent), err); err != nil {
		call.Fail(err)
		return
	}
	mail := messages.Mail{FromPeer: call.Agent, Content: req.Message, TargetType: targetType}
	if req.ReplyTo != 0 {
		mail.ReplyTo = &req.ReplyTo
	}
	d, err := t.deliver(mail, req.To, recipients, confirmations)
	if err != nil {
		call.FailSettled(err)
		return
	}
	// What the person writes needs no attention of theirs, and the queue's news is on their list by itself.
	ownWord := call.Agent == req.To || messages.IsDashboard(call.Agent) || call.Agent == messages.LandAuthor
	if targetType == messages.TargetPeer && t.isPerson(req.To) && !ownWord {
		mail.ID, mail.CreatedAt = d.ID, messages.Stamp(time.Now())
		kept := messages.PersonMail{Mail: mail, To: req.To, Project: call.Project}
		d.ops = append(d.ops, persistence.PersonMail.In(t.tenant).Num(d.ID).Put(kept).Until(mail.CreatedAt.Add(messages.AttentionRetention)))
		t.env.RaiseAttention(t.self, t.tenant)
	}
	d.LeftOut, d.LeftOutCount = leftOut[:min(len(leftOut), maxNamedFull)], len(leftOut)
	call.Commit(d.Sent, d.ops, d.arrived)
}

// delivery is a message that has its place in mailboxes. Its ops must be committed next, and arrived run after.
type delivery struct {
	messages.Sent
	ops     []persistence.Op
	arrived func()
}

// deliver puts a message in each of the recipients' mailboxes that has room. It fails, with no effect, if none has.
// On its arrival, confirmations gains what the sender should wait for.
func (t *tenantMesh) deliver(mail messages.Mail, address string, recipients []string, confirmations *[]*confirmation) (delivery, error) {
	now := time.Now()
	var d delivery
	var boxes []*mailbox
	// answered is the representative to which this is its coordinator's direct reply.
	var answered *binding
	if b := t.bindings[address]; b != nil && b.Coordinator == mail.FromPeer {
		answered = b
	}
	for _, agent := range recipients {
		if b := t.box(agent); !b.full(now, answered != nil) {
			boxes = append(boxes, b)
		} else if len(d.MailboxFull) < maxNamedFull {
			d.MailboxFull = append(d.MailboxFull, agent)
		}
	}
	if len(boxes) == 0 && len(recipients) > 0 {
		full := messages.Errorf(messages.MailboxFull, "nothing was sent: %s has %d messages that it has not acknowledged", recipients[0], messages.MaxMailbox)
		full.Retryable = true
		return d, full
	}

	var event messages.MeshEvent
	event, d.ops = t.record(messages.MeshEvent{Kind: messages.EventSent, PeerID: mail.FromPeer, Target: address})
	mail.ID, mail.CreatedAt = event.ID, event.At
	d.ID, d.TargetType, d.ExpiresAt, d.Recipients = mail.ID, mail.TargetType, mail.CreatedAt.Add(messages.MailRetention), len(boxes)
	d.Online = slices.ContainsFunc(boxes, func(b *mailbox) bool { return t.online(b.Agent) || t.served(t.bindings[b.Agent]) })

	record := messages.MailRecord{Mail: mail, Bytes: len(mail.Content)}
	if mail.TargetType != messages.TargetPeer {
		record.Content = ""
		d.ops = append(d.ops, persistence.SharedMail.In(t.tenant).Num(mail.ID).Put([]byte(mail.Content)).Until(d.ExpiresAt))
	}
	if answered != nil && mail.ReplyTo != nil {
		record.InReplyTo = answered.requestBehind(*mail.ReplyTo)
	}
	place := slotOf(record)
	place.kept = answered != nil
	// Acknowledged mail is not deleted: it lies behind the mailbox's mark until it expires.
	for _, b := range boxes {
		b.push(place)
		d.ops = append(d.ops, persistence.Mail.In(t.tenant).Str(b.Agent).Num(mail.ID).Put(record).Until(d.ExpiresAt))
		if now.Sub(b.recorded) > recordRefresh {
			d.ops = append(d.ops, t.storeBox(b))
		}
	}
	if answered != nil {
		d.ops, d.ExpiresAt = append(d.ops, persistence.KeptMail.In(t.tenant).Str(address).Num(mail.ID).Put(record)), time.Time{}
	}
	d.arrived = func() {
		t.published(mail.ID)
		for _, b := range boxes {
			b.wake()
			if h := t.tellArrival(b); h != nil {
				*confirmations = append(*confirmations, h)
			}
		}
	}
	return d, nil
}

// tellBroken writes to the holder of a lock that another has broken, unless its mailbox is full.
func (t *tenantMesh) tellBroken(l messages.LockRecord, by string) {
	if _, known := t.peers[l.By]; !known || l.By == by {
		return
	}
	text := "Your lock on " + messages.Clip(l.FilePath, messages.MaxMessageBytes/2) + " was broken by " + by + ". Stop editing it: another agent may hold it now. mesh_lock takes it again."
	mail := messages.Mail{FromPeer: by, Content: text, TargetType: messages.TargetPeer}
	if d, err := t.deliver(mail, l.By, []string{l.By}, new([]*confirmation)); err == nil {
		t.self.Commit(d.ops, d.arrived)
	}
}
