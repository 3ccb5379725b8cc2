package tabular

import (
	"cmp"
	"hash/maphash"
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

// Parts are JSON arrays of records that each fit one upload. They last until their Table is closed.
type Parts struct {
	all  region
	ends []int64
}

// Len returns the number of parts.
func (p Parts) Len() int { return len(p.ends) - 1 }

// Part returns one, counted from 0.
func (p Parts) Part(i int) messages.RawJSON { return p.all.bytes(p.ends[i], p.ends[i+1]) }

// Parts checks every row against a declaration, and returns the records.
func (t *Table) Parts(fields []messages.EntityField) (Parts, error) {
	converters, err := t.converters(fields)
	if err != nil {
		return Parts{}, err
	}
	out, err := t.newSpool()
	if err != nil {
		return Parts{}, err
	}
	ids := idSet{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
	if ids.spool, err = t.newSpool(); err != nil {
		return Parts{}, err
	}
	var record []byte
	var refused error
	ends, size, number := []int64{0}, 0, 0
	endPart := func() {
		if size > 0 {
			_ = out.WriteByte(']')
			ends, size = append(ends, ends[len(ends)-1]+int64(size)+1), 0
		}
	}
	err = t.each(func(r row) bool {
		number++
		var id string
		if record, id, refused = t.appendRecord(record[:0], r, converters, fields); refused != nil {
			refused = bad("line %d: %s", r.line, messages.AsError(refused).Message)
			return false
		}
		if id != "" {
			ids.add(id, number)
		}
		if size+len(record)+len(",]") > messages.MaxUploadPartBytes {
			endPart()
		}
		_ = out.WriteByte("[,"[min(size, 1)])
		_, _ = out.Write(record)
		size += 1 + len(record)
		return true
	})
	if endPart(); err == nil {
		err = cmp.Or(t.checkIDs(&ids, converters), refused, out.finish())
	}
	return Parts{out.all(), ends}, err
}

func (t *Table) checkIDs(ids *idSet, converters []converter) error {
	repeat, first, err := ids.firstRepeat(idsAtOnce)
	if err != nil || repeat == 0 {
		return err
	}
	column := slices.IndexFunc(converters, func(c converter) bool { return c.Name == entity.ID })
	var number, firstLine int
	var twice error
	err = t.each(func(r row) bool {
		if number++; number == first {
			firstLine = r.line
		} else if number == repeat {
			twice = bad("line %d: the id %q is also on line %d", r.line, r.cell(column).text, firstLine)
		}
		return twice == nil
	})
	return cmp.Or(err, twice)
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
		all[i], headers = converter{f, entity.Quote(f.Name), undecided}, append(headers, c.header)
	}
	for _, f := range fields {
		if !slices.ContainsFunc(all, func(c converter) bool { return c.Name == f.Name }) {
			missing = append(missing, f.Name)
		}
	}
	if len(missing) == len(fields) && t.count > 0 {
		return nil, bad("none of the columns (%s) is a declared field (%s)", messages.Clip(strings.Join(headers, ", "), 300), strings.Join(missing, ", "))
	}
	if missing != nil && t.count > 0 {
		t.note("The file has no column for %s.", strings.Join(missing, ", "))
	}
	if err := t.readEvidence(all); err != nil {
		return nil, err
	}
	for i, own := range slices.Clone(all) {
		all[i].reading = t.decide(own, all)
	}
	return all, nil
}

// readEvidence gives each column the reading of its first value that allows only one.
func (t *Table) readEvidence(all []converter) (err error) {
	var open []int
	for i, c := range all {
		if reading, known := t.evidence[c.EntityField]; known {
			all[i].reading = reading
		} else if c.Type == messages.FieldInteger || c.Type == messages.FieldFloat || c.Type == messages.FieldDatetime {
			open = append(open, i)
		}
	}
	if open != nil {
		err = t.each(func(r row) bool {
			open = slices.DeleteFunc(open, func(i int) bool {
				if meanings := readings(all[i].Type, r.cell(i)); meanings[0] != "" && meanings[1] == "" {
					all[i].reading = pointOrMonth
				} else if meanings[0] == "" && meanings[1] != "" {
					all[i].reading = commaOrDay
				}
				return all[i].reading != undecided
			})
			return len(open) > 0
		})
	}
	for _, c := range all {
		t.evidence[c.EntityField] = c.reading
	}
	return err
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
