package presence

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestUnreapedProcessIsDead(t *testing.T) {
	cmd := exec.Command("sleep", "60")
	require.NoError(t, cmd.Start())
	defer func() { _ = cmd.Wait() }()
	alive := !dead(cmd.Process.Pid)
	require.NoError(t, cmd.Process.Kill())
	require.True(t, alive)
	require.NoError(t, unix.Waitid(unix.P_PID, cmd.Process.Pid, new(unix.Siginfo), unix.WEXITED|unix.WNOWAIT, nil))
	require.True(t, dead(cmd.Process.Pid))
}
