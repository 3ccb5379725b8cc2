package tabular

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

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
	if t.count == 0 {
		return nil, bad("the file has no records to infer a declaration from")
	}
	if t.hidesRecords {
		return nil, bad("the file is one object, and it is not clear which part of it holds the records; save them as an array of objects, or put [ ] around it if it is one record")
	}
	guesses := make([]guess, len(t.columns))
	for i, c := range t.columns {
		guesses[i] = newGuess(c.name)
	}
	if err := t.each(func(r row) bool {
		for i := range guesses {
			guesses[i].take(r.cell(i), r.line)
		}
		return true
	}); err != nil {
		return nil, err
	}
	var longests []int
	for i, c := range t.columns {
		if guesses[i].longest >= 0 || c.header != "" {
			fields = append(fields, messages.EntityField{Name: c.name, Type: t.settle(guesses[i])})
			longests = append(longests, guesses[i].longest)
		}
	}
	if len(fields) > messages.MaxEntityFields {
		return nil, bad("the file has %d columns, and an entity at most %d fields; declare the ones that you need first", len(fields), messages.MaxEntityFields)
	}
	if err := cmp.Or(t.keepText(fields, guesses), t.widen(fields)); err != nil {
		return nil, err
	}
	filters := 0
	for i, longest := range longests {
		f := &fields[i]
		f.Searchable = f.Type == messages.FieldString && f.Name != entity.ID
		f.Filterable = f.Type != messages.FieldFloat && longest <= longestLabel
		if f.Filterable = f.Filterable && filters < maxInferredFilters && entity.CheckField(name, *f) == nil; f.Filterable {
			filters++
		}
	}
	return fields, entity.Check(name, fields)
}

// keepText makes strings of the columns in which a value may be text, and would then come back as other text.
func (t *Table) keepText(fields []messages.EntityField, guesses []guess) error {
	converters, err := t.converters(fields)
	decimalComma := t.opts.Decimal == "comma" || slices.ContainsFunc(converters, func(c converter) bool {
		return c.Type == messages.FieldFloat && c.reading == commaOrDay
	})
	for column, c := range converters {
		g := guesses[column]
		at := slices.IndexFunc(g.trials, func(tried trial) bool { return tried.FieldType == c.Type && tried.doubtLine > 0 })
		if at < 0 {
			continue
		}
		doubt := g.trials[at]
		pointsGroup := decimalComma && c.reading == commaOrDay && c.Type != messages.FieldDatetime
		if !pointsGroup && (c.Type != messages.FieldBoolean || !g.saysYes) {
			fields[slices.Index(fields, c.EntityField)].Type = messages.FieldString
			t.note("%s is taken as a string, since %q on line %d would not come back as it is written. To convert it, declare the field %s first.",
				c.Name, doubt.doubt, doubt.doubtLine, c.Type)
		}
	}
	return err
}

// mayBeText reports whether a value that fits a type is also how some text is written, which that type would change.
func mayBeText(c cell, t messages.FieldType) bool {
	switch t {
	case messages.FieldInteger: // A phone number, or a version such as 1.100.200.
		return c.kind == typed && strings.ContainsAny(strings.TrimSuffix(norm.NFKC.String(c.text), ".0"), ". ")
	case messages.FieldFloat: // Version 3.10 is not 3.1.
		whole, fraction, _ := strings.Cut(c.text, ".")
		return c.kind == typed && whole != "" && digits(whole+fraction) && strings.HasSuffix(fraction, "0") && strings.Trim(fraction, "0") != ""
	case messages.FieldBoolean: // Norway, or its language.
		return strings.EqualFold(c.text, "no")
	default: // A version such as 2024.1.10.
		return strings.IndexByte(c.text, '.') == len("2024")
	}
}

