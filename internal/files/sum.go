package files

import (
	"bytes"
	"io"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/crewlatch/crewlatch/messages"
)

// Sum returns where in the tree a name leads, and a checksum of that file. It leaves
// carriage returns out, so that checkouts with other line ends agree. The read is not noted as a source.
func (t Tree) Sum(name string) (path, sum string, err error) {
	source := messages.Source{Named: name}
	if source.Path, _, err = t.resolve(name); err != nil {
		return "", "", err
	}
	hash := xxhash.New()
	_, err = t.stream(source, new([]byte), false, func(head []byte, rest io.Reader) (err error) {
		if _, _ = (withoutCR{hash}).Write(head); rest != nil {
			_, err = io.Copy(withoutCR{hash}, rest)
		}
		return err
	})
	if err != nil {
		return "", "", explain(name, err)
	}
	return Spell(source.Path), strconv.FormatUint(hash.Sum64(), 36), nil
}

type withoutCR struct{ hash *xxhash.Digest }

func (w withoutCR) Write(p []byte) (int, error) {
	for piece := range bytes.SplitSeq(p, []byte("\r")) {
		_, _ = w.hash.Write(piece)
	}
	return len(p), nil
}

// MarkStale marks the memories whose files have changed or gone, and clears their checksums.
// It says nothing about a file that the policy denies.
func (t Tree) MarkStale(memories []messages.Recollection) {
	type state struct {
		sum    string
		denied bool
	}
	now := map[string]state{}
	for i := range memories {
		m := &memories[i]
		for j, then := range m.FileSums {
			if t.Root == "" || j >= len(m.Files) {
				break
			}
			name := m.Files[j]
			if _, known := now[name]; !known {
				_, sum, err := t.Sum(name)
				now[name] = state{sum, err != nil && messages.AsError(err).Code == messages.Denied}
			}
			if is := now[name]; !is.denied && is.sum != then {
				m.Stale, m.StaleFiles = true, append(m.StaleFiles, name)
			}
		}
		m.FileSums = nil
	}
}
