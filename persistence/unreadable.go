package persistence

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// Unreadable is the error for one record whose key is whole and whose value is not. The rest of the store is sound.
type Unreadable struct {
	Tenant, Table string
	// parts is the rest of the key, as it is stored.
	parts  string
	report *messages.Error
}

func unreadable(dir string, key []byte, cause string) *Unreadable {
	tenant, n := tenantOf(string(key))
	table, parts, _ := strings.Cut(string(key[min(n, len(key)):]), stringEnd)
	u := &Unreadable{Tenant: tenant, Table: table, parts: parts}
	u.report = oneRecordDamage(dir, fmt.Sprintf("%s cannot be read (%s)", u.Name(), cause))
	return u
}

// AsUnreadable returns the record that err is about, or nil.
func AsUnreadable(err error) *Unreadable {
	u, _ := errors.AsType[*Unreadable](err)
	return u
}

func (u *Unreadable) Error() string { return u.report.Error() }

// Unwrap returns the failure as callers see it.
func (u *Unreadable) Unwrap() error { return u.report }

// Name says which record it is.
func (u *Unreadable) Name() string {
	var parts []string
	for rest := u.parts; rest != ""; {
		var part string
		// A number starts with a zero byte. In a string that is followed by an escape or by the end.
		if len(rest) >= 8 && rest[0] == 0 && !strings.HasPrefix(rest, escapedZero) && !strings.HasPrefix(rest, stringEnd) {
			part, rest = fmt.Sprint(binary.BigEndian.Uint64([]byte(rest[:8]))), rest[8:]
		} else {
			part, rest, _ = strings.Cut(rest, stringEnd)
		}
		parts = append(parts, part)
	}
	name := fmt.Sprintf("the record %q of the table %s", messages.Clip(strings.Join(parts, "/"), 200), u.Table)
	if u.Tenant == HubTenant || u.Tenant == messages.LocalTenant {
		return name
	}
	return name + " in the tenant " + u.Tenant
}

// Str returns the key's i-th part, where that and all before it are strings.
func (u *Unreadable) Str(i int) string {
	if parts := strings.Split(u.parts, stringEnd); i < len(parts) {
		return strings.ReplaceAll(parts[i], escapedZero, "\x00")
	}
	return ""
}

// Num returns the key's last part, where that is a number.
func (u *Unreadable) Num() uint64 {
	if len(u.parts) < 8 {
		return 0
	}
	return binary.BigEndian.Uint64([]byte(u.parts[len(u.parts)-8:]))
}

// fallbacks say, by table, what a scan does at an unreadable record: it leaves it out, or it visits a
// substitute made from the key. A table that is not here fails the scan, and a Get of the record always fails.
//
// An entry needs a reason why going on is safe. A substitute errs on the side of refusing.
var fallbacks = map[string]func(*Unreadable) (substitute any){}

func skip[T any](t Table[T]) { fallbacks[t.name] = func(*Unreadable) any { return nil } }

func substitute[T any](t Table[T], from func(*Unreadable) T) {
	fallbacks[t.name] = func(u *Unreadable) any { return from(u) }
}

// AboveAnyCount exceeds every number that a hub can have counted up to, and is still exact in JSON.
func AboveAnyCount() uint64 { return uint64(time.Now().UnixMicro()) }

// damagedMark stands where a substitute has no real name to show.
const damagedMark = "(a damaged record)"

// LostMail is what a recipient gets in place of a message that cannot be read, so that the mail behind it still arrives.
func LostMail(u *Unreadable) messages.MailRecord {
	const text = "This message was lost to damage in the hub's store. `crewlatch doctor` has the details."
	return messages.MailRecord{Bytes: len(text), Mail: messages.Mail{
		ID: u.Num(), FromPeer: damagedMark, Content: text, CreatedAt: messages.Stamp(time.Now()), TargetType: messages.TargetPeer,
	}}
}

