package policy

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

// No text around a secret keeps it from being masked, and masking keeps lines, UTF-8 and JSON whole.
func FuzzASecretIsMaskedWhateverSurroundsIt(f *testing.F) {
	f.Add("token=", "\r\nnext")
	f.Add("-----BEGIN RSA PRIVATE"+" KEY-----\nabc", "password=é \\\":")
	f.Fuzz(func(t *testing.T, before, after string) {
		p := policyOf(t, `policy.redact = ['password=(?P<secret>\S+)']`)
		body := strings.Repeat("Q7", 18)
		if strings.Contains(before+after, "Q7Q7") {
			return
		}
		text := before + " ghp_" + body + " " + after
		masked := p.Mask(text)
		require.NotContains(t, masked, "Q7Q7")
		require.Equal(t, strings.Count(text, "\n"), strings.Count(masked, "\n"))
		if !utf8.ValidString(text) {
			return
		}
		require.True(t, utf8.ValidString(masked))
		inJSON, _ := p.MaskJSON(messages.MustJSON(map[string][]string{before: {text}}), nil)
		var got map[string][]string
		require.NoError(t, json.Unmarshal(inJSON, &got))
		require.Equal(t, []string{masked}, got[before])
	})
}
