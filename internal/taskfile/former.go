package taskfile

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// Stores hold tasks whose Source release 0.2.0 made from a part of their title. These expressions, and fold, are
// part of that format.
const (
	formerPrefix = "md-"
	formerNames  = `after|depends on|depends|needs|requires|blocked by|priority|paths?|gate|id|key|blocked`
)

var (
	formerLabel      = pattern(`^\**(?:([A-Za-z]{0,5}-?\d+(?:\.\d+)*)[.:)]?|([\w-]+):)\**:?\s+`)
	formerAttributes = pattern(`(?i)\s*(?:[(\[](?:(?:(?:` + formerNames + `)\s*:|(after|needs)\s|(?:depends on|blocked by)\s)[^()\[\]]*|P[0-4])[)\]]` +
		`|(?:^|\s)[-–—]?\s*(?:after|depends on|blocked by)\s*:[^()\[\]]*$)`)
	formerKey = pattern(`(?i)^\s+(?:[-*+]\s+)?[*_]*key[*_]*\s*:[*_]*\s*(.*?)[*_]*\s*$`)
)

func formerTitle(title string) string {
	return strings.TrimSpace(formerAttributes().ReplaceAllString(title, ""))
}

func formerWords(title string) string {
	return fold(formerLabel().ReplaceAllString(formerTitle(title), "$2 "))
}

func formerSource(identity string, nth int) string {
	sum := sha256.Sum256(fmt.Append(nil, identity, nth))
	return fmt.Sprintf("%s%x", formerPrefix, sum[:8])
}

// IsFormer reports whether a stored task that has one of in's former sources is that task. Titles that differ only in
// their first word, as "IPv4 support" and "IPv6 support", had one source. A title that differs more has been edited.
func IsFormer(in messages.ImportedTask, stored messages.Task) bool {
	written := cmp.Or(in.Former.Title, in.Title)
	// Words such as "(after login)" were moved to the title's end if they named no task.
	kept := formerTitle(written)
	for _, m := range formerAttributes().FindAllStringSubmatch(written, -1) {
		if m[1] != "" && strings.Contains(stored.Title, m[0]) {
			kept += m[0]
		}
	}
	return oneLine(stored.Title) == oneLine(kept) ||
		strings.HasPrefix(stored.Source, formerPrefix) && formerWords(stored.Title) != formerWords(written)
}

// formerTasks gives, by line, what release 0.2.0 made of each item that it took for a task.
func (doc *document) formerTasks() map[int]messages.FormerTask {
	tasks, seen, heading := map[int]messages.FormerTask{}, map[string]int{}, ""
	boxed := slices.ContainsFunc(doc.lines, line.isBox)
	for n, l := range doc.lines {
		if l.kind == headingLine && strings.HasPrefix(strings.TrimSpace(l.text), "#") {
			heading = fold(l.text)
		}
		if key := formerKey().FindStringSubmatch(l.text); key != nil && tasks[l.in].Sources != nil && l.kind != codeLine {
			tasks[l.in].Sources[0] = key[1]
		}
		if l.item == nil || boxed && !l.isBox() || !boxed && l.in >= 0 {
			continue
		}
		written := l.item.title
		if l.item.optional {
			written = "* " + written
		}
		identity, parent := heading+"\n"+formerWords(written), l.in
		for parent >= 0 && tasks[parent].Sources == nil {
			parent = doc.lines[parent].in
		}
		if parent >= 0 {
			identity += "\n" + tasks[parent].Sources[0]
		}
		// Tasks with one identity were counted, and the file may have gained or lost one of them since.
		seen[identity]++
		nth := seen[identity]
		tasks[n] = messages.FormerTask{
			Title:   written,
			Sources: []string{formerSource(identity, nth), formerSource(identity, nth-1), formerSource(identity, nth+1)},
		}
	}
	return tasks
}
