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

func indexOf(texts ...string) *Index {
	var ix Index
	ix.MatchForms()
	for i, text := range texts {
		ix.Add(uint32(i+1), Terms(text))
	}
	return &ix
}

func (ix *Index) best(query string) []Hit { return ix.Search(Words(query)).Best(5, 0, everything) }

func TestQueryFindsDocument(t *testing.T) {
	for query, document := range map[string]string{
		"deploying": "we deployed it", "user name": "call getUserName first", "get_user_name": "getUserName", "stdout": "write to os.Stdout",
		"server": "HTTPServer", "api": "both APIs", "cafe": "CAFÉ", "strasse": "Straße", "lodz": "Łódź", "привет": "ПРИВЕТ мир",
		"数据库": "生产数据库已迁移", "猫": "我的猫很好", "デプロイ": "本番にデプロイしました", "api測試": "ＡＰＩ", "빌드": "빌드가 통과했다",
		"ภาษา": "ภาษาไทย", "हिन्दी": "यह हिन्दी है", `"foo" AND (bar* OR -baz:`: "baz", "alice": "Alice's branch", "application": "l'application",
		"Datenbank": "der Datenbankserver", "миграция": "после миграции", "sunucu": "sunucularda", "migraciones": "la migración",
		"خادم": "على الخادم", "databse": "the database", "migartion": "the migration", "cahce": "the cache",
	} {
		hits := indexOf("something unrelated", document).best(query)
		if assert.Len(t, hits, 1, "%q in %q", query, document) {
			assert.EqualValues(t, 2, hits[0].Doc)
		}
	}
	assert.Empty(t, Words("what is the ?!"))
	assert.Empty(t, indexOf("port 5433, commit 4be1c0de").best("5432 4be1c0df"), "numbers and hashes have no other forms")
}

func TestScoreIsAbsolute(t *testing.T) {
	ix := indexOf("red green", "blue pink")
	assert.InDelta(t, fullMatch, ix.best("red green")[0].Score, 1e-9)
	assert.InDelta(t, fullMatch, ix.Score(Query("red green"), 1), 1e-9)
	assert.InDelta(t, 0.5, ix.best("blue teal")[0].Score, 0.01)
	assert.Less(t, ix.best("red cyan teal plum")[0].Score, 0.3, "the best hit of a poor match stays low")
	assert.Zero(t, ix.Score(Query("greenish"), 1), "a gate's score knows no other forms")
	for query, confident := range map[string]bool{"portugal": false, "control": false, "data": false, "databse": true, "миграция": true, "Datenbank": true} {
		ix = indexOf("database port", "contract terms", "после миграции", "unser Datenbankserver")
		assert.Equal(t, confident, ix.best(query)[0].Score >= 0.35, query)
	}
}

func TestOrderPutsIdentifiersFirstAndUsesNeighboursWithoutChangingScores(t *testing.T) {
	order := func(ix *Index, query string, near map[uint32][]Neighbour) (docs []uint32) {
		s := ix.Search(Words(query))
		hits := s.Best(5, 0, everything)
		before := slices.Clone(hits)
		s.Order(hits, func(doc uint32) []Neighbour { return near[doc] })
		assert.ElementsMatch(t, before, hits)
		for _, hit := range hits {
			docs = append(docs, hit.Doc)
		}
		return docs
	}
	ix := indexOf("getUserName "+strings.Repeat("filler ", 200), "getUserNameById breaks", "get user name breaks")
	assert.EqualValues(t, 1, order(ix, "getUserName breaks", nil)[0])

	ix = indexOf("postgres was upgraded yesterday evening", "it listens on 5433", "redis listens")
	assert.EqualValues(t, 3, order(ix, "postgres listens listening", nil)[1])
	assert.EqualValues(t, 2, order(ix, "postgres listens", map[uint32][]Neighbour{2: {{1, 1}}})[0])
}

func TestSegmentsRebuildTheIndex(t *testing.T) {
	texts := []string{"red red green", "green 数据库", "blue getUserName", "red"}
	var joined Index
	for first := 0; first < len(texts); first += 2 {
		var part Index
		for i := first; i < first+2; i++ {
			part.Add(uint32(i+1), Terms(texts[i]))
		}
		joined.AddSegments([]Segment{part.Segment()})
	}
	want := indexOf(texts...)
	want.spellings = nil
	assert.Equal(t, want, &joined)
}

// A stored Segment is only as good as the analysis that made it.
func TestAChangeOfTermsNeedsANewAnalysisVersion(t *testing.T) {
	terms := Terms("Deploying getUserName to Straße's café isn't v1.2.3 数据 миграции الخادم")
	assert.Equal(t, "1: cafe deploy get getusernam name strass user v1.2.3 миграции الخادم 据 数 数据", fmt.Sprint(AnalysisVersion, ": ", strings.Join(terms, " ")))
}

func TestPrunedSearchEqualsScoringEverything(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.2, 2, 60)
	words := func(n int) string {
		var text strings.Builder
		for range n {
			n := zipf.Uint64()
			fmt.Fprintf(&text, "%s%c ", []string{"wort", "slovo", "kelim", "w1", "w2"}[n%5], 'k'+n/5)
		}
		return text.String()
	}
	ix := indexOf()
	docs := map[uint32][]string{}
	for doc := uint32(1); doc <= 20*window; doc += 1 + random.Uint32N(6) {
		docs[doc] = Terms(words(1 + random.IntN(20)))
		ix.Add(doc, docs[doc])
		if old := 1 + random.Uint32N(doc); random.IntN(4) == 0 && docs[old] != nil {
			ix.Remove(old, docs[old])
			delete(docs, old)
		}
	}
	keep := func(doc uint32) bool { return doc%3 != 0 }
	for range 150 {
		query, k := Words(words(1+random.IntN(5))), 1+random.IntN(15)
		search := ix.Search(query)
		scoreOf := func(doc uint32) (sum float64) {
			for _, w := range search.words {
				var best float64
				for _, c := range w.forms {
					if at, found := c.find(doc, len(c.postings)); found {
						best = max(best, c.weight*search.scorer.share(c.postings[at].frequency, c.postings[at].length))
					}
				}
				sum += best
			}
			return scale(sum / search.total)
		}
		var want []float64
		for doc := range docs {
			if score := scoreOf(doc); score > 0 && keep(doc) {
				want = append(want, score)
			}
		}
		slices.SortFunc(want, func(a, b float64) int { return cmp.Compare(b, a) })
		got := search.Best(k, 0, keep)
		require.Len(t, got, min(k, len(want)))
		for i, hit := range got {
			require.InDelta(t, want[i], hit.Score, 1e-9, "hit %d of %v", i, query)
			require.InDelta(t, scoreOf(hit.Doc), hit.Score, 1e-9)
			require.True(t, keep(hit.Doc) && docs[hit.Doc] != nil && hit.Score < 1)
		}
	}
}

func TestRemovedTermsLeaveNoSpelling(t *testing.T) {
	ix := indexOf("database databases migrate الخادم", "databank")
	ix.Remove(1, Terms("database databases migrate الخادم"))
	assert.Len(t, ix.best("database"), 1)
	ix.Remove(2, Terms("databank"))
	assert.Empty(t, ix.spellings.holders)
}
