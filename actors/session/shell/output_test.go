package shell

import (
	"bytes"
	"fmt"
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

func TestTheReplyShowsWhatATerminalWouldAndPagesStayRaw(t *testing.T) {
	for _, redraws := range []int{3, 900, 5000} {
		var o output
		for i := range redraws {
			fmt.Fprintf(&o, "\r\x1b[32mdownloading\x1b[0m [%-20s] %d", strings.Repeat("#", i*21/redraws), i+1)
		}
		fmt.Fprint(&o, "\r\x1b[Kdownloaded\ndone\n")
		r := messages.ShellResult{State: messages.ShellCompleted}
		o.show(&r, nil)
		require.Equal(t, messages.ShellResult{State: r.State, Output: "downloaded\ndone\n", NextOffset: o.total}, r)
		o.show(&r, new(int64(0)))
		require.True(t, strings.HasPrefix(r.Output, "\r\x1b[32mdownloading"))
		o.close()
	}
}

func TestTheReplyOfAFailedCommandKeepsAnErrorInTheMiddle(t *testing.T) {
	var o output
	defer o.close()
	for i := range 6000 {
		if fmt.Fprintf(&o, "test error::case_%d ... ok\n", i); i == 3000 {
			fmt.Fprintln(&o, "sh: 1: fmtool: not found")
		}
	}
	for code, kept := range map[int]bool{0: false, 127: true} {
		r := messages.ShellResult{State: messages.ShellCompleted, ExitCode: &code}
		o.show(&r, nil)
		require.Equal(t, kept, strings.Contains(r.Output, "fmtool"))
		require.True(t, r.Truncated && r.HasMore && strings.HasSuffix(r.Output, "case_5999 ... ok\n"))
	}
}

func TestNoPageCutsAWordOfALongLine(t *testing.T) {
	const word = "a-word-as-long-as-a-token-of-some-service"
	for _, separator := range []string{",", " "} {
		var o output
		_, _ = o.Write([]byte(strings.Repeat(word+separator, 700)))
		for offset := int64(0); offset < o.total; {
			r := messages.ShellResult{State: messages.ShellCompleted}
			o.show(&r, &offset)
			require.Empty(t, strings.ReplaceAll(r.Output, word+separator, ""))
			offset = r.NextOffset
		}
		require.Regexp(t, `^\[… \d+ bytes left out …\]\n$`, strings.ReplaceAll(o.shownRest(0, true, false), word+separator, ""))
	}
}
