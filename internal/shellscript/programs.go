package shellscript

import (
	"os/exec"
	"slices"
	"strings"
)

var (
	builtins = strings.Fields(`: [ alias break builtin cd command continue echo eval exec exit false hash popd printf pushd pwd read
		return set shift shopt test trap true type ulimit umask unset wait`)
	// findPrograms are the commands after which a program can be somewhere else than on the PATH.
	findPrograms = []string{".", "source", "eval"}
)

// MissingPrograms returns the programs that a command names and the PATH lacks. It has none for a command that changes its own PATH.
func MissingPrograms(command string) (missing []string) {
	if strings.Contains(command, "PATH=") {
		return nil
	}
	for _, words := range Calls(command) {
		name := words[0]
		if slices.Contains(findPrograms, name) {
			break
		}
		if name == "" || strings.Contains(name, "/") || slices.Contains(builtins, name) || slices.Contains(missing, name) {
			continue
		}
		if _, err := exec.LookPath(name); err != nil {
			missing = append(missing, name)
		}
	}
	return missing
}
