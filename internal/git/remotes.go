package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// remoteTimeout bounds one exchange with a remote.
const remoteTimeout = 10 * time.Minute

func (r Repo) exchange(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, remoteTimeout)
	defer cancel()
	r.Detached = true
	out, err := r.Run(ctx, args...)
	if failure, is := errors.AsType[*Error](err); is { // Git leaves the password out of an address, and hooks such as Git LFS's do not.
		failure.Stderr = regexp.MustCompile(`(https?://)[^\s/@]+@`).ReplaceAllString(failure.Stderr, "$1")
	}
	return out, err
}

// Fetch returns the commit at which a remote has a ref, or "", and sees that the repository has that commit.
// It moves no ref here, so the user's view of the remote stays as they last fetched it.
func (r Repo) Fetch(ctx context.Context, remote, ref string) (commit string, err error) {
	out, err := r.exchange(ctx, "ls-remote", "--", remote, ref)
	for line := range strings.Lines(out) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), "\t"); name == ref {
			commit = id
		}
	}
	if err != nil || commit == "" {
		return "", err
	}
	if r.HasWhole(ctx, commit) {
		return commit, nil
	}
	_, err = r.exchange(ctx, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=", "--", remote, ref)
	return commit, err
}

// HasWhole reports whether the repository has a commit with its files and its history. A fetch that was cut short may have left only a part.
func (r Repo) HasWhole(ctx context.Context, commit string) bool {
	_, err := r.Run(ctx, "rev-list", "--objects", "--quiet", "--missing=allow-promisor", commit, "--not", "--all", "--")
	return err == nil
}

// Published returns the names of a remote's refs that start with a prefix.
func (r Repo) Published(ctx context.Context, remote, prefix string) (refs []string, err error) {
	out, err := r.exchange(ctx, "ls-remote", "--", remote, prefix+"*")
	for word := range strings.FieldsSeq(out) {
		if strings.HasPrefix(word, prefix) {
			refs = append(refs, word)
		}
	}
	return refs, err
}

// CheckPushed fails if a remote has an address of its own for pushes, and no ref with one of the prefixes is at a commit where it is fetched from.
func (r Repo) CheckPushed(ctx context.Context, remote, commit string, prefixes ...string) error {
	to, _ := r.Line(ctx, "remote", "get-url", "--push", "--", remote) // A remote may also be a plain address.
	from, err := r.Line(ctx, "ls-remote", "--get-url", "--", remote)
	if to == "" || to == from || err != nil {
		return err
	}
	args := []string{"ls-remote", "--", remote}
	for _, prefix := range prefixes {
		args = append(args, prefix+"*")
	}
	if out, err := r.exchange(ctx, args...); err != nil || strings.Contains(out, commit) {
		return err
	}
	return fmt.Errorf("%s pushes to another repository than it fetches from, as a fork does; name a remote in [land] that is only one", remote)
}

// Publish points a ref of crewlatch's own, on a remote, at a commit.
func (r Repo) Publish(ctx context.Context, remote, ref, commit string) error {
	return r.push(ctx, remote, "+"+commit+":"+ref)
}

// Unpublish deletes refs that Publish made.
func (r Repo) Unpublish(ctx context.Context, remote string, refs ...string) error {
	return r.push(ctx, remote, "", append([]string{"--no-verify", "--delete"}, refs...)...)
}

// PushOver moves a remote's branch to a descendant of from, and only if it is at from.
func (r Repo) PushOver(ctx context.Context, remote, branch, from, to string) error {
	// The lease makes the push compare first. Nothing is forced, since to descends from from.
	return r.push(ctx, remote, to+":"+BranchPrefix+branch, "--force-with-lease="+BranchPrefix+branch+":"+from)
}

func (r Repo) push(ctx context.Context, remote, refspec string, more ...string) error {
	args := append([]string{"push", "--quiet", "--no-follow-tags", remote}, more...)
	if refspec != "" {
		args = append(args, refspec)
	}
	_, err := r.exchange(ctx, args...)
	return err
}

// PrePushHook returns the path of the hook that a push would run, or "".
func (r Repo) PrePushHook(ctx context.Context) (string, error) {
	hook, err := r.Line(ctx, "rev-parse", "--path-format=absolute", "--git-path", "hooks/pre-push")
	if info, missing := os.Stat(hook); missing != nil || info.Mode()&0o111 == 0 {
		return "", err
	}
	return hook, err
}

// movedHook runs a hook in another directory. Git's errors quote only what goes to stderr.
const movedHook = `#!/bin/sh
unset GIT_CONFIG_PARAMETERS GIT_DIR GIT_WORK_TREE $CREWLATCH_HIDDEN
cd "$CREWLATCH_PUSHED" && exec "$CREWLATCH_PRE_PUSH" "$@" >&2
`

// WithHookIn calls push with a repository whose pushes run hook in the scratch repository at top, with the variables env.
// An empty one is taken from the hook alone, since git may need it to log in.
// That is a work tree of common meanwhile, so that the hook finds the remotes, the settings and the files of Git LFS,
// and must be laid out anew afterwards.
// No variable says so, since a test that the hook runs may make repositories of its own.
func (r Repo) WithHookIn(hook, top, common string, env map[string]string, push func(Repo) error) error {
	own := filepath.Join(top, ".git")
	defer os.Remove(own + "/commondir")
	err := errors.Join(
		os.RemoveAll(own+"/objects"), // Git LFS follows commondir only without them.
		os.WriteFile(own+"/commondir", []byte(common+"\n"), 0o600), os.WriteFile(own+"/pre-push", []byte(movedHook), 0o700))
	if err != nil {
		return err
	}
	r.Env = slices.Concat(r.Env, []string{"CREWLATCH_PUSHED=" + top, "CREWLATCH_PRE_PUSH=" + hook})
	hidden := "CREWLATCH_HIDDEN="
	for name, value := range env {
		if value == "" {
			hidden += " " + name
		} else {
			r.Env = append(r.Env, name+"="+value)
		}
	}
	r.Env = append(r.Env, hidden)
	return push(r.With("core.hooksPath=" + own))
}
