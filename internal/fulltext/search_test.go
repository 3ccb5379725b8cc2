package fulltext

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func everything(uint32) bool { return true }

func TestQueryFindsDocument(t *testing.T) {
	for query, document := range map[string]string{
		"deploying": "we deployed it", "user name": "call getUserName first", "get_user_name": "getUserName", "stdout": "write to os.Stdout",
		"server": "HTTPServer", "api": "both APIs", "cafe": "CAFÉ", "strasse": "Straße", "lodz": "Łódź", "привет": "ПРИВЕТ мир",
		"数据库": "生产数据库已迁移", "猫": "我的猫很好", "デプロイ": "本番にデプロイしました", "api測試": "ＡＰＩ", "빌드": "빌드가 통과했다",
		"ภาษา": "ภาษาไทย", "हिन्दी": "यह हिन्दी है", `"foo" AND (bar* OR -baz:`: "baz", "alice": "Alice's branch", "application": "l'application",
	} {
		var ix Index
		ix.Add(1, Terms("something unrelated"))
		ix.Add(2, Terms(document))
		hits := ix.Search(Query(query), 5, everything)
		if assert.Len(t, hits, 1, "%q in %q", query, document) {
			assert.EqualValues(t, 2, hits[0].Doc)
		}
	}
	assert.Empty(t, Query("what is the ?!"))
}

func TestScoreIsAbsolute(t *testing.T) {
	var ix Index
	ix.Add(1, Terms("red green"))
	ix.Add(2, Terms("blue pink"))
	assert.InDelta(t, fullMatch, ix.Search(Query("red green"), 1, everything)[0].Score, 1e-9)
	assert.Less(t, ix.Search(Query("red cyan teal plum"), 1, everything)[0].Score, 0.3, "the best hit of a poor match stays low")
}

func TestPrunedSearchEqualsScoringEverything(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.2, 2, 60)
	words := func(n int) string {
		var text strings.Builder
		for range n {
			fmt.Fprintf(&text, "w%d ", zipf.Uint64())
		}
		return text.String()
	}
	var ix Index
	docs := map[uint32][]string{}
	for doc := uint32(1); doc <= 1500; doc++ {
		docs[doc] = Terms(words(1 + random.IntN(20)))
		ix.Add(doc, docs[doc])
		if old := 1 + random.Uint32N(doc); random.IntN(4) == 0 && docs[old] != nil {
			ix.Remove(old, docs[old])
			delete(docs, old)
		}
	}
	keep := func(doc uint32) bool { return doc%3 != 0 }
	for range 150 {
		query, k := Query(words(1+random.IntN(5))), 1+random.IntN(15)
		var want []float64
		for doc := range docs {
			if score := ix.Score(query, doc); score > 0 && keep(doc) {
				want = append(want, score)
			}
		}
		slices.SortFunc(want, func(a, b float64) int { return cmp.Compare(b, a) })
		got := ix.Search(query, k, keep)
		require.Len(t, got, min(k, len(want)))
		for i, hit := range got {
			require.InDelta(t, want[i], hit.Score, 1e-9, "hit %d of %v", i, query)
			require.InDelta(t, ix.Score(query, hit.Doc), hit.Score, 1e-9)
			require.True(t, keep(hit.Doc) && docs[hit.Doc] != nil && hit.Score < 1)
		}
	}
}
