package cache_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/crewlatch/crewlatch/actors/hub/hubtest"
	"github.com/crewlatch/crewlatch/messages"
)

func TestAValueLastsExactlyItsTime(t *testing.T) {
	hubtest.InFakeTime(t, func(t *testing.T) {
		a := hubtest.Open(t, "")
		hubtest.Ask(a, messages.CacheSet{Key: "k", Value: messages.RawJSON(`{"n":9007199254740993}`), TTLSeconds: 1.5})
		time.Sleep(1499 * time.Millisecond)
		assert.Equal(t, `{"n":9007199254740993}`, string(hubtest.Ask(a, messages.CacheGet{Key: "k"}).Value))
		time.Sleep(time.Millisecond)
		assert.False(t, hubtest.Ask(a, messages.CacheGet{Key: "k"}).Hit)
	})
}

func TestAShortValueReplacesALongOneAndCountsOutlastAStop(t *testing.T) {
	dir := t.TempDir()
	a := hubtest.Open(t, dir)
	for _, text := range []string{strings.Repeat("long", 200_000), "short"} {
		hubtest.Ask(a, messages.CacheSet{Key: "k", Value: messages.MustJSON(text)})
		require.True(t, string(messages.MustJSON(text)) == string(hubtest.Ask(a, messages.CacheGet{Key: "k"}).Value))
	}
	hubtest.Ask(a, messages.CacheGet{Key: "other"})
	require.NoError(t, a.Hub.Close())
	assert.Equal(t, messages.CacheCounts{KVHits: 2, KVMisses: 1}, hubtest.Ask(hubtest.Open(t, dir), messages.CacheStats{}))
}
