package place

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/snapshot"
)

// usersFiles lists all that the user has, in the checkout and around it.
func (c *checkout) usersFiles() string {
	return c.sh(c.dir+"/..", `find . \( -path ./data -o -path ./trees -o -path './shop/.git/[!ch]*' \) -prune -o -type f -print | sort | xargs cksum`)
}

// shown returns a place that shows HEAD, and is not furnished.
func (c *checkout) shown() *Place {
	store, err := snapshot.Open(c.Context(), c.Home, c.dir)
	require.NoError(c, err)
	p, err := Take(c.Context(), c.Spec)
	require.NoError(c, err)
	require.NoError(c, p.Show(c.Context(), store, strings.TrimSpace(c.sh(c.dir, "git rev-parse HEAD")), ""))
	return p
}

func (c *checkout) surroundings() string {
	p := c.shown()
	defer p.Close()
	return p.Surroundings(c.Context())
}

func (c *checkout) task(name string) string {
	tree := filepath.Join(c.dir, "../trees", name)
	c.sh(c.dir, "git worktree add -qd "+tree)
	require.NoError(c, Ready(c.Context(), c.Spec, tree))
	return tree
}

func TestNoWayOutOfAPlaceLeadsToTheUsersFiles(t *testing.T) {
	const (
		node   = "echo '{}' >package.json; mkdir -p node_modules/@s; "
		python = "touch pyproject.toml; S=.venv/lib/python3/site-packages; mkdir -p $S .venv/bin; touch .venv/pyvenv.cfg; "
	)
	// Each case has a way, a path by which a test reaches the user's file $L/src/x.
	for name, trial := range map[string]struct {
		gate, setup, script, way string
		onlyPool, unwatched      bool
	}{
		"a gate":                {gate: "PYTHONPATH=../lib/src pytest", script: ":", way: "../lib/src/x"},
		"a file":                {gate: "cat ../lib/src/x", script: ":", way: "../lib/src/x"},
		"a module":              {script: "mkdir m; echo 'replace l => ../../lib' >m/go.mod", way: "../lib/src/x"},
		"a module's module":     {script: "mkdir ../mid; echo 'replace l => ../lib' >../mid/go.mod; echo 'replace m => ../mid' >go.mod", way: "../mid/../lib/src/x"},
		"an included workspace": {script: "echo go.work | tee .gitignore >.worktreeinclude; echo 'use ../lib' >go.work", way: "../lib/src/x"},
		"a link in the tree":    {script: "ln -s ../lib/src l", way: "l/x"},
		"an absolute link":      {script: "ln -s $L/src l", way: "l/x", onlyPool: true},
		"a linked package":      {script: node + "ln -s ../../../lib node_modules/@s/lib", way: "node_modules/@s/lib/src/x"},
		"npm link":              {script: node + "mkdir -p ../g/node_modules; ln -s $L ../g/node_modules; ln -s ../../g/node_modules/lib node_modules", way: "node_modules/lib/src/x"},
		"a link in a package":   {script: node + "mkdir node_modules/d; ln -s $L node_modules/d/l", way: "node_modules/d/l/src/x", unwatched: true},
		"an editable install":   {script: python + "echo $L/src >$S/lib.pth", way: "$(cat .venv/lib/*/*/lib.pth)/x"},
		"an editable's finder":  {script: python + `echo "MAPPING = {'l': '$L/src'}" >$S/__editable___l_finder.py`, way: `$(cut -d"'" -f4 .venv/lib/*/*/__e*)/x`},
		"a linked file":         {script: python + "ln -s $L/src/x $S/x", way: ".venv/lib/python3/site-packages/x", unwatched: true},
		"a hard link":           {script: node + "ln $L/src/x node_modules/x", way: "node_modules/x", unwatched: true},
		"an included link":      {script: "echo .env >.worktreeinclude; ln -s $L/src/x .env", way: ".env"},
		"a setup's environment": {script: python + "ln $L/src/x .venv/x", setup: `ln -s "$CREWLATCH_ROOT/.venv" .`, way: ".venv/x", unwatched: true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCheckout(t, trial.gate, `printf 'node_modules\n.venv\n.env\n' >.gitignore; L=$(dirname "$PWD")/lib; mkdir -p $L/src; echo old >$L/src/x; `+trial.script)
			c.Setup = trial.setup
			before, key := c.usersFiles(), c.surroundings()
			spoil := "cat " + trial.way + "; echo bad >" + trial.way
			c.shows("old", "HEAD", spoil+"; touch ../left")
			c.shows("old", "HEAD", spoil+"; test ! -e ../left")
			if !trial.onlyPool {
				assert.Equal(t, "old\n", c.sh(c.task("task-1"), spoil+"; git status -s"))
			}
			assert.Equal(t, before, c.usersFiles())
			assert.Equal(t, key, c.surroundings(), "a run is used again while nothing changes")
			c.sh(c.dir, "echo newer >../lib/src/x")
			c.shows("newer", "HEAD", "cat "+trial.way)
			assert.True(t, trial.unwatched || key != c.surroundings())
		})
	}
}

