package files

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/crewlatch/crewlatch/messages"
)

// sniffBytes is how much of a file decides whether it is binary.
const sniffBytes = 8 << 10

func isUTF16(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) && !bytes.HasPrefix(data, []byte("\xff\xfe\x00\x00")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}

func isBinary(data []byte) bool {
	return !isUTF16(data) && bytes.IndexByte(data[:min(len(data), sniffBytes)], 0) >= 0
}

// asText returns data, which it may share, as UTF-8 with LF line ends. A byte that is not UTF-8 is read as Windows-1252.
func asText(data []byte) []byte {
	if isUTF16(data) {
		// The decoder replaces what it cannot read, and does not fail.
		data, _ = unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder().Bytes(data)
	}
	data = bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))
	if !utf8.Valid(data) {
		text := make([]byte, 0, len(data))
		for len(data) > 0 {
			r, size := utf8.DecodeRune(data)
			if r == utf8.RuneError && size == 1 {
				r = charmap.Windows1252.DecodeByte(data[0])
			}
			text, data = utf8.AppendRune(text, r), data[size:]
		}
		data = text
	}
	switch {
	case bytes.IndexByte(data, '\r') < 0:
		return data
	case bytes.IndexByte(data, '\n') < 0:
		return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	default:
		return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	}
}

// Read answers file_read. It masks the file before it cuts the page, so that no cut leaves a secret unrecognised.
func (r *Reader) Read(req messages.FileRead) (messages.FilePage, error) {
	text, err := r.ReadText(req.Path)
	if err != nil {
		return messages.FilePage{}, err
	}
	text = r.Policy.Mask(text)
	budget, limit := messages.MaxFilePage, req.Limit
	if limit == 0 {
		budget, limit = messages.PageBytes, messages.PageBytes
	}
	var page messages.FilePage
	var content strings.Builder
	for line := range strings.Lines(text) {
		page.TotalLines++
		switch {
		case page.TotalLines < req.StartLine || page.HasMore:
		case limit > 0 && content.Len()+len(line) <= budget:
			content.WriteString(line)
			limit--
		case content.Len() == 0:
			content.WriteString(messages.Clip(line, budget))
			page.Truncated, limit = true, 0
		default:
			page.HasMore, page.NextLine = true, page.TotalLines
		}
	}
	page.Content = content.String()
	return page, nil
}
