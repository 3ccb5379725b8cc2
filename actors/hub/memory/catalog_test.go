package memory

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/crewlatch/crewlatch/messages"
)

func TestForgottenMemoriesGiveTheirSpaceBack(t *testing.T) {
	const count = 50_000
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	s, before := newCatalog(), heap()
	s.add(analysed{record: messages.MemoryRecord{ID: 1, Tags: []string{"kept"}}, terms: []string{"fact"}})
	for id := uint64(2); id <= count; id++ {
		m := analysed{record: messages.MemoryRecord{ID: id, Tags: []string{fmt.Sprint("tag", id%100)}}, terms: []string{"fact"}}
		s.add(m)
		s.remove(m)
		s.remove(m)
	}
	assert.Less(t, heap()-before, 10*count)
	assert.EqualValues(t, count, s.highest)
	assert.Equal(t, 1, s.index.Count("fact"))
	assert.True(t, s.passes(1, filter{tags: []string{"kept"}}))
}
