package compress

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func TestRealLogsKeepWhatExplainsTheFailure(t *testing.T) {
	for name, kept := range map[string][]string{
		"go-test.txt":  {"=== RUN   TestCart\n", "total = 1190, want 1200", "--- FAIL: TestTotals/failed_payment_57", "panic: assignment to entry in nil map", "FAIL\texample.com/shop"},
		"npm-test.txt": {"> shop@1.0.0 test", "✖ shows an error page 141", "1190 !== 1200", `npm error Missing script: "build"`},
	} {
		log, err := os.ReadFile("testdata/" + name)
		require.NoError(t, err)
		for _, maxBytes := range []int{0, 900} {
			result := Compress(string(log), maxBytes)
			require.True(t, result.Lossy)
			require.Less(t, result.BytesAfter, len(log)/5)
			require.NotContains(t, result.Compressed, "\x1b")
			for _, text := range kept {
				require.Contains(t, result.Compressed, text)
			}
			require.Equal(t, result.Compressed, Compress("\ufeff"+strings.ReplaceAll(string(log), "\n", "\r\n"), maxBytes).Compressed)
		}
	}
}

func TestStrategies(t *testing.T) {
	rows := "[" + strings.Repeat(`{"id":9007199254740993},`, 99) + "{}]"
	for req, want := range map[messages.Compress]messages.Compressed{
		{Content: "\ufeff{ \"b\": 1.10, \"a\": [1e400, \"< >\"] }\r\n"}: {Compressed: `{"b":1.10,"a":[1e400,"< >"]}`, Strategy: "json"},
		{Content: rows, MaxBytes: 64}:                                   {Compressed: `[{"id":9007199254740993},{"id":9007199254740993},"… 98 more"]`, Strategy: "json_sample", Lossy: true},
		{Content: "short\ntext\n"}:                                      {Compressed: "short\ntext\n", Strategy: "none"},
		{Content: ""}:                                                   {Strategy: "none"},
		{Content: "10%\r50%\rdone\n"}:                                   {Compressed: "done\n", Strategy: "log", Lossy: true},
	} {
		want.BytesBefore, want.BytesAfter = len(req.Content), len(want.Compressed)
		require.Equal(t, want, Compress(req.Content, req.MaxBytes))
	}
}

func TestAResultFitsItsBound(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	var value func(depth int) string
	value = func(depth int) string {
		var items []string
		kind := r.IntN(3)
		for i := r.IntN(6); i > 0 && depth > 0 && kind > 0; i-- {
			items = append(items, []string{"", "", `"k:\"":`}[kind]+value(depth-1))
		}
		return []string{`"` + strings.Repeat(`é]\\`, r.IntN(40)) + `"`, "[" + strings.Join(items, ",") + "]", "{" + strings.Join(items, ",") + "}"}[kind]
	}
	parts := []string{"\n", "\n", "\n", "\r", "error: ", "ok ", "12", "\x1b[1m", strings.Repeat("é", 90), "=== RUN T\n", "    ", "--- FAIL: T (0s)\n"}
	for range 1000 {
		var log strings.Builder
		for range r.IntN(200) {
			log.WriteString(parts[r.IntN(len(parts))])
		}
		maxBytes := messages.MinCompressed + r.IntN(600)
		for _, content := range []string{value(5), log.String()} {
			got := Compress(content, maxBytes).Compressed
			require.LessOrEqual(t, len(got), min(maxBytes, len(content)))
			require.True(t, utf8.ValidString(got) && (json.Valid([]byte(got)) || !json.Valid([]byte(content))), got)
		}
	}
}
