// Package tabular reads records from CSV, TSV, JSON and JSON Lines as people save them, and writes them again.
package tabular

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/crewlatch/crewlatch/internal/textfile"
	"github.com/crewlatch/crewlatch/messages"
)

// Limits of a file. It is kept in a temporary file and read several times, so that every row is checked before any is sent.
const (
	maxFileBytes = 512 << 20
	maxColumns   = 1000
	// maxLineBytes bounds a line of a table, whose cells cost many times their text. No record is that long.
	maxLineBytes = 4 * messages.MaxRecordBytes
	// maxValueBytes bounds what a parser reads for one row or value.
	maxValueBytes = 4 * maxLineBytes
	// edgeBytes is how much of a file's start and end tells its format.
	edgeBytes = 64 << 10
)

// Table is a file whose rows are known to be well formed, and whose values have no types yet. It must be closed.
type Table struct {
	// Notes say what was guessed or left out.
	Notes []string

	opts    messages.ImportOptions
	columns []*column
	// each visits the rows until visit returns false. A row is valid only during the visit.
	each  func(visit func(row) bool) error
	count int
	// separator is 0 for JSON.
	separator rune
	// hidesRecords is set for JSON that is one object, in which the records may lie somewhere.
	hidesRecords bool
	// evidence is what readEvidence has found, by field.
	evidence map[messages.EntityField]int
	spools   []*os.File
}

// Close frees the temporary files.
func (t *Table) Close() {
	for _, file := range t.spools {
		_ = file.Close()
	}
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
func (t *Table) Len() int { return t.count }

var errTooLarge = messages.Errorf(messages.TooLarge, "the file is larger than %d MiB; import it in parts", maxFileBytes>>20)

// Read tells the format from the contents.
func Read(r io.Reader, opts messages.ImportOptions) (*Table, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	if file, ok := r.(fs.File); ok {
		if info, err := file.Stat(); err == nil && info.Size() > maxFileBytes {
			return nil, errTooLarge
		}
	}
	t := &Table{opts: opts, evidence: map[messages.EntityField]int{}}
	if err := t.read(r); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Table) read(r io.Reader) error {
	text, longLine, err := t.decode(r)
	if err != nil {
		return err
	}
	text = unfence(text)
	switch start := bytes.TrimSpace(text.bytes(0, edgeBytes)); {
	case len(start) > 0 && looksLikeJSON(start):
		return t.readJSON(text)
	case longLine != nil:
		return longLine
	default:
		return t.readDelimited(text)
	}
}

var binaryFormats = map[string]string{
	"PK\x03\x04": "a workbook or a ZIP archive", "\xd0\xcf\x11\xe0": "an old Excel workbook", "\x1f\x8b": "compressed with gzip",
	"%PDF-": "a PDF", "PAR1\x15": "Parquet", "SQLite format 3": "an SQLite database",
}

// decode spools the file as UTF-8 whose lines end in \n or \r\n. longLine is about the first line that no table can have.
func (t *Table) decode(r io.Reader) (text region, longLine, err error) {
	limited := &io.LimitedReader{R: r, N: maxFileBytes + 1}
	raw := bufio.NewReader(limited)
	start, _ := raw.Peek(16)
	for magic, format := range binaryFormats {
		if bytes.HasPrefix(start, []byte(magic)) {
			return text, nil, bad("the file is %s; save its table as CSV or JSON", format)
		}
	}
	// No table has a NUL, so one in the first character is half of it.
	unmarked := ""
	switch {
	case len(start) < 4 || textfile.HasUTF16Mark(start):
	case string(start[:4]) == "\xff\xfe\x00\x00" || string(start[:2]) == "\x00\x00":
		return text, nil, bad("the file is UTF-32, or no text; save it as UTF-8")
	case start[0] == 0:
		unmarked = "utf-16be"
	case start[1] == 0:
		unmarked = "utf-16le"
	}
	decoded, err := textfile.NewReader(raw, cmp.Or(t.opts.Encoding, unmarked))
	if err != nil {
		return text, nil, err
	}
	out, err := t.newSpool()
	if err != nil {
		return text, nil, err
	}
	if longLine, err = copyLines(out, bufio.NewReaderSize(decoded, edgeBytes)); err != nil {
		return text, nil, err
	}
	if limited.N == 0 {
		return text, nil, errTooLarge
	}
	if err := decoded.Refusal(); err != nil {
		return text, nil, err
	}
	if decoded.Encoding != "" && t.opts.Encoding == "" {
		t.note("The file was read as %s.", decoded.Encoding)
	}
	err = out.finish()
	return out.all(), longLine, err
}

func copyLines(out *spool, in *bufio.Reader) (longLine, err error) {
	// The first line's end decides: a file whose lines end in \r can have \n in a cell.
	start, _ := in.Peek(edgeBytes)
	first, _, _ := bytes.Cut(start, []byte("\n"))
	ending := byte('\n')
	if bytes.Contains(bytes.TrimRight(first, "\r"), []byte("\r")) {
		ending = '\r'
	}
	for number, length := 1, 0; ; {
		piece, err := in.ReadSlice(ending)
		length += len(piece)
		if ending == '\r' && err == nil {
			piece[len(piece)-1] = '\n'
		}
		if _, failed := out.Write(piece); failed != nil {
			return nil, noRoom(failed)
		}
		if err == bufio.ErrBufferFull { //nolint:errorlint // it is never wrapped
			continue
		}
		if length > maxLineBytes && longLine == nil {
			longLine = bad("line %d has %d bytes, and a record at most %d", number, length, messages.MaxRecordBytes)
		}
		if number, length = number+1, 0; err == io.EOF { //nolint:errorlint // it is never wrapped
			return longLine, nil
		} else if err != nil {
			return nil, bad("the file cannot be read: %v", err)
		}
		if next, _ := in.Peek(1); ending == '\r' && string(next) == "\n" {
			_, _ = in.Discard(1)
		}
	}
}

// unfence removes a Markdown code fence around the text, and keeps the numbers of its lines.
func unfence(text region) region {
	const fence = "```"
	size := text.end - text.start
	head, tail := text.bytes(0, edgeBytes), text.bytes(size-edgeBytes, size)
	closed := bytes.TrimRightFunc(tail, unicode.IsSpace)
	if end := bytes.IndexByte(head, '\n'); end > 0 && bytes.HasPrefix(head, []byte(fence)) && bytes.HasSuffix(closed, []byte("\n"+fence)) {
		text.start, text.end = text.start+int64(end), text.end-int64(len(tail)-len(closed)+len(fence))
	}
	return text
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

func (t *Table) columnNamed(name string) int {
	return slices.IndexFunc(t.columns, func(c *column) bool { return c.name == name })
}

// addColumn adds a column for a header. If its name is in use it gets a number, and so a name that no header to come has.
func (t *Table) addColumn(header string, line int, toCome []cell) error {
	if len(t.columns) == maxColumns {
		return bad("line %d: there are more than %d columns", line, maxColumns)
	}
	own := fieldName(header)
	base := cmp.Or(own, fmt.Sprint("column_", len(t.columns)+1))
	name := base
	for n := 2; t.columnNamed(name) >= 0 || name != own && slices.ContainsFunc(toCome, func(c cell) bool { return fieldName(c.text) == name }); n++ {
		suffix := fmt.Sprint("_", n)
		name = base[:min(len(base), messages.MaxFieldName-len(suffix))] + suffix
	}
	if name != own && header != "" {
		t.note("Column %d, %q, is named %s.", len(t.columns)+1, messages.Clip(header, 80), name)
	}
	t.columns = append(t.columns, &column{name: name, header: header})
	return nil
}
