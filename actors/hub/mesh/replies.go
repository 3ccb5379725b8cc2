package mesh

import (
	"context"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// recentReplies is how many delivered replies are remembered by id.
const recentReplies = 200

// The parts of reading and resetting that need the actor.
type (
	findReplies struct {
		messages.Local[replyWindow]
		req messages.ReadReplies
	}
	// noteRead stores how far a read has got, before the read is answered.
	noteRead struct {
		messages.Local[messages.Done]
		req     messages.ReadReplies
		through uint64
	}
	watchReplies struct {
		messages.Local[replyWindow]
		req messages.AwaitReplies
	}
	rewind struct {
		messages.Local[messages.CheckpointReset]
		name string
		// stored is the newest mail that the mailbox has on disk, in order of id.
		stored []mailEntry
	}
)

// replyWindow is the oldest replies, without their text.
type replyWindow struct {
	ids  []uint64
	more bool
	// others are the ids of all the other peers' messages.
	others      []uint64
	checkpoint  uint64
	fingerprint string
}

func latest[T any](list []T, n int) []T { return list[max(len(list)-n, 0):] }

func errUnknownEntry(id uint64) error {
	return messages.Errorf(messages.UnknownEntry, "%d is not the entry_id of a reply that representative_read has returned", id)
}

func (b *binding) wasRead(s mailEntry) bool {
	return s.from == b.Coordinator && s.id <= b.ReadDirect && (!s.shared || s.id <= b.ReadShared)
}

// returned finds a reply that a read has returned, on either side of the checkpoint.
func (b *binding) returned(box *mailbox, id uint64) (messages.DeliveredReply, bool) {
	if n := box.through(id); n > 0 && box.slots[n-1].id == id {
		return messages.DeliveredReply{ID: id, Shared: box.slots[n-1].shared}, b.wasRead(box.slots[n-1])
	}
	if i := slices.IndexFunc(b.checkpoint.Recent, func(r messages.DeliveredReply) bool { return r.ID == id }); i >= 0 {
		return b.checkpoint.Recent[i], true
	}
	return messages.DeliveredReply{}, false
}

func (t *tenantMesh) replyWindow(b *binding, after uint64, limit int, shared bool) replyWindow {
	w, box := replyWindow{checkpoint: b.checkpoint.Delivered, fingerprint: b.fingerprint}, t.box(b.Name)
	box.expire(time.Now())
	for _, s := range box.slots[:box.through(t.stored)] {
		switch {
		case s.from != b.Coordinator:
			w.others = append(w.others, s.id)
		case s.id <= after || s.shared && !shared:
		case len(w.ids) < limit:
			w.ids = append(w.ids, s.id)
		default:
			w.more = true
		}
	}
	return w
}

func (t *tenantMesh) findReplies(call actors.Call[replyWindow], find findReplies) {
	if b := owned(t, call, find.req.Fence); b != nil {
		limit, _ := find.req.Caps()
		call.ReplySettled(t.replyWindow(b, 0, limit, find.req.IncludeBroadcast))
	}
}

func (t *tenantMesh) noteRead(call actors.Call[messages.Done], note noteRead) {
	b := owned(t, call, note.req.Fence)
	if b == nil {
		return
	}
	direct, shared := max(b.ReadDirect, note.through), b.ReadShared
	if note.req.IncludeBroadcast {
		shared = max(shared, note.through)
	}
	if direct == b.ReadDirect && shared == b.ReadShared {
		call.ReplySettled(messages.Done{})
		return
	}
	b.ReadDirect, b.ReadShared = direct, shared
	call.Commit(messages.Done{}, []persistence.Op{t.storeBinding(b)}, nil)
}

func (r reader) loadReplies(owner messages.Caller, ids []uint64) ([]messages.Reply, error) {
	replies := make([]messages.Reply, 0, len(ids))
	err := r.eachMail(owner, ids, func(record messages.MailRecord) {
		reply := messages.Reply{EntryID: record.ID, CreatedAt: record.CreatedAt, Message: record.Content, Addressed: messages.AddressedDirect}
		if record.TargetType != messages.TargetPeer {
			reply.Addressed = messages.AddressedBroadcast
		}
		if record.InReplyTo != "" {
			reply.InReplyTo = &record.InReplyTo
		}
		replies = append(replies, reply)
	})
	return replies, err
}

func (r reader) readReplies(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.ReadReplies) (page messages.ReplyPage, err error) {
	w, err := actors.Ask(ctx, ref, from, findReplies{req: req})
	if err != nil {
		return page, err
	}
	replies, err := r.loadReplies(from.Caller, w.ids)
	if err != nil {
		return page, err
	}
	if len(replies) == 0 && w.more {
		return page, messages.Errorf(messages.Overloaded, "these broadcasts expired while they were being read; read again")
	}
	_, maxBytes := req.Caps()
	if page, err = w.fit(replies, maxBytes); err != nil || len(page.Replies) == 0 {
		return page, err
	}
	_, err = actors.Ask(ctx, ref, from, noteRead{req: req, through: page.Replies[len(page.Replies)-1].EntryID})
	return page, err
}

// resultBytes is the size of a page as a tool's result.
func resultBytes(page messages.ReplyPage) int {
	return len(`"ok":true,`) + len(messages.MustJSON(page))
}

// fit returns the longest page of the window's replies that stays within maxBytes, and no shorter than one.
func (w replyWindow) fit(replies []messages.Reply, maxBytes int) (messages.ReplyPage, error) {
	first := func(n int) messages.ReplyPage {
		page := messages.ReplyPage{
			Replies: replies[:n], Checkpoint: w.checkpoint, HasMore: w.more || n < len(replies),
			IgnoredEntries: len(w.others), BindingFingerprint: w.fingerprint,
		}
		if page.HasMore {
			page.IgnoredEntries, _ = slices.BinarySearch(w.others, replies[n-1].EntryID)
		}
		return page
	}
	n := min(len(replies), 1)
	for n < len(replies) && resultBytes(first(n+1)) <= maxBytes {
		n++
	}
	page := first(n)
	needs := resultBytes(page)
	if needs <= maxBytes {
		return page, nil
	}
	if page.Oversize, page.Replies[0].Oversize = true, true; resultBytes(page) <= messages.OversizeReplyBytes {
		return page, nil
	}
	return messages.ReplyPage{}, messages.Errorf(messages.ReadOversize, "the next reply is never cut, and needs max_bytes of %d or more; read again with that", needs).
		With(struct {
			MaxBytes int `json:"max_bytes"`
		}{needs})
}

func (t *tenantMesh) deliverReplies(call actors.Call[messages.RepliesDelivered], req messages.DeliverReplies) {
	b := owned(t, call, req.Fence)
	if b == nil {
		return
	}
	box, point := t.box(b.Name), &b.checkpoint
	forgotten := len(point.Recent) == recentReplies && req.Through < point.Recent[0].ID
	if _, found := b.returned(box, req.Through); !found && !forgotten {
		call.FailSettled(errUnknownEntry(req.Through))
		return
	}
	if req.Through <= point.Delivered {
		call.ReplySettled(messages.RepliesDelivered{Checkpoint: point.Delivered})
		return
	}
	var kept []uint64
	for _, s := range box.slots[:box.through(req.Through)] {
		if b.wasRead(s) {
			point.Recent = append(point.Recent, messages.DeliveredReply{ID: s.id, Shared: s.shared})
		}
		if s.kept {
			kept = append(kept, s.id)
		}
	}
	box.drop(req.Through)
	box.Acked, point.Delivered, point.Recent = req.Through, req.Through, latest(point.Recent, recentReplies)
	call.Commit(messages.RepliesDelivered{Advanced: true, Checkpoint: req.Through}, append(t.deleteKept(b, kept), t.storeCheckpoint(b), t.storeBox(box)), nil)
}

func (r reader) awaitReplies(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.AwaitReplies) ([]messages.Reply, error) {
	w, err := actors.Ask(ctx, ref, from, watchReplies{req: req})
	if err != nil {
		return nil, err
	}
	replies, err := r.loadReplies(from.Caller, w.ids)
	for i := range replies {
		replies[i].Message = ""
	}
	return replies, err
}

func (t *tenantMesh) watchReplies(call actors.Call[replyWindow], watch watchReplies) {
	b, err := t.pinned(call.Agent, watch.req.Fence)
	if err != nil {
		call.FailSettled(err)
		return
	}
	if w := t.replyWindow(b, watch.req.After, messages.MaxReplyLimit, false); len(w.ids) > 0 || !call.MayWait() {
		call.Reply(w)
		return
	}
	park(t.box(b.Name), call, func() { t.watchReplies(call, watch) })
}

func (r reader) resetCheckpoint(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.ResetCheckpoint) (messages.CheckpointReset, error) {
	var stored []mailEntry
	err := r.store.View(func(snap persistence.Snapshot) error {
		return persistence.Mail.In(from.Tenant).Str(req.Name).Scan(snap, persistence.Range[messages.MailRecord]{Reverse: true}, func(record messages.MailRecord) bool {
			stored = append(stored, slotOf(record))
			return len(stored) < messages.MaxMailbox
		})
	})
	if err != nil {
		return messages.CheckpointReset{}, err
	}
	slices.Reverse(stored)
	return actors.Ask(ctx, ref, from, rewind{name: req.Name, stored: stored})
}

func (t *tenantMesh) rewind(call actors.Call[messages.CheckpointReset], req rewind) {
	b := t.bindings[req.name]
	if b == nil {
		call.FailSettled(errNotBound(req.name))
		return
	}
	if err := t.checkBinder(call.Key, b.Name); err != nil {
		call.FailSettled(err)
		return
	}
	box := t.box(b.Name)
	if box.merge(req.stored); len(req.stored) > 0 {
		box.Acked = min(box.Acked, req.stored[0].id-1)
	}
	b.checkpoint, b.damage, b.ReadDirect, b.ReadShared = messages.CheckpointRecord{}, "", 0, 0
	reset := messages.CheckpointReset{Replies: len(t.replyWindow(b, 0, len(box.slots), false).ids)}
	call.Commit(reset, []persistence.Op{t.storeCheckpoint(b), t.storeBinding(b), t.storeBox(box)}, box.wake)
}
