package git

import (
	"context"
	"strings"
)

// DefaultBranch returns the branch that origin's HEAD names, else the first of main, master and trunk that exists, else "".
func (r Repo) DefaultBranch(ctx context.Context) (string, error) {
	const origin, local = "refs/remotes/origin/", "refs/heads/"
	refs, err := r.Run(ctx, "for-each-ref", "--sort=refname", "--format=%(refname) %(symref)", origin+"HEAD", local+"main", local+"master", local+"trunk")
	found := ""
	for line := range strings.Lines(refs) {
		name, target, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == origin+"HEAD" && target != "" {
			return strings.TrimPrefix(target, origin), err
		}
		if branch, ok := strings.CutPrefix(name, local); ok && found == "" && !strings.Contains(branch, "/") {
			found = branch
		}
	}
	return found, err
}
