package taskfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// form is a way to write a plan in Markdown.
type form uint8

const (
	checklist form = iota
	// exported is a checklist from WriteMarkdown, whose titles and bodies mean nothing to the reader.
	exported
	headings
	specKit
	kiro
)

var (
	// numberedHeading has a box or a tick, the word, and the number of a heading such as "Task 2: Parser".
	numberedHeading = pattern(`(?i)^(?:\[([ x])\]\s*)?[^\pL\pN]*(task|step|phase)[ #-]*(\d+(?:\.\d+)*)[a-z]?\b`)
	specKitID       = pattern(`^\**T(?:\d{3,}[a-z]?|XXX)\b`)
	kiroNumber      = pattern(`^(\d+(?:\.\d+)*)\.?\s`)
	kiroSign        = pattern(`(?im)^(?:\s*- [_*]Requirements:|#+ Task Dependency Graph|# Implementation Plan)`)
	keyed           = pattern(`\s*<!-- key: (.*) -->$`)
)

// document is a Markdown plan while it is being read.
type document struct {
	draft
	lines   []line
	kind    form
	entries []*entry
}

// entry is a task of a document.
type entry struct {
	item
	// at is the index of its first line, and last of its last. body has the lines that no task within it has.
	at, last int
	body     []int
	// section is the index of the heading above it, or -1.
	section int
	// number is as in "2.1", where the form has numbers.
	number string
	// ordered says that its own attributes tell what it comes after.
	ordered bool
	groups  []group
}

func readMarkdown(text string) (*draft, error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\u200b", "", "\x1a", "").Replace(text)
	doc := &document{lines: outline(text)}
	markCriteria(doc.lines)
	doc.enter(doc.choose(text))
	if err := doc.readAttributes(); err != nil {
		return nil, err
	}
	doc.identify()
	for _, e := range doc.entries {
		e.Body, doc.items = doc.bodyOf(e), append(doc.items, &e.item)
	}
	return &doc.draft, doc.order()
}

// where returns the indexes of the lines for which is holds.
func (doc *document) where(is func(line) bool) (found []int) {
	for n, l := range doc.lines {
		if is(l) {
			found = append(found, n)
		}
	}
	return found
}

func (l line) isBox() bool { return l.item != nil && l.item.boxed && l.item.title != "" }

// headed reports whether l is a heading that starts with one of the words and a number.
func (l line) headed(words ...string) bool {
	if l.kind != headingLine {
		return false
	}
	m := numberedHeading().FindStringSubmatch(l.title())
	return m != nil && slices.Contains(words, strings.ToLower(m[2]))
}

// choose sets the form, and returns the lines that start tasks.
func (doc *document) choose(text string) []int {
	headed := func(word string) []int { return doc.where(func(l line) bool { return l.headed(word) }) }
	boxes := doc.where(func(l line) bool { return l.isBox() && !l.item.criterion })
	count := func(is func(*listItem) bool) int {
		return len(slices.DeleteFunc(slices.Clone(boxes), func(n int) bool { return !is(doc.lines[n].item) }))
	}
	titled := headed("task")
	if len(titled) == 1 && doc.lines[titled[0]].level == 1 && boxes != nil {
		titled = nil // It is the title of a plan for one piece of work.
	}
	for _, word := range []string{"phase", "step"} {
		if titled == nil && boxes == nil {
			titled = headed(word)
		}
	}
	withID := func(i *listItem) bool { return specKitID().MatchString(i.title) }
	withMark := func(i *listItem) bool { return withID(i) && strings.Contains(i.title, "[P]") }
	numbered := count(func(i *listItem) bool { return kiroNumber().MatchString(i.title) })
	switch {
	case count(func(i *listItem) bool { return keyed().MatchString(i.title) }) > 0:
		doc.kind = exported
	case titled != nil:
		doc.kind = headings
		return titled
	case 2*count(withID) > len(boxes) && (count(withMark) > 0 || headed("phase") != nil):
		doc.kind = specKit
		return slices.DeleteFunc(boxes, func(n int) bool { return !withID(doc.lines[n].item) })
	case 2*numbered > len(boxes) && (kiroSign().MatchString(text) || count(func(i *listItem) bool { return i.optional || i.mark == "~" }) > 0):
		doc.kind = kiro
	case boxes == nil:
		return doc.chooseItems()
	}
	return boxes
}

