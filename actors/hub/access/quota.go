package access

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// A tenant's records are measured again after minRest at the soonest, and no more than a restFactor-th of the time.
const (
	minRest    = time.Second
	restFactor = 10
)

// usage is what is known of a tenant's size. Writes that replace, delete or expire
// make the sum of measured and written too high, so only a measurement refuses anything.
type usage struct {
	measured int64
	// written is the bytes put since that measurement began.
	written   int64
	measuring bool
	// next is when it may be measured again. It is zero before the first time.
	next time.Time
}

func (u *usage) due(now time.Time, limit int64) bool {
	return !u.measuring && (u.next.IsZero() || u.measured+u.written > limit && !now.Before(u.next))
}

func (a *access) written(w persistence.Written) {
	for name, bytes := range w.Bytes {
		if t := a.tenants[name]; t != nil {
			t.written += bytes
		}
	}
}

// checkQuota never waits for a measurement, so a tenant can pass its quota by what it writes until the next.
func (a *access) checkQuota(call actors.Call[messages.Done], req messages.CheckQuota) {
	t, err := a.findTenant(call.Tenant)
	if err != nil {
		call.Fail(err)
		return
	}
	limit := int64(min(req.Share*float64(t.QuotaBytes), 1<<62))
	if t.due(time.Now(), limit) {
		a.measure(t)
	}
	if t.measured <= limit {
		call.Reply(messages.Done{})
		return
	}
	call.Fail(messages.Errorf(messages.StorageFull, "the tenant %s stores %s and its quota is %s; delete something, or ask the hub's operator for more",
		t.Name, humanize.IBytes(uint64(t.measured)), humanize.IBytes(uint64(t.QuotaBytes))).RetryAfter(max(time.Until(t.next), minRest)))
}

func (a *access) measure(t *tenant) {
	t.measuring, t.written = true, 0
	name, began := t.Name, time.Now()
	a.self.Go(func(ctx context.Context) func() {
		bytes, err := a.env.Store.Usage(ctx, name)
		return func() {
			if t.measuring = false; err != nil {
				a.self.Log().Error("measuring a tenant", "tenant", name, "error", err)
				return
			}
			t.measured, t.next = bytes, time.Now().Add(max(minRest, restFactor*time.Since(began)))
		}
	})
}
