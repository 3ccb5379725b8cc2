package taskfile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	afterNames     = `after|depends on|needs|blocked by`
	attributeNames = afterNames + `|priority|paths|gate|id`
)

var (
	// inTitle finds code, which is text, and then what may be attributes: in brackets, or after a dash at the title's end.
	inTitle = pattern("`[^`]*`" + `|(?:^|\s+)[(\[]([^()\[\]]*)[)\]]|\s+[-–—]\s*((?i:` + afterNames + `)\s*:[^()\[\]]*)$`)
	// nextAttribute finds where one attribute ends and another begins.
	nextAttribute = pattern(`(?i)(?:[,;]\s*|\s+)((?:` + attributeNames + `)\s*:)|[,;]\s*((?:` + afterNames + `)\s|P[0-4]\s*(?:$|[,;]))`)
	named         = pattern(`(?i)^(?:(` + attributeNames + `)\s*:|(` + afterNames + `)\s)\s*(.*)$`)
	onLine        = pattern(`(?i)^[*_]*(` + attributeNames + `|dependencies|blocked)[*_]*\s*:(?:[*_]+\s)?\s*(.*)$`)
	// mentionsOrder finds, in a title that is left as text, what its writer may have meant as a dependency.
	mentionsOrder = pattern(`(?i)\b(?:after\s*:|depends on\b|blocked by\b)`)
	plainID       = pattern(`^#?[\pL\pN_][\pL\pN_.-]*$`)
)

// attribute is a name in lower case, with "after" for all that mean it, and a value.
type attribute struct {
	name, value string
	// plain says that it can be nothing but an attribute, so a value that names no task is an error.
	plain bool
}

// group is text that is attributes as a whole, or else stays text: a part of a title, or a line of a body.
type group struct {
	attributes []attribute
	// line is the index of a body's line. It is 0 for the title from start to end.
	line, start, end int
}

func newAttribute(name, value string, plain bool) attribute {
	if name = strings.ToLower(name); slices.Contains(strings.Split(afterNames, "|"), name) {
		name = "after"
	}
	return attribute{name, strings.TrimSpace(value), plain}
}

// splitAttributes returns nil unless all of text is attributes.
func splitAttributes(text string, plain bool) (all []attribute) {
	text = strings.TrimSpace(text)
	starts := []int{0}
	for _, m := range nextAttribute().FindAllStringSubmatchIndex(text, -1) {
		starts = append(starts, max(m[2], m[4]))
	}
	for n, start := range starts {
		end := len(text)
		if n+1 < len(starts) {
			end = starts[n+1]
		}
		part := strings.TrimRight(text[start:end], ",; ")
		switch m := named().FindStringSubmatch(part); {
		case m != nil:
			all = append(all, newAttribute(m[1]+m[2], m[3], plain && m[1] != ""))
		case len(part) == 2 && part[0] == 'P' && part[1] >= '0' && part[1] <= '4':
			all = append(all, attribute{name: "priority", value: part})
		default:
			return nil
		}
	}
	return all
}

// findGroups notes what in a task may be attributes. Of its body those are its own lines, and the items right under it.
func (doc *document) findGroups(e *entry) {
	for _, m := range inTitle().FindAllStringSubmatchIndex(e.Title, -1) {
		rest := e.Title[m[1]:]
		isLink := strings.HasPrefix(rest, "(") && e.Title[m[1]-1] == ']'
		if start, end := max(m[2], m[4]), max(m[3], m[5]); start >= 0 && !isLink && e.Source == "" {
			if all := splitAttributes(e.Title[start:end], m[2] >= 0); all != nil {
				e.groups = append(e.groups, group{attributes: all, start: m[0], end: m[1]})
			}
		}
	}
	own := -1
	if doc.lines[e.at].item != nil {
		own = e.at
	}
	for _, n := range e.body {
		l := doc.lines[n]
		text := strings.TrimSpace(l.text)
		if l.item != nil && !l.item.boxed {
			text = l.item.title
		}
		if bare := strings.Trim(text, "*_"); strings.HasPrefix(text, "_") || strings.HasPrefix(text, "*") && !strings.Contains(bare, "*") {
			text = bare // The whole line is emphasised.
		}
		m := onLine().FindStringSubmatch(text)
		if m == nil || l.in != own || l.kind != proseLine && l.kind != itemLine || strings.EqualFold(m[1], "blocked") && e.Source == "" {
			continue
		}
		// Prose starts with a capital, as in "After: the page shows a spinner".
		e.groups = append(e.groups, group{attributes: []attribute{newAttribute(m[1], m[2], m[1] == strings.ToLower(m[1]))}, line: n})
	}
}

