// Package place makes ready each directory in which crewlatch runs a gate or an agent: its files, its dependencies and its ports.
//
// What runs in a place depends on its tree and on the packages that are installed, and on nothing that an earlier run left.
// A place has copies of what it takes from the user's checkout and from beside it, so nothing that runs there writes into those.
package place

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/snapshot"
)

// linkMode is git's for a symbolic link.
const linkMode = "120000"

// Error is a failure to make a place ready. Its text has the remedy.
type Error struct {
	Reason string
	// Output is the end of what a failed command printed.
	Output string
	// ByTree says that the tree's own files may be the cause, such as a broken lock file. Otherwise it is this machine.
	ByTree bool
}

func (e *Error) Error() string { return strings.TrimSpace(e.Reason + "\n" + e.Output) }

// Outage names the trouble with the machine that a failed command's output tells of, or returns "".
func Outage(output string) string {
	switch {
	case regexp.MustCompile(`(?i)no space left on device|\bENOSPC\b|disk quota exceeded`).MatchString(output):
		return "the disk is full"
	case regexp.MustCompile(`\b(EAI_AGAIN|ENOTFOUND|ENETUNREACH)\b|(?i:could(n't| not) resolve host|temporary failure in name resolution|` +
		`name or service not known|network is unreachable|dns error|dial tcp: lookup|all attempts to connect to)`).MatchString(output):
		return "the network is out of reach"
	default:
		return ""
	}
}

// Command is something that a place needs to have run.
type Command struct {
	Script, Dir string
	Env         map[string]string
	// Lock is the place's.
	Lock *os.File
}

// Spec says how the places of one project are made ready.
type Spec struct {
	// Home is the data directory.
	Home string
	// Checkouts are the tops of the user's work trees from which dependencies and ignored files are taken, the preferred one first.
	// The last is the main checkout.
	Checkouts []string
	// Prefix is the project's root in each of them: empty, or with a final slash.
	Prefix string
	// Live says that the trees are snapshots of the first checkout. What is installed there then serves each of them.
	Live bool
	// Setup, if it is set, is run in place of providing the dependencies. With SetupInputs, which are globs from the project's
	// root, what it made is kept for as long as those files stay the same.
	Setup       string
	SetupInputs []string
	// Include has patterns to add to those of the IncludeFile.
	Include []string
	// Gates are the commands that will run, each with its Dir from the top.
	Gates []Command
	// Run runs a command. failure says how it failed, or is empty.
	Run func(context.Context, Command) (failure, output string, err error)
}

func (s Spec) main() string { return s.Checkouts[len(s.Checkouts)-1] }

// Place is a directory that is being made ready, or is.
type Place struct {
	Spec
	Top string
	// files are those of its tree, in order. Among them are its submodules, its links, and the links that relink has changed.
	files, submodules, links, relinked []string
	installs                           []install
	// outside has what it needs from outside the checkouts, of which so many were known before the first was copied,
	// and so many are copied. noting guards it while files are copied.
	outside         []outside
	planned, copied int
	noting          sync.Mutex
	// slot is nil for a place that is not the pool's.
	slot  *slot
	store *snapshot.Store
	tree  string
}

// Ready makes a git work tree ready, such as a task's. It can be called again, and leaves the packages that the tree has.
func Ready(ctx context.Context, spec Spec, top string) error {
	p := &Place{Spec: spec, Top: top}
	entries, err := git.Repo{Dir: top}.IndexEntries(ctx)
	for _, entry := range entries {
		p.add(snapshot.File{Path: entry.Path, Mode: entry.Mode})
	}
	if err == nil {
		p.plan(ctx)
		err = p.Furnish(ctx)
	}
	return owed(ctx, err)
}

func (p *Place) add(file snapshot.File) {
	if p.files = append(p.files, file.Path); file.IsSubmodule() {
		p.submodules = append(p.submodules, file.Path)
	} else if file.Mode == linkMode {
		p.links = append(p.links, file.Path)
	}
}

func (p *Place) has(name string) bool {
	_, found := slices.BinarySearch(p.files, name)
	return found
}

// Show gives a place of the pool exactly a tree's files, in a repository at the commit head. Furnish does the rest.
func (p *Place) Show(ctx context.Context, store *snapshot.Store, tree, head string) error {
	files, err := store.List(ctx, tree)
	if err != nil {
		return err
	}
	p.store, p.tree, p.files, p.submodules, p.links, p.relinked = store, tree, nil, nil, nil, nil
	for _, file := range files {
		p.add(file)
	}
	slices.Sort(p.files)
	layOut := func() error {
		if err := p.slot.settle(); err != nil {
			return err
		}
		if info, err := os.Lstat(p.Top + "/.git"); err == nil && !info.IsDir() {
			return fs.ErrInvalid // A run has pointed it elsewhere.
		}
		return store.LayOut(ctx, p.copy(), tree, head, append(p.slot.state.keptPatterns(), p.buildCaches()...))
	}
	if err = layOut(); err != nil && ctx.Err() == nil { // A run or a crash may have broken the place.
		if err = p.slot.empty(); err == nil {
			err = layOut()
		}
	}
	if err == nil {
		p.plan(ctx)
	}
	return owed(ctx, err)
}