func init() {
	// Nothing is decided by the absence of these. A session without a record counts as ended, and joins again.
	skip(Memories)
	skip(MemorySegments)
	skip(MeshEvents)
	skip(CacheCounts)
	skip(Runs)
	skip(RunClaims)
	skip(Sessions)
	skip(LostLocks)
	skip(Invitations)
	skip(HaltedRuns)
	skip(PersonMail)
	skip(Projects)
	skip(Landings) // for listings
	skip(TaskNotes)
	skip(Entities) // for listings; the actor refuses to change such an entity

	// The value of these is their key.
	substitute(OpenRuns, func(u *Unreadable) string { return u.Str(0) })
	substitute(UnannouncedPasses, func(u *Unreadable) string { return u.Str(0) })
	substitute(Bootstraps, func(u *Unreadable) string { return u.Str(0) })
	substitute(EditedTrees, func(u *Unreadable) string { return u.Str(3) })
	substitute(LandingsByCommit, (*Unreadable).Num)

	// No id, fencing token or revision comes twice, and no expected revision matches.
	substitute(MeshSequence, func(*Unreadable) uint64 { return AboveAnyCount() })
	substitute(LandingCounts, func(*Unreadable) uint64 { return AboveAnyCount() })
	substitute(StateFloors, func(*Unreadable) uint64 { return AboveAnyCount() })
	substitute(States, func(u *Unreadable) messages.ProjectStateEntry {
		return messages.ProjectStateEntry{StateEntry: messages.StateEntry{Key: u.Str(0), Revision: AboveAnyCount(), SetBy: damagedMark}}
	})
	substitute(ProjectStates, func(u *Unreadable) messages.ProjectStateEntry {
		return messages.ProjectStateEntry{Project: u.Str(0), StateEntry: messages.StateEntry{Key: u.Str(1), Revision: AboveAnyCount(), SetBy: damagedMark}}
	})

	// No session holds this round, so it is void, and the queue's landings are tested again.
	substitute(Queues, func(u *Unreadable) messages.QueueRecord {
		key := messages.QueueKey{Project: u.Str(0), Machine: u.Str(1), QueueID: messages.QueueID{Repository: u.Str(2), Target: u.Str(3)}}
		return messages.QueueRecord{Key: key, Token: AboveAnyCount(), Round: &messages.RoundRecord{Session: damagedMark}}
	})
	// The task does not count as done, so those after it wait until a person has looked.
	substitute(Tasks, func(u *Unreadable) messages.TaskRecord {
		return messages.TaskRecord{Project: u.Str(0), HasBody: true, Task: messages.Task{
			ID: messages.TaskID(u.Num()), Title: damagedMark, State: messages.TaskBlocked, Priority: messages.DefaultPriority, After: []string{},
			Reason: "its record in the hub's store is damaged; close or cancel it, or edit it and unblock it",
		}}
	})

	// The path stays locked until a person breaks the lock.
	substitute(Locks, func(u *Unreadable) messages.LockRecord {
		return messages.LockRecord{Machine: u.Str(0), FilePath: u.Str(1), By: damagedMark}
	})
	// No key gets the name, and with it the mail of another.
	substitute(Peers, func(u *Unreadable) messages.PeerRecord {
		peer := messages.PeerRecord{Agent: u.Str(0), LastSeen: messages.Stamp(time.Now())}
		if u.Tenant != messages.LocalTenant {
			peer.Owner = damagedMark
		}
		return peer
	})
	// Acknowledged mail comes again, and none is lost.
	substitute(Mailboxes, func(u *Unreadable) messages.MailboxRecord { return messages.MailboxRecord{Agent: u.Str(0)} })
	substitute(Mail, LostMail)
	substitute(KeptMail, LostMail)
	// It matches no fingerprint, so the representative is refused until it is bound again.
	substitute(Representatives, func(u *Unreadable) messages.RepresentativeRecord {
		return messages.RepresentativeRecord{Name: u.Str(0)}
	})

	substitute(Tenants, func(u *Unreadable) messages.Tenant {
		return messages.Tenant{Name: u.Str(0), QuotaBytes: messages.DefaultQuota}
	})
	// With no hash the key opens nothing, and with no value the secret is neither used nor made anew.
	substitute(AccessKeys, func(u *Unreadable) messages.AccessKeyRecord {
		return messages.AccessKeyRecord{KeyInfo: messages.KeyInfo{ID: u.Str(0), Grant: messages.Grant{Label: damagedMark}}}
	})
	substitute(Secrets, func(u *Unreadable) messages.SecretRecord { return messages.SecretRecord{Name: u.Str(0)} })
	// The chain shows that an event is missing.
	substitute(PendingAudits, func(u *Unreadable) messages.PendingAudit {
		return messages.PendingAudit{ID: u.Str(0), AuditEvent: messages.AuditEvent{At: messages.Stamp(time.Now()), Action: "event.lost"}}
	})
}
