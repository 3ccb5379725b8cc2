package terminal

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOutputIsShownAsATerminalLeavesIt(t *testing.T) {
	for printed, want := range map[string]string{
		"plain\n\n\ttext": "plain\n\n\ttext",
		"a\r\n\r\nb\r\n":  "a\n\nb\n",
		"\x1b[32m 10%\x1b[0m\r\x1b[32m100%\x1b[0m\n": "100%\n",
		"abcdéf\rXY":                "XYcdéf",
		"downloading\r\x1b[Kdone\n": "done\n",
		"99%\r":                     "99%",
		"wait |\b/\b-\n":            "wait -\n",
		"top\na 1\nb 1\n\x1b[2A\x1b[2Ka 2\n\x1b[2Kb 2\nend\n":               "top\na 2\nb 2\nend\n",
		"kept\nx\ny\n\x1b[2F\x1b[Jz\n":                                      "kept\nz\n",
		"spin\x1b[1G\x1b[0K":                                                "",
		"error\n\x1b[2J\x1b[Hagain\n":                                       "error\nagain\n",
		"\x1b]8;;http://x\x07link\x1b]8;;\x07 \x1b_bk;t=1\x07\x1b[?25l\x1b": "link ",
		"\x1b[999Aup\n":                                                     "up\n",
		strings.Repeat("row\r\n", 3*height):                                 strings.Repeat("row\n", 3*height),
	} {
		assert.Equal(t, want, Shown(printed), "%q", printed)
		var lines []string
		s := Screen{Line: func(line string) { lines = append(lines, line) }}
		for i := range len(printed) {
			_, _ = s.Write([]byte{printed[i]})
		}
		s.Flush()
		assert.Equal(t, strings.TrimSuffix(want, "\n"), strings.Join(lines, "\n"), "%q, a byte at a time", printed)
	}
}
