package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Redacted stands for a secret.
const Redacted = "[redacted]"

// format is a kind of token. Its pattern is compiled, and run, only when a text holds one of its marks.
type format struct {
	marks   []string
	pattern func() *regexp.Regexp
}

// token declares a format that starts with one of its marks.
func token(rest string, marks ...string) format {
	return format{marks, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + rest) })}
}

// formats go by a token's shape and never by a variable's name, which leaves code alone.
var formats = []format{
	token(`[A-Z0-9]{16}\b`, "AKIA", "ASIA"), // AWS
	token(`["']?\s{0,8}[=:]\s{0,8}["']?([A-Za-z0-9/+=]{40,})`, "secret_access_key", "SECRET_ACCESS_KEY", "SecretAccessKey", "secretAccessKey", "session_token", "SESSION_TOKEN", "SessionToken", "sessionToken"),
	token(`[\w-]{35}`, "AIza"), // Google
	token(`[\w.-]{28,}`, "ya29.", "GOCSPX-"),
	token(`([A-Za-z0-9/+]{40,}=*)`, "AccountKey=", "SharedAccessKey="), // Azure
	token(`[a-f0-9]{64}`, "dop_v1_", "doo_v1_"),                        // DigitalOcean
	token(`[pousr]_[A-Za-z0-9]{30,}`, "gh"),                            // GitHub
	token(`\w{30,}`, "github_pat_"),
	token(`(?:pat|dt|rt|ptt|cbt)-[\w-]{20,}(?:\.[\w-]+)*`, "gl"), // GitLab
	token(`[\w=-]{28,}`, "ATBB", "ATATT", "ATCTT"),               // Atlassian
	token(`[abeprs]-\d[A-Za-z0-9-]{10,}`, "xox"),                 // Slack
	token(`[A-Za-z0-9]{20,}`, "sk_live_", "rk_live_"),            // Stripe
	token(`(?:(?:ant|proj|svcacct|admin)-[\w-]{32,}|[A-Za-z0-9]{40,})`, "sk-"),
	token(`[A-Za-z0-9]{34,}`, "npm_", "hf_"),
	token(`[\w-]{50,}`, "pypi-AgE"),
	token(`[a-f0-9]{48}`, "clk_"), // a team hub's keys and invitations
	token(`[^\s/]{1,300}/[a-f0-9]{64}/([a-f0-9]{48})`, "crewlatch://"),
}

// span is the bytes from one offset up to another.
type span struct{ from, to int }

// Mask replaces known secret formats and the matches of the project's patterns.
// Of a pattern with a group named secret, only that is replaced. Every line stays a line.
func (p *Policy) Mask(text string) string {
	spans := p.secrets(text)
	if plain := plainOf(text); len(plain.cuts) > 0 {
		for _, s := range p.secrets(plain.text) {
			spans = append(spans, plain.original(s))
		}
	}
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(a.from-b.from, b.to-a.to) })
	var out strings.Builder
	done := 0
	for _, s := range spans {
		if s.from >= done {
			out.WriteString(text[done:s.from])
			out.WriteString(Redacted)
			done = s.from
		}
		if s.to > done {
			out.WriteString(strings.Repeat("\n", strings.Count(text[done:s.to], "\n")))
			done = s.to
		}
	}
	out.WriteString(text[done:])
	return out.String()
}

// Secrets returns the tokens and the lines of private keys in a text, by the known formats and this process's own tokens.
// It leaves out the keys that vendors print in their manuals.
func Secrets(text string) (found []string) {
	text = plainOf(text).text
	for _, s := range (&Policy{}).secrets(text) {
		if secret := text[s.from:s.to]; !strings.Contains(secret, "EXAMPLE") {
			found = append(found, secret)
		}
	}
	return found
}

func (p *Policy) secrets(text string) []span {
	spans := append(privateKeys(text), ownTokens(text)...)
	for _, f := range formats {
		for _, mark := range f.marks {
			spans = f.find(spans, text, mark)
		}
	}
	for _, pattern := range p.redact {
		for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
			if s := secretOf(pattern, match); s.from < s.to && !withinRedacted(text, s) {
				spans = append(spans, s)
			}
		}
	}
	return spans
}

func secretOf(pattern *regexp.Regexp, match []int) span {
	if i := 2 * pattern.SubexpIndex("secret"); i > 0 && match[i] >= 0 {
		return span{match[i], match[i+1]}
	}
	return span{match[0], match[1]}
}

// withinRedacted keeps a second masking, as of a replay, from eating into the first.
func withinRedacted(text string, s span) bool {
	from, to := max(s.to-len(Redacted), 0), min(s.from+len(Redacted), len(text))
	return from < to && strings.Contains(text[from:to], Redacted)
}

