package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

func TestWhatAGateOrItsSetupStartsEndsWithTheRun(t *testing.T) {
	w := landWorld{newWorld(t), t}
	const start = "sleep 1000 & echo $! $CREWLATCH_PORT $CREWLATCH_ROOT >"
	gate := fmt.Sprintf("read pid _ <%[1]s/setup; kill -0 $pid && { %[2]s%[1]s/gate; }", w.Root, start)
	require.NoError(t, w.InitRepository(rig.Files{
		"crewlatch.toml": fmt.Sprintf("[gates.tests]\ncommand = %q\n[land]\ngate = \"tests\"\nsetup = %q\n", gate, start+w.Root+"/setup"),
	}))
	w.branch("work", rig.Files{"work": ""})
	w.land("work", messages.LandingLanded)
	for _, name := range []string{"setup", "gate"} {
		var pid, port int
		var root string
		said, _ := os.ReadFile(filepath.Join(w.Root, name))
		_, err := fmt.Sscan(string(said), &pid, &port, &root)
		require.NoError(t, err)
		assert.Equal(t, w.Dir, root)
		assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH, name)
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port+9))
		require.NoError(t, err)
		listener.Close()
	}
}

func TestAFailedSetupIsBlamedOnTheBranchOnlyIfTheTargetsWorks(t *testing.T) {
	w := newLandWorld(t, `setup = "test ! -e broken -a ! -e $CREWLATCH_ROOT/../outage"`)
	w.branch("breaks", rig.Files{"broken": ""})
	assert.Contains(t, w.land("breaks", messages.LandingFailed).Detail, "the setup of [land] exited with 1")
	require.NoError(t, rig.Files{"outage": ""}.Write(w.Root))
	w.branch("work", rig.Files{"work": ""})
	assert.Equal(t, messages.BlockedByPlace, w.land("work", messages.LandingBlocked).Cause)
	assert.Regexp(t, `Freed [1-9]`, cli(t, w.World, 0, "clean").Stdout)
}

func TestCleanTakesAnIdleTasksPackagesAndTheNextClaimHasThemAgain(t *testing.T) {
	w := newLandWorld(t, "")
	require.NoError(t, w.Commit(w.Dir, rig.Files{"package.json": "{}", ".gitignore": "node_modules\nnotes\n"}))
	require.NoError(t, rig.Files{"node_modules/dep/index.js": ""}.Write(w.Dir))
	w.plan("- [ ] First\n")
	ann := serve(t, w.World, "ann")
	tree := w.claim(ann, "", rig.Files{"half": "done", "notes": "mine"}).Dir
	cli(t, w.World, 0, "clean")
	require.FileExists(t, tree+"/node_modules/dep/index.js")
	call[messages.Task](t, ann, "task_update", `{"id":"task-1","action":"release"}`)
	cli(t, w.World, 0, "clean")
	assert.NoDirExists(t, tree+"/node_modules")
	assert.Equal(t, []string{"half"}, w.claim(ann, "task-1", nil).Handover.Changed)
	assert.FileExists(t, tree+"/node_modules/dep/index.js")
	assert.FileExists(t, tree+"/notes")
}

func TestInitWritesOnlyGatesThatWorkInACleanCopy(t *testing.T) {
	w := landWorld{newWorld(t), t}
	require.NoError(t, w.InitRepository(rig.Files{".gitignore": "*.local\n", "Makefile": "test:\nlint:\n", "tests/a": ""}))
	// It stands in for make, which the tests cannot count on.
	require.NoError(t, os.WriteFile(w.Root+"/make", []byte("#!/bin/sh\n[ $1 = test ] && [ -e env.local ]\n"), 0o700))
	w.Env = []string{"PATH=" + w.Root + ":" + os.Getenv("PATH")}
	assert.Contains(t, cli(t, w.World, 0, "init", "--land", "--host", "opencode").Stdout, "`make test`, and is switched off")
	assert.Empty(t, cliJSON[messages.GateList](w, 0, "gate", "list").Gates)

	require.NoError(t, rig.Files{"env.local": "", "notes.local": "", "private.local": ""}.Write(w.Dir))
	assert.Contains(t, cli(t, w.World, 0, "init", "--land", "--host", "opencode").Stdout, "`make lint`, and is switched off")
	included, _ := os.ReadFile(w.Dir + "/.worktreeinclude")
	assert.Equal(t, "/env.local", strings.TrimSpace(string(included)))
	w.git(w.Dir, "add", "--all")
	w.git(w.Dir, "commit", "-qm", "Add crewlatch")
	w.branch("work", rig.Files{"tests/b": ""})
	w.land("work", messages.LandingLanded)
}

func TestWithPullRequestsAGateGetsOnlyTheTokensThatItAsksFor(t *testing.T) {
	w := newWorld(t)
	w.Env = []string{"GH_TOKEN=one", "GITEA_TOKEN=two"}
	require.NoError(t, w.InitRepository(rig.Files{
		"crewlatch.toml": "[gates.tests]\ncommand = 'test $GH_TOKEN$GITEA_TOKEN = two'\nenv = ['GITEA_TOKEN']\n[land]\ngate = 'tests'\nremote = 'origin'\nvia = 'pull-request'\n",
	}))
	cli(t, w, 0, "gate", "check", "tests")
}
