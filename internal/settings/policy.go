package settings

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// PolicySettings are the policy of a ProjectFile.
type PolicySettings struct {
	// Policy is nil without a [policy] table.
	Policy *Policy `toml:"policy"`
}

// Policy is the [policy] table.
type Policy struct {
	PolicyRules
	Roles map[string]PolicyRules `toml:"roles"`
}

// PolicyRules apply to all sessions, or to those of one role.
type PolicyRules struct {
	// DenyPaths has globs, as in .gitignore but without `!`, of files that the file tools refuse. Case does not count.
	DenyPaths []PathGlob `toml:"deny_paths"`
	// DenyTools has the names of tools that are refused, or globs over them.
	DenyTools []ToolGlob `toml:"deny_tools"`
	// Redact has RE2 patterns of further secrets. The whole match is masked, or only its group named `secret`.
	Redact []Pattern `toml:"redact"`
}

// PathGlob is an entry of deny_paths. Like the next two types, it is checked as it is read, so that an error names its line.
type PathGlob struct{ Glob string }

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *PathGlob) UnmarshalText(text []byte) error {
	g.Glob = strings.TrimSpace(string(text))
	switch {
	case g.Glob == "" || !doublestar.ValidatePattern(g.Glob):
		return fmt.Errorf("deny_paths: %q is not a valid glob", text)
	case g.Glob[0] == '!':
		return fmt.Errorf("deny_paths: %q starts with !, but an entry can only deny", text)
	case strings.HasPrefix(g.Glob, "~/") || strings.HasPrefix(g.Glob, "../"):
		return fmt.Errorf("deny_paths: %q is outside the work tree, where the file tools never read", text)
	}
	for _, after := range strings.Split(g.Glob, `\`)[1:] {
		if after == "" || !strings.ContainsAny(after[:1], "[]{}?") {
			return fmt.Errorf(`deny_paths: %q has a backslash; separate directories with /`, text)
		}
	}
	return nil
}

// ToolGlob is an entry of deny_tools.
type ToolGlob struct{ Glob string }

// UnmarshalText implements encoding.TextUnmarshaler.
func (g *ToolGlob) UnmarshalText(text []byte) error {
	g.Glob = strings.TrimSpace(string(text))
	if _, err := path.Match(g.Glob, ""); err != nil || g.Glob == "" || strings.ContainsAny(g.Glob, ", ") {
		return fmt.Errorf("deny_tools: %q is neither one tool's name nor a valid glob", text)
	}
	return nil
}

// Pattern is an entry of redact.
type Pattern struct{ Regexp *regexp.Regexp }

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	if _, err = regexp.Compile(string(text)); err == nil {
		p.Regexp, err = regexp.Compile("(?m)" + string(text))
	}
	if err != nil {
		return fmt.Errorf("redact: %w", err)
	}
	return nil
}
