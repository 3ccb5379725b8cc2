package taskfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// defaultTag is the list that Taskmaster works on unless it is told another, and the only one of its older files.
const defaultTag = "master"

// maxWholeBody bounds what a subtask repeats of its task's text.
const maxWholeBody = 8 << 10

// taskNumber is an id that JSON has as a number or as a string.
type taskNumber string

func (n *taskNumber) UnmarshalJSON(data []byte) error {
	*n = taskNumber(bytes.Trim(data, `"`))
	return nil
}

// located is a JSON value with its place in the file.
type located struct {
	json   []byte
	offset int
}

// members returns the keys and values of an object, or the values of an array. Of anything else it returns none.
func (l located) members() (keys []string, values []located) {
	decoder := json.NewDecoder(bytes.NewReader(l.json))
	opening, _ := decoder.Token()
	for (opening == json.Delim('{') || opening == json.Delim('[')) && decoder.More() {
		var key json.Token
		if opening == json.Delim('{') {
			key, _ = decoder.Token()
		}
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			return nil, nil
		}
		start := l.offset + int(decoder.InputOffset()) - len(value)
		keys, values = append(keys, fmt.Sprint(key)), append(values, located{value, start})
	}
	return keys, values
}

func (l located) member(key string) located {
	if keys, values := l.members(); slices.Contains(keys, key) {
		return values[slices.Index(keys, key)]
	}
	return located{}
}

func (l located) hasTasks() bool { return bytes.HasPrefix(l.member("tasks").json, []byte("[")) }

// taskmasterLists returns the lists of a tasks.json by their tags, or nil if text is no such file.
func taskmasterLists(text []byte) (lists map[string]located) {
	file := located{json: text}
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) || file.member("title").json != nil {
		return nil
	}
	lists = map[string]located{}
	tags, values := file.members()
	for n, list := range values {
		if list.hasTasks() {
			lists[tags[n]] = list
		}
	}
	if file.hasTasks() {
		lists[defaultTag] = file
	}
	if len(lists) == 0 {
		return nil
	}
	return lists
}

// taskmasterTask is a task or a subtask, without its subtasks.
type taskmasterTask struct {
	ID                                        taskNumber
	Title, Description, Details, TestStrategy string
	AcceptanceCriteria, Status, Priority      string
	Dependencies                              []taskNumber
}

// taskmasterList is one list of a tasks.json while it is being read.
type taskmasterList struct {
	draft
	text []byte
	// line is the number of the line at offset.
	line, offset int
	seen         identities
	// byID has a subtask under an id such as "3.2", and needs has such ids for each task that has not ended.
	byID  map[string][]*item
	needs map[*item][]string
}

func readTaskmaster(text []byte, lists map[string]located, tag string) (*draft, error) {
	if err := json.Unmarshal(text, &struct{}{}); err != nil {
		return nil, invalid("the file is not JSON as Taskmaster writes it: %v", err)
	}
	tags := slices.Sorted(maps.Keys(lists))
	if tag == "" && len(tags) == 1 {
		tag = tags[0]
	}
	tag = cmp.Or(tag, defaultTag)
	others := messages.Clip(strings.Join(slices.DeleteFunc(tags, func(t string) bool { return t == tag }), ", "), 500)
	if lists[tag].json == nil {
		return nil, invalid("the file has no list %q; choose one with --tag: %s", messages.Clip(tag, 80), others)
	}
	list := &taskmasterList{text: text, line: 1, seen: identities{}, byID: map[string][]*item{}, needs: map[*item][]string{}}
	list.form = []string{"The file was read as Taskmaster's: a task with subtasks comes after them, and lands nothing itself."}
	if others != "" {
		list.notices.Add("Only the list %s was read. --tag chooses another: %s.", tag, others)
	}
	var metadata struct{ ProjectName, Description string }
	if json.Unmarshal(lists[tag].member("metadata").json, &metadata) == nil {
		list.context = strings.TrimSpace(metadata.ProjectName + "\n\n" + metadata.Description)
	}
	if err := list.add(lists[tag].member("tasks"), tag, "", nil); err != nil {
		return nil, err
	}
	list.link()
	return &list.draft, nil
}

// add enters tasks, or else the subtasks of whole, whose ids start with prefix.
func (list *taskmasterList) add(array located, place, prefix string, whole *item) error {
	_, values := array.members()
	for _, value := range values {
		list.line, list.offset = list.line+bytes.Count(list.text[list.offset:value.offset], []byte("\n")), value.offset
		var t taskmasterTask
		if err := json.Unmarshal(value.json, &t); err != nil {
			return invalid("line %d is not a task as Taskmaster writes one: %v", list.line, err)
		}
		it := t.item(whole)
		it.Line, it.Source = list.line, list.seen.next(place, t.Title)
		if it.State == "" && whole != nil && whole.State.Ended() {
			it.State = whole.State
			list.notices.Add("Line %d is %s like the task that it is part of, though its own status is open.", it.Line, it.State)
		}
		list.items, list.byID[prefix+string(t.ID)] = append(list.items, it), append(list.byID[prefix+string(t.ID)], it)
		for _, need := range t.Dependencies {
			if !strings.Contains(string(need), ".") {
				need = taskNumber(prefix) + need
			}
			if !it.State.Ended() {
				list.needs[it] = append(list.needs[it], string(need))
			}
		}
		if whole == nil {
			if err := list.add(value.member("subtasks"), it.Source, string(t.ID)+".", it); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t taskmasterTask) item(whole *item) *item {
	it := &item{}
	it.Title = t.Title
	it.Body = sections(t.Description, "Details", t.Details, "Acceptance criteria", t.AcceptanceCriteria, "Test strategy", t.TestStrategy)
	switch status := strings.ToLower(strings.TrimSpace(t.Status)); {
	case status == "done" || status == "completed":
		it.State = messages.TaskDone
	case status == "cancelled":
		it.State = messages.TaskCancelled
	case status != "" && status != "pending" && status != "in-progress":
		it.State, it.Reason, it.holdsParts = messages.TaskBlocked, "its status was "+t.Status+" when it was imported", true
	}
	if whole != nil {
		it.parents, it.Priority, whole.Gate = []*item{whole}, whole.Priority, messages.NoGate
		it.Body = sections(it.Body, "Part of: "+whole.Title, messages.Clip(whole.Body, maxWholeBody))
	}
	if priority, ok := readPriority(t.Priority); ok {
		it.Priority = priority
	}
	return it
}

// link resolves the dependencies. One that names no task is left for the hub to refuse.
func (list *taskmasterList) link() {
	for it, needs := range list.needs {
		for _, id := range needs {
			if it.before = append(it.before, list.byID[id]...); list.byID[id] == nil {
				it.After = append(it.After, "id "+id)
			}
		}
	}
}
