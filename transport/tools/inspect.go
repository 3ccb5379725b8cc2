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

// AnswerInspections has the session describe itself whenever the hub asks, until cancel is called.
func (r *Registry) AnswerInspections() (cancel func()) {
	s, asked := r.session, make(chan struct{}, 1)
	ctx, stop := context.WithCancel(context.Background())
	unsubscribe := session.On(s, func(messages.InspectSession) {
		select {
		case asked <- struct{}{}:
		default:
		}
	})
	var answering sync.WaitGroup
	answering.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-asked:
			}
			// Once, and past Ask's retries: a report is no reason to start a hub.
			from := messages.Envelope{Caller: messages.Caller{Agent: s.Agent(), Session: s.ID(), Project: s.Project.ID}}
			if _, err := s.Link.Ask(ctx, from, messages.ReportSession{SessionReport: describeSession(ctx, s)}); err != nil {
				s.Log.Debug("the dashboard lacks this session's report", "error", err)
			}
		}
	})
	return func() {
		unsubscribe()
		stop()
		answering.Wait()
	}
}

// describeSession starts no actor that the session has not used.
func describeSession(ctx context.Context, s *session.Session) messages.SessionReport {
	report := messages.SessionReport{Jobs: []messages.ShellJobSummary{}, Breaker: messages.BreakerClosed}
	if guard, used := session.UsedPart[breaker.Breaker](s); used {
		report.Breaker, _ = guard.State(ctx) // It fails only as the session ends.
	}
	if sh, used := session.UsedPart[*shell.Shell](s); used {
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
	rules, err := PolicyOf(s)
	if err != nil {
		return "(hidden while the project's settings do not parse)"
	}
	// A long command was cut, perhaps through a secret that no pattern would now match.
	if strings.HasSuffix(command, "…") {
		command = command[:strings.LastIndexAny(command, " \t\n")+1] + "…"
	}
	return rules.Mask(command)
}
