package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/internal/reporting"
	"github.com/crewlatch/crewlatch/messages"
)

// landed is a landing that sets the exit code.
type landed struct {
	messages.Landing
	// Others were worked off before it, by a command that had nothing of its own to land.
	Others []messages.Landing `json:"others,omitempty"`
}

func (l landed) Succeeded() bool {
	return !slices.ContainsFunc(append(l.Others, l.Landing), func(l messages.Landing) bool {
		return l.Status != messages.LandingLanded && l.Status != messages.LandingInReview
	})
}

func landCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "land [BRANCH]",
		Short: "Merge a branch once the gate passes on the merged commit; exits 0 only if it landed or is in review",
		Example: `  crewlatch land
  crewlatch land fix-parser --keep-waiting
  crewlatch land fix-parser --target night`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.AddCommand(landListCommand(), landShowCommand(), landCancelCommand(), landApproveCommand(), landRejectCommand())
	keepWaiting := cmd.Flags().Bool("keep-waiting", false, "also wait while the landing is blocked, awaits approval or is in review")
	target := cmd.Flags().String("target", "", "the branch to land on (default the one that the settings name)")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (landed, error) {
		ctx = crewlatch.WithProgress(ctx, showChanges())
		landing, err := s.Land(ctx, messages.Land{Branch: strings.Join(args, ""), Target: *target, WaitS: new(messages.MaxGateWallclock.Seconds())})
		var others []messages.Landing
		if err != nil && strings.HasPrefix(messages.AsError(err).Message, messages.NothingToLand) {
			if waiting, failure := s.WorkOffLandings(ctx, ""); len(waiting) > 0 || failure != nil {
				fmt.Fprintln(os.Stderr, oneLine(messages.AsError(err).Message))
				if err = failure; err == nil {
					others, landing = waiting[:len(waiting)-1], waiting[len(waiting)-1]
				}
			}
		}
		if err == nil && *keepWaiting && !landing.Status.Ended() {
			uncommitted := landing.Uncommitted
			landing, err = s.FollowLanding(ctx, landing.ID, messages.MaxGateWallclock)
			landing.Uncommitted = uncommitted
		}
		if ctx.Err() != nil {
			err = messages.Errorf(messages.Cancelled, "interrupted. What was queued stays so: `crewlatch land` carries on, and `crewlatch land list` shows it")
		}
		return landed{landing, others}, err
	}, func(l landed) error {
		for _, other := range l.Others {
			_ = showOutcome(other)
		}
		return showOutcome(l.Landing)
	})
}

// showChanges returns a function that prints progress, and leaves out what it has just said.
func showChanges() func(string) {
	var last string
	return func(text string) {
		if text != last {
			last = text
			fmt.Fprintln(os.Stderr, oneLine(text))
		}
	}
}

// field prints a labelled line, unless the value is empty.
func field(label, value string) {
	if value != "" {
		fmt.Printf("%-13s%s\n", label, oneLine(value))
	}
}

func showFailedTests(tests *messages.TestSummary, output string) {
	if text := strings.TrimSpace(loop.Explain(output, tests)); text != "" {
		fmt.Println(printable(text))
	}
}

func showOutcome(l messages.Landing) error {
	switch l.Status {
	case messages.LandingLanded:
		_ = say("%s landed on %s as %.12s (%s).", l.Branch, l.Target, l.Commit, l.ID)
	case messages.LandingInReview:
		_ = say("%s has passed, and is in review (%s).", l.Branch, l.ID)
	default:
		showFailedTests(l.Tests, l.GateOutput)
		_ = say("%s has not landed: %s is %s.", l.Branch, l.ID, l.Status)
	}
	field("URL", l.URL)
	field("Detail", l.Detail)
	field("Files", strings.Join(l.Files, ", "))
	field("Flake", l.Flake)
	field("Uncommitted", strings.Join(l.Uncommitted, ", "))
	switch l.Status {
	case messages.LandingAwaitingApproval:
		return say("A person decides, with `crewlatch land approve %s` or `crewlatch land reject %[1]s`.", l.ID)
	case messages.LandingInReview:
		return say("The next `crewlatch land`, or any agent's session, sees what has become of it.")
	case messages.LandingBlocked:
		return say("It goes on once that has cleared, in the next `crewlatch land` or any agent's session.")
	default:
		field("Next", l.Next)
		return nil
	}
}