func TestAWayBackIntoTheCheckoutLeadsToThePlace(t *testing.T) {
	c := newCheckout(t, "npm test", workspace+`; mkdir -p ../global/node_modules; ln -s "$PWD/lib" ../global/node_modules; ln -s ../../global/node_modules/lib node_modules/linked
		ln -s "$PWD/lib" absolute; echo "DB=$PWD/lib/x" >.env; ln -s "$PWD/../nothing" node_modules/dangling; ln -s /bin/sh system`)
	work, before := c.branch("echo new >lib/x"), c.usersFiles()
	c.shows("new new new /bin/sh", work, `. ./.env; cat node_modules/linked/x absolute/x "$DB"; readlink system; echo bad >node_modules/dangling`)
	assert.Equal(t, before, c.usersFiles())
	p := c.shown()
	defer p.Close()
	require.NoError(t, p.Furnish(t.Context()))
	rewritten, err := p.Rewritten(t.Context())
	require.NoError(t, err)
	assert.Empty(t, rewritten)
}

func TestALinkedProgramStillFindsWhatIsBesideIt(t *testing.T) {
	c := newCheckout(t, "npm test", workspace+`; for dir in global/node_modules/tool system; do mkdir -p ../$dir; echo ${dir##*/} >../$dir/library
		echo 'cat "$(dirname "$(realpath "$0")")/library"' >../$dir/run; chmod +x ../$dir/run; ln -s "$PWD/../$dir/run" node_modules/.bin/${dir##*/}; done`)
	c.shows("tool system", "HEAD", "sh node_modules/.bin/tool; sh node_modules/.bin/system")
}

func TestTasksShareCopiesUntilTheLastIsGoneAndTakeNoNameOfTheUsers(t *testing.T) {
	c := newCheckout(t, "cat ../lib/x ../taken/x", "mkdir -p ../lib/.git ../taken ../trees/taken; touch ../lib/x ../taken/x ../trees/taken/mine; ln -s $(dirname $PWD)/lib ../trees/lib; touch a")
	first, second := c.task("task-1"), c.task("task-2")
	for _, tree := range []string{first, second} {
		assert.Equal(t, "x\nmine\n", c.sh(tree, "ls -A ../lib/; ls ../taken"))
		c.sh(c.dir, "git worktree remove "+tree)
		require.NoError(t, Vacate(t.Context(), filepath.Dir(tree)))
	}
	assert.Equal(t, "./taken/mine\n", c.sh(filepath.Dir(first), "find . ! -type d"))
}

func TestWhatIsTooLargeToCopyIsNamedIfItIsNeeded(t *testing.T) {
	c := newCheckout(t, "true", "mkdir ../site; touch ../site/film; echo 'deploy: ; cp -r dist ../site' >Makefile")
	require.NoError(t, os.Truncate(c.dir+"/../site/film", maxOutsideBytes+1))
	c.shows("", "HEAD", "test ! -e ../site")
	c.Gates[0].Script = "ls ../site"
	_, err := c.in("HEAD", "true")
	failure, is := errors.AsType[*Error](err)
	require.True(t, is, err)
	assert.Contains(t, failure.Reason, "/site, which has more than the 2 GiB")
	assert.False(t, failure.ByTree)
}

func TestAnInstallScriptCannotChangeTheUsersGit(t *testing.T) {
	c := newCheckout(t, "npm test", workspace+`; echo '{"scripts":{"prepare":"node setup.js"}}' >package.json`)
	c.program("npm", `touch "$(git rev-parse --git-path hooks)/pre-commit" && git config core.hooksPath .hooks && touch prepared`)
	before := c.usersFiles()
	assert.FileExists(t, c.task("task-1")+"/prepared")
	assert.Equal(t, before, c.usersFiles())
}

func TestVariablesLeadToThePlacesOwnFilesAndInstallersCopy(t *testing.T) {
	root := t.TempDir()
	shop, top := root+"/shop", root+"/place"
	require.NoError(t, errors.Join(os.MkdirAll(shop+"/.tools", 0o700), os.Mkdir(top, 0o700)))
	for name, text := range map[string]string{"pyproject.toml": "", "pnpm-lock.yaml": "", "turbo.json": "", ".yarnrc.yml": "nmMode: hardlinks-global"} {
		require.NoError(t, os.WriteFile(top+"/"+name, []byte(text), 0o600))
	}
	for name, value := range map[string]string{"DATABASE_URL": "sqlite:///" + shop + "/db", "TOOLS": shop + "/.tools", "CC": shop + "/.tools/cc", "UV_PROJECT_ENVIRONMENT": root + "/env"} {
		t.Setenv(name, value)
	}
	env, err := (&Place{Spec: Spec{Home: root, Checkouts: []string{shop}}, Top: top, slot: &slot{}}).Env()
	require.NoError(t, err)
	for name, want := range map[string]string{
		"DATABASE_URL": "sqlite:///" + top + "/db", "TOOLS": "", "CC": "", "UV_PROJECT_ENVIRONMENT": ".venv", "UV_LINK_MODE": "copy",
		"npm_config_package_import_method": "clone-or-copy", "YARN_NM_MODE": "hardlinks-local", "TURBO_CACHE_DIR": ".turbo/cache",
	} {
		assert.Equal(t, want, env[name], name)
	}
}
