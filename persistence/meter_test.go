package persistence

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheObserverHearsOfWhatWasStored(t *testing.T) {
	s, commit := openStore(t, "")
	commits, bytes := 0, map[string]int64{}
	s.Observe(func(w Written) {
		commits += w.Commits
		for tenant, n := range w.Bytes {
			bytes[tenant] += n
		}
	})
	a, b := notes.In("a").Num(1).Put("one"), notes.In("b\x00").Num(1).Put("three")
	commit(Commit{Writer: 1, Ops: []Op{a, notes.In("c").Num(1).Delete()}}, Commit{Writer: 1, Ops: []Op{b}},
		Commit{Writer: 2, Ops: []Op{blobs.In("refused").Put(make([]byte, MaxValueBytes+1))}})
	assert.Equal(t, 2, commits)
	assert.Equal(t, map[string]int64{"a": int64(len(a.Key) + len(a.Value)), "b\x00": int64(len(b.Key) + len(b.Value))}, bytes)
}
