package load

import (
	"fmt"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

const representative = "representative"

// mailbox is how far an agent has got through its mail.
type mailbox struct {
	// token acknowledges the messages up to read. For those up to acked that has been confirmed.
	token       string
	read, acked uint64
}

func mailItem(to, token string) string { return item(kindMail, to+"/"+token) }

func (l worker) send() {
	token, to := l.crew.token(), l.other().Name
	recipients := []string{to}
	switch {
	case l.Seat == l.crew.Seats[0] && l.oneIn(2):
		to, recipients = representative, []string{representative}
	case l.oneIn(20):
		to, recipients = messages.TargetBroadcast, nil
		for _, seat := range l.crew.agents() {
			if seat != l.Seat {
				recipients = append(recipients, seat.Name)
			}
		}
	}
	l.attempt(l.keyOrNone(token), func(meta rig.Meta) Call {
		sent, made := call[messages.Sent](l.Seat, "mesh_send", messages.Send{To: to, Message: token}, meta)
		for _, name := range recipients {
			l.wrote(Write{Call: made, Item: mailItem(name, token), ID: fmt.Sprint(sent.ID)})
		}
		return made
	})
}

func (l worker) relay() {
	token := l.crew.token()
	l.attempt(token, func(rig.Meta) Call {
		send := messages.RepresentativeSend{Kind: "question", Authorization: "model_advice", Message: token, RequestID: token}
		sent, made := ask[messages.Relayed](l.Seat, "representative_send", send)
		if sent.Outcome == messages.RelayAmbiguous {
			made.Outcome = Unknown
		}
		l.wrote(Write{Call: made, Item: mailItem(l.crew.Seats[0].Name, token), ID: fmt.Sprint(sent.EntryID)})
		return made
	})
}

func (l worker) readMail() {
	var waitS float64
	if l.oneIn(4) {
		waitS = 0.1
	}
	l.nextPage(!l.oneIn(4), waitS)
}

// nextPage reads the mailbox, after acknowledging the page before if told to.
func (s *Seat) nextPage(ack bool, waitS float64) (page Page) {
	if s.Name == representative {
		page = s.nextReplies(ack)
	} else {
		page = s.nextMail(ack, waitS)
	}
	if page.Outcome == OK {
		if len(page.Letters) > 0 {
			s.mailbox.read = page.Letters[len(page.Letters)-1].ID
		}
		page.Acked = s.mailbox.acked
		s.crew.record(func(h *History) { h.Pages = append(h.Pages, page) })
	}
	return page
}

func (s *Seat) nextMail(ack bool, waitS float64) Page {
	args := messages.ReadInbox{WaitS: waitS, Limit: 100}
	if ack {
		args.AckThrough = s.mailbox.token
	}
	inbox, made := ask[messages.Inbox](s, "mesh_inbox", args)
	page := Page{Call: made}
	if made.Outcome != OK {
		return page
	}
	if s.mailbox.token = inbox.AckThrough; ack {
		s.mailbox.acked = s.mailbox.read
	}
	for _, mail := range inbox.Messages {
		page.Letters = append(page.Letters, ReceivedMail{mail.ID, mailItem(s.Name, mail.Content)})
	}
	return page
}

func (s *Seat) nextReplies(deliver bool) Page {
	if deliver && s.mailbox.read > s.mailbox.acked {
		if _, made := ask[struct{}](s, "representative_deliver", messages.RepresentativeDeliver{Through: s.mailbox.read}); made.Outcome == OK {
			s.mailbox.acked = s.mailbox.read
		}
	}
	replies, made := ask[messages.ReplyPage](s, "representative_read", messages.RepresentativeRead{})
	page := Page{Call: made}
	for _, reply := range replies.Replies {
		page.Letters = append(page.Letters, ReceivedMail{reply.EntryID, mailItem(s.Name, reply.Message)})
	}
	return page
}
