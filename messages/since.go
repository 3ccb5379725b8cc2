package messages

import (
	"strconv"
	"strings"
	"time"
)

// Since is a point in the past: an ISO 8601 time or date (UTC unless it has an
// offset), Unix seconds, "now", or an age such as "90s", "2h", "7d" or "1w".
// Empty means all time.
type Since string

var sinceLayouts = []string{
	time.RFC3339Nano, "2006-01-02T15:04:05.999999999Z0700", "2006-01-02T15:04:05.999999999",
	"2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly,
}

// Time resolves s. It reports false if s has none of the accepted forms.
func (s Since) Time(now time.Time) (time.Time, bool) {
	text := strings.TrimSpace(string(s))
	switch strings.ToLower(text) {
	case "":
		return time.Time{}, true
	case "now":
		return now, true
	}
	for _, layout := range sinceLayouts {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, true
		}
	}
	// A smaller number could as well be an age or a year, and a larger one milliseconds.
	if unix, err := strconv.ParseFloat(text, 64); err == nil && unix >= 1e9 && unix < 1e10 {
		return time.UnixMilli(int64(unix * 1000)), true
	}
	for suffix, days := range map[string]int{"d": 1, "w": 7} {
		if count, ok := strings.CutSuffix(text, suffix); ok {
			n, err := strconv.ParseUint(count, 10, 16)
			return now.UTC().AddDate(0, 0, -int(n)*days), err == nil
		}
	}
	age, err := time.ParseDuration(text)
	return now.Add(-age), err == nil && age > 0
}

// Validate checks the form.
func (s Since) Validate() error { return s.check("since") }

func (s Since) check(name string) error {
	if _, ok := s.Time(time.Time{}); !ok {
		return Errorf(InvalidInput, "%s %q is not a time; give one like 2026-01-31T09:00:00Z, or an age like 30m, 2h or 7d", name, Clip(string(s), 60))
	}
	return nil
}
