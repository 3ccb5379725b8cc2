package access_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	"github.com/crewlatch/crewlatch/messages"
)

func TestAnInvitationLastsFifteenMinutes(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		o := hubtest.Open(t, "")
		hubtest.Ask(o, messages.CreateTenant{Name: "acme"})
		redeem := func(secret string) error {
			_, err := o.Hub.Redeem(t.Context(), messages.Redeem{Invitation: messages.HashSecret(secret), Key: messages.HashSecret("key of " + secret)})
			return err
		}
		for _, secret := range []string{"prompt", "late"} {
			hubtest.Ask(o, messages.Invite{Grant: messages.Grant{Tenant: "acme"}, Hash: messages.HashSecret(secret)})
		}
		time.Sleep(messages.InvitationLife - time.Second)
		require.NoError(t, redeem("prompt"))
		time.Sleep(2 * time.Second)
		require.ErrorContains(t, redeem("late"), "expired")
		require.NoError(t, redeem("prompt"), "a lost answer can be asked for again")
		hubtest.Ask(o, messages.RevokeKey{ID: messages.HashSecret("key of prompt").KeyID()})
		require.ErrorContains(t, redeem("prompt"), "has been used")
	})
}

func TestAKeyOpensTheHubUntilItIsRevoked(t *testing.T) {
	o := hubtest.Open(t, "")
	hubtest.Ask(o, messages.CreateTenant{Name: "acme"})
	hash := messages.HashSecret("key")
	authenticate := func(hash messages.SecretHash) (messages.KeyInfo, error) {
		return hub.AskOwn(t.Context(), o.Hub, messages.Caller{}, messages.Authenticate{Hash: hash})
	}
	hubtest.Refused(o, messages.CreateKey{Grant: messages.Grant{Tenant: "other"}, Hash: hash}, messages.NotFound)
	made := hubtest.Ask(o, messages.CreateKey{Grant: messages.Grant{Tenant: "acme"}, Hash: hash})
	key, err := authenticate(hash)
	require.NoError(t, err)
	assert.Equal(t, messages.Grant{Tenant: "acme", Role: messages.RoleAgent}, key.Grant)
	_, err = authenticate(hash[:32] + messages.SecretHash(strings.Repeat("0", 32)))
	assert.Equal(t, messages.Denied, messages.CodeOf(err), "the id alone opens nothing")
	hubtest.Ask(o, messages.RevokeKey{ID: made.ID})
	_, err = authenticate(hash)
	assert.Equal(t, messages.ErrRevoked, err)
}

func TestAQuotaRefusesOnlyOnceItIsMeasured(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		o := hubtest.Open(t, "")
		hubtest.Ask(o, messages.CreateTenant{Name: "acme", QuotaBytes: 1}) // Its audit entry is more than that.
		check := func() error {
			synctest.Wait()
			_, err := hub.AskOwn(t.Context(), o.Hub, messages.Caller{Tenant: "acme"}, messages.CheckQuota{Share: 1})
			return err
		}
		require.NoError(t, check())
		assert.Equal(t, messages.StorageFull, messages.CodeOf(check()))
		hubtest.Ask(o, messages.SetQuota{Tenant: "acme", QuotaBytes: 1 << 20})
		assert.NoError(t, check())
	})
}
