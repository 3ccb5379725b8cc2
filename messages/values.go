package messages

// MaxValues bounds the values in a call's arguments. Decoded, the smallest takes fifty times its text.
const MaxValues = 600_000

// HasMoreValues reports whether JSON holds more than most values, at any depth, without decoding it.
func HasMoreValues(data []byte, most int) bool {
	if len(data) < 2*most {
		return false
	}
	values, quoted := 1, false
	for at := 0; at < len(data) && values <= most; at++ {
		switch c := data[at]; {
		case c == '\\':
			at++
		case c == '"':
			quoted = !quoted
		case c == ',' && !quoted:
			values++
		}
	}
	return values > most
}
