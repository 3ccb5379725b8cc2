package place

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/crewlatch/crewlatch/internal/snapshot"
)

// checkout is a user's repository, with a data directory and a record of the commands that places have run.
type checkout struct {
	*testing.T
	Spec
	dir string
	ran []string
}

func TestMain(m *testing.M) {
	for _, name := range []string{"AUTHOR", "COMMITTER"} {
		os.Setenv("GIT_"+name+"_NAME", "test")
		os.Setenv("GIT_"+name+"_EMAIL", "test@example.invalid")
	}
	os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	os.Unsetenv("VIRTUAL_ENV")
	m.Run()
}

func newCheckout(t *testing.T, gate, script string) *checkout {
	t.Parallel()
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	c := &checkout{T: t, dir: root + "/shop"}
	require.NoError(t, errors.Join(os.Mkdir(c.dir, 0o700), os.Mkdir(root+"/bin", 0o700)))
	c.Spec = Spec{Home: root + "/data", Checkouts: []string{c.dir}, Gates: []Command{{Script: gate, Dir: "."}}}
	c.Spec.Run = func(ctx context.Context, command Command) (failure, output string, _ error) {
		c.ran = append(c.ran, command.Script)
		cmd := exec.CommandContext(ctx, "sh", "-c", "PATH="+root+"/bin:$PATH; "+command.Script)
		cmd.Dir, cmd.Env = command.Dir, os.Environ()
		for name, value := range command.Env {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		out, err := cmd.CombinedOutput()
		if err != nil {
			failure = "failed"
		}
		return failure, string(out), nil
	}
	c.sh(c.dir, "git init -q; "+script+"; git add -A; git commit -qm start")
	return c
}

func (c *checkout) sh(dir, script string) string {
	c.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	require.NoError(c, err, string(out))
	return string(out)
}

// program stands in for a package manager.
func (c *checkout) program(name, script string) {
	require.NoError(c, os.WriteFile(c.dir+"/../bin/"+name, []byte("#!/bin/sh\n"+script), 0o700))
}

// branch returns a commit with a change, and leaves the checkout's files as they are.
func (c *checkout) branch(script string) string {
	return strings.TrimSpace(c.sh(c.dir, "git worktree add -qd ../branch; (cd ../branch; "+script+"; git add -A; git commit -qm work; git rev-parse HEAD); git worktree remove -f ../branch"))
}

// in runs a script in a place of the pool that shows a commit.
func (c *checkout) in(commit, script string) (string, error) {
	c.Helper()
	store, err := snapshot.Open(c.Context(), c.Home, c.dir)
	require.NoError(c, err)
	p, err := Take(c.Context(), c.Spec)
	require.NoError(c, err)
	defer p.Close()
	commit = strings.TrimSpace(c.sh(c.dir, "git rev-parse "+commit))
	require.NoError(c, p.Show(c.Context(), store, commit, commit))
	if err := p.Furnish(c.Context()); err != nil {
		return "", err
	}
	return strings.ReplaceAll(c.sh(p.Top, script), p.Top, "PLACE"), nil
}

func (c *checkout) shows(want, commit, script string) {
	c.Helper()
	got, err := c.in(commit, script)
	require.NoError(c, err)
	require.Equal(c, want, strings.Join(strings.Fields(got), " "))
}

const workspace = `printf 'node_modules\ndist\n.env\n.secret\n' >.gitignore; printf '\357\273\277.env\r\n' >.worktreeinclude
	echo '{"workspaces":["lib"],"dependencies":{"dep":"1"}}' >package.json; echo 1 >package-lock.json
	mkdir -p lib dist node_modules/dep node_modules/@shop node_modules/.bin node_modules/.cache; echo '{}' >lib/package.json
	echo old | tee lib/x dist/out .env .secret node_modules/dep/client node_modules/.cache/result
	ln -s ../../lib node_modules/@shop/lib; ln -s "$PWD/lib" node_modules/absolute; echo "$PWD/node_modules/dep $PWD-other" >node_modules/.bin/dep`

func TestAPlaceHasItsOwnCodeAndNothingOfAnEarlierRun(t *testing.T) {
	c := newCheckout(t, "npm test", workspace)
	const everything = "find . -path ./.git -prune -o -type f -print | sort | xargs cksum; git for-each-ref"
	work, before := c.branch("echo new >lib/x"), c.sh(c.dir, everything)
	c.shows("new new old old PLACE/node_modules/dep "+c.dir+"-other", work, `cat node_modules/@shop/lib/x node_modules/absolute/x node_modules/dep/client .env node_modules/.bin/dep
		test ! -e dist -a ! -e .secret -a ! -e node_modules/.cache -a .env -ot lib/x
		mkdir -p dist node_modules/.cache/a ro/x; chmod a-w ro; echo bad | tee node_modules/dep/client node_modules/dep/more .env lib/x junk >/dev/null
		git tag stray; git update-index --assume-unchanged lib/x`)
	c.shows("old old old", "HEAD", "cat lib/x node_modules/dep/* .env; test ! -e dist -a ! -e junk -a ! -e ro -a ! -e node_modules/.cache; git tag; git status -s")
	assert.Equal(t, before, c.sh(c.dir, everything))
	assert.Empty(t, c.ran, "with the checkout's lock file nothing is installed")
}

func TestAnotherLockFileIsInstalledOnceAndItsFailureHasAnOwner(t *testing.T) {
	c := newCheckout(t, "npm test", workspace)
	c.program("npm", `case $(cat package-lock.json) in broken) exit 1 ;; far) echo "getaddrinfo EAI_AGAIN"; exit 1 ;; esac; cp package-lock.json node_modules/dep/client`)
	newer := c.branch("echo 2 >package-lock.json")
	c.shows("2", newer, "cat node_modules/dep/client")
	c.shows("2", newer, "cat node_modules/dep/client; echo spoiled >node_modules/dep/client")
	assert.Len(t, c.ran, 1)
	c.shows("2", newer, "cat node_modules/dep/client")
	c.shows("old", "HEAD", "cat node_modules/dep/client")
	for lock, byTree := range map[string]bool{"broken": true, "far": false} {
		_, err := c.in(c.branch("echo "+lock+" >package-lock.json"), "true")
		failure, is := errors.AsType[*Error](err)
		require.True(t, is, err)
		assert.Equal(t, byTree, failure.ByTree, lock)
	}

	c.sh(c.dir, "git merge -q "+newer+"; touch -t 200101010000 node_modules")
	c.shows("2", "HEAD", "cat node_modules/dep/client") // The landing has left the checkout's packages behind.
}

func TestAProjectThatDeclaresNoDependenciesKeepsTheCheckoutsPackages(t *testing.T) {
	c := newCheckout(t, "npm test", `echo node_modules >.gitignore; echo '{}' >package.json
		mkdir -p node_modules/dep; echo old >node_modules/dep/client; touch -t 200101010000 node_modules`)
	c.program("npm", "rm -rf node_modules/dep")
	c.shows("old", "HEAD", "cat node_modules/dep/client")
	assert.Empty(t, c.ran)
}

func TestAVirtualEnvironmentIsMovedWithItsEditableInstall(t *testing.T) {
	const environment = `mkdir -p $E/bin $E/lib/python3/site-packages; touch $E/pyvenv.cfg; echo "#!$E/bin/python" >$E/bin/pytest; echo "$PWD/src" >$E/lib/python3/site-packages/shop.pth
		printf '.venv\n_version.py\n' >.gitignore; mkdir -p src/shop; touch src/shop/__init__.py poetry.lock; echo 1.0 >src/shop/_version.py; printf '[project]\nversion = "1"\n' >pyproject.toml`
	for gate, at := range map[string]string{".venv/bin/pytest": "$PWD/.venv", "poetry run pytest": "$(dirname $PWD)/poetry-env"} {
		t.Run(gate, func(t *testing.T) {
			c := newCheckout(t, gate, "E="+at+"; "+environment)
			c.program("poetry", `[ "$1" = env ] && echo "$(dirname "$PWD")/poetry-env"`)
			c.shows("PLACE/src 1.0", c.branch(`printf '[project]\r\nversion = "2"\r\n' >pyproject.toml`), `cat .venv/lib/*/*/shop.pth src/shop/_version.py; grep -qF "$PWD/.venv/bin/python" .venv/bin/pytest`)
		})
	}
}

func TestAPackageThatTheTreeHasDroppedIsUninstalled(t *testing.T) {
	c := newCheckout(t, ".venv/bin/pytest", `mkdir -p .venv/bin; touch .venv/pyvenv.cfg .venv/bin/pip; printf '#!/bin/sh\necho $3 ${6:-$5} >>asked' >.venv/bin/python; chmod +x .venv/bin/python
		echo .venv >.gitignore; printf 'attrs>=1\nSix[x]==2 # old\n' >requirements.txt`)
	c.shows("uninstall six install requirements.txt", c.branch("echo attrs==2 >requirements.txt"), "cat asked")
}

func TestASetupIsKeptOnlyUnderItsInputsAndCannotBorrowTheCheckoutsCode(t *testing.T) {
	c := newCheckout(t, "npm test", workspace)
	c.Setup = "cat package-lock.json >made; ln -s " + filepath.Dir(c.dir) + `/"shop"/node_modules .` // As with $CREWLATCH_ROOT, the path is not spelled out.
	work := c.branch("echo new >lib/x")
	c.shows("1 new", work, "cat made node_modules/@shop/lib/x")
	c.shows("1", work, "cat made")
	assert.Len(t, c.ran, 2)

	c.SetupInputs, c.ran = []string{"*-lock.json"}, nil
	c.shows("1 new", work, "cat made node_modules/@shop/lib/x")
	c.shows("1 old", "HEAD", "cat made node_modules/@shop/lib/x")
	assert.Len(t, c.ran, 1)
	c.shows("2", c.branch("echo 2 >package-lock.json"), "cat made")
}

func TestATasksTreeGetsCopiesThatGitIgnoresAndKeepsItsOwn(t *testing.T) {
	c := newCheckout(t, "npm test", workspace+"; sed -i.bak 1d .gitignore; rm .gitignore.bak; echo '*' >node_modules/.gitignore")
	tree := filepath.Dir(c.dir) + "/task"
	c.sh(c.dir, "git worktree add -qd ../task; rm node_modules/.gitignore")
	require.NoError(t, Ready(t.Context(), c.Spec, tree))
	assert.Empty(t, c.sh(tree, "git status -s; echo mine | tee .env node_modules/dep/client >/dev/null"))
	require.NoError(t, Ready(t.Context(), c.Spec, tree))
	assert.Equal(t, "mine\nmine\nold\n", c.sh(tree, "cat .env node_modules/dep/client ../shop/.env"))
}

func TestDiskUseAndPortsFollowThePlacesInUse(t *testing.T) {
	c := newCheckout(t, "true", "head -c 1000000 /dev/zero >large")
	store, err := snapshot.Open(t.Context(), c.Home, c.dir)
	require.NoError(t, err)
	var places []*Place
	ports := map[string]bool{}
	for range 4 {
		p, err := Take(t.Context(), c.Spec)
		require.NoError(t, err)
		require.NoError(t, p.Show(t.Context(), store, strings.TrimSpace(c.sh(c.dir, "git rev-parse HEAD")), ""))
		env, err := p.Env()
		require.NoError(t, err)
		again, _ := p.Env()
		assert.Equal(t, env, again)
		assert.Equal(t, c.dir, env["CREWLATCH_ROOT"])
		places, ports[env["CREWLATCH_PORT"][:4]] = append(places, p), true
	}
	assert.Len(t, ports, 4)
	assert.EqualValues(t, 4, Usage(c.Home)/1e6)
	for _, p := range places[1:] {
		p.Close()
	}
	assert.EqualValues(t, idlePlaces, Usage(c.Home)/1e6)
	busy, err := Clean(c.Home)
	require.NoError(t, err)
	assert.Equal(t, 1, busy)
	assert.EqualValues(t, 1, Usage(c.Home)/1e6)
	assert.FileExists(t, places[0].Top+"/large")
	places[0].Close()
}

func TestAJavaScriptProjectsPlaceHasNoHiddenNameInItsPath(t *testing.T) {
	c := newCheckout(t, "npm test", "head -c 1000000 /dev/zero >large")
	c.Home = filepath.Dir(c.dir) + "/.crewlatch"
	const where = "case $PWD in */.*) echo hidden ;; *) echo plain ;; esac; ls large"
	c.shows("hidden large", "HEAD", where)
	c.sh(c.dir, "echo '{}' >package.json")
	c.shows("plain large", "HEAD", where)
	c.sh(c.dir, "rm -r ../shop.crewlatch")
	c.shows("plain large", "HEAD", where)
	assert.EqualValues(t, 1, Usage(c.Home)/1e6)
	_, err := Clean(c.Home)
	require.NoError(t, err)
	assert.Zero(t, Size(c.Home+"/places", c.dir+".crewlatch")/1e6)
}

func TestASubmoduleNeedsItsAddressOnlyForACommitThatWasNotSeenThere(t *testing.T) {
	c := newCheckout(t, "true", `git init -q ../far; (cd ../far; echo old >x; git add x; git commit -qm x)
		for name in used unused; do git -c protocol.file.allow=always submodule -q add "file://$(dirname "$PWD")/far" $name; done; git submodule -q deinit -f unused; rm -rf ../far`)
	const script = "cat used/x; ls unused; git -C used config remote.origin.url | grep -c /far$"
	c.shows("old 1", "HEAD", script)
	task := c.task("task-1")
	assert.Equal(t, "old\n1\n", c.sh(task, script+"; echo work >used/x"))
	require.NoError(t, Ready(t.Context(), c.Spec, task))
	assert.Equal(t, "work\n", c.sh(task, "cat used/x"), "a task that is claimed again keeps its work")
	c.sh(c.dir, "git -C used commit -qm unpushed --allow-empty; git commit -qam bump")
	_, err := c.in("HEAD", "true")
	require.ErrorContains(t, err, "push its commit")
}

func TestASubmodulesFileThatComesBackIsNewerThanWhatWasBuilt(t *testing.T) {
	c := newCheckout(t, "true", `git init -q ../far; (cd ../far; echo new >x; git add x; git commit -qm x)
		git -c protocol.file.allow=always submodule -q add "$PWD/../far" lib; touch -t 200101010000 lib/x`)
	c.Live = true
	const look = "touch -t 200201010000 built; cat lib/x; find lib/x -newer built"
	c.shows("new", "HEAD", look+"; echo old >lib/x")
	c.shows("new lib/x", "HEAD", look+"; touch -t 200106010000 lib/x")
	c.shows("new", "HEAD", look)
}

func TestMovingPathsIsIdempotentAndLeavesOtherNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := Spec{Checkouts: []string{"/src/shop/.trees/a", "/src/shop"}}
		top := rapid.SampledFrom([]string{"/data/shop", "/src/shop/.trees/b", "/src/shop/.trees/a"}).Draw(t, "top")
		var text, want string
		for _, word := range rapid.SliceOf(rapid.SampledFrom([][2]string{
			{"/src/shop", top}, {"/src/shop/lib", top + "/lib"}, {"/src/shop/.trees/a/x", top + "/x"}, {"file:///src/shop", "file://" + top},
			{"/src/shop2", "/src/shop2"}, {"/old/src/shop", "/old/src/shop"}, {"/src/shop.crewlatch", "/src/shop.crewlatch"},
		})).Draw(t, "words") {
			between := rapid.SampledFrom([]string{" ", ":", `"`, "\n"}).Draw(t, "between")
			text, want = fmt.Sprint(text, word[0], between), fmt.Sprint(want, word[1], between)
		}
		require.Equal(t, want, spec.Move(top, text))
		require.Equal(t, want, spec.Move(top, want))
	})
}