// chooseItems is for a file whose only boxes, if any, are criteria. Those are its tasks unless it has a numbered list.
func (doc *document) chooseItems() []int {
	marks := doc.where(line.isBox)
	items := doc.where(func(l line) bool {
		return l.item != nil && l.in < 0 && !l.item.boxed && !l.item.criterion && (marks == nil || l.item.number != "")
	})
	if items == nil {
		return marks
	}
	doc.form = append(doc.form, "No box marks a task, so each item of a list was read as one.")
	return items
}

// enter makes the entries, and gives every other line to the innermost of them or to the context.
func (doc *document) enter(starts []int) {
	var open []*entry
	var context strings.Builder
	var unread []int
	section := -1
	for n, l := range doc.lines {
		starting := len(starts) > 0 && starts[0] == n
		for len(open) > 0 && doc.ends(open[len(open)-1], n, starting) {
			open = open[:len(open)-1]
		}
		switch {
		case starting:
			e := doc.newEntry(n, section)
			if len(open) > 0 {
				e.parents = []*item{&open[len(open)-1].item}
			}
			doc.entries, open, starts = append(doc.entries, e), append(open, e), starts[1:]
		case len(open) > 0:
			e := open[len(open)-1]
			if e.body = append(e.body, n); doc.kind == headings {
				e.last = n
			}
		default:
			if l.kind == headingLine {
				section = n
			}
			if item := readItem(strings.TrimLeft(l.text, "> \t")); item != nil && item.boxed ||
				l.item != nil && l.in < 0 && doc.kind == checklist && doc.endsTask(n-1) {
				unread = append(unread, n)
			}
			blank := strings.TrimSpace(l.text) == ""
			if (l.kind != commentLine || l.showsText()) && (!blank || !strings.HasSuffix(context.String(), "\n\n")) {
				context.WriteString(l.text + "\n")
			}
		}
	}
	if doc.context = strings.TrimSpace(context.String()); unread != nil {
		doc.notices.Add("Items outside the tasks, as in criteria, code or comments, were not read as tasks: %s.", lineList(unread))
	}
	doc.readMarks()
}

// showsText reports whether the last line of a comment goes on after it.
func (l line) showsText() bool {
	_, rest, _ := strings.Cut(l.text, "-->")
	return strings.TrimSpace(rest) != ""
}

func (doc *document) endsTask(n int) bool {
	return len(doc.entries) > 0 && doc.entries[len(doc.entries)-1].last == n
}

// ends reports whether line n, which may be starting a task, is past the end of e.
func (doc *document) ends(e *entry, n int, starting bool) bool {
	if doc.kind != headings {
		return n > e.last
	}
	return starting || doc.lines[n].kind == headingLine && doc.lines[n].level <= doc.lines[e.at].level
}

func (doc *document) newEntry(n, section int) *entry {
	e, l := &entry{at: n, last: n, section: section}, doc.lines[n]
	if e.Line = n + 1; l.item == nil {
		e.Title = l.title()
		m := numberedHeading().FindStringSubmatch(e.Title)
		if strings.EqualFold(m[1], "x") || strings.HasPrefix(e.Title, "✅") || strings.HasSuffix(e.Title, "✅") {
			e.State = messages.TaskDone
		}
		if e.number = m[3]; m[1] != "" {
			e.Title = e.Title[len("[ ]"):]
		}
		e.Title = strings.Trim(e.Title, " ✅")
		return e
	}
	e.Title, e.last, e.optional = l.item.title, l.item.last, l.item.optional
	if key := keyed().FindStringSubmatch(e.Title); key != nil {
		e.Title, e.Source = strings.TrimSuffix(e.Title, key[0]), key[1]
	} else if m := kiroNumber().FindStringSubmatch(e.Title); m != nil && doc.kind == kiro {
		e.number = m[1]
	}
	return e
}

func isTick(mark string) bool { return slices.Contains(strings.Split("xX✓✔☑☒✅", ""), mark) }

