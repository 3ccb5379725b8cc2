package baseline

import (
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/globs"
)

// packageNames find, in the manifest at the top of a directory, the name by which others depend on it.
var packageNames = map[string]string{
	"go.mod":         `(?m)^\s*module\s+"?([^\s"]+)`,
	"package.json":   `"name"\s*:\s*"([^"]+)"`,
	"Cargo.toml":     `(?m)^\s*name\s*=\s*["']([^"']+)`,
	"pyproject.toml": `(?m)^\s*name\s*=\s*["']([^"']+)`,
}

// Cares reports whether any of the changes between two trees calls for the gate's check at a stop. parts are the
// directories of the project's gates. A change does unless on_stop_ignore has it, or it is in a part that this one cannot reach.
func (w Work) Cares(ctx context.Context, from, to string, parts []string) (bool, error) {
	changes, err := w.Changes(ctx, from, to)
	if err != nil || len(changes.Guarded()) > 0 {
		return true, err
	}
	var dirs []string
	for _, part := range parts {
		if dir := w.Store.Path(part) + "/"; path.Clean(part) != "." && !strings.HasPrefix(w.suite.Dir(), dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	var elsewhere []string
	for _, change := range changes.All {
		inRoot, rooted := strings.CutPrefix(change.Path, w.Store.Prefix)
		if rooted && globs.Covers(w.Gate.OnStopIgnore, inRoot) {
			continue
		}
		holders := slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return !strings.HasPrefix(change.Path, dir) })
		if len(holders) == 0 || strings.HasPrefix(change.Path, w.suite.Dir()) {
			return true, nil
		}
		elsewhere = append(elsewhere, holders...)
	}
	if len(elsewhere) == 0 {
		return false, nil
	}
	for users := []string{w.suite.Dir()}; len(users) > 0; users = users[1:] {
		for _, dir := range slices.Clone(dirs) {
			if !w.uses(ctx, to, users[0], dir) {
				continue
			}
			if slices.Contains(elsewhere, dir) {
				return true, nil
			}
			users, dirs = append(users, dir), slices.DeleteFunc(dirs, func(d string) bool { return d == dir })
		}
	}
	return false, ctx.Err()
}

// uses reports whether one directory of a tree may depend on another: the other is no package of its own, the gate's command
// names it, a file has a relative path to it or its name in quotes, or a manifest or an import has its package's name. Where git fails, it may.
func (w Work) uses(ctx context.Context, tree, user, dir string) bool {
	var names []string
	own := false
	for file, pattern := range packageNames {
		if data, err := w.Store.Read(ctx, tree+":"+dir+file); err == nil {
			own = true
			for _, found := range regexp.MustCompile(pattern).FindAllSubmatch(data, -1) {
				names = append(names, strings.NewReplacer("-", "[-_]", "_", "[-_]").Replace(regexp.QuoteMeta(string(found[1]))))
			}
		}
	}
	base, end := regexp.QuoteMeta(path.Base(dir)), `([^[:alnum:]_-]|$)`
	if !own || regexp.MustCompile(`(^|[^[:alnum:]_-])`+base+end).MatchString(w.Gate.Command) {
		return true
	}
	mentions := []string{`\.\.["', ]*[/,]["', ]*([[:alnum:]_./-]*/)?` + base + end, `(^|[^[:alnum:]_/-])` + regexp.QuoteMeta(w.Shown(dir)), `["']` + base + `["']`}
	for _, name := range names {
		mentions = append(mentions, `(["']|^[[:space:]]*(import |from |use |require )?)`+name+end)
	}
	found, err := w.Store.Mentions(ctx, tree, user, mentions)
	return found || err != nil
}
