// Package policy says what a session may call and read, and masks secrets in what it is shown.
package policy

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/globs"
	"github.com/crewlatch/crewlatch/internal/realpath"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

// Policy is the rules of one session at one moment. It does not change.
type Policy struct {
	// Protected says that a result of unknown lineage is never reused.
	Protected bool
	// Version differs between policies that differ.
	Version string
	// Warning describes a likely mistake, or is empty.
	Warning string

	tools []string
	// entries are deny_paths as written.
	entries []settings.PathGlob
	paths   []globs.Glob
	redact  []*regexp.Regexp
}

// New joins a [policy] table, which may be nil, with a session's options.
func New(table *settings.Policy, opts messages.PolicyOptions) *Policy {
	p := &Policy{Protected: table != nil || opts.Governed}
	if table == nil {
		table = &settings.Policy{}
	}
	role, known := table.Roles[opts.Role]
	if opts.Role != "" && !known {
		p.Warning = fmt.Sprintf("%s has no [policy.roles.%s], so the role adds no rules; its roles are %v",
			settings.ProjectFile, opts.Role, slices.Sorted(maps.Keys(table.Roles)))
	}
	for _, entry := range slices.Concat(table.DenyTools, role.DenyTools) {
		p.tools = append(p.tools, entry.Glob)
	}
	p.entries = slices.Concat(table.DenyPaths, role.DenyPaths)
	for _, entry := range p.entries {
		glob, _ := globs.New(realpath.Fold(entry.Glob)) // The settings have checked it.
		p.paths = append(p.paths, glob)
	}
	for _, entry := range slices.Concat(table.Redact, role.Redact) {
		if entry.Regexp != nil {
			p.redact = append(p.redact, entry.Regexp)
		}
	}
	p.Version = fmt.Sprintf("%t %q %q %q", p.Protected, p.tools, p.entries, p.redact)
	return p
}

// At returns the policy for the work tree at root, where an entry of deny_paths may be an absolute path.
func (p *Policy) At(root string) *Policy {
	rooted := *p
	rooted.paths = slices.Clone(p.paths)
	for _, entry := range p.entries {
		if rest, inside := strings.CutPrefix(realpath.Fold(entry.Glob), realpath.Fold(root)+"/"); inside {
			glob, _ := globs.New("/" + cmp.Or(rest, "*"))
			rooted.paths = append(rooted.paths, glob)
		}
	}
	return &rooted
}

// DeniesTool reports whether deny_tools has the tool.
func (p *Policy) DeniesTool(name string) bool {
	return slices.ContainsFunc(p.tools, func(glob string) bool {
		matched, _ := path.Match(glob, name)
		return matched
	})
}

// DeniesPath reports whether deny_paths has a path relative to the work tree, or one of its parents.
func (p *Policy) DeniesPath(name string, isDir bool) bool {
	if len(p.paths) == 0 {
		return false
	}
	name = realpath.Fold(name)
	return slices.ContainsFunc(p.paths, func(glob globs.Glob) bool { return glob.Covers(name, isDir) })
}
