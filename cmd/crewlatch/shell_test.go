package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// stubborn is a process that notes its pid and ignores TERM.
	stubborn = `sh -c 'trap "" TERM; echo $$ >>pids; exec sleep 300'`
	// untilGo gives up when its directory is removed, so a test that fails leaves nothing running.
	untilGo = `until [ -e go ]; do [ -d "$PWD" ] || exit; sleep 0.01; done`
)

// shellWorld is a world without a hub, beside a process that must outlive the test.
func shellWorld(t *testing.T) *rig.World {
	w := newWorld(t)
	w.Env = []string{"CREWLATCH_AUTOSTART=0"}
	sentinel := exec.Command("sleep", "300")
	require.NoError(t, sentinel.Start())
	t.Cleanup(func() {
		require.NoError(t, sentinel.Process.Signal(syscall.SIGINT))
		require.ErrorContains(t, sentinel.Wait(), "interrupt", "a process outside the call was ended")
	})
	return w
}

func shellSession(t *testing.T, w *rig.World, args ...string) *rig.Session {
	s, err := w.Serve(args...)
	require.NoError(t, err)
	return s
}

// wordsIn waits for a file of the project to have n words, and requires that it has no more.
func wordsIn(t *testing.T, w *rig.World, name string, n int) (words []string) {
	t.Helper()
	require.NoError(t, rig.Eventually(func() bool {
		data, _ := os.ReadFile(filepath.Join(w.Dir, name))
		words = strings.Fields(string(data))
		return len(words) >= n
	}))
	require.Len(t, words, n)
	return words
}

