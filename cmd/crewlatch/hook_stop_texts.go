package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/compress"
	"github.com/crewlatch/crewlatch/internal/terminal"
	"github.com/crewlatch/crewlatch/messages"
)

// What a stop says, in bytes. The agent pays for the text that sends it back on every later request, and Claude Code gives it twice.
const (
	maxSendBack     = 1500
	maxFailureName  = 120
	maxEndingDetail = 300
)

// describeEnding tells the person how a run stands that lets the turn end.
func describeEnding(run messages.RunRecord, r messages.LoopResult) string {
	var detail string
	if len(r.Ledger) > 0 {
		detail = messages.Clip(r.Ledger[len(r.Ledger)-1].Detail, maxEndingDetail)
	}
	ending := fmt.Sprintf("loop %s is %s (%s) at lap %d", quoted(run.Name), r.Status, r.Reason, r.Laps)
	switch {
	case r.Status == messages.StatusPause:
		return ending + ", and " + loop.Waits(run.ID)
	case r.Status == messages.StatusError:
		return "the work was NOT checked: " + detail
	case r.Status != messages.StatusDone && run.AtStop():
		return loop.NotDone(run.Gate.Name, detail)
	case r.Status != messages.StatusDone:
		return ending + ", and the work is NOT done: " + detail
	case r.Tests != nil && len(r.Tests.Known) > 0:
		ending += ", with known failures: " + messages.Clip(listed(r.Tests.Known), maxEndingDetail)
	}
	if r.Tests != nil && len(r.Tests.Skipped) > 0 {
		ending += ", with new tests that were skipped: " + messages.Clip(listed(r.Tests.Skipped), maxEndingDetail)
	}
	if r.Tests != nil && len(r.Tests.Flaky) > 0 {
		ending += ", with flaky tests: " + messages.Clip(listed(r.Tests.Flaky), maxEndingDetail)
	}
	if p := r.Pass; p != nil && p.Proof != nil && (p.Proof.Kind == messages.ProofTested || p.Proof.Kind == messages.ProofUntested) {
		ending += "; the change is " + messages.Clip(p.Proof.String(), maxEndingDetail)
	}
	for _, warning := range r.Warnings {
		if strings.HasPrefix(warning, loop.LostBaseline) {
			ending += ", but " + warning
		}
	}
	return ending
}

// backToWork gives the failures first. A stop's own run leaves the agent a way to stop, and a loop that it opened does not.
func backToWork(run messages.RunRecord, r messages.LoopResult) string {
	head := fmt.Sprintf("crewlatch: loop %s is not done: its gate failed on lap %d of %d.", quoted(messages.Clip(run.Name, maxFailureName)), r.Laps, run.Bounds.MaxIterations)
	advice := "Fix the cause, then end your turn again."
	if run.AtStop() {
		head = fmt.Sprintf("crewlatch: the work is not done: the gate %s fails.", quoted(run.Gate.Name))
		advice = "Fix it. If the user asked for this, or it cannot be fixed, tell them so and stop again without changing a file."
	}
	if r.Tests != nil && slices.ContainsFunc(r.Tests.Failed, func(f messages.TestFailure) bool { return f.Baseline }) {
		head += " What fails is an earlier version of the tests, from before your changes to " + messages.Clip(listed(r.Tests.Changed), maxEndingDetail) + "."
	}
	tail := fmt.Sprintf("%s\nDo not bend the code to a test. If one is wrong, correct it and call loop_lap(run_id=%q, dispute=\"why\"), and a person decides.\n"+
		"For all the output, call loop_run(name=%q, gate=%q, cwd=%q). That runs nothing.", advice, run.ID, run.Name, run.Gate.Name, run.Gate.Root)
	return head + "\n" + failuresWithin(r, max(maxSendBack-len(head)-len(tail), maxEndingDetail)) + "\n" + tail
}

// alsoFails adds a further gate to a text of so many bytes. Past the limit of such a text it only names the gate.
func alsoFails(run messages.RunRecord, r messages.LoopResult, used int) string {
	text := fmt.Sprintf("\nThe gate %s fails too.", quoted(run.Gate.Name))
	if used <= maxSendBack {
		text += "\n" + failuresWithin(r, maxEndingDetail)
	}
	return text
}

// failuresWithin names the tests that failed or did not run, with as much of their assertions as fits. Without any, it has the output.
func failuresWithin(r messages.LoopResult, room int) string {
	var names, assertions []string
	if r.Tests != nil {
		for _, f := range r.Tests.Failed {
			names, assertions = append(names, "FAILED "+messages.Clip(f.Name, maxFailureName)), append(assertions, f.Message)
		}
		for _, name := range r.Tests.Missing {
			names, assertions = append(names, "DID NOT RUN "+messages.Clip(name, maxFailureName)), append(assertions, "")
		}
	}
	excerpt := func(text string, room int) string {
		var log compress.Stream
		_, _ = log.Write([]byte(terminal.Shown(text)))
		return messages.Clip(strings.TrimSpace(log.Excerpt(room)), room)
	}
	if len(names) == 0 {
		return excerpt(r.GateOutput, room)
	}
	const fewest = 3
	shown := len(names)
	for shown > fewest && len(strings.Join(names[:shown], "\n")) > room/2 {
		shown--
	}
	lines := slices.Clone(names[:shown])
	if shown < len(names) {
		lines = append(lines, "… and more")
	}
	left := room - len(strings.Join(lines, "\n"))
	for i, assertion := range assertions[:shown] {
		if share := left / min(shown-i, fewest); assertion != "" && share > maxFailureName/2 {
			text := messages.Clip("\n  "+strings.ReplaceAll(excerpt(assertion, share), "\n", "\n  "), share)
			lines[i], left = lines[i]+text, left-len(text)
		}
	}
	return terminal.Shown(strings.Join(lines, "\n"))
}
