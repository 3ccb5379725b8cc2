// Package textfile is the one place where users' bytes become UTF-8 text. It guesses no encoding.
package textfile

import (
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/crewlatch/crewlatch/messages"
)

// The names of the encodings that are used without being asked for.
const (
	Fallback = "windows-1252"
	UTF16    = "utf-16"
)

// Reader gives a file as UTF-8 without a byte order mark.
type Reader struct {
	io.Reader
	used string
}

// NewReader reads r in the named encoding, unless r starts with a byte order mark. Without
// a name it reads UTF-8, and any byte that is not UTF-8 as Fallback.
func NewReader(r io.Reader, name string) (*Reader, error) {
	named, err := Lookup(name)
	text := &Reader{}
	if named != nil && named != unicode.UTF8 {
		text.used, _ = htmlindex.Name(named)
	}
	var unmarked transform.Transformer = transform.Nop
	if named != nil {
		unmarked = named.NewDecoder()
	}
	text.Reader = transform.NewReader(r, transform.Chain(watchMark{unicode.BOMOverride(unmarked), &text.used, new(bool)}, strayBytes{used: &text.used}))
	return text, err
}

// Marked only follows a byte order mark. It is for formats that must be UTF-8, and whose parsers say so.
func Marked(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// Lookup returns the encoding with one of the names that browsers know, or nil for "".
func Lookup(name string) (encoding.Encoding, error) {
	named, err := htmlindex.Get(name)
	if name != "" && (err != nil || named == encoding.Replacement) {
		return nil, messages.Errorf(messages.InvalidInput,
			"encoding %q is not known; use a name such as utf-8, utf-16le, windows-1251, iso-8859-2, shift_jis, gbk or euc-kr", messages.Clip(name, 40))
	}
	return named, nil
}

// Encoding names how the bytes so far were read. It is empty while that is as UTF-8.
func (r *Reader) Encoding() string { return r.used }

// HasUTF16Mark reports whether data starts with the byte order mark of UTF-16, and not of UTF-32.
func HasUTF16Mark(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) && !bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}

// Notice tells a user how something was read that was not UTF-8. option is how the user names another encoding.
func Notice(what, used, option string) string {
	if used == UTF16 {
		return what + " has the byte order mark of UTF-16 and was read so; " + option + " chooses the encoding of a file without a mark."
	}
	return what + " is not UTF-8 and was read as " + used + ". If letters look wrong, name its encoding with " + option + ", such as windows-1251 or shift_jis."
}

// watchMark notes which byte order mark the decoder follows.
type watchMark struct {
	transform.Transformer
	used    *string
	started *bool
}

func (w watchMark) Transform(dst, src []byte, atEOF bool) (int, int, error) {
	if !*w.started && (len(src) > 2 || atEOF) {
		if *w.started = true; HasUTF16Mark(src) {
			*w.used = UTF16
		} else if bytes.HasPrefix(src, []byte("\ufeff")) {
			*w.used = ""
		}
	}
	return w.Transformer.Transform(dst, src, atEOF)
}

// strayBytes passes UTF-8 on, and reads any other byte as Fallback.
type strayBytes struct {
	transform.NopResetter
	used *string
}

func (s strayBytes) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	if len(src) <= len(dst) && utf8.Valid(src) {
		return copy(dst, src), len(src), nil
	}
	for read < len(src) {
		r, size := utf8.DecodeRune(src[read:])
		switch {
		case !atEOF && !utf8.FullRune(src[read:]):
			return written, read, transform.ErrShortSrc
		case written+utf8.UTFMax > len(dst):
			return written, read, transform.ErrShortDst
		case r == utf8.RuneError && size == 1:
			r, *s.used = charmap.Windows1252.DecodeByte(src[read]), Fallback
		}
		written, read = written+utf8.EncodeRune(dst[written:], r), read+size
	}
	return written, read, nil
}
