package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// board is a running dashboard.
type board struct {
	t             *testing.T
	origin, token string
}

func boardAt(t *testing.T, printed string) board {
	t.Helper()
	urls := regexp.MustCompile(`(http://127\.0\.0\.1:\d+)/#token=(\w{26})`).FindAllStringSubmatch(printed, -1)
	require.Len(t, urls, 1, printed)
	return board{t, urls[0][1], urls[0][2]}
}

// openBoard starts a dashboard that has no controlling terminal.
func openBoard(t *testing.T, w *rig.World) board {
	t.Helper()
	cmd := w.Command("dashboard")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
		require.NoError(t, cmd.Wait())
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return boardAt(t, line)
}

type boardReply struct {
	status int
	header http.Header
	body   []byte
}

// do sends a request with the token. A header replaces the one of its name.
func (b board) do(method, path string, body any, headers map[string]string) boardReply {
	b.t.Helper()
	req, err := http.NewRequestWithContext(b.t.Context(), method, b.origin+path, bytes.NewReader(messages.MustJSON(body)))
	require.NoError(b.t, err)
	req.Header.Set("Authorization", "Bearer "+b.token)
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	req.Host = req.Header.Get("Host")
	response, err := http.DefaultClient.Do(req)
	require.NoError(b.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(b.t, err)
	return boardReply{response.StatusCode, response.Header, data}
}

// act returns the code with which an action fails, or none.
func (b board) act(name string, body any) messages.Code {
	b.t.Helper()
	var failure messages.Error
	require.NoError(b.t, json.Unmarshal(b.do(http.MethodPost, "/api/"+name, body, nil).body, &failure))
	return failure.Code
}

type boardState struct {
	OK bool
	messages.Overview
	Slots      []messages.SlotUse
	MayApprove bool `json:"may_approve"`
}

// until returns the first state that holds.
func (b board) until(holds func(boardState) bool) (state boardState) {
	b.t.Helper()
	require.NoError(b.t, rig.Eventually(func() bool {
		state = boardState{}
		require.NoError(b.t, json.Unmarshal(b.do(http.MethodPost, "/api/state", struct{}{}, nil).body, &state))
		return state.OK && holds(state)
	}))
	return state
}

func (b board) state() boardState { return b.until(func(boardState) bool { return true }) }

func TestDashboardChecksHostOriginAndToken(t *testing.T) {
	w := newWorld(t)
	s, b := serve(t, w, "coder"), openBoard(t, w)
	port := strings.TrimPrefix(b.origin, "http://127.0.0.1:")
	mail := messages.Send{To: "coder", Message: "hello"}
	for _, c := range []struct {
		header, value string
		status        int
	}{
		{"Host", "other.example:" + port, http.StatusForbidden},
		{"Host", "localhost.other.example", http.StatusForbidden},
		{"Origin", "http://other.example", http.StatusForbidden},
		{"Origin", "http://127.0.0.1:1", http.StatusForbidden},
		{"Origin", "null", http.StatusForbidden},
		{"Authorization", "", http.StatusUnauthorized},
		{"Authorization", "Bearer ", http.StatusUnauthorized},
		{"Authorization", "Bearer " + b.token[1:], http.StatusUnauthorized},
	} {
		for _, name := range strings.Fields(`state laps recall send cancel break settle review answer runs mail activity tail cancel-job memory correct forget
			tasks board layout effort report task task-changes transcript revert add-task update-task landings landing cancel-landing`) {
			reply := b.do(http.MethodPost, "/api/"+name, mail, map[string]string{c.header: c.value})
			require.Equal(t, c.status, reply.status, "%s with %s: %s", name, c.header, c.value)
		}
	}
	require.Equal(t, http.StatusNotFound, b.do(http.MethodGet, "/api/send", mail, nil).status)
	require.Equal(t, messages.InvalidInput, b.act("send", messages.Send{To: "coder", Message: strings.Repeat("x", 600_000)}))
	require.Equal(t, messages.TooLarge, b.act("send", messages.Send{To: "coder", Message: strings.Repeat("x", 5000)}))
	require.Zero(t, call[messages.Inbox](t, s, "mesh_inbox", `{}`).Count)

	b.do(http.MethodPost, "/api/send", mail, map[string]string{"Origin": b.origin})
	b.do(http.MethodPost, "/api/send", mail, map[string]string{"Host": "localhost:8080", "Origin": "http://localhost:8080"})
	require.Equal(t, 2, call[messages.Inbox](t, s, "mesh_inbox", `{}`).Count)

	require.Equal(t, http.StatusForbidden, b.do(http.MethodGet, "/", nil, map[string]string{"Host": "other.example"}).status)
	page := b.do(http.MethodGet, "/", nil, map[string]string{"Authorization": ""})
	require.Equal(t, http.StatusOK, page.status)
	require.NotContains(t, string(page.body), b.token)
	policy := page.header.Get("Content-Security-Policy")
	for _, directive := range []string{"default-src 'none'", "script-src 'self';", "frame-ancestors 'none'", "require-trusted-types-for 'script'"} {
		require.Contains(t, policy, directive)
	}
	require.NotRegexp(t, `unsafe|\*|https?:|data:`, policy)
	require.Contains(t, b.do(http.MethodGet, "/main.js", nil, nil).header.Get("Content-Type"), "javascript")

	require.Contains(t, cli(t, w, 1, "dashboard", "--port", port).Stderr, "is in use")
	cli(t, w, 2, "dashboard", "--port", "70000")
}

func TestDashboardThatAnAgentStartsCannotApprove(t *testing.T) {
	w := gateWorld(t, "echo key hunter2", "require_approval = true\n[policy]\nredact = [\"hunter[0-9]\"]")
	s := serve(t, w, "coder")
	job := call[messages.ShellResult](t, s, "shell_run", messages.ShellRun{Command: "exec '" + binary + "' dashboard", RunInBackground: true})
	require.NoError(t, rig.Eventually(func() bool {
		job = call[messages.ShellResult](t, s, "shell_job", messages.ShellJob{JobID: job.JobID})
		return strings.Contains(job.Output, "cannot approve")
	}))
	b, id := boardAt(t, job.Output), startGate(t, s, "fix").RunID
	nextLap(t, s, id)
	failing := b.state().Runs[0]
	require.Equal(t, "key [redacted]\nFAIL: not fixed\n[the gate exited with 1]", strings.TrimSpace(failing.Gate.Last.Output))
	require.Equal(t, []any{2, 1, int64(10)}, []any{len(failing.Laps), failing.Refuted, failing.Spent})

	putInProject(t, w, "fixed", "")
	require.Equal(t, messages.StatusPause, nextLap(t, s, id).Status)
	require.Equal(t, messages.Denied, b.act("settle", messages.SettleRun{RunID: id, Approve: true}))
	state := b.state()
	require.Equal(t, messages.Denied, b.act("answer", messages.ItemAnswer{ID: state.Attention.Items[0].ID, Action: messages.ItemApprove}))
	require.Equal(t, []any{false, messages.StatusPause}, []any{state.MayApprove, state.Runs[0].Status})
	require.Empty(t, b.act("cancel", messages.LoopCancel{RunID: id}))
	require.Equal(t, messages.StatusKilled, b.state().Runs[0].Status)
}

func TestDashboardShowsTheNewestMailAndRunsAndReadsNone(t *testing.T) {
	w := gateWorld(t, "", "")
	a, z, b := serve(t, w, "a"), serve(t, w, "z"), openBoard(t, w)
	oldest := startGate(t, a, "oldest").RunID
	call[messages.Remembered](t, z, "remember", messages.Remember{Content: "the build is ready"})
	for i := range messages.OverviewEndedRuns + 2 {
		require.True(t, call[messages.LoopResult](t, a, "loop_run", messages.LoopRun{Name: fmt.Sprint("wait-", i), GateQuery: "ready"}).Passed)
		require.Len(t, b.state().Runs, 1+min(i+1, messages.OverviewEndedRuns))
	}
	require.Equal(t, oldest, b.state().Runs[0].ID)
	require.Empty(t, b.act("cancel", messages.LoopCancel{RunID: oldest}))
	runs := b.state().Runs
	require.Equal(t, []any{messages.OverviewEndedRuns, oldest}, []any{len(runs), runs[0].ID})

	const sent = messages.OverviewMail + 10
	for i := range sent {
		require.Empty(t, b.act("send", messages.Send{To: []string{"a", "z", "broadcast"}[i%3], Message: fmt.Sprint(i)}))
	}
	mail := b.state().Mail
	require.Len(t, mail, messages.OverviewMail)
	for i, m := range mail {
		n := sent - 1 - i
		require.Equal(t, fmt.Sprint(n), m.Content)
		require.Equal(t, map[messages.MailState][]string{messages.MailUnread: [][]string{{"a"}, {"z"}, {"a", "z"}}[n%3]}, m.To)
	}
	inbox := call[messages.Inbox](t, z, "mesh_inbox", `{"limit":200}`)
	b.until(func(s boardState) bool { return len(s.Mail[1].To[messages.MailRead]) == 1 })
	call[messages.Inbox](t, z, "mesh_inbox", messages.ReadInbox{AckThrough: inbox.AckThrough})
	require.Equal(t, map[messages.MailState][]string{messages.MailUnread: {"a"}, messages.MailAcknowledged: {"z"}}, b.state().Mail[1].To)
}

func TestDashboardRepeatsNoActionAndOverwritesNoEdit(t *testing.T) {
	w := newWorld(t)
	s, b := serve(t, w, "coder"), openBoard(t, w)
	for _, key := range []string{"first", "first", "second"} {
		again := map[string]string{"Idempotency-Key": key}
		b.do(http.MethodPost, "/api/add-task", messages.TaskAdd{Title: "Coupons"}, again)
		b.do(http.MethodPost, "/api/send", messages.Send{To: "coder", Message: "hello"}, again)
	}
	require.Equal(t, []int{2, 2}, []int{call[messages.Tasks](t, s, "task_list", `{}`).Count, call[messages.Inbox](t, s, "mesh_inbox", `{}`).Count})

	call[messages.Task](t, s, "task_update", `{"id":"task-1","action":"edit","body":"theirs"}`)
	task := func() messages.Task { return call[messages.Tasks](t, s, "task_list", `{"id":"task-1"}`).Tasks[0] }
	edit := messages.UpdateTask{TaskUpdate: messages.TaskUpdate{ID: "task-1", Action: messages.TaskEdit, Body: new("mine")}, Revision: new(0)}
	require.Equal(t, []any{messages.StateConflict, "theirs"}, []any{b.act("update-task", edit), task().Body})
	edit.Revision = new(task().Revision)
	require.Equal(t, []any{messages.Code(""), "mine"}, []any{b.act("update-task", edit), task().Body})
}

func TestDashboardSparesALockThatChangedHands(t *testing.T) {
	w := newWorld(t)
	first, second, b := serve(t, w, "first"), serve(t, w, "second"), openBoard(t, w)
	take := messages.Lock{FilePath: filepath.Join(w.Dir, "a.go"), Action: messages.LockAcquire, WaitS: 60}
	call[messages.LockState](t, first, "mesh_lock", take)
	waiting := second.Begin("mesh_lock", take, rig.Meta{})
	seen := b.until(func(s boardState) bool { return len(s.Locks.Waiting) == 1 }).Locks.Locks[0]
	require.Empty(t, b.act("break", seen))
	_, err := rig.Result[messages.LockState](waiting)
	require.NoError(t, err)
	require.Equal(t, messages.NotFound, b.act("break", seen))
	require.Equal(t, "second", b.state().Locks.Locks[0].By)
	require.Contains(t, call[messages.Inbox](t, first, "mesh_inbox", `{"wait_s":30}`).Messages[0].Content, "a.go was broken by dashboard")
}

func TestDashboardOutlivesTheHubAndASuspendedSession(t *testing.T) {
	w := newWorld(t)
	busy, suspended, b := serve(t, w, "busy"), serve(t, w, "suspended"), openBoard(t, w)
	token := "ghp_" + strings.Repeat("a1B2", 9)
	// The last is cut in the middle of a token, whatever the length of a listed command.
	for _, words := range []string{token, strings.Repeat(token+" ", 200)} {
		call[messages.ShellResult](t, busy, "shell_run", messages.ShellRun{Command: "sleep 600 # " + words, Slot: "build", RunInBackground: true})
	}
	require.NoError(t, rig.Freeze(suspended.Cmd.Process.Pid))
	reported := func(s boardState) bool { return s.Agents[0].Report != nil }
	state := b.until(reported)
	require.Len(t, state.Agents[0].Report.Jobs, 2)
	require.NotContains(t, string(messages.MustJSON(state)), "ghp_")
	require.Equal(t, []messages.SlotUse{{Name: "build", Size: 1, Holding: 1, Waiting: 1}}, state.Slots)
	require.Equal(t, []string{"suspended", messages.PeerOnline}, []string{state.Agents[2].PeerID, state.Agents[2].Status})
	require.Nil(t, state.Agents[2].Report)
	require.NoError(t, suspended.Cmd.Process.Signal(syscall.SIGCONT))
	b.until(func(s boardState) bool { return s.Agents[2].Report != nil })

	old := killHub(t, w)
	b.until(func(s boardState) bool { return s.Hub.PID != old && reported(s) })
}