func landListCommand() *cobra.Command {
	var req messages.ListLandings
	cmd := &cobra.Command{Use: "list", Short: "List the project's landings, newest first", Args: cobra.NoArgs}
	cmd.Flags().BoolVar(&req.Open, "open", false, "only those that have not ended")
	cmd.Flags().IntVar(&req.Limit, "limit", messages.DefaultLandingLimit, "the most to list")
	cmd.Flags().IntVar(&req.Offset, "offset", 0, "how many to skip")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) (messages.LandingList, error) {
		return s.Landings(ctx, req)
	}, func(list messages.LandingList) error {
		for _, q := range list.Queues {
			if q.RedAt != "" {
				_ = say("The queue is paused: %s fails the gate by itself at %.12s.", q.Target, q.RedAt)
			}
		}
		err := printTable(list.Landings, "No landings.", []string{"LANDING", "STATUS", "BRANCH", "AUTHOR", "QUEUED", "COMMIT", "DETAIL"}, func(l messages.Landing) []string {
			return []string{l.ID, string(l.Status), l.Branch, l.Author, localTime(l.QueuedAt), fmt.Sprintf("%.12s", l.Commit), strings.TrimSpace(l.URL + " " + l.Detail)}
		})
		if list.HasMore {
			return say("There are more: --offset %d.", req.Offset+list.Count)
		}
		return err
	})
}

func landShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show ID|COMMIT", Short: "Print a landing's evidence", Args: cobra.ExactArgs(1)}
	withDiff := cmd.Flags().Bool("diff", false, "also print what it changes")
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (shown shownLanding, err error) {
		if shown.Landing, err = s.Landing(ctx, args[0]); err == nil && *withDiff {
			shown.Diff, err = s.LandingDiff(ctx, shown.Landing)
		}
		return shown, err
	}, func(shown shownLanding) error {
		err := showEvidence(shown.Landing)
		fmt.Print(printable(shown.Diff))
		return err
	})
}

type shownLanding struct {
	messages.Landing
	Diff string `json:"diff,omitempty"`
}

func showEvidence(l messages.Landing) error {
	field("Landing", l.ID+" "+string(l.Status))
	field("URL", l.URL)
	field("Detail", l.Detail)
	field("Files", strings.Join(l.Files, ", "))
	field("Branch", l.Branch+" at "+l.Head)
	field("Author", l.Author)
	field("Task", l.Task)
	field("Target", strings.TrimSuffix(l.Target+" at "+l.Base, " at "))
	field("Commit", l.Commit)
	field("Tested", l.Tested)
	field("Batch", strings.Join(l.Batch, ", "))
	if l.Gate != "" {
		field("Gate", l.Gate+": "+l.Command)
	}
	field("All gates", strings.Join(l.Gates, ", "))
	field("Reverts", l.Reverts)
	field("Task's gate", l.TaskGate)
	if t := l.Tests; t != nil {
		field("Tests", fmt.Sprintf("%d ran, %d passed", t.Ran, t.Passed))
		field("Added", strings.Join(t.Added, ", "))
		field("Skipped", strings.Join(t.Skipped, ", "))
		field("Changed", strings.Join(t.Changed, ", "))
		field("Flaky", strings.Join(t.Flaky, ", "))
		field("Known", strings.Join(t.Known, ", "))
		if t.Reused {
			field("Run", "reused: the whole suite had passed on this very tree")
		}
	}
	if p := l.Proof; p != nil {
		field("Proof", p.String())
		field("Uncovered", strings.Join(p.Uncovered, ", "))
	}
	field("Unverified", l.Unverified)
	if r := l.Review; r != nil {
		field("Review", fmt.Sprintf("%s %s, for %d tokens and %s", r.By, map[bool]string{true: "approved", false: "did not approve"}[r.Approved], r.Tokens, reporting.Dollars(r.CostUSD)))
		for finding := range strings.Lines(r.String()) {
			field("Finding", strings.TrimSpace(finding))
		}
	}
	for _, flag := range l.Flags {
		field("Flag", fmt.Sprintf("%s:%d: %s", flag.File, flag.Line, flag.Reason))
	}
	field("Flake", l.Flake)
	field("Dispute", l.Dispute)
	field("Approved by", l.ApprovedBy)
	for _, file := range l.Approved {
		field("Approved", file.Path+" "+file.Blob)
	}
	field("Uncommitted", strings.Join(l.Uncommitted, ", "))
	field("Queued", localTime(l.QueuedAt))
	if !l.EndedAt.IsZero() {
		field("Ended", fmt.Sprintf("%s, after %s; gate rounds: %d", localTime(l.EndedAt), l.EndedAt.Sub(l.QueuedAt), l.Rounds))
	}
	if l.Status != messages.LandingLanded {
		showFailedTests(l.Tests, l.GateOutput)
	}
	return nil
}

