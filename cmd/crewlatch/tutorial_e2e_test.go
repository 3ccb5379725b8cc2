//go:build e2e

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
)

func TestTheTutorialDoesWhatItSays(t *testing.T) {
	follow(t, string(value[[]byte](t)(os.ReadFile("../../docs/tutorial.md"))))
}

// follow runs a tutorial's commands in one shell. Each line of the text after a block must be in its output,
// with … for anything. A block with no such text must succeed.
func follow(t *testing.T, page string) {
	w := landWorld{newWorld(t), t}
	goSays := func(args ...string) string {
		return strings.TrimSpace(string(value[[]byte](t)(exec.Command("go", args...).Output())))
	}
	// The repository is one of our dependencies, so the clone can come from the module cache.
	const address, version = "github.com/dustin/go-humanize", "v1.0.1"
	require.NoError(t, w.InitRepository(rig.Files{".gitignore": ""}))
	require.NoError(t, os.CopyFS(w.Dir, os.DirFS(filepath.Join(goSays("env", "GOMODCACHE"), address+"@"+version))))
	w.git(w.Dir, "add", "--all")
	w.git(w.Dir, "commit", "--quiet", "--message", version)
	w.git(w.Dir, "branch", "-m", "master")
	w.git(w.Dir, "tag", version)
	w.git(w.Dir, "config", "--global", "url."+w.Dir+".insteadOf", "https://"+address)

	steps := regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?").FindAllStringSubmatch(page, -1)
	require.Greater(t, len(steps), 5)
	const end = "the step has ended with "
	var script strings.Builder
	for _, step := range steps {
		fmt.Fprintf(&script, "%secho %s$?\n", step[1], end)
	}
	shell := exec.Command("sh", "-c", script.String())
	shell.Dir = t.TempDir()
	shell.Env = w.Command().Env
	shell.Env = append(shell.Env, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"), "GOCACHE="+goSays("env", "GOCACHE"), "GOTELEMETRY=off")
	rest := string(value[[]byte](t)(shell.CombinedOutput()))
	for _, step := range steps {
		var output, status string
		output, rest, _ = strings.Cut(rest, end)
		status, rest, _ = strings.Cut(rest, "\n")
		if t.Logf("%s\n%s", step[1], output); step[2] == "" {
			assert.Equal(t, "0", status)
		}
		for line := range strings.Lines(step[2]) {
			assert.Regexp(t, "(?m)^"+strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(line)), "…", ".*")+"$", output)
		}
	}
}
