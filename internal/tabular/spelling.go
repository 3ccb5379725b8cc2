package tabular

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/messages"
)

// longestSpelling bounds a value that is not a string.
const longestSpelling = 64

// isNothing reports whether text is a way to leave out a value that is not a string.
func isNothing(text string) bool {
	return len(text) <= 4 && slices.Contains([]string{"", "-", "na", "n/a", "#n/a", "nan", "null", "none", `\n`}, strings.ToLower(text))
}

// boolean returns "true", "false" or "".
func boolean(text string) string {
	switch strings.ToLower(text) {
	case "true", "yes", "t", "y", "1":
		return "true"
	case "false", "no", "f", "n", "0":
		return "false"
	}
	return ""
}

func digits(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// number returns text as a program writes a number, or "" if it is none with that decimal mark.
func number(text string, mark byte) string {
	if len(text) > longestSpelling || text == "" {
		return ""
	}
	if digits(text) {
		return text
	}
	text, sign := strings.ReplaceAll(norm.NFKC.String(text), "\u2212", "-"), ""
	switch last := len(text) - 1; {
	case text[0] == '(' && text[last] == ')':
		text, sign = text[1:last], "-"
	case text[0] == '-' || text[0] == '+':
		text, sign = text[1:], text[:1]
	case text[last] == '-':
		text, sign = text[:last], "-"
	}
	mantissa, exponent, scientific := strings.Cut(strings.ToLower(text), "e")
	whole, fraction, pointed := strings.Cut(mantissa, string(mark))
	if at := strings.IndexAny(whole, ".,' "); at >= 0 {
		groups := strings.Split(whole, whole[at:at+1])
		// In India the groups before the last have two digits.
		uneven := slices.ContainsFunc(groups[1:], func(g string) bool { return len(g) != 3 && (len(g) != 2 || whole[at] != ',') })
		if at == 0 || at > 3 || whole[0] == '0' || uneven || len(groups[len(groups)-1]) != 3 {
			return ""
		}
		whole = strings.Join(groups, "")
	}
	if power := strings.TrimLeft(exponent, "+-"); whole+fraction == "" || !digits(whole+fraction+power) || scientific && power == "" {
		return ""
	}
	if pointed {
		whole += "." + fraction
	}
	if scientific {
		whole += "e" + exponent
	}
	return sign + whole
}

// Layouts of dates, and of the times that may follow them.
var (
	plainDates = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006",
		"2-Jan-2006", "2-Jan-06", "Mon, 2 Jan 2006",
	}
	dayFirstDates   = []string{"2/1/2006", "2.1.2006", "2-1-2006", "2/1/06"}
	monthFirstDates = []string{"1/2/2006", "1-2-2006", "1/2/06"}
	clocks          = []string{
		" 15:04:05", " 15:04", " 3:04:05 PM", " 3:04 PM", " 3:04PM", ", 15:04:05", ", 3:04:05 PM",
		" 15:04:05 Z0700", " 15:04:05 Z07:00", " 15:04:05 UTC", " 15:04:05 GMT",
	}
)

// datetime returns text as RFC 3339, or "" if it is no date in that order.
func datetime(text string, dayFirst bool) string {
	if len(text) > longestSpelling || len(text) < len("1/2/06") || !strings.ContainsAny(text, "0123456789") || digits(text) {
		return ""
	}
	if value := entity.Parse(messages.FieldDatetime, text); value != nil {
		return string(value[1 : len(value)-1])
	}
	ordered, times := monthFirstDates, []string{""}
	if dayFirst {
		ordered = dayFirstDates
	}
	if text = strings.ToUpper(norm.NFKC.String(text)); strings.Contains(text, ":") {
		times = clocks
	}
	for _, date := range slices.Concat(ordered, plainDates) {
		for _, clock := range times {
			if at, err := time.Parse(date+clock, text); err == nil {
				return at.UTC().Format(time.RFC3339Nano)
			}
		}
	}
	return ""
}

func isDatetime(text string) bool { return datetime(text, true) != "" || datetime(text, false) != "" }

// readings returns the two things that a cell may mean, either of which is "" if
// it cannot be meant: with a decimal point or comma, or with the month or day first.
func readings(t messages.FieldType, c cell) [2]string {
	text := strings.TrimSpace(c.text)
	switch {
	case c.kind == nested:
		return [2]string{}
	case t == messages.FieldBoolean:
		return [2]string{boolean(text), boolean(text)}
	case t == messages.FieldDatetime:
		return [2]string{datetime(text, false), datetime(text, true)}
	case c.kind == literal:
		return [2]string{number(text, '.'), number(text, '.')}
	default:
		return [2]string{number(text, '.'), number(text, ',')}
	}
}
