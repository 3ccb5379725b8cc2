package shell

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/crewlatch/crewlatch/internal/compress"
	"github.com/crewlatch/crewlatch/internal/terminal"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// tailBytes of the output's end are in memory. Until there is more, that is all of it.
	tailBytes = 32 << 10
	// A long output is shown as its first shownHead and last shownTail bytes.
	shownHead = 3 << 10
	shownTail = messages.PageBytes - shownHead
	// lineReach is how far a cut moves to fall between lines, or else between words, where it splits no secret.
	lineReach = 512
	// maxReread is how much output is read again for a reply, to follow its redraws or to find its errors.
	maxReread = 4 << 20
)

// output is what a command had written at one moment: the start in a nameless file, and the end in memory.
// A copy stays valid while the original is written to, since no byte that it covers is ever overwritten.
type output struct {
	total int64
	tail  []byte
	// head holds the first bytes once the tail no longer does. It serves even if no file can be written.
	head []byte
	file *os.File
	// filed is how much the file holds. It falls behind total at the cap, or when the disk fails.
	filed int64
}

func (o *output) Write(p []byte) (int, error) {
	o.tail = append(o.tail, p...)
	switch {
	case o.head == nil && len(o.tail) > tailBytes:
		o.head = append(o.head, o.tail[:messages.PageBytes]...)
		if file, err := os.CreateTemp("", "crewlatch-output-"); err == nil {
			_ = os.Remove(file.Name())
			o.file = file
			o.keep(o.tail)
		}
	case o.file != nil && o.filed == o.total:
		o.keep(p)
	}
	o.total += int64(len(p))
	o.tail = o.tail[max(len(o.tail)-tailBytes, 0):]
	return len(p), nil
}

func (o *output) keep(p []byte) {
	if p = p[:min(int64(len(p)), messages.KeptOutputBytes-o.filed)]; len(p) > 0 {
		n, _ := o.file.Write(p)
		o.filed += int64(n)
	}
}

// seal gives back spare memory once nothing more will be written.
func (o *output) seal() { o.tail = bytes.Clone(o.tail) }

// kept returns the bytes that the output holds on to.
func (o *output) kept() int64 { return max(o.filed, int64(len(o.tail))) }

// close frees the file. Every copy then has only the head and the tail.
func (o *output) close() { closeAll(o.file) }

// read returns up to n bytes from offset or, if that is no longer kept, from the next byte that is.
func (o *output) read(offset int64, n int) (data []byte, from int64) {
	tailAt := o.total - int64(len(o.tail))
	switch {
	case offset >= tailAt:
		data = o.tail[offset-tailAt:]
	case offset+utf8.UTFMax < o.filed:
		data = make([]byte, min(int64(n), o.filed-offset))
		if _, err := o.file.ReadAt(data, offset); err != nil {
			return o.withoutFile().read(offset, n)
		}
	case offset+utf8.UTFMax < int64(len(o.head)):
		data = o.head[offset:]
	case o.filed >= tailAt: // The few last bytes of the file.
		data = make([]byte, tailAt-offset)
		if _, err := o.file.ReadAt(data, offset); err != nil {
			return o.withoutFile().read(offset, n)
		}
		data = append(data, o.tail...)
	default:
		data, offset = o.tail, tailAt
	}
	return data[:min(n, len(data))], offset
}

func (o *output) withoutFile() *output { return &output{total: o.total, tail: o.tail, head: o.head} }

// text reads whole characters, up to the end of a line if one is near, and says from where to where.
func (o *output) text(offset int64, n int, final bool) (text string, from, to int64) {
	data, from := o.read(min(offset, o.total), n)
	if from > 0 {
		for skipped := 1; skipped < utf8.UTFMax && len(data) > 0 && !utf8.RuneStart(data[0]); skipped++ {
			data, from = data[1:], from+1
		}
	}
	if !final || from+int64(len(data)) < o.total {
		for i := len(data) - 1; i >= max(len(data)-utf8.UTFMax+1, 0); i-- {
			if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
				data = data[:i]
				break
			}
		}
	}
	if from+int64(len(data)) < o.total {
		near := max(len(data)-lineReach, 0)
		if i := cutIn(data[near:], bytes.LastIndexAny); i > 0 {
			data = data[:near+i]
		}
	}
	return strings.ToValidUTF8(string(data), "\uFFFD"), from, from + int64(len(data))
}

// cutIn returns the offset after the best separator that find finds, or 0. A space comes last, since one may stand between a secret and its name.
func cutIn(data []byte, find func([]byte, string) int) int {
	for _, separators := range []string{"\r\n", ",;&{}<>", " \t"} {
		if i := find(data, separators); i >= 0 {
			return i + 1
		}
	}
	return 0
}

// show fills in the raw page at offset or, for nil, the output as a terminal would show it: whole, or its head and its end.
func (o *output) show(r *messages.ShellResult, offset *int64) {
	final := r.State.Final()
	if offset != nil {
		var from int64
		r.Output, from, r.NextOffset = o.text(*offset, messages.PageBytes, final)
		r.Truncated = from >= *offset+utf8.UTFMax
	} else if whole, to, fits := o.shownWhole(final); fits {
		r.Output, r.NextOffset = whole, to
	} else {
		head, _, cut := o.text(0, shownHead, final)
		failed := r.State == messages.ShellCompleted && r.ExitCode != nil && *r.ExitCode != 0
		r.Output = strings.TrimSuffix(terminal.Shown(head), "\n") + "\n" + o.shownRest(cut, final, failed)
		r.Truncated, r.NextOffset = true, cut
	}
	r.HasMore = r.NextOffset < o.total && (final || o.total-r.NextOffset >= utf8.UTFMax)
}

func (o *output) shownWhole(final bool) (text string, to int64, fits bool) {
	if o.total > messages.PageBytes && (o.total > maxReread || terminal.Plain(string(o.head)) && terminal.Plain(string(o.tail))) {
		return "", 0, false
	}
	raw, from, to := o.text(0, maxReread, final)
	text = terminal.Shown(raw)
	return text, to, o.total <= messages.PageBytes || from == 0 && o.total-to < utf8.UTFMax && len(text) <= messages.PageBytes
}

// shownRest returns what follows the head, which ends at cut: the end, or of a command that failed the lines that explain why.
func (o *output) shownRest(cut int64, final, failed bool) string {
	if failed {
		start := max(cut, o.total-maxReread)
		if rest, from, to := o.text(start, maxReread, final); from < start+utf8.UTFMax && to == o.total {
			var log compress.Stream
			_, _ = log.Write([]byte(rest))
			if excerpt := log.Excerpt(shownTail); log.Failed() {
				return fmt.Sprintf("[… what matters most of the other %d bytes …]\n%s\n", o.total-cut, excerpt)
			}
		}
	}
	before, tailAt := o.read(max(o.total-shownTail, cut), lineReach)
	tail, resumed, _ := o.text(tailAt+int64(cutIn(before, bytes.IndexAny)), shownTail, final)
	return fmt.Sprintf("[… %d bytes left out …]\n%s", resumed-cut, strings.TrimPrefix(terminal.Shown(tail), "\n"))
}
