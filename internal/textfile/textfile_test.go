package textfile

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBytesAreReadAsAskedAndTheReaderSaysHow(t *testing.T) {
	for _, c := range []struct{ data, asked, want, used string }{
		{strings.Repeat("сумма ", 3000), "", strings.Repeat("сумма ", 3000), ""},
		{"\xf1\xf3\xec\xec\xe0", "", "ñóììà", Fallback},
		{"\xf1\xf3\xec\xec\xe0", "CP1251", "сумма", "windows-1251"},
		{"\ufeffсумма caf\xe9", "", "сумма café", Fallback},
		{"\ufeffсумма", "windows-1251", "сумма", ""},
		{"\xff\xfeA\x04", "", "с", UTF16},
		{"\x04A", "utf-16be", "с", "utf-16be"},
		{"\x8d\x87\x8cv", "shift_jis", "合計", "shift_jis"},
		{"a\xe9", "utf-8", "a\uFFFD", ""},
	} {
		for _, source := range []io.Reader{strings.NewReader(c.data), iotest.OneByteReader(strings.NewReader(c.data))} {
			r, err := NewReader(source, c.asked)
			require.NoError(t, err)
			text, err := io.ReadAll(r)
			require.NoError(t, err)
			assert.Equal(t, []string{c.want, c.used}, []string{string(text), r.Encoding()})
		}
	}
	_, err := NewReader(nil, "cyrilic")
	assert.ErrorContains(t, err, "windows-1251")
}
