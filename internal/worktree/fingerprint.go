package worktree

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/crewlatch/crewlatch/internal/git"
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
	head  string
	dirty []string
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

// gitStatus reads the porcelain v2 format of git-status(1). prefix is dir's path in its repository.
func gitStatus(ctx context.Context, dir, prefix string) (s status) {
	out, err := git.Repo{Dir: dir}.Run(ctx, "status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all", "--", ".")
	if err != nil {
		return status{}
	}
	fieldsBeforePath := map[byte]int{'1': 8, 'u': 10, '?': 1}
	for entry := range strings.SplitSeq(out, "\x00") {
		if head, ok := strings.CutPrefix(entry, "# branch.oid "); ok {
			s.head = head
		} else if entry != "" && fieldsBeforePath[entry[0]] > 0 {
			fields := strings.SplitN(entry, " ", fieldsBeforePath[entry[0]]+1)
			s.dirty = append(s.dirty, path.Clean(strings.TrimPrefix(fields[len(fields)-1], prefix)))
		}
	}
	slices.Sort(s.dirty)
	s.dirty = slices.Compact(s.dirty)
	return s
}

// Fingerprint asks git what differs from HEAD and reads only that. Without git it reads every file.
func (t *Tree) Fingerprint(ctx context.Context) (Fingerprint, error) {
	s := t.status(ctx)
	if s.head == "" {
		err := t.walk(ctx, ".", func(l *listing) {
			s.dirty = append(s.dirty, l.protected...)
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
