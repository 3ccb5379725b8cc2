// Package cache holds the hub's actors for the agent's cache: one for values and
// the originals of compressed text, and one for the counts.
package cache

import (
	"context"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// set is a CacheSet whose value has been decoded.
type set struct {
	messages.Local[messages.CacheStored]
	key     string
	content []byte
	isText  bool
	ttl     time.Duration
}

// Spec declares the actor for values and originals. It must start after CountsSpec's, so that it stops before.
func Spec(env actors.Env) actors.Spec {
	c := &cache{env}
	return actors.Spec{
		Name:     "cache",
		Restarts: actors.StandardBudget,
		Start: func(self *actors.Self) (any, error) {
			self.Later(func() { self.Go(c.saveCountsAtEnd) })
			return c, nil
		},
		Routes: []actors.Route{
			actors.Serve(c.prepareSet), actors.Serve(c.get), actors.Serve(c.readOriginal),
			actors.Handle((*cache).set), actors.Handle((*cache).recordCompression),
		},
	}
}

// cache keeps nothing in memory.
type cache struct{ env actors.Env }

// saveCountsAtEnd lets an orderly shutdown lose no count: an actor cannot commit once its own stop has begun.
func (c *cache) saveCountsAtEnd(ctx context.Context) func() {
	<-ctx.Done()
	_, _ = c.env.Ask(context.WithoutCancel(ctx), actors.Origin{}, save{}) // A failed commit is in the log.
	return nil
}

func (c *cache) prepareSet(ctx context.Context, ref *actors.Ref, from actors.Origin, req messages.CacheSet) (messages.CacheStored, error) {
	change := set{key: req.Key, ttl: messages.DefaultCacheTTL}
	change.content, change.isText = req.Content()
	if req.TTLSeconds > 0 {
		change.ttl = messages.Seconds(req.TTLSeconds, time.Millisecond, messages.MaxCacheTTL)
	}
	return actors.Ask(ctx, ref, from, change)
}

func (c *cache) set(call actors.Call[messages.CacheStored], req set) {
	expires, parts := messages.Stamp(time.Now().Add(req.ttl)), persistence.CacheValueParts.In(call.Tenant).Str(req.key)
	ops := persistence.PutParts(parts, req.content, expires)
	record := messages.CacheRecord{Parts: len(ops), IsText: req.isText, ExpiresAt: expires}
	for unused := record.Parts; unused < messages.MaxCacheValue/persistence.PartBytes; unused++ {
		ops = append(ops, parts.Num(uint64(unused)).Delete())
	}
	ops = append(ops, persistence.CacheValues.In(call.Tenant).Str(req.key).Put(record).Until(expires))
	call.Commit(messages.CacheStored{ExpiresAt: expires}, ops, nil)
}

func (c *cache) get(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.CacheGet) (messages.CacheEntry, error) {
	record, content, found, err := c.load(persistence.CacheValues.In(from.Tenant).Str(req.Key), persistence.CacheValueParts.In(from.Tenant).Str(req.Key))
	if err != nil {
		return messages.CacheEntry{}, err
	}
	if !found {
		c.env.Announce(count{from.Tenant, messages.CacheCounts{KVMisses: 1}})
		return messages.CacheEntry{}, nil
	}
	c.env.Announce(count{from.Tenant, messages.CacheCounts{KVHits: 1}})
	if record.IsText {
		content = messages.MustJSON(string(content))
	}
	return messages.CacheEntry{Hit: true, Value: content}, nil
}

func (c *cache) recordCompression(call actors.Call[messages.OriginalID], req messages.RecordCompression) {
	var kept messages.OriginalID
	var ops []persistence.Op
	if len(req.Original) > 0 {
		kept.ID = uuid.NewString()
		expires := messages.Stamp(time.Now().Add(messages.OriginalRetention))
		parts := persistence.PutParts(persistence.OriginalParts.In(call.Tenant).Str(kept.ID), req.Original, expires)
		for _, part := range parts[1:] {
			call.Prepare([]persistence.Op{part}, nil)
		}
		record := messages.CacheRecord{Parts: len(parts), ExpiresAt: expires}
		ops = []persistence.Op{parts[0], persistence.Originals.In(call.Tenant).Str(kept.ID).Put(record).Until(expires)}
	}
	call.Commit(kept, ops, func() {
		c.env.Announce(count{call.Tenant, messages.CacheCounts{CompressRuns: 1, BytesSaved: req.BytesSaved}})
	})
}

func (c *cache) readOriginal(_ context.Context, _ *actors.Ref, from actors.Origin, req messages.ReadOriginal) ([]byte, error) {
	id := strings.ToLower(strings.TrimSpace(req.ID))
	_, content, found, err := c.load(persistence.Originals.In(from.Tenant).Str(id), persistence.OriginalParts.In(from.Tenant).Str(id))
	if err == nil && !found {
		err = messages.Errorf(messages.NotFound, "there is no original with this ccr_id; compress gives one with a lossy result, and it is kept for %.0f days",
			messages.OriginalRetention.Hours()/24)
	}
	return content, err
}

func (c *cache) load(at persistence.Key[messages.CacheRecord], parts persistence.Key[[]byte]) (record messages.CacheRecord, content []byte, found bool, err error) {
	err = c.env.Store.View(func(snap persistence.Snapshot) (err error) {
		if record, _, err = at.Get(snap); err == nil && time.Now().Before(record.ExpiresAt) {
			content, found, err = persistence.GetParts(snap, parts, record.Parts)
		}
		return err
	})
	return record, content, found, err
}