// readMarks gives each task the state that its box has, or that the boxes of all its steps have.
func (doc *document) readMarks() {
	var dropped, begun, optional, ticked []int
	for _, e := range doc.entries {
		item := doc.lines[e.at].item
		if item == nil {
			steps := slices.DeleteFunc(slices.Clone(e.body), func(n int) bool { return !doc.lines[n].isBox() })
			if len(steps) > 0 && !slices.ContainsFunc(steps, func(n int) bool { return !isTick(doc.lines[n].item.mark) }) {
				e.State, ticked = messages.TaskDone, append(ticked, e.at)
			}
			continue
		}
		switch mark := item.mark; {
		case mark == "" || mark == "☐":
		case isTick(mark):
			e.State = messages.TaskDone
		case mark == "-" && doc.kind != kiro:
			if e.State = messages.TaskCancelled; e.Source == "" {
				dropped = append(dropped, e.at)
			}
		case mark == "-" || mark == "~" || mark == "/":
			begun = append(begun, e.at)
		default:
			e.State, e.Reason = messages.TaskBlocked, "its box has the mark ["+mark+"], whose meaning is not known"
		}
		if e.optional && e.State == "" {
			e.Priority, optional = new(messages.LowestPriority), append(optional, e.at)
		}
	}
	say := func(text string, lines []int) {
		if lines != nil {
			doc.notices.Add("%s: %s.", text, lineList(lines))
		}
	}
	say("[-] was read as cancelled, and not as in progress", dropped)
	say("[-], [~] or [/] was read as in progress or queued, and not as cancelled, so these tasks are open", begun)
	say("A star after the box was read as optional, so these tasks have the lowest priority and nothing waits for them", optional)
	say("A task whose boxes are all ticked was read as done", ticked)
}

// lineList names the first few lines with these indexes.
func lineList(indexes []int) string {
	const most = 10
	var numbers []string
	for _, n := range indexes[:min(len(indexes), most)] {
		numbers = append(numbers, strconv.Itoa(n+1))
	}
	switch list := strings.Join(numbers, ", "); {
	case len(indexes) == 1:
		return "line " + list
	case len(indexes) > most:
		return fmt.Sprintf("lines %s and %d more", list, len(indexes)-most)
	default:
		return "lines " + list
	}
}

// identify knows a task by its whole title and its place, so ticking it and moving it within its list keep it the same.
func (doc *document) identify() {
	seen, title := identities{}, ""
	if n := slices.IndexFunc(doc.lines, func(l line) bool { return l.kind == headingLine && l.level == 1 }); n >= 0 {
		title = doc.lines[n].title()
	}
	former := doc.formerTasks()
	for _, e := range doc.entries {
		if e.Source != "" {
			continue
		}
		place := fold(title)
		if e.section >= 0 {
			place += "\n" + fold(doc.lines[e.section].title())
		}
		if e.parents != nil {
			place += "\n" + e.parents[0].Source
		}
		e.Source, e.Former = seen.next(place, e.Title), former[e.at]
		for n := e.last; doc.kind == headings && n > e.at && e.Former.Sources == nil; n-- {
			e.Former = former[n] // Each of its steps was a task, and the last stands for them.
		}
		if e.Former.Title == e.Title {
			e.Former.Title = ""
		}
	}
}

// bodyOf takes away the indent that puts lines under an item, and the > that keeps one from being an attribute.
func (doc *document) bodyOf(e *entry) string {
	first := doc.lines[e.at]
	indent := len(first.text) - len(strings.TrimLeft(first.text, " \t")) + 2
	var body []string
	for _, n := range e.body {
		text := doc.lines[n].text
		bare := strings.TrimLeft(text, " \t")
		switch quoted, isQuoted := strings.CutPrefix(bare, ">"); {
		case first.item == nil:
		case isQuoted && doc.lines[n].kind == proseLine:
			text = strings.TrimPrefix(quoted, " ")
		default:
			text = strings.TrimRight(text[min(indent, len(text)-len(bare)):], " \t")
		}
		body = append(body, text)
	}
	text := strings.Trim(strings.Join(body, "\n"), "\n")
	if first.item == nil { // A rule between two tasks is part of neither.
		text = strings.TrimSpace(strings.TrimSuffix("\n\n"+text, "\n\n---"))
	}
	return text
}
