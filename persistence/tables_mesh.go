package persistence

import "github.com/crewlatch/crewlatch/messages"

// The tables of the mesh. Each comment gives the key's parts.
var (
	// MeshSequence: no part. The value is the tenant's last event id.
	MeshSequence = newTable[uint64]("mesh-sequence")
	// MeshEvents: Num(id).
	MeshEvents = newTable[messages.MeshEvent]("mesh-event")
	// MeshSecret: no part, in HubTenant. The value signs acknowledgement tokens.
	MeshSecret = newTable[string]("mesh-secret")

	// Mailboxes: Str(agent).
	Mailboxes = newTable[messages.MailboxRecord]("mailbox")
	// Mail: Str(recipient), Num(id).
	Mail = newTable[messages.MailRecord]("mail")
	// SharedMail: Num(id). The value is the text.
	SharedMail = newTable[[]byte]("mail-shared")

	// KeptMail: Str(representative), Num(id). It is the copy of an undelivered reply that does not expire.
	KeptMail = newTable[messages.MailRecord]("mail-kept")
	// Representatives: Str(name).
	Representatives = newTable[messages.RepresentativeRecord]("representative")
	// ReplyCheckpoints: Str(name). The value is a messages.CheckpointRecord, undecoded so that a damaged one stops only its binding.
	ReplyCheckpoints = newTable[[]byte]("representative-checkpoint")
	// Relays: Str(name), Num(entry id).
	Relays = newTable[messages.RelayRecord]("representative-request")

	// Locks: Str(machine), Str(path).
	Locks = newTable[messages.LockRecord]("lock")
	// LostLocks: Str(session id), Num(fencing token).
	LostLocks = newTable[messages.LostLock]("lock-lost")

	// States: Str(key).
	States = newTable[messages.ProjectStateEntry]("state")
	// ProjectStates: Str(project), Str(key).
	ProjectStates = newTable[messages.ProjectStateEntry]("state-project")
	// StateFloors: no part. The value is the highest revision that a deleted key had.
	StateFloors = newTable[uint64]("state-floor")
)
