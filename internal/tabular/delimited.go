package tabular

import (
	"bytes"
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

func newCSV(data []byte, separator rune, lazy bool) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(data))
	r.Comma, r.FieldsPerRecord, r.LazyQuotes, r.TrimLeadingSpace, r.ReuseRecord = separator, -1, lazy, separator != '\t', true
	return r
}

// findSeparator returns the one that splits the most rows into the same number of cells.
func findSeparator(data []byte) rune {
	best, bestRows, bestWidth := ',', 0, 0
	for _, separator := range separators {
		r, widths := newCSV(data, separator, true), map[int]int{}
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

func (t *Table) readDelimited(data []byte) error {
	number := 0
	for line := range bytes.Lines(data) {
		if number++; len(line) > maxLineBytes {
			return bad("line %d has %d bytes, and a record at most %d", number, len(line), messages.MaxRecordBytes)
		}
	}
	first, _, _ := bytes.Cut(data, []byte("\n"))
	if named, ok := strings.CutPrefix(strings.Trim(string(first), "\"\r"), "sep="); ok && len(named) == 1 && strings.Contains(separators, named) {
		t.separator, data = rune(named[0]), data[len(first):]
	} else {
		t.separator = findSeparator(data)
	}
	rows, err := split(data, t.separator)
	if err != nil {
		return err
	}
	if len(rows) == 0 {
		return bad("the file is empty")
	}
	at := findHeader(rows)
	header := rows[at]
	if err := t.checkTitle(rows, at, data); err != nil {
		return err
	}
	if err := t.takeHeader(header, rows[:at]); err != nil {
		return err
	}
	if t.rows = rows[at+1:]; t.separator == '|' && len(t.rows) > 0 && isRule(t.rows[0]) {
		t.rows = t.rows[1:]
	}
	width, _ := header.extent()
	if err := t.checkFooter(width); err != nil {
		return err
	}
	for _, r := range t.rows {
		if width > 1 && slices.EqualFunc(r.cells, header.cells, func(a, b cell) bool { return strings.Trim(a.text, "\ufeff\"") == b.text }) {
			return bad("line %d repeats the header; delete it", r.line)
		}
		if reach, _ := r.extent(); reach > len(header.cells) || len(r.cells) < width {
			return bad("line %d has %d cells, and the header on line %d has %d; a value with %q in it needs quotes",
				r.line, len(r.cells), header.line, width, t.separator)
		}
	}
	t.noteJoinedLines()
	if n := len(t.rows); n > 1 && isTotals(t.rows[n-1]) {
		return bad("line %d looks like a row of totals; delete it, or move it up if it is a record", t.rows[n-1].line)
	}
	return nil
}

// noteJoinedLines warns of a TSV that was written without quoting, where two stray quotes make one value of several records.
func (t *Table) noteJoinedLines() {
	if t.separator != '\t' {
		return
	}
	for _, r := range t.rows {
		if slices.ContainsFunc(r.cells, func(c cell) bool { return strings.Contains(c.text, "\n") && strings.Contains(c.text, "\t") }) {
			t.note("A quoted value that starts on line %d holds tabs and line ends. If those lines are records, remove the quote and import again.", r.line)
			return
		}
	}
}

// split returns the rows that are not empty.
func split(data []byte, separator rune) (rows []row, err error) {
	r := newCSV(data, separator, false)
	for {
		start := r.InputOffset()
		record, err := r.Read()
		var line int
		switch fault, failed := errors.AsType[*csv.ParseError](err); {
		case errors.Is(err, io.EOF):
			return rows, nil
		case errors.Is(err, csv.ErrBareQuote): // As in: 5" disk
			line = fault.StartLine
			record, _ = newCSV(data[start:r.InputOffset()], separator, true).Read()
			if len(record) > 0 && strings.HasSuffix(record[len(record)-1], "\n") {
				return nil, bad("line %d has a stray quote, and a quoted value that goes on past the line; put quotes around the value with the stray one, and double it", line)
			}
		case failed:
			return nil, bad("line %d: a quoted value is not closed, or has a quote in it that is not doubled", fault.StartLine)
		default:
			line, _ = r.FieldPos(0)
		}
		next := row{line, make([]cell, len(record))}
		for i, text := range record {
			if text = strings.TrimSpace(text); text != "" {
				next.cells[i] = cell{unguard(text), typed}
			}
		}
		if reach, _ := next.extent(); reach > 0 {
			rows = append(rows, next)
		}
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
		at, err := t.addColumn(c.text, header.line)
		if err != nil {
			return err
		}
		if at != i {
			return bad("line %d: the columns %q and %q would both be the field %s; rename one", header.line, t.columns[at].header, c.text, t.columns[at].name)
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
