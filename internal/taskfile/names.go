package taskfile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

var (
	// label is a short name at the start of a title, as in "2.1 Parse", "#12 Parse", "T3: Parse" or "api: Parse".
	label = pattern(`^\**(?:((?i:task |step |phase )?#?[A-Za-z]{0,5}-?\d+(?:\.\d+)*[a-z]?)[.:)]?|([\w-]+):)\**:?(?:\s+|$)`)
	// A reference may have a word before it and a remark after it, as in "Task 2 (the parser)".
	reference = pattern(`^(?:(?:tasks?|steps?|phases?) )?(.*?)(?: \(.*\))?$`)
	listed    = pattern(`\s*(?:[,&]|\band\b)\s*`)
	spanned   = pattern(`^(.*\d) ?(?:-|–|\.\.|to|through) ?(\D*\d.*)$`)
	numeric   = pattern(`^t?\d+(?:\.\d+)*$`)
)

// fold makes the spellings of one name equal.
func fold(name string) string {
	name = strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(oneLine(name)), "*", ""), "`", "")
	return strings.Trim(name, ` "'“”‘’#._`)
}

// names finds the tasks of a document by what others call them.
type names struct {
	entries []*entry
	// An id or a title as it is written wins over the other names.
	exact, loose map[string][]*entry
	// used has the names that were looked up, folded.
	used map[string]bool
}

func (doc *document) newNames() *names {
	n := &names{entries: doc.entries, exact: map[string][]*entry{}, loose: map[string][]*entry{}, used: map[string]bool{}}
	numbered := false
	for _, e := range doc.entries {
		title := e.Title
		var exact []string
		for _, g := range slices.Backward(e.groups) {
			if g.line == 0 {
				title = title[:g.start] + title[g.end:]
			}
			for _, a := range g.attributes {
				if a.name == "id" {
					exact = append(exact, a.value)
				}
			}
		}
		if e.Source == "" {
			exact = append(exact, oneLine(title))
		}
		loose := append([]string{e.Title, title, label().ReplaceAllString(title, ""), strings.TrimLeft(e.number, "0")}, exact...)
		if m := label().FindStringSubmatch(title); m != nil {
			loose = append(loose, m[1]+m[2])
		}
		if item := doc.lines[e.at].item; item != nil {
			loose = append(loose, item.number)
		}
		for i, name := range loose {
			loose[i] = fold(name)
			numbered = numbered || loose[i] != "" && strings.Trim(loose[i], "0123456789.") == ""
		}
		enter(n.exact, exact, e)
		enter(n.loose, loose, e)
	}
	for position, e := range doc.entries {
		if !numbered {
			n.loose[strconv.Itoa(position+1)] = []*entry{e}
		}
	}
	return n
}

func enter(index map[string][]*entry, names []string, e *entry) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if name != "" {
			index[name] = append(index[name], e)
		}
	}
}

// find returns the tasks that have a name. Where only one of them is under the same heading as from, it returns that.
func (n *names) find(from *entry, name string) []*entry {
	bare := fold(reference().FindStringSubmatch(fold(name))[1])
	n.used[fold(name)], n.used[bare] = true, true
	for _, found := range [][]*entry{n.exact[name], n.loose[fold(name)], n.loose[bare]} {
		if near := slices.DeleteFunc(slices.Clone(found), func(e *entry) bool { return e.section != from.section }); len(near) == 1 {
			return near
		} else if found != nil {
			return found
		}
	}
	return nil
}

// span returns the tasks of a range such as "T002-T005", or nil.
func (n *names) span(from *entry, name string) []*entry {
	if m := spanned().FindStringSubmatch(name); m != nil {
		if first, last := n.find(from, m[1]), n.find(from, m[2]); len(first) == 1 && len(last) == 1 && first[0].at < last[0].at {
			return n.entries[slices.Index(n.entries, first[0]) : slices.Index(n.entries, last[0])+1]
		}
	}
	return nil
}

// follow puts e after the tasks that an attribute names, and reports whether it names tasks and nothing else.
// The id of a task that the project has already is left for the hub.
func (n *names) follow(e *entry, a attribute) (fits bool, err error) {
	// "Dependencies" are as often libraries.
	certain := a.name != "dependencies"
	if slices.Contains([]string{"-", "none", "nothing"}, fold(a.value)) {
		e.ordered = certain
		return certain, nil
	}
	names, unknown, allNumbers := []string{a.value}, "", true
	if n.exact[a.value] == nil && n.loose[fold(a.value)] == nil {
		names = slices.DeleteFunc(listed().Split(a.value, -1), func(name string) bool { return name == "" })
	}
	for _, name := range names {
		found := n.find(e, name)
		if len(found) > 1 {
			return false, invalid("line %d comes after %q, which may be line %d or line %d; give that task an (id: NAME)",
				e.Line, name, found[0].Line, found[1].Line)
		}
		if found == nil {
			found = n.span(e, name)
		}
		for _, before := range found {
			e.before = append(e.before, &before.item)
		}
		switch {
		case found != nil:
		case strings.HasPrefix(fold(name), "task-") && messages.TaskNumber(fold(name)) > 0:
			e.After = append(e.After, fold(name))
		default:
			unknown = cmp.Or(unknown, name)
			allNumbers = allNumbers && numeric().MatchString(fold(reference().FindStringSubmatch(fold(name))[1]))
		}
	}
	if unknown != "" && certain && (a.plain || allNumbers) {
		return false, invalid("line %d comes after %q, which is no task's number, id or title; if that is meant as text, "+
			"put it on an indented line that starts with >", e.Line, unknown)
	}
	e.ordered = true
	return unknown == "" && len(names) > 0, nil
}
