package taskfile

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/crewlatch/crewlatch/messages"
)

// A checklist is read line by line, and not as CommonMark: people type "-[ ]", "[]" and uneven indents, which that takes for prose.
const attributeNames = `after|depends on|depends|needs|requires|blocked by|priority|paths?|gate|id|key|blocked`

// pattern compiles on first use, since most processes read no plan.
func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

var (
	checkbox = pattern(`^(?:[-*+•–—]|(\d+)[.)])?\s*(?:\[\s*([xX✓✔~/-]?)\s*\]|(☐|☑|☒|✅))(?:\s+|$|([^(:\[\s]))`)
	bullet   = pattern(`^(?:[-*+•–—]|(\d+)[.)])\s+`)
	// label is a short name at the start of a title, as in "2.1 Parse", "T3: Parse" or "api: Parse".
	label = pattern(`^\**(?:([A-Za-z]{0,5}-?\d+(?:\.\d+)*)[.:)]?|([\w-]+):)\**:?\s+`)
	// inTitle finds attributes in brackets, or else at the title's end. onLine finds one that has a line to itself.
	inTitle = pattern(`(?i)\s*(?:[(\[]((?:(?:` + attributeNames + `)\s*:|(?:after|depends on|needs|blocked by)\s)[^()\[\]]*|P[0-4])[)\]]|(?:^|\s)[-–—]?\s*((?:after|depends on|blocked by)\s*:[^()\[\]]*$))`)
	onLine  = pattern(`(?i)^(?:[-*+]\s+)?[*_]*(` + attributeNames + `)[*_]*\s*:[*_]*\s*(.*?)[*_]*$`)
	named   = pattern(`(?i)^(` + attributeNames + `)\b\s*(:?)\s*(.*)$`)
	listed  = pattern(`\s*(?:[,&]|\band\b)\s*`)
	keyed   = pattern(`\s*<!-- (key: .*) -->$`)
)

// entry is an item while its file is being read.
type entry struct {
	item
	indent  int
	heading string
	// names are those by which others may refer to it, and needs its own references.
	names []string
	needs []reference
	body  []string
}

// reference is the text after "after". One with prose is just part of the title unless it names tasks, as in "Redirect (after login)".
type reference struct{ text, prose string }