// widen makes floats of the columns that look like integers, as 1,250 does, in a file with decimal commas.
func (t *Table) widen(fields []messages.EntityField) error {
	converters, err := t.converters(fields)
	var open []int
	for column, c := range converters {
		if c.Type == messages.FieldInteger && c.reading == commaOrDay && c.Name != entity.ID {
			open = append(open, column)
		}
	}
	if open == nil {
		return err
	}
	return t.each(func(r row) bool {
		open = slices.DeleteFunc(open, func(column int) bool {
			c := converters[column]
			fraction := strings.Contains(readings(c.Type, r.cell(column))[commaOrDay], ".")
			if fraction {
				fields[slices.Index(fields, c.EntityField)].Type = messages.FieldFloat
			}
			return fraction
		})
		return len(open) > 0
	})
}

// guess is what a column's values so far say about its type.
type guess struct {
	name    string
	longest int
	trials  []trial
	// saysYes settles what "no" means.
	saysYes bool
}

type trial struct {
	messages.FieldType
	fits, misses int
	// firstMiss is the value on missLine.
	firstMiss string
	missLine  int
	// doubt is the first value that fits but may be text, on doubtLine.
	doubt     string
	doubtLine int
}

func newGuess(name string) guess {
	g := guess{name: name, longest: -1}
	for _, candidate := range []messages.FieldType{messages.FieldInteger, messages.FieldFloat, messages.FieldBoolean, messages.FieldDatetime} {
		if name != entity.ID || candidate == messages.FieldInteger {
			g.trials = append(g.trials, trial{FieldType: candidate})
		}
	}
	return g
}

func (g *guess) take(c cell, line int) {
	if c.kind != absent {
		g.longest = max(g.longest, len(c.text))
	}
	if isNothing(c.text) {
		if g.name == entity.ID {
			g.trials = nil // An integer that is made for a row without an id could be that of another row.
		}
		return
	}
	g.saysYes = g.saysYes || strings.EqualFold(c.text, "yes")
	for i := range g.trials {
		switch t := &g.trials[i]; {
		case t.misses >= t.fits+patience:
		case suggests(c, t.FieldType, g.name == entity.ID):
			if t.fits++; t.doubtLine == 0 && mayBeText(c, t.FieldType) {
				t.doubt, t.doubtLine = c.text, line
			}
		default:
			if t.misses++; t.misses == 1 {
				t.firstMiss, t.missLine = c.text, line
			}
		}
	}
}

func (t *Table) settle(g guess) messages.FieldType {
	var spoiled *trial
	for _, tried := range g.trials {
		if tried.fits > 0 && tried.misses == 0 {
			return tried.FieldType
		}
		if tried.fits > tried.misses {
			spoiled = &tried
		}
	}
	if spoiled != nil {
		t.note("%s is taken as a string because line %d holds %q.", g.name, spoiled.missLine, messages.Clip(spoiled.firstMiss, 60))
	}
	return messages.FieldString
}

// keepsDigits reports whether a float holds all the digits of a number as a program writes it.
func keepsDigits(text string) bool {
	significant := func(number string) string {
		mantissa, _, _ := strings.Cut(number, "e")
		return strings.Trim(strings.Replace(mantissa, ".", "", 1), "+-0")
	}
	if len(text) <= exactDigits && !strings.Contains(text, "e") {
		return true
	}
	want := significant(text)
	f, _ := strconv.ParseFloat(text, 64)
	return significant(strconv.FormatFloat(f, 'e', -1, 64)) == want || significant(strconv.FormatFloat(f, 'e', len(want)-1, 64)) == want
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
		case c.kind == typed && strings.ContainsAny(c.text, "eE") && digits(strings.Replace(strings.ToLower(c.text), "e", "", 1)):
			return false // A code such as 12E3, or a hash such as 1234e56.
		case t == messages.FieldInteger:
			// 1.000 is read as the file's decimal mark decides, which is not known yet.
			return digits(unsigned) && (meanings[0] == text || meanings[0] == "") || isID && strings.HasSuffix(text, ".0")
		default:
			return len(unsigned) <= exactDigits && digits(unsigned) || !digits(unsigned) && keepsDigits(text)
		}
	})
}
