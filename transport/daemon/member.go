package daemon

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

	"github.com/google/renameio/v2"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/internal/private"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/cluster"
	"github.com/crewlatch/crewlatch/transport/team"
)

// The entries of a Home that has to do with a cluster.
const (
	// memberFile says that the home is a member's. Without it, one that lost its store would start as an empty single hub.
	memberFile = "cluster.member"
	// joiningFile has the key of a join whose answer has not come.
	joiningFile = "cluster-pending.json"
	// The backups that are made before a cluster is founded, and of its last survivor, start with these.
	foundingBackup = "before-cluster-"
	survivorBackup = "survivor-"
)

// isMember needs the hub's lock.
func (h Home) isMember() (bool, error) {
	member, err := hub.IsMember(h.Path(storeDir))
	switch {
	case err != nil:
		return false, err
	case member && !h.has(memberFile):
		return true, h.markMember()
	case !member && h.has(memberFile):
		return false, fmt.Errorf("%s was a member of a cluster and has lost its store. Run `crewlatch cluster join` here with a new invitation, or `crewlatch restore FILE` if the whole cluster is lost", h)
	default:
		return member, nil
	}
}

func (h Home) has(name string) bool {
	_, err := os.Lstat(h.Path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

func (h Home) markMember() error {
	return private.Replace(h.Path(memberFile), []byte("This data directory belongs to a member of a cluster.\n"))
}

func (h Home) unmarkMember() error {
	if err := os.Remove(h.Path(memberFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// saveBackup writes a new backup in the home, and returns it open at its start.
func (h Home) saveBackup(prefix string, write func(io.Writer) error) (*os.File, error) {
	path := h.Path(prefix + time.Now().UTC().Format("20060102-150405.000") + ".backup.gz")
	file, err := renameio.NewPendingFile(path, renameio.WithPermissions(0o600), renameio.WithTempDir(string(h)))
	if err != nil {
		return nil, err
	}
	defer file.Cleanup() //nolint:errcheck // it only removes a file that was not finished
	if err := write(file); err != nil {
		return nil, err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return nil, err
	}
	return os.Open(path)
}

// FoundingBackup returns the backup that was made when the home last founded a cluster, or "".
func (h Home) FoundingBackup() string {
	entries, _ := os.ReadDir(string(h)) // One that cannot be read has none.
	for _, entry := range slices.Backward(entries) {
		if found, _ := filepath.Match(foundingBackup+"*.backup.gz", entry.Name()); found {
			return h.Path(entry.Name())
		}
	}
	return ""
}

// found makes the closed store of a single hub a cluster's first member, by way of a backup, which that proves.
func (h Home) found(server *team.Server, log *slog.Logger) error {
	backup, err := h.saveBackup(foundingBackup, func(w io.Writer) error { return hub.BackupClosed(h.Path(storeDir), w, log) })
	if err != nil {
		return fmt.Errorf("making a backup first: %w", err)
	}
	defer backup.Close()
	log.Info("founding a cluster", "backup", backup.Name())
	return cluster.Found(h.Path(storeDir), backup, server.Info(), server.OwnCA(), log)
}

// JoinCluster makes a home that has no store a new member of the cluster of an invitation.
func (h Home) JoinCluster(ctx context.Context, invitation team.Invitation, address string, log *slog.Logger) (messages.ClusterMember, error) {
	if err := team.CheckAddress(address); err != nil {
		return messages.ClusterMember{}, err
	}
	lock, err := h.claimEmpty(ctx)
	if err != nil {
		return messages.ClusterMember{}, err
	}
	defer lock.Close()
	member, err := cluster.Join(ctx, h.Path(storeDir), h.Path(joiningFile), invitation, address, log)
	if err != nil {
		return messages.ClusterMember{}, err
	}
	return member, h.markMember()
}

// claimEmpty takes the hub's lock of a home that has no store.
func (h Home) claimEmpty(ctx context.Context) (*os.File, error) {
	lock, err := h.claim(ctx)
	if err != nil {
		return nil, err
	}
	if _, err := hub.IsMember(h.Path(storeDir)); err != nil || h.has(storeDir) { // The first puts a store that was being installed in its place.
		_ = lock.Close()
		return nil, messages.Errorf(messages.Denied, "%s already has a store; move %s away, or set CREWLATCH_HOME to an empty directory", h, h.Path(storeDir))
	}
	return lock, nil
}

// RecoverCluster makes the stopped survivor of a cluster a single hub, with all that it had.
func (h Home) RecoverCluster(ctx context.Context, log *slog.Logger) (recovered messages.Recovered, err error) {
	lock, err := h.claim(ctx)
	if err != nil {
		return recovered, err
	}
	defer lock.Close()
	dir := h.Path(storeDir)
	if member, err := h.isMember(); err != nil || !member {
		return recovered, cmp.Or(err, error(messages.Errorf(messages.InvalidInput, "%s is no member of a cluster", h)))
	}
	backup, err := h.saveBackup(survivorBackup, func(w io.Writer) error { return hub.SalvageMember(dir, w, log) })
	if err != nil {
		return recovered, err
	}
	defer backup.Close()
	recovered.Backup = backup.Name()
	if err = os.RemoveAll(dir); err == nil {
		recovered.Records, err = hub.Restore(dir, backup, log)
	}
	if err != nil {
		return recovered, fmt.Errorf("%w; the records are in %s, for `crewlatch restore`", err, backup.Name())
	}
	return recovered, h.unmarkMember()
}

// Running reports whether a hub holds the home.
func (h Home) Running() bool {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	return errors.Is(h.AwaitExit(ended), context.Canceled)
}
