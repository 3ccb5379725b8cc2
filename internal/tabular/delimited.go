package tabular

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

const (
	// separators has the comma last: where two fit equally well, it is the likelier to be part of a value.
	separators = "\t;|,"
	// sampleRows is how many rows tell the separator and the header.
	sampleRows = 50
)

func newCSV(text io.Reader, separator rune, lazy bool) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace, r.ReuseRecord = separator, -1, lazy, separator != '\t', true
	return r
}

// findSeparator returns the one that splits the most rows into the same number of cells.
func findSeparator(text region) rune {
	best, bestRows, bestWidth := ',', 0, 0
	for _, separator := range separators {
		r, widths := newCSV(io.LimitReader(text.reader(), maxValueBytes), separator, true), map[int]int{}
		for range sampleRows {
			if record, err := r.Read(); err == nil {
				widths[len(record)]++
			}
		}
		for width, rows := range widths {
			// In a file of one column, a sign that a few values hold is no separator. A comma must be quoted even there.
			if width > 1 && (rows >= widths[1] || rows > 1 && width > 2) && (rows > bestRows || rows == bestRows && width > bestWidth) {
				best, bestRows, bestWidth = separator, rows, width
			}
		}
	}
	return best
}

func (t *Table) readDelimited(text region) error {
	first, _, _ := bytes.Cut(text.bytes(0, edgeBytes), []byte("\n"))
	if named, ok := strings.CutPrefix(strings.Trim(string(first), "\"\r"), "sep="); ok && len(named) == 1 && strings.Contains(separators, named) {
		t.separator, text.start = rune(named[0]), text.start+int64(len(first))
	} else {
		t.separator = findSeparator(text)
	}
	var sample []row
	cells := 0
	err := split(text, t.separator, func(r row) bool {
		sample, cells = append(sample, row{r.line, slices.Clone(r.cells)}), cells+len(r.cells)
		return len(sample) < 2*sampleRows && cells < 2*sampleRows*maxColumns
	})
	if err != nil {
		return err
	}
	if len(sample) == 0 {
		return bad("the file is empty")
	}
	at := findHeader(sample)
	if err := t.checkTitle(sample, at, text.bytes(0, edgeBytes)); err != nil {
		return err
	}
	if err := t.takeHeader(sample[at], sample[:at]); err != nil {
		return err
	}
	above := sample[at].line
	if t.separator == '|' && at+1 < len(sample) && isRule(sample[at+1]) {
		above = sample[at+1].line
	}
	t.each = func(visit func(row) bool) error {
		return split(text, t.separator, func(r row) bool { return r.line <= above || visit(r) })
	}
	return t.checkRows(sample[at])
}

func (t *Table) checkRows(header row) error {
	width, _ := header.extent()
	var below footer
	var misfit, totals error
	joined := false
	err := t.each(func(r row) bool {
		t.count++
		below.take(r)
		switch reach, _ := r.extent(); {
		case misfit != nil:
		case width > 1 && slices.EqualFunc(r.cells, header.cells, func(a, b cell) bool { return strings.Trim(a.text, "\ufeff\"") == b.text }):
			misfit = bad("line %d repeats the header; delete it", r.line)
		case reach > len(header.cells) || len(r.cells) < width:
			misfit = bad("line %d has %d cells, and the header on line %d has %d; a value with %q in it needs quotes",
				r.line, len(r.cells), header.line, width, t.separator)
		}
		// In a TSV that was written without quoting, two stray quotes make one value of several records.
		if t.separator == '\t' && !joined && slices.ContainsFunc(r.cells, func(c cell) bool { return strings.Contains(c.text, "\n") && strings.Contains(c.text, "\t") }) {
			joined = true
			t.note("A quoted value that starts on line %d holds tabs and line ends. If those lines are records, remove the quote and import again.", r.line)
		}
		if totals = nil; t.count > 1 && isTotals(r) {
			totals = bad("line %d looks like a row of totals; delete it, or move it up if it is a record", r.line)
		}
		return true
	})
	if err == nil && width > 1 {
		err = below.check(t)
	}
	return cmp.Or(err, misfit, totals)
}

