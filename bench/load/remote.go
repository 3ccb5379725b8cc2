package load

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// A secret is secretStart and a token, in the form of a GitHub token. It is never meant to leave its work tree.
const secretStart = "ghp_" + "Kq7Vd2Lw9Xr4Tn6Bj3Mh8Fs5Gc1Py"

var secrets = regexp.MustCompile(secretStart + `\w+`)

// logPushes is the remote's hook. It marks the tree of each commit that is pushed for review.
const logPushes = `#!/bin/sh
while read old new ref; do case $ref in refs/heads/` + messages.PullBranchPrefix + `*)
	tree=$(git rev-parse -q --verify "$new^{tree}") && echo ` + MarkPushed + ` "$tree" >>"$MARKS"
esac; done
`

// targetDir returns the repository whose target counts.
func (c *Crew) targetDir() string {
	if c.opts.Pulls {
		return c.scratch("remote.git")
	}
	return c.world.Dir
}

// layRemote gives the project a remote that is on no forge.
func (c *Crew) layRemote() (err error) {
	remote := c.targetDir()
	for _, args := range [][]string{
		{"init", "-q", "--bare", "--template=", "-b", target, remote}, {"-C", remote, "config", "core.logAllRefUpdates", "true"},
		{"remote", "add", "origin", remote}, {"push", "-q", "-u", "origin", target},
	} {
		if _, err := c.world.Git(c.world.Dir, args...); err != nil {
			return err
		}
	}
	hooks := filepath.Join(remote, "hooks")
	return errors.Join(os.Mkdir(hooks, 0o700), os.WriteFile(filepath.Join(hooks, "post-receive"), []byte(logPushes), 0o700))
}

// ClosePull stands as the tool of a TaskCall for the person's closing of that task's pull request.
const ClosePull = "close"

// reviewPulls is the person who merges, and who at times closes a pull request instead.
func (l worker) reviewPulls() {
	if l.crew.opts.Pulls {
		l.crew.endPulls(func() bool { return l.oneIn(10) }, func() bool { return l.oneIn(2) })
	}
}

// endPulls merges or squashes each branch that is in review, and closes one that would break the target. One that conflicts
// is left to its author, for as long as it goes back to that.
func (c *Crew) endPulls(closes, squashes func() bool) {
	git := func(args ...string) (string, error) { return c.world.Git(c.targetDir(), args...) }
	open, _ := post[messages.LandingList](c, "landings", messages.ListLandings{Open: true})
	for _, landing := range open.Landings {
		if landing.Status != messages.LandingInReview {
			continue
		}
		branch := "refs/heads/" + landing.Pull.Branch
		head, gone := git("rev-parse", "--verify", branch)
		tree, conflict := git("merge-tree", "--write-tree", target, head)
		if present, _ := git("rev-parse", target+"^{tree}"); gone != nil || tree == present || conflict != nil && landing.Pull.Fixes < messages.MaxPullFixes {
			continue
		}
		files, _ := git("ls-tree", "--name-only", tree, "work/") // After a conflict there are none.
		if conflict != nil || closes() || strings.Contains(files, "."+changeLeft) && strings.Contains(files, "."+changeRight) {
			closing := TaskCall{Call: Call{Tool: ClosePull, Begin: c.Now()}, ID: landing.Task}
			if _, moved := git("update-ref", "-d", branch, head); moved == nil {
				closing.End = c.Now()
				c.record(func(h *History) { h.TaskCalls = append(h.TaskCalls, closing) })
			}
			continue
		}
		args := []string{"commit-tree", tree, "-m", "Merge " + landing.Pull.Branch, "-p", target, "-p", head}
		if squashes() {
			args = args[:len(args)-2]
		}
		commit, err := git(args...)
		must(err)
		_, err = git("update-ref", "refs/heads/"+target, commit)
		must(err)
	}
}

// readPublished adds the secrets that have left their work trees: those in the target's history, and any that a remote has at all.
func (c *Crew) readPublished(t *Target) error {
	args := []string{"log", "--patch", "--diff-merges=first-parent", target}
	if c.opts.Pulls {
		args = []string{"cat-file", "--batch", "--batch-all-objects", "--unordered"}
	}
	content, err := c.world.Git(c.targetDir(), args...)
	t.Secrets = secrets.FindAllString(content, -1)
	return err
}