func (p *Place) copy() snapshot.Copy { return snapshot.Copy{Top: p.Top, Index: p.slot.dir + "/index"} }

// Rewritten returns the files of the tree that a command has changed or deleted since Show.
func (p *Place) Rewritten(ctx context.Context) ([]string, error) {
	names, err := p.store.Rewritten(ctx, p.copy())
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(p.relinked, name) }), err
}

// Furnish adds to the tree's files: submodules, what it needs from outside, the ignored files that are to be included, and the dependencies.
func (p *Place) Furnish(ctx context.Context) error {
	err := p.checkLFS(ctx)
	if p.copied = 0; err == nil && p.slot != nil && !p.keepsSetup() {
		err = p.clearAround(p.copies())
	}
	for _, step := range []func(context.Context) error{p.provideSubmodules, p.relink, p.copyOutside, p.include, p.provide, p.copyOutside} {
		if err == nil {
			err = step(ctx)
		}
	}
	return owed(ctx, err)
}

// owed makes any failure an Error.
func owed(ctx context.Context, err error) error {
	if _, is := errors.AsType[*Error](err); err == nil || is || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return &Error{Reason: fmt.Sprintf("a directory for the work could not be made ready: %v. If the disk is full, `crewlatch clean` takes back what crewlatch can spare", err)}
}

// run runs a command that has to succeed, whose Dir is from the top. what names it.
func (p *Place) run(ctx context.Context, what string, c Command, remedy string) error {
	env, err := p.Env()
	if err != nil {
		return err
	}
	maps.Copy(env, c.Env)
	failure, output, err := p.Run(ctx, Command{Script: c.Script, Dir: filepath.Join(p.Top, c.Dir), Env: env, Lock: p.Lock()})
	switch outage := Outage(output); {
	case err != nil || failure == "":
		return err
	case outage != "":
		return &Error{Reason: fmt.Sprintf("%s failed, since %s. %s", what, outage, remedy), Output: output}
	default:
		return &Error{Reason: fmt.Sprintf("%s %s. %s", what, failure, remedy), Output: output, ByTree: true}
	}
}

// install runs a package manager's command, in which no script can change the hooks or the settings of git.
// A task's tree shares those with the user's checkout.
func (p *Place) install(ctx context.Context, script, dir, remedy string) error {
	scratch, err := os.MkdirTemp("", "crewlatch-git-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	return p.run(ctx, "`"+script+"`", Command{Script: script, Dir: dir, Env: map[string]string{
		"HUSKY": "0", "SKIP_INSTALL_SIMPLE_GIT_HOOKS": "1", "GIT_CONFIG": scratch + "/config",
		"GIT_CONFIG_PARAMETERS": strings.TrimSpace(os.Getenv("GIT_CONFIG_PARAMETERS") + " " + quoted("core.hooksPath="+scratch)),
	}}, remedy)
}

func (p *Place) checkLFS(ctx context.Context) error {
	if attributes, _ := os.ReadFile(p.Top + "/.gitattributes"); !bytes.Contains(attributes, []byte("filter=lfs")) || p.Live {
		return nil
	}
	if filter, _ := (git.Repo{Dir: p.main()}).Setting(ctx, "filter.lfs.smudge"); filter == "" {
		return &Error{Reason: "the repository keeps files in Git LFS, which is not set up on this machine; install it and run `git lfs install`"}
	}
	return nil
}

// named returns the tree's files whose last element matches one of the patterns.
func (p *Place) named(patterns ...string) (names []string) {
	for _, name := range p.files {
		if matches(patterns, name) {
			names = append(names, name)
		}
	}
	return names
}

func matches(patterns []string, name string) bool {
	base := name[strings.LastIndexByte(name, '/')+1:]
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		before, after, wild := strings.Cut(pattern, "*")
		return base == pattern || wild && strings.HasPrefix(base, before) && strings.HasSuffix(base[len(before):], after)
	})
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

func isDir(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

// under reports whether a clean path is dir or lies in it. "." holds every relative path.
func under(dir, name string) bool { return dir == "." || strings.HasPrefix(name+"/", dir+"/") }

// RemoveAll also removes what a run has made read-only, as Go does with its modules.
func RemoveAll(name string) error {
	if os.RemoveAll(name) == nil {
		return nil
	}
	_ = filepath.WalkDir(name, func(dir string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(dir, 0o700) // The removal says what is wrong.
		}
		return nil
	})
	return os.RemoveAll(name)
}
