package git

import (
	"context"
	"strings"
)

// PushBranch creates a remote's branch at a commit, or moves it forward to that, and returns what the remote has said.
func (r Repo) PushBranch(ctx context.Context, remote, branch, commit string) (said string, err error) {
	var stderr strings.Builder
	r.Stderr = &stderr
	err = r.push(ctx, remote, commit+":"+BranchPrefix+branch)
	var lines []string
	for line := range strings.Lines(stderr.String()) {
		if text, theirs := strings.CutPrefix(line, "remote:"); theirs && strings.TrimSpace(text) != "" {
			lines = append(lines, strings.TrimSpace(text))
		}
	}
	return strings.Join(lines, "\n"), err
}

// DeleteBranchAt deletes a remote's branch, and only if it is at a commit.
func (r Repo) DeleteBranchAt(ctx context.Context, remote, branch, commit string) error {
	return r.push(ctx, remote, ":"+BranchPrefix+branch, "--no-verify", "--force-with-lease="+BranchPrefix+branch+":"+commit)
}
