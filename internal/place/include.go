package place

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/globs"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/textfile"
)

// IncludeFile names, in gitignore's syntax, the ignored files that each place gets a copy of.
const IncludeFile = ".worktreeinclude"

// provided are the names of the directories and files that hold installed packages or a known tool's cache.
var provided = strings.Fields(`node_modules .venv venv __pycache__ *.pyc *.egg-info .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox
	.turbo .nx .eslintcache *.tsbuildinfo .pnp.* .yarn .gradle .coverage .nyc_output .DS_Store`)

// IsProvided reports whether an ignored path is, or lies in, installed packages or a cache. Such files are nobody's work.
func IsProvided(name string) bool {
	for name = path.Clean(name); name != "." && name != "/"; name = path.Dir(name) {
		if matches(provided, name) || path.Base(name) == ".cache" || path.IsAbs(name) && (exists(name+"/pyvenv.cfg") || exists(name+"/CACHEDIR.TAG")) {
			return true
		}
	}
	return false
}

// Ignored returns what git ignores in a checkout, beside installed packages, caches and other work trees. A directory ends in a slash.
func Ignored(ctx context.Context, checkout string) []string {
	names, _ := IgnoredWork(ctx, checkout) // A directory that is no repository ignores nothing.
	return slices.DeleteFunc(names, func(name string) bool { return exists(checkout + "/" + name + ".git") })
}

// IsOurs reports whether a path belongs to crewlatch or a host, so that no test needs it.
func IsOurs(name string) bool { return under(".crewlatch", name) || under(".claude", name) }

// IgnoredWork is Ignored with the repositories and work trees in the checkout, since those may hold somebody's work too.
func IgnoredWork(ctx context.Context, checkout string) ([]string, error) {
	names, err := git.Repo{Dir: checkout}.IgnoredFiles(ctx)
	return slices.DeleteFunc(names, func(name string) bool {
		return IsProvided(name) || exists(checkout+"/"+name+"CACHEDIR.TAG") || exists(checkout+"/"+name+"pyvenv.cfg")
	}), err
}

// Strip removes the installed packages and the builds from a work tree in which nothing runs. Ready gives it the packages again.
func Strip(ctx context.Context, top string) error {
	names, err := git.Repo{Dir: top}.IgnoredFiles(ctx)
	if err != nil {
		return err
	}
	// Each is moved away whole, since what a kill left of one would count as installed.
	away := filepath.Join(top, "..", "."+filepath.Base(top)+".stripped")
	if err = cmp.Or(RemoveAll(away), os.Mkdir(away, 0o700)); err != nil {
		return err
	}
	for i, name := range names {
		dir := filepath.Join(top, name)
		if exists(dir) && (path.Base(dir) == "node_modules" || exists(dir+"/pyvenv.cfg") || exists(dir+"/CACHEDIR.TAG")) {
			err = cmp.Or(err, os.Rename(dir, filepath.Join(away, strconv.Itoa(i))))
		}
	}
	return cmp.Or(RemoveAll(away), err)
}

// included returns the ignored files of the checkouts that IncludeFile names. Only a person's own file counts for a commit.
func (p *Place) included(ctx context.Context) (found []source) {
	file := filepath.Join(p.main(), IncludeFile)
	if p.Live {
		file = filepath.Join(p.Top, IncludeFile)
	}
	text := textfile.Read(file)
	rules := globs.Rules{Inner: map[string]globs.Ignore{".": globs.ParseIgnore(string(text) + "\n" + strings.Join(p.Include, "\n"))}}
	if rules.Inner["."] == nil {
		return nil
	}
	named := func(name string) bool {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if rules.Ignored(dir, true) {
				return true
			}
		}
		return rules.Ignored(name, false)
	}
	seen := map[string]bool{}
	for _, checkout := range p.Checkouts {
		for _, ignored := range Ignored(ctx, checkout) {
			_ = filepath.WalkDir(filepath.Join(checkout, ignored), func(from string, entry fs.DirEntry, err error) error {
				switch name := from[len(checkout)+1:]; {
				case err != nil:
				case entry.IsDir() && (IsProvided(name) || project.IsLinkedWorkTree(from)):
					return fs.SkipDir
				case !entry.IsDir() && named(name) && !seen[name] && !p.has(name):
					seen[name], found = true, append(found, source{from, name})
				}
				return nil //nolint:nilerr // what the user cannot read, their tests cannot either
			})
		}
	}
	return found
}

// include dates its copies long ago, so that no build takes one for newer than the files that it is made from.
func (p *Place) include(ctx context.Context) (err error) {
	for _, s := range p.included(ctx) {
		if to := p.Top + "/" + s.to; p.slot != nil || !exists(to) {
			if err = cmp.Or(err, p.mirror(ctx, s)); exists(to) {
				err = cmp.Or(err, os.Chtimes(to, time.Time{}, time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)))
			}
		}
	}
	return err
}

// Overlay copies the files under dir over the place's directory at, and returns their paths from the top. The next Show removes them.
func (p *Place) Overlay(ctx context.Context, dir, at string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || IsProvided(name) || strings.HasPrefix(name, ".git/") {
			return err
		}
		to := path.Join(at, name)
		if !p.makeRoom(to) {
			return &fs.PathError{Op: "writing under a link or a file", Path: to, Err: fs.ErrInvalid}
		}
		names = append(names, to)
		return cmp.Or(RemoveAll(p.Top+"/"+to), p.mirror(ctx, source{dir + "/" + name, to}), os.Chtimes(p.Top+"/"+to, time.Time{}, time.Now()))
	})
	return names, err
}
