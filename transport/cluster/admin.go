package cluster

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/team"
)

// The operator's routes, which a member's socket serves. Each takes one JSON value, and can be repeated.
const (
	adminPrefix = "/cluster/v1/"
	statusPath  = adminPrefix + "status"
	invitePath  = adminPrefix + "invite"
	removePath  = adminPrefix + "remove"
	adoptPath   = adminPrefix + "adopt"
	keyPath     = adminPrefix + "key"

	// joinPath is on the port. It takes a joinRequest, with the invitation's secret as the bearer.
	joinPath = "/team/v1/hubs/join"

	maxAdminBytes = 4 << 10
	// maxInvitations bounds those that are open.
	maxInvitations = 100
)

// answer serves a function as a route that answers as the link does.
func answer[Q, R any](fn func(*http.Request, Q) (R, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request Q
		if err := json.NewDecoder(io.LimitReader(r.Body, maxAdminBytes)).Decode(&request); err != nil {
			link.WriteError(w, messages.Errorf(messages.InvalidInput, "the request is malformed: %v", err))
			return
		}
		reply, err := fn(r, request)
		if err != nil {
			link.WriteError(w, err)
			return
		}
		link.WriteJSON(w, http.StatusOK, reply)
	})
}

func (m *Member) withAdmin(l *leadership, others http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", others)
	status := func(ctx context.Context) (messages.ClusterStatus, error) {
		if err := l.term.Confirm(ctx); err != nil {
			return messages.ClusterStatus{}, err
		}
		return m.node.Status()
	}
	mux.Handle("POST "+statusPath, answer(func(r *http.Request, _ struct{}) (messages.ClusterStatus, error) { return status(r.Context()) }))
	mux.Handle("POST "+invitePath, answer(l.invite))
	mux.Handle("POST "+removePath, answer(func(r *http.Request, id uint64) (messages.ClusterStatus, error) {
		if err := l.remove(r.Context(), id); err != nil {
			return messages.ClusterStatus{}, err
		}
		return status(r.Context())
	}))
	mux.Handle("POST "+adoptPath, answer(func(r *http.Request, tenant string) (messages.Adopted, error) {
		return l.hub.AdoptLocal(r.Context(), tenant)
	}))
	mux.Handle("POST "+keyPath, answer(func(r *http.Request, hash messages.SecretHash) (messages.KeyInfo, error) {
		return hub.AskOwn(r.Context(), l.hub, messages.Caller{}, messages.Authenticate{Hash: hash})
	}))
	return mux
}

// errUnchanged ends an edit that finds its work done.
var errUnchanged = errors.New("nothing is to change")

// change is Term.Change, with the confirmation that an answer needs if it has committed nothing.
func (l *leadership) change(ctx context.Context, edit func(m *hub.Membership, isUp func(uint64) bool) error) error {
	err := l.term.Change(ctx, edit)
	if err == nil {
		return nil
	}
	if stale := l.term.Confirm(ctx); stale != nil || errors.Is(err, errUnchanged) {
		return stale
	}
	return err
}

func (l *leadership) invite(r *http.Request, hash messages.SecretHash) (expires time.Time, err error) {
	expires = messages.Stamp(time.Now().Add(messages.InvitationLife))
	return expires, l.change(r.Context(), func(m *hub.Membership, _ func(uint64) bool) error {
		m.Invitations = slices.DeleteFunc(m.Invitations, func(i hub.MemberInvitation) bool { return i.Hash == hash || time.Now().After(i.ExpiresAt) })
		if len(m.Invitations) >= maxInvitations {
			return messages.Errorf(messages.Overloaded, "%d invitations for hubs are open; each lasts %s", maxInvitations, messages.InvitationLife)
		}
		m.Invitations = append(m.Invitations, hub.MemberInvitation{Hash: hash, ExpiresAt: expires})
		return nil
	})
}

func (l *leadership) remove(ctx context.Context, id uint64) error {
	return l.change(ctx, func(m *hub.Membership, _ func(uint64) bool) error {
		switch {
		case id == 0 || id > m.LastID:
			return messages.Errorf(messages.NotFound, "the cluster has no member %d; `crewlatch cluster status` shows the ids", id)
		case m.Removed(id):
			return errUnchanged
		}
		m.Members = slices.DeleteFunc(m.Members, func(member hub.Member) bool { return member.ID == id })
		return nil
	})
}

type joinRequest struct {
	Address string            `json:"address"`
	Key     ed25519.PublicKey `json:"key"`
}

type joinReply struct {
	ID          uint64      `json:"id"`
	Credentials credentials `json:"credentials"`
}

func (m *Member) withHubJoin(l *leadership, others http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", others)
	mux.Handle("POST "+joinPath, answer(func(r *http.Request, request joinRequest) (reply joinReply, err error) {
		invitation, err := team.Bearer(r)
		if err != nil {
			return reply, err
		}
		if err := team.CheckAddress(request.Address); err != nil || len(request.Key) != ed25519.PublicKeySize {
			return reply, messages.Errorf(messages.InvalidInput, "a hub joins with its HOST:PORT and its public key")
		}
		if reply.ID, err = l.admit(r.Context(), invitation, request); err == nil {
			reply.Credentials, err = m.credentials.issue(m.node.View().Membership.Authority, reply.ID, request.Key)
		}
		return reply, err
	}))
	return mux
}

// admit spends an invitation on a new learner. A member that has the same address and is down has lost its data, and is removed first.
func (l *leadership) admit(ctx context.Context, invitation messages.SecretHash, request joinRequest) (id uint64, err error) {
	joinedWith := messages.HashSecret(string(invitation) + string(request.Key) + request.Address)
	errTaken := messages.Errorf(messages.InvalidInput, "a member is running at %s; give this hub its own address", request.Address)
	for began := time.Now(); id == 0 && err == nil; {
		err = l.change(ctx, func(m *hub.Membership, isUp func(uint64) bool) error {
			same := slices.IndexFunc(m.Members, func(member hub.Member) bool { return member.Address == request.Address })
			open := slices.IndexFunc(m.Invitations, func(i hub.MemberInvitation) bool { return i.Hash == invitation && time.Now().Before(i.ExpiresAt) })
			switch {
			case same >= 0 && m.Members[same].JoinedWith == joinedWith:
				id = m.Members[same].ID
				return errUnchanged
			case open < 0:
				return messages.Errorf(messages.Denied, "the invitation has been used, has expired, or is not one for a hub; `crewlatch cluster invite` makes another")
			case same >= 0 && isUp(m.Members[same].ID):
				return errTaken
			case same >= 0:
				m.Members = slices.Delete(m.Members, same, same+1)
			case len(m.Members) >= messages.MaxMembers:
				return messages.Errorf(messages.TooLarge, "the cluster has %d members, which is the limit; remove one first", messages.MaxMembers)
			default:
				m.LastID++
				id, m.Invitations = m.LastID, slices.Delete(m.Invitations, open, open+1)
				m.Members = append(m.Members, hub.Member{ID: id, Address: request.Address, Learner: true, JoinedWith: joinedWith})
			}
			return nil
		})
		if errors.Is(err, errTaken) && time.Since(began) < 2*hub.Silence { // It may have stopped only just now.
			err = pause.For(ctx, redial)
		}
	}
	return id, err
}
