package hosts

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

func starter(root string) []byte {
	text := []byte("# A loop on a gate ends only when the project's old tests still pass, by name, and so do the new ones.\n" +
		"# With on_stop, an agent that has changed anything is checked whenever it stops.\n")
	gates := GuessGates(root)
	if len(gates) == 0 {
		return append(text, "# [gates.tests]\n# command = \"make test\"\n# tests = \"pytest\" # or go, jest, vitest, node, cargo; or junit, with report = \"GLOB\"\n"+
			"# # With any other runner, leave out tests, and list the test files as protect = [\"tests/**\"].\n# on_stop = true\n"...)
	}
	for _, gate := range gates {
		text = fmt.Appendf(text, "\n[gates.%s]\n", gate.Name)
		for _, key := range [][2]string{{"dir", gate.Dir}, {"command", gate.Command}, {"tests", gate.Tests}, {"report", gate.Report}} {
			if key[1] != "" {
				text = fmt.Appendf(text, "%s = %s\n", key[0], messages.MustJSON(key[1]))
			}
		}
		if gate.Tests == "" {
			text = fmt.Appendf(text, "# No known test runner was found, so the tests are protected instead. Name one with tests = \"…\" to let agents add tests.\nprotect = %s\n",
				strings.ReplaceAll(string(messages.MustJSON(gate.Protect)), `","`, `", "`))
		}
		text = append(text, "on_stop = true\n"...)
	}
	text = fmt.Appendf(text, "\n# With this section, `crewlatch land` and tasks merge branches into your default branch, and only when the gate passes\n"+
		"# on the merged commit. Nothing is pushed. To switch it on, take out the # signs and commit this file on that branch.\n"+
		"# [land]\n# gate = %s\n", messages.MustJSON(gates[0].Name))
	if _, err := os.Stat(filepath.Join(root, "package-lock.json")); err == nil {
		text = append(text, "# setup = \"npm ci\"\n"...)
	}
	return text
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func addStarter(root string) edit {
	return func(data []byte, t *trace) ([]byte, error) {
		if data != nil {
			return data, nil
		}
		data = starter(root)
		t.Wrote = digest(data)
		return data, nil
	}
}

// removeStarter keeps a settings file that anyone has changed.
func removeStarter(data []byte, t *trace) ([]byte, error) {
	if t.Wrote == digest(data) {
		return nil, nil
	}
	if t.Wrote != "" {
		t.remark = "it has your changes"
	}
	return data, nil
}
