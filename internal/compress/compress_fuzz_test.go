package compress

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

// A result keeps its bound, stays UTF-8 and JSON if the content was, and says when it has lost something.
func FuzzACompressedTextKeepsItsBound(f *testing.F) {
	f.Add("ok  \tpkg\t0.1s\n\x1b[31m--- FAIL: TestÉ\x1b[0m\r\n    a.go:1: wrong\n10%\r20%\n", uint8(20), uint16(0))
	f.Add(`{"a": [1, 2, {"b": "`+strings.Repeat("é", 200)+`"}], "c": []}`, uint8(0), uint16(3))
	f.Fuzz(func(t *testing.T, content string, repeats uint8, extra uint16) {
		content = strings.Repeat(content, 1+int(repeats%32))
		bound := messages.MinCompressed + int(extra%2000)
		got := Compress(content, bound)
		require.LessOrEqual(t, len(got.Compressed), min(bound, len(content)))
		require.Equal(t, len(got.Compressed), got.BytesAfter)
		if utf8.ValidString(content) {
			require.True(t, utf8.ValidString(got.Compressed))
		}
		if json.Valid([]byte(content)) {
			require.True(t, json.Valid([]byte(got.Compressed)), got.Compressed)
		}
		if !got.Lossy {
			bare := strings.NewReplacer(" ", "", "\t", "", "\r", "", "\n", "", "\ufeff", "")
			require.Equal(t, bare.Replace(content), bare.Replace(got.Compressed))
		}
	})
}
