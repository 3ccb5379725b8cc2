package shell

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors"
	"github.com/crewlatch/crewlatch/messages"
)

// faultVariable makes the helpers that this test binary serves as misbehave.
const faultVariable = "SHELL_TEST_FAULT"

func TestMain(m *testing.M) {
	if fault := os.Getenv(faultVariable); fault != "" && os.Args[len(os.Args)-1] == helperArgument {
		faultyHelper(fault)
		return
	}
	ServeHelper()
	m.Run()
}

func faultyHelper(fault string) {
	conn, _ := net.FileConn(os.NewFile(helperSocket, "session"))
	h := helper{session: conn.(*net.UnixConn)}
	h.tell(frame{verb: verbReady, body: []byte(protocol)})
	start, _ := receive(h.session)
	if fault == "refuse" {
		h.tell(frame{verb: verbRefused})
		return
	}
	p, _ := programOf(start)
	cmd := exec.Cmd{Path: p.path, Args: p.args, Dir: p.dir}
	_ = cmd.Run() // And it dies without a word.
}

// bench is a shell in a scratch directory, beside a process that must survive whatever the shell does.
type bench struct {
	*Shell
	t   *testing.T
	dir string
}

func newBench(t *testing.T, opts messages.ShellOptions) bench {
	log, dir := slog.New(slog.DiscardHandler), t.TempDir()
	supervisor := actors.NewSupervisor(actors.NewSystem(log), "test", log, messages.Errorf(messages.Cancelled, "closed"))
	sh, err := New(supervisor, Options{ShellOptions: opts, Dir: dir, Home: func() (string, error) { return dir, nil }})
	require.NoError(t, err)
	sentinel := exec.Command("sleep", "300")
	require.NoError(t, sentinel.Start())
	t.Cleanup(func() {
		sh.Close()
		supervisor.Stop()
		survived := alive(sentinel.Process.Pid)
		_ = sentinel.Process.Kill()
		_ = sentinel.Wait()
		require.True(t, survived, "a process outside the call was ended")
	})
	return bench{sh, t, dir}
}

func alive(pid int) bool {
	p, ok := inspect(pid)
	return ok && !p.zombie
}

func (b bench) run(c Command) messages.ShellResult {
	b.t.Helper()
	r, err := b.Run(b.t.Context(), c)
	require.NoError(b.t, err)
	return r
}

func (b bench) start(c Command) *Job {
	b.t.Helper()
	job, err := b.Start(b.t.Context(), c)
	require.NoError(b.t, err)
	return job
}

func (b bench) final(job *Job) messages.ShellResult {
	b.t.Helper()
	<-job.Done()
	r, err := job.Result(nil)
	require.NoError(b.t, err)
	return r
}

// lines waits for a file to have n lines, and requires that it has no more.
func (b bench) lines(name string, n int) (lines []string) {
	b.t.Helper()
	require.Eventually(b.t, func() bool {
		data, _ := os.ReadFile(filepath.Join(b.dir, name))
		lines = strings.Fields(string(data))
		return len(lines) >= n
	}, time.Minute, 2*time.Millisecond)
	require.Len(b.t, lines, n)
	return lines
}

func (b bench) pids(n int) (pids []int) {
	for _, line := range b.lines("pids", n) {
		pid, err := strconv.Atoi(line)
		require.NoError(b.t, err)
		pids = append(pids, pid)
	}
	return pids
}

func (b bench) write(name, text string) {
	require.NoError(b.t, os.WriteFile(filepath.Join(b.dir, name), []byte(text), 0o600))
}

func kill(h *helperLink) {
	_ = h.process.Kill()
	_, _ = h.process.Wait()
}

const (
	linger300 = `sh -c 'echo $$ >>pids; exec sleep 300'`
	// untilGo gives up when its directory is removed, so a test that fails leaves nothing running.
	untilGo = `until [ -e go ]; do [ -d "$PWD" ] || exit; sleep 0.01; done`
)