func (f format) find(spans []span, text, mark string) []span {
	for at := 0; ; {
		i := strings.Index(text[at:], mark)
		if i < 0 {
			return spans
		}
		start := at + i
		if at = start + len(mark); !startsWord(text, start) {
			continue
		}
		if match := f.pattern().FindStringSubmatchIndex(text[at:]); match != nil {
			if len(match) > 2 {
				start = at + match[2]
			}
			at += match[1]
			spans = append(spans, span{start, at})
		}
	}
}

// startsWord also holds after an escape such as \n or %20, and after a colour code.
func startsWord(text string, at int) bool {
	if at == 0 || !isAlphanumeric(text[at-1]) {
		return true
	}
	const longestCode = 16
	before := text[max(at-longestCode, 0):at]
	if _, code, found := strings.Cut(before[max(strings.LastIndexByte(before, '\x1b'), 0):], "\x1b["); found && len(strings.TrimLeft(code, "0123456789;")) == 1 {
		return true
	}
	return at >= 2 && text[at-2] == '\\' || at >= 3 && text[at-3] == '%'
}

func isAlphanumeric(c byte) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9'
}

const (
	// keyLine is the least length of a full line of a private key, and keyGap the most text between two of them.
	keyLine = 60
	keyGap  = 256
	// keyLineEnd has what may stand between two lines of a key, in a file or in a string, or before its last marker.
	keyLineEnd = "\r\n\t \\nr\"'-"
)

// endsKeyLine reports whether nothing but a line's end or the mark of a cut follows a run.
func endsKeyLine(text string, run span) bool {
	rest := strings.TrimLeft(text[run.to:], " \t")
	return run.to > run.from && (rest == "" || strings.ContainsAny(rest[:1], "\r\n\\\"'") || strings.HasPrefix(rest, "…"))
}

// privateKeys finds the encoded lines that follow a key's first line or precede
// its last. Either is enough, since output is cut into pages, and neither is a
// secret itself, so a constant in code stays.
func privateKeys(text string) (spans []span) {
	const label = "PRIVATE KEY"
	if !strings.Contains(text, label) {
		return nil
	}
	var chain []span // full lines that are close together
	lastEnd, afterBegin := 0, false
	flush := func(secret bool) {
		if secret {
			spans = append(spans, chain...)
		}
		chain = nil
	}
	var short []span // the other runs since the last full line
	var previous span
	seenBegin := false
	for at := 0; at < len(text); {
		run := nextRun(text, at)
		at = run.to
		if run.from-lastEnd > keyGap {
			flush(afterBegin)
			afterBegin, short = false, nil
		}
		word, rest := text[run.from:run.to], text[run.to:min(run.to+len(" ENCRYPTED ")+len(label), len(text))]
		switch armour := (word == "BEGIN" || word == "END") && strings.Contains(rest, label); {
		case armour && word == "BEGIN":
			flush(afterBegin)
			lastEnd, afterBegin, seenBegin, short = run.to, true, true, nil
		case armour:
			if len(chain) > 0 {
				chain = append(chain, short...)
			} else if !seenBegin && endsKeyLine(text, previous) && strings.Trim(text[previous.to:run.from], keyLineEnd) == "" {
				chain = append(chain, previous) // The text starts within the key's last line.
			}
			flush(true)
			afterBegin, seenBegin, short = false, false, nil
		case len(word) >= keyLine:
			chain, lastEnd, short = append(chain, run), run.to, nil
		case afterBegin && len(short) == 0 && previous.to == lastEnd && strings.Trim(text[lastEnd:run.from], keyLineEnd) == "" && endsKeyLine(text, run) && len(chain) > 0:
			chain, short = append(chain, run), append(short, run) // The key is cut off in or after its last line.
		case len(chain) > 0 && len(word) > 1:
			short = append(short, run)
		}
		previous = run
	}
	if afterBegin && len(chain) > 0 && len(short) == 1 {
		chain = append(chain, short...) // The page ends within a line.
	}
	flush(afterBegin)
	return spans
}

// nextRun returns the next run of base64 characters, which is empty at the end.
func nextRun(text string, at int) span {
	encoded := func(c byte) bool { return isAlphanumeric(c) || c == '+' || c == '/' || c == '=' }
	for at < len(text) && (!encoded(text[at]) || at > 0 && text[at-1] == '\\' && (text[at] == 'n' || text[at] == 'r')) {
		at++
	}
	run := span{at, at}
	for run.to < len(text) && encoded(text[run.to]) {
		run.to++
	}
	return run
}
