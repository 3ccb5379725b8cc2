// Package compress shortens JSON and logs for a model to read.
package compress

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/crewlatch/crewlatch/messages"
)

// Compress returns a result without its CCRID. It is never longer than the content, nor than a maxBytes other than 0.
func Compress(content string, maxBytes int) messages.Compressed {
	result := messages.Compressed{BytesBefore: len(content)}
	var minified bytes.Buffer
	switch {
	case json.Compact(&minified, []byte(strings.TrimPrefix(content, "\ufeff"))) != nil:
		result.Compressed, result.Strategy, result.Lossy = Log(content, cmp.Or(maxBytes, messages.DefaultCompressed)), "log", true
	case maxBytes == 0 || minified.Len() <= maxBytes:
		result.Compressed, result.Strategy = minified.String(), "json"
	default:
		result.Compressed, result.Strategy, result.Lossy = sampleJSON(minified.Bytes(), maxBytes), "json_sample", true
	}
	if len(result.Compressed) >= len(content) {
		result.Compressed, result.Strategy, result.Lossy = content, "none", false
	}
	result.BytesAfter = len(result.Compressed)
	return result
}

// sampleJSON returns valid JSON with as many of the first items of each list and object as fit.
func sampleJSON(data []byte, maxBytes int) string {
	const textPerItem = 40
	for room := maxBytes; room > 0; room = room * 2 / 3 {
		items := max(room/32, 1)
		s := sampler{data: data, items: items, members: room, text: textPerItem * items, most: maxBytes}
		if s.value(); len(s.out) <= maxBytes {
			return string(s.out)
		}
	}
	return fmt.Sprintf(`"… %d bytes of JSON"`, len(data))
}

// sampler copies valid, compact JSON, and of each list, object and string at
// most so many items, members and bytes. It gives up once out is longer than most.
type sampler struct {
	data, out            []byte
	items, members, text int
	most                 int
}

func (s *sampler) value() {
	switch s.data[0] {
	case '[':
		s.container(s.items, `,"… %d more"`)
	case '{':
		s.container(s.members, `,"…":"%d more"`)
	default:
		scalar := s.skip()
		var text string
		if len(scalar) > s.text && scalar[0] == '"' && json.Unmarshal(scalar, &text) == nil {
			scalar = messages.MustJSON(messages.Clip(text, s.text))
		}
		s.out = append(s.out, scalar...)
	}
}

func (s *sampler) container(keep int, rest string) {
	isObject, left := s.data[0] == '{', 0
	s.copyByte()
	for n := 0; s.data[0] != ']' && s.data[0] != '}'; n++ {
		if n >= keep {
			if s.data[0] == ',' {
				left++
			}
			s.data = s.data[1:]
			s.skip()
			continue
		}
		if n > 0 {
			s.copyByte()
		}
		if isObject {
			s.out = append(s.out, s.skip()...)
			s.copyByte()
		}
		if s.value(); len(s.out) > s.most {
			return
		}
	}
	if left > 0 {
		s.out = fmt.Appendf(s.out, rest, left)
	}
	s.copyByte()
}

func (s *sampler) copyByte() { s.out, s.data = append(s.out, s.data[0]), s.data[1:] }

// skip takes one value or key from data.
func (s *sampler) skip() []byte {
	end, depth, quoted := 0, 0, false
	for ; end < len(s.data) && (quoted || depth > 0 || strings.IndexByte(",:]}", s.data[end]) < 0); end++ {
		switch c := s.data[end]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			end++
		case !quoted && (c == '[' || c == '{'):
			depth++
		case !quoted && (c == ']' || c == '}'):
			depth--
		}
	}
	taken := s.data[:end]
	s.data = s.data[end:]
	return taken
}
