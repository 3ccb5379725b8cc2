package persistence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/crewlatch/crewlatch/internal/failpoint"
)

// MemberRecords is the prefix of what a cluster's member keeps beside the hub's records: its identity, its
// place in the log, and the log itself. They share the records' transactions and damage checks, and are in no backup.
var MemberRecords = Key[[]byte]{anchorKey}

// heldExpiry is added to each expiry in a member's store. Badger drops a record by this machine's clock,
// and a fast one would lose for good what the cluster still needs. So Badger is given a time that never
// comes, readers hide what has expired, and Sweep deletes it by a time that the cluster agrees on.
const heldExpiry = 1 << 40

// expiry returns when a record expires, in Unix seconds, or 0.
func expiry(item *badger.Item) uint64 { return item.ExpiresAt() % heldExpiry }

// hidden reports whether a record has expired although Badger still shows it.
func hidden(item *badger.Item) bool {
	return item.ExpiresAt() > heldExpiry && expiry(item) <= uint64(failpoint.Now().Unix())
}

// A store that replaces dir is filled in dir+stagedSuffix. Renamed to dir+nextSuffix, it counts as dir's.
const (
	stagedSuffix = ".staged"
	nextSuffix   = ".next"
)

// IsMember reports whether dir holds the store of a cluster's member. The caller must have the directory to itself.
func IsMember(dir string) (bool, error) {
	if err := finishInstall(dir); err != nil {
		return false, err
	}
	format, err := readFormat(dir)
	return format == memberFormat, err
}

// OpenMember opens the store of a cluster's member.
func OpenMember(dir string, log *slog.Logger) (*Store, error) {
	if member, err := IsMember(dir); err != nil || !member {
		return nil, cmp.Or(err, fmt.Errorf("%s is not the store of a cluster's member", dir))
	}
	_ = os.RemoveAll(dir + stagedSuffix) // A crash may have left one. It only takes room.
	return open(dir, memberFormat, log)
}

// Write stores ops in one synced transaction, past the persistence actor. Calls must not overlap.
func (s *Store) Write(ops []Op) error {
	if s.disk != nil {
		if err := s.disk.room(true); err != nil {
			return err
		}
	}
	return single{s.db}.Replicate(slices.Values(ops))
}

// Fault returns why a member that has peers should leave the work to them: its disk is full, or has lost something.
func (s *Store) Fault() error {
	if err := cmp.Or(s.db.halted.Load(), s.db.lostValue.Load()); err != nil {
		return err
	}
	return s.Room()
}

// Staged is a member's store that is not in its place yet.
type Staged struct {
	*Store
	dir string
}

// Stage makes a member's store beside dir, with the records of a backup, or with none if backup is nil.
func Stage(dir string, backup io.Reader, log *slog.Logger) (*Staged, error) {
	if err := os.RemoveAll(dir + stagedSuffix); err != nil {
		return nil, err
	}
	s, err := open(dir+stagedSuffix, memberFormat, log)
	if err != nil {
		return nil, err
	}
	staged := &Staged{s, dir}
	if backup != nil {
		if _, err := s.load(backup); err != nil {
			staged.Discard()
			return nil, err
		}
	}
	return staged, nil
}

// Discard removes a store that will not be installed.
func (s *Staged) Discard() {
	_ = s.Close() // Its files go anyway.
	_ = os.RemoveAll(s.dir + stagedSuffix)
}

// Install closes the staged store and puts it in place of the old one, which must be closed.
// After a crash at any moment, the next start finds one of the two, whole.
func (s *Staged) Install() error {
	if err := s.Close(); err != nil {
		return err
	}
	if err := renameSynced(s.dir+stagedSuffix, s.dir+nextSuffix); err != nil {
		return err
	}
	return finishInstall(s.dir)
}

func finishInstall(dir string) error {
	if _, err := os.Stat(dir + nextSuffix); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return renameSynced(dir+nextSuffix, dir)
}

func renameSynced(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return fmt.Errorf("putting a store in place: %w", err)
	}
	parent, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	return errors.Join(parent.Sync(), parent.Close())
}

// Sweep deletes a member's records that expired before a time. It finds them beside
// the writer, and passes each deletion to turn, which must run it where Write is called.
func (s *Store) Sweep(ctx context.Context, before time.Time, turn func(func() error) error) error {
	const keysPerTransaction = 50 // That many of the longest fit one.
	due := func(item *badger.Item) bool { return expiry(item) != 0 && expiry(item) < uint64(before.Unix()) }
	for from := []byte{}; from != nil; {
		var keys [][]byte
		err := s.View(func(snap Snapshot) error {
			it := snap.iterate(badger.IteratorOptions{})
			defer it.Close()
			cost := 0
			for it.Seek(from); it.Valid() && ctx.Err() == nil; it.Next() {
				if cost > keysPerTransaction*MaxKeyBytes || len(keys) == MaxEdits {
					from = it.Item().KeyCopy(nil)
					return nil
				}
				if due(it.Item()) {
					keys, cost = append(keys, it.Item().KeyCopy(nil)), cost+Op{Key: string(it.Item().Key())}.Cost()
				}
			}
			from = nil
			return ctx.Err()
		})
		if err == nil && len(keys) > 0 {
			err = turn(func() error {
				return s.db.Update(func(txn *badger.Txn) (err error) {
					for _, key := range keys {
						if item, gone := (Snapshot{txn, s.db}).get(key); gone == nil && due(item) { // It may have been written again since.
							err = errors.Join(err, txn.Delete(key))
						}
					}
					return err
				})
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// CopyTenant passes on, a transaction's worth at a time, the puts that give one tenant the records of another.
// It leaves out what is bound to a session, a machine or the tenant's own name.
func (s *Store) CopyTenant(from, to string, write func([]Op) error) (records int, err error) {
	bound := []string{
		Receipts.name, Sessions.name, Locks.name, LostLocks.name, Pins.name, Manifests.name, RunClaims.name, EditedTrees.name,
		AuditHeads.name, AuditEntries.name, PendingAudits.name, Representatives.name, ReplyCheckpoints.name, Relays.name, KeptMail.name,
	}
	source, target := Key[struct{}]{}.Str(from).bytes, Key[struct{}]{}.Str(to).bytes
	var ops []Op
	cost := 0
	err = s.each(source, func(key, value []byte, expiresAt uint64) (err error) {
		rest := string(key[len(source):])
		if table, _ := tenantOf(rest); slices.Contains(bound, table) {
			return nil
		}
		op := Op{Key: target + rest, Value: slices.Clone(value), ExpiresAt: int64(expiresAt)}
		if cost += op.Cost(); cost > MaxCommitCost || len(ops) == MaxCommitOps {
			err = write(ops)
			ops, cost = nil, op.Cost()
		}
		ops, records = append(ops, op), records+1
		return err
	})
	if err != nil {
		return 0, err
	}
	return records, write(ops)
}
