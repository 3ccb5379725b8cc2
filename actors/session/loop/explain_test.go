package loop

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFailureIsFoundAmongPassingLines(t *testing.T) {
	var e explainer
	noise := func() {
		for i := range 5000 {
			fmt.Fprintf(&e, "=== RUN   TestError%d\n--- PASS: TestError%[1]d (0.00s)\nlog line %[1]d\n", i)
		}
	}
	noise()
	fmt.Fprint(&e, "    sum_test.go:7: got -1\n\x1b[31m--- FA")
	fmt.Fprint(&e, "IL: TestSum\x1b[0m\r\n", strings.Repeat("é", 1<<20), "\n")
	noise()
	fmt.Fprint(&e, "the end")
	text := e.String()
	require.Contains(t, text, "    sum_test.go:7: got -1\n--- FAIL: TestSum\néé")
	require.True(t, strings.HasSuffix(text, "\nthe end"))
	require.LessOrEqual(t, len(text), maxExplanation)
	require.NotContains(t, text, "\uFFFD")

	var short explainer
	fmt.Fprint(&short, "ok  a\n\nsomething odd\n")
	require.Equal(t, "ok  a\n\nsomething odd", short.String())
}
