package globs

import (
	"slices"
	"strings"
)

// Ignore is the rules of an ignore file, in their order.
type Ignore []Rule

// Rule is a line of an ignore file. It is stored as that line.
type Rule struct {
	line    string
	glob    Glob
	negated bool
}

// namedClasses spells out the classes that may stand in brackets.
var namedClasses = map[string]string{
	"digit": "0-9", "lower": "a-z", "upper": "A-Z", "alpha": "a-zA-Z", "alnum": "a-zA-Z0-9", "xdigit": "a-fA-F0-9", "space": " \t-\r", "blank": " \t",
	"punct": `\!-.:-@\[-` + "`" + `\{-~`, "graph": `\!-.0-~`, "print": " -.0-~", "cntrl": "\x01-\x1f\x7f",
}

// gitDialect writes a pattern of git's as one of doublestar's. In git, braces are plain text, more than two stars are two,
// a closing bracket may be the first of a class, and no class matches a slash.
func gitDialect(pattern string) string {
	var out strings.Builder
	classAt := -1 // where the members of an open class begin
	for i := 0; i < len(pattern); i++ {
		rest := pattern[i:]
		name, _, isNamed := strings.Cut(strings.TrimPrefix(rest, "[:"), ":]")
		switch c := rest[0]; {
		case c == '\\' && len(rest) > 1:
			out.WriteString(rest[:2])
			i++
		case classAt >= 0 && isNamed && strings.HasPrefix(rest, "[:"):
			out.WriteString(namedClasses[name])
			i += len(name) + len("[::]") - 1
		case c == '{' || c == '}' || classAt >= 0 && (c == '[' || c == ']' && i == classAt || strings.HasPrefix(rest, "-]")):
			out.WriteString(`\` + rest[:1])
		case strings.HasPrefix(rest, "[!") && classAt < 0 || strings.HasPrefix(rest, "[^") && classAt < 0:
			out.WriteString("[!/")
			i, classAt = i+1, i+2
		case classAt < 0 && strings.HasPrefix(rest, "***"):
		default:
			if out.WriteByte(c); c == '[' {
				classAt = i + 1
			} else if c == ']' {
				classAt = -1
			}
		}
	}
	return out.String()
}

// ParseIgnore reads an ignore file. As in git, a line that is no valid pattern matches nothing.
func ParseIgnore(text string) (rules Ignore) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if rule, valid := parseRule(strings.TrimRight(line, "\r\n")); valid {
			rules = append(rules, rule)
		}
	}
	return rules
}

func parseRule(line string) (rule Rule, valid bool) {
	pattern := strings.TrimRight(line, " ")
	if strings.HasSuffix(pattern, `\`) && pattern != line {
		pattern += " "
	}
	if pattern == "" || pattern[0] == '#' {
		return rule, false
	}
	rule.line = line
	pattern, rule.negated = strings.CutPrefix(pattern, "!")
	rule.glob, valid = parse(gitDialect(pattern))
	rule.glob.anchored = strings.Contains(strings.TrimSuffix(pattern, "/"), "/")
	return rule, valid && !strings.HasPrefix(pattern, "./")
}

// decide lets the last rule that matches a path, given from the file's directory, say whether it is ignored.
func (rules Ignore) decide(name string, isDir bool) (ignored, decided bool) {
	for _, rule := range slices.Backward(rules) {
		if rule.glob.Match(name, isDir) {
			return !rule.negated, true
		}
	}
	return false, false
}

// MarshalBinary implements encoding.BinaryMarshaler.
func (r Rule) MarshalBinary() ([]byte, error) { return []byte(r.line), nil }

// UnmarshalBinary implements encoding.BinaryUnmarshaler.
func (r *Rule) UnmarshalBinary(line []byte) error {
	*r, _ = parseRule(string(line)) // It was valid when it was stored.
	return nil
}
