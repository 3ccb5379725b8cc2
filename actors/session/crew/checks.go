package crew

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/crewlatch/crewlatch/internal/git"
	"github.com/crewlatch/crewlatch/internal/shellscript"
	"github.com/crewlatch/crewlatch/messages"
)

// checks are how an agent runs its task's gates itself: the lines that it is told, and the simple commands that it is allowed.
type checks struct{ lines, allowed []string }

// checksOf names each gate by its own command where a host can allow exactly that. Any other goes into a script in the
// work tree's git directory, where the agent cannot edit it. The gates are the target's, which no earlier attempt has changed.
func checksOf(ctx context.Context, claim messages.Claim) (c checks, err error) {
	for i, gate := range claim.Gates {
		line := strings.TrimSpace(strings.ReplaceAll(gate.Command, "\r\n", "\n"))
		calls := shellscript.PlainCalls(line)
		if calls == nil || gate.Dir != "" {
			at, err := git.Repo{Dir: claim.Dir}.Locate(ctx)
			if err != nil {
				return c, err
			}
			script := filepath.Join(at.GitDir, fmt.Sprintf("crewlatch-gate-%d.sh", i+1))
			text := "cd " + shellscript.Quote(filepath.Join(claim.Dir, gate.Dir)) + " || exit\n" + line + "\n"
			if err := os.WriteFile(script, []byte(text), 0o600); err != nil {
				return c, err
			}
			calls = []string{"bash " + shellscript.Quote(script)}
			line = calls[0] + "\n(which runs: " + line + ")"
		}
		c.lines, c.allowed = append(c.lines, line), append(c.allowed, calls...)
	}
	return c, nil
}
