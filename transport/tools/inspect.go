package tools

import (
	"context"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/actors/session/breaker"
	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// maxJobQuestions bounds the questions about jobs that wait in a session. Any more go unanswered.
const maxJobQuestions = 64

// AnswerInspections has the session describe itself and its jobs whenever the hub asks, until cancel is called.
func (r *Registry) AnswerInspections() (cancel func()) {
	s := r.session
	ctx, stop := context.WithCancel(context.Background())
	var answering sync.WaitGroup
	answering.Go(answerer(ctx, s, 1, func(messages.InspectSession) messages.Message {
		return messages.ReportSession{SessionReport: describeSession(ctx, s)}
	}))
	answering.Go(answerer(ctx, s, maxJobQuestions, func(q messages.InspectJob) messages.Message {
		return messages.ReportJob{Question: q.Question, Job: inspectJob(s, q)}
	}))
	return func() {
		stop()
		answering.Wait()
	}
}

// answerer subscribes to questions of type Q, and returns the function that answers them until ctx ends.
func answerer[Q any](ctx context.Context, s *session.Session, room int, answer func(Q) messages.Message) func() {
	asked := make(chan Q, room)
	unsubscribe := session.On(s, func(q Q) {
		select {
		case asked <- q:
		default:
		}
	})
	return func() {
		defer unsubscribe()
		for {
			select {
			case <-ctx.Done():
				return
			case q := <-asked:
				if _, err := s.AskOnce(ctx, answer(q)); err != nil {
					s.Log.Debug("the dashboard lacks this session's report", "error", err)
				}
			}
		}
	}
}

func inspectJob(s *session.Session, q messages.InspectJob) *messages.JobTail {
	sh, used := session.UsedPart[*shell.Shell](s)
	if !used {
		return nil
	}
	job, err := sh.Find(q.JobID)
	if err != nil {
		return nil
	}
	if q.Cancel {
		job.Cancel()
	}
	tail := job.Tail(q.Offset)
	tail.Command, tail.Output, tail.Unfinished = maskedCommand(s, tail.Command), maskedText(s, tail.Output), maskedText(s, tail.Unfinished)
	return &tail
}

// describeSession starts no actor that the session has not used.
func describeSession(ctx context.Context, s *session.Session) messages.SessionReport {
	report := messages.SessionReport{Jobs: []messages.ShellJobSummary{}, Breaker: messages.BreakerClosed}
	if guard, used := session.UsedPart[breaker.Breaker](s); used {
		report.Breaker, _ = guard.State(ctx) // It fails only as the session ends.
	}
	if sh, used := session.UsedPart[*shell.Shell](s); used {
		report.Checks = sh.CountPrivate()
		list, _ := sh.List(0)
		for _, job := range list.Jobs {
			if !job.State.Final() {
				job.Command = maskedCommand(s, job.Command)
				report.Jobs = append(report.Jobs, job)
			}
		}
	}
	return report
}

// maskedCommand is a job's command as it may leave the session.
func maskedCommand(s *session.Session, command string) string {
	// A long command was cut, perhaps through a secret that no pattern would now match.
	if strings.HasSuffix(command, "…") {
		command = command[:strings.LastIndexAny(command, " \t\n")+1] + "…"
	}
	return maskedText(s, command)
}

func maskedText(s *session.Session, text string) string {
	rules, err := PolicyOf(s)
	if text == "" {
		return ""
	} else if err != nil {
		return "(hidden while the project's settings do not parse)"
	}
	return rules.Mask(text)
}
