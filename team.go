package crewlatch

import (
	"context"
	"errors"
	"time"

	"github.com/crewlatch/crewlatch/actors/hub/audit"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/daemon"
	"github.com/crewlatch/crewlatch/transport/retriever"
	"github.com/crewlatch/crewlatch/transport/team"
)

// Join has a data directory use the team hub of an invitation. home is as in
// ConnectOptions, and label says whose key it is. After hub_unreachable it can be repeated.
func Join(ctx context.Context, home, invitation, label string) (messages.Member, error) {
	parsed, err := team.ParseInvitation(invitation)
	if err != nil {
		return messages.Member{}, err
	}
	found, err := daemon.FindHome(home)
	if err == nil {
		err = found.Prepare()
	}
	if err != nil {
		return messages.Member{}, err
	}
	return team.Join(ctx, string(found), parsed, label)
}

// Leave has a data directory use its own hub again, and revokes its key if the team hub can be reached.
func Leave(ctx context.Context, home string) (messages.Left, error) {
	found, err := daemon.FindHome(home)
	if err != nil {
		return messages.Left{}, err
	}
	return team.Leave(ctx, string(found), orDiscard(nil))
}

// Member returns the team hub that the system uses, or nil.
func (sys *System) Member() *messages.Member {
	if sys.member == nil {
		return nil
	}
	return new(*sys.member)
}

// operate runs what needs the hub of the system's own data directory, and starts that if it may.
func (sys *System) operate(ctx context.Context, run func() error) error {
	if sys.starter != nil {
		if err := sys.starter.Start(ctx); err != nil {
			return err
		}
	}
	err := run()
	if sys.member != nil && errors.Is(err, daemon.ErrNoHub) {
		return sys.errNotOperator()
	}
	return err
}

func (sys *System) errNotOperator() error {
	return messages.Errorf(messages.Denied, "this is for a hub's operator, and no hub runs in %s; run it on the machine of the team hub, %s", sys.home, sys.member.Address)
}

func askOwn[R any](ctx context.Context, sys *System, request messages.Request[R]) (reply R, err error) {
	patience := messages.AskTimeout
	if patient, ok := request.(messages.Patient); ok {
		patience = patient.Patience()
	}
	err = sys.operate(ctx, func() (err error) {
		reply, err = askDirect(ctx, sys.own, patience, request)
		return err
	})
	return reply, err
}

// CreateTenant makes a tenant. It and the calls down to RevokeKey are for the operator, on the hub's machine.
func (sys *System) CreateTenant(ctx context.Context, req messages.CreateTenant) (messages.Tenant, error) {
	return askOwn(ctx, sys, req)
}

// SetQuota changes what a tenant may store.
func (sys *System) SetQuota(ctx context.Context, req messages.SetQuota) (messages.Tenant, error) {
	return askOwn(ctx, sys, req)
}

// Tenants returns the tenants with what each stores.
func (sys *System) Tenants(ctx context.Context) (messages.TenantList, error) {
	return askOwn(ctx, sys, messages.ListTenants{})
}

// TeamInfo returns the address, pin and CA of a hub that listens.
func (sys *System) TeamInfo(ctx context.Context) (messages.TeamInfo, error) {
	info, err := askDirect(ctx, sys.own, messages.ReachTimeout, messages.DescribeHub{})
	switch {
	case err == nil && info.Team != nil:
		return *info.Team, nil
	case err != nil && !errors.Is(err, daemon.ErrNoHub):
		return messages.TeamInfo{}, err
	case err != nil && sys.member != nil:
		return messages.TeamInfo{}, sys.errNotOperator()
	default:
		return messages.TeamInfo{}, messages.Errorf(messages.Denied, "no team hub runs in this data directory; start one with `crewlatch hub --listen ADDR`")
	}
}

// Invitation lets one machine join.
type Invitation struct {
	// Text is for Join. It holds a secret.
	Text string `json:"invitation"`
	messages.Grant
	ExpiresAt time.Time `json:"expires_at"`
}

// Invite makes an invitation.
func (sys *System) Invite(ctx context.Context, grant messages.Grant) (Invitation, error) {
	info, err := sys.TeamInfo(ctx)
	if err != nil {
		return Invitation{}, err
	}
	invitation := team.Invitation{Address: info.Address, Pin: info.Pin, Secret: team.NewSecret()}
	stored, err := askOwn(ctx, sys, messages.Invite{Grant: grant, Hash: messages.HashSecret(invitation.Secret)})
	if err != nil {
		return Invitation{}, err
	}
	return Invitation{invitation.String(), stored.Grant, stored.ExpiresAt}, nil
}

// NewKey is a key with its secret, which the hub does not have and cannot show again.
type NewKey struct {
	messages.KeyInfo
	Secret string `json:"key"`
}

// CreateKey makes a key for a client that cannot join, such as an MCP host that uses HTTP.
func (sys *System) CreateKey(ctx context.Context, grant messages.Grant) (NewKey, error) {
	secret := team.NewKey()
	info, err := askOwn(ctx, sys, messages.CreateKey{Grant: grant, Hash: messages.HashSecret(secret)})
	if err != nil {
		return NewKey{}, err
	}
	return NewKey{info, secret}, nil
}

// Keys returns the keys of a tenant, or for "" of all.
func (sys *System) Keys(ctx context.Context, tenant string) (messages.KeyList, error) {
	return askOwn(ctx, sys, messages.ListKeys{Tenant: tenant})
}

// RevokeKey ends a key and all that is open under it.
func (sys *System) RevokeKey(ctx context.Context, id string) (messages.KeyInfo, error) {
	return askOwn(ctx, sys, messages.RevokeKey{ID: id})
}

// Audit reads the log of the system's tenant. The operator may name another.
func (sys *System) Audit(ctx context.Context, req messages.ReadAudit) (messages.AuditPage, error) {
	if sys.member != nil && (req.Tenant == "" || req.Tenant == sys.member.Tenant) {
		return askDirect(ctx, sys.link, messages.AskTimeout, req)
	}
	return askOwn(ctx, sys, req)
}

// VerifyAudit checks every link and signature of a log; tenant is as in Audit.
// A member also checks that the log holds every head that its machine has seen.
func (sys *System) VerifyAudit(ctx context.Context, tenant string) (messages.AuditVerified, error) {
	for _, met := range retriever.Divergences(sys.Home()) {
		if sys.member != nil && met.Server == "https://"+sys.member.Address {
			return messages.AuditVerified{}, messages.Errorf(messages.WitnessDivergence,
				"at %s the hub did not know a head that it had given out. Ask its operator; to accept its state, delete %s", met.At.Format(time.RFC3339), met.File)
		}
	}
	return audit.Verify(ctx, tenant, sys.Audit)
}
