package messages

import (
	"cmp"
	"fmt"
	"strings"
)

// Steered is the code of a submission whose agent has not been given all that others have written on its task.
const Steered Code = "steered"

// TasksAuthor signs the notes and the mail of the hub's tasks. It is no possible agent's name.
const TasksAuthor = "crewlatch:tasks"

// IsPerson reports whether a name is one under which a person acts.
func IsPerson(name string) bool { return IsDashboard(name) || isSuffixed(name, CommandAgent) }

// IsHub reports whether a name is one with which the hub signs.
func IsHub(name string) bool { return name == TasksAuthor || name == LandAuthor }

// Attribution tells an agent who has written something, and so what weight it has.
func Attribution(name string) string {
	switch {
	case IsPerson(name):
		return "the user"
	case IsHub(name):
		return "crewlatch"
	default:
		return name + " (an agent, not the user)"
	}
}

// ReadNews asks what others have written on the tasks that the caller's agent has claimed, and it has not yet been given.
type ReadNews struct {
	Read[[]TaskNews]
	// ID keeps the news of one task.
	ID string `json:"id,omitempty"`
}

// TaskNews is what has been written on a claimed task.
type TaskNews struct {
	// Heard is what to send once the agent has been given this.
	Heard HeardNews  `json:"heard"`
	Notes []TaskNote `json:"notes"`
	// Edited is the task as it now reads, if one of the notes is of an edit.
	Edited *Task `json:"edited,omitempty"`
}

// Text returns the news as an agent is told it.
func (n TaskNews) Text() string {
	var parts []string
	for _, note := range n.Notes {
		parts = append(parts, fmt.Sprintf("On your task %s, from %s: %s", n.Heard.ID, Attribution(note.By), note.Quoted()))
	}
	if t := n.Edited; t != nil {
		parts = append(parts, strings.TrimSpace("The task now reads:\n\n"+t.Title+"\n\n"+t.Body))
		if len(t.Paths) > 0 {
			parts = append(parts, "It is expected to change: "+strings.Join(t.Paths, ", "))
		}
	}
	return strings.Join(parts, "\n\n")
}

// Quoted returns the note's text in quotes and on one line, so that it cannot pass for another's.
func (n TaskNote) Quoted() string { return string(MustJSON(n.Text)) }

// HeardNews says that a task's agent has been given its notes up to the one with the number Through.
type HeardNews struct {
	Write[Done]
	ClaimFence
	Through uint64 `json:"through"`
}

// RelayMail makes a note on a worker's task of mail that the worker has got. A task that is landing takes only a person's.
type RelayMail struct {
	Write[Done]
	ClaimFence
	From string `json:"from"`
	Text string `json:"text"`
}

// Validate checks the limits.
func (r RelayMail) Validate() error {
	return cmp.Or(checkNote(r.Text), checkAgentName(r.From, MaxAgentName+suffixRoom))
}
