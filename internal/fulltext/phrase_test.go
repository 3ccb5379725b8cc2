package fulltext

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPhraseIsStatedOnlyByAnAffirmedClause(t *testing.T) {
	for _, c := range []struct {
		query    string
		yes, not []string
	}{
		{"build passed", []string{
			"The build has passed on main", "BUILD PASSED!", "build: passed", "Build #42: passed", "lint failed, build passed",
			"lint failed and the build passed", "build and lint passed", "the build passed with no errors", "build_passed",
			"No errors. The build passed.", "It did not pass at first, but now the build passed", "build (linux) passed", "✅ **build passed**",
			"Is it ready? The build passed", "build passed and I will deploy", "status: build passed", "the nightly build passes", "build - passed",
			"make build passed", "Build status: passed", "- [x] build passed", "build passed with 0 failures", "the build passed after a retry",
		}, []string{
			"build failed", "the build has not passed", "build failed, lint passed", "build failed and lint passed", "build failed lint passed",
			"the build hasn't passed", "the build hasn’t passed", "build failed\nlint passed", "Build failed. Lint passed.", "no build passed",
			"the build never passed", "Has the build passed?", "waiting until the build passed", "the build will pass", "if the build passed, deploy",
			"build passed: no", "build passed: false", "build passed = false", "TODO: build passes", "the build is running and lint passed",
			"build_not_passed", "rebuild passed", "It is not true that the build passed", "the build should pass", "Neither lint nor the build passed",
			"build: not passed", "the build has yet to pass", "once lint and the build passed we ship", "build (not) passed",
			"Build passed: FAILED", "buildPassed is false", "build passed - not really", "--- FAIL: TestBuildPassed", "Get the build to pass",
			"The build stopped passing", "Did the build pass", "build is still running after lint passed", "lint passed before the build started",
			"build=pending lint=passed", "build: 0 passed, 12 failed", "- [ ] build passed", "Goal: build passes", "Verify the build passes",
			"Ping me after the build passed", "Merge as soon as the build has passed", "Waiting for lint, tests and the build to pass",
			`Remember "build passed" when you finish`, "Not true: build passed", "It is not the case that lint and build passed",
			"I doubt the build passed", "the build couldnt pass",
		}},
		{"api deployed", []string{"Deployed the api"}, []string{"api deployment failed", "api deploy failed", "Deploying api", "api is deploying"}},
		{"PR 12 merged", []string{"Merged PR 12"}, []string{"Please merge PR 12", "Merging PR 12 now", "PR 13 merged after PR 12 closed"}},
		{"migration complete", []string{"the migration completed"}, []string{"Complete the migration", "migration is completing"}},
		{"tests passed", []string{"all 14 tests pass", "Tests: 3 passed, 0 failed", "tests are passing"}, []string{
			"0 tests passed", "tests passed: 0", "Tests: 3 passed, 5 failed", "Only 3 of 10 tests passed", "3 of 10 tests passed", "All tests passed except two",
		}},
		{"no errors", []string{"lint found no errors"}, []string{"lint found errors", "errors found with no fix", "no, errors remain"}},
		{"build failed", []string{"the build failed twice"}, []string{"the build has not failed"}},
		{"flag on", []string{"the flag is on"}, []string{"the flag is off"}},
		{"v1.2.3 released", []string{"Released v1.2.3."}, []string{"released v1.3.2", "released v1.2.30"}},
		{"task 7 done", []string{"task 7 is done"}, []string{"task 17 is done", "task 7 started, task 8 done"}},
		{"GitHub deployed", []string{"github is deployed"}, []string{"git is deployed"}},
		{"build passed, tests passed", []string{"build passed, tests passed", "Tests passed. Build passed."}, []string{"build passed, tests failed"}},
		{"déploiement réussi", []string{"Deploiement REUSSI"}, []string{"déploiement pas réussi"}},
		{"构建通过", []string{"主分支构建已通过"}, []string{"构建未通过", "构建没有通过", "如果构建通过就发布", "构建通过了吗", "构建失败，测试通过"}},
		{"ビルド成功", []string{"ビルドが成功しました"}, []string{"ビルドは成功しませんでした", "ビルドは失敗、テストは成功"}},
	} {
		phrase := NewPhrase(c.query)
		for _, memory := range c.yes {
			_, stated := phrase.StatedIn(memory)
			assert.True(t, stated, "%q should pass %q", memory, c.query)
			var ix Index
			ix.Add(1, Terms(memory))
			assert.Equal(t, []uint32{1}, ix.Holding(phrase.Groups(), 0), "%q should be a candidate for %q", memory, c.query)
		}
		for _, memory := range c.not {
			_, stated := phrase.StatedIn(memory)
			assert.False(t, stated, "%q should not pass %q", memory, c.query)
		}
	}
}

func TestPhraseOfStopWordsHasNoGroups(t *testing.T) {
	assert.Empty(t, NewPhrase("it is the ...").Groups())
}
