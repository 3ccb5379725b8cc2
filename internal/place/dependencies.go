package place

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/crewlatch/crewlatch/internal/globs"
)

// installLag is how much later than the packages an installer may write its lock file.
const installLag = 2 * time.Second

// install is one project's dependencies, as one package manager provides them.
type install struct {
	// dir is the project's directory from the top.
	dir string
	// checkout is where they are installed, if anywhere, and copies is what the place gets from there.
	checkout string
	copies   []source
	// stamps are paths that an installer touches whenever it runs.
	stamps []string
	// inputs are the files that decide what is installed. If they differ from the checkout's, command brings the copy up to date.
	inputs  []string
	command string
	// always has the command run for every tree, since the packages hold copies of the project's own code.
	always bool
	// paths is where the command installs.
	paths []string
	// scripts is what the project itself runs after each installation.
	scripts string
	// activate is a virtual environment that the gates need on their PATH.
	activate string
	python   bool
}

// plan works out where the tree's dependencies come from.
func (p *Place) plan(ctx context.Context) {
	defer p.findOutside(ctx)
	if p.installs = nil; p.Setup != "" {
		p.installs = p.activeEnvironment()
		return
	}
	p.installs = slices.Concat(p.nodeInstalls(), p.pythonInstalls(ctx))
	// Go and Cargo keep their packages outside the checkout. What is left are the ignored files that stand in for the network.
	for manifest, names := range map[string][]string{"go.mod": {"vendor"}, "Cargo.toml": {"Cargo.lock"}, "composer.json": {"vendor"}, "Gemfile": {"vendor/bundle", ".bundle"}} {
		for _, dir := range p.dirsWith(manifest) {
			in := install{dir: dir}
			if p.take(&in, dir, names...); in.checkout != "" {
				p.installs = append(p.installs, in)
			}
		}
	}
	slices.SortStableFunc(p.installs, func(a, b install) int { return cmp.Compare(a.dir, b.dir) })
}

