package tabular

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"io"
	"strings"

	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/messages"
)

// startsFormula reports whether a spreadsheet would compute text, or would without the apostrophes before it.
func startsFormula(text string) bool {
	text = strings.TrimLeft(text, "' \t\r\n")
	return text != "" && strings.ContainsAny(text[:1], "=+-@")
}

// guard keeps a string text in a spreadsheet, and unguard undoes that.
func guard(text string) string {
	if startsFormula(text) {
		return "'" + text
	}
	return text
}

func unguard(text string) string {
	if text[0] == '\'' && startsFormula(text) {
		return text[1:]
	}
	return text
}

// Writer writes records in one format.
type Writer struct {
	out     *bufio.Writer
	format  messages.ExportFormat
	columns []string
	table   *csv.Writer
	written int
}

// NewWriter starts a file with the records of a declaration.
func NewWriter(out io.Writer, format messages.ExportFormat, fields []messages.EntityField) (*Writer, error) {
	w := &Writer{out: bufio.NewWriter(out), format: format, columns: entity.Columns(fields)}
	switch format {
	case messages.ExportCSV, messages.ExportTSV:
		if w.table = csv.NewWriter(w.out); format == messages.ExportTSV {
			w.table.Comma = '\t'
		}
		return w, w.table.Write(w.columns)
	case messages.ExportJSON:
		return w, w.out.WriteByte('[')
	default:
		return w, format.Validate()
	}
}

// Write adds a record.
func (w *Writer) Write(record messages.RawJSON) (err error) {
	w.written++
	switch {
	case w.format == messages.ExportJSONLines:
		_, err = w.out.WriteString(string(record) + "\n")
	case w.format == messages.ExportJSON && w.written == 1:
		_, err = w.out.WriteString("\n" + string(record))
	case w.format == messages.ExportJSON:
		_, err = w.out.WriteString(",\n" + string(record))
	default:
		err = w.writeRow(record)
	}
	return err
}

func (w *Writer) writeRow(record messages.RawJSON) error {
	var values messages.Record
	if err := json.Unmarshal(record, &values); err != nil {
		return err
	}
	cells := make([]string, len(w.columns))
	for i, name := range w.columns {
		if cells[i], _ = entity.Text(values[name]); cells[i] != "" && values[name][0] == '"' {
			cells[i] = guard(cells[i])
		}
	}
	return w.table.Write(cells)
}

// Close ends the file and flushes it.
func (w *Writer) Close() (err error) {
	if w.format == messages.ExportJSON {
		_, err = w.out.WriteString("\n]\n")
	}
	if w.table != nil {
		w.table.Flush()
	}
	return cmp.Or(err, w.out.Flush())
}
