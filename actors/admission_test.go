package actors

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/messages"
)

func TestThoseWhoFillAnActorKeepNobodyElseOut(t *testing.T) {
	const limit = 1200
	var a admission
	var inside []messages.Caller
	fill := func(tenant, key string) (n int) {
		for by := (messages.Caller{Tenant: tenant, Key: key}); a.enter(by, limit); n++ {
			inside = append(inside, by)
		}
		return n
	}
	assert.Equal(t, limit, fill("busy", "k"))
	assert.Equal(t, limit/2, fill("busy", "other key"))
	for i := range 200 {
		fill("busy", fmt.Sprint(i))
	}
	assert.Equal(t, limit/2, fill("quiet", "k"), "a tenant gains nothing over another by having many keys")
	assert.Less(t, a.count(), 7*limit)
	for _, by := range inside {
		a.leave(by)
	}
	assert.Empty(t, a.counts)
	assert.Zero(t, a.count())
}