func (p *Place) dirsWith(patterns ...string) (dirs []string) {
	for _, name := range p.named(patterns...) {
		if !strings.Contains("/"+name, "/node_modules/") {
			dirs = append(dirs, path.Dir(name))
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// tracks reports whether the tree has a file at or under a path.
func (p *Place) tracks(name string) bool {
	at, _ := slices.BinarySearch(p.files, name+"/")
	return p.has(name) || at < len(p.files) && under(name, p.files[at])
}

// take adds to an install those of the named paths in dir that a checkout has and the tree does not. All come from one checkout.
func (p *Place) take(in *install, dir string, names ...string) {
	for _, checkout := range p.Checkouts {
		for _, name := range names {
			if name = path.Join(dir, name); cmp.Or(in.checkout, checkout) == checkout && exists(checkout+"/"+name) && !p.tracks(name) {
				in.checkout, in.copies = checkout, append(in.copies, source{checkout + "/" + name, name})
			}
		}
	}
}

// usedBy reports whether a gate that runs in or under dir, or names it, calls one of the programs.
func (p *Place) usedBy(dir string, programs ...string) bool {
	return slices.ContainsFunc(p.Gates, func(gate Command) bool {
		words := strings.FieldsFunc(gate.Script, func(c rune) bool { return strings.ContainsRune(" \t\n;&|()/", c) })
		return (under(dir, path.Clean(gate.Dir)) || slices.Contains(words, path.Base(dir))) &&
			slices.ContainsFunc(programs, func(program string) bool { return slices.Contains(words, program) })
	})
}

func (p *Place) cargoRoots() (roots []string) {
	for _, dir := range p.dirsWith("Cargo.toml") {
		if !slices.ContainsFunc(roots, func(root string) bool { return under(root, dir) }) {
			roots = append(roots, dir)
		}
	}
	return roots
}

// buildCaches returns the patterns of what Cargo builds again whenever its sources have changed. The programs that it links from those are left out.
func (p *Place) buildCaches() (patterns []string) {
	for _, root := range p.cargoRoots() {
		for _, name := range []string{"deps", "build", "incremental", ".fingerprint"} {
			patterns = append(patterns, Anchored(root+"/target")+"/**/"+name+"/")
		}
	}
	return patterns
}

// provide gives the place its dependencies. A place of the pool keeps them, and has them checked file by file at its next use.
func (p *Place) provide(ctx context.Context) error {
	if p.slot == nil {
		return p.provideAnew(ctx, state{}, &state{Made: map[string]string{}})
	}
	last, next := p.slot.state, state{Made: map[string]string{}}
	for _, in := range p.installs {
		next.Kept = append(next.Kept, in.all()...)
	}
	if p.keepsSetup() && last.Made[p.Setup] == p.digest(p.setupInputs(), last.Kept) {
		return nil
	}
	var err error
	for _, name := range last.Kept {
		if !slices.Contains(next.Kept, name) && !p.tracks(name) && p.makeRoom(name) {
			err = cmp.Or(err, RemoveAll(p.Top+"/"+name))
		}
	}
	if err == nil {
		err = p.provideAnew(ctx, last, &next)
	}
	return cmp.Or(err, p.slot.save(next))
}

func (in install) all() []string {
	names := slices.Clone(in.paths)
	for _, s := range in.copies {
		names = append(names, s.to)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *Place) provideAnew(ctx context.Context, last state, next *state) error {
	for _, in := range p.installs {
		if err := p.provideOne(ctx, in, last, next); err != nil {
			return err
		}
		if in.scripts != "" {
			// One that fails, as for want of a network, leaves what it made in the checkout.
			if err := p.install(ctx, in.scripts, in.dir, ""); err != nil && ctx.Err() != nil {
				return err
			}
		}
	}
	if p.Setup != "" {
		return p.setUp(ctx, next)
	}
	return nil
}

func (p *Place) provideOne(ctx context.Context, in install, last state, next *state) error {
	needed := in.command != "" && !p.Live && (in.checkout == "" || in.always || !p.sameInputs(in))
	// A landing changes the checkout's lock file, and installs nothing there.
	behind := in.command != "" && !p.Live && !needed && in.isBehind()
	name := in.dir + ": " + in.command
	made := func() string { return in.stamp() + p.digest(in.inputs, in.all()) }
	if (needed || behind) && !in.always && last.Made[name] != "" && last.Made[name] == made() {
		next.Made[name] = last.Made[name]
		return nil
	}
	if err := p.copyAll(ctx, in); err != nil || !needed && !behind {
		return err
	}
	where := filepath.Join(p.main(), in.dir)
	err := p.install(ctx, in.command, in.dir, "If the dependencies are right, install them in "+where+", or give [land] a setup that does")
	if err != nil && behind && ctx.Err() == nil { // The checkout's own may be all that the tests need.
		err = p.copyAll(ctx, in)
	}
	if err == nil && p.slot != nil {
		next.Made[name] = made()
	}
	return err
}

func (p *Place) copyAll(ctx context.Context, in install) (err error) {
	for _, name := range in.paths {
		if p.slot != nil && !p.tracks(name) && p.makeRoom(name) && !slices.ContainsFunc(in.copies, func(s source) bool { return s.to == name }) {
			err = cmp.Or(err, RemoveAll(p.Top+"/"+name))
		}
	}
	for _, s := range in.copies {
		if p.slot != nil || !exists(p.Top+"/"+s.to) || exists(p.Top+"/"+s.to+unfinished) {
			err = cmp.Or(err, p.copyWhole(ctx, s))
		}
	}
	if in.python && err == nil {
		err = p.ownPythonCode(in)
	}
	return cmp.Or(err, p.copyOutside(ctx))
}

// unfinished marks a directory that a kill has left half copied.
const unfinished = "/.crewlatch-unfinished"

func (p *Place) copyWhole(ctx context.Context, s source) error {
	if p.slot != nil || !isDir(s.from) || !p.makeRoom(s.to+unfinished) {
		return p.mirror(ctx, s)
	}
	if err := os.WriteFile(p.Top+"/"+s.to+unfinished, []byte("*\n"), 0o666); err != nil {
		return err
	}
	if err := p.mirror(ctx, s); err != nil {
		return err
	}
	// The project's own rules may not ignore it here.
	return os.Rename(p.Top+"/"+s.to+unfinished, p.Top+"/"+s.to+"/.gitignore")
}

func (p *Place) sameInputs(in install) bool {
	return !slices.ContainsFunc(in.inputs, func(name string) bool {
		return !bytes.Equal(requirements(p.Top, name), requirements(in.checkout, name))
	})
}

func (in install) installedAt() (newest time.Time) {
	for _, name := range in.stamps {
		if info, err := os.Stat(name); err == nil && info.ModTime().After(newest) {
			newest = info.ModTime()
		}
	}
	return newest
}

func (in install) stamp() string { return fmt.Sprint(in.checkout, in.installedAt().UnixNano()) }

// isBehind reports whether the checkout's packages were installed before its inputs last changed.
func (in install) isBehind() bool {
	installed := in.installedAt()
	return slices.ContainsFunc(in.inputs, func(name string) bool {
		info, err := os.Stat(in.checkout + "/" + name)
		return err == nil && info.ModTime().After(installed.Add(installLag))
	})
}

// digest stands for the contents of the inputs, and for the state of the files under paths.
// It removes the caches among them, in which a run may have left results.
func (p *Place) digest(inputs, paths []string) string {
	sum := sha256.New()
	for _, name := range inputs {
		fmt.Fprintf(sum, "%q %q", name, requirements(p.Top, name))
	}
	for _, name := range paths {
		_ = filepath.WalkDir(p.Top+"/"+name, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
			case entry.Name() == "__pycache__" && entry.IsDir():
				return fs.SkipDir
			case entry.IsDir() && path.Base(path.Dir(name)) == "node_modules" && slices.Contains(runCaches, entry.Name()):
				return cmp.Or(RemoveAll(name), fs.SkipDir)
			case !entry.IsDir():
				describe(sum, name)
			}
			return nil //nolint:nilerr // a path that is gone is told by its absence
		})
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// describe writes what changes with a file, and returns its size.
func describe(to io.Writer, name string) int64 {
	info, err := os.Lstat(name)
	if err != nil {
		return 0
	}
	fmt.Fprintln(to, name, info.Size(), info.Mode(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ino)
	return info.Size()
}

// keepsSetup reports whether what the setup makes may serve another run. It may have built in a copy from outside, which does not last.
func (p *Place) keepsSetup() bool {
	return p.slot != nil && p.Setup != "" && len(p.SetupInputs) > 0 && len(p.outside) == 0
}

func (p *Place) setupInputs() []string {
	return slices.DeleteFunc(slices.Clone(p.files), func(name string) bool {
		inRoot, rooted := strings.CutPrefix(name, p.Prefix)
		return !rooted || !globs.Covers(p.SetupInputs, inRoot)
	})
}

func (p *Place) setUp(ctx context.Context, next *state) error {
	script := p.Move(p.Top, strings.ReplaceAll(p.Setup, "\r\n", "\n"))
	if err := p.run(ctx, "the setup of [land]", Command{Script: script, Dir: p.Prefix}, "Correct it, or leave it out to have crewlatch provide the dependencies"); err != nil {
		return err
	}
	if err := p.ownPackages(ctx); err != nil || !p.keepsSetup() {
		return err
	}
	made, err := p.store.Added(ctx, p.copy())
	if rewritten, _ := p.Rewritten(ctx); err == nil && len(rewritten) == 0 { // The next tree would undo a write into one of its files.
		included := p.included(ctx)
		next.Kept = slices.DeleteFunc(made, func(name string) bool {
			return slices.ContainsFunc(included, func(s source) bool { return s.to == name })
		})
		next.Made[p.Setup] = p.digest(p.setupInputs(), next.Kept)
	}
	return err
}

// volatile are the variables that differ between two sessions of one user, and that tests do not go by.
var volatile = strings.Fields(`_ PWD OLDPWD SHLVL COLUMNS LINES WINDOWID TERM* COLORTERM TMUX* SSH_* XDG_SESSION_* GOMAXPROCS
	CREWLATCH_AGENT CLAUDE* CODEX_* GEMINI_* CURSOR_* VSCODE_* OPENCODE*`)

// Surroundings stands for all that a run in the place depends on beside its tree and its command: the variables, the installed packages,
// what is copied from outside the checkout, and the included files. It is known after Show.
func (p *Place) Surroundings(ctx context.Context) string {
	sum := sha256.New()
	env := map[string]bool{}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		env[entry] = !matches(volatile, name)
	}
	maps.DeleteFunc(env, func(_ string, counts bool) bool { return !counts })
	fmt.Fprintf(sum, "%q %q %t", slices.Sorted(maps.Keys(env)), p.Setup, p.Live)
	for _, in := range p.installs {
		fmt.Fprintln(sum, in.stamp())
	}
	for _, o := range p.outside[:p.planned] {
		fmt.Fprintln(sum, o.from, cmp.Or(o.state, time.Now().String())) // Nothing tells when one changes that is too large.
	}
	for _, s := range p.included(ctx) {
		from, _ := filepath.EvalSymlinks(s.from) // One that leads nowhere is not copied.
		describe(sum, from)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}