func TestCancelEndsEveryDescendant(t *testing.T) {
	t.Parallel()
	b := newBench(t, messages.ShellOptions{})
	escapes := []string{
		`nohup ` + linger300 + ` >/dev/null 2>&1 &`,
		`(set -m; ` + linger300 + ` & wait) &`,
		`( (` + linger300 + ` &) & )`,
		`sh -c 'trap "" TERM; echo $$ >>pids; exec sleep 300' &`,
		`sh -c 'echo $$ >>pids; kill -STOP $$; sleep 300' &`,
	}
	for tool, escape := range map[string]string{"timeout": `timeout 300 %s &`, "setsid": `(env -i PATH="$PATH" setsid %s >/dev/null 2>&1 &)`} {
		if _, err := exec.LookPath(tool); err == nil {
			escapes = append(escapes, fmt.Sprintf(escape, linger300))
		}
	}
	job := b.start(Command{Script: "echo x >>count; echo so far\n" + strings.Join(escapes, "\n") + "\nsleep 300"})
	neighbour := b.start(Command{Script: untilGo})
	pids := b.pids(len(escapes))
	job.Cancel()
	for _, pid := range pids {
		require.False(t, alive(pid))
	}
	r := b.final(job)
	require.Equal(t, []any{messages.ShellCancelled, 130, "so far\n"}, []any{r.State, *r.ExitCode, r.Output})
	job.Cancel()
	require.Equal(t, r, b.final(job))
	b.write("go", "")
	require.Equal(t, 0, *b.final(neighbour).ExitCode)
	b.lines("count", 1)
}

func TestTermComesBeforeKill(t *testing.T) {
	t.Parallel()
	b := newBench(t, messages.ShellOptions{})
	job := b.start(Command{Script: `trap 'echo tidy; exit' TERM; ` + linger300 + ` & wait`})
	b.pids(1)
	job.Cancel()
	require.Contains(t, b.final(job).Output, "tidy")
	r := b.run(Command{Script: "sleep 300", Timeout: 20 * time.Millisecond})
	require.Equal(t, []any{messages.ShellTimedOut, 124}, []any{r.State, *r.ExitCode})
}

func TestWhatAFinishedCallLeftIsNeverSignalled(t *testing.T) {
	for notice, prepare := range map[messages.ShellNotice]func(*Shell){
		"":                      func(*Shell) {},
		messages.NoticeNoHelper: func(s *Shell) { s.pool.binary = "/no/such/helper" },
		messages.NoticeReleaseFailed: func(s *Shell) {
			s.pool.beforeSend = func(h *helperLink, v verb) {
				if v == verbRetire {
					kill(h)
				}
			}
		},
	} {
		t.Run(string(notice), func(t *testing.T) {
			t.Parallel()
			b := newBench(t, messages.ShellOptions{})
			prepare(b.Shell)
			r := b.run(Command{Script: `echo x >>count; echo hi; (` + untilGo + `; seq 100000 && echo ok >ok) & exit 7`})
			require.Equal(t, []any{messages.ShellCompleted, 7, "hi\n", notice}, []any{r.State, *r.ExitCode, r.Output, r.Notice})
			b.start(Command{Script: "sleep 300"}).Cancel()
			b.Close()
			b.write("go", "")
			b.lines("ok", 1)
			b.lines("count", 1)
		})
	}
}

func TestADeadHelperIsReplacedWithoutAWord(t *testing.T) {
	t.Parallel()
	b := newBench(t, messages.ShellOptions{})
	first := b.run(Command{Script: "echo $PPID"})
	require.Equal(t, first.Output, b.run(Command{Script: "echo $PPID"}).Output, "a clean helper is used again")
	idle := <-b.pool.idle
	kill(idle)
	b.pool.put(idle)
	r := b.run(Command{Script: "echo x >>count; echo $PPID"})
	require.Equal(t, []any{messages.ShellCompleted, messages.ShellNotice("")}, []any{r.State, r.Notice})
	require.NotEqual(t, first.Output, r.Output)
	b.lines("count", 1)
}

func TestOnlyProofAllowsASecondStart(t *testing.T) {
	for fault, want := range map[string][]any{
		"refuse": {messages.ShellCompleted, 0, messages.NoticeNoHelper},
		"vanish": {messages.ShellLost, 1, messages.NoticeStartUnclear},
	} {
		t.Run(fault, func(t *testing.T) {
			t.Setenv(faultVariable, fault)
			b := newBench(t, messages.ShellOptions{})
			r := b.run(Command{Script: "echo x >>count"})
			require.Equal(t, want, []any{r.State, *r.ExitCode, r.Notice})
			b.lines("count", 1)
		})
	}
}

