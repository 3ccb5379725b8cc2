package landing

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// The pause before mail that could not be sent is tried again doubles, within these bounds.
const mailRetry, mailRetryMost = 200 * time.Millisecond, time.Minute

func mailMark(l *record) string { return string(l.Status) + " " + string(l.Cause) }

func owesMail(l *record) bool { return !l.Status.Running() && l.Mailed != mailMark(l) }

// tellAuthor sends the mail that a landing owes. Its receipt keeps a crash between sending and noting it from sending it twice.
func (q *servedQueue) tellAuthor(l *record, retry time.Duration) {
	if !owesMail(l) {
		return
	}
	before, post := l.Mailed, messages.PostMail{Send: messages.Send{To: l.Author, Message: mail(l.Landing)}}
	l.Mailed = mailMark(l)
	receipt := &actors.Receipt{
		Key:     persistence.Receipts.In(q.tenant).Str(fmt.Sprint(messages.LandAuthor, []string{l.ID, l.Tested, before, l.Mailed})),
		Expires: time.Now().Add(messages.ReceiptRetention),
	}
	receipt.Record.Operation = messages.Name(post)
	q.self.Go(func(ctx context.Context) func() {
		var err error
		if _, sent, _ := receipt.Key.Load(q.env.Store); !sent { // With an unreadable receipt, twice is better than never.
			_, err = q.env.Ask(ctx, actors.Origin{Caller: messages.Caller{Tenant: q.tenant, Agent: messages.LandAuthor}, Receipt: receipt}, post)
		}
		return func() {
			if err != nil && (messages.AsError(err).Retryable || messages.CodeOf(err) == messages.Internal) { // A failed commit is Internal.
				l.Mailed = before
				q.self.After(retry, func() { q.tellAuthor(l, min(2*retry, mailRetryMost)) })
				return
			}
			q.self.Commit([]persistence.Op{q.storeOpen(l)}, nil)
		}
	})
}

// mail returns what a landing's author is told.
func mail(l messages.Landing) string {
	text := fmt.Sprintf("%s of %s into %s: %s", l.ID, l.Branch, l.Target, l.Status)
	if l.Commit != "" {
		text += " as " + l.Commit
	}
	if l.URL != "" {
		text += "\n" + l.URL
	}
	if l.Detail != "" {
		text += "\n" + l.Detail
	}
	if len(l.Files) > 0 {
		text += "\nFiles: " + strings.Join(l.Files, ", ")
	}
	if l.Task != "" && l.Status != messages.LandingLanded && l.Status.Ended() && !l.Pull.Is(messages.PullClosed) {
		text += "\nCall task_finish for " + l.Task + " again once this is mended."
	}
	if l.Status == messages.LandingFailed || l.Cause == messages.BlockedByTarget {
		if l.Tests != nil {
			for _, failed := range l.Tests.Failed {
				text += fmt.Sprintf("\nFAILED %s: %s", failed.Name, messages.Clip(failed.Message, 400))
			}
		}
		text += "\n" + l.GateOutput
	}
	return messages.Clip(strings.TrimSpace(text), messages.MaxMessageBytes)
}