// split visits the rows that are not empty.
func split(text region, separator rune, visit func(row) bool) error {
	source := &budgeted{Reader: text.reader()}
	r := newCSV(source, separator, false)
	for next := (row{}); ; source.spent = 0 {
		start := r.InputOffset()
		record, err := r.Read()
		switch fault, failed := errors.AsType[*csv.ParseError](err); {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, csv.ErrBareQuote): // As in: 5" disk
			next.line = fault.StartLine
			record, _ = newCSV(bytes.NewReader(text.bytes(start, r.InputOffset())), separator, true).Read()
			if len(record) > 0 && strings.HasSuffix(record[len(record)-1], "\n") {
				return bad("line %d has a stray quote, and a quoted value that goes on past the line; put quotes around the value with the stray one, and double it", next.line)
			}
		case failed:
			return bad("line %d: a quoted value is not closed, or has a quote in it that is not doubled", fault.StartLine)
		case errors.Is(err, errLongValue):
			return bad("after line %d: a quoted value is not closed within %d bytes", next.line, maxValueBytes)
		case err != nil:
			return err
		default:
			next.line, _ = r.FieldPos(0)
		}
		if slices.ContainsFunc(record, func(text string) bool { return strings.Contains(text, "\n") }) {
			restoreCRLF(record, text.bytes(start, r.InputOffset()))
		}
		next.cells = next.cells[:0]
		for _, text := range record {
			value := cell{}
			if text = strings.TrimSpace(text); text != "" {
				value = cell{unguard(text), typed}
			}
			next.cells = append(next.cells, value)
		}
		if reach, _ := next.extent(); reach > 0 && !visit(next) {
			return nil
		}
	}
}

// restoreCRLF undoes what encoding/csv does to the line ends in a quoted value. raw is the record as the file has it.
func restoreCRLF(record []string, raw []byte) {
	raw = bytes.TrimLeft(raw, "\r\n")
	for i, text := range record {
		var whole strings.Builder
		for line := range strings.Lines(text) {
			content, ends := strings.CutSuffix(line, "\n")
			if whole.WriteString(content); ends {
				var original []byte
				if original, raw, _ = bytes.Cut(raw, []byte("\n")); bytes.HasSuffix(original, []byte("\r")) {
					whole.WriteByte('\r')
				}
				whole.WriteByte('\n')
			}
		}
		record[i] = whole.String()
	}
}

// extent returns how far a row's values reach, and how many it has.
func (r row) extent() (reach, filled int) {
	for i, c := range r.cells {
		if c.kind != absent {
			reach, filled = i+1, filled+1
		}
	}
	return reach, filled
}

// findHeader passes over titles: rows that are narrower than the table, or mostly empty.
func findHeader(rows []row) int {
	sample := rows[:min(len(rows), sampleRows)]
	var reaches []int
	for _, r := range sample[len(sample)/2:] {
		reach, _ := r.extent()
		reaches = append(reaches, reach)
	}
	slices.Sort(reaches)
	usual := reaches[(len(reaches)-1)/2]
	for i, r := range sample {
		reach, filled := r.extent()
		// A first row that names most columns is the header, even if the rows below it are too wide.
		// Two cells are a title only if something parts them from a table that is one wider.
		namesMost := i == 0 && (reach > 2 || len(r.cells) == 2 && filled == 2 && usual == 3 && len(rows) > 1 && rows[1].line == r.line+1)
		if (reach >= usual || namesMost) && (2*filled > reach || filled == reach-1) {
			return i
		}
	}
	return 0
}

func (t *Table) takeHeader(header row, above []row) error {
	for i, c := range header.cells {
		// Years can be names of columns, but not of the first.
		if isDatetime(c.text) || number(c.text, '.') != "" && (i == 0 || len(above) > 0 || strings.Contains(c.text, ".")) {
			return bad("line %d should name the columns, but holds the value %q; add a header that names each one", header.line, messages.Clip(c.text, 60))
		}
		if err := t.addColumn(c.text, header.line, header.cells[i+1:min(len(header.cells), maxColumns+1)]); err != nil {
			return err
		}
	}
	if len(above) > 0 {
		t.note("The header is on line %d; what stands above it is left out, from %q on.", header.line, messages.Clip(above[0].cells[0].text, 60))
	}
	return nil
}

// isRule reports whether a row is the line below the header of a Markdown table.
func isRule(r row) bool {
	return !slices.ContainsFunc(r.cells, func(c cell) bool {
		return c.kind != absent && (len(c.text) < len("---") || strings.Trim(c.text, ":-") != "")
	})
}
