package files

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sys/unix"

	"github.com/crewlatch/crewlatch/internal/textfile"
	"github.com/crewlatch/crewlatch/messages"
)

const (
	// sniffBytes is how much of a file decides whether it is binary.
	sniffBytes = 8 << 10
	// A file is read in windows of windowBytes, which grow for a long line up to maxWindow. A longer line comes in pieces.
	windowBytes, maxWindow = 1 << 20, 8 << 20
	// margin is how much text a Chunk has on each side.
	margin = 32 << 10
)

// Chunk is a run of whole lines of a file, as UTF-8 with LF line ends. It is valid only during the call that gets it.
type Chunk struct {
	Text []byte
	// Line is the number of the first line. Continued says that its start was in the chunk before.
	Line      int
	Continued bool
	// window is Text with the text around it, and before is where Text starts in it.
	window []byte
	before int
}

// Masked returns the chunk's lines, and maybe more, masked with a view of the text around them, so that no cut leaves a secret unrecognised.
func (t Tree) Masked(c Chunk) string {
	text := t.Policy.Mask(string(c.window))
	for range bytes.Count(c.window[:c.before], []byte("\n")) {
		_, text, _ = strings.Cut(text, "\n")
	}
	if c.Continued {
		text = text[min(c.before-bytes.LastIndexByte(c.window[:c.before], '\n')-1, len(text)):]
	}
	return text
}

func isBinary(data []byte) bool {
	return !textfile.HasUTF16Mark(data) && bytes.IndexByte(data[:min(len(data), sniffBytes)], 0) >= 0
}

// descriptor reads a file up to messages.MaxFileBytes.
type descriptor struct {
	fd   int
	read int64
}

func (d *descriptor) Read(p []byte) (int, error) {
	n, err := unix.Read(d.fd, p)
	for errors.Is(err, unix.EINTR) {
		n, err = unix.Read(d.fd, p)
	}
	switch d.read += int64(max(n, 0)); {
	case err != nil:
		return 0, err
	case d.read > messages.MaxFileBytes:
		return 0, errTooLarge
	case n == 0:
		return 0, io.EOF
	default:
		return n, nil
	}
}

