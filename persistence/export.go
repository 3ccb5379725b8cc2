package persistence

import (
	"bufio"
	"encoding/json"
	"io"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/crewlatch/crewlatch/messages"
)

// exportLine is one record. It has one of Value, Text and Bytes.
type exportLine struct {
	Table string `json:"table"`
	// Key is the key's parts, percent-encoded, with a slash after each string.
	Key       string          `json:"key"`
	Value     json.RawMessage `json:"value,omitempty"`
	Text      string          `json:"text,omitempty"`
	Bytes     []byte          `json:"base64,omitempty"`
	ExpiresAt time.Time       `json:"expires_at,omitzero"`
}

// Export writes a tenant's records as JSON Lines, as they are at one moment. The hub's own secrets are in no tenant.
func (s *Store) Export(w io.Writer, tenant string) error {
	out, prefix := bufio.NewWriter(w), Key[struct{}]{}.Str(tenant).bytes
	err := s.each(prefix, func(key, value []byte, expiresAt uint64) error {
		parts := strings.Split(string(key[len(prefix):]), stringEnd)
		if parts[0] == Receipts.name || parts[0] == MemorySegments.name {
			return nil
		}
		for i, part := range parts {
			parts[i] = url.PathEscape(part)
		}
		line := exportLine{Table: parts[0], Key: strings.Join(parts[1:], "/")}
		switch {
		case !utf8.Valid(value):
			line.Bytes = value
		case json.Valid(value):
			line.Value = value
		default:
			line.Text = string(value)
		}
		if expiresAt > 0 {
			line.ExpiresAt = time.Unix(int64(expiresAt), 0).UTC()
		}
		_, err := out.Write(append(messages.MustJSON(line), '\n'))
		return err
	})
	if err != nil {
		return err
	}
	return out.Flush()
}
