package shell

import (
	"bytes"
	"context"
	"regexp"
	"strings"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/internal/terminal"
	"github.com/crewlatch/crewlatch/messages"
)

// lines reads a page of output, and returns the offset after its last whole line. What
// follows that is in rest. A line that fills the page, or ends a final output, counts as whole.
func (o *output) lines(offset int64, final bool) (whole, rest string, next int64) {
	data, from := o.read(min(offset, o.total), messages.PageBytes)
	end, last := bytes.LastIndexAny(data, "\r\n")+1, from+int64(len(data)) == o.total
	if last && final || end == 0 && !last {
		end = len(data)
	}
	if last {
		rest = string(data[end:])
	}
	return string(data[:end]), rest, from + int64(end)
}

// progressOf returns a line that is still being written if it ends in a test runner's marks of progress, and otherwise "".
// Any other may end within a secret, which no pattern would match yet.
func progressOf(rest string) string {
	line := terminal.Shown(strings.ToValidUTF8(rest, "\uFFFD"))
	last := line[strings.LastIndexByte(line, ' ')+1:]
	if strings.Trim(last, ".·*#sSxXFE") == "" && (last == line || strings.Contains(last, ".")) || strings.HasSuffix(line, "...") {
		return line
	}
	return ""
}

// Tail returns the job with whole lines of its output, as a terminal shows them: those from offset, or for nil the last ones.
func (j *Job) Tail(offset *int64) messages.JobTail {
	now := j.status()
	out, from := now.output, int64(0)
	if offset != nil {
		from = *offset
	} else if out.total > shownTail {
		before, at := out.read(out.total-shownTail, lineReach)
		from = at + int64(bytes.IndexAny(before, "\r\n")+1)
	}
	text, rest, next := out.lines(from, now.state.Final())
	return messages.JobTail{
		AgentJob: messages.AgentJob{ShellJobSummary: j.summary(now)},
		Output:   terminal.Shown(strings.ToValidUTF8(text, "\uFFFD")), NextOffset: next, HasMore: next+int64(len(rest)) < out.total,
		Unfinished: progressOf(rest),
	}
}

// AwaitLine returns the first line from offset on that matches, without its colours. A line
// need not have ended, as a prompt does not. found is false if the job or ctx ends first.
func (j *Job) AwaitLine(ctx context.Context, pattern *regexp.Regexp, offset int64) (line string, found bool) {
	for now := j.status(); ; {
		whole, rest, next := now.output.lines(offset, now.state.Final())
		for raw := range strings.FieldsFuncSeq(whole+rest, func(r rune) bool { return r == '\r' || r == '\n' }) {
			if line := terminal.Shown(strings.ToValidUTF8(raw, "\uFFFD")); pattern.MatchString(line) {
				return line, true
			}
		}
		read := next+int64(len(rest)) >= now.output.total
		if offset = max(offset, next); ctx.Err() != nil || read && now.state.Final() {
			return "", false
		}
		if read {
			var err error
			if now, err = actors.Ask(ctx, j.actor, actors.Origin{}, awaitOutput{after: now.output.total}); err != nil {
				now = j.status()
			}
		}
	}
}
