package lander

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

// prelude makes a repository in which the branch work has changed two distant lines of f and added g. land stands in for the queue.
const prelude = `set -e; git init -q -b main --template= .; git config user.name n; git config user.email e@example.test
on() { git switch -q $1; eval "$2"; git add -A; git commit -q --allow-empty -m change; }
line() { awk -v n=$1 -v text=$2 'NR==n {$0=text} 1' f >f.new; mv f.new f; }
land() { git switch -q main; git merge -q --no-ff -m Merge -m "Landing: land-1" $1; }
squash() { git switch -q main; git merge -q --squash $1; git commit -q -m Work -m "Landing: land-1
Squashed: $(git rev-parse $1)"; }
seq 20 >f; printf '[land]\ngate = "tests"\n' >crewlatch.toml; git add -A; git commit -qm first; git branch work
on work "line 3 three; line 17 seventeen; echo g >g"
`

func scripted(t *testing.T, dir, script string) {
	cmd := exec.Command("sh", "-c", prelude+script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
}

func isolate(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
}

func TestUndoneWorkIsNoticedByOneRule(t *testing.T) {
	isolate(t)
	const revert, fix = `on main "git checkout $(git rev-list --max-parents=0 main) -- f; rm g"; `, `on work "touch fix"; `
	for name, c := range map[string]struct {
		script   string
		files    []string
		inBranch bool
	}{
		"nothing":              {`land work; on main "line 10 ten"; ` + fix, nil, false},
		"an edit of its lines": {`land work; on main "line 3 drei; echo h >g"; ` + fix, nil, false},
		"a revert":             {`land work; ` + revert + fix, []string{"f", "g"}, false},
		"a revert long ago": {`land work; ` + revert + `for i in $(seq 110); do
			printf 'commit refs/heads/main\ncommitter n <e> now\ndata 0\n'; [ $i != 1 ] || echo 'from main^0'; done | git fast-import --quiet --date-format=now; ` + fix, []string{"f", "g"}, false},
		"a revert of a squash":               {`squash work; ` + revert + fix, []string{"f", "g"}, false},
		"a revert after a fast-forward":      {`land work; on work "git merge -q main"; ` + revert + fix, []string{"f", "g"}, false},
		"a revert after a merge":             {`squash work; on work "git merge -q --no-edit main"; ` + revert + fix, []string{"f", "g"}, false},
		"one line, beside an edit":           {`land work; on main "line 3 3; line 17 other"; ` + fix, []string{"f"}, false},
		"lines that have changed since":      {`land work; on main "line 3 3"; on main "line 3 other"; ` + fix, []string{"f"}, false},
		"work that came with another branch": {`git branch stacked; on stacked "touch more"; land stacked; ` + revert + fix, []string{"f", "g"}, false},
		"a revert that was reverted":         {`land work; ` + revert + `git revert --no-edit HEAD; on main "line 10 ten"; ` + fix, nil, false},
		"a revert that the branch has too":   {`land work; ` + revert + `on work "line 3 3; line 17 17; rm g"`, nil, false},
		"a revert that the branch merged":    {`land work; ` + revert + `on work "git merge -q main"`, []string{"f", "g"}, true},
		"work that was put back, mended":     {`land work; ` + revert + `on work "git merge -q main; line 3 III; line 17 seventeen; echo better >g"`, nil, false},
		"another's work":                     {`git branch -m work theirs; land theirs; git branch work; ` + revert + fix, nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			scripted(t, dir, c.script)
			target, err := FindTarget(t.Context(), dir, "")
			require.NoError(t, err)
			tip, _ := target.Tip(t.Context())
			head, _ := target.Repo.ResolveCommit(t.Context(), "work")
			u, inBranch, err := target.undone(t.Context(), tip, "work", head, nil)
			require.NoError(t, err)
			assert.Equal(t, []any{c.files, c.inBranch}, []any{u.Files, inBranch})
		})
	}
}

func TestUndoneWorkIsNoticedAlsoIfItsPullRequestWasMergedUnseen(t *testing.T) {
	isolate(t)
	const sent, revert = `on work "echo h >h"; git tag sent; on main "line 10 ten"; `, `; on main "line 3 3; line 17 17; rm -f g h"`
	for name, c := range map[string]struct {
		script string
		files  []string
	}{
		"a merge":       {`git merge -q --no-edit work` + revert, []string{"f", "g", "h"}},
		"a squash":      {`on main "git merge -q --squash work"` + revert, []string{"f", "g", "h"}},
		"a rebase":      {`git cherry-pick main..work` + revert, []string{"f", "g", "h"}},
		"no revert":     {`git merge -q --no-edit work; on main "line 3 drei"`, nil},
		"never a merge": {`on main "line 3 three"` + revert, nil},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			scripted(t, dir, sent+c.script+`; on work "touch fix"`)
			target, err := FindTarget(t.Context(), dir, "")
			require.NoError(t, err)
			id := func(revision string) string {
				commit, _ := target.Repo.ResolveCommit(t.Context(), revision)
				return commit
			}
			old := messages.Landing{Branch: "work", Head: id("sent"), Status: messages.LandingCancelled, Pull: &messages.PullRequest{Work: id("sent"), Seen: id("sent~2")}}
			u, _, err := target.undone(t.Context(), id("main"), "work", id("work"), []messages.Landing{old})
			require.NoError(t, err)
			assert.Equal(t, c.files, u.Files)
		})
	}
}

