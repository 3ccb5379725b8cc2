package tools

import (
	"context"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/actors/session/claims"
	"github.com/crewlatch/crewlatch/actors/session/crew"
	"github.com/crewlatch/crewlatch/actors/session/lander"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

var taskTools = []*Tool{
	New(Info{
		Name: "land", OpenWorld: true,
		Description: "Queue a branch's commit (default: cwd's). The target branch moves only if the gate passes on the merge. Call again to wait.",
	}, land).with(traits{resume: resumeLanding, cwd: func(args any) string { return args.(messages.Land).Cwd }}),
	forward[messages.TaskAdd](Info{Name: "task_add", Description: "Add a task to the project's backlog."}).with(writesHubAtOnce),
	forward[messages.TaskList](Info{Name: "task_list", ReadOnly: true, Description: "List tasks. With id: the whole task; wait_s waits for its end."}).with(traits{
		effect: noEffect, sourceFree: always, maskOnly: gateOutput, overHTTP: toAgentsAndReaders,
	}),
	New(Info{
		Name: "task_claim", OpenWorld: true,
		Description: "Take the best ready task, or the one named. Work in the returned dir. The claim ends with your session.",
	}, taskClaim),
	New(Info{Name: "task_update", Destructive: true, Description: "Change a task. block needs a note, for the user."}, taskUpdate).with(traits{unmasked: true, overHTTP: toAgents}),
	New(Info{
		Name: "task_finish", OpenWorld: true,
		Description: "Test, commit and land your task's work. Only state done means finished.",
	}, taskFinish).with(traits{resume: resumeFinish}),
}

// LanderOf returns a session's way to its project's merge queue.
func LanderOf(s *session.Session) (*lander.Lander, error) {
	return session.Part(s, func(s *session.Session) (*lander.Lander, error) {
		gates, err := GatesOf(s)
		if err != nil {
			return nil, err
		}
		sh, err := ShellOf(s)
		if err != nil {
			return nil, err
		}
		l, err := lander.New(lander.Options{
			Hub: s, Supervisor: s.Supervisor(), Shell: sh, Gates: gates, Root: s.Project.Root, Dir: s.Dir, Home: homeOf(s), Mask: maskOf(s),
			Reporter: crew.Reporter{Hub: s, Project: s.Project.ID, Root: s.Project.Root},
		})
		if err == nil {
			s.OnClose(l.Close)
		}
		return l, err
	})
}

// ClaimsOf returns a session's way to work on its project's tasks.
func ClaimsOf(s *session.Session) (*claims.Claims, error) {
	return session.Part(s, func(s *session.Session) (*claims.Claims, error) {
		l, err := LanderOf(s)
		if err != nil {
			return nil, err
		}
		c, err := claims.New(claims.Options{Lander: l, Beside: s.Beside, TakeBaseline: func(ctx context.Context, root string) error {
			there, err := s.In(root)
			if err != nil {
				return err
			}
			gates, err := GatesOf(there)
			if err != nil {
				return err
			}
			return gates.TakeBaseline(ctx)
		}})
		if err == nil {
			s.OnClose(c.Close)
		}
		return c, err
	})
}

// serveIdleQueues has an agent's session take over its project's queue when no other is working on it.
// A command does so only if it is landing something itself, since it would soon be gone.
func (r *Registry) serveIdleQueues() {
	s := r.session
	if !r.Has("land") || s.Hosted() {
		return
	}
	session.On(s, func(idle messages.QueueIdle) {
		if _, used := session.UsedPart[*lander.Lander](s); idle.Project == s.Project.ID && (used || !s.Beside) {
			if l, err := LanderOf(s); err == nil {
				l.Serve(idle.Queue)
			}
		}
	})
}

func land(ctx context.Context, call *Call, req messages.Land) (messages.Landing, error) {
	l, err := LanderOf(call.Session)
	if err != nil {
		return messages.Landing{}, err
	}
	return l.Land(ctx, call.Session.Dir, req, call.Progress)
}

// resumeLanding gives a repeated call the outcome of the landing that the first call left open.
func resumeLanding(ctx context.Context, call *Call, stored messages.RawJSON) (any, error) {
	first, err := messages.As[messages.Landing](stored)
	if err != nil || first.Status.Ended() {
		return nil, err
	}
	l, err := LanderOf(call.Session)
	if err != nil {
		return nil, err
	}
	return l.Follow(ctx, first.ID, messages.WaitFor(call.Args.(messages.Land).WaitS), call.Progress)
}

func taskClaim(ctx context.Context, call *Call, req messages.TaskClaim) (messages.Claim, error) {
	c, err := ClaimsOf(call.Session)
	if err != nil {
		return messages.Claim{}, err
	}
	patience := messages.ShellPatience
	if call.Session.Beside { // Its steps would end with it.
		patience = messages.MaxGateWallclock
	}
	return c.Claim(ctx, messages.ClaimTask{TaskClaim: req}, patience, call.Progress)
}

func taskUpdate(ctx context.Context, call *Call, req messages.TaskUpdate) (messages.Task, error) {
	if call.Session.Hosted() {
		return actors.AskHub(ctx, call.Session, messages.UpdateTask{TaskUpdate: req})
	}
	c, err := ClaimsOf(call.Session)
	if err != nil {
		return messages.Task{}, err
	}
	return c.Update(ctx, messages.UpdateTask{TaskUpdate: req})
}

func taskFinish(ctx context.Context, call *Call, req messages.TaskFinish) (messages.Finish, error) {
	c, err := ClaimsOf(call.Session)
	if err != nil {
		return messages.Finish{}, err
	}
	if call.Session.Beside && req.WaitS == nil {
		req.WaitS = new(messages.MaxGateWallclock.Seconds())
	}
	return c.HearOrFinish(ctx, req, call.Progress)
}

// resumeFinish has a repeated call join the gate or the landing that the first call left under way.
func resumeFinish(ctx context.Context, call *Call, stored messages.RawJSON) (any, error) {
	first, err := messages.As[messages.Finish](stored)
	if err != nil || !first.Pending && first.State != messages.TaskLanding {
		return nil, err
	}
	return taskFinish(ctx, call, call.Args.(messages.TaskFinish))
}