// stream reads a file in bounded memory, and completes its source. use, which may be nil, gets the file's
// start in buf, and a reader of the rest or nil. With textOnly, a binary file is not read on.
func (t Tree) stream(source messages.Source, buf *[]byte, textOnly bool, use func(head []byte, rest io.Reader) error) (messages.Source, error) {
	fd, size, err := t.open(&source, false)
	if err != nil {
		return t.failed(source, err), err
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	head, err := readUpTo(fd, (*buf)[:0], sniffBytes, size)
	// A file that was asked for by name is too large before it is binary. A search passes over binary files without a word.
	if *buf = head; err == nil && textOnly && isBinary(head) && (source.Named == "" || size <= messages.MaxFileBytes) {
		source.Kind, source.Sum = messages.SourceBinary, xxhash.Sum64(head)
		return source, errBinary
	}
	if err == nil && size > messages.MaxFileBytes {
		err = errTooLarge
	}
	if err == nil && len(head) == sniffBytes {
		head, err = readUpTo(fd, head, windowBytes, size)
		*buf = head
	}
	sum := xxhash.New()
	_, _ = sum.Write(head)
	var rest io.Reader
	if len(head) == windowBytes {
		rest = io.TeeReader(&descriptor{fd, windowBytes}, sum)
	}
	if err == nil && use != nil {
		err = use(head, rest)
	}
	if err == nil && rest != nil {
		_, err = io.Copy(io.Discard, rest)
	}
	if err != nil {
		return t.failed(source, err), err
	}
	source.Kind, source.Sum = messages.SourceFile, sum.Sum64()
	return source, nil
}

// scan visits a text file's chunks until visit returns false. used is about what was read.
func (r *Reader) scan(source messages.Source, encoding string, buf *[]byte, visit func(Chunk) bool) (used textfile.Reading, err error) {
	if _, err := textfile.Lookup(encoding); err != nil {
		return used, err
	}
	wide := strings.HasPrefix(strings.ToLower(encoding), "utf-16")
	source, err = r.stream(source, buf, !wide, func(head []byte, rest io.Reader) error {
		if rest == nil && encoding == "" && utf8.Valid(head) {
			text := withLF(bytes.TrimPrefix(head, []byte("\ufeff")), bytes.IndexByte(head, '\n') < 0)
			visit(Chunk{Text: text, Line: 1, window: text})
			return nil
		}
		size, all := 3*len(head)+1, io.Reader(bytes.NewReader(head))
		if rest != nil {
			all = io.MultiReader(all, rest)
		}
		text, _ := textfile.NewReader(all, encoding)
		defer func() { used = text.Reading }()
		return chunks(text, min(size, windowBytes), visit)
	})
	r.note(source)
	return used, err
}

// withLF changes line ends in place. With loneCR, a CR by itself is one too.
func withLF(text []byte, loneCR bool) []byte {
	if bytes.IndexByte(text, '\r') < 0 {
		return text
	}
	out := text[:0]
	for {
		at := bytes.IndexByte(text, '\r')
		if at < 0 {
			return append(out, text...)
		}
		switch out = append(out, text[:at]...); {
		case at+1 < len(text) && text[at+1] == '\n':
		case loneCR:
			out = append(out, '\n')
		default:
			out = append(out, '\r')
		}
		text = text[at+1:]
	}
}

func chunks(text io.Reader, size int, visit func(Chunk) bool) error {
	c := Chunk{Line: 1}
	window, converted := make([]byte, 0, size), 0
	var loneCR bool
	for first := true; ; first = false {
		n, err := io.ReadFull(text, window[len(window):cap(window)])
		ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if window = window[:len(window)+n]; err != nil && !ended {
			return err
		}
		if first {
			loneCR = bytes.IndexByte(window, '\n') < 0 && bytes.IndexByte(window, '\r') >= 0
		}
		// A last CR waits for the byte after it.
		waits := !ended && window[len(window)-1] == '\r'
		if waits {
			window = window[:len(window)-1]
		}
		window = window[:converted+len(withLF(window[converted:], loneCR))]
		end := len(window)
		if !ended {
			reach := max(len(window)-margin, c.before)
			if end = c.before + bytes.LastIndexByte(window[c.before:reach], '\n') + 1; end == c.before && cap(window) >= maxWindow {
				for end = reach; end > c.before && !utf8.RuneStart(window[end]); {
					end--
				}
			}
		}
		if c.window, c.Text = window, window[c.before:end]; len(c.Text) > 0 && !visit(c) || ended {
			return nil
		}
		if len(c.Text) == 0 {
			window = slices.Grow(window, cap(window))
		} else {
			c.Line, c.Continued = c.Line+bytes.Count(c.Text, []byte("\n")), c.Text[len(c.Text)-1] != '\n'
			c.before = min(end, margin)
			window = window[:copy(window, window[end-c.before:])]
		}
		if converted = len(window); waits {
			window = append(window, '\r')
		}
	}
}

// ReadText returns a file as UTF-8 with LF line ends.
func (r *Reader) ReadText(name string) (string, error) {
	var text strings.Builder
	_, err := r.scanNamed(name, "", func(c Chunk) bool {
		text.Write(c.Text)
		return true
	})
	return text.String(), err
}

func (r *Reader) scanNamed(name, encoding string, visit func(Chunk) bool) (used textfile.Reading, err error) {
	source, _, err := r.admit(name)
	if err != nil {
		return used, err
	}
	used, err = r.scan(source, encoding, new([]byte), visit)
	return used, r.explainNamed(source, err)
}

// Read answers file_read.
func (r *Reader) Read(req messages.FileRead) (page messages.FilePage, err error) {
	budget, limit := messages.MaxFilePage, req.Limit
	if limit == 0 {
		budget, limit = messages.PageBytes, messages.PageBytes
	}
	var content strings.Builder
	used, err := r.scanNamed(req.Path, req.Encoding, func(c Chunk) bool {
		if len(c.Text) == 0 {
			return true
		}
		page.TotalLines = c.Line + bytes.Count(c.Text[:len(c.Text)-1], []byte("\n"))
		if page.HasMore || page.TotalLines < req.StartLine {
			return true
		}
		masked := r.Masked(c)
		for number := c.Line; number <= page.TotalLines && !page.HasMore; number++ {
			line := masked[:cmp.Or(strings.IndexByte(masked, '\n')+1, len(masked))]
			switch masked = masked[len(line):]; {
			case number < req.StartLine || number == c.Line && c.Continued:
			case limit > 0 && content.Len()+len(line) <= budget:
				content.WriteString(line)
				limit--
			case content.Len() == 0:
				content.WriteString(messages.Clip(line, budget))
				page.Truncated, limit = true, 0
			default:
				page.HasMore, page.NextLine = true, number
			}
		}
		return true
	})
	if err != nil {
		return messages.FilePage{}, err
	}
	page.Content, page.Encoding, page.Notice = content.String(), used.Encoding, used.Notice("The file", "`encoding`")
	return page, nil
}
