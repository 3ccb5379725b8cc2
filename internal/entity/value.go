package entity

import (
	"bytes"
	"encoding/json"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/crewlatch/crewlatch/messages"
)

// Absent reports whether a value is missing or null. false, 0 and "" are values.
func Absent(raw messages.RawJSON) bool {
	raw = bytes.TrimSpace(raw)
	return len(raw) == 0 || string(raw) == "null"
}

// Text returns a string's contents, or a number or boolean as it is written.
func Text(raw messages.RawJSON) (text string, scalar bool) {
	switch raw = bytes.TrimSpace(raw); {
	case Absent(raw) || raw[0] == '{' || raw[0] == '[':
		return "", false
	case raw[0] != '"':
		return string(raw), json.Valid(raw)
	case len(raw) > 1 && bytes.IndexAny(raw[1:], `"\`) == len(raw)-2 && utf8.Valid(raw):
		return string(raw[1 : len(raw)-1]), true
	}
	return text, json.Unmarshal(raw, &text) == nil
}

// Quote returns text as a JSON string.
func Quote(text string) messages.RawJSON {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return messages.MustJSON(text)
	}
	return messages.RawJSON(`"` + text + `"`)
}

// Known reports whether t is one of the types of fields.
func Known(t messages.FieldType) bool { return schemaTypes[t] != "" }

var wanted = map[messages.FieldType]string{
	messages.FieldString: "a string", messages.FieldInteger: "an integer that fits 64 bits", messages.FieldFloat: "a number",
	messages.FieldBoolean: "true or false", messages.FieldDatetime: "a datetime such as 2025-01-31 or 2025-01-31T14:30:00Z",
}

// Mismatch is the failure of a value that is not of its field's type.
func Mismatch(f messages.EntityField, value string) error {
	return invalid("%s must be %s, not %s", f.Name, wanted[f.Type], messages.Clip(value, 60))
}

// Convert returns a value of a field in the one form in which it is stored and
// compared. As in any argument, "5" is 5, "true" is true, and 5 can be "5".
func Convert(f messages.EntityField, raw messages.RawJSON) (messages.RawJSON, error) {
	if text, scalar := Text(raw); scalar {
		if value := Parse(f.Type, text); value != nil {
			return value, nil
		}
	}
	return nil, Mismatch(f, string(raw))
}

// Parse is Convert for a text. It returns nil if the text is not of the type.
func Parse(t messages.FieldType, text string) messages.RawJSON {
	if t == messages.FieldString {
		return Quote(text)
	}
	switch text = strings.TrimSpace(text); t {
	case messages.FieldBoolean:
		if text = strings.ToLower(text); text == "true" || text == "false" {
			return messages.RawJSON(text)
		}
	case messages.FieldInteger:
		if n, ok := parseInteger(text); ok {
			return strconv.AppendInt(nil, n, 10)
		}
	case messages.FieldFloat:
		if f, ok := parseFloat(text); ok {
			return messages.MustJSON(f)
		}
	case messages.FieldDatetime:
		if at, ok := parseDatetime(text); ok {
			return Quote(at.Format(time.RFC3339Nano))
		}
	default:
	}
	return nil
}

func parseFloat(text string) (float64, bool) {
	f, err := strconv.ParseFloat(text, 64)
	if f == 0 {
		f = math.Abs(f) // -0 and 0 are one value.
	}
	return f, err == nil && strings.Trim(text, "0123456789+-.eE") == ""
}

// parseInteger also reads 5.0 and 5e3, exactly.
func parseInteger(text string) (int64, bool) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, true
	}
	const longest = 64
	if f, ok := parseFloat(text); !ok || len(text) > longest || f == 0 && strings.ContainsAny(text, "eE") {
		return 0, false // An extreme exponent would cost much memory below.
	}
	n, ok := new(big.Rat).SetString(text)
	if !ok || !n.IsInt() || !n.Num().IsInt64() {
		return 0, false
	}
	return n.Num().Int64(), true
}

var datetimeLayouts = []string{
	time.RFC3339, time.DateOnly, "2006-01-02T15:04:05", "2006-01-02T15:04", "2006-01-02T15:04Z07:00",
	"2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
}

// parseDatetime takes a time without a zone as UTC.
func parseDatetime(text string) (time.Time, bool) {
	text = strings.ToUpper(strings.Replace(text, " ", "T", 1))
	for _, layout := range datetimeLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			at = at.UTC()
			return at, at.Year() >= 0 && at.Year() <= 9999
		}
	}
	return time.Time{}, false
}

// RecordID returns the id in a value of the id field.
func RecordID(fields []messages.EntityField, raw messages.RawJSON) (string, error) {
	f, declared := Field(fields, ID)
	if !declared {
		f = messages.EntityField{Name: ID, Type: messages.FieldString}
	}
	value, err := Convert(f, raw)
	if err != nil {
		return "", err
	}
	id, _ := Text(value)
	return id, messages.CheckText(ID, id, messages.MaxRecordID)
}
