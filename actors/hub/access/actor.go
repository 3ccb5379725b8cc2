// Package access is the hub's actor for who may use it from other machines:
// tenants, invitations, keys and quotas. It also keeps the hub's own secrets.
package access

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// Spec declares the actor.
func Spec(env actors.Env) actors.Spec {
	return actors.Spec{
		Name:     "access",
		Restarts: actors.StandardBudget,
		Start:    func(self *actors.Self) (any, error) { return start(self, env) },
		Routes: []actors.Route{
			actors.Handle((*access).createTenant), actors.Handle((*access).setQuota),
			actors.Serve(func(ctx context.Context, _ *actors.Ref, _ actors.Origin, _ messages.ListTenants) (messages.TenantList, error) {
				return listTenants(ctx, env.Store)
			}),
			actors.Handle((*access).invite), actors.Handle((*access).redeem), actors.Handle((*access).createKey),
			actors.Handle((*access).authenticate), actors.Handle((*access).listKeys), actors.Handle((*access).useBootstrap),
			actors.Handle((*access).revoke), actors.Handle((*access).revokeOwn),
			actors.Handle((*access).checkQuota), actors.On((*access).written),
			actors.Handle((*access).keepSecret),
		},
	}
}

type access struct {
	self    *actors.Self
	env     actors.Env
	tenants map[string]*tenant
	// keys are by id, and bootstrapped has the ids of those that have used their witness bootstrap.
	keys         map[string]messages.AccessKeyRecord
	bootstrapped map[string]bool
	invitations  map[messages.SecretHash]messages.InvitationRecord
	secrets      map[string][]byte
}

type tenant struct {
	messages.Tenant
	usage
}

func start(self *actors.Self, env actors.Env) (*access, error) {
	a := &access{
		self: self, env: env, tenants: map[string]*tenant{}, keys: map[string]messages.AccessKeyRecord{}, bootstrapped: map[string]bool{},
		invitations: map[messages.SecretHash]messages.InvitationRecord{}, secrets: map[string][]byte{},
	}
	return a, env.Store.View(func(snap persistence.Snapshot) error {
		return errors.Join(
			persistence.Tenants.All(snap, func(_ string, t messages.Tenant) { a.tenants[t.Name] = &tenant{Tenant: t} }),
			persistence.AccessKeys.All(snap, func(_ string, k messages.AccessKeyRecord) { a.keys[k.ID] = k }),
			persistence.Bootstraps.All(snap, func(_, id string) { a.bootstrapped[id] = true }),
			persistence.Invitations.All(snap, func(_ string, i messages.InvitationRecord) { a.invitations[i.Hash] = i }),
			persistence.Secrets.All(snap, func(_ string, s messages.SecretRecord) { a.secrets[s.Name] = s.Value }),
		)
	})
}

func (a *access) keepSecret(call actors.Call[[]byte], req messages.KeepSecret) {
	if secret, found := a.secrets[req.Name]; found && secret == nil {
		call.Fail(messages.Errorf(messages.Internal, "the store is damaged: the secret %q cannot be read; restore a backup", req.Name))
		return
	} else if found {
		call.ReplySettled(secret)
		return
	}
	a.secrets[req.Name] = req.Fresh
	put := persistence.Secrets.In(persistence.HubTenant).Str(req.Name).Put(messages.SecretRecord{Name: req.Name, Value: req.Fresh})
	call.Commit(req.Fresh, []persistence.Op{put}, nil)
}

func (a *access) findTenant(name string) (*tenant, error) {
	if t := a.tenants[name]; t != nil {
		return t, nil
	}
	if name == messages.LocalTenant {
		return nil, errLocal
	}
	return nil, messages.Errorf(messages.NotFound, "there is no tenant %q; the tenants are: %s. `crewlatch tenant create` makes one",
		messages.Clip(name, 80), messages.Clip(cmp.Or(strings.Join(slices.Sorted(maps.Keys(a.tenants)), ", "), "none"), 1000))
}

var errLocal = messages.Errorf(messages.InvalidInput, "the tenant local is this machine's own and has no keys; create another, which this machine can join too")

func putTenant(t *tenant) []persistence.Op {
	return []persistence.Op{persistence.Tenants.In(persistence.HubTenant).Str(t.Name).Put(t.Tenant)}
}

func (a *access) createTenant(call actors.Call[messages.Tenant], req messages.CreateTenant) {
	switch {
	case req.Name == messages.LocalTenant:
		call.Fail(errLocal)
	case a.tenants[req.Name] != nil:
		call.FailSettled(messages.Errorf(messages.InvalidInput, "the tenant %s exists", req.Name))
	case len(a.tenants) >= messages.MaxTenants:
		call.FailSettled(messages.Errorf(messages.TooLarge, "the hub has %d tenants, which is the limit", len(a.tenants)))
	default:
		t := &tenant{Tenant: messages.Tenant{Name: req.Name, CreatedAt: messages.Stamp(time.Now()), QuotaBytes: cmp.Or(req.QuotaBytes, messages.DefaultQuota)}}
		a.tenants[t.Name] = t
		call.Commit(t.Tenant, putTenant(t), nil)
	}
}

func (a *access) setQuota(call actors.Call[messages.Tenant], req messages.SetQuota) {
	t, err := a.findTenant(req.Tenant)
	if err != nil {
		call.FailSettled(err)
		return
	}
	t.QuotaBytes = req.QuotaBytes
	call.Commit(t.Tenant, putTenant(t), nil)
}

func listTenants(ctx context.Context, store *persistence.Store) (messages.TenantList, error) {
	all := []messages.TenantUse{}
	err := store.View(func(snap persistence.Snapshot) error {
		return persistence.Tenants.All(snap, func(_ string, t messages.Tenant) { all = append(all, messages.TenantUse{Tenant: t}) })
	})
	for i := 0; i < len(all) && err == nil; i++ {
		all[i].UsedBytes, err = store.Usage(ctx, all[i].Name)
	}
	return messages.TenantList{Tenants: all}, err
}
