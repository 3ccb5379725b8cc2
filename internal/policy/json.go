package policy

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/crewlatch/crewlatch/messages"
)

// MaskJSON masks the strings that stand, at any depth of compact JSON, under one
// of the keys, or with no keys all of them. It reports whether it changed any.
func (p *Policy) MaskJSON(data []byte, keys []string) (masked []byte, changed bool) {
	var key []byte
	done := 0
	for at := 0; ; {
		i := bytes.IndexByte(data[at:], '"')
		if i < 0 {
			break
		}
		from := at + i
		for at = from + 1; at < len(data) && data[at] != '"'; at++ {
			if data[at] == '\\' {
				at++
			}
		}
		at = min(at+1, len(data))
		if at < len(data) && data[at] == ':' {
			key = data[from+1 : at-1]
			continue
		}
		var text string
		if len(keys) > 0 && !slices.Contains(keys, string(key)) || json.Unmarshal(data[from:at], &text) != nil {
			continue
		}
		if clean := p.Mask(text); clean != text {
			masked = append(append(masked, data[done:from]...), messages.MustJSON(clean)...)
			done = at
		}
	}
	if done == 0 {
		return data, false
	}
	return append(masked, data[done:]...), true
}
