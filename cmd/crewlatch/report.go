package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/internal/reporting"
	"github.com/crewlatch/crewlatch/messages"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "report", Short: "Print, as Markdown, what needs you, what deserves a look, and what each task took",
		Example: "  crewlatch report --since 12h", Args: cobra.NoArgs,
	}
	since := cmd.Flags().String("since", "", "only the work since an ISO time, or an age like 12h")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.Report, error) {
		return s.Report(ctx, messages.Since(*since))
	}, func(r messages.Report) error {
		_, err := fmt.Print(reporting.Markdown(r))
		return err
	})
}

// shownTask is a whole task with its row of the report.
type shownTask struct {
	messages.Task
	Report messages.TaskReport `json:"report"`
	Spans  []messages.Span     `json:"spans,omitempty"`
}

func withWork(ctx context.Context, s *crewlatch.Session, task messages.Task) (shownTask, error) {
	row, spans, err := s.ReportTask(ctx, task)
	return shownTask{task, row, spans}, err
}

// showWork prints that row, the task's laps, and how to go on with its conversations.
func (w shownTask) showWork() {
	for i, cell := range reporting.Cells("", "", w.Report)[reporting.FirstNumber:] {
		if name := reporting.Header[reporting.FirstNumber+i]; name == "Time" && cell != "" {
			field(name, cell+" ("+reporting.Phases(w.Report.Effort)+")")
		} else {
			field(name, cell)
		}
	}
	for _, c := range w.Report.Concerns {
		field("Look", string(c.Kind)+": "+c.Detail)
	}
	for _, span := range w.Spans {
		if span.Outcome != "" && !span.Void {
			field("Lap "+strconv.Itoa(span.Lap), fmt.Sprintf("%s, %s: %s", localTime(span.Ended), span.Worker, messages.Clip(span.Outcome, reporting.MaxDetail)))
		}
	}
	for _, c := range w.Report.Conversations {
		if w.Commit == "" { // Otherwise the work tree is gone.
			c.Resume += " (in " + c.Dir + ")"
		}
		field("Resume", c.Resume)
	}
}