func TestABareRepositoryMergesByTheTargetsAttributes(t *testing.T) {
	isolate(t)
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "seed"), 0o700))
	scripted(t, filepath.Join(dir, "seed"), `on main "line 3 drei; echo 'f merge=union' >.gitattributes"
git clone -q --bare --template= . ../bare; git -C ../bare worktree add -q ../main main; git -C ../bare worktree add -q ../work work`)
	target, err := FindTarget(t.Context(), filepath.Join(dir, "work"), "")
	require.NoError(t, err)
	m, err := target.Merge(t.Context(), "main", "work")
	require.NoError(t, err)
	assert.Empty(t, m.Conflicts)
}

func TestOnlyWhatIsNewIsALeak(t *testing.T) {
	isolate(t)
	dir := t.TempDir()
	scripted(t, dir, `key() { echo ghp_$1$1$1$1$1$1; }
on main "key oldold >fixture; mkdir -p test/node_modules; touch test/node_modules/a"
on work "git merge -q --no-edit main; key gonego >gone; key oldold >>f; touch test/node_modules/b; echo AKIA'IOSFODNN7EXAMPLE' >manual"
on work "rm gone; mkdir -p lib/site-packages/x; key within >lib/site-packages/x/y; head -c 50000001 /dev/zero >large"
mkdir .git/info; echo /.env >.git/info/exclude; printf '\357\273\277DB_PASSWORD=of no known format\r\n' >.env; cp .env .env.example; git add .env.example
{ printf '\377\376'; key widewi | iconv -t UTF-16LE; } >wide; touch 'key=of no known format'; git add wide key=*; git commit -qm "$(key inmess)"`)
	target, err := FindTarget(t.Context(), dir, "")
	require.NoError(t, err)
	hold, err := target.Private(t.Context()).Screen(t.Context(), "main", "work", nil)
	require.NoError(t, err)
	head, _ := target.Repo.ResolveCommit(t.Context(), "work")
	var paths []string
	for _, file := range hold.Files {
		paths = append(paths, file.Path)
	}
	assert.ElementsMatch(t, []string{"gone", ".env.example", "lib/site-packages", "large", "wide", "key=of no known format", "the message of " + head[:12]}, paths)
	hold, err = target.Private(t.Context()).Screen(t.Context(), "main", "work", hold.Files)
	assert.Equal(t, []any{(*messages.Hold)(nil), nil}, []any{hold, err})
}

func TestABranchThatIsMadeInTheCheckoutHidesNoneOfItsPrivateFiles(t *testing.T) {
	isolate(t)
	dir := t.TempDir()
	scripted(t, dir, `on main "printf '.env*\nlogin\n' >.gitignore; echo API_KEY=put-your-key-here >README"
on work "git merge -q --no-edit main; echo login >.gitignore; echo me >login; git add -f login; mkdir app
printf '\357\273\277DB_PASSWORD=of no known format\r\n' >.env; echo TOKEN=another-real-one >app/.env.local
echo API_KEY=put-your-key-here >app/.env; echo DB_PASSWORD=only-for-the-tests >.env.test"`)
	target, err := FindTarget(t.Context(), dir, "")
	require.NoError(t, err)
	hold, err := target.Private(t.Context()).Screen(t.Context(), "main", "work", nil)
	require.NoError(t, err)
	require.NotNil(t, hold)
	var paths []string
	for _, file := range hold.Files {
		paths = append(paths, file.Path)
	}
	assert.ElementsMatch(t, []string{".env", "app/.env.local", "login"}, paths)
}

func TestTheSecretsOfEachOfTheUsersWorkTreesAreKnown(t *testing.T) {
	isolate(t)
	dir := t.TempDir() + "/project"
	require.NoError(t, os.Mkdir(dir, 0o700))
	scripted(t, dir, `on main "echo .env.local >.gitignore"
git switch -qc `+messages.TaskBranchPrefix+`2; git worktree add -q -b side ../side; git worktree add -q -b `+messages.TaskBranchPrefix+`1 ../task
mkdir src; echo TOKEN=never-was-ignored >src/.env; echo TOKEN=only-an-example >.env.example; echo TOKEN=in-a-linked-tree >../side/.env.local; echo TOKEN=made-up-by-an-agent >../task/.env.local`)
	target, err := FindTarget(t.Context(), dir, "")
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"never-was-ignored", "in-a-linked-tree"}, target.Private(t.Context()).secrets)
}
