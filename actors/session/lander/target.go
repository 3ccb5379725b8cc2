package lander

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

const originPrefix = "refs/remotes/origin/"

// Target is the branch that a project lands on, in one repository.
type Target struct {
	// Repo runs in the main work tree, which outlives the others.
	Repo git.Repo
	// Common is the repository's git directory, and Prefix the way from a work tree's top to the project's root.
	Common, Prefix string
	Name           string
	// Remote is empty unless the branch that counts is a remote's.
	Remote string
	// ViaPulls says that the target asked for pull requests when it was last read. A round reads it again.
	ViaPulls bool
	// merger runs in a work tree, where git finds attributes such as merge=union.
	merger git.Repo
	// checkouts are the repository's work trees.
	checkouts []git.Checkout
	// lastRead spares git the settings, for which each step of a finish or a round asks.
	lastRead atomic.Pointer[settingsFile]
}

type settingsFile struct {
	commit string
	data   []byte
}

func invalid(format string, args ...any) error {
	return messages.Errorf(messages.InvalidInput, format, args...)
}

// locate says in the user's words why a directory is no place to land from.
func locate(ctx context.Context, dir string) (git.Location, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return git.Location{}, invalid("%s is not a directory", messages.Clip(dir, 300))
	}
	at, err := git.Repo{Dir: dir}.Locate(ctx)
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return at, invalid("landing needs git, which is not on the PATH; install it")
	case git.ExitCode(err) > 0:
		return at, invalid("%s is not in a git work tree (%v); run `git init` and commit first", dir, err)
	default:
		return at, err
	}
}

// FindRepository returns the repository of the project at root as a target with no name, whose tip is the HEAD of its main work tree.
func FindRepository(ctx context.Context, root string) (*Target, []git.Checkout, error) {
	at, err := locate(ctx, root)
	if err != nil {
		return nil, nil, err
	}
	checkouts, err := git.Repo{Dir: root}.Checkouts(ctx)
	if err != nil {
		return nil, nil, invalid("%v", err)
	}
	t := &Target{Repo: git.Repo{Dir: checkouts[0].Dir}, Common: at.Common, Prefix: at.Prefix, checkouts: checkouts}
	if t.merger = t.Repo; checkouts[0].Bare {
		t.merger.Dir = at.Top
	}
	return t, checkouts, nil
}

