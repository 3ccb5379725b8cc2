package tabular

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/messages"
)

// looksLikeJSON tells JSON from a table whose first header is as in [id].
func looksLikeJSON(text []byte) bool {
	rest := bytes.TrimSpace(text[1:])
	return text[0] == '{' || bytes.HasPrefix(text, []byte("//")) || text[0] == '[' && (len(rest) == 0 || bytes.IndexByte([]byte(`{[]"/0123456789`), rest[0]) >= 0)
}

type jsonReader struct {
	*Table
	*json.Decoder
	source *budgeted
	// columnOf lasts from one reading of the file to the next.
	columnOf map[string]int
	// lines follows the decoder through the whole file. line is that of the byte at counted, and base is where the decoder began.
	lines         *bufio.Reader
	base, counted int64
	line          int
}

// readJSON takes any sequence of objects and arrays of objects, or one object that wraps such an array.
func (t *Table) readJSON(text region) error {
	records, columnOf := unwrap(text), map[string]int{}
	open := func() *jsonReader {
		source := &budgeted{Reader: records.reader()}
		return &jsonReader{Table: t, Decoder: json.NewDecoder(source), source: source, columnOf: columnOf, lines: text.reader(), base: records.start - text.start, line: 1}
	}
	if records != text {
		t.note("The records are those of the list on line %d; what stands around it is left out.", open().lineHere())
	}
	t.each = func(visit func(row) bool) error { return open().readRecords(visit) }
	bare := bytes.HasPrefix(bytes.TrimSpace(records.bytes(0, edgeBytes)), []byte("{"))
	return t.each(func(r row) bool {
		t.count++
		t.hidesRecords = bare && t.count == 1 && t.columnNamed(entity.ID) < 0 && holdsCollections(r)
		return true
	})
}

func (r *jsonReader) readRecords(visit func(row) bool) error {
	var record row
	for inArray := false; ; r.source.spent = 0 {
		token, err := r.Token()
		switch {
		case errors.Is(err, io.EOF) && !inArray:
			return nil
		case err != nil:
			return r.malformed(err)
		case token == json.Delim('[') && !inArray, token == json.Delim(']'):
			inArray = !inArray
		case token != json.Delim('{'):
			return bad("line %d: each record must be a JSON object", r.lineHere())
		default:
			if err := r.readRecord(&record); err != nil || !visit(record) {
				return err
			}
		}
	}
}

// unwrap returns where the records lie in a file like {"total":2,"items":[{…},{…}]}, or else the whole file.
func unwrap(text region) region {
	source := &budgeted{Reader: text.reader()}
	d, list, lists := json.NewDecoder(source), text, 0
	if token, _ := d.Token(); token != json.Delim('{') {
		return text
	}
	for d.More() {
		key, _ := d.Token()
		opening, err := d.Token()
		if key == entity.ID || err != nil {
			return text
		}
		start, ofObjects := d.InputOffset()-1, false
		if _, nests := opening.(json.Delim); !nests {
			continue
		}
		for n := 0; d.More(); n++ {
			var item messages.RawJSON
			if opening == json.Delim('{') {
				_, _ = d.Token()
			}
			if source.spent = 0; d.Decode(&item) != nil {
				return text
			}
			ofObjects = ofObjects || n == 0 && opening == json.Delim('[') && item[0] == '{'
		}
		if _, err := d.Token(); err != nil {
			return text
		}
		if ofObjects {
			lists, list.start, list.end = lists+1, text.start+start, text.start+d.InputOffset()
		}
	}
	closing, _ := d.Token()
	if _, err := d.Token(); lists != 1 || closing != json.Delim('}') || !errors.Is(err, io.EOF) {
		return text
	}
	return list
}

// holdsCollections reports whether a record has only collections, or a list of objects somewhere.
func holdsCollections(r row) bool {
	return !slices.ContainsFunc(r.cells, func(c cell) bool { return c.kind != nested }) ||
		slices.ContainsFunc(r.cells, func(c cell) bool { return c.kind == nested && strings.Contains(c.text, "[{") })
}

func (r *jsonReader) lineHere() int {
	for at := r.base + r.InputOffset(); r.counted < at; {
		passed, _ := r.lines.Peek(int(min(at-r.counted, spoolBuffer)))
		if len(passed) == 0 {
			break
		}
		r.line, r.counted = r.line+bytes.Count(passed, []byte("\n")), r.counted+int64(len(passed))
		_, _ = r.lines.Discard(len(passed))
	}
	return r.line
}

func (r *jsonReader) malformed(err error) error {
	switch {
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return bad("line %d: the JSON ends too early; the file may be cut off", r.lineHere())
	case errors.Is(err, errLongValue):
		return bad("line %d: one object has over %d bytes, and a record at most %d; if the records lie inside it, save them as an array of objects",
			r.lineHere(), maxValueBytes, messages.MaxRecordBytes)
	default:
		return bad("line %d is not valid JSON: %v", r.lineHere(), err)
	}
}

// readRecord reads the rest of an object.
func (r *jsonReader) readRecord(record *row) error {
	record.line, record.cells = r.lineHere(), record.cells[:0]
	var keys []string
	for r.More() {
		token, err := r.Token()
		var value messages.RawJSON
		if err == nil {
			err = r.Decode(&value)
		}
		if err != nil {
			return r.malformed(err)
		}
		key, _ := token.(string)
		at, known := r.columnOf[key]
		if !known {
			at = r.columnNamed(fieldName(key))
		}
		// Records may spell one field's key differently, but two keys of one record are two fields.
		if at < 0 || record.cell(at).kind != absent {
			if slices.Contains(keys, key) {
				return bad("line %d: the record has the key %q twice", r.lineHere(), messages.Clip(key, 80))
			}
			at, known = len(r.columns), false
			if err := r.addColumn(key, record.line, nil); err != nil {
				return err
			}
		}
		if !known {
			r.columnOf[key] = at
		}
		record.cells = append(record.cells, make([]cell, len(r.columns)-len(record.cells))...)
		record.cells[at], keys = jsonCell(value), append(keys, key)
	}
	if _, err := r.Token(); err != nil {
		return r.malformed(err)
	}
	return nil
}

func jsonCell(value messages.RawJSON) cell {
	switch text, scalar := entity.Text(value); {
	case entity.Absent(value):
		return cell{}
	case !scalar:
		return cell{string(messages.MustJSON(value)), nested}
	case value[0] == '"':
		return cell{text, quoted}
	default:
		return cell{text, literal}
	}
}
