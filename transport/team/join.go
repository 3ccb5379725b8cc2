package team

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
)

const (
	// JoinPath takes a messages.Redeem, with the invitation's secret as the bearer, and answers with joined.
	JoinPath     = "/team/v1/join"
	maxJoinBytes = 4 << 10
)

type joined struct {
	Key       messages.KeyInfo  `json:"key"`
	Team      messages.TeamInfo `json:"team"`
	Clustered bool              `json:"clustered,omitempty"`
}

func serveJoin(h *hub.Hub, info messages.TeamInfo) http.Handler {
	redeem := func(r *http.Request) (key messages.KeyInfo, err error) {
		var request messages.Redeem
		if request.Invitation, err = Bearer(r); err != nil {
			return key, err
		}
		if err := json.NewDecoder(io.LimitReader(r.Body, maxJoinBytes)).Decode(&request); err != nil {
			return key, messages.Errorf(messages.InvalidInput, "the request is malformed: %v", err)
		}
		reply, err := h.Redeem(r.Context(), request)
		if err != nil {
			return key, err
		}
		return messages.As[messages.KeyInfo](reply)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key, err := redeem(r)
		if err != nil {
			turnAway(w, r, err)
			return
		}
		link.WriteJSON(w, http.StatusOK, joined{key, info, h.Clustered()})
	})
}

// Join makes a data directory, which must exist, a member. Its key is on disk
// before the hub hears of it, so the same invitation works again after a lost answer.
func Join(ctx context.Context, home string, invitation Invitation, label string) (messages.Member, error) {
	hash := messages.HashSecret(invitation.Secret)
	switch member, err := Load(home); {
	case err != nil:
		return messages.Member{}, err
	case member != nil && member.Invitation == hash:
		return member.Member, nil
	case member != nil:
		return messages.Member{}, messages.Errorf(messages.Denied, "%s has joined %s at %s; run `crewlatch leave` first", home, member.Tenant, member.Address)
	}
	pending := filepath.Join(home, pendingFile)
	m, _ := load(pending) // One that cannot be read is of no use.
	if m == nil || m.Invitation != hash {
		m = &Membership{Key: NewKey(), Invitation: hash}
	}
	m.Address, m.Pin = invitation.Address, invitation.Pin
	if err := m.save(pending); err != nil {
		return messages.Member{}, err
	}

	reply, err := invitation.Redeem(ctx, JoinPath, messages.Redeem{Key: messages.HashSecret(m.Key), Label: label}, "crewlatch join")
	if err != nil {
		return messages.Member{}, err
	}
	answer, err := messages.As[joined](reply)
	if err != nil {
		return messages.Member{}, err
	}
	m.KeyID, m.Tenant, m.Role = answer.Key.ID, answer.Key.Tenant, answer.Key.Role
	m.Heartbeat, m.Grace = answer.Team.Heartbeat, answer.Team.Grace
	if err := m.save(filepath.Join(home, memberFile)); err != nil {
		return messages.Member{}, err
	}
	_ = os.Remove(hubsPath(home)) // Most homes have none.
	if answer.Clustered {
		client := NewClient(*m, home, nil)
		defer client.Close()
		bounded, cancel := context.WithTimeout(ctx, messages.ReachTimeout)
		defer cancel()
		_, _ = client.Ask(bounded, messages.Envelope{}, messages.DescribeHub{}) // The answer brings every hub's address, as will the next.
	}
	return m.Member, os.Remove(pending)
}

// Redeem posts a request, with the invitation as its bearer, to the hub that it names. command is what a person repeats after a lost answer.
func (i Invitation) Redeem(ctx context.Context, path string, request any, command string) (any, error) {
	guest := NewClient(Membership{Member: messages.Member{Address: i.Address, Pin: i.Pin}, Key: i.Secret}, "", nil)
	defer guest.Close()
	bounded, cancel := context.WithTimeout(ctx, messages.AskTimeout)
	defer cancel()
	reply, err := guest.Post(bounded, path, request)
	if code := messages.CodeOf(err); code == messages.HubUnreachable || code == messages.Cancelled {
		return nil, messages.Errorf(messages.HubUnreachable, "%s. Run `%s` again with the same invitation", messages.AsError(err).Message, command)
	}
	return reply, err
}

// Leave ends a data directory's membership, also one that cannot be read, and revokes its key if the hub can be reached.
func Leave(ctx context.Context, home string, log *slog.Logger) (left messages.Left, err error) {
	m, unreadable := Load(home)
	if m == nil && unreadable == nil {
		return left, messages.Errorf(messages.NotFound, "%s has joined no hub", home)
	}
	if m != nil {
		client := NewClient(*m, home, log)
		defer client.Close()
		bounded, cancel := context.WithTimeout(ctx, messages.ReachTimeout)
		defer cancel()
		_, err := client.Ask(bounded, messages.Envelope{RequestID: rand.Text()}, messages.RevokeOwnKey{})
		left = messages.Left{Member: m.Member, Revoked: err == nil || messages.CodeOf(err) == messages.Denied}
		client.witness.Forget()
	}
	for _, name := range []string{memberFile, pendingFile, hubsFile} {
		if err := os.Remove(filepath.Join(home, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return left, err
		}
	}
	return left, nil
}
