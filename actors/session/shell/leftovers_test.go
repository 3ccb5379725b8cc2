package shell

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func TestLeftoversEndAlthoughTheirHelperWasKilled(t *testing.T) {
	var left Leftovers
	var server, helper int
	result, err := newBench(t, messages.ShellOptions{}).Run(t.Context(), Command{Script: "sleep 1000 >/dev/null 2>&1 & echo $! $PPID", Leftovers: &left})
	require.NoError(t, err)
	_, err = fmt.Sscan(result.Output, &server, &helper)
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(helper, syscall.SIGKILL))
	left.End()
	require.False(t, alive(server))
}
