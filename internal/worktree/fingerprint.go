package worktree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/project"
)

const (
	// maxHashedBytes is the size up to which a fingerprint reads a file that is not protected.
	maxHashedBytes = 16 << 20
	// fingerprintBytes of the hash are kept.
	fingerprintBytes = 16
)

// Fingerprint stands for the contents of a work tree, without its ignored files.
type Fingerprint struct {
	Sum    string
	status status
}

// status is the tree as git sees it: a commit, and the paths that differ from it.
type status struct {
	// head is empty where git has no answer.
	head string
	// dirty has the paths that may differ, and uncommitted those of them that git says do.
	dirty, uncommitted []string
}

func (t *Tree) repo() git.Repo { return git.Repo{Dir: t.root} }

func (t *Tree) status(ctx context.Context) status {
	if t.tracked == nil {
		t.tracked = new(true)
		if _, err := os.Lstat(t.abs(".git")); err != nil {
			prefix, err := t.repo().Line(ctx, "rev-parse", "--show-prefix")
			_, notIgnored := t.repo().Run(ctx, "check-ignore", "-q", ".")
			t.prefix, t.tracked = prefix, new(err == nil && notIgnored != nil)
		}
		if ctx.Err() != nil {
			t.tracked = nil
			return status{}
		}
	}
	if !*t.tracked {
		return status{}
	}
	return gitStatus(ctx, t.root, t.prefix)
}

// gitStatus leaves out the other work trees that lie in dir. prefix is dir's path in its repository.
func gitStatus(ctx context.Context, dir, prefix string) (s status) {
	found, err := git.Repo{Dir: dir}.Status(ctx, git.StatusOptions{Here: true})
	if err != nil {
		return status{}
	}
	inDir := func(names ...[]string) (all []string) {
		for _, name := range slices.Concat(names...) {
			if name = strings.TrimPrefix(name, prefix); !strings.HasSuffix(name, "/") || !project.IsLinkedWorkTree(path.Join(dir, name)) {
				all = append(all, path.Clean(name))
			}
		}
		slices.Sort(all)
		return slices.Compact(all)
	}
	return status{cmp.Or(found.Head, "(initial)"), inDir(found.Changed, found.Untracked, found.Unwatched), inDir(found.Changed, found.Untracked)}
}

// Fingerprint asks git what differs from HEAD and reads only that. Without git it reads every file.
func (t *Tree) Fingerprint(ctx context.Context) (Fingerprint, error) {
	return t.fingerprint(ctx, t.status(ctx))
}

// InspectAndFingerprint does both, and inspects while git is at work.
func (t *Tree) InspectAndFingerprint(ctx context.Context, allowNew bool) (Inspection, Fingerprint, error) {
	asked := make(chan status)
	go func() { asked <- t.status(ctx) }()
	found, err := t.Inspect(ctx, allowNew)
	s := <-asked
	if err != nil {
		return Inspection{}, Fingerprint{}, err
	}
	f, err := t.fingerprint(ctx, s)
	return found, f, err
}

func (t *Tree) fingerprint(ctx context.Context, s status) (Fingerprint, error) {
	if s.head == "" {
		maps.DeleteFunc(t.dirs, func(_ string, l *listing) bool { return l.dir == "" }) // A stored listing lacks the files that are not protected.
		err := t.walk(ctx, ".", func(l *listing) {
			s.dirty = append(s.dirty, l.Protected...)
			for _, other := range l.others {
				if name := path.Join(l.dir, other); !t.manifest.ignored(name, false) {
					s.dirty = append(s.dirty, name)
				}
			}
		})
		if err != nil {
			return Fingerprint{}, err
		}
	}
	return Fingerprint{t.sum(ctx, ".", s), s}, ctx.Err()
}

// Refresh is Fingerprint after a gate's command, at a fraction of the cost if
// that added and removed no file. It then misses the command's first change to a
// committed file, which the next Fingerprint takes for progress, once.
func (t *Tree) Refresh(ctx context.Context, f Fingerprint, before, after Inspection) (Fingerprint, error) {
	if before.layout != after.layout {
		return t.Fingerprint(ctx)
	}
	return Fingerprint{t.sum(ctx, ".", f.status), f.status}, ctx.Err()
}

func (t *Tree) sum(ctx context.Context, dir string, s status) string {
	sum := sha256.New()
	fmt.Fprintln(sum, s.head)
	for _, name := range s.dirty {
		if ctx.Err() != nil {
			break
		}
		name = path.Join(dir, name)
		content := t.hash(name, maxHashedBytes)
		fmt.Fprintf(sum, "%s\x00%s", name, content[:])
		if s.head == "" || name == dir {
			continue
		}
		// Git names a submodule or a nested repository as a whole.
		if _, err := os.Lstat(t.abs(name + "/.git")); err == nil {
			fmt.Fprint(sum, t.sum(ctx, name, gitStatus(ctx, t.abs(name), "")))
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:fingerprintBytes])
}
