package tabular

import (
	"net/netip"
	"slices"
	"strconv"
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
	filters := 0
	for i, c := range t.columns {
		longest := guesses[i].longest
		if longest < 0 && c.header == "" {
			continue
		}
		f := messages.EntityField{Name: c.name, Type: t.settle(guesses[i])}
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
				fields[slices.Index(fields, c.EntityField)] = messages.EntityField{Name: c.Name, Type: messages.FieldFloat}
			}
			return fraction
		})
		return len(open) > 0
	})
}

// codeWords end the names of columns whose values identify something, however much they look like numbers or dates.
var codeWords = strings.Fields(`id ids code codes version zip postcode phone telephone mobile fax sku isbn ean upc iban account serial ref reference country`)

// guess is what a column's values so far say about its type.
type guess struct {
	name string
	// isCode allows a type only for values that it would write as they are written.
	isCode  bool
	longest int
	trials  []trial
	// oneDecimal says that there is a value such as 1.9, and padded is one such as 1.10. No program writes both for numbers, and versions have both.
	oneDecimal bool
	padded     string
}

type trial struct {
	messages.FieldType
	fits, misses int
	// firstMiss is the value on missLine.
	firstMiss string
	missLine  int
}

func newGuess(name string) guess {
	stem := strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(name, "_0123456789"), "_number"), "_no")
	g := guess{name: name, longest: -1, isCode: slices.Contains(codeWords, stem[strings.LastIndexByte(stem, '_')+1:])}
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
	if _, decimals, _ := strings.Cut(c.text, "."); len(decimals) == 1 {
		g.oneDecimal = true
	} else if len(decimals) == 2 && decimals[0] != '0' && decimals[1] == '0' {
		g.padded = c.text
	}
	for i := range g.trials {
		switch t := &g.trials[i]; {
		case t.misses >= t.fits+patience:
		case suggests(c, t.FieldType, g.name == entity.ID) && (!g.isCode || keepsSpelling(c, t.FieldType, g.name)):
			t.fits++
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
			if tried.FieldType == messages.FieldFloat && g.oneDecimal && g.padded != "" {
				t.note("%s is taken as a float, so %s is stored as %s. If these are versions, declare it a string and import again.", g.name, g.padded, strings.TrimSuffix(g.padded, "0"))
			}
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

// keepsSpelling lets an id end in .0, as a program writes it that holds it in a float.
func keepsSpelling(c cell, t messages.FieldType, name string) bool {
	if t == messages.FieldDatetime {
		return entity.Parse(t, c.text) != nil
	}
	written := string(entity.Parse(t, c.text))
	return written != "" && (strings.EqualFold(written, c.text) || strings.HasSuffix(name, entity.ID) && written+".0" == c.text)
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
