// Package textfile is the one place where users' bytes become UTF-8 text. It guesses no encoding.
package textfile

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/crewlatch/crewlatch/messages"
)

// UTF16 names the encoding of a file with such a byte order mark.
const UTF16 = "utf-16"

// Reading says how a file was read. It is zero for UTF-8.
type Reading struct {
	// Encoding is empty for UTF-8.
	Encoding string
	// BadLine is the first line with bytes that are no text in that encoding, or 0.
	BadLine int
}

// Reader gives a file as UTF-8 without a byte order mark, and with U+FFFD for bytes that are no text.
type Reader struct {
	io.Reader
	// Reading is about the bytes so far.
	Reading
}

// NewReader reads r in the named encoding or else as UTF-8, unless r starts with a byte order mark.
func NewReader(r io.Reader, name string) (*Reader, error) {
	named, err := Lookup(name)
	text, unmarked := &Reader{}, transform.Transformer(transform.Nop)
	if named != nil && named != unicode.UTF8 {
		text.Encoding, _ = htmlindex.Name(named)
		unmarked = named.NewDecoder()
	}
	text.Reader = transform.NewReader(r, transform.Chain(
		&watchMark{Transformer: unicode.BOMOverride(unmarked), reading: &text.Reading},
		&watchLines{Transformer: unicode.UTF8.NewDecoder(), reading: &text.Reading},
	))
	return text, err
}

// Decode returns a whole file that is to be imported, and refuses one with bytes that are no text.
func Decode(file []byte, name string) ([]byte, error) {
	r, err := NewReader(bytes.NewReader(file), name)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	return text, r.Refusal()
}

// Read returns the text of a tool's own file, such as a manifest, as Marked does, with LF for CRLF. One that cannot be read is empty.
func Read(name string) []byte {
	file, _ := os.ReadFile(name)
	text, _ := io.ReadAll(Marked(bytes.NewReader(file)))
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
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

// HasUTF16Mark reports whether data starts with the byte order mark of UTF-16, and not of UTF-32.
func HasUTF16Mark(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) && !bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}

// Notice tells a user what about the reading of a file may be a surprise, if anything. option is how the user names an encoding.
func (r Reading) Notice(what, option string) string {
	switch {
	case r.BadLine > 0:
		return fmt.Sprintf("%s is not %s at line %d, and \uFFFD stands for what cannot be read. Name its encoding with %s.",
			what, r.name(), r.BadLine, suggest(option))
	case r.Encoding == UTF16:
		return what + " has the byte order mark of UTF-16 and was read so; " + option + " chooses the encoding of a file without a mark."
	default:
		return ""
	}
}

// Refusal is the error of an import that met bytes that are no text, or nil.
func (r Reading) Refusal() error {
	if r.BadLine == 0 {
		return nil
	}
	return messages.Errorf(messages.InvalidInput, "line %d is not %s. Save the file as UTF-8, or name its encoding with %s. Nothing was imported",
		r.BadLine, r.name(), suggest("--encoding"))
}

func (r Reading) name() string {
	if r.Encoding == "" {
		return "UTF-8"
	}
	return r.Encoding
}

func suggest(option string) string {
	return option + " windows-1252 for Western European text, windows-1251 for Cyrillic, or another such as shift_jis or gbk"
}

// watchMark notes which byte order mark the decoder follows.
type watchMark struct {
	transform.Transformer
	reading *Reading
	started bool
}

func (w *watchMark) Transform(dst, src []byte, atEOF bool) (int, int, error) {
	if !w.started && (len(src) > 2 || atEOF) {
		if w.started = true; HasUTF16Mark(src) {
			w.reading.Encoding = UTF16
		} else if bytes.HasPrefix(src, []byte("\ufeff")) {
			w.reading.Encoding = ""
		}
	}
	return w.Transformer.Transform(dst, src, atEOF)
}

// watchLines notes the first line in which a decoder has had to replace something.
type watchLines struct {
	transform.Transformer
	reading *Reading
	// Lines end in \n, or in a file that has none, in \r.
	feeds, returns int
}

func (w *watchLines) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = w.Transformer.Transform(dst, src, atEOF)
	if w.reading.BadLine > 0 {
		return written, read, err
	}
	good, bad := src[:read], false
	// A Unicode file may hold U+FFFD as text. In any other it is the decoder's.
	if name := w.reading.Encoding; name != "" && !strings.HasPrefix(name, UTF16) {
		good, _, bad = bytes.Cut(good, []byte("\uFFFD"))
	} else if bad = !utf8.Valid(good); bad {
		same := 0
		for same < len(good) && good[same] == dst[same] {
			same++
		}
		good = good[:same]
	}
	w.feeds, w.returns = w.feeds+bytes.Count(good, []byte("\n")), w.returns+bytes.Count(good, []byte("\r"))
	if bad {
		w.reading.BadLine = cmp.Or(w.feeds, w.returns) + 1
	}
	return written, read, err
}
