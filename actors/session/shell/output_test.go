package shell

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/messages"
)

func TestPagesJoinToTheOutputWhileItGrows(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 2)), []rune("a\né€😀")
	for range 40 {
		var text []byte
		for range random.IntN(40_000) {
			text = utf8.AppendRune(text, letters[random.IntN(len(letters))])
		}
		var o output
		var read strings.Builder
		page := messages.ShellResult{State: messages.ShellRunning}
		for rest := text; len(rest) > 0; {
			n := min(random.IntN(30_000), len(rest))
			_, _ = o.Write(rest[:n])
			rest = rest[n:]
			o.show(&page, new(page.NextOffset))
			read.WriteString(page.Output)
		}
		for page.State, page.HasMore = messages.ShellCompleted, true; page.HasMore; {
			o.show(&page, new(page.NextOffset))
			require.False(t, page.Truncated)
			read.WriteString(page.Output)
		}
		require.Equal(t, string(text), read.String())
		o.show(&page, nil)
		require.NotContains(t, page.Output, "\uFFFD")
		require.Equal(t, len(text) > messages.PageBytes, page.Truncated)
		o.close()
	}
}

func TestPastTheCapTheStartAndTheEndAreKept(t *testing.T) {
	var o output
	defer o.close()
	chunk := bytes.Repeat([]byte("x"), 64<<10)
	_, _ = o.Write([]byte("start"))
	for range messages.KeptOutputBytes/len(chunk) + 5 {
		_, _ = o.Write(chunk)
	}
	_, _ = o.Write([]byte("end\xff"))
	o.seal()
	require.EqualValues(t, messages.KeptOutputBytes, o.kept())
	require.Less(t, cap(o.tail), 2*tailBytes)
	r := messages.ShellResult{State: messages.ShellCompleted}
	o.show(&r, nil)
	require.True(t, strings.HasPrefix(r.Output, "start") && strings.HasSuffix(r.Output, "end\uFFFD"))
	o.show(&r, new(int64(messages.KeptOutputBytes)))
	require.True(t, r.Truncated)
	require.Equal(t, o.total-tailBytes+messages.PageBytes, r.NextOffset)
}

func TestACopyOfTheOutputStaysAsItWas(t *testing.T) {
	var o output
	_, _ = o.Write([]byte("first\n"))
	early := o
	for range 3 {
		_, _ = o.Write(bytes.Repeat([]byte("later\n"), tailBytes/4))
	}
	r := messages.ShellResult{State: messages.ShellCompleted}
	early.show(&r, nil)
	require.Equal(t, "first\n", r.Output)
	o.close()
	o.show(&r, nil)
	require.True(t, strings.HasPrefix(r.Output, "first\nlater\n"), "the head serves once the file is gone")
}
