package tabular

import (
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
	data []byte
	// base is where the decoder began. line is that of the byte at counted.
	base, counted, line int
	columnOf            map[string]int
}

// readJSON takes any sequence of objects and arrays of objects, or one object that wraps such an array.
func (t *Table) readJSON(data []byte) error {
	start, end := unwrap(data)
	r := &jsonReader{Table: t, Decoder: json.NewDecoder(bytes.NewReader(data[start:end])), data: data, base: start, line: 1, columnOf: map[string]int{}}
	if start > 0 {
		t.note("The records are those of the list on line %d; what stands around it is left out.", r.lineHere())
	}
	for inArray := false; ; {
		token, err := r.Token()
		switch {
		case errors.Is(err, io.EOF) && !inArray:
			t.bare = len(t.rows) == 1 && bytes.TrimSpace(data[start:end])[0] == '{'
			return nil
		case err != nil:
			return r.malformed(err)
		case token == json.Delim('[') && !inArray, token == json.Delim(']'):
			inArray = !inArray
		case token != json.Delim('{'):
			return bad("line %d: each record must be a JSON object", r.lineHere())
		default:
			if err := r.readRecord(); err != nil {
				return err
			}
		}
	}
}

// unwrap returns where the records lie in a file like {"total":2,"items":[{…},{…}]}, or else the whole file.
func unwrap(data []byte) (start, end int) {
	d := json.NewDecoder(bytes.NewReader(data))
	lists := 0
	if token, _ := d.Token(); token != json.Delim('{') {
		return 0, len(data)
	}
	for d.More() {
		var value messages.RawJSON
		if key, _ := d.Token(); key == entity.ID || d.Decode(&value) != nil {
			return 0, len(data)
		}
		if value[0] == '[' && bytes.TrimSpace(value[1:])[0] == '{' {
			lists, start, end = lists+1, int(d.InputOffset())-len(value), int(d.InputOffset())
		}
	}
	if rest := bytes.TrimSpace(data[d.InputOffset():]); lists != 1 || string(rest) != "}" {
		return 0, len(data)
	}
	return start, end
}

// hidesRecords reports whether the file is one object without an id that holds only collections, or a list of objects somewhere.
func (t *Table) hidesRecords() bool {
	if !t.bare || slices.ContainsFunc(t.columns, func(c *column) bool { return c.name == entity.ID }) {
		return false
	}
	cells := t.rows[0].cells
	return !slices.ContainsFunc(cells, func(c cell) bool { return c.kind != nested }) ||
		slices.ContainsFunc(cells, func(c cell) bool { return c.kind == nested && strings.Contains(c.text, "[{") })
}

func (r *jsonReader) lineHere() int {
	at := r.base + int(r.InputOffset())
	r.line, r.counted = r.line+bytes.Count(r.data[r.counted:at], []byte("\n")), at
	return r.line
}

func (r *jsonReader) malformed(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return bad("line %d: the JSON ends too early; the file may be cut off", r.lineHere())
	}
	return bad("line %d is not valid JSON: %v", r.lineHere(), err)
}

// readRecord reads the rest of an object.
func (r *jsonReader) readRecord() error {
	record := row{line: r.lineHere(), cells: make([]cell, len(r.columns))}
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
			if at, err = r.addColumn(key, record.line); err != nil {
				return err
			}
			r.columnOf[key] = at
		}
		record.cells = append(record.cells, make([]cell, len(r.columns)-len(record.cells))...)
		if record.cells[at].kind != absent {
			return bad("line %d: the record has two keys for the field %s", r.lineHere(), r.columns[at].name)
		}
		record.cells[at] = jsonCell(value)
	}
	if _, err := r.Token(); err != nil {
		return r.malformed(err)
	}
	r.rows = append(r.rows, record)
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
