package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/person"
	"github.com/crewlatch/crewlatch/transport/session"
	"github.com/crewlatch/crewlatch/transport/tools"
)

// hubPatience is how long the page waits for the hub before it says that the hub does not answer.
const hubPatience = 3 * time.Second

// state is all that the page draws.
type state struct {
	messages.Overview
	Workers []messages.WorkerStatus `json:"workers"`
	Slots   []messages.SlotUse      `json:"slots"`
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
	Reason  string `json:"reason"`
}

// subject names an item, or a task or a landing of a project.
type subject struct {
	ID      string `json:"id"`
	Project string `json:"project"`
}

// caller is a request that bears a token.
type caller struct {
	*Server
	mayApprove bool
	// key is the same when the page sends a request again whose answer it has not had.
	key string
}

func (s *Server) routes(mux *http.ServeMux) {
	route(s, mux, "state", caller.state)
	route(s, mux, "review", caller.review)
	route(s, mux, "answer", caller.answer)
	route(s, mux, "runs", caller.runs)
	route(s, mux, "laps", caller.laps)
	route(s, mux, "mail", askHub[messages.ListMail])
	route(s, mux, "activity", askHub[messages.ListActivity])
	route(s, mux, "tail", askHub[messages.TailJob])
	route(s, mux, "cancel-job", askHub[messages.CancelJob])
	route(s, mux, "recall", caller.recall)
	route(s, mux, "memory", caller.memory)
	route(s, mux, "correct", repeatable(caller.correct))
	route(s, mux, "forget", caller.forget)
	route(s, mux, "tasks", askHub[messages.ListTasks])
	route(s, mux, "board", caller.board)
	route(s, mux, "layout", func(_ caller, _ context.Context, g graph) (layout, error) { return g.layOut() })
	route(s, mux, "effort", caller.effort)
	route(s, mux, "report", caller.report)
	route(s, mux, "task", caller.task)
	route(s, mux, "task-changes", caller.taskChanges)
	route(s, mux, "transcript", askHub[messages.ReadTranscript])
	route(s, mux, "revert", caller.revert)
	route(s, mux, "add-task", repeatable(caller.addTask))
	route(s, mux, "update-task", caller.updateTask)
	route(s, mux, "landings", askHub[messages.ListLandings])
	route(s, mux, "landing", caller.landing)
	route(s, mux, "cancel-landing", caller.cancelLanding)
	route(s, mux, "send", repeatable(callTool[messages.Send]("mesh_send")))
	route(s, mux, "cancel", callTool[messages.LoopCancel]("loop_cancel"))
	route(s, mux, "break", caller.breakLock)
	route(s, mux, "settle", caller.settle)
}

// route serves POST /api/name, which takes a Q and answers as a tool does.
func route[Q, R any](s *Server, mux *http.ServeMux, name string, do func(caller, context.Context, Q) (R, error)) {
	mux.HandleFunc("POST /api/"+name, func(w http.ResponseWriter, r *http.Request) {
		c := caller{s, bears(r, s.approvalToken), r.Header.Get("Idempotency-Key")}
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

// repeatable has an action take effect once, however often the page sends it under one key. It makes no two writes of one kind.
func repeatable[Q, R any](do func(caller, context.Context, Q) (R, error)) func(caller, context.Context, Q) (R, error) {
	return func(c caller, ctx context.Context, req Q) (R, error) {
		return do(c, session.Repeatable(ctx, c.key), req)
	}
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
	patient, cancel := context.WithTimeout(ctx, hubPatience)
	defer cancel()
	if now.Overview, err = actors.AskHub(patient, s, req); err == nil {
		now.Workers, err = actors.AskHub(patient, s, messages.ListWorkers{})
	}
	if err != nil {
		if patient.Err() != nil {
			err = messages.Errorf(messages.HubUnreachable, "the hub is not answering: its process may be stopped, hung or out of reach. `crewlatch doctor` says more")
		}
		return now, err
	}
	now.Me, now.Project, now.ProjectPath, now.MayApprove = s.Agent(), s.Project.ID, s.Project.Root, c.mayApprove
	person.MaskRuns(s, now.Runs)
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

var errCannotApprove = messages.Errorf(messages.Denied, "this URL cannot approve; run `crewlatch dashboard` in a terminal and open the URL that it shows there")

// settle answers a run by its id, whichever pause it is in. The page uses answer.
func (c caller) settle(ctx context.Context, v verdict) (messages.Done, error) {
	if !c.mayApprove {
		return messages.Done{}, errCannotApprove
	}
	return messages.Done{}, person.Settle(ctx, c.registry.Session(), v.RunID, v.Approve, v.Reason)
}

func (c caller) answer(ctx context.Context, answer messages.ItemAnswer) (messages.Done, error) {
	if !c.mayApprove && (answer.Action == messages.ItemApprove || answer.Action == messages.ItemReject) {
		return messages.Done{}, errCannotApprove
	}
	if answer.Action == messages.ItemReply {
		ctx = session.Repeatable(ctx, c.key)
	}
	return messages.Done{}, person.Answer(ctx, c.registry.Session(), answer)
}

// review keeps what held-out tests printed from a URL that an agent may have.
func (c caller) review(ctx context.Context, of subject) (messages.ItemReview, error) {
	review, err := person.Review(ctx, c.registry.Session(), of.ID)
	if review.Review != nil && !c.mayApprove {
		review.Review.HoldoutOutput = ""
	}
	return review, err
}

func (c caller) landing(ctx context.Context, of subject) (review messages.ItemReview, err error) {
	review.Landing, review.Review, err = person.ReviewLanding(ctx, c.registry.Session(), of.Project, of.ID)
	return review, err
}

func (c caller) runs(ctx context.Context, req messages.ListRuns) (messages.RunList, error) {
	list, err := actors.AskHub(ctx, c.registry.Session(), req)
	person.MaskRuns(c.registry.Session(), list.Runs)
	return list, err
}

// runLaps is a run with a page of its laps.
type runLaps struct {
	messages.Laps
	Run messages.RunRecord `json:"run"`
}

func (c caller) laps(ctx context.Context, req messages.LoopShow) (page runLaps, err error) {
	s := c.registry.Session()
	run, err := actors.AskHub(ctx, s, messages.GetRun{RunID: req.RunID})
	if err != nil {
		return page, err
	}
	page.Laps, err = actors.AskHub(ctx, s, req)
	gate := cmp.Or(run.Gate, &messages.GateRun{})
	mask := person.MaskAt(s, gate.Root)
	for i := range page.Laps.Laps {
		person.MaskLap(&page.Laps.Laps[i], mask)
	}
	person.MaskPass(page.Pass, mask)
	masked := []messages.RunOverview{{RunRecord: run}}
	person.MaskRuns(s, masked)
	page.Run, gate.Last.HoldoutOutput = masked[0].RunRecord, ""
	return page, err
}

func (c caller) cancelLanding(ctx context.Context, req messages.CancelLanding) (messages.Landing, error) {
	defer person.Sweep(ctx, c.registry.Session(), req.Project)
	return actors.AskHub(ctx, c.registry.Session(), req)
}
