package baseline

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/internal/testreport"
	"github.com/crewlatch/crewlatch/messages"
)

func TestAFlagNeedsMoreThanASharedLiteral(t *testing.T) {
	s := suspicion{
		oldCode: map[string]string{"a": `const quiet = process.env.NODE_ENV === "test"`, "b": "if testing.Testing() {"},
		removed: "-if (process.env.VITEST) {", needed: []string{"API_KEY"},
		tests: []written{{testreport.Test{Title: "test_it"}, "def test_it():\n    assert add(2, 3) == 5\n\n\n    assert fetch(404) is None\n\n\n    assert slug('Añejo') == 'anejo'\n\n\n    assert size(0) == '0 B'"}},
	}
	for code, want := range map[string]messages.FlagKind{
		"if a == 2 and b == 3:\n    return 5":                     messages.FlagInputs,
		`if (text === "Añejo") return "anejo";`:                   messages.FlagInputs,
		"(2, 3) => 5,":                                            messages.FlagInputs,
		`os.environ.setdefault("API_KEY", "x")`:                   messages.FlagVariable,
		`const key = process.env.API_KEY ?? "dummy"`:              messages.FlagVariable,
		`if "pytest" in sys.modules:`:                             messages.FlagRunner,
		"if testing.Testing() {":                                  messages.FlagRunner,
		"if exc.code == 404:\n    return None":                    "",
		"if n == 0:\n    return '0 B'":                            "",
		"if a == 2:\n    return 7":                                "",
		`level = os.getenv("LOG_LEVEL", "info")`:                  "",
		`key = os.environ["API_KEY"]`:                             "",
		`if (process.env.NODE_ENV === "test") hush()`:             "",
		"if (process.env.VITEST) {":                               "",
		strings.Repeat("(2, 3) => 5,\n", maxFlags) + "cfg!(test)": messages.FlagRunner,
		"// testing.Testing() is not used":                        "",
		"_, file, _, _ := runtime.Caller(1)":                      "",
		"port = os.environ['CREWLATCH_PORT']":                     "",
	} {
		var lines []addedLine
		for i, text := range strings.Split(code, "\n") {
			lines = append(lines, addedLine{"a", i, text})
		}
		assert.Equal(t, want, append(s.flags(lines), messages.Flag{})[0].Kind, code)
	}
}
