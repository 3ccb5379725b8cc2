package hub

import (
	"context"
	"crypto/rand"
	"log/slog"
	"reflect"
	"strings"
	"testing"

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
