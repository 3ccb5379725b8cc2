package fulltext

import (
	"math"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// How much a word of a query counts, before its rarity does. A plain word of usualLength counts 1.
const (
	usualLength, maxCountedLength = 6, 12
	// lengthPower lets longer words count more: in every language the short ones are mostly grammar.
	lengthPower      = 0.4
	identifierWeight = 1.5
	grammarWeight    = 0.3
	// unspacedWeight is that of a pair of characters, and of a single Han character.
	unspacedWeight = 0.65

	// maxLooseWords bounds the words of a query for which other forms are sought.
	maxLooseWords = 32
)

// grammarWords ask a question or hold a sentence together, in languages other than English. Unlike stop words they
// are indexed and sought, since some mean something else in another language. Question words are rare in statements,
// so their rarity alone would make them weigh the most.
var grammarWords = sync.OnceValue(func() map[string]bool {
	return wordSet(fold(`many much
	wie wer wen wem wessen wo wann warum welche welcher welches welchen welchem wurde wurden ist sind der die das den dem des
	ein eine einer einen von zu im und viele
	qué cuál cuáles quién quiénes cómo cuando donde cuanto cuanta cuantos cuantas el la los las de del en un una es fue se por para
	quoi quel quelle quels quelles qui où quand pourquoi combien le les du une est et
	qual quais quem onde quanto quantos uma che chi quale quali perché il di
	что кто как какой какая какое какие каких каком какого какую каким когда где почему сколько чем кого кому чего был была было были в на и с
	ما ماذا من متى أين كيف كم لماذا هل هو هي الذي التي في على إلى كان كانت أي
	ne nedir neden nasıl kim kimdir kimdi hangi hangisi kaç nerede neydi neyi neye bir ve için
	什 么 麼 谁 誰 哪 吗 嗎 呢 的 是 了`))
})

// Word is a term of a query, with how it is sought.
type Word struct {
	term   string
	weight float64
	// loose lets other forms of the word match. letters is its length as it was typed.
	loose   bool
	letters int
	// identifier marks a name from code, such as getUserName or sha256, for which no other form stands while it is present itself.
	identifier bool
}

// Words analyses a query for Index.Search. It returns none for a text of stop words and punctuation.
func Words(text string) []Word {
	var all []Word
	loose := 0
	add := func(w Word) {
		if !slices.ContainsFunc(all, func(known Word) bool { return known.term == w.term }) {
			if w.loose {
				loose++
			}
			w.loose = w.loose && loose <= maxLooseWords
			all = append(all, w)
		}
	}
	text = normalize(text)
	for t := range tokens(text) {
		switch raw := text[t.start:t.end]; t.kind {
		case spaced:
			w := analyzeWord(raw)
			if !w.stop {
				add(spacedWord(w, isIdentifier(raw, w)))
			}
			for _, part := range w.parts {
				if !part.stop {
					add(spacedWord(part, false))
				}
			}
		case unspaced:
			unspacedWords(strings.Split(raw, ""), add)
		case mark:
		}
	}
	return all
}

// isIdentifier leaves out words that an apostrophe joins, and abbreviations such as U.S.
func isIdentifier(raw string, w word) bool {
	if w.parts != nil {
		return !strings.ContainsAny(raw, "'’") && utf8.RuneCountInString(w.stem) > len(w.parts) && !w.isNumber()
	}
	first, _ := utf8.DecodeRuneInString(raw)
	const hashLength = 7
	return strings.ContainsFunc(raw, unicode.IsDigit) && (unicode.IsLetter(first) || len(raw) >= hashLength && !w.isNumber())
}

func spacedWord(w word, identifier bool) Word {
	sought := Word{term: w.stem, weight: 1, loose: hasForms(w.stem), letters: utf8.RuneCountInString(w.folded), identifier: identifier}
	switch {
	case identifier:
		sought.weight = identifierWeight
	case grammarWords()[w.folded]:
		sought.weight, sought.loose = grammarWeight, false
	case !strings.ContainsFunc(w.stem, unicode.IsDigit):
		sought.weight = math.Pow(float64(min(utf8.RuneCountInString(w.stem), maxCountedLength))/usualLength, lengthPower)
	}
	return sought
}

// unspacedWords seeks a run by its pairs of characters, and by each Han character, which has a meaning of its own.
func unspacedWords(chars []string, add func(Word)) {
	weight := func(chars ...string) float64 {
		if slices.ContainsFunc(chars, func(char string) bool { return grammarWords()[char] }) {
			return unspacedWeight * grammarWeight
		}
		return unspacedWeight
	}
	for i, char := range chars {
		if r, _ := utf8.DecodeRuneInString(char); len(chars) == 1 || unicode.Is(unicode.Han, r) {
			add(Word{term: char, weight: weight(char)})
		}
		if i > 0 {
			add(Word{term: chars[i-1] + char, weight: weight(chars[i-1], char)})
		}
	}
}

// KnownWords makes a query of up to most of the terms that the index holds, for finding texts like the one that they come from.
func (ix *Index) KnownWords(terms []string, most int) (known []Word) {
	for _, term := range terms {
		if len(known) < most && ix.Count(term) > 0 {
			known = append(known, Word{term: term, weight: 1})
		}
	}
	return known
}
