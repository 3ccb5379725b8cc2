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
func (t *Table) checkTitle(rows []row, header int, start []byte) error {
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
	line := strings.SplitN(string(start), "\n", split.line+1)
	prose := len(line) >= split.line && t.separator != '|' && strings.Contains(line[split.line-1], string(t.separator)+" ")
	namedLikeAField := title == fieldName(title) && strings.ContainsFunc(split.cells[0].text, unicode.IsUpper)
	uneven := slices.ContainsFunc(below, func(r row) bool { return len(r.cells) != len(split.cells) })
	if !prose && !namedLikeAField && !uneven && !slices.ContainsFunc(split.cells, isValue) {
		return nil
	}
	return bad("line %d names one column, %q, and line %d has %d cells; put quotes around each value with %q in it, or delete line %d if it is a title",
		first.line, messages.Clip(title, 60), split.line, len(split.cells), t.separator, first.line)
}

// footer watches a table's rows for a remark below it, which a spreadsheet pads to look like a record.
type footer struct {
	// records describes the rows up to the last with more than a first value, and all every row so far.
	records, all firstValues
	// nextLine is where a row starts that no gap parts from the last.
	nextLine int
	// first is the first of the rows after the records, and remark the first of them that is unlike those.
	first, remark *row
}

// firstValues is what the first cells of some rows have in common.
type firstValues struct {
	rows, words int
	// prose says that some cell is no number, date or boolean, marked that some looks like a remark,
	// spaced that some row follows a gap, and lone that some has only a first value.
	prose, marked, spaced, lone bool
}

func (f *footer) take(r row) {
	c, apart := r.cell(0), f.all.rows > 0 && r.line > f.nextLine
	reach, _ := r.extent()
	words, marked := 0, strings.Contains(c.text, ": ") || strings.IndexAny(c.text, "#*(©") == 0
	for range strings.FieldsSeq(c.text) {
		words++
	}
	f.all = firstValues{f.all.rows + 1, max(f.all.words, words), f.all.prose || !isValue(c), f.all.marked || marked, f.all.spaced || apart, f.all.lone || reach == 1}
	f.nextLine = r.line + 1
	for _, c := range r.cells {
		f.nextLine += strings.Count(c.text, "\n") // A value that spans lines is no gap.
	}
	if reach > 1 {
		f.records, f.first, f.remark = f.all, nil, nil
		return
	}
	if f.first == nil {
		f.first = &row{r.line, []cell{c}}
	}
	if is := f.records; f.remark == nil && (apart && !is.spaced || !is.prose && !isValue(c) || marked && !is.marked || words > is.words+1) {
		f.remark = &row{r.line, []cell{c}}
	}
}

func (f *footer) check(t *Table) error {
	switch {
	case f.records.rows == 0 || f.first == nil:
	case f.remark != nil:
		return bad("line %d looks like a remark below the table (%q); delete it, or move it up if it is a record", f.remark.line, messages.Clip(f.remark.cells[0].text, 60))
	case !f.records.lone:
		t.note("Line %d has only a first value, %q, and is taken for a record.", f.first.line, messages.Clip(f.first.cells[0].text, 60))
	}
	return nil
}

func isTotals(r row) bool {
	isLabel := func(c cell) bool {
		return slices.ContainsFunc([]string{"total", "totals", "grand total", "sum"}, func(label string) bool { return strings.EqualFold(strings.TrimSuffix(c.text, ":"), label) })
	}
	at := slices.IndexFunc(r.cells, isLabel)
	if at < 0 || len(r.cells) == 1 {
		return false
	}
	for i, c := range r.cells {
		if i != at && c.kind != absent && number(c.text, '.') == "" && number(c.text, ',') == "" {
			return false
		}
	}
	return true
}
