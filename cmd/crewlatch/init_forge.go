package main

import (
	"context"
	"fmt"
	"time"

	"github.com/crewlatch/crewlatch/internal/forge"
	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/project"
)

// forgeWait is how long init waits for origin's host to say what it is.
const forgeWait = 3 * time.Second

// pullRequestAdvice suggests pull requests where origin is on a forge, unless [land] names a remote already.
func pullRequestAdvice(ctx context.Context, found *project.Project) []string {
	if declared, err := found.Settings(); err != nil || declared.Land != nil && declared.Land.Remote != "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, forgeWait)
	defer cancel()
	address, _ := git.Repo{Dir: found.Root}.Line(ctx, "ls-remote", "--get-url", "origin") // With none, it is no forge's.
	site, err := forge.Locate(ctx, address, "")
	if err != nil {
		return nil
	}
	return []string{fmt.Sprintf(`origin is on %s. To land through pull requests there, as a protected branch needs, add remote = "origin" and via = "pull-request" to [land].`, site.Kind)}
}