func readMarkdown(text []byte) ([]*item, error) {
	if !utf8.Valid(text) {
		return nil, invalid("the file is not UTF-8; save it as that")
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\u200b", "", "\x1a", "").Replace(string(text)), "\n")
	entries, err := scan(lines, checkbox())
	if len(entries) == 0 && err == nil {
		entries, err = scan(lines, bullet())
	}
	if err != nil {
		return nil, err
	}
	seen, byName, items := map[string]int{}, map[string][]*entry{}, []*item{}
	for _, e := range entries {
		// A task is known by its words and its place, so ticking, renumbering and reordering keep it the same.
		plain := fold(label().ReplaceAllString(e.Title, "$2 "))
		identity := e.heading + "\n" + plain
		if e.parent != nil {
			identity += "\n" + e.parent.Source
		}
		seen[identity]++
		sum := sha256.Sum256(fmt.Append(nil, identity, seen[identity]))
		e.Source, e.Body = cmp.Or(e.Source, fmt.Sprintf("md-%x", sum[:8])), strings.Trim(strings.Join(e.body, "\n"), "\n")
		for _, name := range slices.Compact(slices.Sorted(slices.Values(append(e.names, fold(e.Title), fold(label().ReplaceAllString(e.Title, "")))))) {
			byName[name] = append(byName[name], e)
		}
		items = append(items, &e.item)
	}
	if !slices.ContainsFunc(entries, func(e *entry) bool { return slices.ContainsFunc(e.names, isNumber) }) {
		for n, e := range entries {
			byName[strconv.Itoa(n+1)] = []*entry{e}
		}
	}
	for _, e := range entries {
		if err := e.resolve(byName); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func isNumber(name string) bool { return name != "" && strings.Trim(name, "0123456789.") == "" }

// fold makes the spellings of one name equal.
func fold(name string) string {
	name = strings.ToLower(strings.Join(strings.Fields(name), " "))
	return strings.Trim(strings.NewReplacer("*", "", "`", "").Replace(name), ` "'“”‘’#._`)
}

// scan takes the lines that start with marker for tasks, and what is indented under one for its details.
func scan(lines []string, marker *regexp.Regexp) (entries []*entry, err error) {
	var open []*entry
	var heading, closer string
	for n, line := range lines {
		text := strings.TrimSpace(line)
		indent := len(strings.ReplaceAll(line[:len(line)-len(strings.TrimLeft(line, " \t"))], "\t", "    "))
		literal := closer != ""
		switch {
		case literal && strings.Contains(text, closer):
			closer = ""
		case literal:
		case (strings.HasPrefix(text, "```") || strings.HasPrefix(text, "~~~")) && !strings.Contains(text[3:], text[:3]):
			literal, closer = true, text[:3]
		case strings.HasPrefix(text, "<!--") && !strings.Contains(text, "-->"):
			literal, closer = true, "-->"
		}
		// One space more is a slip of the hand, and not a level.
		for text != "" && len(open) > 0 && indent <= open[len(open)-1].indent+1 {
			open = open[:len(open)-1]
		}
		match := marker.FindStringSubmatch(text)
		switch {
		case match != nil && !literal && (marker == checkbox() || len(open) == 0):
			match = append(match, "", "", "")
			title := match[4] + text[len(match[0]):]
			if title == "" {
				continue
			}
			e := &entry{indent: indent, heading: heading}
			if e.Line, e.State = n+1, stateOf(match[2]+match[3]); len(open) > 0 {
				e.parent = &open[len(open)-1].item
			}
			err = e.setTitle(title, match[1])
			entries, open = append(entries, e), append(open, e)
		case len(open) > 0:
			e := open[len(open)-1]
			if attribute := onLine().FindStringSubmatch(text); attribute != nil && !literal {
				err = e.set(attribute[1], attribute[2], "")
			} else {
				e.addToBody(line, literal)
			}
		case strings.HasPrefix(text, "#") && !literal:
			heading = fold(text)
		}
		if err != nil {
			return nil, invalid("line %d: %v", n+1, err)
		}
	}
	return entries, nil
}

func stateOf(mark string) messages.TaskState {
	switch mark {
	case "x", "X", "✓", "✔", "☑", "☒", "✅":
		return messages.TaskDone
	case "-", "~":
		return messages.TaskCancelled
	default:
		return ""
	}
}

func (e *entry) addToBody(line string, literal bool) {
	if quoted, ok := strings.CutPrefix(strings.TrimLeft(line, " \t"), ">"); ok && !literal {
		line = strings.TrimPrefix(quoted, " ")
	} else if text := strings.TrimLeft(line, " \t"); len(line)-len(text) > e.indent+2 {
		line = strings.TrimRight(line[e.indent+2:], " \t")
	} else {
		line = strings.TrimSpace(text)
	}
	e.body = append(e.body, line)
}

func (e *entry) setTitle(title, number string) (err error) {
	if key := keyed().FindStringSubmatch(title); key != nil { // An export has its attributes on lines of their own.
		e.Title, e.Source = strings.TrimSuffix(title, key[0]), strings.TrimPrefix(key[1], "key: ")
		return nil
	}
	for _, found := range inTitle().FindAllStringSubmatch(title, -1) {
		title = strings.Replace(title, found[0], "", 1)
		for part := range strings.SplitSeq(found[1]+found[2], ";") {
			attribute, prose := named().FindStringSubmatch(strings.TrimSpace(part)), ""
			switch {
			case attribute == nil && len(part) == 2:
				attribute = []string{"", "priority", ":", part}
			case attribute == nil:
				return fmt.Errorf("%q is not one of after, priority, paths, gate and id", strings.TrimSpace(part))
			case attribute[2] == "" && !strings.Contains(attribute[1], " "):
				prose = found[0]
			}
			err = cmp.Or(err, e.set(attribute[1], attribute[3], prose))
		}
	}
	e.Title = strings.TrimSpace(title)
	if short := label().FindStringSubmatch(e.Title); short != nil {
		e.names = append(e.names, fold(short[1]+short[2]))
	}
	if number != "" {
		e.names = append(e.names, number)
	}
	return err
}

func (e *entry) set(name, value, prose string) error {
	switch value = strings.TrimSpace(value); strings.ToLower(name) {
	case "priority":
		word := strings.TrimPrefix(fold(value), "p")
		priority, err := strconv.Atoi(word)
		if level := slices.Index([]string{"critical", "high", "medium", "low"}, word); level >= 0 {
			priority, err = level, nil
		}
		if e.Priority = &priority; err != nil {
			return fmt.Errorf("the priority %q is not one of 0 to %d, critical, high, medium and low", value, messages.LowestPriority)
		}
	case "path", "paths":
		for path := range strings.SplitSeq(value, ",") {
			if path = strings.Trim(path, " `"); path != "" {
				e.Paths = append(e.Paths, path)
			}
		}
	case "gate":
		e.Gate = strings.Trim(value, "`\"")
	case "id":
		e.names = append(e.names, fold(value))
	case "key":
		e.Source = value
	case "blocked":
		e.State, e.Reason = cmp.Or(e.State, messages.TaskBlocked), value
	default:
		e.needs = append(e.needs, reference{value, prose})
	}
	return nil
}

// resolve turns references into sources. The id of a task that the project has already is left for the hub.
func (e *entry) resolve(byName map[string][]*entry) error {
	for _, need := range e.needs {
		names := []string{need.text}
		if byName[fold(need.text)] == nil {
			names = listed().Split(need.text, -1)
		}
		var after []string
		var failure error
		for _, name := range names {
			found := byName[fold(name)]
			if found == nil {
				found = byName[fold(strings.TrimPrefix(strings.TrimPrefix(fold(name), "tasks "), "task "))]
			}
			if near := slices.DeleteFunc(slices.Clone(found), func(other *entry) bool { return other.heading != e.heading }); len(near) == 1 {
				found = near
			}
			switch {
			case len(found) == 1:
				after = append(after, found[0].Source)
			case len(found) > 1:
				return invalid("line %d comes after %q, which may be line %d or line %d; give that task an (id: NAME)", e.Line, name, found[0].Line, found[1].Line)
			case strings.HasPrefix(fold(name), "task-"):
				after = append(after, fold(name))
			case !slices.Contains([]string{"", "-", "none", "nothing"}, fold(name)):
				failure = invalid("line %d comes after %q, which is no task's number, id or title; if that is meant as text, put it on an indented line that starts with >", e.Line, name)
			}
		}
		switch {
		case failure == nil:
			e.After = append(e.After, after...)
		case need.prose != "" && after == nil && !isNumber(fold(names[0])):
			e.Title += need.prose
		default:
			return failure
		}
	}
	return nil
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// WriteMarkdown writes whole tasks as a checklist.
func WriteMarkdown(w io.Writer, tasks []messages.Task) error {
	out, exported := bufio.NewWriter(w), map[string]bool{}
	for _, t := range tasks {
		exported[t.ID] = true
	}
	for _, t := range tasks {
		mark := cmp.Or(map[messages.TaskState]string{messages.TaskDone: "x", messages.TaskCancelled: "-"}[t.State], " ")
		fmt.Fprintf(out, "- [%s] %s <!-- key: %s -->\n", mark, oneLine(t.Title), oneLine(t.Key()))
		attribute := func(name, value string, given bool) {
			if given {
				fmt.Fprintf(out, "  - %s: %s\n", name, oneLine(value))
			}
		}
		after := slices.DeleteFunc(slices.Clone(t.After), func(id string) bool { return !exported[id] })
		attribute("id", t.ID, true)
		attribute("after", strings.Join(after, ", "), len(after) > 0)
		attribute("priority", strconv.Itoa(t.Priority), t.Priority != messages.DefaultPriority)
		attribute("paths", strings.Join(t.Paths, ", "), len(t.Paths) > 0)
		attribute("gate", t.Gate, t.Gate != "")
		attribute("blocked", t.Reason, t.State == messages.TaskBlocked)
		for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(t.Body)) {
			fmt.Fprintf(out, "  > %s\n", strings.TrimSuffix(line, "\n"))
		}
	}
	return out.Flush()
}
