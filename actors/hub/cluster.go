package hub

import (
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"log/slog"
	"slices"

	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
	"github.com/crewlatch/crewlatch/persistence/replica"
)

// The parts of package replica that the code which carries a cluster's messages needs.
type (
	// Node is replica.Node.
	Node = replica.Node
	// NodeOptions is replica.Options.
	NodeOptions = replica.Options
	// Term is replica.Term.
	Term = replica.Term
	// View is replica.View.
	View = replica.View
	// Snapshot is replica.Snapshot.
	Snapshot = replica.Snapshot
	// Identity is replica.Identity.
	Identity = replica.Identity
	// Membership is replica.Membership.
	Membership = replica.Membership
	// Member is replica.Member.
	Member = replica.Member
	// MemberInvitation is replica.Invitation.
	MemberInvitation = replica.Invitation
)

// These are replica's too.
const (
	FounderID       = replica.FounderID
	MaxMessageBytes = replica.MaxMessageBytes
	Silence         = replica.Silence
)

// These are for the code that owns a hub's directory.
var (
	IsMember      = persistence.IsMember
	OpenNode      = replica.Open
	FoundCluster  = replica.Found
	PrepareMember = replica.Prepare
	SalvageMember = replica.Salvage
)

// BackupClosed writes a backup of a single hub's store that no hub has open.
func BackupClosed(dir string, w io.Writer, log *slog.Logger) error {
	store, err := persistence.Open(dir, log)
	if err != nil {
		return err
	}
	return errors.Join(store.Backup(w), store.Close())
}

// FindKey looks a key up in a member's own copy of the records, which may be a moment behind. It needs no leader.
func FindKey(view *View, hash messages.SecretHash) (key messages.KeyInfo, found bool) {
	record, found, _ := persistence.AccessKeys.In(persistence.HubTenant).Str(hash.KeyID()).Load(view.Store) // The leader is asked about one that cannot be read.
	return record.KeyInfo, found && subtle.ConstantTimeCompare([]byte(record.Hash), []byte(hash)) == 1
}

// errKeyless refuses the tenant local in a cluster: its sessions are known by their process ids, which mean nothing on the next leader's machine.
var errKeyless = messages.Errorf(messages.Denied,
	"this hub belongs to a cluster, which serves agents only with a key. Run `crewlatch invite --tenant NAME | crewlatch join` here; `crewlatch cluster adopt NAME` gives a new tenant this machine's earlier records")

// needsKey reports whether a cluster refuses a request from its own machines.
func needsKey(request messages.Message) bool {
	switch request.(type) {
	case messages.DescribeHub, messages.ListSessions, messages.ReadAudit:
		return false
	default:
		return messages.RoleAgent.Allows(request)
	}
}

// confirmed passes an answer on once it is known that no other hub has taken over, and it is therefore not stale.
func (h *Hub) confirmed(ctx context.Context, reply any, err error) (any, error) {
	if stale := h.store.Confirm(ctx); stale != nil {
		return nil, stale
	}
	return reply, err
}

// AdoptLocal copies the records of the tenant local into a tenant that has never had a key, and has the
// actors start again on them. It can be repeated, also after an interruption.
func (h *Hub) AdoptLocal(ctx context.Context, tenant string) (messages.Adopted, error) {
	keys, err := AskOwn(ctx, h, messages.Caller{}, messages.ListKeys{Tenant: tenant})
	switch {
	case err != nil:
		return messages.Adopted{}, err
	case tenant == "" || len(keys.Keys) > 0:
		return messages.Adopted{}, messages.Errorf(messages.InvalidInput, "only a tenant that has never had a key can adopt the records, since their ids would collide with its own; create a new one")
	}
	defer h.opts.Term.Restart()
	records, err := h.store.CopyTenant(messages.LocalTenant, tenant, func(ops []persistence.Op) error { return h.opts.Term.Replicate(slices.Values(ops)) })
	return messages.Adopted{Tenant: tenant, Records: records}, err
}

// Clustered reports whether the hub is a cluster's leader.
func (h *Hub) Clustered() bool { return h.opts.Term != nil }
