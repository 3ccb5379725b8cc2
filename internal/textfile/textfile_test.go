package textfile

import (
	"io"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBytesAreReadAsAskedAndTheReaderSaysHow(t *testing.T) {
	long := strings.Repeat("сумма\n", 3000)
	for _, c := range []struct {
		data, asked, want string
		Reading
	}{
		{long + "\uFFFD", "", long + "\uFFFD", Reading{}},
		{long + "\xef\n\xf3", "", long + "\uFFFD\n\uFFFD", Reading{BadLine: 3001}},
		{"\xf1\xf3\xec\xec\xe0", "CP1251", "сумма", Reading{Encoding: "windows-1251"}},
		{"\ufeffсумма\r\ncaf\xe9", "", "сумма\r\ncaf\uFFFD", Reading{BadLine: 2}},
		{"\ufeffсумма", "windows-1251", "сумма", Reading{}},
		{"\xff\xfeA\x04\xfd\xff", "", "с\uFFFD", Reading{Encoding: UTF16}},
		{"\x04A", "utf-16be", "с", Reading{Encoding: "utf-16be"}},
		{"\x8d\x87\x8cv", "shift_jis", "合計", Reading{Encoding: "shift_jis"}},
		{"a\n\xff", "shift_jis", "a\n\uFFFD", Reading{Encoding: "shift_jis", BadLine: 2}},
		{"a\r\xe9", "utf-8", "a\r\uFFFD", Reading{BadLine: 2}},
	} {
		for _, source := range []io.Reader{strings.NewReader(c.data), iotest.OneByteReader(strings.NewReader(c.data))} {
			r, err := NewReader(source, c.asked)
			require.NoError(t, err)
			text, err := io.ReadAll(r)
			require.NoError(t, err)
			assert.Equal(t, c.want, string(text))
			assert.Equal(t, c.Reading, r.Reading)
		}
	}
	_, err := NewReader(nil, "cyrilic")
	assert.ErrorContains(t, err, "windows-1251")
}

func FuzzDecode(f *testing.F) {
	f.Add("a\n\xef\xbf\n")
	f.Fuzz(func(t *testing.T, rest string) {
		text, err := Decode([]byte("a"+rest), "")
		require.Equal(t, utf8.ValidString(rest), err == nil)
		require.Equal(t, err == nil, string(text) == "a"+rest)
	})
}

func TestAManifestReadsAlikeHoweverItIsSaved(t *testing.T) {
	name := t.TempDir() + "/requirements.txt"
	require.Empty(t, Read(name))
	for _, saved := range []string{"a\nb", "\uFEFFa\r\nb", "\xff\xfea\x00\r\x00\n\x00b\x00"} {
		require.NoError(t, os.WriteFile(name, []byte(saved), 0o600))
		require.Equal(t, "a\nb", string(Read(name)))
	}
}
