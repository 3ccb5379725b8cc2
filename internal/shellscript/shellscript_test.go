package shellscript

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStrictScriptFailsWithItsFirstFailure(t *testing.T) {
	for command, want := range map[string]int{
		"(exit 3) | tee /dev/null":                      3,
		"true | (exit 4) | cat":                         4,
		"(exit 3)\ntrue":                                3,
		"true && (exit 5)\ntrue":                        5,
		"(exit 5) && true; echo done":                   5,
		"for i in 6 0; do (exit $i); done":              6,
		"{ (exit 7); true; } 2>&1 | cat":                7,
		"if true; then (exit 8) | cat; fi":              8,
		"true && (exit 9) | cat && true":                9,
		"cat <<END | (exit 2)\ntext\nEND\ntrue":         2,
		"time (exit 3) | cat":                           3,
		"[ -d / ] && (exit 4)\ntrue":                    4,
		"false | cat || exit 6\ntrue":                   6,
		"{ false; false; } || true\ntrue":               0,
		"yes | head -1":                                 0,
		"yes | head -1 && true\ntrue":                   0,
		"false || true\ntrue":                           0,
		"(exit 3) | cat || true":                        0,
		"[ -f nothing ] && . nothing\ntrue":             0,
		"if false | true; then :; fi # a note\n! false": 0,
		"! echo a | grep -q b\ntrue":                    0,
		"false &\nwait; x=$(false | true); true":        0,
		"cat <<END | grep -q text\ntext\nEND\ntrue":     0,
		"cd /; export A=1; [ $PWD$A = /1 ]":             0,
	} {
		strict, err := Strict(command)
		require.NoError(t, err)
		run := exec.Command("bash", "-c", strict)
		out, _ := run.CombinedOutput()
		assert.Equal(t, want, run.ProcessState.ExitCode(), "%s\nbecame\n%s\nand printed %s", command, strict, out)
	}
	_, err := Strict("echo 'open")
	assert.ErrorContains(t, err, "no valid bash")
	_, err = Strict("() true")
	assert.ErrorContains(t, err, "a function needs a name")
}

func TestMissingProgramsAreThoseThatThePathLacks(t *testing.T) {
	assert.Equal(t, []string{"no-such-runner"}, MissingPrograms("cd x && A=1 no-such-runner | cat; f() { :; }; f; ./built; $RUN"))
	assert.Empty(t, MissingPrograms(". .venv/bin/activate && no-such-runner"))
}

func FuzzStrict(f *testing.F) {
	f.Add("a | b; for x in 1; do c && d; done")
	f.Add("()0")
	f.Fuzz(func(t *testing.T, command string) {
		if strict, err := Strict(command); err == nil && strict != command {
			require.Contains(t, strict, stagesPassed)
		}
	})
}
