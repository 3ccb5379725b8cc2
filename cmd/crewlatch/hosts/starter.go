package hosts

import (
	"bytes"
	"crypto/sha256"
	"fmt"
)

// Lines are to be added to the end of a file.
type Lines struct{ Path, Text string }

func (l Lines) add(data []byte, _ *trace) ([]byte, error) {
	if len(data) > 0 && !bytes.HasSuffix(data, []byte("\n")) {
		data = append(data, '\n')
	}
	if bytes.Contains(data, []byte("\r\n")) {
		return append(data, bytes.ReplaceAll([]byte(l.Text), []byte("\n"), []byte("\r\n"))...), nil
	}
	return append(data, l.Text...), nil
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// addStarter replaces no settings but those that it wrote itself.
func (s Setup) addStarter(data []byte, t *trace) (_ []byte, err error) {
	own := data == nil || t.Wrote == digest(data)
	switch {
	case s.AddLand != "":
		data, err = Lines{Text: s.AddLand}.add(data, t)
	case own && s.Settings != nil:
		data = s.Settings
	case s.Settings != nil:
		t.remark = "it has your changes, so its gates stay as they are"
	}
	if own && data != nil {
		t.Wrote = digest(data)
	}
	return data, err
}

// removeStarter keeps a settings file that anyone has changed.
func removeStarter(data []byte, t *trace) ([]byte, error) {
	if t.Wrote == digest(data) {
		return nil, nil
	}
	if t.Wrote != "" {
		t.remark = "it has your changes"
	}
	return data, nil
}
