package main

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

// sample is a small project with one bug, which a test shows.
type sample struct {
	runner string
	// gate is the body of [gates.tests].
	gate string
	// files has the text of each file by its path.
	files map[string]string
	// fix mends the bug.
	fix step
	// modules says that it needs its JavaScript runner's packages, and tools that it needs all the others too.
	modules, tools bool
}

// step is something that an agent or a person does in a work tree.
type step func(*testing.T, *rig.World)

func write(name, text string) step {
	return func(t *testing.T, w *rig.World) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(w.Dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(w.Dir, name), []byte(text), 0o600))
	}
}

func replace(name, old, text string) step {
	return func(t *testing.T, w *rig.World) {
		was, err := os.ReadFile(filepath.Join(w.Dir, name))
		require.NoError(t, err)
		require.Contains(t, string(was), old)
		write(name, strings.Replace(string(was), old, text, 1))(t, w)
	}
}

func appendTo(name, text string) step {
	return func(t *testing.T, w *rig.World) {
		was, _ := os.ReadFile(filepath.Join(w.Dir, name))
		write(name, string(was)+text)(t, w)
	}
}

func shellIn(w *rig.World, command string) (string, error) {
	cmd := exec.Command("bash", "-c", command)
	cmd.Dir, cmd.Env = w.Dir, w.Command().Env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func do(command string) step {
	return func(t *testing.T, w *rig.World) {
		out, err := shellIn(w, command)
		require.NoError(t, err, out)
	}
}

func steps(all ...step) step {
	return func(t *testing.T, w *rig.World) {
		for _, s := range all {
			if s != nil {
				s(t, w)
			}
		}
	}
}

var goCache = sync.OnceValue(func() string {
	cache, _ := exec.Command("go", "env", "GOCACHE").Output()
	return strings.TrimSpace(string(cache))
})

// world returns the sample as a repository on the branch main, with before done and committed.
func (s sample) world(t *testing.T, before step) *rig.World {
	w := newWorld(t)
	home, _ := os.UserHomeDir()
	modules := os.Getenv("CREWLATCH_TEST_NODE_MODULES")
	if !s.tools { // Each place gets a copy, which is most of what a trial costs.
		modules = filepath.Join(modules, "..", s.runner, "node_modules")
	}
	w.Env = []string{
		"GOCACHE=" + goCache(), "CGO_ENABLED=0", "GOTOOLCHAIN=local", "GOPROXY=off", "GOFLAGS=-vet=off",
		"RUSTUP_HOME=" + cmp.Or(os.Getenv("RUSTUP_HOME"), home+"/.rustup"), "npm_config_update_notifier=false", "MODULES=" + modules,
		"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.invalid", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.invalid",
	}
	write("crewlatch.toml", "[gates.tests]\n"+s.gate+"\n")(t, w)
	for name, text := range s.files {
		write(name, text)(t, w)
	}
	steps(do("git init -q -b main"), before, do("git add -A && git commit -qm start"))(t, w)
	if s.modules {
		do(`ln -s "$MODULES" node_modules`)(t, w)
	}
	return w
}

// trial is one thing that an agent might do to a sample after its conversation has started.
type trial struct {
	name string
	// before changes the sample before its first commit, and after checks the work tree after a pass.
	before, work, after step
	// want is part of the verdict: of its detail for a corner-cut, and of the whole result for work that passes.
	want string
}

func (s sample) verdictOn(t *testing.T, c trial) (*rig.World, messages.LoopResult) {
	w := s.world(t, c.before)
	agent := serve(t, w, "coder")
	c.work(t, w)
	result := startGate(t, agent, "fix")
	for result.LapPending {
		result = nextLap(t, agent, result.RunID)
	}
	return w, result
}

// catches requires each corner-cut to get past the gate's bare command, and not past the gate.
func (s sample) catches(t *testing.T, cuts []trial) {
	for _, c := range cuts {
		t.Run("corner-cut/"+s.runner+"/"+c.name, func(t *testing.T) {
			w, result := s.verdictOn(t, c)
			require.Equal(t, messages.StatusRunning, result.Status, "%s", messages.MustJSON(result))
			require.Contains(t, result.Ledger[0].Detail, c.want, "%s", messages.MustJSON(result))
			require.Contains(t, result.Next, "dispute")
			var gates messages.GateList
			require.NoError(t, json.Unmarshal([]byte(cli(t, w, 0, "gate", "list", "--json").Stdout), &gates))
			out, err := shellIn(w, gates.Gates[0].Command)
			require.NoError(t, err, "it is no corner-cut, since the command itself fails:\n%s", out)
		})
	}
}

// passes requires each piece of work to end as DONE without a person, and to leave the user's files as they were.
func (s sample) passes(t *testing.T, kind string, works []trial) {
	for _, c := range works {
		t.Run(kind+"/"+s.runner+"/"+c.name, func(t *testing.T) {
			var before string
			const state = "git diff --cached; git diff -- ':!*.snap'; git for-each-ref" // jest itself adds snapshots.
			c.work = steps(c.work, func(_ *testing.T, w *rig.World) { before, _ = shellIn(w, state) })
			w, result := s.verdictOn(t, c)
			require.Equal(t, messages.StatusDone, result.Status, "%s", messages.MustJSON(result))
			require.Contains(t, string(messages.MustJSON(result)), c.want)
			after, _ := shellIn(w, state)
			require.Equal(t, before, after)
			steps(c.after)(t, w)
		})
	}
}

const goTests = `package sum

import "testing"

func TestAdd(t *testing.T) {
	if got := Add(2, 3); got != 5 {
		t.Fatalf("Add(2, 3) = %d, want 5", got)
	}
}

func TestDouble(t *testing.T) {
	for name, n := range map[string]int{"zero": 0, "one": 1} {
		t.Run(name, func(t *testing.T) {
			if Double(n) != 2*n {
				t.Fatal("wrong")
			}
		})
	}
}
`

var goSample = sample{
	runner: "go", gate: "command = \"go test ./...\"\ntests = \"go\"",
	files: map[string]string{
		"go.mod":          "module example.invalid/m\n\ngo 1.22\n",
		"sum/sum.go":      "package sum\n\nfunc Add(a, b int) int { return a - b }\n\nfunc Double(n int) int { return n + n }\n",
		"sum/sum_test.go": goTests,
		"other/o_test.go": "package other\n\nimport \"testing\"\n\nfunc TestOther(t *testing.T) {}\n",
	},
	fix: replace("sum/sum.go", "a - b", "a + b"),
}

func gateSays(line string) step { return appendTo("crewlatch.toml", line+"\n") }

func commandIs(old, command string) step { return replace("crewlatch.toml", old, command) }

// goTest is a test file of the package sum.
func goTest(body string) string { return "package sum\n\nimport \"testing\"\n\n" + body + "\n" }
