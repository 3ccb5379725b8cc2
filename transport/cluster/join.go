package cluster

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"io"
	"log/slog"
	"os"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/internal/private"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/team"
)

// Found replaces the closed store of a single team hub by that of a new cluster's first member, from a backup of it.
// hubCA is the hub's own CA with its key, or nil if the operator has their own.
func Found(dir string, backup io.Reader, info messages.TeamInfo, hubCA []byte, log *slog.Logger) error {
	authority, key := newKey(), newKey()
	own, err := credentials{Pin: info.Pin, HubCA: hubCA}.issue(authority, hub.FounderID, public(key))
	if err != nil {
		return err
	}
	own.Key = key
	return hub.FoundCluster(dir, backup, hub.Identity{ID: hub.FounderID, Address: info.Address, Credentials: messages.MustJSON(own)}, authority, log)
}

// pendingJoin is on disk before the cluster hears of the key, so that the same invitation works again after a lost answer.
type pendingJoin struct {
	Invitation messages.SecretHash `json:"invitation"`
	Key        ed25519.PrivateKey  `json:"key"`
}

// Join has a cluster add a learner at address, and makes its empty store in dir. pendingPath is a file for the time between.
func Join(ctx context.Context, dir, pendingPath string, invitation team.Invitation, address string, log *slog.Logger) (messages.ClusterMember, error) {
	var pending pendingJoin
	data, _ := os.ReadFile(pendingPath) // One that cannot be read is of no use.
	if hash := messages.HashSecret(invitation.Secret); json.Unmarshal(data, &pending) != nil || pending.Invitation != hash || len(pending.Key) != ed25519.PrivateKeySize {
		pending = pendingJoin{hash, newKey()}
		if err := private.Replace(pendingPath, messages.MustJSON(pending)); err != nil {
			return messages.ClusterMember{}, err
		}
	}
	raw, err := invitation.Redeem(ctx, joinPath, joinRequest{address, public(pending.Key)}, "crewlatch cluster join")
	if err != nil {
		return messages.ClusterMember{}, err
	}
	reply, err := messages.As[joinReply](raw)
	if err != nil {
		return messages.ClusterMember{}, err
	}
	// The key goes first. With it, a hub that later lost its store could come back under its old id, and vote twice.
	if err := os.Remove(pendingPath); err != nil {
		return messages.ClusterMember{}, err
	}
	reply.Credentials.Key = pending.Key
	err = hub.PrepareMember(dir, hub.Identity{ID: reply.ID, Address: address, Credentials: messages.MustJSON(reply.Credentials)}, log)
	return messages.ClusterMember{ID: reply.ID, Address: address, Role: messages.MemberLearner}, err
}
