package mesh

import (
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

const (
	// A rebuild finds mail through its mailbox's record. So a send rewrites a record
	// that is older than recordRefresh, and the record outlives the mail by that much.
	recordRefresh = messages.MailRetention / 2
	// shownDelay is how long what an agent has been shown may stay off the disk.
	shownDelay = time.Second
	// A session hears of promptCounts changes a second at once, and of any more every countInterval.
	promptCounts  = 64
	countInterval = 20 * time.Millisecond
	// A count above backlogCount says little more by growing, and is told every backlogInterval.
	backlogCount    = 100
	backlogInterval = 250 * time.Millisecond
)

// mailbox is one agent's mail, and who waits for it.
type mailbox struct {
	messages.MailboxRecord
	queue
	// recorded is when this incarnation last stored the record, and dirty says that Shown has moved since.
	recorded time.Time
	dirty    bool
	// waiters has the retry of each read that is parked.
	waiters map[any]func()

	// told is the unread count that the agent's session has. It has had counts since countsFrom.
	told       int
	counts     int
	countsFrom time.Time
	countDue   bool
	// confirmation is set while the session has a count to confirm.
	confirmation *confirmation
}

func (t *tenantMesh) box(agent string) *mailbox {
	b := t.boxes[agent]
	if b == nil {
		b = &mailbox{MailboxRecord: messages.MailboxRecord{Agent: agent}, waiters: map[any]func(){}}
		t.boxes[agent] = b
	}
	return b
}

func (t *tenantMesh) loadMail(snap persistence.Snapshot) error {
	for _, b := range t.boxes {
		mail := persistence.Mail.In(t.tenant).Str(b.Agent)
		err := mail.Scan(snap, persistence.Range[messages.MailRecord]{From: mail.Num(b.Acked + 1)}, func(record messages.MailRecord) bool {
			b.push(slotOf(record))
			return true
		})
		if err != nil {
			return err
		}
		b.told = -1
	}
	return nil
}

func (t *tenantMesh) sweepMail(now time.Time) {
	for agent, b := range t.boxes {
		b.expire(now)
		t.tellUnread(b)
		if _, known := t.peers[agent]; !known && len(b.slots)+len(b.waiters) == 0 {
			delete(t.boxes, agent)
		}
	}
}

func (t *tenantMesh) storeBox(b *mailbox) persistence.Op {
	b.recorded, b.dirty = time.Now(), false
	life := messages.MailRetention
	if t.isPerson(b.Agent) { // The mark also says which of the copies that wait for a person are dealt with.
		life = messages.AttentionRetention
	}
	return persistence.Mailboxes.In(t.tenant).Str(b.Agent).Put(b.MailboxRecord).Until(b.recorded.Add(recordRefresh + life))
}

// markShown notes that a session has read up to id. The read does not wait for the note to be stored.
func (t *tenantMesh) markShown(b *mailbox, session string, id uint64) {
	// Someone who looks into a live agent's mailbox does not read for it.
	if holder := t.holders[b.Agent]; id <= b.Shown || holder != "" && holder != session {
		return
	}
	b.Shown, b.ShownTo = id, session
	if b.dirty {
		return
	}
	b.dirty = true
	t.self.After(shownDelay, func() {
		if b.dirty {
			t.self.Commit([]persistence.Op{t.storeBox(b)}, nil)
		}
	})
}

// unshown returns the mail on disk that the agent has not been shown.
func (t *tenantMesh) unshown(b *mailbox) []mailEntry {
	return b.slots[b.through(min(b.Shown, t.stored)):b.through(t.stored)]
}

// unreadFor returns the count that a session is about to be given.
func (t *tenantMesh) unreadFor(b *mailbox, session string) messages.UnreadMail {
	t.unreadVersion++
	unread := messages.UnreadMail{Count: len(t.unshown(b)), Version: t.unreadVersion}
	if session == t.holders[b.Agent] {
		b.told = unread.Count
	}
	return unread
}

// tellUnread brings the count of the agent's session up to date.
func (t *tenantMesh) tellUnread(b *mailbox) {
	count := len(t.unshown(b))
	if t.holders[b.Agent] == "" || b.countDue || b.told == count {
		return
	}
	if now := time.Now(); now.Sub(b.countsFrom) > time.Second {
		b.counts, b.countsFrom = 0, now
	}
	tell := func() {
		if session := t.holders[b.Agent]; session != "" && b.told != len(t.unshown(b)) {
			t.env.Announce(messages.Notify{Tenant: t.tenant, Session: session, Event: messages.NewEvent(t.unreadFor(b, session))})
		}
	}
	delay := countInterval
	switch b.counts++; {
	case b.told > backlogCount && count > b.told:
		delay = backlogInterval
	case b.counts <= promptCounts:
		tell()
		return
	}
	b.countDue = true
	t.self.After(delay, func() {
		b.countDue = false
		tell()
	})
}

func (t *tenantMesh) countUnread(call actors.Call[messages.UnreadMail], _ messages.CountUnread) {
	b := t.box(call.Agent)
	b.expire(time.Now())
	if t.holders[b.Agent] == call.Session {
		b.endConfirmation()
		// What an earlier session read and did not acknowledge is news to this one.
		if b.ShownTo != call.Session {
			b.Shown = 0
		}
	}
	call.Reply(t.unreadFor(b, call.Session))
}

// wake retries the reads that wait on a mailbox.
func (b *mailbox) wake() {
	if len(b.waiters) == 0 {
		return
	}
	waiters := b.waiters
	b.waiters = map[any]func(){}
	for _, retry := range waiters {
		retry()
	}
}

// park holds a call until the mailbox changes or the wait ends, and then runs retry.
func park[R any](b *mailbox, call actors.Call[R], retry func()) {
	b.waiters[call] = retry
	call.Park(func() {
		delete(b.waiters, call)
		if call.Context().Err() == nil {
			retry()
		}
	})
}
