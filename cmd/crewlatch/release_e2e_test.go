//go:build e2e

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	m "github.com/crewlatch/crewlatch/messages"
)

// The commits of the releases.
const (
	firstRelease = "f004936"
	lastRelease  = "549505f"
)

// released builds the binary of a release.
func released(t *testing.T, commit string) string {
	if exec.Command("git", "cat-file", "-e", commit).Run() != nil {
		t.Skip("this clone lacks the commit of that release")
	}
	built := filepath.Join(t.TempDir(), "crewlatch")
	build := exec.Command("sh", "-c", `git -C ../.. archive "$0" | tar -x -C "$1" && cd "$1" && CGO_ENABLED=0 go build -trimpath -o "$2" ./cmd/crewlatch`, commit, t.TempDir(), built)
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return built
}

func TestEachReleaseWorksWithThisOne(t *testing.T) {
	for _, commit := range []string{firstRelease, lastRelease} {
		t.Run(commit, func(t *testing.T) {
			t.Parallel()
			old, tests := released(t, commit), map[string]func(*testing.T, upgrade){
				"its session is told to restart":              oldSessionIsToldToRestart,
				"its hub is replaced and its backup restored": oldDataSurvives, "its settings work and are brought up to date": oldSettingsWork,
			}
			if commit == lastRelease {
				tests["its tasks, landings and baselines go on"] = oldWorkGoesOn
			}
			for name, test := range tests {
				t.Run(name, func(t *testing.T) { test(t, upgrade{newWorld(t), old}) })
			}
		})
	}
}

func TestTheTutorialOfTheLastReleaseStillWorks(t *testing.T) {
	page, err := exec.Command("git", "show", lastRelease+":docs/tutorial.md").Output()
	if err != nil {
		t.Skip("this clone lacks the commit of the last release")
	}
	follow(t, string(page))
}

// upgrade is a world in which both binaries run.
type upgrade struct {
	*rig.World
	released string
}

// asReleased has the commands that do starts run the released binary.
func (u upgrade) asReleased(do func()) {
	u.Binary = u.released
	defer func() { u.Binary = binary }()
	do()
}

// oldSessionIsToldToRestart also has this release take over a run with its pins.
func oldSessionIsToldToRestart(t *testing.T, u upgrade) {
	require.NoError(t, u.InitRepository(rig.Files{"crewlatch.toml": "[gates.tests]\ncommand = 'sh check.sh'\nprotect = ['check.sh']\n", "check.sh": "test -e fixed\n"}))
	var old *rig.Session
	u.asReleased(func() { old = serve(t, u.World, "old") })
	hub, run := u.HubPID(), call[m.LoopResult](t, old, "loop_run", `{"name":"fix","gate":"tests"}`)
	require.NoError(t, rig.Files{"check.sh": "true\n"}.Write(u.Dir))
	serve(t, u.World, "current")
	require.NoError(t, rig.Eventually(func() bool { return u.HubPID() != hub && u.HubPID() != 0 }))
	assert.Contains(t, fails(t, old, "loop_run", `{"name":"more","gate":"tests"}`, m.HubOutdated).Message, "restart its host")

	assert.Equal(t, []string{"check.sh"}, loopJSON(t, u.World, 1, "loop", "lap", run.RunID, "--agent", "old").Tampered)
	require.NoError(t, rig.Files{"check.sh": "test -e fixed\n", "fixed": ""}.Write(u.Dir))
	loopJSON(t, u.World, 0, "loop", "lap", run.RunID, "--agent", "old")
}

func oldDataSurvives(t *testing.T, u upgrade) {
	var old *rig.Session
	var exported string
	backup, lock := filepath.Join(u.Root, "backup.gz"), m.Lock{FilePath: "/held.go", Action: m.LockAcquire}
	u.asReleased(func() {
		old = serve(t, u.World, "old")
		call[m.Remembered](t, old, "remember", `{"content":"The port is 5432"}`)
		call[m.LockState](t, old, "mesh_lock", lock)
		cli(t, u.World, 0, "backup", backup)
		exported = cli(t, u.World, 0, "export").Stdout
	})
	hub := u.HubPID()
	current := serve(t, u.World, "current")
	require.NoError(t, rig.Eventually(func() bool { return u.HubPID() != hub && u.HubPID() != 0 }))
	assert.Contains(t, string(call[m.RawJSON](t, current, "recall", `{"query":"port"}`)), "5432")
	_ = fails(t, current, "mesh_lock", lock, m.Locked)

	restored := machine(t, u.World)
	cli(t, restored, 0, "restore", backup)
	after := cli(t, restored, 0, "export").Stdout
	require.Contains(t, exported, `"table":"memory"`)
	for line := range strings.Lines(exported) {
		if strings.Contains(line, `"table":"memory"`) || strings.Contains(line, `"table":"lock"`) {
			assert.Contains(t, after, line)
		}
	}
}

