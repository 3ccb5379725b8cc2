package replica

import (
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"math"

	"github.com/crewlatch/crewlatch/persistence"
)

// FounderID is the id of a cluster's first member.
const FounderID = 1

// Found replaces the closed store in dir by that of a new cluster's only member, with the records of a backup.
// The log starts after them, so every other member gets them as a snapshot.
func Found(dir string, backup io.Reader, self Identity, authority []byte, log *slog.Logger) error {
	return create(dir, backup, log, stored{identity: self, position: startingAt(1, 1), membership: &Membership{
		Cluster: rand.Text(), Version: 1, LastID: FounderID, Members: []Member{{ID: FounderID, Address: self.Address}}, Authority: authority,
	}})
}

// Prepare makes the empty store of a member that a cluster has just added.
func Prepare(dir string, self Identity, log *slog.Logger) error {
	return create(dir, nil, log, stored{identity: self, membership: &Membership{}})
}

func create(dir string, backup io.Reader, log *slog.Logger, s stored) error {
	staged, err := persistence.Stage(dir, backup, log)
	if err != nil {
		return err
	}
	if err := staged.Write(s.puts()); err != nil {
		staged.Discard()
		return err
	}
	return staged.Install()
}

// Salvage writes a backup of a stopped member that has lost its cluster. It first applies all of the member's
// log, since any entry may have been acknowledged. The member must never start again after that.
func Salvage(dir string, w io.Writer, log *slog.Logger) error {
	store, err := persistence.OpenMember(dir, log)
	if err != nil {
		return err
	}
	return errors.Join(salvage(store, w), store.Close())
}

func salvage(store *persistence.Store, w io.Writer) error {
	d, err := loadDisk(store)
	if err != nil {
		return err
	}
	if d.position.Applied == 0 {
		return errors.New("this member never got the cluster's records")
	}
	for _, entry := range d.between(d.position.Applied+1, d.position.Last) {
		if _, err := d.apply(entry); err != nil {
			return err
		}
	}
	// It counts itself as removed, so that it cannot offer the others entries that they never agreed on.
	d.membership.Members, d.membership.LastID = nil, math.MaxUint64
	if err := errors.Join(d.add(d.puts()...), d.flush()); err != nil {
		return err
	}
	return store.Backup(w)
}
