package entities

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/internal/fulltext"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// shape is one version of an entity: its declaration, and where its records lie.
//
// Below the entity's cells, a record is at Str(""), Str(id), and each entry of
// the index at Str(field), Str(value), Str(id), where it holds the id.
type shape struct {
	messages.EntityRecord
	cells persistence.Cells
}

func shapeOf(tenant string, record messages.EntityRecord) shape {
	return shape{record, persistence.EntityCells(tenant, record.Name)}
}

func (s shape) exists() bool { return len(s.Fields) > 0 }

func (s shape) info() messages.EntityInfo {
	return messages.EntityInfo{Name: s.Name, Fields: s.Fields, Records: &s.Records, Tools: entity.ToolNames(s.Name, s.Fields)}
}

// ordered makes ids that are numbers sort as numbers, and before all others.
func ordered(id string) string {
	const longestNumber = 20
	if len(id) <= longestNumber && strings.Trim(id, "0123456789") == "" {
		return string(rune('A'+len(id))) + id
	}
	return "~" + id
}

func (s shape) rows() persistence.Key[[]byte] { return s.cells.Root.Str("") }

func (s shape) rowKey(id string) persistence.Key[[]byte] { return s.rows().Str(ordered(id)) }

// matches is the prefix of the index entries for a converted value. Accents match however they are composed.
func (s shape) matches(field string, value messages.RawJSON) persistence.Key[[]byte] {
	const longestInKey = 64
	if value = norm.NFC.Bytes(value); len(value) > longestInKey {
		sum := sha256.Sum256(value)
		value = append([]byte{'#'}, sum[:]...)
	}
	return s.cells.Root.Str(field).Str(string(value))
}

// row is a stored record. The zero row is none.
type row struct {
	id     string
	values messages.Record
	data   []byte
}

func decodeRow(data []byte) (r row, err error) {
	if len(data) == 0 {
		return r, nil
	}
	if err := json.Unmarshal(data, &r.values); err != nil {
		return r, fmt.Errorf("the store holds a record that cannot be read: %w", err)
	}
	r.id, _ = entity.Text(r.values[entity.ID])
	r.data = data
	return r, nil
}

func (s shape) row(snap persistence.Snapshot, id string) (row, error) {
	cell, _, err := s.rowKey(id).Get(snap)
	if err != nil {
		return row{}, err
	}
	return decodeRow(persistence.CellValue(cell, s.Version))
}

// eachRow visits the records in the order of their ids, from the first that is not before from.
func (s shape) eachRow(snap persistence.Snapshot, from string, visit func(row) (more bool, err error)) error {
	var failure error
	err := s.rows().Scan(snap, persistence.Range[[]byte]{From: s.rowKey(from)}, func(cell []byte) bool {
		r, err := decodeRow(persistence.CellValue(cell, s.Version))
		more := true
		if r.id != "" {
			more, err = visit(r)
		}
		failure = err
		return more && err == nil
	})
	if err != nil {
		return err
	}
	return failure
}

// newRow checks a record against the declaration. Undeclared fields are kept as they are.
func (s shape) newRow(id string, given messages.Record) (r row, err error) {
	r = row{id: id, values: maps.Clone(given)}
	maps.DeleteFunc(r.values, func(_ string, value messages.RawJSON) bool { return entity.Absent(value) })
	r.values[entity.ID] = entity.Quote(id)
	for _, f := range s.Fields {
		if value, present := r.values[f.Name]; present {
			if r.values[f.Name], err = entity.Convert(f, value); err != nil {
				return row{}, err
			}
		}
	}
	if converted, _ := entity.Text(r.values[entity.ID]); converted != id {
		return row{}, messages.Errorf(messages.InvalidInput, "as an integer its id would become %s", converted)
	}
	r.data = r.object(slices.Sorted(maps.Keys(r.values)))
	switch {
	case len(r.data) > messages.MaxRecordBytes:
		return row{}, messages.Errorf(messages.TooLarge, "it has %d bytes as JSON; the limit is %d", len(r.data), messages.MaxRecordBytes)
	case !json.Valid(r.data):
		return row{}, messages.Errorf(messages.InvalidInput, "it holds a value that is not JSON")
	}
	return r, nil
}

// object writes the named fields, with null for those that the record lacks.
func (r row) object(names []string) messages.RawJSON {
	out := append(make([]byte, 0, max(len(r.data), 128)), '{')
	for _, name := range names {
		out = append(append(out, entity.Quote(name)...), ':')
		if value, present := r.values[name]; present {
			out = append(out, value...)
		} else {
			out = append(out, "null"...)
		}
		out = append(out, ',')
	}
	out[len(out)-1] = '}'
	return out
}

// indexKeys returns where the index lists a record.
func (s shape) indexKeys(r row) (keys []persistence.Key[[]byte]) {
	for _, f := range s.Fields {
		if value, present := r.values[f.Name]; present && f.Filterable {
			keys = append(keys, s.matches(f.Name, value).Str(ordered(r.id)))
		}
	}
	return keys
}

// terms returns what a search finds a record by.
func (s shape) terms(analyzer *fulltext.Analyzer, r row) []string {
	var all strings.Builder
	for _, f := range s.Fields {
		if f.Searchable {
			value, _ := entity.Text(r.values[f.Name])
			all.WriteString(value + "\n")
		}
	}
	return analyzer.Terms(all.String())
}
