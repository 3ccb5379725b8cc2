package tabular

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// maxInferredFilters leaves room for other entities' tools.
	maxInferredFilters = 16
	// longestLabel is the length in bytes past which a string is prose, to search and not to filter.
	longestLabel = 100
	// patience is how many more values may miss a type than fit it before a column is no longer tried for it.
	patience = 20
	// exactDigits is how many digits a float is sure to keep.
	exactDigits = 15
)

// Infer returns a declaration that every row fits.
func (t *Table) Infer(name string) (fields []messages.EntityField, err error) {
	if len(t.rows) == 0 {
		return nil, bad("the file has no records to infer a declaration from")
	}
	if t.hidesRecords() {
		return nil, bad("the file is one object, and it is not clear which part of it holds the records; save them as an array of objects, or put [ ] around it if it is one record")
	}
	filters := 0
	for i, c := range t.columns {
		longest := -1
		for _, r := range t.rows {
			if value := r.cell(i); value.kind != absent {
				longest = max(longest, len(value.text))
			}
		}
		if longest < 0 && c.header == "" {
			continue
		}
		f := messages.EntityField{Name: c.name, Type: t.inferType(i)}
		f.Searchable = f.Type == messages.FieldString && f.Name != entity.ID
		f.Filterable = f.Type != messages.FieldFloat && longest <= longestLabel
		if f.Filterable && (filters == maxInferredFilters || entity.CheckField(name, f) != nil) {
			f.Filterable = false
		}
		if fields = append(fields, f); f.Filterable {
			filters++
		}
	}
	if len(fields) > messages.MaxEntityFields {
		return nil, bad("the file has %d columns, and an entity at most %d fields; declare the ones that you need first", len(fields), messages.MaxEntityFields)
	}
	if err := t.widen(fields); err != nil {
		return nil, err
	}
	return fields, entity.Check(name, fields)
}

// widen makes floats of the columns that look like integers, as 1,250 does, in a file with decimal commas.
func (t *Table) widen(fields []messages.EntityField) error {
	converters, err := t.converters(fields)
	for column, c := range converters {
		if c.Type != messages.FieldInteger || c.reading != commaOrDay || c.Name == entity.ID {
			continue
		}
		if slices.ContainsFunc(t.rows, func(r row) bool { return strings.Contains(readings(c.Type, r.cell(column))[commaOrDay], ".") }) {
			fields[slices.Index(fields, c.EntityField)] = messages.EntityField{Name: c.Name, Type: messages.FieldFloat}
		}
	}
	return err
}

func (t *Table) inferType(column int) messages.FieldType {
	name := t.columns[column].name
	candidates := []messages.FieldType{messages.FieldInteger, messages.FieldFloat, messages.FieldBoolean, messages.FieldDatetime}
	if name == entity.ID {
		// An integer that is made for a row without an id could be that of another row.
		if slices.ContainsFunc(t.rows, func(r row) bool { return isNothing(r.cell(column).text) }) {
			return messages.FieldString
		}
		candidates = candidates[:1]
	}
	var spoiler *row
	for _, candidate := range candidates {
		fits, misses := 0, 0
		var miss *row
		for i := 0; i < len(t.rows) && misses < fits+patience; i++ {
			switch c := t.rows[i].cell(column); {
			case isNothing(c.text):
			case suggests(c, candidate, name == entity.ID):
				fits++
			default:
				if misses++; miss == nil {
					miss = &t.rows[i]
				}
			}
		}
		if fits > 0 && misses == 0 {
			return candidate
		}
		if fits > misses {
			spoiler = miss
		}
	}
	if spoiler != nil {
		t.note("%s is taken as a string because line %d holds %q.", name, spoiler.line, messages.Clip(spoiler.cell(column).text, 60))
	}
	return messages.FieldString
}

// suggests is stricter than reading a cell as a declared type: nothing that was written may be lost.
func suggests(c cell, t messages.FieldType, isID bool) bool {
	if c.kind == quoted && t != messages.FieldDatetime {
		return false
	}
	if strings.Count(c.text, ".") == 3 {
		if _, err := netip.ParseAddr(c.text); err == nil {
			return false // 192.168.100.200 is no number with points between its thousands.
		}
	}
	meanings := readings(t, c)
	return slices.ContainsFunc(meanings[:], func(text string) bool {
		if text == "" || entity.Parse(t, text) == nil {
			return false
		}
		if t == messages.FieldBoolean || t == messages.FieldDatetime {
			return len(c.text) > 1 // One letter is as likely a code.
		}
		unsigned := strings.TrimPrefix(text, "-")
		switch {
		case text[0] == '+' && digits(text[1:]) && len(text) > 7, len(unsigned) > 1 && unsigned[0] == '0' && digits(unsigned[1:2]):
			return false // A phone number or a postal code.
		case c.kind == typed && strings.Contains(c.text, "E") && digits(strings.Replace(c.text, "E", "", 1)):
			return false // A code such as 12E3.
		case t == messages.FieldInteger:
			// 1.000 is read as the file's decimal mark decides, which is not known yet.
			return digits(unsigned) && (meanings[0] == text || meanings[0] == "") || isID && strings.HasSuffix(text, ".0")
		default:
			return !digits(unsigned) || len(unsigned) <= exactDigits
		}
	})
}
