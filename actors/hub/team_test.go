package hub

import (
	"context"
	"crypto/rand"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/hub/audit"
	"github.com/crewlatch/crewlatch/messages"
)

var teamSystem = actors.NewSystem(slog.New(slog.DiscardHandler))

// operator is a hub as its own machine reaches it.
type operator struct{ *Hub }

func openAsOperator(t *testing.T, dir string) operator {
	h, err := Open(Options{Dir: dir, System: teamSystem, Log: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, h.Close()) })
	return operator{h}
}

func (o operator) Ask(ctx context.Context, request messages.Message) (any, error) {
	return o.Hub.Ask(ctx, messages.Envelope{Caller: messages.Caller{Tenant: messages.LocalTenant}, RequestID: rand.Text()}, request)
}

func (o operator) do(t *testing.T, request messages.Message) {
	_, err := o.Ask(t.Context(), request)
	require.NoError(t, err)
}

func (o operator) readAudit(ctx context.Context, req messages.ReadAudit) (messages.AuditPage, error) {
	return actors.AskHub(ctx, o, req)
}

func TestAnInvitationLastsFifteenMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // A timer of protoactor's must end inside the bubble.
		o := openAsOperator(t, "")
		o.do(t, messages.CreateTenant{Name: "acme"})
		redeem := func(secret string) error {
			_, err := o.Redeem(t.Context(), messages.Redeem{Invitation: messages.HashSecret(secret), Key: messages.HashSecret("key of " + secret)})
			return err
		}
		for _, secret := range []string{"prompt", "late"} {
			o.do(t, messages.Invite{Grant: messages.Grant{Tenant: "acme"}, Hash: messages.HashSecret(secret)})
		}
		time.Sleep(messages.InvitationLife - time.Second)
		require.NoError(t, redeem("prompt"))
		time.Sleep(2 * time.Second)
		require.ErrorContains(t, redeem("late"), "expired")
		require.NoError(t, redeem("prompt"), "a lost answer can be asked for again")
		o.do(t, messages.RevokeKey{ID: messages.HashSecret("key of prompt").KeyID()})
		require.ErrorContains(t, redeem("prompt"), "has been used")
	})
}

func TestAChangeWhoseHubDiedBeforeItsEntryIsChainedAtTheNextStart(t *testing.T) {
	dir := t.TempDir()
	o := openAsOperator(t, dir)
	o.do(t, messages.CreateTenant{Name: "acme"})
	o.takers[reflect.TypeFor[audit.Append]()].Stop()
	o.do(t, messages.SetQuota{Tenant: "acme", QuotaBytes: 7})
	require.NoError(t, o.Close())
	for range 2 {
		o = openAsOperator(t, dir)
		o.do(t, messages.CreateTenant{Name: "t" + strings.ToLower(rand.Text())}) // Its entry comes after those that were left.
		page, err := o.readAudit(t.Context(), messages.ReadAudit{Tenant: "acme"})
		require.NoError(t, err)
		require.Len(t, page.Entries, 2)
		assert.Equal(t, "quota 7 bytes", page.Entries[1].Detail)
		require.NoError(t, o.Close())
	}
}

func TestVerifyFindsEveryChangeToAChain(t *testing.T) {
	o := openAsOperator(t, "")
	o.do(t, messages.CreateTenant{Name: "acme"})
	o.do(t, messages.CreateTenant{Name: "other"})
	for range 3 {
		o.do(t, messages.SetQuota{Tenant: "acme", QuotaBytes: 7})
	}
	verify := func(tamper func(*messages.AuditPage)) (messages.AuditVerified, error) {
		return audit.Verify(t.Context(), "acme", func(ctx context.Context, req messages.ReadAudit) (messages.AuditPage, error) {
			page, err := o.readAudit(ctx, req)
			tamper(&page)
			return page, err
		})
	}
	foreign, err := o.readAudit(t.Context(), messages.ReadAudit{Tenant: "other"})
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
