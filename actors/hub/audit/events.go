package audit

import (
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// Covers reports whether a request that succeeds is logged.
func Covers(request messages.Message) bool {
	switch request.(type) {
	case messages.CreateTenant, messages.SetQuota, messages.Invite, messages.Redeem, messages.CreateKey, messages.RevokeKey, messages.RevokeOwnKey,
		messages.EntityDeclare, messages.EntityPut, messages.EntityDrop, messages.ImportRecords, messages.Retrieve, messages.ExportRecords,
		messages.BindRepresentative, messages.UnbindRepresentative, messages.SettleRun, messages.SettleLanding, messages.Repin:
		return true
	default:
		return false
	}
}

// Describe returns the event of a request that Covers, given the reply as its actor made it.
func Describe(by messages.Caller, request messages.Message, reply any) Append {
	a := Append{Tenant: by.Tenant, Event: messages.AuditEvent{At: messages.Stamp(time.Now()), Key: by.Key, Agent: by.Agent}}
	note := func(action, subject, format string, args ...any) {
		a.Event.Action, a.Event.Subject, a.Event.Detail = action, subject, fmt.Sprintf(format, args...)
	}
	noteKey := func(action string) {
		key := reply.(messages.KeyInfo)
		a.Tenant = key.Tenant
		note(action, key.ID, "role %s, label %q", key.Role, key.Label)
	}
	noteTenant := func(action string) {
		tenant := reply.(messages.Tenant)
		a.Tenant = tenant.Name
		note(action, tenant.Name, "quota %d bytes", tenant.QuotaBytes)
	}
	noteChange := func(action string) {
		c := reply.(messages.EntityChanged)
		note(action, c.Entity, "%d created, %d updated, %d deleted", c.Created, c.Updated, c.Deleted)
	}
	switch req := request.(type) {
	case messages.CreateTenant:
		noteTenant("tenant.created")
	case messages.SetQuota:
		noteTenant("tenant.quota")
	case messages.Invite:
		a.Tenant = req.Tenant
		note("key.invited", req.Tenant, "role %s, label %q", reply.(messages.InvitationRecord).Role, req.Label)
	case messages.Redeem:
		noteKey("key.joined")
		a.Event.Key = a.Event.Subject
	case messages.CreateKey:
		noteKey("key.created")
	case messages.RevokeKey, messages.RevokeOwnKey:
		noteKey("key.revoked")
	case messages.EntityDeclare:
		note("entity.declared", req.Name, "%d fields", len(req.Fields))
	case messages.EntityPut:
		noteChange("entity.changed")
	case messages.ImportRecords:
		noteChange("entity.imported")
	case messages.EntityDrop:
		note("entity.dropped", req.Name, "")
	case messages.Retrieve:
		note("entity.retrieved", req.Entity, "%s, %d records", req.Op, len(reply.(messages.Retrieved).Results))
		a.parameters = messages.MustJSON(req)
	case messages.ExportRecords:
		note("entity.exported", req.Entity, "%d records", len(reply.(messages.RecordPage).Records))
		a.parameters = messages.MustJSON(req)
	case messages.BindRepresentative, messages.UnbindRepresentative:
		b := reply.(messages.RepresentativeBound)
		note("representative."+b.Outcome, b.Representative, "coordinator %s, generation %d", b.Coordinator, b.Generation)
	case messages.SettleRun:
		if note("loop.rejected", req.RunID, ""); req.Approve {
			note("loop.approved", req.RunID, "tree %s", req.Tree)
		}
	case messages.SettleLanding:
		if note("landing.rejected", req.ID, ""); req.Approve {
			note("landing.approved", req.ID, "commit %s", req.Tested)
		}
	case messages.Repin:
		pinned := reply.(messages.Repinned)
		note("gate.repinned", messages.Clip(pinned.Gate, 256), "%d files", pinned.Files)
	}
	return a
}