func oldSettingsWork(t *testing.T, u upgrade) {
	require.NoError(t, u.InitRepository(rig.Files{"Makefile": "test:\n\ttrue\n"}))
	setUp := []string{"init", "--host", "claude", "--host", "codex", "--host", "gemini", "--host", "cursor", "--host", "vscode"}
	u.asReleased(func() { cli(t, u.World, 0, setUp...) })
	read := func(name string) string { return string(value[[]byte](t)(os.ReadFile(filepath.Join(u.Dir, name)))) }
	settings := read("crewlatch.toml")
	// The upgrade puts the new binary in the old one's place. Other tests still run the old one, so its name is changed instead.
	files := strings.Fields(value[string](t)(u.Git(u.Dir, "ls-files", "--others")))
	for _, name := range files {
		require.NoError(t, rig.Files{name: strings.ReplaceAll(read(name), u.released, binary)}.Write(u.Dir))
	}
	cli(t, u.World, 0, "gate", "check", "tests")
	before := cli(t, u.World, 0, "doctor").Stdout
	assert.Contains(t, before, "the server starts and lists")

	cli(t, u.World, 0, setUp...)
	assert.Equal(t, settings, read("crewlatch.toml"))
	assert.NotContains(t, cli(t, u.World, 0, "doctor").Stdout, "it lacks the hooks")
	updated := map[string]string{}
	for _, name := range files {
		if updated[name] = read(name); strings.Contains(updated[name], "--toolsets") {
			assert.Contains(t, updated[name], "tasks", name)
		}
	}
	assert.Contains(t, updated[".mcp.json"], "--toolsets")
	assert.NotContains(t, cli(t, u.World, 0, setUp...).Stdout, "updated")
}

// oldWorkGoesOn upgrades with a task half done, a landing blocked, and a protected file changed under an open run.
func oldWorkGoesOn(t *testing.T, u upgrade) {
	w := landWorld{u.World, t}
	require.NoError(t, w.InitRepository(rig.Files{"crewlatch.toml": storedLandSettings, "check.sh": "test -e ready\n", "ready": "", "shared": "old\n"}))
	var run m.LoopResult
	var claim m.Claim
	u.asReleased(func() {
		w.plan("- [ ] First\n- [ ] Second\n")
		old := serve(t, u.World, "old")
		w.claim(old, "task-1", rig.Files{"first": ""})
		w.finish(old, "task-1", m.TaskDone)
		claim = w.claim(old, "task-2", rig.Files{"second": "half\n"})
		w.branch("fix", rig.Files{"shared": "new\n"})
		require.NoError(t, rig.Files{"shared": "the user's edit\n"}.Write(w.Dir))
		w.land("fix", m.LandingBlocked)
		require.NoError(t, os.Remove(filepath.Join(w.Dir, "ready")))
		run = call[m.LoopResult](t, old, "loop_run", `{"name":"mend","gate":"tests"}`)
		require.NoError(t, rig.Files{"check.sh": "true\n"}.Write(w.Dir))
		old.Close()
	})
	hub := u.HubPID()
	current := serve(t, u.World, "current")
	require.NoError(t, rig.Eventually(func() bool { return u.HubPID() != hub && u.HubPID() != 0 }))

	assert.Equal(t, []string{"check.sh"}, loopJSON(t, u.World, 1, "loop", "lap", run.RunID, "--agent", "old").Tampered)
	w.git(w.Dir, "checkout", ".")
	loopJSON(t, u.World, 0, "loop", "lap", run.RunID, "--agent", "old")
	w.land("fix", m.LandingLanded)
	assert.Equal(t, claim.Dir, w.claim(current, "task-2", nil).Dir)
	w.finish(current, "task-2", m.TaskDone)
	assert.Equal(t, "half\nnew", w.git(w.Dir, "show", "main:first", "main:second", "main:shared"))
}
