package cluster

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors/hub"
	"github.com/crewlatch/crewlatch/internal/pause"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/link"
	"github.com/crewlatch/crewlatch/transport/team"
)

// errFounding answers the first invitation of a single hub, which then starts again as a member.
var errFounding = &messages.Error{Code: messages.HubUnreachable, Message: "the hub is becoming a cluster's first member", Retryable: true, Details: messages.RawJSON(`{"founding":true}`)}

// Single returns the operator's routes of a hub that is in no cluster, in front of others. info is nil unless it listens.
// found has it become a cluster's first member, and returns why the last attempt at that failed, if it did.
func Single(info *messages.TeamInfo, found func() error, others http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", others)
	mux.HandleFunc("POST "+adminPrefix, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case info == nil:
			link.WriteError(w, messages.Errorf(messages.Denied, "no team hub runs in this data directory; start one with `crewlatch hub --listen ADDR`"))
		case r.URL.Path == statusPath:
			link.WriteJSON(w, http.StatusOK, messages.ClusterStatus{
				Leader: info.Address, Members: []messages.ClusterMember{{ID: hub.FounderID, Address: info.Address, Role: messages.MemberLeader, Up: true}},
			})
		case r.URL.Path != invitePath:
			link.WriteError(w, messages.Errorf(messages.InvalidInput, "this hub is in no cluster; `crewlatch cluster invite` founds one"))
		default:
			if err := found(); err != nil {
				link.WriteError(w, messages.Errorf(messages.Internal, "no cluster was founded, and the hub goes on as it was: %s", messages.AsError(err).Message))
				return
			}
			link.WriteError(w, errFounding)
		}
	})
	return mux
}

// Operator puts the operator's requests to the hub of a data directory.
type Operator struct {
	Hub *link.Client
	// Running reports whether a hub's process holds the directory, also while it does not answer.
	Running func() bool
}

// patience outlasts a change of leader.
const patience = 2 * leaderWait

func request[R any](ctx context.Context, o Operator, path string, value any) (reply R, founded bool, err error) {
	for began := time.Now(); ; {
		raw, err := o.Hub.Post(ctx, path, value)
		if err == nil {
			reply, err = messages.As[R](raw)
			return reply, founded, err
		}
		failure := messages.AsError(err)
		founded = founded || bytes.Equal(failure.Details, errFounding.Details)
		if failure.Code != messages.HubUnreachable || !founded && time.Since(began) > patience || !o.Running() {
			return reply, founded, err
		}
		if err := pause.For(ctx, leaderRetry); err != nil {
			return reply, founded, messages.AsError(err)
		}
	}
}

// Status describes the cluster. A single team hub is shown as one of one member.
func (o Operator) Status(ctx context.Context) (messages.ClusterStatus, error) {
	status, _, err := request[messages.ClusterStatus](ctx, o, statusPath, struct{}{})
	return status, err
}

// Invite makes an invitation for a hub, and reports whether the cluster had to be founded for it.
func (o Operator) Invite(ctx context.Context, info messages.TeamInfo) (invitation messages.ClusterInvitation, founded bool, err error) {
	made := team.Invitation{Address: info.Address, Pin: info.Pin, Secret: team.NewSecret()}
	if invitation.ExpiresAt, founded, err = request[time.Time](ctx, o, invitePath, messages.HashSecret(made.Secret)); err == nil {
		invitation.Text = made.String()
	}
	return invitation, founded, err
}

// Remove takes a member out of the cluster, and returns what is left. It cannot be the one at own.
func (o Operator) Remove(ctx context.Context, own messages.TeamInfo, id uint64) (messages.ClusterStatus, error) {
	status, err := o.Status(ctx)
	if err != nil {
		return status, err
	}
	if len(status.Members) > 1 && slices.ContainsFunc(status.Members, func(m messages.ClusterMember) bool { return m.ID == id && m.Address == own.Address }) {
		return status, messages.Errorf(messages.InvalidInput, "member %d is this hub, which would stop before it could confirm its removal; run the command on another member", id)
	}
	status, _, err = request[messages.ClusterStatus](ctx, o, removePath, id)
	return status, err
}

// Adopt gives a tenant the records of the tenant local.
func (o Operator) Adopt(ctx context.Context, tenant string) (messages.Adopted, error) {
	adopted, _, err := request[messages.Adopted](ctx, o, adoptPath, tenant)
	return adopted, err
}
