package mesh

import (
	"slices"
	"sort"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// mailFraming is about what a message's keys, sender and time take in a result.
const mailFraming = 130

// slot is what the actor knows of a message. The text stays in the store.
type slot struct {
	id    uint64
	bytes int
	// expires is in Unix milliseconds.
	expires int64
}

func slotOf(record messages.MailRecord) slot {
	return slot{id: record.ID, bytes: record.Bytes, expires: record.CreatedAt.Add(messages.MailRetention).UnixMilli()}
}

// queue is the rules of one mailbox: the messages that are not acknowledged, in order of id.
type queue struct {
	slots []slot
	// nextExpiry is at or before the first expiry among the slots.
	nextExpiry int64
}

func (q *queue) push(s slot) {
	if len(q.slots) == 0 || s.expires < q.nextExpiry {
		q.nextExpiry = s.expires
	}
	q.slots = append(q.slots, s)
}

func (q *queue) expire(now time.Time) {
	if len(q.slots) == 0 || now.UnixMilli() < q.nextExpiry {
		return
	}
	left := slices.DeleteFunc(q.slots, func(s slot) bool { return s.expires <= now.UnixMilli() })
	q.slots = left[:0]
	for _, s := range left {
		q.push(s)
	}
}

func (q *queue) full(now time.Time) bool {
	q.expire(now)
	return len(q.slots) >= messages.MaxMailbox
}

// through counts the slots up to an id.
func (q *queue) through(id uint64) int {
	return sort.Search(len(q.slots), func(i int) bool { return q.slots[i].id > id })
}

func (q *queue) drop(through uint64) { q.slots = q.slots[q.through(through):] }

// page returns the oldest ids up to stored. A limit of 0 is the default one, with a bound on bytes.
func (q *queue) page(stored uint64, limit int) (ids []uint64, more bool) {
	visible, most, size := q.slots[:q.through(stored)], messages.Limit(limit, messages.DefaultInboxLimit, messages.MaxInboxLimit), 0
	for _, s := range visible {
		if size += mailFraming + s.bytes; len(ids) == most || limit == 0 && size > messages.PageBytes {
			return ids, true
		}
		ids = append(ids, s.id)
	}
	return ids, false
}
