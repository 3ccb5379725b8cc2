package access

import (
	"cmp"
	"crypto/subtle"
	"maps"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

func forgotten(i messages.InvitationRecord) time.Time {
	return i.ExpiresAt.Add(messages.InvitationRetention)
}

func (a *access) putInvitation(i messages.InvitationRecord) persistence.Op {
	a.invitations[i.Hash] = i
	return persistence.Invitations.In(persistence.HubTenant).Str(string(i.Hash)).Put(i).Until(forgotten(i))
}

func (a *access) invite(call actors.Call[messages.InvitationRecord], req messages.Invite) {
	now := time.Now()
	maps.DeleteFunc(a.invitations, func(_ messages.SecretHash, i messages.InvitationRecord) bool { return now.After(forgotten(i)) })
	_, err := a.findTenant(req.Tenant)
	if _, taken := a.invitations[req.Hash]; err == nil && taken {
		err = messages.Errorf(messages.InvalidInput, "that secret has been used")
	}
	if err == nil && len(a.invitations) >= messages.MaxInvitations {
		err = messages.Errorf(messages.Overloaded, "%d invitations were made in a day, which is the limit", len(a.invitations))
	}
	if err != nil {
		call.FailSettled(err)
		return
	}
	i := messages.InvitationRecord{Grant: req.Grant, Hash: req.Hash, ExpiresAt: messages.Stamp(now.Add(messages.InvitationLife))}
	i.Role = cmp.Or(i.Role, messages.RoleAgent)
	call.Commit(i, []persistence.Op{a.putInvitation(i)}, nil)
}

func (a *access) redeem(call actors.Call[messages.KeyInfo], req messages.Redeem) {
	const remedy = "; ask the hub's operator for a new one"
	i, found := a.invitations[req.Invitation]
	switch made := a.keys[i.UsedBy]; {
	case !found:
		call.Fail(messages.Errorf(messages.Denied, "the hub does not know this invitation"+remedy))
	case made.Hash == req.Key && made.RevokedAt.IsZero():
		call.ReplySettled(made.KeyInfo)
	case i.UsedBy != "":
		call.FailSettled(messages.Errorf(messages.Denied, "the invitation has been used, for the key %s"+remedy, i.UsedBy))
	case time.Now().After(i.ExpiresAt):
		call.Fail(messages.Errorf(messages.Denied, "the invitation expired at %s"+remedy, i.ExpiresAt.Format(time.RFC3339)))
	default:
		grant := i.Grant
		grant.Label = cmp.Or(grant.Label, req.Label)
		key, err := a.newKey(grant, req.Key)
		if err != nil {
			call.FailSettled(err)
			return
		}
		i.UsedBy = key.ID
		call.Commit(key.KeyInfo, []persistence.Op{a.putKey(key), a.putInvitation(i)}, nil)
	}
}

func (a *access) createKey(call actors.Call[messages.KeyInfo], req messages.CreateKey) {
	key, err := a.newKey(req.Grant, req.Hash)
	if err != nil {
		call.FailSettled(err)
		return
	}
	call.Commit(key.KeyInfo, []persistence.Op{a.putKey(key)}, nil)
}

func (a *access) newKey(grant messages.Grant, hash messages.SecretHash) (messages.AccessKeyRecord, error) {
	grant.Role = cmp.Or(grant.Role, messages.RoleAgent)
	key := messages.AccessKeyRecord{KeyInfo: messages.KeyInfo{ID: hash.KeyID(), Grant: grant, CreatedAt: messages.Stamp(time.Now())}, Hash: hash}
	if _, taken := a.keys[key.ID]; taken {
		return key, messages.Errorf(messages.InvalidInput, "the key %s exists", key.ID)
	}
	if len(a.keys) >= messages.MaxKeys {
		return key, messages.Errorf(messages.TooLarge, "the hub has %d keys, which is the limit", len(a.keys))
	}
	_, err := a.findTenant(grant.Tenant)
	return key, err
}

// putKey keeps a revoked key for as long as the audit log can name it.
func (a *access) putKey(key messages.AccessKeyRecord) persistence.Op {
	a.keys[key.ID] = key
	put := persistence.AccessKeys.In(persistence.HubTenant).Str(key.ID).Put(key)
	if key.RevokedAt.IsZero() {
		return put
	}
	return put.Until(key.RevokedAt.Add(messages.AuditRetention))
}

func (a *access) authenticate(call actors.Call[messages.KeyInfo], req messages.Authenticate) {
	switch key := a.keys[req.Hash.KeyID()]; {
	case key.ID != "" && key.Hash == "":
		call.Fail(messages.Errorf(messages.Denied, "the hub's record of this key is damaged; ask its operator for an invitation, and run `crewlatch leave` before you join"))
	case key.ID == "" || subtle.ConstantTimeCompare([]byte(key.Hash), []byte(req.Hash)) != 1:
		call.Fail(messages.Errorf(messages.Denied, "the hub does not know this key; ask its operator for an invitation, or run `crewlatch leave`"))
	case !key.RevokedAt.IsZero():
		call.FailSettled(messages.ErrRevoked)
	default:
		call.ReplySettled(key.KeyInfo)
	}
}

func (a *access) listKeys(call actors.Call[messages.KeyList], req messages.ListKeys) {
	if _, err := a.findTenant(req.Tenant); err != nil && req.Tenant != "" {
		call.FailSettled(err)
		return
	}
	keys := []messages.KeyInfo{}
	for _, key := range a.keys {
		if req.Tenant == "" || key.Tenant == req.Tenant {
			keys = append(keys, key.KeyInfo)
		}
	}
	slices.SortFunc(keys, func(a, b messages.KeyInfo) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	call.ReplySettled(messages.KeyList{Keys: keys})
}

func (a *access) revoke(call actors.Call[messages.KeyInfo], req messages.RevokeKey) {
	switch key, found := a.keys[req.ID]; {
	case !found:
		call.FailSettled(messages.Errorf(messages.NotFound, "there is no key %q; `crewlatch key list` shows their ids", messages.Clip(req.ID, 20)))
	case !key.RevokedAt.IsZero():
		call.ReplySettled(key.KeyInfo)
	default:
		key.RevokedAt = messages.Stamp(time.Now())
		ops := []persistence.Op{a.putKey(key), persistence.Bootstraps.In(persistence.HubTenant).Str(key.ID).Delete()}
		call.Commit(key.KeyInfo, ops, func() { a.env.Announce(messages.KeyRevoked{Tenant: key.Tenant, ID: key.ID}) })
	}
}

func (a *access) revokeOwn(call actors.Call[messages.KeyInfo], _ messages.RevokeOwnKey) {
	a.revoke(call, messages.RevokeKey{ID: call.Key})
}

func (a *access) useBootstrap(call actors.Call[bool], _ messages.UseBootstrap) {
	if a.bootstrapped[call.Key] {
		call.ReplySettled(false)
		return
	}
	a.bootstrapped[call.Key] = true
	call.Commit(true, []persistence.Op{persistence.Bootstraps.In(persistence.HubTenant).Str(call.Key).Put(call.Key)}, nil)
}
