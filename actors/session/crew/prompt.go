package crew

import (
	"fmt"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/loop"
	"github.com/crewlatch/crewlatch/messages"
)

// An agent's last line starts with blockedLine to give up a task, and with disputeLine to ask for a change to an old test.
const blockedLine, disputeLine = "crewlatch-blocked:", "crewlatch-dispute:"

const (
	landingRules = `The current directory is this task's own git work tree. Make the change here and nowhere else, and then stop.
Do not commit, merge or push, and call no task or land tool: crewlatch commits the work, runs the tests and lands it, and tells you if that fails.
Do not weaken or skip a test, and do not bend the code to one that is wrong. If an old test has to change, change it and end your last message with a line that starts with ` +
		"`" + disputeLine + "` and says why. A person then decides."
	noteRules = "This task lands nothing, so change no file. Your last message is kept as its result."
	wayOut    = "If the task cannot be done as it stands, end your last message with a line that starts with `" + blockedLine + "` and gives the reason. A person will read it."
)

// prompt returns what an agent is told of its task. The first line is the title.
func prompt(claim messages.Claim) string {
	parts := []string{claim.Task.Title}
	add := func(heading, text string) {
		if text = strings.TrimSpace(text); text != "" {
			parts = append(parts, heading+text)
		}
	}
	add("", claim.Task.Body)
	add("It is expected to change: ", strings.Join(claim.Task.Paths, ", "))
	add("Preparing the work tree has failed: ", claim.SetupFailure)
	if h := claim.Handover; h != nil {
		add("An earlier attempt has changed these files, and its work is here: ", strings.Join(h.Changed, ", "))
		add("", h.Missing)
		for _, note := range h.Notes {
			add("A note by "+note.By+": ", note.Text)
		}
		if h.Last != nil {
			add("The last attempt was not accepted: ", describeFailure(*h.Last))
		}
	}
	rules := landingRules
	if claim.Task.Gate == messages.NoGate {
		rules = noteRules
	}
	return strings.Join(append(parts, rules+"\n"+wayOut), "\n\n") + "\n"
}

// reasonAfter returns the reason in an answer whose last line has this start, or "".
func reasonAfter(start, answer string) string {
	answer = strings.TrimSpace(answer)
	reason, gives := strings.CutPrefix(strings.TrimLeft(answer[strings.LastIndex(answer, "\n")+1:], "`* "), start)
	if reason = strings.Trim(reason, "`* "); gives && reason == "" {
		return "the agent gave no reason"
	} else if gives {
		return reason
	}
	return ""
}

func withFiles(detail string, files []string) string {
	if len(files) == 0 {
		return detail
	}
	return detail + ": " + strings.Join(files, ", ")
}

func describeFailure(failure messages.TaskFailure) string {
	return strings.TrimSpace(withFiles(failure.Detail, failure.Files) + "\n\n" + loop.Explain(failure.GateOutput, failure.Tests))
}

func describeLanding(id string, status messages.LandingStatus, detail string, files []string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", id, status, withFiles(detail, files)), ": ")
}
