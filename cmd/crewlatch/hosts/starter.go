package hosts

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// guessGate returns a test command for the project, and the files that an agent must not edit to pass it.
func guessGate(root string) (command string, protect []string) {
	has := func(name string) bool { return exists(filepath.Join(root, name)) }
	switch makefile, _ := os.ReadFile(filepath.Join(root, "Makefile")); {
	case has("go.mod"):
		return "go test ./...", []string{"**/*_test.go", "**/testdata/**", "**/go.mod"} // A nested go.mod takes its packages out of ./...
	case has("package.json"):
		command = "npm test"
		for _, manager := range [][2]string{{"pnpm-lock.yaml", "pnpm test"}, {"yarn.lock", "yarn test"}, {"bun.lock", "bun run test"}} {
			if has(manager[0]) {
				command = manager[1]
			}
		}
		return command, []string{"**/*.test.*", "**/*.spec.*", "**/__tests__/**", "test/**", "tests/**", "package.json"}
	case has("Cargo.toml"):
		return "cargo test", []string{"**/tests/**", "Cargo.toml"}
	case has("pyproject.toml"):
		if command = "python3 -m pytest"; has("uv.lock") {
			command = "uv run pytest"
		}
		return command, []string{"**/test_*.py", "**/*_test.py", "**/conftest.py", "pyproject.toml"}
	case regexp.MustCompile(`(?m)^test\s*:`).Match(makefile):
		return "make test", []string{"Makefile", "test/**", "tests/**"}
	default:
		return "", nil
	}
}

func starter(root string) []byte {
	const head = "# A loop on a gate ends only when its command exits 0 and the protected files are unchanged.\n"
	command, protect := guessGate(root)
	if command == "" {
		return []byte(head + "# [gates.tests]\n# command = \"make test\"\n# protect = [\"tests/**\"]\n")
	}
	return fmt.Appendf(nil, "%s[gates.tests]\ncommand = %q\nprotect = %s\n", head, command, strings.ReplaceAll(string(messages.MustJSON(protect)), `","`, `", "`))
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
