package main

import (
	"fmt"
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

// standIn puts a script on the PATH in a host's place. `make e2e` checks the same with the hosts themselves.
func (w landWorld) standIn(host, script string) {
	const start = `#!/bin/sh
says() { echo '{"type":"assistant","session_id":"s","message":{"content":[{"text":"'$1'"}]}}'; }
ends() { echo '{"type":"result","session_id":"s",'$1'}'; }
cat >$ROOT/prompt; echo "$@" >$ROOT/args; echo >>$ROOT/$(basename $0).runs; run=$(wc -l <$ROOT/$(basename $0).runs)
`
	require.NoError(w.t, os.WriteFile(filepath.Join(w.Root, host), []byte(start+script), 0o700))
	w.Env = append(w.Env, "ROOT="+w.Root, "PATH="+w.Root+":"+os.Getenv("PATH"))
}

func (w landWorld) kept(name string) string {
	text, err := os.ReadFile(filepath.Join(w.Root, name))
	require.NoError(w.t, err)
	return string(text)
}

func TestACrewOutlastsALimitAndAHostThatHangs(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("# Reports\n\nNever use floats.\n\n- [ ] First\n- [ ] Second (after: First)\n")
	cli(t, w.World, 0, "call", "remember", `{"content":"Prices are in cents.","pinned":true}`)
	w.standIn("claude", `case $run in
1) echo '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":'$(($(date +%s) + 2))'}}'
   ends '"is_error":true,"api_error_status":429,"result":"limit"'; exit 1;;
2) says thinking; sleep 600;;
3) grep -q "printed nothing" $ROOT/prompt && touch one; says done; ends '"result":"One is made.","total_cost_usd":1'; sleep 600;;
4) touch two; says more; ends '"is_error":true,"errors":["Reached maximum number of turns (2)"],"total_cost_usd":0.5'; exit 1;;
esac`)
	summary := cliJSON[messages.CrewSummary](w, 0, "crew", "--agents", "1", "--host", "claude", "--idle-time", "2s", "--max-attempts", "2", "--max-cost", "4")
	assert.Equal(t, []any{2, 1.5}, []any{summary.Attempts, summary.CostUSD})
	for _, told := range []string{"Never use floats.", "Prices are in cents.", `"First" landed as`, "One is made.", "sh check.sh"} {
		assert.Contains(t, w.kept("prompt"), told)
	}
	assert.Regexp(t, `--max-budget-usd 3 --allowedTools=Bash\(bash \S+gate-1.sh\)\n`, w.kept("args"))
	first := cliJSON[shownTask](w, 0, "task", "show", "1")
	assert.Equal(t, []any{0, 1, 1.0, "claude --resume s"}, []any{first.Attempts, first.Report.Laps, first.Report.CostUSD, first.Report.Conversations[0].Resume})
}

func TestTroubleThatIsNotATasksBlocksNoneAndIsToldOfOnce(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] A\n- [ ] B\n- [ ] C\n")
	w.standIn("claude", `echo '{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":'$(($(date +%s) + 99999))'}}'
ends '"is_error":true,"api_error_status":429,"result":"the weekly limit"'; exit 1`)
	w.standIn("codex", `echo "unknown option"; exit 2`)
	summary := cliJSON[messages.CrewSummary](w, 1, "crew", "--agents", "2", "--host", "claude,codex")
	assert.Equal(t, "claude: the weekly limit; codex: it exited with 2: unknown option", summary.Stopped)
	assert.Equal(t, []any{0, map[messages.TaskState]int{messages.TaskReady: 3}}, []any{summary.Attempts, summary.States})
	assert.Equal(t, 2, cliJSON[messages.Attention](w, 0, "review").Count)
}

func TestATaskThatMayCauseTroubleKeepsNoOtherWaiting(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] A\n- [ ] B\n")
	summary := cliJSON[messages.CrewSummary](w, 0, "crew", "--agents", "1", "--runner", `touch $CREWLATCH_TASK_ID
[ $CREWLATCH_TASK_ID = task-2 ] || git cat-file -e main:task-2 || exit 127`)
	assert.Equal(t, 2, summary.Attempts)
}

