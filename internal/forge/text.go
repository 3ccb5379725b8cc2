package forge

import (
	"regexp"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/messages"
)

// pattern compiles on first use, since most processes never meet a forge.
func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// joiner shows as nothing, and ends a mention or a reference for a forge.
const joiner = "\u2060"

var (
	// signs finds what starts a mention or a reference to an issue, also as an entity of HTML or with Markdown's escapes.
	signs = pattern(`(?i)@|&commat;|&num;|&excl;|&#0*(64|35|33)\b;?|&#x0*(40|23|21)\b;?|[#!]\\?[\d&]|\bGH\\?-|/(issues|pulls?)/`)
	// closing finds a word that closes the issue which follows it.
	closing = pattern(`(?i)\b((?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?)\b[:\s(\[]*)([\w./-]*[#!]\d|GH-\d|https?://\S*/(?:issues|pulls?)/\d)`)
	// hidden finds what a forge's page does not show, so that nobody has seen it there.
	hidden = pattern(`(?s)<!--.*?(-->|$)|[\x{200B}\x{2060}\x{FEFF}\x{E0000}-\x{E007F}]`)
	// stamp is the time with which Actions starts each line of a log.
	stamp = pattern(`(?m)^\x{FEFF}?\d{4}-\d\d-\d\dT[\d:.]+Z ?`)
	// telling finds the lines of a log that are likely to say what went wrong.
	telling = pattern(`(?i)\b(error|errors|fail|failed|failure|panic|fatal|exception|traceback|assert\w*)\b|^\S+:\d+(:\d+)?: `)
)

// Inert returns text that reads the same, and with which a pull request mentions nobody and refers to no issue.
// That holds outside Markdown too, as in a title or in the message of a squashed commit.
func Inert(text string) string {
	return signs().ReplaceAllStringFunc(policy.Printable(text), func(sign string) string {
		switch sign[0] {
		case '&':
			return "&" + joiner + strings.Replace(sign[1:], "#", "#"+joiner, 1)
		case '#', '!':
			return sign[:1] + joiner + strings.Replace(sign[1:], "&", "&"+joiner, 1)
		default:
			return sign + joiner
		}
	})
}

// Fenced returns inert text as a block in which Markdown and HTML have no effect.
func Fenced(text string) string {
	fence := "```"
	for text = Inert(strings.TrimSpace(text)); strings.Contains(text, fence); {
		fence += "`"
	}
	return fence + "text\n" + text + "\n" + fence
}

// ClosingNothing returns a commit's message with "Fixes #1" as "Fixes issue #1", which closes nothing.
func ClosingNothing(message string) string {
	return closing().ReplaceAllStringFunc(message, func(phrase string) string {
		parts := closing().FindStringSubmatch(phrase)
		return strings.TrimSuffix(parts[1], " ") + " issue " + parts[2]
	})
}

// Visible returns what a forge's page shows of somebody's text.
func Visible(text string) string {
	return strings.TrimSpace(hidden().ReplaceAllString(policy.Printable(strings.ReplaceAll(text, "\r\n", "\n")), ""))
}

// Quote marks each line of a text from the forge for an agent, under a line that says whose it is. It keeps limit bytes of the text.
func Quote(from, text string, limit int) string {
	text = strings.NewReplacer("\n", "\n> ", "\u2028", "\n> ", "\u2029", "\n> ").Replace(Visible(text))
	return "Quoted from " + strings.Join(strings.Fields(Visible(from)), " ") + ":\n> " + messages.Clip(text, limit)
}

// Explaining returns the lines of a log that explain its failure, in about limit bytes: those that speak of an error,
// each with its neighbours, or else the last ones. The later ones are kept first.
func Explaining(log string, limit int) string {
	const before, after, longestLine = 2, 4, 400
	if end := strings.LastIndex(log, "##[error]"); end >= 0 { // What follows the last error only tidies up.
		line, _, _ := strings.Cut(log[end:], "\n")
		log = log[:end] + line
	}
	const searched = 1 << 20
	lines := strings.Split(strings.TrimSpace(stamp().ReplaceAllString(policy.Printable(log[max(len(log)-searched, 0):]), "")), "\n")
	wanted := make([]bool, len(lines))
	for i, line := range lines {
		if telling().MatchString(line) || i == len(lines)-1 {
			for j := max(i-before, 0); j <= min(i+after, len(lines)-1); j++ {
				wanted[j] = true
			}
		}
	}
	// The room that those leave goes to the end of the log.
	kept, room := make([]bool, len(lines)), limit
	for _, all := range []bool{false, true} {
		for i := len(lines) - 1; i >= 0 && room > 0; i-- {
			if (all || wanted[i]) && !kept[i] {
				lines[i] = messages.Clip(lines[i], longestLine)
				kept[i], room = true, room-len(lines[i])-len("\n…\n")
			}
		}
	}
	var out strings.Builder
	for i, line := range lines {
		if kept[i] {
			out.WriteString(line + "\n")
		} else if i == 0 || kept[i-1] {
			out.WriteString("…\n")
		}
	}
	return strings.TrimSpace(out.String())
}
