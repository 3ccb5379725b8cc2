package place

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/filelock"
	"github.com/crewlatch/crewlatch/internal/project"
	"github.com/crewlatch/crewlatch/internal/textfile"
)

const (
	// What a place copies from outside the checkout has at most maxOutsideBytes in maxOutsideFiles, for each directory.
	maxOutsideBytes = 2 << 30
	maxOutsideFiles = 200_000
	// projectDepth is how far above a path the top of its project is looked for.
	projectDepth = 3
	// sharedDir is beside the work trees of tasks, and has the copies that they share.
	sharedDir = ".crewlatch-copies"
	// elsewhereDir has the copies of what is not beside the checkout, each under its whole path.
	elsewhereDir = ".elsewhere"
)

// projectManifests are the files that name what a project depends on. Those of mentions may name a path for any other reason.
var (
	projectManifests = []string{"go.mod", "go.work", "Cargo.toml", "pyproject.toml", "setup.py", "requirements*.txt", "pytest.ini"}
	mentions         = []string{"package.json", "tsconfig*.json", "Makefile"}
)

// outside is a file or a project that is in none of the checkouts, and that the tree, a gate or an installed package leads to.
// The place gets a copy of it.
type outside struct {
	// from is the user's, and to the copy. Both are absolute.
	from, to string
	// state stands for its files as they are now. It is empty if there are too many.
	state string
	// needed says that nothing can run without it.
	needed bool
}

// copies returns the directory for the copies. From a place of the pool, ../lib is the copy itself.
func (p *Place) copies() string {
	if p.slot != nil {
		return filepath.Dir(p.Top)
	}
	return filepath.Join(p.Top, "..", sharedDir)
}

// counterpart returns where the place has its version of a path outside the checkouts.
func (p *Place) counterpart(name string) string {
	for _, checkout := range p.Checkouts {
		if rest, beside := strings.CutPrefix(name, strings.TrimSuffix(filepath.Dir(checkout), "/")+"/"); beside {
			if to := filepath.Join(p.copies(), rest); !under(p.Top, to) {
				return to
			}
		}
	}
	return filepath.Join(p.copies(), elsewhereDir, name)
}

// isTooWide reports whether a directory holds the project, the place or all of the user's files, and so is no dependency.
func (p *Place) isTooWide(dir string) bool {
	home, _ := os.UserHomeDir()
	return dir == "/" || slices.ContainsFunc(append([]string{home, p.Home, p.Top}, p.Checkouts...), func(inner string) bool { return under(dir, inner) })
}

// projectOf returns what has to be copied for a path to work: the packages around it, or the project that it belongs to.
func (p *Place) projectOf(name string) string {
	if at := strings.LastIndex(name, "/node_modules/"); at >= 0 {
		return name[:at] + "/node_modules"
	}
	for dir, n := name, 0; n <= projectDepth && !p.isTooWide(dir); dir, n = filepath.Dir(dir), n+1 {
		if exists(dir + "/.git") {
			return dir
		}
		if slices.ContainsFunc(projectManifests, func(file string) bool { return exists(dir + "/" + file) }) || exists(dir+"/package.json") {
			name = dir
		}
	}
	return name
}

// own returns the place's version of any absolute path. One outside the checkouts is noted, to be copied.
func (p *Place) own(name string, needed bool) string {
	resolved, gone := filepath.EvalSymlinks(name)
	for _, spelling := range []string{name, resolved} {
		if moved := p.Move(p.Top, spelling); under(p.Top, moved) || under(p.copies(), moved) {
			return moved
		}
	}
	if gone != nil || p.isTooWide(name) || p.isTooWide(resolved) {
		return p.counterpart(name)
	}
	p.noting.Lock()
	defer p.noting.Unlock()
	if i := slices.IndexFunc(p.outside, func(o outside) bool { return under(o.from, name) }); i >= 0 {
		p.outside[i].needed = p.outside[i].needed || needed
	} else {
		from := p.projectOf(name)
		p.outside = append(p.outside, outside{from: from, to: p.counterpart(from), state: stateOf(from), needed: needed})
	}
	return p.counterpart(name)
}

// isDerived reports whether a directory of another project holds what no dependant reads.
func isDerived(dir string) bool {
	return matches([]string{".git", ".crewlatch", "__pycache__"}, dir) || exists(dir+"/CACHEDIR.TAG") || exists(dir+"/pyvenv.cfg")
}

