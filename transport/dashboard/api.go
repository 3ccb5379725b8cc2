package dashboard

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// state is all that the page draws.
type state struct {
	messages.Overview
	Slots []messages.SlotUse `json:"slots"`
	// SlotProblem says why there are no Slots.
	SlotProblem string `json:"slot_problem,omitempty"`
	// Me is the name under which the page acts, and Project where it was started.
	Me          string `json:"me"`
	Project     string `json:"project"`
	ProjectPath string `json:"project_path"`
	MayApprove  bool   `json:"may_approve"`
}

// seenLock names a lock as the page showed it.
type seenLock struct {
	FilePath     string `json:"file_path"`
	FencingToken uint64 `json:"fencing_token"`
}

type verdict struct {
	RunID   string `json:"run_id"`
	Approve bool   `json:"approve"`
}

// caller is a request that bears a token.
type caller struct {
	*Server
	mayApprove bool
}

func (s *Server) routes(mux *http.ServeMux) {
	route(s, mux, "state", caller.state)
	route(s, mux, "laps", askHub[messages.LoopShow])
	route(s, mux, "recall", askHub[messages.RecallIn])
	route(s, mux, "send", callTool[messages.Send]("mesh_send"))
	route(s, mux, "cancel", callTool[messages.LoopCancel]("loop_cancel"))
	route(s, mux, "break", caller.breakLock)
	route(s, mux, "settle", caller.settle)
}

// route serves POST /api/name, which takes a Q and answers as a tool does.
func route[Q, R any](s *Server, mux *http.ServeMux, name string, do func(caller, context.Context, Q) (R, error)) {
	mux.HandleFunc("POST /api/"+name, func(w http.ResponseWriter, r *http.Request) {
		c := caller{s, bears(r, s.approvalToken)}
		if !c.mayApprove && !bears(r, s.token) {
			refuse(w, http.StatusUnauthorized, "the token is missing or out of date; open the URL that `crewlatch dashboard` printed")
			return
		}
		var req Q
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&req); err != nil {
			respond(w, http.StatusBadRequest, tools.Failure(messages.Errorf(messages.InvalidInput, "the request must be JSON of at most %d bytes: %v", maxBody, err)))
			return
		}
		reply, err := do(c, r.Context(), req)
		if err != nil {
			respond(w, http.StatusOK, tools.Failure(err))
			return
		}
		respond(w, http.StatusOK, tools.Result{Value: reply})
	})
}

func askHub[Q messages.Message](c caller, ctx context.Context, req Q) (any, error) { //nolint:revive // the shape of a method
	return c.registry.Session().Ask(ctx, req)
}

func callTool[Q any](name string) func(caller, context.Context, Q) (any, error) {
	return func(c caller, ctx context.Context, req Q) (any, error) {
		result := c.registry.Call(ctx, tools.Request{Tool: name, Args: req})
		if result.Err != nil {
			return nil, result.Err
		}
		return result.Value, nil
	}
}

func (c caller) state(ctx context.Context, req messages.GetOverview) (now state, err error) {
	s := c.registry.Session()
	if now.Overview, err = actors.AskHub(ctx, s, req); err != nil {
		return now, err
	}
	now.Me, now.Project, now.ProjectPath, now.MayApprove = s.Agent(), s.Project.ID, s.Project.Root, c.mayApprove
	maskGates(now.Runs, s.Project)
	if s.Home != "" {
		slots, err := shell.SlotsInUse(s.Home)
		if now.Slots = slots; err != nil {
			now.SlotProblem = messages.AsError(err).Message
		}
	}
	return now, nil
}

// breakLock spares a lock that has changed hands while the person was deciding.
func (c caller) breakLock(ctx context.Context, seen seenLock) (messages.LockRecord, error) {
	held, err := actors.AskHub(ctx, c.registry.Session(), messages.ListLocks{})
	if err != nil {
		return messages.LockRecord{}, err
	}
	if !slices.ContainsFunc(held.Locks, func(l messages.LockRecord) bool { return seen == seenLock{l.FilePath, l.FencingToken} }) {
		return messages.LockRecord{}, messages.Errorf(messages.NotFound, "that lock on %s has already ended; nothing was broken", messages.Clip(seen.FilePath, 200))
	}
	return actors.AskHub(ctx, c.registry.Session(), messages.BreakLock{LockPath: messages.LockPath{Path: seen.FilePath}})
}

func (c caller) settle(ctx context.Context, v verdict) (messages.Done, error) {
	if !c.mayApprove {
		return messages.Done{}, messages.Errorf(messages.Denied, "this URL cannot approve; run `crewlatch dashboard` in a terminal and open the URL that it shows there")
	}
	gates, err := tools.GatesOf(c.registry.Session())
	if err == nil {
		_, err = gates.Settle(ctx, v.RunID, v.Approve, "")
	}
	return messages.Done{}, err
}
