//go:build e2e

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// faultyGit stands in for git. It counts the commands that change the project's repository or its remote, and strikes one.
const faultyGit = `#!/bin/sh
case "$PWD/ $* " in
"$PROJECT"/*" update-ref "*|"$PROJECT"/*" read-tree "*|"$PROJECT"/*" update-index "*|"$PROJECT"/*" reset "*|"$PROJECT"/*" merge "*|\
"$PROJECT"/*" push "*|"$PROJECT"/*" worktree add "*|"$PROJECT"/*" worktree remove "*|"$PROJECT"/*" add --all "*)
	echo "$*" >>"$STEPS"
	if [ "$(wc -l <"$STEPS")" -eq "$STRIKE" ]; then
		[ "$FAULT" = fail ] && { echo "fatal: No space left on device" >&2; exit 128; }
		"$GIT" "$@"; kill -9 $PPID; exit
	fi
esac
exec "$GIT" "$@"
`

// agentOfFaults writes a secret, then work that conflicts with what a colleague pushes meanwhile, and then resolves that.
const agentOfFaults = `if [ ! -e work ]; then
	echo work >work; echo mine >shared; echo "$KEY" >.env
	cd "$CLONE"; echo theirs >shared; echo theirs >added; "$GIT" add -A; "$GIT" commit -qm theirs; "$GIT" push -q
fi
cd "$OLDPWD" 2>/dev/null; grep -q "secret key" && rm .env
if grep -q '^<<<' shared; then echo both >shared; fi`

func TestAFailureOrAKillAtEachRealGitStepOfATask(t *testing.T) {
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	play := func(t *testing.T, fault string, strike int) (steps []string) {
		w, origin := newRemoteWorld(t)
		clone, log := filepath.Join(w.Root, "clone"), filepath.Join(w.Root, "steps")
		w.git(w.Root, "clone", "-q", "--template=", origin, clone)
		w.plan("- [ ] Work\n")
		require.NoError(t, rig.Files{"mine": "uncommitted"}.Write(w.Dir))
		require.NoError(t, os.WriteFile(filepath.Join(w.Root, "git"), []byte(faultyGit), 0o700))
		w.Env = append(w.Env, "PATH="+w.Root+":"+os.Getenv("PATH"), "GIT="+git, "PROJECT="+w.Dir, "CLONE="+clone, "KEY="+madeUpKey,
			"STEPS="+log, "FAULT="+fault, fmt.Sprint("STRIKE=", strike))
		crew := []string{"crew", "--agents", "1", "--runner", "OLDPWD=$PWD; " + agentOfFaults}
		first := w.Run("", crew...)
		data, _ := os.ReadFile(log)
		steps = strings.Split(strings.TrimSpace(string(data)), "\n")
		t.Log(steps[max(min(strike, len(steps))-1, 0)], "\n", first.Stdout, first.Stderr)
		cli(t, w.World, 0, crew...)
		assert.Equal(t, "work\nboth\ntheirs", w.git(origin, "show", "main:work", "main:shared", "main:added"))
		assert.Equal(t, "1", w.git(origin, "rev-list", "--count", "--merges", "main"))
		assert.NotContains(t, w.allObjects(origin), madeUpKey)
		assert.Equal(t, "refs/heads/main", w.git(origin, "for-each-ref", "--format=%(refname)"))
		assert.Equal(t, "?? mine", w.git(w.Dir, "status", "--porcelain"))
		if fault == "fail" {
			assert.Zero(t, cliJSON[messages.Task](w, 0, "task", "show", "1").Attempts)
		}
		return steps
	}
	var steps []string
	t.Run("unharmed", func(t *testing.T) { t.Run("once", func(t *testing.T) { steps = play(t, "", 0) }) })
	require.Greater(t, len(steps), 10)
	for i := range steps {
		for _, fault := range []string{"fail", "kill"} {
			t.Run(fmt.Sprint(fault, i+1), func(t *testing.T) { play(t, fault, i+1) })
		}
	}
}
