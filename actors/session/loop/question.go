package loop

import (
	"context"
	"fmt"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/terminal"
	"github.com/crewlatch/crewlatch/messages"
)

// A host shows a question in a small dialog. A dispute that takes more is for a terminal.
const (
	maxQuestionLines = 40
	maxQuestionBytes = 4000
)

// Question is a dispute as a host puts it to its user.
type Question struct {
	Reason string
	// Files are all that an approval would accept, and Changes is their diff.
	Files   []string
	Changes string
}

// Question returns the dispute that a lap has filed. It reports false if the run no longer waits for that answer,
// or the question does not fit a dialog.
func (g *Gates) Question(ctx context.Context, runID string, lap int) (q Question, fits bool) {
	run, err := actors.AskHub(ctx, g.session, messages.GetRun{RunID: runID})
	if err != nil || !awaitsAnswer(run, lap) {
		return q, false
	}
	found := run.Gate.Last
	v, err := g.viewOf(ctx, run)
	if err != nil {
		return q, false
	}
	files, err := disputedFiles(ctx, v, found)
	from, to, givenUp, unread := v.work.GivenUp(ctx, found.Base, v.pin.Baseline.Earlier, found.Snapshot)
	if all := len(files) + len(givenUp); err != nil || unread != nil || all == 0 || all > maxQuestionLines {
		return q, false
	}
	var names []string
	for _, f := range files {
		names, q.Files = append(names, string(f.Path)), append(q.Files, v.work.Shown(string(f.Path)))
	}
	q.Files = append(q.Files, givenUp...)
	var patch, text strings.Builder
	if v.work.Store.Patch(ctx, &patch, found.Base, found.Snapshot, 1, names) != nil || v.work.Store.Patch(ctx, &patch, from, to, 1, givenUp) != nil {
		return q, false
	}
	if found.Tests != nil && len(found.Tests.Missing) > 0 {
		fmt.Fprintf(&text, "These no longer run: %s\n", strings.Join(found.Tests.Missing, ", "))
	}
	for line := range strings.Lines(patch.String()) {
		if !strings.HasPrefix(line, "index ") && !strings.HasPrefix(line, "diff --git ") {
			text.WriteString(line)
		}
	}
	q.Reason, q.Changes = found.Dispute, g.mask(strings.ToValidUTF8(strings.ReplaceAll(text.String(), "\r\n", "\n"), "\uFFFD"))
	return q, terminal.Plain(q.Changes) && len(q.Changes) <= maxQuestionBytes && strings.Count(q.Changes, "\n") <= maxQuestionLines
}

func awaitsAnswer(run messages.RunRecord, lap int) bool {
	return run.Status == messages.StatusPause && run.Last.Lap == lap && run.Gate.Last.Dispute != ""
}

// Answer takes the person's answer to Question, which is nil if they gave none, and returns the run as it then stands.
func (g *Gates) Answer(ctx context.Context, runID string, lap int, approve *bool) (messages.LoopResult, error) {
	run, err := actors.AskHub(ctx, g.session, messages.GetRun{RunID: runID})
	if err == nil && approve != nil && awaitsAnswer(run, lap) {
		run, err = g.settle(ctx, run, messages.SettleRun{RunID: runID, Approve: *approve, InConversation: true})
	}
	return resultOf(run, g.session.HubNow(ctx)), err
}