func putInProject(t *testing.T, w *rig.World, name, text string) {
	t.Helper()
	path := filepath.Join(w.Dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func anyRunning(pids []string) bool {
	for _, text := range pids {
		pid, _ := strconv.Atoi(text)
		stat, _ := os.ReadFile("/proc/" + text + "/stat")
		if syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ") {
			return true
		}
	}
	return false
}

func TestShellRunGivesACleanPlaceToRun(t *testing.T) {
	w := shellWorld(t)
	putInProject(t, w, "sub/rc", "echo start-up file")
	w.Env = append(w.Env, "CREWLATCH_KEY=secret", "BASH_ENV="+filepath.Join(w.Dir, "sub/rc"), "PAGER=less")
	s := shellSession(t, w)
	r := call[messages.ShellResult](t, s, "shell_run", messages.ShellRun{
		Cwd: "sub", Env: map[string]string{"GIVEN": "a b"},
		Command: `cat; echo "${PWD##*/} $GIVEN [$CREWLATCH_KEY] $PAGER $GIT_TERMINAL_PROMPT"; echo err >&2
			for fd in 3 4 5 6 7 8 9; do (: <&$fd) 2>/dev/null && echo open $fd; done; (: </dev/tty) 2>/dev/null && echo tty; exit 3`,
	})
	require.Equal(t, []any{messages.ShellCompleted, 3, "sub a b [] cat 0\nerr\n", messages.ShellNotice("")}, []any{r.State, *r.ExitCode, r.Output, r.Notice})

	for args, named := range map[string]string{`"cwd":"nowhere"`: "cwd", `"env":{"A=B":"1"}`: "A=B", `"slot":"../x"`: "slot", `"timeout_ms":3600001`: "timeout_ms"} {
		require.Contains(t, fails(t, s, "shell_run", `{"command":"touch ran",`+args+`}`, messages.InvalidInput).Message, named)
	}
	require.NoFileExists(t, filepath.Join(w.Dir, "ran"))
}

func TestShellJobsArePagedAndAnswerTheSame(t *testing.T) {
	w := shellWorld(t)
	s := shellSession(t, w)
	id := call[messages.ShellResult](t, s, "shell_run", messages.ShellRun{Command: "echo first; " + untilGo + "; echo second", RunInBackground: true}).JobID
	var running messages.ShellResult
	require.NoError(t, rig.Eventually(func() bool {
		running = call[messages.ShellResult](t, s, "shell_job", messages.ShellJob{JobID: id})
		return running.Output == "first\n"
	}))
	require.Equal(t, messages.ShellRunning, running.State)
	putInProject(t, w, "go", "")
	done := call[messages.ShellResult](t, s, "shell_job", messages.ShellJob{JobID: id, Offset: &running.NextOffset, WaitS: 60})
	require.Equal(t, []any{messages.ShellCompleted, "second\n"}, []any{done.State, done.Output})
	require.Equal(t, done, call[messages.ShellResult](t, s, "shell_job", messages.ShellJob{Action: "cancel", JobID: id, Offset: &running.NextOffset}))
	require.Equal(t, id, call[messages.ShellJobs](t, s, "shell_job", `{"action":"list"}`).Jobs[0].JobID)
	_ = fails(t, s, "shell_job", `{"job_id":"job-none"}`, messages.NotFound)

	pending := s.Begin("shell_run", messages.ShellRun{Command: stubborn}, rig.Meta{})
	pids := wordsIn(t, w, "pids", 1)
	require.NoError(t, pending.Cancel())
	require.NoError(t, rig.Eventually(func() bool { return !anyRunning(pids) }))
}

func TestShellOfAKilledSessionEndsItsCommandsBeforeTheSlotIsFree(t *testing.T) {
	w := shellWorld(t)
	victim, next := shellSession(t, w), shellSession(t, w)
	call[messages.ShellResult](t, victim, "shell_run", messages.ShellRun{Command: "(" + untilGo + "; echo late; echo ok >ok) &"})
	victim.Begin("shell_run", messages.ShellRun{Command: "echo x >>count; (" + stubborn + " &); " + stubborn, Slot: "build"}, rig.Meta{})
	holders := wordsIn(t, w, "pids", 2)
	call[messages.ShellResult](t, victim, "shell_run", messages.ShellRun{Command: stubborn, RunInBackground: true})
	pids := wordsIn(t, w, "pids", 3)
	queued := call[messages.ShellResult](t, next, "shell_run", messages.ShellRun{
		Command: "for p in " + strings.Join(holders, " ") + "; do kill -0 $p 2>/dev/null && echo alive; done; true", Slot: "build", RunInBackground: true,
	})
	require.Equal(t, messages.ShellQueued, queued.State)

	victim.Kill()
	r := call[messages.ShellResult](t, next, "shell_job", messages.ShellJob{JobID: queued.JobID, WaitS: 60})
	require.Equal(t, []any{messages.ShellCompleted, ""}, []any{r.State, r.Output})
	require.NoError(t, rig.Eventually(func() bool { return !anyRunning(pids) }))
	putInProject(t, w, "go", "")
	wordsIn(t, w, "ok", 1)
	wordsIn(t, w, "count", 1)
}

func TestShellOrderlyExitCancelsOrLeaves(t *testing.T) {
	for _, onExit := range []string{"cancel", "leave"} {
		t.Run(onExit, func(t *testing.T) {
			w := shellWorld(t)
			s := shellSession(t, w, "--on-exit="+onExit)
			script := "echo $$ >>pids; " + untilGo + "; seq 100000 && echo ok >>ok"
			call[messages.ShellResult](t, s, "shell_run", messages.ShellRun{Command: script, RunInBackground: true})
			s.Begin("shell_run", messages.ShellRun{Command: script}, rig.Meta{})
			pids := wordsIn(t, w, "pids", 2)
			s.Terminate()
			require.Equal(t, onExit == "leave", anyRunning(pids))
			if putInProject(t, w, "go", ""); onExit == "leave" {
				wordsIn(t, w, "ok", 2)
			}
		})
	}
}

func TestRunPassesStreamsAndContains(t *testing.T) {
	w := shellWorld(t)
	require.Equal(t, rig.Output{Stdout: "in", Stderr: "a  b\n", Code: 5}, w.Run("in", "run", "--", "sh", "-c", `cat; echo "$0" >&2; exit 5`, "a  b"))
	cli(t, w, 124, "run", "--timeout", "50ms", "--", "sleep", "300")
	cli(t, w, 127, "run", "no-such-program")
	require.Equal(t, "in\n", cli(t, w, 0, "run", "--slot", "build", binary, "run", "--slot", "build", "echo", "in").Stdout)

	cmd := w.Command("run", "--", "sh", "-c", "("+stubborn+" &); sleep 300")
	require.NoError(t, cmd.Start())
	pids := wordsIn(t, w, "pids", 1)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	require.ErrorContains(t, cmd.Wait(), "exit status 130")
	require.False(t, anyRunning(pids))
}
