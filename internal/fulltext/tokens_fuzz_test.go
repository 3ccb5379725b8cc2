package fulltext

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// Tokens lose no letter, and a text is found by its own words.
func FuzzATextIsFoundByItsOwnWords(f *testing.F) {
	for _, seed := range []string{"getUserName isn't in os.Stdout v1.2.3", "東京タワーへ go ไทย", "Größe ﬁne\u200d Ｗide \xff", "the build is not green; tests pass"} {
		f.Add(seed)
	}
	analyzer := NewAnalyzer()
	f.Fuzz(func(t *testing.T, text string) {
		normal, end := normalize(text), 0
		for token := range tokens(normal) {
			require.GreaterOrEqual(t, token.start, end)
			require.Greater(t, token.end, token.start)
			require.True(t, utf8.ValidString(normal[token.start:token.end]))
			require.False(t, strings.ContainsFunc(normal[end:token.start], isWordRune))
			end = token.end
		}
		require.False(t, strings.ContainsFunc(normal[end:], isWordRune))

		terms := Terms(text)
		require.True(t, slices.IsSorted(terms))
		require.NotContains(t, terms, "")
		require.Equal(t, terms, analyzer.Terms(text))
		require.Subset(t, terms, Query(text))
	})
}

// The index must offer a gate every text that states its phrase.
func FuzzATextThatStatesAPhraseHoldsItsTerms(f *testing.F) {
	f.Add("tests pass", "All the tests passed, but the build isn't green.")
	f.Add("user name", "getUserName 東京")
	f.Add("aA", "A")
	f.Add("Ieds", "i")
	f.Add("[ ] docs", "")
	f.Fuzz(func(t *testing.T, query, text string) {
		phrase := NewPhrase(query)
		for _, text := range []string{text, query, text + ". " + query} {
			if _, stated := phrase.StatedIn(text); stated {
				terms := Terms(text)
				for _, group := range phrase.Groups() {
					require.True(t, slices.ContainsFunc(group, func(term string) bool { return slices.Contains(terms, term) }), "%q lacks %q", text, group)
				}
			}
		}
	})
}
