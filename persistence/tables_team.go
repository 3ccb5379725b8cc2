package persistence

import "github.com/crewlatch/crewlatch/messages"

// The tables of a team hub. Each comment gives the key's parts.
var (
	// Tenants: Str(name), in HubTenant.
	Tenants = newTable[messages.Tenant]("tenant")
	// AccessKeys: Str(key id), in HubTenant.
	AccessKeys = newTable[messages.AccessKeyRecord]("access-key")
	// Bootstraps: Str(key id), in HubTenant. The value is the id of a key that has used its witness bootstrap.
	Bootstraps = newTable[string]("access-bootstrap")
	// Invitations: Str(hash), in HubTenant.
	Invitations = newTable[messages.InvitationRecord]("invitation")
	// Secrets: Str(name), in HubTenant.
	Secrets = newTable[messages.SecretRecord]("secret")

	// AuditHeads: no part. The value is a copy of the tenant's last entry that does not expire.
	AuditHeads = newTable[messages.AuditEntry]("audit-head")
	// AuditEntries: Num(position).
	AuditEntries = newTable[messages.AuditEntry]("audit")
	// PendingAudits: Str(id).
	PendingAudits = newTable[messages.PendingAudit]("audit-pending")
)
