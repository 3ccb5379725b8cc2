package lander

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/actors/session/shell"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/messages"
)

// maxTrees bounds the queue's work trees for one repository. A second is needed only while a session that has lost its round is stopped in the first.
const maxTrees = 8

// queueTree is a work tree of the queue's own, which this process has locked.
//
// It lies in the data directory, since tools look for modules and settings in the directories above a tree.
type queueTree struct {
	target *Target
	dir    string
	lock   *os.File
}

func (r *round) openTree() (*queueTree, error) {
	home, err := r.Home()
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(r.target.Common))
	for n := range maxTrees {
		place := filepath.Join(home, "queue", fmt.Sprintf("%x-%d", sum[:6], n))
		if err := os.MkdirAll(place, 0o700); err != nil {
			return nil, err
		}
		lock, err := os.Open(place)
		if err != nil {
			return nil, err
		}
		if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			// It has the checkout's name, which some builds go by.
			return &queueTree{target: r.target, dir: filepath.Join(place, filepath.Base(r.target.Repo.Dir)), lock: lock}, nil
		}
		lock.Close()
	}
	return nil, fmt.Errorf("all %d work trees of the queue under %s are held by other processes; end those that are stopped", maxTrees, home)
}

func (t *queueTree) close() { t.lock.Close() }

// checkOut leaves exactly a commit's files in the tree. One that a crash or a test has broken is made anew.
func (t *queueTree) checkOut(ctx context.Context, commit string) error {
	whole := []string{"core.sparseCheckout=false", "core.fsmonitor=false", "submodule.recurse=false"}
	tree := git.Repo{Dir: t.dir}.WithoutHooks().With(whole...)
	update := func() error {
		// Without its own .git, git would find a repository further up, and force that.
		if at, err := tree.Locate(ctx); err != nil || at.Common != t.target.Common || at.GitDir == at.Common || at.Prefix != "" {
			return errors.Join(err, errors.New("the queue's work tree is not one of this repository"))
		}
		// Each of the two walks the whole tree. The look for leftovers may also see the checkout's new files, which costs only a clean.
		var looking sync.WaitGroup
		var leftovers string
		var unseen error
		looking.Go(func() { leftovers, unseen = tree.Run(ctx, "ls-files", "--others", "--directory") })
		_, err := tree.Run(ctx, "checkout", "--quiet", "--force", "--detach", commit)
		if looking.Wait(); err == nil && (leftovers != "" || unseen != nil) {
			_, err = tree.Run(ctx, "clean", "-ffdxq")
		}
		return err
	}
	if err := update(); err == nil || ctx.Err() != nil {
		return err
	}
	if err := os.RemoveAll(t.dir); err != nil {
		return err
	}
	// Twice, since an add that was cut short leaves its entry locked.
	return t.target.Repo.WithoutHooks().With(whole...).ChangeCheckouts(ctx, t.target.Common, "add", "--quiet", "--force", "--force", "--detach", t.dir, commit)
}

// SetUp makes a fresh work tree ready for a gate: its submodules, and then the setup command in dir. It returns what failed, or nil.
func (l *Lander) SetUp(ctx context.Context, top, dir, setup string) *messages.CommitVerdict {
	tree := git.Repo{Dir: top, Detached: true}.WithoutHooks()
	if attributes, _ := os.ReadFile(filepath.Join(top, ".gitattributes")); bytes.Contains(attributes, []byte("filter=lfs")) {
		if filter, _ := tree.Setting(ctx, "filter.lfs.smudge"); filter == "" {
			return &messages.CommitVerdict{Detail: "the repository keeps files in Git LFS, which is not set up on this machine; install it and run `git lfs install`"}
		}
	}
	if _, err := os.Stat(filepath.Join(top, ".gitmodules")); err == nil {
		_, err := tree.Run(ctx, "submodule", "--quiet", "update", "--init", "--recursive", "--checkout", "--force")
		if err == nil {
			_, err = tree.Run(ctx, "submodule", "--quiet", "foreach", "--recursive", "git clean -ffdxq")
		}
		if err != nil {
			return &messages.CommitVerdict{Detail: "a submodule cannot be checked out; push its commit to the address in .gitmodules", Output: l.Mask(err.Error())}
		}
	}
	if setup == "" {
		return nil
	}
	result, err := l.Shell.Run(ctx, shell.Command{Script: strings.ReplaceAll(setup, "\r\n", "\n"), Dir: dir, Timeout: messages.SetupTimeout, Private: true})
	switch {
	case err != nil:
		return &messages.CommitVerdict{Detail: "the setup of [land] could not run: " + messages.AsError(err).Message}
	case result.State != messages.ShellCompleted:
		return &messages.CommitVerdict{Detail: "the setup of [land] has ended as " + string(result.State), Output: l.Excerpt(result.Output)}
	case *result.ExitCode != 0:
		return &messages.CommitVerdict{Detail: "the setup of [land] exited with " + strconv.Itoa(*result.ExitCode), Output: l.Excerpt(result.Output), ExitCode: result.ExitCode}
	default:
		return nil
	}
}

// Excerpt keeps the end of a command's output, where its complaint usually is, from the start of a line if it can. It masks first, since a secret may be cut.
func (l *Lander) Excerpt(output string) string {
	output = l.Mask(output)
	over := len(output) - messages.MaxLandingDetail
	if over <= 0 {
		return output
	}
	if _, lines, _ := strings.Cut(output[over:], "\n"); lines != "" {
		return lines
	}
	return strings.ToValidUTF8(output[over:], "")
}
