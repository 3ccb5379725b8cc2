package mesh

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// mailFraming is about what a message's keys, sender and time take in a result.
const mailFraming = 130

// mailEntry is what the actor knows of a message. The text stays in the store.
type mailEntry struct {
	id    uint64
	bytes int
	// expires is in Unix milliseconds.
	expires int64
	from    string
	shared  bool
	// kept marks a reply to a representative, which does not expire.
	kept bool
}

func (s mailEntry) deadline() int64 {
	if s.kept {
		return math.MaxInt64
	}
	return s.expires
}

func slotOf(record messages.MailRecord) mailEntry {
	return mailEntry{
		id: record.ID, bytes: record.Bytes, expires: record.CreatedAt.Add(messages.MailRetention).UnixMilli(),
		from: record.FromPeer, shared: record.TargetType != messages.TargetPeer,
	}
}

// queue is the rules of one mailbox: the messages that are not acknowledged, in order of id.
type queue struct {
	slots []mailEntry
	// nextExpiry is at or before the first expiry among the slots.
	nextExpiry int64
}

func (q *queue) push(s mailEntry) {
	if len(q.slots) == 0 || s.deadline() < q.nextExpiry {
		q.nextExpiry = s.deadline()
	}
	q.slots = append(q.slots, s)
}

func (q *queue) expire(now time.Time) {
	if len(q.slots) == 0 || now.UnixMilli() < q.nextExpiry {
		return
	}
	left := slices.DeleteFunc(q.slots, func(s mailEntry) bool { return s.deadline() <= now.UnixMilli() })
	q.slots = left[:0]
	for _, s := range left {
		q.push(s)
	}
}

// full reports whether a message has no room. Only kept ones count against a kept one, so that other peers cannot shut a coordinator out.
func (q *queue) full(now time.Time, kept bool) bool {
	q.expire(now)
	n := len(q.slots)
	if kept && n >= messages.MaxMailbox {
		n = len(q.keptIDs())
	}
	return n >= messages.MaxMailbox
}

func (q *queue) keptIDs() (ids []uint64) {
	for _, s := range q.slots {
		if s.kept {
			ids = append(ids, s.id)
		}
	}
	return ids
}

// unkeep lets the kept slots expire, and returns their ids.
func (q *queue) unkeep() []uint64 {
	ids := q.keptIDs()
	for i := range q.slots {
		q.slots[i].kept = false
	}
	q.nextExpiry = 0
	return ids
}

// merge adds slots in any order. Of two with one id the kept one stays.
func (q *queue) merge(more []mailEntry) {
	all := slices.Concat(q.slots, more)
	slices.SortFunc(all, func(a, b mailEntry) int {
		return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(b.deadline(), a.deadline()))
	})
	q.slots, q.nextExpiry = slices.CompactFunc(all, func(a, b mailEntry) bool { return a.id == b.id }), 0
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
