package main

import (
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// atTerminal runs a command on a terminal of its own, at which the answer is typed.
func atTerminal(t *testing.T, w *rig.World, answer string, args ...string) string {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	defer keyboard.Close()
	require.NoError(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|syscall.O_NOCTTY, 0)
	require.NoError(t, err)
	defer terminal.Close()
	_, err = keyboard.WriteString(answer + "\n")
	require.NoError(t, err)
	cmd := w.Command(args...)
	cmd.Stdin, cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func TestGateApprovalAndRepinNeedAPerson(t *testing.T) {
	w := gateWorld(t, "", "require_approval = true")
	s := serve(t, w, "coder")
	passes := func() int {
		return call[messages.Recalled](t, s, "recall", `{"query":"passed","tags":["gate:tests"]}`).Count
	}
	fromShell := func(args string) string {
		return call[messages.ShellResult](t, s, "shell_run", messages.ShellRun{Command: "echo y | '" + binary + "' " + args}).Output
	}
	id := startGate(t, s, "fix").RunID
	putInProject(t, w, "check.sh", "true")
	require.Contains(t, fromShell("gate repin tests"), "denied")
	require.Contains(t, atTerminal(t, w, "n", "gate", "repin", "tests"), "not confirmed")
	require.NotEmpty(t, nextLap(t, s, id).Tampered)
	require.Contains(t, atTerminal(t, w, "y", "gate", "repin", "tests"), "now pins 2 files")

	paused := nextLap(t, s, id)
	require.Equal(t, []any{messages.StatusPause, messages.ReasonAwaitingApproval, false}, []any{paused.Status, paused.Reason, paused.Passed})
	cli(t, w, 0, "gate", "check", "tests")
	killHub(t, w)
	require.Equal(t, paused.Laps, nextLap(t, s, id).Laps)
	require.Contains(t, fromShell("loop approve "+id), "denied")
	putInProject(t, w, "late", "")
	require.Contains(t, atTerminal(t, w, "y", "loop", "approve", id), "has changed since the pass")
	require.Zero(t, passes())
	require.NoError(t, os.Remove(filepath.Join(w.Dir, "late")))
	require.Contains(t, atTerminal(t, w, "y", "loop", "approve", id), "DONE")
	require.Equal(t, 1, passes())

	require.Equal(t, messages.ReasonRejected, loopJSON(t, w, 0, "loop", "reject", startGate(t, s, "next").RunID).Reason)
	require.Equal(t, 1, passes())
}

func TestGateDeclaredUnderHeldPinsNeedsAPerson(t *testing.T) {
	w := gateWorld(t, "", "[gates.lint]\ncommand = \"true\"\n")
	s := serve(t, w, "coder")
	id := startGate(t, s, "fix").RunID
	cli(t, w, 0, "gate", "check", "lint")
	call[messages.Cancellation](t, s, "loop_cancel", messages.LoopCancel{RunID: id})

	putInProject(t, w, "crewlatch.toml", "[gates.unit]\ncommand = \"true\"\n")
	easy := messages.LoopRun{Name: "easy", Gate: "unit"}
	_ = fails(t, s, "loop_run", easy, messages.Denied)
	cli(t, w, 1, "gate", "check", "unit")
	atTerminal(t, w, "y", "gate", "repin", "unit")
	killHub(t, w)
	require.True(t, call[messages.LoopResult](t, s, "loop_run", easy).Passed)
	require.Equal(t, []string{"crewlatch.toml"}, startGate(t, s, "fix").Tampered)
}