// readAttributes moves the attributes out of titles and bodies. Every other word stays where it is.
func (doc *document) readAttributes() error {
	for _, e := range doc.entries {
		doc.findGroups(e)
	}
	names := doc.newNames()
	titles, taken := map[*entry]string{}, map[int]bool{}
	for _, e := range doc.entries {
		title, from := "", 0
		for _, g := range e.groups {
			switch ok, err := doc.apply(e, g, names); {
			case err != nil:
				return err
			case ok && g.line == 0:
				title, from = title+e.Title[from:g.start], g.end
			case ok:
				taken[g.line] = true
			case g.line > 0 && !slices.Contains([]string{"id", "dependencies"}, g.attributes[0].name):
				doc.notices.Add("Line %d was kept as text, since its value does not fit the attribute %q.", g.line+1, g.attributes[0].name)
			}
		}
		titles[e] = cmp.Or(strings.TrimSpace(title+e.Title[from:]), e.Title)
		if words := mentionsOrder().FindString(titles[e]); words != "" && e.Source == "" {
			doc.notices.Add("Line %d keeps %q in its title as text, and waits for no task because of it.", e.Line, words)
		}
	}
	for _, e := range doc.entries {
		for _, g := range e.groups {
			// A line such as "id: string" is as likely a field of a record, unless a task refers to it.
			if a := g.attributes[0]; g.line > 0 && a.name == "id" && e.Source == "" && !names.used[fold(a.value)] {
				taken[g.line] = false
			}
		}
		e.Title, e.body = titles[e], slices.DeleteFunc(e.body, func(n int) bool { return taken[n] })
	}
	return nil
}

// apply gives a task all the attributes of a group, or none if one of the values does not fit.
func (doc *document) apply(e *entry, g group, names *names) (fits bool, err error) {
	changed := *e
	for _, a := range g.attributes {
		switch a.name {
		case "id":
			fits = plainID().MatchString(a.value)
		case "priority":
			changed.Priority, fits = readPriority(a.value)
		case "paths":
			for path := range strings.SplitSeq(a.value, ",") {
				bare := strings.Trim(path, " `")
				if fits = bare != "" && (e.Source != "" || !strings.Contains(bare, " ") || strings.ContainsAny(path, "/`")); !fits {
					break
				}
				changed.Paths = append(changed.Paths, bare)
			}
		case "gate":
			changed.Gate = strings.Trim(a.value, "`\"")
			fits = messages.IsPlainName(changed.Gate, messages.MaxGateName)
		case "blocked":
			changed.State, changed.Reason, fits = cmp.Or(e.State, messages.TaskBlocked), a.value, true
		default:
			fits, err = names.follow(&changed, a)
		}
		if !fits || err != nil {
			return false, err
		}
	}
	*e = changed
	return true, nil
}

// readPriority takes any number, so that one out of range is an error and not text.
func readPriority(value string) (*int, bool) {
	word := strings.TrimPrefix(fold(value), "p")
	if level := slices.Index([]string{"critical", "high", "medium", "low"}, word); level >= 0 {
		return &level, true
	}
	priority, err := strconv.Atoi(word)
	return &priority, err == nil
}
