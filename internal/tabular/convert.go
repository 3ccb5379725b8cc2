package tabular

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/messages"
)

// Which of the two readings of a cell is meant. They index the result of readings.
const (
	pointOrMonth = 0
	commaOrDay   = 1
	undecided    = -1
)

// roundedBySpreadsheet is how a spreadsheet saves a number of twelve digits or more, of which it keeps six.
var roundedBySpreadsheet = regexp.MustCompile(`^-?\d[.,]\d{1,5}E\+1[1-8]$`)

// converter gives the cells of one column the type of its field.
type converter struct {
	messages.EntityField
	key     messages.RawJSON
	reading int
}

// Parts checks every row against a declaration, and returns the records as JSON arrays that each fit one upload.
func (t *Table) Parts(fields []messages.EntityField) (parts []messages.RawJSON, err error) {
	converters, err := t.converters(fields)
	if err != nil {
		return nil, err
	}
	var part, record []byte
	lineOfID := map[string]int{}
	for _, r := range t.rows {
		var id string
		if record, id, err = t.appendRecord(record[:0], r, converters, fields); err != nil {
			return nil, bad("line %d: %s", r.line, messages.AsError(err).Message)
		}
		if first, twice := lineOfID[id]; twice && id != "" {
			return nil, bad("line %d: the id %q is also on line %d", r.line, id, first)
		}
		lineOfID[id] = r.line
		if len(part)+len(record)+len(",]") > messages.MaxUploadPartBytes {
			parts, part = append(parts, append(part, ']')), nil
		}
		if part = append(part, ','); len(part) == 1 {
			part[0] = '['
		}
		part = append(part, record...)
	}
	if part != nil {
		parts = append(parts, append(part, ']'))
	}
	return parts, nil
}

func (t *Table) appendRecord(out []byte, r row, converters []converter, fields []messages.EntityField) (record []byte, id string, err error) {
	for i, c := range r.cells[:min(len(r.cells), len(converters))] {
		value, err := converters[i].convert(c, t.separator)
		if err == nil && value != nil && converters[i].Name == entity.ID {
			id, err = entity.RecordID(fields, value)
		}
		if err != nil {
			return nil, "", err
		}
		if value != nil {
			out = append(append(append(append(out, ','), converters[i].key...), ':'), value...)
		}
	}
	const idRoom = 64 // For an id that the hub makes.
	switch {
	case len(out) == 0:
		return nil, "", messages.Errorf(messages.InvalidInput, "the record has no values")
	case len(out)+idRoom > messages.MaxRecordBytes:
		return nil, "", messages.Errorf(messages.TooLarge, "the record has %d bytes as JSON; the limit is %d", len(out)+idRoom, messages.MaxRecordBytes)
	case id == "" && slices.ContainsFunc(converters, func(c converter) bool { return c.Name == entity.ID && c.Type == messages.FieldInteger }):
		return nil, "", messages.Errorf(messages.InvalidInput, "it has no id, and an integer made for it could be that of another row")
	}
	out[0] = '{'
	return append(out, '}'), id, nil
}

// converters pairs each column with its field. One that has none has no type.
func (t *Table) converters(fields []messages.EntityField) ([]converter, error) {
	all := make([]converter, len(t.columns))
	var headers, missing []string
	for i, c := range t.columns {
		f, declared := entity.Field(fields, c.name)
		// A field "userid" takes the column "userId", unless another column has its very name.
		if lower := strings.ToLower(c.header); !declared && !slices.ContainsFunc(t.columns, func(c *column) bool { return c.name == lower }) {
			f, _ = entity.Field(fields, lower)
		}
		f.Name = cmp.Or(f.Name, c.name)
		all[i], headers = converter{f, entity.Quote(f.Name), t.evidence(i, f.Type)}, append(headers, c.header)
	}
	for _, f := range fields {
		if !slices.ContainsFunc(all, func(c converter) bool { return c.Name == f.Name }) {
			missing = append(missing, f.Name)
		}
	}
	if len(missing) == len(fields) && len(t.rows) > 0 {
		return nil, bad("none of the columns (%s) is a declared field (%s)", messages.Clip(strings.Join(headers, ", "), 300), strings.Join(missing, ", "))
	}
	if missing != nil && len(t.rows) > 0 {
		t.note("The file has no column for %s.", strings.Join(missing, ", "))
	}
	for i, own := range slices.Clone(all) {
		all[i].reading = t.decide(own, all)
	}
	return all, nil
}

// evidence returns the reading of the first value that allows only one.
func (t *Table) evidence(column int, of messages.FieldType) int {
	if of != messages.FieldInteger && of != messages.FieldFloat && of != messages.FieldDatetime {
		return undecided
	}
	for _, r := range t.rows {
		if meanings := readings(of, r.cell(column)); meanings[0] != "" && meanings[1] == "" {
			return pointOrMonth
		} else if meanings[0] == "" && meanings[1] != "" {
			return commaOrDay
		}
	}
	return undecided
}

// decide goes by the option, then by the column's own values, and then by those of columns like it.
func (t *Table) decide(c converter, all []converter) int {
	isDate := c.Type == messages.FieldDatetime
	option := map[string]int{"point": pointOrMonth, "mdy": pointOrMonth, "comma": commaOrDay, "dmy": commaOrDay}
	if reading, given := option[t.opts.Decimal]; given && !isDate {
		return reading
	}
	if reading, given := option[t.opts.DateOrder]; given && isDate {
		return reading
	}
	for _, other := range append([]converter{c}, all...) {
		if other.reading != undecided && isDate == (other.Type == messages.FieldDatetime) {
			return other.reading
		}
	}
	return undecided
}

// convert returns nil for no value.
func (c converter) convert(value cell, separator rune) (messages.RawJSON, error) {
	switch {
	case value.kind == absent:
		return nil, nil
	case c.Type == "" && (value.kind == literal || value.kind == nested):
		return messages.RawJSON(value.text), nil
	case c.Type == "" || c.Type == messages.FieldString:
		return entity.Quote(value.text), nil
	case isNothing(value.text):
		return nil, nil
	}
	meanings, shown := readings(c.Type, value), entity.Quote(value.text)
	if c.Type == messages.FieldInteger && value.kind == typed && roundedBySpreadsheet.MatchString(value.text) {
		return nil, messages.Errorf(messages.InvalidInput, "%s holds %s, which a spreadsheet has rounded; format the column as text and save it again", c.Name, shown)
	}
	if c.reading == undecided && meanings[0] != meanings[1] {
		switch {
		case c.Type == messages.FieldDatetime:
			return nil, messages.Errorf(messages.InvalidInput, "%s holds %s, where the day or the month may come first; say which with --date-order dmy or mdy", c.Name, shown)
		case separator != 0 && separator != ',' || strings.Contains(value.text, ","): // In JSON and between commas, 1.234 is what programs mean by it.
			return nil, messages.Errorf(messages.InvalidInput, "%s holds %s, which may be %s or %s; say which with --decimal point or comma", c.Name, shown, meanings[0], meanings[1])
		}
	}
	if converted := entity.Parse(c.Type, meanings[max(c.reading, pointOrMonth)]); converted != nil {
		return converted, nil
	}
	if c.reading != undecided && entity.Parse(c.Type, meanings[1-c.reading]) != nil {
		return nil, messages.Errorf(messages.InvalidInput, "%s holds %s, which is spelled differently from the other values or from what the options say", c.Name, shown)
	}
	return nil, entity.Mismatch(c.EntityField, string(shown))
}
