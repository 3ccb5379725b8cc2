package git_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/git"
)

func TestAFullDiskIsNamedAsTheSystemNamesIt(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	fails := func(saying string) error {
		_, err := git.Repo{Dir: t.TempDir()}.Run(t.Context(), "-c", "alias.fail=!echo "+saying+" >&2; exit 128", "fail")
		return err
	}
	require.ErrorContains(t, fails("write error. Out of diskspace"), "no space left on device")
	require.NotContains(t, fails("unable to write").Error(), "no space left on device")
}
