package lander

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/settings"
)

func TestSettingsThatGitCannotReadFailTheRound(t *testing.T) {
	r := round{target: &Target{Repo: git.Repo{Dir: t.TempDir() + "/gone"}}}
	r.report.Trial.Verdict.Passed = true
	require.Error(t, r.guardSettings(t.Context(), &settings.Project{}, nil))
}
