package mesh

import (
	"context"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// markNewMail is the part of a TakeNewMail that needs the actor.
type markNewMail struct {
	messages.Local[newMail]
	ack bool
}

type newMail struct {
	ids  []uint64
	more int
}

func (r reader) takeNewMail(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.TakeNewMail) (messages.NewMail, error) {
	marked, err := actors.Ask(ctx, ref, from, markNewMail{ack: req.Ack})
	if err != nil {
		return messages.NewMail{}, err
	}
	mail := messages.NewMail{Messages: []messages.Mail{}, More: marked.more}
	err = r.eachMail(from.Caller, marked.ids, func(record messages.MailRecord) { mail.Messages = append(mail.Messages, record.Mail) })
	return mail, err
}

func (t *tenantMesh) markNewMail(call actors.Call[newMail], req markNewMail) {
	if err := t.checkOrdinary(call.Agent); err != nil {
		call.Fail(err)
		return
	}
	b := t.box(call.Agent)
	b.expire(time.Now())
	if req.ack && b.Shown > b.Acked {
		b.drop(b.Shown)
		b.Acked = b.Shown
		t.self.Commit([]persistence.Op{t.storeBox(b)}, nil)
	}
	marked, size := newMail{}, 0
	for _, s := range t.unshown(b) {
		if size += s.bytes; len(marked.ids) == messages.MaxNewMail || size > messages.MaxNewMailBytes {
			break
		}
		marked.ids = append(marked.ids, s.id)
		t.markShown(b, t.holders[b.Agent], s.id)
	}
	marked.more = len(t.unshown(b))
	t.tellUnread(b)
	call.Reply(marked)
}

func (t *tenantMesh) awaitUnread(call actors.Call[messages.UnreadNews], req messages.AwaitUnread) {
	b := t.box(call.Agent)
	b.expire(time.Now())
	var news messages.UnreadNews
	if unshown := t.unshown(b); len(unshown) > 0 {
		newest := unshown[len(unshown)-1]
		news = messages.UnreadNews{Count: len(unshown), Newest: newest.id, From: newest.from}
	}
	if news.Newest <= req.After && call.MayWait() {
		park(b, call, func() { t.awaitUnread(call, req) })
		return
	}
	call.Reply(news)
}