func TestALostHelpersCommandIsEndedAndNotRepeated(t *testing.T) {
	t.Parallel()
	b := newBench(t, messages.ShellOptions{})
	job := b.start(Command{Script: `echo x >>count; echo before; (set -m; ` + linger300 + ` &); ` + linger300 + ` & echo $PPID >helper; wait`})
	pids := b.pids(2)
	helper, _ := strconv.Atoi(b.lines("helper", 1)[0])
	require.NoError(t, syscall.Kill(helper, syscall.SIGKILL))
	r := b.final(job)
	require.Equal(t, []any{messages.ShellLost, 1, messages.NoticeHelperLost, "before\n"}, []any{r.State, *r.ExitCode, r.Notice, r.Output})
	require.False(t, alive(pids[0]) || alive(pids[1]))
	b.lines("count", 1)
}

func TestWithoutAHelperTheResultIsTheSame(t *testing.T) {
	t.Parallel()
	with, without := newBench(t, messages.ShellOptions{}), newBench(t, messages.ShellOptions{Helper: "/no/such/helper"})
	for script, code := range map[string]int{`cat; echo b >&2; printf 'c\377'; exit 3`: 3, `kill -KILL $$`: 137, `seq 50000`: 0} {
		a, b := with.run(Command{Script: script, Stdin: "a"}), without.run(Command{Script: script, Stdin: "a"})
		require.Equal(t, []any{code, a.Output, messages.NoticeNoHelper}, []any{*b.ExitCode, b.Output, b.Notice})
		require.Equal(t, code, *a.ExitCode)
	}
	job := without.start(Command{Script: `(set -m; ` + linger300 + ` &); sleep 300`})
	pid := without.pids(1)[0]
	job.Cancel()
	require.False(t, alive(pid))
}

func TestAReusedPidIsNotSignalled(t *testing.T) {
	t.Parallel()
	other := exec.Command("sleep", "300")
	require.NoError(t, other.Start())
	earlier, _ := inspect(other.Process.Pid)
	earlier.start--
	earlier.signal(syscall.SIGKILL)
	earlier.start++
	earlier.signal(syscall.SIGTERM)
	require.ErrorContains(t, other.Wait(), "terminated")
}

func TestAScriptLongerThanAnArgument(t *testing.T) {
	t.Parallel()
	b := newBench(t, messages.ShellOptions{})
	r := b.run(Command{Script: "echo $#; wc -c <<'END' | tr -d ' '\n" + strings.Repeat(`é"$1'`, 70_000) + "\nEND"})
	require.Equal(t, "0\n420001\n", r.Output)
}

func TestSlotsAreCountedAndServedInOrder(t *testing.T) {
	t.Parallel()
	b := newBench(t, messages.ShellOptions{})
	b.write("settings.toml", "\uFEFF[slots]\r\nbuild = 2\r\nbroken = 0\r\n")
	_, err := b.Start(t.Context(), Command{Script: "true", Slot: "broken"})
	require.ErrorContains(t, err, "slots.broken")

	holders := []*Job{b.start(Command{Script: "sleep 300", Slot: "build"}), b.start(Command{Script: "sleep 300", Slot: "build"})}
	var queued []*Job
	for i := range 5 {
		queued = append(queued, b.start(Command{Script: fmt.Sprintf("echo %d >>order", i), Slot: "build"}))
		require.Equal(t, messages.ShellQueued, queued[i].status().state)
	}
	queued[1].Cancel()
	require.Equal(t, messages.ShellRunning, holders[1].status().state)
	holders[1].Cancel()
	require.Equal(t, []string{"0", "2", "3", "4"}, b.lines("order", 4))
}

func TestQuickCommandsDoNotPushOutAJob(t *testing.T) {
	var jobs table
	add := func(background bool) *Job {
		j := &Job{}
		if jobs.unfinished = append(jobs.unfinished, entry{Job: j}); background {
			jobs.detached(jobDetached{j})
		}
		jobs.ended(jobEnded{job: j})
		return j
	}
	job, oldest := add(true), add(false)
	for range messages.KeptShellJobs {
		add(false)
	}
	require.Len(t, jobs.all(), messages.KeptShellJobs+1)
	require.Same(t, job, jobs.finished[0].Job)
	require.NotSame(t, oldest, jobs.finished[1].Job)
}
