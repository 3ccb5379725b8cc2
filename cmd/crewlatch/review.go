package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crewlatch/crewlatch"
	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
)

func reviewCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "review", Short: "Go through what needs you: approvals, disputes, blocks, halts and mail; lists it where there is no terminal", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	return asAgent(cmd, func(ctx context.Context, s *crewlatch.Session, _ []string) error {
		list, err := s.Attention(ctx)
		tty, noTerminal := os.OpenFile("/dev/tty", os.O_RDWR, 0)
		if noTerminal == nil {
			defer tty.Close()
		}
		if err != nil || *asJSON || noTerminal != nil || list.Count == 0 {
			return report(*asJSON, list, err, func(list messages.Attention) error { return showAttention(list, len(list.Items)) })
		}
		w := walk{s, tty, typedLines(tty), map[string]bool{}}
		for i, item := range list.Items {
			fmt.Fprintf(tty, "\n[%d of %d] %s\n", i+1, len(list.Items), oneLine(fmt.Sprintf("%s: %s (%s)", item.Kind, item.Title, item.Subject)))
			if !w.decide(ctx, item) {
				break
			}
		}
		for project := range w.landingIn {
			landings, err := s.WorkOffLandings(crewlatch.WithProgress(ctx, showChanges()), project)
			if err != nil {
				return err
			}
			for _, l := range landings {
				_ = showOutcome(l)
			}
		}
		if list, err = s.Attention(context.WithoutCancel(ctx)); err != nil {
			return err
		}
		return say("%s", countAttention(list.Count))
	})
}

func countAttention(n int) string {
	switch n {
	case 0:
		return "Nothing needs you."
	case 1:
		return "1 thing needs you."
	default:
		return fmt.Sprintf("%d things need you.", n)
	}
}

// showAttention prints the first items of the list.
func showAttention(list messages.Attention, most int) error {
	const maxDetail = 80
	if list.Count > 0 {
		fmt.Println(countAttention(list.Count), "`crewlatch review` goes through the list at a terminal.")
	}
	return printTable(list.Items[:min(most, len(list.Items))], countAttention(0), []string{"WHAT", "ID", "PROJECT", "AGENT", "TITLE", "DETAIL"}, func(item messages.AttentionItem) []string {
		return []string{string(item.Kind), item.Subject, item.Project, item.Agent, messages.Clip(item.Title, maxDetail), messages.Clip(item.Detail, maxDetail)}
	})
}

// mentionAttention points a person to the list, from a command in which they may have looked for it.
func mentionAttention(ctx context.Context, cmd *cobra.Command, s *crewlatch.Session) {
	if cmd.Flags().Changed("json") || cmd.Flags().Changed("agent") {
		return
	}
	if list, err := s.Attention(ctx); err == nil && list.Count > 0 {
		fmt.Fprintln(os.Stderr, countAttention(list.Count), "See `crewlatch review`.")
	}
}

// typedLines delivers each line of a terminal, and is closed at its end. Its reader ends with the process.
func typedLines(tty io.Reader) <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(tty); scanner.Scan(); {
			lines <- strings.TrimSpace(scanner.Text())
		}
	}()
	return lines
}

// walk writes to the terminal alone, since it shows what held-out tests printed.
type walk struct {
	session *crewlatch.Session
	tty     io.Writer
	typed   <-chan string
	// landingIn has the projects in which a landing has been approved.
	landingIn map[string]bool
}

func (w walk) ask(ctx context.Context, question string) (answer string, ok bool) {
	fmt.Fprint(w.tty, question, " ")
	select {
	case answer, ok = <-w.typed:
	case <-ctx.Done():
	}
	return answer, ok
}

// followUps are the questions that an action asks.
var followUps = map[messages.ItemAction]string{
	messages.ItemReject: "Why? The agent is told:", messages.ItemReply: "Your reply:", messages.ItemUnblock: "A note for the next agent, if any:",
}

// decide shows an item and asks until it is dealt with or skipped. It reports whether to go on to the next.
func (w walk) decide(ctx context.Context, item messages.AttentionItem) bool {
	review, err := w.session.ReviewItem(ctx, item.ID)
	if err != nil {
		fmt.Fprintln(w.tty, oneLine(messages.AsError(err).Message))
		return ctx.Err() == nil
	}
	fmt.Fprint(w.tty, describeItem(review))
	choices, question := map[string]messages.ItemAction{}, ""
	for _, action := range item.Actions {
		choices[string(action)], choices[string(action[:1])] = action, action
		question += fmt.Sprintf("[%s]%s, ", action[:1], action[1:])
	}
	for {
		typed, ok := w.ask(ctx, question+"[s]kip or [q]uit?")
		typed = strings.ToLower(typed)
		answer := messages.ItemAnswer{ID: item.ID, Action: choices[typed]}
		if followUp := followUps[answer.Action]; ok && followUp != "" {
			answer.Text, ok = w.ask(ctx, followUp)
		}
		switch {
		case !ok || typed == "q" || typed == "quit":
			return false
		case typed == "s" || typed == "skip":
			return true
		case answer.Action == "":
			continue
		}
		err := w.session.AnswerItem(ctx, answer)
		if err == nil {
			if item.Kind == messages.ItemLandingApproval && answer.Action == messages.ItemApprove {
				w.landingIn[item.Project] = true
			}
			fmt.Fprintln(w.tty, "Done.")
			return true
		}
		fmt.Fprintln(w.tty, oneLine(messages.AsError(err).Message))
	}
}

// describeItem returns whole lines, with what matters most at the end.
func describeItem(r messages.ItemReview) string {
	var text string
	switch {
	case r.Landing != nil:
		text = r.Review.Diff + r.Review.NoDiff + "\n" + describeFindings(messages.LoopResult{Tests: r.Landing.Tests})
		if r.Landing.Dispute != "" {
			text += "The agent's reason:\n" + indented(r.Landing.Dispute)
		}
		for _, f := range r.Landing.Flags {
			text += describeFlag(f)
		}
	case r.Review != nil:
		text = describeChanges(*r.Review) + describeFindings(*r.Review.Run)
		if failures := loop.Explain(r.Review.Run.GateOutput, r.Review.Run.Tests); r.Review.Run.Pass == nil && failures != "" {
			text += indented(failures)
		}
		if r.Review.HoldoutOutput != "" {
			text += "The held-out tests:\n" + indented(r.Review.HoldoutOutput)
		}
	case r.Task != nil:
		if r.Task.Body != "" {
			text = indented(r.Task.Body)
		}
		for _, note := range r.Task.Notes {
			text += fmt.Sprintf("Note by %s, %s:\n%s", note.By, localTime(note.At), indented(note.Text))
		}
	}
	where := "In " + strings.TrimPrefix(r.Item.Project, "name:")
	if r.Item.Agent != "" {
		where += ", by " + r.Item.Agent
	}
	return printable(text) + oneLine(where) + ":\n" + indented(r.Item.Detail)
}
