package git

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// BranchPrefix starts the full name of every local branch.
const BranchPrefix = "refs/heads/"

// With returns r with further settings, each as NAME=VALUE.
func (r Repo) With(config ...string) Repo {
	r.Config = slices.Concat(r.Config, config)
	return r
}

// WithoutHooks returns r with the repository's hooks switched off.
func (r Repo) WithoutHooks() Repo { return r.With("core.hooksPath=/dev/null") }

// noneOnOne takes the exit code 1, with which several commands say "no", for no failure.
func noneOnOne(err error) error {
	if ExitCode(err) == 1 {
		return nil
	}
	return err
}

// Resolve returns the id of the object that a revision names, or "" if it names none.
func (r Repo) Resolve(ctx context.Context, revision string) (string, error) {
	id, err := r.Line(ctx, "rev-parse", "--verify", "--quiet", "--end-of-options", revision)
	return id, noneOnOne(err)
}

// ResolveCommit is Resolve for a commit that the repository has.
func (r Repo) ResolveCommit(ctx context.Context, revision string) (string, error) {
	return r.Resolve(ctx, revision+"^{commit}")
}

// SymbolicRef returns the full name that a ref such as HEAD points to, or "".
func (r Repo) SymbolicRef(ctx context.Context, ref string) (string, error) {
	name, err := r.Line(ctx, "symbolic-ref", "--quiet", ref)
	return name, noneOnOne(err)
}

// Setting returns the value of a setting, or "". flags are those of git config, such as --type=bool.
func (r Repo) Setting(ctx context.Context, name string, flags ...string) (string, error) {
	value, err := r.Line(ctx, slices.Concat([]string{"config"}, flags, []string{"--get", name})...)
	return value, noneOnOne(err)
}

// Contains reports whether part is commit or one of its ancestors. A part that the repository does not have is none.
func (r Repo) Contains(ctx context.Context, commit, part string) (bool, error) {
	_, err := r.Run(ctx, "merge-base", "--is-ancestor", part, commit)
	if ExitCode(err) > 1 {
		if id, failure := r.ResolveCommit(ctx, part); id == "" && failure == nil {
			return false, nil
		}
	}
	return err == nil, noneOnOne(err)
}

// CommonAncestor returns the newest commit that both have, or "".
func (r Repo) CommonAncestor(ctx context.Context, a, b string) (string, error) {
	id, err := r.Line(ctx, "merge-base", a, b)
	return id, noneOnOne(err)
}

// FileAt returns a file of a commit, by its path from the top, with the id of its content. The id is empty if there is no such file.
func (r Repo) FileAt(ctx context.Context, commit, path string) (content []byte, blob string, err error) {
	var out strings.Builder
	if err := r.Stream(ctx, strings.NewReader(commit+":"+path+"\n"), &out, "cat-file", "--batch"); err != nil {
		return nil, "", err
	}
	header, body, _ := strings.Cut(out.String(), "\n")
	if words := strings.Fields(header); len(words) == 3 && words[1] == "blob" {
		return []byte(strings.TrimSuffix(body, "\n")), words[0], nil
	}
	return nil, "", nil
}

// ChangedBetween returns the paths, from the top, that differ between two commits.
func (r Repo) ChangedBetween(ctx context.Context, from, to string) ([]string, error) {
	return r.Fields(ctx, "diff-tree", "-r", "-z", "--name-only", "--no-renames", from, to)
}

// CommitTree makes a commit that no branch points to. It is signed if the repository's commits are.
func (r Repo) CommitTree(ctx context.Context, tree, message string, parents ...string) (string, error) {
	signed, err := r.Setting(ctx, "commit.gpgSign", "--type=bool")
	if err != nil {
		return "", err
	}
	if signed == "true" {
		return r.commitTree(ctx, message, parents, tree, "-S")
	}
	return r.commitTree(ctx, message, parents, tree)
}

func (r Repo) commitTree(ctx context.Context, message string, parents []string, args ...string) (string, error) {
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	var out strings.Builder
	err := r.Stream(ctx, strings.NewReader(message), &out, append([]string{"commit-tree"}, args...)...)
	return strings.TrimSpace(out.String()), err
}

// ScratchCommit makes a commit with another's tree and the given parents, to steer a merge. It needs no identity and no key.
func (r Repo) ScratchCommit(ctx context.Context, like string, parents ...string) (string, error) {
	r.Env = slices.Concat(r.Env, []string{"GIT_AUTHOR_NAME=crewlatch", "GIT_AUTHOR_EMAIL=", "GIT_COMMITTER_NAME=crewlatch", "GIT_COMMITTER_EMAIL="})
	return r.commitTree(ctx, "Scratch\n", parents, like+"^{tree}")
}

// ErrNoIdentity says that git does not know whose commits it makes.
var ErrNoIdentity = errors.New(`git has no committer identity; run git config --global user.name "Your Name" and git config --global user.email you@example.com`)

// CheckIdentity fails with ErrNoIdentity if no commit can be made for the lack of one.
func (r Repo) CheckIdentity(ctx context.Context) error {
	_, err := r.Run(ctx, "var", "GIT_COMMITTER_IDENT")
	if ExitCode(err) > 0 {
		return ErrNoIdentity
	}
	return err
}
