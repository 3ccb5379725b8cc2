package lander

import (
	"context"
	"strings"

	"github.com/crewlatch/crewlatch/actors/session/loop"
)

// firstFailing returns the first commit of a batch on which the tests that have just failed on its last do, or "" if it cannot tell.
// It runs only those tests. The answer is a hint for the queue's order, and no verdict.
func (l *Lander) firstFailing(ctx context.Context, t *Target, c loop.Candidate) string {
	list, err := t.Repo.Run(ctx, "rev-list", "--first-parent", "--reverse", c.Base+".."+c.Commit)
	commits := strings.Fields(list)
	for len(commits) > 1 && err == nil {
		var fails bool
		half := len(commits) / 2
		c.Commit = commits[half-1]
		if fails, err = l.Gates.FailsAgain(ctx, c); fails {
			commits = commits[:half]
		} else {
			commits = commits[half:]
		}
	}
	if err != nil || len(commits) == 0 {
		return ""
	}
	return commits[0]
}
