package lander

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
)

func TestSettingsThatGitCannotReadFailTheRound(t *testing.T) {
	target := &Target{Repo: git.Repo{Dir: t.TempDir() + "/gone"}}
	require.Error(t, target.guardSettings(t.Context(), &messages.CommitVerdict{Passed: true}, &settings.Project{}, "HEAD", nil))
}
