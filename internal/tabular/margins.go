package tabular

import (
	"slices"
	"strings"
	"unicode"

	"github.com/crewlatch/crewlatch/messages"
)

// longestName is how many words a line may have and still pass for the name of a column.
const longestName = 3

func isValue(c cell) bool {
	return number(c.text, '.') != "" || number(c.text, ',') != "" || isDatetime(c.text) || len(c.text) > 1 && boolean(c.text) != ""
}

// checkTitle refuses a file in which what was taken for a title is as likely the
// header of one column whose values hold the separator, as in "name" above "Smith, John".
func (t *Table) checkTitle(rows []row, header int, data []byte) error {
	first, split := rows[0], rows[header]
	title := first.cells[0].text
	if header == 0 || t.separator == '\t' || split.line-first.line != header || len(strings.Fields(title)) > longestName ||
		slices.ContainsFunc(rows[:header], func(r row) bool { return len(r.cells) > 1 }) {
		return nil
	}
	below := rows[header+1 : min(len(rows), header+sampleRows)]
	for i, name := range split.cells {
		if len(below) > 0 && !isValue(name) && !slices.ContainsFunc(below, func(r row) bool { return r.cell(i).kind != absent && !isValue(r.cell(i)) }) {
			return nil // A name above numbers or dates shows the header.
		}
	}
	line := strings.SplitN(string(data[:min(len(data), 1<<16)]), "\n", split.line+1)
	prose := len(line) >= split.line && t.separator != '|' && strings.Contains(line[split.line-1], string(t.separator)+" ")
	namedLikeAField := title == fieldName(title) && strings.ContainsFunc(split.cells[0].text, unicode.IsUpper)
	uneven := slices.ContainsFunc(below, func(r row) bool { return len(r.cells) != len(split.cells) })
	if !prose && !namedLikeAField && !uneven && !slices.ContainsFunc(split.cells, isValue) {
		return nil
	}
	return bad("line %d names one column, %q, and line %d has %d cells; put quotes around each value with %q in it, or delete line %d if it is a title",
		first.line, messages.Clip(title, 60), split.line, len(split.cells), t.separator, first.line)
}

// checkFooter refuses a remark below a table of several columns, which a spreadsheet pads to look like a record.
func (t *Table) checkFooter(width int) error {
	lone := func(r row) bool {
		reach, _ := r.extent()
		return reach == 1
	}
	end := len(t.rows)
	for end > 0 && lone(t.rows[end-1]) {
		end--
	}
	if width < 2 || end == 0 || end == len(t.rows) {
		return nil
	}
	records, words, values, marked := t.rows[:end], 0, true, false
	remark := func(text string) bool { return strings.Contains(text, ": ") || strings.IndexAny(text, "#*(©") == 0 }
	apart := func(i int) bool { // A value that spans lines is no gap.
		lines := 1
		for _, c := range t.rows[i-1].cells {
			lines += strings.Count(c.text, "\n")
		}
		return t.rows[i].line > t.rows[i-1].line+lines
	}
	spaced := false
	for i, r := range records {
		c := r.cell(0)
		words, marked = max(words, len(strings.Fields(c.text))), marked || remark(c.text)
		values, spaced = values && isValue(c), spaced || i > 0 && apart(i)
	}
	for i := end; i < len(t.rows); i++ {
		c := t.rows[i].cells[0]
		if apart(i) && !spaced || values && !isValue(c) || remark(c.text) && !marked || len(strings.Fields(c.text)) > words+1 {
			return bad("line %d looks like a remark below the table (%q); delete it, or move it up if it is a record", t.rows[i].line, messages.Clip(c.text, 60))
		}
	}
	if !slices.ContainsFunc(records, lone) {
		t.note("Line %d has only a first value, %q, and is taken for a record.", t.rows[end].line, messages.Clip(t.rows[end].cells[0].text, 60))
	}
	return nil
}

func isTotals(r row) bool {
	labels := 0
	for _, c := range r.cells {
		switch word := strings.ToLower(strings.TrimSuffix(c.text, ":")); {
		case slices.Contains([]string{"total", "totals", "grand total", "sum"}, word):
			labels++
		case c.kind != absent && number(c.text, '.') == "" && number(c.text, ',') == "":
			return false
		}
	}
	return labels == 1 && len(r.cells) > 1
}