func TestWhatIsWrittenToAnAgentReachesItBeforeItsWorkLands(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] Work\n")
	step := filepath.Join(w.Root, "step")
	require.NoError(t, syscall.Mkfifo(step, 0o600))
	reached := w.holdGate()
	crew := w.Command("crew", "--agents", "1", "--runner", fmt.Sprintf(`cat >told-$CREWLATCH_LAP; [ $CREWLATCH_LAP != 1 ] || cat %s`, step))
	require.NoError(t, crew.Start())
	pipe, err := os.OpenFile(step, os.O_WRONLY, 0)
	require.NoError(t, err)
	cli(t, w.World, 0, "task", "tell", "1", "Use tabs.")
	cli(t, w.World, 0, "task", "edit", "1", "--body", "The new body.")
	cli(t, w.World, 0, "send", "--agent", "other", "crew-1", "Use spaces.")
	cli(t, w.World, 0, "send", "--agent", "other", "broadcast", "Chatter.")
	pipe.Close()
	release := reached()
	cli(t, w.World, 0, "send", "crew-1", "While the gate ran.")
	require.NoError(t, rig.Eventually(func() bool { return strings.Contains(w.Run("", "task", "show", "1").Stdout, "While the gate ran.") }))
	release()
	require.NoError(t, crew.Wait())
	for _, told := range []string{`from the user: "Use tabs."`, "The new body.", `from other (an agent, not the user): "Use spaces."`, "Chatter."} {
		assert.Contains(t, w.git(w.Dir, "show", "main:told-2"), told)
	}
	assert.Contains(t, w.git(w.Dir, "show", "main:told-3"), "While the gate ran.")
	assert.NotContains(t, cli(t, w.World, 0, "task", "show", "1").Stdout, "Chatter.", "it is no note, and so pushes out none")
	assert.Contains(t, cli(t, w.World, 1, "task", "tell", "1", "Too late.").Stderr, "no agent will read this")
}

func TestAWatchingCrewTakesCancelsNewTasksAndAnswers(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] hangs\n")
	crew := w.Command("crew", "--watch", "--agents", "1", "--runner", `read -r title; case $title in
hangs) touch half; echo "the key is ghp_`+strings.Repeat("a1B", 12)+`"; sleep 600;;
asks) if grep -q "from the user.*ISO"; then touch $CREWLATCH_TASK_ID; else echo "crewlatch-blocked: which format?"; fi;;
weakens) if grep -q "from the user.*Leave"; then git checkout main -- check.sh; touch mended; else echo true >check.sh; echo "crewlatch-dispute: strict"; fi;;
esac`)
	require.NoError(t, crew.Start())
	defer func() { _, _ = crew.Process.Signal(syscall.SIGINT), crew.Wait() }()
	await := func(want string, args ...string) {
		t.Helper()
		require.NoError(t, rig.Eventually(func() bool { return strings.Contains(w.Run("", args...).Stdout, want) }), want)
	}
	await(`task-1 "hangs", agent, lap 1: the key is [redacted]`, "peers")
	cli(t, w.World, 0, "task", "cancel", "1")
	assert.Regexp(t, `(?s)\| the key is \[redacted\]\n.*crew-1: is cancelled, so its agent is stopped`, cli(t, w.World, 0, "task", "tail", "1").Stdout)
	assert.FileExists(t, filepath.Join(cliJSON[messages.Task](w, 0, "task", "show", "1").Tree.Dir, "half"))

	w.plan("- [ ] asks\n- [ ] asks\n- [ ] weakens\n")
	await("3 things need you", "review")
	await("left-to-queue", "loop", "history", "task-4")
	cli(t, w.World, 0, "task", "unblock", "--all", "--note", "ISO")
	cli(t, w.World, 0, "task", "tell", "4", "Leave the check alone.")
	await(`"done":3`, "task", "list", "--json")
	assert.FileExists(t, filepath.Join(w.Dir, "mended"))
	assert.Len(t, cliJSON[updatedTasks](w, 1, "task", "cancel", "2", "9").Refused, 2)
}

func TestAConversationHearsOfNotesAndOfACancel(t *testing.T) {
	w := newLandWorld(t, "")
	w.plan("- [ ] A\n- [ ] B\n")
	s := conversation(t, w.World, "ann")
	w.claim(s, "1", rig.Files{"a": "a"})
	cli(t, w.World, 0, "task", "tell", "1", "Use tabs.")
	assert.Equal(t, `On your task task-1, from the user: "Use tabs."`, call[messages.Finish](t, s, "task_finish", `{"id":"1"}`).News)
	cli(t, w.World, 0, "task", "edit", "1", "--body", "Another body.")
	assert.Contains(t, hookSays(t, w.World, hookPayload(w.World, "ann", "PostToolUse", `,"tool_name":"Read"`)), "Another body.")
	cli(t, w.World, 0, "task", "cancel", "1", "2")
	assert.Contains(t, call[messages.Inbox](t, s, "mesh_inbox", `{"wait_s":50}`).Messages[0].Content, "ended by the user, and the task is now cancelled")
}

func TestAPlanIsCheckedAndChangesNothing(t *testing.T) {
	w := newLandWorld(t, "")
	w.standIn("claude", `[ -e check.sh ] && touch stray; says plan; after=two; [ $run = 1 ] || after=one
printf '%s\n' '{"type":"result","result":"# Goal\n\n- [ ] A (id: one)\n  Done when: a.\n- [ ] B (id: two, after: '$after')\n  Done when: b."}'`)
	plan := cli(t, w.World, 0, "task", "plan", "Reach the goal", "--host", "claude").Stdout
	assert.Contains(t, w.kept("prompt"), "would wait for each other")
	assert.Empty(t, w.git(w.Dir, "status", "--porcelain", "--ignored"))
	assert.Contains(t, w.Run(plan, "task", "import", "-").Stdout, "added: 2")
}
