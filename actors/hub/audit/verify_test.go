package audit_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors/hub/audit"
	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	"github.com/crewlatch/crewlatch/messages"
)

func TestVerifyFindsEveryChangeToAChain(t *testing.T) {
	o := hubtest.Open(t, "")
	hubtest.Ask(o, messages.CreateTenant{Name: "acme"})
	hubtest.Ask(o, messages.CreateTenant{Name: "other"})
	for range 3 {
		hubtest.Ask(o, messages.SetQuota{Tenant: "acme", QuotaBytes: 7})
	}
	verify := func(tamper func(*messages.AuditPage)) (messages.AuditVerified, error) {
		return audit.Verify(t.Context(), "acme", func(_ context.Context, req messages.ReadAudit) (messages.AuditPage, error) {
			page, err := hubtest.Try(o, req)
			tamper(&page)
			return page, err
		})
	}
	foreign, err := hubtest.Try(o, messages.ReadAudit{Tenant: "other"})
	require.NoError(t, err)
	for name, tamper := range map[string]func(*messages.AuditPage){
		"edited":     func(p *messages.AuditPage) { p.Entries[1].Agent = "nobody" },
		"rehashed":   func(p *messages.AuditPage) { p.Entries[3].Detail = ""; p.Entries[3].Hash = p.Entries[3].Digest("acme") },
		"gap":        func(p *messages.AuditPage) { p.Entries = slices.Delete(p.Entries, 1, 2) },
		"no start":   func(p *messages.AuditPage) { p.Entries = p.Entries[1:] },
		"no end":     func(p *messages.AuditPage) { p.Entries = p.Entries[:3] },
		"emptied":    func(p *messages.AuditPage) { p.Entries = nil },
		"of another": func(p *messages.AuditPage) { p.Entries[0] = foreign.Entries[0] },
		"no key":     func(p *messages.AuditPage) { p.PublicKey = nil },
	} {
		_, err := verify(tamper)
		assert.Equal(t, messages.AuditBroken, messages.CodeOf(err), name)
	}
	for _, expired := range []int{0, 2, 4} {
		verified, err := verify(func(p *messages.AuditPage) {
			p.Entries, p.Now = p.Entries[expired:], p.Now.Add(messages.AuditRetention)
		})
		require.NoError(t, err)
		assert.Equal(t, []int{expired, 4 - expired}, []int{int(verified.Expired), int(verified.Entries)})
	}
}
