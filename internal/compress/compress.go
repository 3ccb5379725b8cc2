// Package compress shortens JSON and logs for a model to read.
package compress

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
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

// sampleJSON returns valid JSON with as many of the first items of each list and object as fit, and the items of a list that stand out.
func sampleJSON(data []byte, maxBytes int) string {
	const textPerItem = 40
	outliers := map[int][]int{}
	for room := maxBytes; room > 0; room = room * 2 / 3 {
		items := max(room/32, 1)
		s := sampler{data: data, items: items, members: room, text: textPerItem * items, most: maxBytes, outliers: outliers}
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
	// outliers remembers those of each list, by the bytes of data that are left at its start.
	outliers map[int][]int
}

func (s *sampler) value() {
	switch s.data[0] {
	case '[':
		s.container(s.chosen(), `"… %d more"`)
	case '{':
		s.container(func(n int) bool { return n < s.members }, `"…":"%d more"`)
	default:
		scalar := s.skip()
		var text string
		if len(scalar) > s.text && scalar[0] == '"' && json.Unmarshal(scalar, &text) == nil {
			scalar = messages.MustJSON(messages.Clip(text, s.text))
		}
		s.out = append(s.out, scalar...)
	}
}

// chosen says which items of the list that comes next are kept: the first ones, of which outliers may displace half.
func (s *sampler) chosen() func(n int) bool {
	rows, known := s.outliers[len(s.data)]
	if !known {
		var t table
		list := sampler{data: s.data}
		list.each(func(row int, _ []byte) { list.tabulate(&t, row, "", maxComparedDepth) })
		rows = t.outliers()
		s.outliers[len(s.data)] = rows
	}
	rows = slices.DeleteFunc(slices.Clone(rows), func(row int) bool { return row < (s.items+1)/2 })
	rows = rows[:min(len(rows), max(s.items/2, 1))]
	first := max(s.items-len(rows), 1)
	slices.Sort(rows)
	return func(n int) bool {
		_, found := slices.BinarySearch(rows, n)
		return found || n < first
	}
}

// maxComparedDepth is how many levels of objects in a list's items are compared.
const maxComparedDepth = 3

// tabulate takes a value, and enters its form, its texts and its numbers.
func (s *sampler) tabulate(t *table, row int, path string, depth int) {
	var form string
	switch {
	case s.data[0] == '{' && depth > 0:
		var keys strings.Builder
		s.each(func(_ int, key []byte) {
			keys.Write(key)
			s.tabulate(t, row, path+string(key), depth-1)
		})
		form = keys.String()
	case s.data[0] == '{' || s.data[0] == '[':
		form = string(s.skip()[1:2]) // It tells an empty one from others.
	default:
		form = t.addNumbers(row, path, headOf(string(s.skip())))
	}
	t.add(column{path, -1}, row, form)
}

// each takes a list or an object. visit must take each value.
func (s *sampler) each(visit func(n int, key []byte)) {
	isObject := s.data[0] == '{'
	s.data = s.data[1:]
	for n := 0; s.data[0] != ']' && s.data[0] != '}'; n++ {
		if n > 0 {
			s.data = s.data[1:]
		}
		var key []byte
		if isObject {
			key = s.skip()
			s.data = s.data[1:]
		}
		visit(n, key)
	}
	s.data = s.data[1:]
}

// container marks each run of items that it leaves out with rest.
func (s *sampler) container(keep func(n int) bool, rest string) {
	open, left := s.data[0], 0
	mark := func() {
		if left > 0 {
			s.out, left = fmt.Appendf(append(s.out, ','), rest, left), 0
		}
	}
	s.out = append(s.out, open)
	s.each(func(n int, key []byte) {
		if !keep(n) || len(s.out) > s.most {
			left++
			s.skip()
			return
		}
		if mark(); n > 0 {
			s.out = append(s.out, ',')
		}
		if key != nil {
			s.out = append(append(s.out, key...), ':')
		}
		s.value()
	})
	mark()
	s.out = append(s.out, open+2) // The closing bracket, in ASCII.
}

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