// decideCommand makes a command that changes the landing which its argument names.
func decideCommand(cmd *cobra.Command, decide func(context.Context, *crewlatch.Session, messages.Landing) (messages.Landing, error)) *cobra.Command {
	cmd.Args = cobra.ExactArgs(1)
	return dataCommand(cmd, func(ctx context.Context, s *crewlatch.Session, args []string) (messages.Landing, error) {
		landing, err := s.Landing(ctx, args[0])
		if err != nil {
			return landing, err
		}
		return decide(ctx, s, landing)
	}, func(l messages.Landing) error {
		if l.Status == messages.LandingCancelled {
			return say("%s of %s is cancelled.", l.ID, l.Branch)
		}
		return showOutcome(l)
	})
}

func landCancelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel ID|COMMIT", Short: "Take a landing out of the queue"}
	return decideCommand(cmd, func(ctx context.Context, s *crewlatch.Session, l messages.Landing) (messages.Landing, error) {
		return s.CancelLanding(ctx, l.ID)
	})
}

func landApproveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "approve ID|COMMIT", Short: "Accept a landing's changes to gates and tests, and land it; asks on the terminal"}
	return decideCommand(cmd, approveLanding)
}

func approveLanding(ctx context.Context, s *crewlatch.Session, l messages.Landing) (messages.Landing, error) {
	if l.Status == messages.LandingAwaitingApproval {
		diff, err := s.LandingDiff(ctx, l)
		if err == nil {
			err = confirmOnTerminal(ctx, fmt.Sprintf("%s\n%s by %s: %s\nIts reason: %s\nApprove it, with exactly these contents of %q?",
				diff, oneLine(l.Branch), l.Author, oneLine(l.Detail), oneLine(cmp.Or(l.Dispute, "none")), l.Files))
		}
		if err != nil {
			return l, err
		}
	}
	if _, err := s.SettleLanding(ctx, messages.SettleLanding{ID: l.ID, Approve: true, Tested: l.Tested}); err != nil {
		return l, err
	}
	l, err := s.AwaitLanding(crewlatch.WithProgress(ctx, showChanges()), l.ID, messages.MaxGateWallclock)
	if err == nil && l.Task != "" {
		_, _ = s.CleanTasks(ctx) // It can be done later.
	}
	return l, err
}

func landRejectCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reject ID|COMMIT", Short: "Refuse a landing that awaits approval"}
	reason := cmd.Flags().String("reason", "", "what its author is told")
	return decideCommand(cmd, func(ctx context.Context, s *crewlatch.Session, l messages.Landing) (messages.Landing, error) {
		return s.SettleLanding(ctx, messages.SettleLanding{ID: l.ID, Reason: *reason})
	})
}
