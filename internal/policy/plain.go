package policy

import (
	"sort"
	"strings"
)

// plain is a text without what splits a secret, or hides its line's end, and yet does
// not keep anyone from reading it: colour codes, the CR of a CRLF, and the \ of JSON's \/.
type plain struct {
	text string
	cuts []cut
}

// cut is an offset in a plain text, and how many bytes of the original are missing up to there.
type cut struct{ at, missing int }

func plainOf(text string) (p plain) {
	var out strings.Builder
	done := 0
	for at := 0; ; {
		i := strings.IndexAny(text[at:], "\x1b\r\\")
		if i < 0 {
			break
		}
		at += i
		n := noiseAt(text[at:])
		if n > 0 {
			out.WriteString(text[done:at])
			done = at + n
			p.cuts = append(p.cuts, cut{out.Len(), done - out.Len()})
		}
		at += max(n, 1)
	}
	if p.text = text[done:]; done > 0 {
		p.text = out.String() + p.text
	}
	return p
}

// noiseAt returns how many bytes at the start of text to leave out.
func noiseAt(text string) int {
	if strings.HasPrefix(text, "\r\n") || strings.HasPrefix(text, `\/`) {
		return 1
	}
	if code, found := strings.CutPrefix(text, "\x1b["); found {
		if rest := strings.TrimLeft(code, "0123456789;:"); strings.HasPrefix(rest, "m") || strings.HasPrefix(rest, "K") {
			return len(text) - len(rest) + 1
		}
	}
	return 0
}

// original returns where a span that is not empty stands in the original text.
func (p plain) original(s span) span {
	offset := func(at int) int {
		if n := sort.Search(len(p.cuts), func(i int) bool { return p.cuts[i].at > at }); n > 0 {
			return at + p.cuts[n-1].missing
		}
		return at
	}
	return span{offset(s.from), offset(s.to-1) + 1}
}
