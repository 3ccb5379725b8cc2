package cache

import (
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// saveDelay is how long counts may be in memory alone, and so what a killed hub can lose.
const saveDelay = time.Second

type (
	count struct {
		tenant string
		more   messages.CacheCounts
	}
	// save is answered when all counts are on disk.
	save struct{ messages.Local[messages.Done] }
)

// CountsSpec declares the actor that counts. Nothing that it counts waits for the disk.
func CountsSpec(env actors.Env) actors.Spec {
	return actors.Spec{
		Name:     "cache-counts",
		Restarts: actors.StandardBudget,
		Start: func(self *actors.Self) (any, error) {
			c := &counter{self: self, counts: map[string]messages.CacheCounts{}, unsaved: map[string]bool{}}
			return c, env.Store.View(func(snap persistence.Snapshot) error {
				return persistence.CacheCounts.All(snap, func(tenant string, counts messages.CacheCounts) { c.counts[tenant] = counts })
			})
		},
		Routes: []actors.Route{
			actors.On((*counter).count), actors.Handle((*counter).countReuse), actors.Handle((*counter).stats), actors.Handle((*counter).save),
		},
	}
}

type counter struct {
	self    *actors.Self
	counts  map[string]messages.CacheCounts
	unsaved map[string]bool
}

func (c *counter) count(msg count) {
	sum := c.counts[msg.tenant]
	sum.KVHits += msg.more.KVHits
	sum.KVMisses += msg.more.KVMisses
	sum.CompressRuns += msg.more.CompressRuns
	sum.BytesSaved += msg.more.BytesSaved
	sum.Replays += msg.more.Replays
	sum.ResponseHits += msg.more.ResponseHits
	if len(c.unsaved) == 0 {
		c.self.After(saveDelay, c.commit)
	}
	c.counts[msg.tenant], c.unsaved[msg.tenant] = sum, true
}

func (c *counter) countReuse(call actors.Call[messages.Done], req messages.CountReuse) {
	c.count(count{call.Tenant, messages.CacheCounts{Replays: req.Replays, ResponseHits: req.ResponseHits}})
	call.Reply(messages.Done{})
}

// stats shows only what is on disk, so that no count is ever seen to go back.
func (c *counter) stats(call actors.Call[messages.CacheCounts], _ messages.CacheStats) {
	c.commit()
	call.ReplySettled(c.counts[call.Tenant])
}

func (c *counter) save(call actors.Call[messages.Done], _ save) {
	c.commit()
	call.ReplySettled(messages.Done{})
}

func (c *counter) commit() {
	for tenant := range c.unsaved {
		c.self.Commit([]persistence.Op{persistence.CacheCounts.In(tenant).Put(c.counts[tenant])}, nil)
	}
	clear(c.unsaved)
}
