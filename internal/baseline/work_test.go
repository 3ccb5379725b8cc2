package baseline

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/internal/baseline/machine"
	"github.com/crewlatch/crewlatch/internal/snapshot"
	"github.com/crewlatch/crewlatch/messages"
)

// newWork returns an empty work tree, and a function that runs a script in it and takes a snapshot.
func newWork(t *testing.T, gate messages.Gate) (Work, func(script string) snapshot.State) {
	t.Parallel()
	dir := t.TempDir()
	store, err := snapshot.Open(t.Context(), t.TempDir(), dir)
	require.NoError(t, err)
	w := NewWork(store, gate)
	return w, func(script string) snapshot.State {
		cmd := exec.Command("sh", "-ec", `put() { mkdir -p "$(dirname $1)"; printf "$2\n" >>$1; }; `+script)
		cmd.Dir = dir
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, string(out))
		now, err := w.Take(t.Context())
		require.NoError(t, err)
		return now
	}
}

func TestContentsTellWhichSourceFilesAreTests(t *testing.T) {
	const doctest = `put a.py "'''\n>>> 1\n1\n'''"; `
	for name, c := range map[string]struct {
		runner, before, work string
		want                 []string
	}{
		"Go": {"go", `for p in check shipped tested; do put $p/a.go "t *testing.T"; put x/x_test.go "import \"m/$p\""; done
			put x/x.go 'import "m/shipped"'; put tested/a_test.go "t *testing.T"; put plain/a.go; put x/x_test.go '"m/plain"'; put check/sub/b_test.go "t *testing.T"`,
			`for p in check shipped tested plain; do put $p/a.go more; done; put check/b.go; put x/x.go '"m/check"'`, []string{"check/a.go", "check/b.go"}},
		"Python": {"pytest", `put p/calc.py "assert n"; put p/checks.py "import pytest\nfrom . import deep"; put p/deep.py "def assert_sum():"; put p/own.py "import pytest"
			put p/plugin.py "import pytest"; put pyproject.toml "a = 'p.plugin'"; put p/test_own.py "from p import calc, checks, own, plugin"`,
			`for f in calc checks deep own plugin; do put p/$f.py more; done`, []string{"p/checks.py", "p/deep.py"}},
		"JavaScript": {"jest", `put src/same.js "expect(a).toBe(b)"; put src/index.js "function assertText"; put src/unused.js "expect(a).toBe(b)"
			put a.test.js "require('./src/same.js'); require('./src')"`, `for f in src/*; do put $f more; done`, []string{"src/same.js"}},
		"docstrings that run":    {"pytest", doctest + "put pytest.ini 'addopts = --doctest-modules'", `rm a.py; put a.py "'''\n>>> 2\n2\n'''"`, []string{"a.py"}},
		"docstrings that do not": {"pytest", doctest + "put notes.md 'pytest --doctest-modules'", `rm a.py; put a.py "'''\n>>> 2\n2\n'''"`, nil},
		"code beside a doc-test": {"pytest", doctest + "put pytest.ini 'addopts = --doctest-modules'", "put a.py more", nil},
	} {
		t.Run(name, func(t *testing.T) {
			w, do := newWork(t, messages.Gate{Tests: c.runner})
			changes, err := w.Changes(t.Context(), do(c.before).Tree, do(c.work).Tree)
			require.NoError(t, err)
			var got []string
			for _, change := range changes.Tests {
				got = append(got, change.Path)
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestAPersonsRenameMovesTheBaselinesVersionOfAHeldFile(t *testing.T) {
	w, do := newWork(t, messages.Gate{Tests: "pytest", OnStop: true})
	start := do("mkdir tests; seq 20 >tests/test_a.py; seq 30 50 >tests/test_b.py")
	b, base := messages.Baseline{Tree: start.Tree}, start.Tree
	step := func(kind messages.EventKind, e messages.BaselineEvent, err error) {
		require.NoError(t, err)
		e.Kind, e.Agent, e.Seen = kind, "ann", b.Version
		b, _ = machine.Step(w.Gate, b, e)
		base, err = w.Tree(t.Context(), b)
		require.NoError(t, err)
	}
	for _, script := range []string{"mv tests unit", "mv unit checks"} {
		e, err := w.LookAtEnd(t.Context(), b, base, do("for d in */; do put $d/test_a.py weak; seq 60 90 >$d/conftest.py; done"))
		step(messages.EventEnded, e, err)
		e, err = w.LookAtStart(t.Context(), b, base, do(script))
		step(messages.EventPrompted, e, err)
	}
	assert.Equal(t, do("seq 20 >checks/test_a.py; rm checks/conftest.py").Tree, base)
}
