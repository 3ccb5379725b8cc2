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

// gitDialect makes plain text of braces, which git does not read as a list, and spells out the named classes.
var gitDialect = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, `{`, `\{`, `}`, `\}`,
	"[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z", "[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9", "[:xdigit:]", "a-fA-F0-9", "[:space:]", " \t", "[:blank:]", " \t")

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
	rule.glob, valid = New(gitDialect.Replace(pattern))
	return rule, valid && !strings.HasPrefix(pattern, "./")
}

// Decide lets the last rule that matches a path, given from the file's directory, say whether it is ignored.
func (rules Ignore) Decide(name string, isDir bool) (ignored, decided bool) {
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
