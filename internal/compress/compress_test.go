package compress

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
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
		{Content: rows, MaxBytes: 64}:                                   {Compressed: `[{"id":9007199254740993},"… 98 more",{}]`, Strategy: "json_sample", Lossy: true},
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

func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+"\n", i, string(rune('a'+i%26))+string(rune('a'+i/26%26)))
	}
	return text.String()
}

func stamped(log, format string) string {
	var text strings.Builder
	for i, line := range slices.Collect(strings.Lines(log)) {
		fmt.Fprintf(&text, format+"%[3]s", i/60%60, i%60, line)
	}
	return text.String()
}

func TestTheRealErrorOutlastsHarmlessOnes(t *testing.T) {
	cleanUp := numbered(40, "removing /home/runner/work/_temp/%[2]s-%[1]d after an error or success")
	for _, harmless := range []string{
		"test error::parse_%[2]s_%[1]d ... ok", "error::handles_%[2]s_failure (%[1]d ms)", "\x1b[32mgood\x1b[0m error::%[2]s: case %[1]d rejects invalid input",
		"ERROR expected in case %[1]d of %[2]s_test, which checks the handling of a lost connection",
	} {
		for _, stamp := range []string{"2025-03-01T10:%02d:%02d.1234567Z ", "[10:%02d:%02d] ", "test\tRun make\t2025-03-01T10:%02d:%02d.1234567Z ", "2025-03-01 10:%02d:%02d,123 "} {
			log := stamped(numbered(150, harmless)+"> fmtool --check src\nsh: 1: fmtool: not found\n"+cleanUp, stamp)
			var stream Stream
			_, _ = stream.Write([]byte(log))
			for _, got := range []string{Log(log, 8192), Log(log, 1000), stream.Excerpt(6000)} {
				require.Contains(t, got, "\n> fmtool --check src\nsh: 1: fmtool: not found\n", "%q after %q", harmless, stamp)
			}
		}
	}
}

func TestTheStepThatFailedComesFirst(t *testing.T) {
	step := func(command, output string) string {
		return "##[group]Run " + command + "\n\x1b[36;1mecho '::error::never printed'\x1b[0m\nshell: /usr/bin/bash -e {0}\n##[endgroup]\n" + output
	}
	log := step("make deps", numbered(300, "error: mirror %[2]s is slow (%[1]d s)")) +
		step("make generated", "##[group]Run checks\n"+numbered(200, "writing %[2]s, part %[1]d")+"##[endgroup]\n-const size = 4\n+const size = 5\n") +
		"##[error]Process completed with exit code 1.\nPost job cleanup.\n" + numbered(300, "fatal: no cache %[2]s to save (%[1]d)")
	got := Log(stamped(log, "2025-03-01T10:%02d:%02d.1234567Z "), 1000)
	require.Contains(t, got, "\nRun make generated\n")
	require.Contains(t, got, "-const size = 4\n+const size = 5\n##[error]Process completed with exit code 1.")
	require.NotContains(t, got, "group]")
}

func TestAnOutlierIsNotFoldedAway(t *testing.T) {
	var log, list []string
	for i := range 60 {
		status, took, state := 200, 10+i*7%23, "ready"
		switch i {
		case 31:
			status = 503
		case 44:
			took = 30000
		case 52:
			state = "stuck"
		}
		log = append(log, fmt.Sprintf(`"GET /items/%d" %d %d ms`, i, status, took))
		list = append(list, fmt.Sprintf(`{"id":%d,"reply":{"status":%d,"ms":%d},"state":%q}`, i, status, took, state))
	}
	require.Equal(t, strings.Join([]string{
		log[0], "[… 29 similar lines]", log[30], log[31], log[32], "[… 10 similar lines]", log[43], log[44], log[45], "[… 13 similar lines]", log[59],
	}, "\n"), Compress(strings.Join(log, "\n"), 0).Compressed)
	got := Compress(`{"items":[`+strings.Join(list, ",")+"]}", 600).Compressed
	for _, i := range []int{0, 31, 44, 52} {
		require.Contains(t, got, list[i])
	}
	require.Contains(t, got, list[44]+`,"… 7 more",`+list[52]+`,"… 7 more"]}`)
}

func TestAStreamKeepsAnEarlyFailureInBoundedMemory(t *testing.T) {
	var s Stream
	const key = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
	fmt.Fprint(&s, "start\n    sum_test.go:7: got -1\n\x1b[31m--- FA")
	fmt.Fprint(&s, "IL: TestSum\x1b[0m\r\n-----BEGIN PRIVATE KEY-----\n"+key+"\n-----END PRIVATE KEY-----\n", strings.Repeat("é", 1<<20), "\n")
	for noise := numbered(500, "%[2]s wrote line %[1]d "+strings.Repeat("and more ", 40)); !s.cut; {
		fmt.Fprint(&s, noise)
	}
	fmt.Fprint(&s, "the end")
	require.Less(t, size(s.lines), streamBytes/4)
	got := s.Excerpt(6000)
	require.True(t, strings.HasPrefix(got, "start\n    sum_test.go:7: got -1\n--- FAIL: TestSum\n") && strings.HasSuffix(got, "\nthe end"), got)
	require.LessOrEqual(t, len(got), 6000)
	require.NotContains(t, got, key)

	var short Stream
	fmt.Fprint(&short, "ok  a\n\n\nsame\nsame\nsame\n")
	require.Equal(t, "ok  a\n\n\nsame\nsame\nsame", short.Excerpt(6000))
}
