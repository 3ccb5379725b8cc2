package headless

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/crewlatch/crewlatch/messages"
)

// pattern compiles on first use, since most processes run no host.
func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?i)" + expr) })
}

// Some hosts give a cause only in words. These are matched against a host's own errors, and never against what an agent says.
var (
	outOfTurns      = pattern(`max(imum)? (number of |session )?turns`)
	geminiRetry     = pattern(`^attempt \d+ failed`)
	openCodeFailure = pattern(`message="stream error".* small=false .*mode=primary error\.error="(.*)"`)

	atLimit   = pattern(`(usage|rate)[ _-]?limit|hit your .*limit|quota|exhausted|too many requests|status:? 429`)
	loggedOut = pattern(`authenticat|unauthori[sz]ed|log(ged)? ?in\b|sign in|api key|token.* (expired|revoked)|credit balance|status:? 40[123]`)
	outage    = pattern(`connect|network|timed out|fetch failed|enotfound|eai_again|overloaded|unavailable|high demand|server error|status:? 5\d\d`)

	resetAt    = pattern(`try again at (?:(\w{3}) (\d+)\w*, (\d{4}),? )?(\d+:\d\d [AP]M)`)
	resetAfter = pattern(`(?:try again in|retry in|reset after) ((?:[\d.]+ ?[a-z]+,? ?)+)`)
	resetPart  = pattern(`([\d.]+) ?(ms|[dhms])`)
)

var units = map[string]time.Duration{"d": 24 * time.Hour, "h": time.Hour, "m": time.Minute, "s": time.Second, "ms": time.Millisecond}

// Trouble returns what keeps the host from working on any task, or nil if its run has shown nothing of the kind.
// A time of day in the host's words is read in the zone of now.
func (c *Conversation) Trouble(now time.Time) *messages.Trouble {
	why := cmp.Or(c.Failure, c.Retrying)
	trouble := &messages.Trouble{Host: c.Host, Reason: why}
	switch {
	case why == "":
		return nil
	case c.status == http.StatusTooManyRequests || c.status == 0 && (c.resetsAt > 0 || atLimit().MatchString(why)):
		if trouble.Until = resetTime(why, now); c.resetsAt > 0 {
			trouble.Until = time.Unix(c.resetsAt, 0)
		}
	case c.status >= http.StatusUnauthorized && c.status <= http.StatusForbidden || loggedOut().MatchString(why):
		trouble.NeedsPerson = true
	case c.status >= http.StatusInternalServerError || c.Failure == "" || c.status == 0 && outage().MatchString(why):
	default:
		return nil
	}
	return trouble
}

// resetTime returns when a limit ends according to a sentence, or the zero time.
func resetTime(sentence string, now time.Time) time.Time {
	if match := resetAt().FindStringSubmatch(sentence); match != nil {
		day := now.Format("Jan 2 2006")
		if match[1] != "" {
			day = strings.Join(match[1:4], " ")
		}
		if at, err := time.ParseInLocation("Jan 2 2006 3:04 PM", day+" "+match[4], now.Location()); err == nil {
			return at.Add(time.Minute) // The seconds are left out.
		}
	}
	match := resetAfter().FindStringSubmatch(sentence)
	if match == nil {
		return time.Time{}
	}
	for _, part := range resetPart().FindAllStringSubmatch(match[1], -1) {
		count, _ := strconv.ParseFloat(part[1], 64) // What is no number adds nothing.
		now = now.Add(messages.Seconds(count*units[strings.ToLower(part[2])].Seconds(), 0, messages.MaxPause))
	}
	return now
}
