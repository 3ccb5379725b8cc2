// Package tabular reads records from CSV, TSV, JSON and JSON Lines as people save them, and writes them again.
package tabular

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/unicode/norm"

	"github.com/crewlatch/crewlatch/messages"
)

// Limits of a file. It is held in memory, so that every row is checked before any is sent.
const (
	maxFileBytes = 512 << 20
	maxColumns   = 1000
	// maxLineBytes bounds a line of a table, whose cells cost many times their text. No record is that long.
	maxLineBytes = 4 * messages.MaxRecordBytes
)

// Table is a file that has been split into rows, whose values have no types yet.
type Table struct {
	// Notes say what was guessed or left out.
	Notes []string

	opts    messages.ImportOptions
	columns []*column
	rows    []row
	// separator is 0 for JSON.
	separator rune
	// bare is set for JSON that is one object, in no array.
	bare bool
}

type column struct {
	// name is the header as a field's name.
	name, header string
}

type row struct {
	line int
	// cells is indexed by column, and may be shorter.
	cells []cell
}

type cell struct {
	text string
	kind kind
}

type kind uint8

const (
	absent kind = iota
	// typed is text as someone typed it into a table, which can be of any type.
	typed
	// quoted is a JSON string, literal a number or boolean, and nested an array or object.
	quoted
	literal
	nested
)

func (r row) cell(column int) cell {
	if column < len(r.cells) {
		return r.cells[column]
	}
	return cell{}
}

func bad(format string, args ...any) error {
	return messages.Errorf(messages.InvalidInput, format+". Nothing was imported", args...)
}

func (t *Table) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

// Len returns the number of rows.
func (t *Table) Len() int { return len(t.rows) }

// Read tells the format from the contents.
func Read(r io.Reader, opts messages.ImportOptions) (*Table, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	tooLarge := messages.Errorf(messages.TooLarge, "the file is larger than %d MiB; import it in parts", maxFileBytes>>20)
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > maxFileBytes {
			return nil, tooLarge
		}
	}
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return nil, bad("the file cannot be read: %v", err)
	}
	if len(data) > maxFileBytes {
		return nil, tooLarge
	}
	t := &Table{opts: opts}
	if data, err = t.decode(data); err != nil {
		return nil, err
	}
	data = unfence(data)
	switch start := bytes.TrimSpace(data); {
	case len(start) == 0:
		return nil, bad("the file is empty")
	case looksLikeJSON(start):
		return t, t.readJSON(data)
	default:
		return t, t.readDelimited(data)
	}
}

var binaryFormats = map[string]string{
	"PK\x03\x04": "a workbook or a ZIP archive", "\xd0\xcf\x11\xe0": "an old Excel workbook", "\x1f\x8b": "compressed with gzip",
	"%PDF-": "a PDF", "PAR1\x15": "Parquet", "SQLite format 3": "an SQLite database",
}

// decode returns the file as UTF-8 whose lines end in \n or \r\n.
func (t *Table) decode(data []byte) ([]byte, error) {
	for magic, format := range binaryFormats {
		if bytes.HasPrefix(data, []byte(magic)) {
			return nil, bad("the file is %s; save its table as CSV or JSON", format)
		}
	}
	var err error
	switch start := string(data[:min(len(data), 2)]); {
	case len(data) < 4:
	case start == "\xff\xfe" && data[2] == 0 && data[3] == 0 || start == "\x00\x00":
		return nil, bad("the file is UTF-32, or no text; save it as UTF-8")
	case start == "\xfe\xff" || data[0] == 0:
		data, err = utf.UTF16(utf.BigEndian, utf.UseBOM).NewDecoder().Bytes(data)
	case start == "\xff\xfe" || data[1] == 0:
		data, err = utf.UTF16(utf.LittleEndian, utf.UseBOM).NewDecoder().Bytes(data)
	case !utf8.Valid(data):
		if line := foreignLine(data); line > 0 {
			return nil, bad("line %d is not UTF-8, and the file is not Windows-1252 either; save it as UTF-8", line)
		}
		t.note("The file is not UTF-8, and was read as Windows-1252.")
		data, err = charmap.Windows1252.NewDecoder().Bytes(data)
	}
	if err != nil {
		return nil, bad("the file's text cannot be decoded: %v", err)
	}
	// The first line's end decides: a file whose lines end in \r can have \n in a cell.
	if first, _, _ := bytes.Cut(data, []byte("\n")); bytes.Contains(bytes.TrimRight(first, "\r"), []byte("\r")) {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}

// foreignLine returns the first line that is not UTF-8, unless the file reads as
// Western text: there, letters beyond ASCII stand among ASCII ones, and never form UTF-8.
func foreignLine(data []byte) int {
	first, run, western := -1, 0, true
	for at := 0; at < len(data) && (western || first < 0); {
		r, size := utf8.DecodeRune(data[at:])
		if run++; r != utf8.RuneError || size > 1 {
			run = 0
		} else if first < 0 {
			first = at
		}
		western = western && size == 1 && run < 4
		at += size
	}
	if western {
		return 0
	}
	return 1 + bytes.Count(data[:first], []byte("\n"))
}

// unfence removes a Markdown code fence around the text, and keeps the numbers of its lines.
func unfence(data []byte) []byte {
	const fence = "```"
	text := bytes.TrimSpace(data)
	if end := bytes.IndexByte(text, '\n'); end > 0 && bytes.HasPrefix(data, []byte(fence)) && bytes.HasSuffix(text, []byte("\n"+fence)) {
		return text[end : len(text)-len(fence)]
	}
	return data
}

// fieldName turns "Due Date", "dueDate" and "Größe" into due_date and grosse. It is empty for a header with no Latin letter or digit.
func fieldName(header string) string {
	var name []rune
	var last rune
	for _, r := range strings.ReplaceAll(norm.NFKD.String(strings.TrimSpace(header)), "ß", "ss") {
		switch {
		case unicode.Is(unicode.Mn, r):
			continue
		case r == '_' || r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)):
			if last == ' ' && r != '_' && len(name) > 0 && name[len(name)-1] != '_' || unicode.IsLower(last) && unicode.IsUpper(r) {
				name = append(name, '_')
			}
			name, last = append(name, unicode.ToLower(r)), r
		default:
			last = ' '
		}
	}
	if len(name) > 0 && unicode.IsDigit(name[0]) {
		name = append([]rune{'_'}, name...)
	}
	return string(name[:min(len(name), messages.MaxFieldName)])
}

// addColumn returns the index of the column with the header's name, which is new if there was none.
func (t *Table) addColumn(header string, line int) (int, error) {
	name := fieldName(header)
	if name == "" {
		if name = fmt.Sprint("column_", len(t.columns)+1); header != "" {
			t.note("The column %q is named %s.", messages.Clip(header, 80), name)
		}
	}
	for i, c := range t.columns {
		if c.name == name {
			return i, nil
		}
	}
	if len(t.columns) == maxColumns {
		return 0, bad("line %d: there are more than %d columns", line, maxColumns)
	}
	t.columns = append(t.columns, &column{name: name, header: header})
	return len(t.columns) - 1, nil
}