func stateOf(root string) string {
	root, _ = filepath.EvalSymlinks(root) // The caller has seen it.
	sum, files, size := sha256.New(), 0, int64(0)
	tooLarge := filepath.WalkDir(root, func(name string, entry fs.DirEntry, unreadable error) error {
		switch {
		case unreadable != nil:
		case entry.IsDir() && name != root && isDerived(name):
			return fs.SkipDir
		case !entry.IsDir():
			if files, size = files+1, size+describe(sum, name); files > maxOutsideFiles || size > maxOutsideBytes {
				return fs.ErrInvalid
			}
		}
		return nil //nolint:nilerr // the state is that of what can be read
	})
	if tooLarge != nil {
		return ""
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// findOutside notes all that the place needs from outside the checkouts, before anything is copied.
func (p *Place) findOutside(ctx context.Context) {
	p.outside = nil
	for _, checkout := range p.Checkouts {
		for _, gate := range append([]Command{{Script: p.Setup, Dir: p.Prefix}}, p.Gates...) {
			p.noteNamed(gate.Script, filepath.Join(checkout, gate.Dir), true)
		}
		for _, name := range p.named(slices.Concat(projectManifests, mentions)...) {
			p.noteManifest(p.Top+"/"+name, filepath.Join(checkout, path.Dir(name)))
		}
		for _, name := range p.links {
			if target, _ := os.Readlink(p.Top + "/" + name); !filepath.IsAbs(target) {
				p.noteBeside(filepath.Join(checkout, path.Dir(name), target), false)
			} else if p.slot != nil && p.isUsers(target) {
				p.own(filepath.Clean(target), false)
			}
		}
	}
	for _, s := range p.included(ctx) {
		if matches(projectManifests, s.to) {
			p.noteManifest(s.from, filepath.Dir(s.from))
		}
	}
	for _, in := range p.installs {
		for _, s := range in.copies {
			p.notePackages(s.from)
		}
	}
	for i := 0; i < len(p.outside); i++ { // What they depend on in turn.
		from := p.outside[i].from
		for _, name := range namesIn(from) {
			if matches(projectManifests, name) {
				p.noteManifest(from+"/"+name, from)
			}
		}
		p.notePackages(from + "/node_modules")
	}
	p.planned = len(p.outside)
}

func (p *Place) noteManifest(file, dir string) {
	text := string(textfile.Read(file))
	p.noteNamed(text, dir, !matches(mentions, file))
	// Go and Cargo only read a dependency that is named by its whole path, and its files still decide a run.
	if matches([]string{"go.mod", "go.work", "Cargo.toml"}, file) {
		for _, found := range regexp.MustCompile(`(?m)(?:=>\s*|^\s*(?:use\s+)?|\bpath\s*=\s*")(/[^/\s"][^\s"]*)`).FindAllStringSubmatch(text, -1) {
			p.own(filepath.Clean(found[1]), false)
		}
	}
}

// noteNamed goes by the paths like ../lib in a text that is read in dir.
func (p *Place) noteNamed(text, dir string, needed bool) {
	if !strings.Contains(text, "../") {
		return
	}
	for _, named := range regexp.MustCompile(`(\.\./)+\w[\w./@+-]*`).FindAllString(text, -1) {
		p.noteBeside(filepath.Join(dir, named), needed)
	}
}

// noteBeside notes as much of a path as exists, if it lies beside a checkout.
func (p *Place) noteBeside(name string, needed bool) {
	for !exists(name) {
		name = filepath.Dir(name)
	}
	if !under(filepath.Join(p.copies(), elsewhereDir), p.counterpart(name)) {
		p.own(name, needed)
	}
}

// notePackages goes by the packages in a node_modules that are links, and those in a virtual environment that are editable.
func (p *Place) notePackages(dir string) {
	isNode := path.Base(dir) == "node_modules"
	if dir, _ = filepath.EvalSymlinks(dir); dir == "" {
		return
	}
	if isNode {
		scopes, _ := fs.Glob(os.DirFS(dir), "@*")
		for _, scope := range append(scopes, ".") {
			entries, _ := os.ReadDir(filepath.Join(dir, scope)) // What cannot be read is not copied.
			for _, entry := range entries {
				if entry.Type() != fs.ModeSymlink {
					continue
				}
				if target, _ := filepath.EvalSymlinks(filepath.Join(dir, scope, entry.Name())); !under(dir, target) && isDir(target) {
					p.own(target, true)
				}
			}
		}
	}
	for _, site := range sitePackages(dir) {
		for _, source := range editableSources(site) {
			if !under(dir, source) && !strings.Contains(source, "-packages") { // Another environment's packages are nobody's sources.
				p.own(source, true)
			}
		}
	}
}

// isUsers reports whether a path is among the user's own files, and not the system's.
func (p *Place) isUsers(name string) bool {
	home, _ := os.UserHomeDir()
	name = filepath.Clean(name)
	return home != "" && under(home, name) || slices.ContainsFunc(p.Checkouts, func(checkout string) bool {
		return under(checkout, name) || under(filepath.Dir(checkout), name) && !p.isTooWide(name)
	})
}

// relink points the tree's absolute links at the place's own files. In a task's tree that would be a change to commit.
func (p *Place) relink(context.Context) (err error) {
	for _, name := range p.links {
		link := p.Top + "/" + name
		if target, _ := os.Readlink(link); p.slot != nil && filepath.IsAbs(target) && p.isUsers(target) {
			p.relinked = append(p.relinked, name)
			err = cmp.Or(err, os.Remove(link), os.Symlink(p.own(filepath.Clean(target), false), link))
		}
	}
	return err
}

// relocate returns text with the place's paths for those of the checkouts and of what is copied from outside them.
func (p *Place) relocate(text string) string {
	p.noting.Lock()
	defer p.noting.Unlock()
	for _, o := range p.outside {
		text = replacePath(text, o.from, o.to)
	}
	return p.Move(p.Top, text)
}

// copyOutside brings the copies in step that it has not yet seen to. Copying one may note another.
func (p *Place) copyOutside(ctx context.Context) error {
	if p.copied == len(p.outside) {
		return nil
	}
	if p.slot == nil {
		lock, err := lockShared(ctx, p.copies())
		if err != nil {
			return err
		}
		defer filelock.Release(lock)
	}
	for ; p.copied < len(p.outside); p.copied++ {
		o := p.outside[p.copied]
		if o.state == "" && o.needed && p.Setup == "" {
			return &Error{Reason: fmt.Sprintf("the project needs %s, which has more than the %d GiB or %d files that are copied from outside a checkout. "+
				"Give [land] a setup that installs the dependencies and provides what the tests need of it", o.from, maxOutsideBytes>>30, maxOutsideFiles)}
		}
		if o.state == "" {
			continue
		}
		to, _ := filepath.Rel(p.Top, o.to) // Both are absolute.
		if err := cmp.Or(p.mirror(ctx, source{from: o.from, to: to}), p.share(o)); err != nil {
			return err
		}
	}
	return nil
}

// share makes ../lib lead from a task's tree to the copy. Anything else of that name is the user's, and stays.
func (p *Place) share(o outside) error {
	name, _, _ := strings.Cut(strings.TrimPrefix(o.to, p.copies()+"/"), "/")
	if p.slot != nil || name == elsewhereDir {
		return nil
	}
	link := filepath.Join(p.Top, "..", name)
	if target, _ := os.Readlink(link); target == filepath.Join(p.main(), "..", name) { // An earlier release has made it.
		_ = os.Remove(link)
	}
	if exists(link) {
		return nil
	}
	return os.Symlink(sharedDir+"/"+name, link)
}

func lockShared(ctx context.Context, dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err == nil {
		if err = filelock.Take(ctx, lock, maxWait); err != nil {
			_ = lock.Close()
		}
	}
	return lock, err
}

// Vacate removes the copies that the work trees in a directory have shared, if none of them is left.
func Vacate(ctx context.Context, trees string) error {
	shared := filepath.Join(trees, sharedDir)
	if !exists(shared) {
		return nil
	}
	lock, err := lockShared(ctx, shared)
	if err != nil {
		return err
	}
	defer filelock.Release(lock)
	if slices.ContainsFunc(namesIn(trees), func(name string) bool { return project.IsLinkedWorkTree(trees + "/" + name) }) {
		return nil
	}
	for _, name := range namesIn(shared) {
		if target, _ := os.Readlink(trees + "/" + name); target == sharedDir+"/"+name {
			err = cmp.Or(err, os.Remove(trees+"/"+name))
		}
		err = cmp.Or(err, RemoveAll(shared+"/"+name))
	}
	return err
}

// clearAround removes what an earlier run has left in dir, which is above a place of the pool, but for the copies that are wanted again.
func (p *Place) clearAround(dir string) (err error) {
	for _, name := range namesIn(dir) {
		name = dir + "/" + name
		info, gone := os.Lstat(name)
		switch {
		case name == p.Top || slices.ContainsFunc(p.outside, func(o outside) bool { return o.to == name && o.state != "" }):
		case gone == nil && info.IsDir() && slices.ContainsFunc(p.outside, func(o outside) bool { return under(name, o.to) && o.state != "" }):
			err = cmp.Or(err, p.clearAround(name))
		default:
			err = cmp.Or(err, RemoveAll(name))
		}
	}
	return err
}