// FindTarget returns the target of the project at root. It is the branch with this name, if there is one.
//
// Otherwise the default branch's committed settings name it. Only where those have no [land] does the working copy say,
// so that a branch cannot send itself elsewhere, and one that tries is refused. The target must have [land] committed too.
func FindTarget(ctx context.Context, root, name string) (*Target, error) {
	t, checkouts, err := FindRepository(ctx, root)
	if err != nil {
		return nil, err
	}
	if t.Name = strings.TrimPrefix(name, git.BranchPrefix); name == "" {
		if t.Name, err = t.Repo.DefaultBranch(ctx); err != nil {
			return nil, err
		}
		t.Name = cmp.Or(t.Name, strings.TrimPrefix(checkouts[0].Branch, git.BranchPrefix))
	}
	declared, exists, err := t.declared(ctx)
	if err != nil {
		return nil, err
	}
	if name == "" {
		if name, err = t.named(root, declared); err == nil && name != t.Name {
			t.Name = name
			declared, exists, err = t.declared(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	switch {
	case !exists && strings.Trim(checkouts[0].Head, "0") == "" && len(checkouts) == 1:
		return nil, invalid("the repository has no commits; commit %s first", settings.ProjectFile)
	case !exists:
		return nil, invalid("there is no branch %q to land on; name one that exists, with --target or as target in [land]", t.Name)
	case declared == nil:
		return nil, invalid("[land] is not committed on %s, whose settings are the ones that count; a person commits %s there", t.Name, settings.ProjectFile)
	}
	t.Remote, t.ViaPulls = declared.Remote, declared.Via == settings.ViaPullRequest
	if aside, err := t.isAside(ctx, declared); err != nil {
		return nil, err
	} else if aside {
		t.Remote, t.ViaPulls = "", false
	}
	if i := slices.IndexFunc(checkouts, func(c git.Checkout) bool { return c.Branch == git.BranchPrefix+t.Name && !c.Missing }); i >= 0 {
		t.merger.Dir = checkouts[i].Dir
	}
	return t, nil
}

// named returns the target that the settings name. t is the default branch, and declared its [land], if any.
func (t *Target) named(root string, declared *settings.Land) (string, error) {
	file := filepath.Join(root, settings.ProjectFile)
	data, _ := os.ReadFile(file) // A file that cannot be read has no [land].
	working, err := settings.Decode[settings.Project](file, data)
	switch naming := cmp.Or(declared, working.Land); {
	case declared == nil && err != nil:
		return "", invalid("%v", err)
	case naming == nil:
		return "", messages.Errorf(messages.NotFound, "this project has no merge queue. A person adds this to %s, with the name of a declared gate, and commits it on %s:\n[land]\ngate = \"tests\"",
			settings.ProjectFile, cmp.Or(t.Name, "the default branch"))
	case working.Land != nil && working.Land.Target != "" && working.Land.Target != cmp.Or(naming.Target, t.Name):
		return "", invalid("the settings disagree: %s has target = %q, and by those committed on %s the target is %s. Say which with --target, or make them agree",
			file, working.Land.Target, t.Name, cmp.Or(naming.Target, t.Name))
	default:
		return cmp.Or(naming.Target, t.Name), nil
	}
}

// Checkout returns the top of the work tree that has the target checked out, else that of another of the user's.
func (t *Target) Checkout() string { return t.merger.Dir }

// Merge merges two commits without touching a work tree.
func (t *Target) Merge(ctx context.Context, ours, theirs string) (git.Merge, error) {
	return t.merger.Merge(ctx, ours, theirs)
}

// declared returns the [land] that this repository has committed on the branch, or nil.
func (t *Target) declared(ctx context.Context) (land *settings.Land, exists bool, err error) {
	for _, prefix := range []string{git.BranchPrefix, originPrefix} {
		if strings.ContainsAny(t.Name, "~^:") || strings.Contains(t.Name, "@{") { // Git would read it as a revision.
			break
		}
		commit, err := t.Repo.ResolveCommit(ctx, prefix+t.Name)
		if err != nil {
			return nil, false, err
		}
		if commit == "" {
			continue
		}
		project, err := t.settingsAt(ctx, commit)
		if err != nil {
			return nil, true, err
		}
		// Origin's copy counts only for a queue that lands there.
		if project.Land != nil && (prefix == git.BranchPrefix || project.Land.Remote != "") {
			return project.Land, true, t.check(project)
		}
		exists = exists || prefix == git.BranchPrefix
	}
	return nil, exists, nil
}

func (t *Target) settingsPath() string { return t.Prefix + settings.ProjectFile }

// settingsAt returns the settings of one of the target's commits, by its id.
func (t *Target) settingsAt(ctx context.Context, commit string) (*settings.Project, error) {
	file := t.lastRead.Load()
	if file == nil || file.commit != commit {
		data, _, err := t.Repo.FileAt(ctx, commit, t.settingsPath())
		if err != nil {
			return nil, err
		}
		file = &settingsFile{commit, data}
		t.lastRead.Store(file)
	}
	return t.decode(file.data)
}

func (t *Target) decode(data []byte) (*settings.Project, error) {
	decoded, err := settings.Decode[settings.Project](t.settingsPath(), data)
	if err != nil {
		return nil, invalid("on %s: %v", t.Name, err)
	}
	return &decoded, nil
}

func (t *Target) check(project *settings.Project) error {
	if project.Land == nil {
		return invalid("%s on %s has no [land] any more", t.settingsPath(), t.Name)
	}
	if err := project.CheckLand(t.settingsPath()); err != nil {
		return invalid("on %s: %v", t.Name, err)
	}
	return nil
}

// Settings returns the settings of one of the target's commits. They have a valid [land].
func (t *Target) Settings(ctx context.Context, commit string) (*settings.Project, error) {
	project, err := t.settingsAt(ctx, commit)
	if err != nil {
		return nil, err
	}
	return project, t.check(project)
}

// Queue returns the name of the target's queue.
func (t *Target) Queue() messages.QueueID {
	if t.Remote != "" {
		return messages.QueueID{Target: t.Name}
	}
	return messages.QueueID{Target: t.Name, Repository: t.Common}
}

// Tip returns the target's commit now, which the repository then has.
func (t *Target) Tip(ctx context.Context) (commit string, err error) {
	if t.Name == "" {
		commit, err = t.Repo.ResolveCommit(ctx, "HEAD")
	} else if t.Remote == "" {
		commit, err = t.Repo.ResolveCommit(ctx, git.BranchPrefix+t.Name)
	} else if commit, err = t.Repo.Fetch(ctx, t.Remote, git.BranchPrefix+t.Name); err != nil {
		return "", messages.Errorf(messages.Unavailable, "%s cannot be read from the remote %s (%v); check `git fetch %[2]s`", t.Name, t.Remote, err).RetryAfter(0)
	}
	switch {
	case commit != "" || err != nil:
		return commit, err
	case t.Remote == "":
		return "", invalid("there is no branch %q to land on", t.Name)
	default:
		return "", invalid("the remote %s has no branch %q; push it once with `git push %[1]s %[2]s`", t.Remote, t.Name)
	}
}

// ForkPoint returns the newest commit that head shares with tip, or says why there is none.
func (t *Target) ForkPoint(ctx context.Context, tip, head string) (string, error) {
	fork, err := t.Repo.CommonAncestor(ctx, tip, head)
	if fork != "" || err != nil {
		return fork, err
	}
	if shallow, _ := t.Repo.Line(ctx, "rev-parse", "--is-shallow-repository"); shallow == "true" {
		return "", invalid("this shallow clone lacks the commit at which the branch left %s; run `git fetch --unshallow`", t.Name)
	}
	return "", invalid("the branch shares no history with %s; start one from there, and cherry-pick the work", t.Name)
}

// Named cuts a list of files to what a result may hold.
func Named(files []string) []string {
	if more := len(files) - messages.MaxNamedFiles; more > 0 {
		return append(files[:messages.MaxNamedFiles:messages.MaxNamedFiles], fmt.Sprintf("… and %d more", more))
	}
	return files
}
